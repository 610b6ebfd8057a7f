/* CPython's frames are on the heap, so the copy of a stack does not hold them. They come from one
 * of three places: eBPF or the timer's library reads them at the sample; a blocked thread is read
 * while it stands still; and for any other stack, late.h works out what can still be shown. */
#pragma once

#include "code/runtimes/python/build.h"
#include "code/runtimes/runtime.h"

extern const struct runtime_type python_runtime;

/* What those two need in order to read the process. NULL unless it runs a CPython that we know. */
const struct python_layout *python_layout_of(const struct process_code *code);

/* The Python frames that a running thread has now, for a sampler that cannot get its registers. The
 * result points into `frames`. It is empty if there are none, or they could not be read. */
struct raw_stack python_peek(const struct process_code *code, pid_t tid, struct frame_list *frames);

/* Ties a runtime to its interpreter, which is loaded `bias` above its file's addresses. */
void python_set_build(struct runtime *runtime, const struct python_build *build, uint64_t bias);
