/* The functions that a process's frames pass through: glXSwapBuffers, eglSwapBuffers and its forms
 * with damage, and vkQueuePresentKHR. Each is taken at the place that a call reaches however the
 * program found the function: by linking, with dlsym(), or with a GetProcAddress.
 *
 * For a Vulkan driver that is not the machine's own, the loader's function stands in, though a
 * program can go around it. */
#pragma once

#include "source/frames/driver_query.h"
#include "target/tasks.h"

/* As many as a CPU has hardware breakpoints. */
#define MAX_SWAP_FUNCTIONS 4

struct swap_function {
    uint64_t address; /* In the process. */
    bool is_vulkan;
};

struct swap_functions {
    struct swap_function items[MAX_SWAP_FUNCTIONS];
    size_t count;
};

/* All zeros is a new one. */
struct swap_finder {
    struct driver_query egl, vulkan;
    bool skips_vulkan; /* For the owner to set. */
};

/* Whether swap_finder_list() has any interest in it. The first such module of an API starts the
 * query of its drivers. */
bool swap_finder_notice(struct swap_finder *finder, const struct module *module);

/* The likeliest come first. Once swap_finder_poll() has returned true, there may be more. */
struct swap_functions swap_finder_list(const struct swap_finder *finder,
                                       const struct process *process);
bool swap_finder_poll(struct swap_finder *finder, uint64_t now_ns);
void swap_finder_free(struct swap_finder *finder);
