#include "source/frames/event_waits.h"

#include <fnmatch.h>

#include "base/file.h"
#include "code/module.h"
#include "source/waits/objects/futexes.h"

/* The functions that matter lie this close to the C library's. */
#define CALLER_DEPTH 6

/* Libraries that call poll() or select() for their event loops. */
static const char *const toolkits[] = {"libglib-2*", "libQt?Core*", "libSDL*",   "libglfw*",
                                       "libglut*",   "libfltk*",    "libXt.so*", NULL};

/* Functions that do so wherever they are, and ones that use a toolkit's poll() for other ends. */
static const char *const loops[] = {"xcb_wait_for_event", "glfwWaitEvents*",
                                    "glfwPlatformWaitEvents*", "SDL_WaitEvent*", NULL};
static const char *const requests[] = {"g_socket_*", "g_*_sync", "*waitFor[A-Z]*ed*",
                                       "*waitForReadyRead*", NULL};

/* Those of the C library, GLib and Rust. */
static const char *const conditions[] = {"pthread_cond_*wait*", "g_cond_wait*", "*Condvar*wait*",
                                         NULL};

static bool matches(const char *const *patterns, const char *name)
{
    while (*patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns;
}

/* The index of the frame that called the C library, or 0. */
static uint32_t libc_caller(const struct raw_stack *stack)
{
    const struct frame *frames = stack->frames;
    uint32_t caller = 0;
    while (caller < stack->depth &&
           (frames[caller].module->is_kernel || module_is_libc(frames[caller].module)))
        caller++;
    return caller == stack->depth ? 0 : caller;
}

bool stack_waits_on_condition(const struct raw_stack *stack)
{
    uint32_t caller = libc_caller(stack);
    for (uint32_t i = caller - 1; caller && i < MIN(stack->depth, caller + 2); i++)
        if (matches(conditions, plain_function_name(&stack->frames[i])))
            return true;
    return false;
}

bool stack_waits_for_events(const struct raw_stack *stack)
{
    const struct frame *frames = stack->frames;
    uint32_t caller = libc_caller(stack);
    if (!caller)
        return false;
    const char *call = plain_function_name(&frames[caller - 1]);
    if (strstr(call, "epoll_"))
        return true;
    if (!strstr(call, "poll") && !strstr(call, "select"))
        return false;
    for (uint32_t i = caller; i < MIN(stack->depth, caller + CALLER_DEPTH); i++) {
        const char *name = plain_function_name(&frames[i]);
        if (matches(loops, name) || matches(requests, name))
            return matches(loops, name);
    }
    return matches(toolkits, path_base(frames[caller].module->path));
}
