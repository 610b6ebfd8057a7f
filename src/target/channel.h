/* The one socket through which recorded programs reach the recorder: see channel_protocol.h. The
 * recorder owns and serves it, and each source subscribes to the kinds of message that it handles.
 *
 * The channel checks the secret and the size of each message, and limits how many connections may
 * stay silent, and for how long. Nothing here waits, and all of it is for the main thread. */
#pragma once

#include <sys/types.h>

#include "target/channel_protocol.h"
#include "target/launch_environment.h"

#define CHANNEL_MAX_BODY 4096

/* The channel closes both descriptors after the handler returns. To keep one, set it to -1. */
struct channel_message {
    pid_t pid;        /* The sender, in our PID namespace. */
    const void *body; /* Aligned, and of the size subscribed to. Its contents are untrusted. */
    int fd;           /* The descriptor that came with it, or -1. */
    int connection;   /* For replies. It does not block. */
};

typedef void channel_handler(void *context, struct channel_message *message);

struct channel;

/* Chooses a random address, which tells programs to use this enum ring_clock. */
struct channel *channel_new(unsigned ring_clock);

/* Delivers the messages that have already been sent, so the handlers must still be valid. Programs
 * that come later find no recorder. Accepts NULL. */
void channel_free(struct channel *channel);

const struct channel_address *channel_address(const struct channel *channel);

/* Gives the address to a command that is about to be launched, with the secret if it is in scope.
 */
void channel_export(const struct channel *channel, struct launch_environment *environment,
                    bool is_in_scope);

/* Sets the one handler of a kind. Messages with a body of another size are dropped, as are kinds
 * that have no handler. The first call opens the socket; if that fails, it returns -1 with errno
 * set. */
int channel_subscribe(struct channel *channel, enum channel_kind kind, size_t body_size,
                      channel_handler *handle, void *context);

/* Readable when a program has connected or sent something. It is -1 unless a kind is subscribed to
 * whose sender waits for a reply, since waking the recorder for each fork would slow programs. */
int channel_fd(const struct channel *channel);

/* Calls the handlers of the messages that have arrived. Call it regularly, even if the descriptor
 * is not readable. `now_ns` may be on any clock that is steady. */
void channel_serve(struct channel *channel, uint64_t now_ns);
