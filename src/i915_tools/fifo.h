/* Both ends of IGT's command FIFO. A message is a u32 command, a u32 size that counts both, and for
 * a dump an absolute path with its NUL.
 *
 * That protocol has no reply. So our recorder also listens on an abstract socket that is named
 * after the FIFO's inode, takes the same messages there, and answers "+" or "-" and a reason. */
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
    bool is_lost; /* In bytes that are no message, of which the user has been told. */
};

#define FIFO_SERVER_CLOSED ((struct fifo_server){.fd = -1, .listener = -1, .client = -1})

/* Makes a FIFO that only this user can open. It replaces one that was left behind, but never one
 * that a recorder reads. */
int fifo_server_open(struct fifo_server *server, const char *path, struct error *err);
void fifo_server_close(struct fifo_server *server);

/* Gives the next sound command, without waiting. The rest are dropped with a warning. */
bool fifo_server_next(struct fifo_server *server, struct fifo_command *command);

/* Whether a message has begun to arrive. Then call the above soon, even if nothing more does. */
bool fifo_server_is_waiting(const struct fifo_server *server);

/* `failure` is NULL for success. It closes the client. */
void fifo_answer(int client, const char *failure);

/* Looks at the start of `bytes`. Returns the size of a sound message, 0 if that may yet be one, or
 * -1. */
int fifo_parse(const void *bytes, size_t size, struct fifo_command *command);

/* Returns 1 once our own recorder has done it, 0 if it went to one that does not answer, or -1. */
int fifo_send(const char *fifo, enum fifo_verb verb, const char *path, struct error *err);
