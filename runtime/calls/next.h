/* For the few functions that the tracer interposes. */
#pragma once

#include <dlfcn.h>
#include <stdatomic.h>

#define EXPORTED __attribute__((visibility("default")))

/* The definition that the program would have called without us. */
#define NEXT(name)                                                         \
    ({                                                                     \
        static void *_Atomic found_;                                       \
        void *next_ = atomic_load_explicit(&found_, memory_order_relaxed); \
        if (!next_)                                                        \
            found_ = next_ = dlsym(RTLD_NEXT, #name);                      \
        (typeof(name) *)next_;                                             \
    })
