/* A note tells the user what a recording lacks, and how to get it. It is printed once, and kept in
 * the file. */
#pragma once

struct note_sink {
    void (*accept)(void *context, const char *text);
    void *context;
};

void note_send(struct note_sink notes, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
