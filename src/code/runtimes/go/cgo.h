/* C that Go calls runs on the thread's stack, while the goroutine waits on its own, which is not in
 * the sample's copy. Where C has not kept the frame pointer, the goroutine's stack is read late.
 * That is sound for a blocked thread, and for a call that is seen both before the sample and after
 * it. Any thread may use this. */
#pragma once

#include <pthread.h>

#include "base/map.h"
#include "code/runtimes/runtime.h"

struct cgo_calls {
    pthread_mutex_t lock;
    clockid_t clock;
    struct map by_thread;
};

void cgo_calls_init(struct cgo_calls *calls, clockid_t clock);
void cgo_calls_free(struct cgo_calls *calls);

/* For a stack that is cut at runtime.asmcgocall: appends the goroutine's frames, if they are sure.
 */
void cgo_calls_continue(struct cgo_calls *calls, struct unwound_stack *stack);
