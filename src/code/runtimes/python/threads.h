/* Finds the state of a thread in a CPython process, and reads its frames and the GIL as they are
 * now. All zeros is ready for use. The caller does the locking. */
#pragma once

#include "base/map.h"
#include "code/runtimes/python/reader.h"

NAMED_VEC(python_frame_list, struct python_frame);

struct python_threads {
    bool is_nested;       /* The process has a PID namespace of its own. */
    struct map inner_ids; /* Then: by the recorder's id of a thread. */
    struct map states;    /* By its inner id. */
    uint64_t rests_until_ns;
};

/* Replaces `frames` with the thread's, leaf first and with no identities. Returns whether they
 * reach its root. Unless the thread stands still, they may be a mixture of several moments. */
bool python_threads_read(struct python_threads *threads, struct python_reader *reader, pid_t tid,
                         struct python_frame_list *frames);

void python_threads_free(struct python_threads *threads);

/* Whether the address is in a GIL. If so, `*holder` is the inner id of the thread that has it, or
 * 0 if it is free. */
bool python_is_in_gil(struct python_reader *reader, uint64_t address, uint32_t *holder);
