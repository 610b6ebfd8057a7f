/* Short names for the formats of attachments. */
#pragma once

#include "dispatch.h"

#define FORMATS_TEXT_SIZE 96

/* Such as "2*R8G8B8A8_UNORM+D32_SFLOAT". It ends where there is no more room. */
void formats_text(const VkFormat *formats, uint32_t count, char text[FORMATS_TEXT_SIZE]);
