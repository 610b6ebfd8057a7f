/* The program's end of the channel to its recorder: see target/channel_protocol.h. librearview, the
 * call tracer and the Vulkan layer each link a copy. Nothing here waits or allocates. */
#pragma once

#include <stddef.h>

#include "target/channel_protocol.h"

/* Fills in as much as the environment holds, and zeros for the rest. Returns whether the address is
 * complete, as private messages need. A setuid program gets none of it. */
bool channel_address_from_environment(struct channel_address *address);

/* Connects and sends one message, with `fd` unless that is -1. Returns the connection, which does
 * not block, for the caller to close. Returns -1 if the recorder is gone, is too far behind, or
 * cannot be trusted with this kind of message. */
int channel_send(const struct channel_address *address, enum channel_kind kind, const void *body,
                 size_t size, int fd);
