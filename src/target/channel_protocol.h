/* What code inside a program sends to its recorder. Both runtime/ and src/ use this header.
 *
 * The recorder listens on a SOCK_SEQPACKET socket in the abstract namespace. A program connects and
 * sends one message: a header, the body of its kind, and perhaps a descriptor. What follows on that
 * connection, if anything, depends on the kind.
 *
 * The address and CHANNEL_SEGMENT are part of librearview's ABI, and must not change. The senders
 * of the other kinds are installed with the recorder. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CHANNEL_VARIABLE "REARVIEW_RECORDER"
#define CHANNEL_SOCKET_PREFIX "rearview-trace-"

/* How to reach a recorder. A launched command has these characters in CHANNEL_VARIABLE, and a
 * forked child finds them in its parent's segment. A command that is outside the recording's scope
 * is given only `socket`. */
struct channel_address {
    char socket[16]; /* What follows the prefix. */
    char secret[32]; /* Shows that the sender is in the scope, since anyone can connect. */
    char clock;      /* '0' + the enum ring_clock that threads should use. */
    char reserved[15];
};

enum channel_kind {
    /* The descriptor of a segment (source/inprocess/layout.h). The message ends after the secret.
     */
    CHANNEL_SEGMENT,

    /* The call tracer's struct plan_request (source/calls/layout.h), which gets replies. */
    CHANNEL_PLAN_REQUEST,

    /* The Vulkan layer has a new device. The body is one byte: 1 if it has calibrated timestamps.
     */
    CHANNEL_VULKAN_DEVICE,

    CHANNEL_KIND_END
};

struct channel_header {
    char secret[32];
    uint64_t kind;
};

static inline size_t channel_header_size(uint64_t kind)
{
    return kind == CHANNEL_SEGMENT ? offsetof(struct channel_header, kind)
                                   : sizeof(struct channel_header);
}

/* A private message needs the secret, and is sent only to a recorder that is root's or the same
 * user's. One that can cause nothing but a warning needs neither, so it also arrives from a command
 * that is outside the scope, or is in a user namespace. */
static inline bool channel_kind_is_private(uint64_t kind)
{
    return kind != CHANNEL_VULKAN_DEVICE;
}
