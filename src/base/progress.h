/* A progress bar on stderr for long work. It shows only after a command has called
 * progress_enable(), on a terminal, and once the work has taken half a second; so any code may
 * report progress without asking. Work can nest, and the latest that has begun is shown. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct progress {
    const char *what; /* Such as "Decoding". It must last until the end. */
    uint64_t total;   /* In any unit. With 0, `done` is shown as a number of bytes. */
    _Atomic uint64_t done;
    int fd;
    struct progress *outer;
};

void progress_enable(void);

/* The struct is the caller's, and must stay in place until progress_end(). */
void progress_begin(struct progress *progress, const char *what, uint64_t total);

/* The same for a file, whose position is then followed with no further calls. */
void progress_begin_file(struct progress *progress, const char *what, int fd, uint64_t size);

/* For any thread. */
static inline void progress_add(struct progress *progress, uint64_t more)
{
    atomic_fetch_add_explicit(&progress->done, more, memory_order_relaxed);
}

void progress_end(struct progress *progress);

/* Writes whole lines to stderr, clear of the bar. They must already be safe for a terminal. */
void progress_print_above(const char *lines);
