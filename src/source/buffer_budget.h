/* The bookkeeping of kernel buffers: how large each is, and how much they may take together. It is
 * the same for any source that has a buffer for each core or for each thread. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/map.h"
#include "base/units.h"

enum buffer_mode { BUFFERS_PER_CORE, BUFFERS_PER_THREAD };

/* Zero sizes are for the source to choose, and for no limit. */
struct buffer_options {
    enum buffer_mode mode;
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

static inline bool buffer_size_is_valid(uint64_t size_bytes, uint64_t smallest_bytes)
{
    return !(size_bytes & (size_bytes - 1)) && size_bytes >= smallest_bytes && size_bytes <= GIB;
}

/* `why` is added to the error for an invalid size. With a NULL text, the size is left as it is. */
int buffer_size_parse(struct buffer_words words, const char *text, uint64_t smallest_bytes,
                      const char *why, uint64_t *size_bytes, struct error *err);

/* All or nothing. */
int buffer_budget_take_cores(struct buffer_budget *budget, size_t count, struct error *err);

/* False if the thread's buffer would pass the limit. */
bool buffer_budget_take_thread(struct buffer_budget *budget, pid_t tid);
void buffer_budget_return_thread(struct buffer_budget *budget, pid_t tid);

void buffer_budget_free(struct buffer_budget *budget);
