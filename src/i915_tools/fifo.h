/* Both ends of IGT's command FIFO. A message is a u32 command, a u32 size that counts both, and for
 * a dump an absolute path with its NUL.
 *
 * That protocol has no reply. So our recorder also listens on the abstract SOCK_SEQPACKET socket
 * rearview-i915-DEVICE-INODE, named after the FIFO's numbers in hex. It takes the same messages
 * there, from its own user and root, and answers "+", or "-" and a reason. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/error.h"

#define FIFO_DEFAULT_PATH "/tmp/.i915-perf-record"

enum fifo_verb { FIFO_DUMP = 1, FIFO_QUIT = 2 };

struct fifo_command {
    enum fifo_verb verb;
    char path[PATH_MAX];
    int client; /* To answer, or -1. */
};

struct fifo_server {
    const char *path; /* NULL unless the FIFO is ours to remove. */
    struct stat status;
    int fd, listener, client; /* To poll. Any may be -1. */
    uint64_t client_since_ns;

    struct buffer pending;
    uint64_t pending_since_ns;
    bool is_skipping; /* Over malformed bytes, about which the user has been warned. */
};

#define FIFO_SERVER_CLOSED ((struct fifo_server){.fd = -1, .listener = -1, .client = -1})

/* Makes a FIFO that only this user can open. It replaces one that was left behind, but never one
 * that a recorder reads. */
int fifo_server_open(struct fifo_server *server, const char *path, struct error *err);
void fifo_server_close(struct fifo_server *server);

/* Gives the next command, without waiting. Malformed ones are dropped with a warning. */
bool fifo_server_next(struct fifo_server *server, struct fifo_command *command);

/* Whether a message has begun to arrive. Then call the above soon, even if nothing more does. */
bool fifo_server_is_waiting(const struct fifo_server *server);

/* `failure` is NULL for success. It closes the client. */
void fifo_answer(int client, const char *failure);

/* Parses the message at the start of `bytes`. Returns its size, 0 if it is incomplete, or -1 if it
 * is malformed. */
int fifo_parse(const void *bytes, size_t size, struct fifo_command *command);

/* Sends a command. Returns 1 once Rearview's recorder has carried it out, 0 if it was written to
 * the FIFO of a recorder that does not answer, or -1. */
int fifo_send(const char *fifo, enum fifo_verb verb, const char *path, struct error *err);
