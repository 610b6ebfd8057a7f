/* A file that appears whole or not at all. It is private, and under sudo it belongs to the calling
 * user. "-" is stdout; devices and pipes are written in place. */
#pragma once

#include "base/error.h"

struct output {
    int fd; /* Readable too, unless `in_place`. */
    bool in_place;
    bool is_new; /* For the caller to set: publishing then fails with EEXIST, and replaces nothing.
                  */
    char *path;  /* As the user gave it. */
    char *final; /* With links followed. */
    char *temporary; /* NULL once published. */
};

/* Whether the path is stdout, a device or a pipe. */
bool output_is_in_place(const char *path);

/* Whether a file could be written there. Changes nothing. */
int output_check(const char *path, struct error *err);

int output_open(struct output *output, const char *path, struct error *err);

/* Puts the file at its path, replacing what was there. It stays open. */
int output_publish(struct output *output, struct error *err);

/* Removes a file that was not published. */
void output_close(struct output *output);

/* Under sudo, makes the calling user the owner. */
void output_give_to_sudo_user(int fd);

/* Makes the error for a write that has just failed. Returns -1. */
int output_failed(const char *path, struct error *err);
