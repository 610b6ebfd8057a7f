/* The bookkeeping of kernel buffers: how large each is, and how much they may take together. It is
 * the same for any source that has a buffer for each core or for each thread. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/map.h"

enum buffer_mode { BUFFERS_PER_CORE, BUFFERS_PER_THREAD };

/* Zero sizes are for the source to choose, and for no limit. */
struct buffer_options {
    enum buffer_mode mode;
    bool is_mode_given;
    uint64_t size_bytes, limit_bytes;
};

/* What the source calls its options, for messages. */
struct buffer_words {
    const char *size_option, *limit_option;
};

struct buffer_budget {
    struct buffer_words words;
    uint64_t size_bytes, limit_bytes, used_bytes;
    struct map threads; /* Those that have a buffer. */
};

/* A size must be a power of two, and at least `smallest_bytes`. `as_given` is repeated in the
 * error. */
int buffer_size_check(struct buffer_words words, uint64_t size_bytes, const char *as_given,
                      uint64_t smallest_bytes, struct error *err);

/* All or nothing. */
int buffer_budget_take_cores(struct buffer_budget *budget, size_t count, struct error *err);

/* False if the thread's buffer would pass the limit. */
bool buffer_budget_take_thread(struct buffer_budget *budget, pid_t tid);
void buffer_budget_return_thread(struct buffer_budget *budget, pid_t tid);

void buffer_budget_free(struct buffer_budget *budget);
