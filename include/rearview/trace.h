/* Tracepoints for C and C++ programs, which `rearview record` puts on its timeline.
 *
 *     void draw(struct scene *scene)
 *     {
 *         REARVIEW_ZONE("draw");
 *         REARVIEW_COUNTER("triangles", scene->triangles);
 *         ...
 *         REARVIEW_FRAME_END();
 *     }
 *
 * Build with `pkg-config --cflags --libs rearview`. There is nothing to set up. While no recorder
 * is attached, a macro is one branch, and does not evaluate its arguments. With REARVIEW_DISABLE
 * defined, nothing is left of this header in the program, and the library is not needed.
 *
 * Any thread or signal handler may use all of it, and errno is left alone. Texts are copied, and
 * cut at 1,023 bytes. */
#ifndef REARVIEW_TRACE_H
#define REARVIEW_TRACE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A zone from here to the end of the enclosing block. The name is a string literal. */
#define REARVIEW_ZONE(name) REARVIEW_ZONE_(name, REARVIEW_UNIQUE_(rearview_zone_))

/* The same, with a name that is made at run time, which is slower. */
#define REARVIEW_ZONE_TEXT(text) \
    REARVIEW_SCOPE_(REARVIEW_UNIQUE_(rearview_zone_), rearview_begin_with(text, NULL, 0, 0))

/* A zone that is not a block. It ends in the thread that began it, and zones nest. */
#define REARVIEW_BEGIN(name)                  \
    do {                                      \
        REARVIEW_SITE_(rearview_site_, name); \
        if (rearview_is_on())                 \
            rearview_begin(&rearview_site_);  \
    } while (0)
#define REARVIEW_END() REARVIEW_IF_ON_(rearview_end())

/* The process's counter of that name, a string literal, has this value from now on. */
#define REARVIEW_COUNTER(name, value)                                 \
    do {                                                              \
        REARVIEW_SITE_(rearview_site_, name);                         \
        if (rearview_is_on())                                         \
            rearview_count(&rearview_site_, REARVIEW_DOUBLE_(value)); \
    } while (0)

/* A frame lasts from one of these to the process's next. */
#define REARVIEW_FRAME_END() REARVIEW_IF_ON_(rearview_frame_end(NULL))

/* What `rearview mark TEXT` and `rearview dump` do. Neither waits. */
#define REARVIEW_MARK(text) REARVIEW_IF_ON_(rearview_mark(text))
#define REARVIEW_SNAPSHOT() REARVIEW_IF_ON_(rearview_snapshot())

/* The functions behind the macros do nothing while no recorder is attached. */

/* Set `name`, and leave the rest zero. The text is read once. */
struct rearview_site {
    const char *name;
    uint32_t id, reserved;
};

enum rearview_arg_kind {
    REARVIEW_ARG_UNSIGNED,
    REARVIEW_ARG_SIGNED,
    REARVIEW_ARG_DOUBLE,
    REARVIEW_ARG_TEXT
};

struct rearview_arg {
    const char *name;
    enum rearview_arg_kind kind;
    union {
        uint64_t u;
        int64_t i;
        double d;
        const char *text;
    } value;
};

#ifndef REARVIEW_DISABLE
#define REARVIEW_API_(type, declaration, nothing) \
    __attribute__((visibility("default"), nothrow)) type declaration;
#else
#define REARVIEW_API_(type, declaration, nothing) \
    static inline type declaration                \
    {                                             \
        return nothing;                           \
    }
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#endif

/* clang-format off */
REARVIEW_API_(void, rearview_begin(struct rearview_site *site), )
REARVIEW_API_(void, rearview_end(void), )

/* Begins a zone with up to 64 arguments; those past 8 KiB in all are left out. Unless `flow` is 0,
 * an arrow leads from the zone to the GPU work that is given the same number. */
REARVIEW_API_(void, rearview_begin_with(const char *name, const struct rearview_arg *args,
                                        size_t arg_count, uint64_t flow), )

/* A number for a flow that the process has not had before. */
REARVIEW_API_(uint64_t, rearview_new_flow(void), 0)

REARVIEW_API_(void, rearview_count(struct rearview_site *site, double value), )
REARVIEW_API_(void, rearview_count_text(const char *name, double value), )

/* A process may have several series of frames, one for each window for example. NULL is the one
 * called "frame". After rearview_frames_stop(), the time until the next end is not a frame. */
REARVIEW_API_(void, rearview_frame_end(const char *series), )
REARVIEW_API_(void, rearview_frames_stop(const char *series), )

REARVIEW_API_(void, rearview_mark(const char *text), )
REARVIEW_API_(void, rearview_snapshot(void), )
/* clang-format on */

/* Names that end with an underscore are not for use. */

#ifndef REARVIEW_DISABLE
__attribute__((visibility("default"))) extern const uint32_t *rearview_switch_;

/* Whether a recorder is attached. That can change at any moment. */
static inline int rearview_is_on(void)
{
    return __builtin_expect(__atomic_load_n(rearview_switch_, __ATOMIC_RELAXED) != 0, 0) != 0;
}

#define REARVIEW_SITE_(site, name) static struct rearview_site site = {"" name, 0, 0}
#else
#pragma GCC diagnostic pop
#define rearview_is_on() 0
#define REARVIEW_SITE_(site, name) struct rearview_site site
#endif

static inline void rearview_leave_(const int *has_begun)
{
    if (*has_begun)
        rearview_end();
}

#ifdef __cplusplus
#define REARVIEW_DOUBLE_(value) static_cast<double>(value)
#else
#define REARVIEW_DOUBLE_(value) (double)(value)
#endif

#define REARVIEW_PASTE_(a, b) a##b
#define REARVIEW_JOIN_(a, b) REARVIEW_PASTE_(a, b)
#define REARVIEW_UNIQUE_(prefix) REARVIEW_JOIN_(prefix, __COUNTER__)
#define REARVIEW_IF_ON_(call) (rearview_is_on() ? call : (void)0)

#ifndef REARVIEW_DISABLE
#define REARVIEW_SCOPE_(variable, begin)                                   \
    __attribute__((cleanup(rearview_leave_), unused)) const int variable = \
        rearview_is_on() ? (begin, 1) : 0
#define REARVIEW_ZONE_(name, variable)                     \
    REARVIEW_SITE_(REARVIEW_JOIN_(variable, _site), name); \
    REARVIEW_SCOPE_(variable, rearview_begin(&REARVIEW_JOIN_(variable, _site)))
#else
#define REARVIEW_SCOPE_(variable, begin) REARVIEW_IF_ON_(begin)
#define REARVIEW_ZONE_(name, variable) (void)0
#endif

#ifdef __cplusplus
}
#endif

#endif
