#include "commands/formats.h"

#include <stdio.h>

#include "list.h"

#define NAME(name) [VK_FORMAT_##name] = #name,

/* clang-format off */
static const char *const names[] = {
    NAME(R8_UNORM) NAME(R8_SNORM) NAME(R8_UINT) NAME(R8G8_UNORM) NAME(R8G8_SNORM) NAME(R8G8_UINT)
    NAME(R8G8B8A8_UNORM) NAME(R8G8B8A8_SNORM) NAME(R8G8B8A8_UINT) NAME(R8G8B8A8_SRGB)
    NAME(B8G8R8A8_UNORM) NAME(B8G8R8A8_SRGB) NAME(R5G6B5_UNORM_PACK16)
    NAME(A2R10G10B10_UNORM_PACK32) NAME(A2B10G10R10_UNORM_PACK32) NAME(B10G11R11_UFLOAT_PACK32)
    NAME(E5B9G9R9_UFLOAT_PACK32)
    NAME(R16_UNORM) NAME(R16_UINT) NAME(R16_SFLOAT)
    NAME(R16G16_UNORM) NAME(R16G16_SNORM) NAME(R16G16_UINT) NAME(R16G16_SFLOAT)
    NAME(R16G16B16A16_UNORM) NAME(R16G16B16A16_UINT) NAME(R16G16B16A16_SFLOAT)
    NAME(R32_UINT) NAME(R32_SINT) NAME(R32_SFLOAT) NAME(R32G32_UINT) NAME(R32G32_SFLOAT)
    NAME(R32G32B32A32_UINT) NAME(R32G32B32A32_SFLOAT)
    NAME(D16_UNORM) NAME(X8_D24_UNORM_PACK32) NAME(D32_SFLOAT) NAME(S8_UINT)
    NAME(D16_UNORM_S8_UINT) NAME(D24_UNORM_S8_UINT) NAME(D32_SFLOAT_S8_UINT)
};
/* clang-format on */

void formats_text(const VkFormat *formats, uint32_t count, char text[FORMATS_TEXT_SIZE])
{
    size_t length = 0;
    *text = '\0';
    for (uint32_t i = 0, run; i < count; i += run) {
        for (run = 1; i + run < count && formats[i + run] == formats[i]; run++)
            continue;
        char times[16] = "", number[24];
        if (run > 1)
            snprintf(times, sizeof times, "%u*", run);
        const char *name = (size_t)formats[i] < COUNT_OF(names) ? names[formats[i]] : NULL;
        if (!name)
            snprintf(number, sizeof number, "format%d", (int)formats[i]);
        size_t room = FORMATS_TEXT_SIZE - length;
        size_t added = snprintf(text + length, room, "%s%s%s", i ? "+" : "", times, name ?: number);
        if (added >= room) {
            text[length] = '\0';
            return;
        }
        length += added;
    }
}
