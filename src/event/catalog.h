/* The threads, functions and stacks that an input's events refer to. Each is held once, so a
 * catalog grows with their variety and not with the length of the recording. Ids count from 1, and
 * all text is valid UTF-8, cut as text_valid() does. */
#pragma once

#include "base/intern.h"
#include "event/event.h"
#include "event/place_kind.h"
#include "event/quota.h"

#define BLOCKED_FRAME "[blocked]"

struct function {
    const char *name;
    uint32_t module;
    bool is_nameless;     /* It has no symbol, and is called after its address. */
    enum place_kind kind; /* Only in a module that has places, or is plumbing. */
};

struct module_name {
    const char *path, *build_id; /* The id is in hex, or empty. */
    bool is_kernel;
    bool has_places;  /* Its functions are in a runtime's language, and came with their lines. */
    bool is_plumbing; /* It is an interpreter or a virtual machine. */
};

/* Where in the source a frame is. */
struct source_line {
    const char *file; /* Empty if it is not known. */
    uint32_t number;  /* Zero likewise. */
    bool is_inlined;  /* The frame is part of its caller's code. */
};

/* Stacks form a tree: each is its caller's stack and one more function. A parent's id is lower. */
struct stack_node {
    uint32_t parent, function;
    uint32_t depth;
    uint32_t line;  /* Zero unless source lines were asked for, and found. */
    uint32_t plain; /* The same stack without lines. It may be this one. */
    bool complete;
};

/* The root of every stack that does not reach its thread's root. It has a function of its own, so
 * that trees and flame graphs show the cut. */
#define STACK_CUT 1

struct thread {
    pid_t pid, tid;
    const char *name, *process_name; /* The latest. */
};

/* A row of the timeline that is not a thread's: a GPU's queue, a counter, a program's frames. */
struct track {
    pid_t pid;         /* Zero if it belongs to no process. */
    const char *group; /* Empty for none. */
    const char *name;
    const char *unit; /* A counter's, or empty. */
};

/* The name of the track whose slices are a GPU's hardware contexts, and not a program's passes. */
#define GPU_CONTEXTS_TRACK "Contexts"

/* Gives the stack for a frame with its source line, and with the calls that were inlined there. */
struct frame_locator {
    uint32_t (*locate)(void *context, uint32_t parent, uint32_t function, uint64_t address);
    void *context;
};

struct catalog {
    VEC(struct module_name) modules;
    VEC(struct function) functions;
    VEC(struct stack_node) stacks;
    VEC(struct thread) threads;
    VEC(struct track) tracks;
    VEC(struct source_line) lines;
    struct frame_locator locator; /* All zeros unless source lines are wanted. */
    bool keeps_plumbing;          /* Stacks keep the frames of runtimes that reports leave out. */

    struct intern line_ids;
    struct map function_lines; /* Numbers each pair of a function and a line. */
    struct map located_stack_ids;
    struct intern text, args, track_ids;
    struct map module_ids, function_ids, stack_ids;
    struct map live_threads, ended_threads; /* By tid. */
    struct map threads_by_pid;              /* The thread that gives each process its name. */

    struct quota quota; /* All that is added here is taken from it. */
};

struct catalog *catalog_new(void);
void catalog_free(struct catalog *catalog);

/* Each gives the entry, and adds it if it is new. */
const char *catalog_text(struct catalog *catalog, const char *text);
uint32_t catalog_module(struct catalog *catalog, const char *path, const char *build_id,
                        bool is_kernel);
uint32_t catalog_stack(struct catalog *catalog, uint32_t parent, uint32_t function);

/* The same, at a line. */
uint32_t catalog_line(struct catalog *catalog, struct source_line line);
uint32_t catalog_stack_at(struct catalog *catalog, uint32_t parent, uint32_t function,
                          uint32_t line);

/* For readers: the stack for a frame at that address in the function's module. Inlined calls can
 * make it deeper than one frame, but not once it is MAX_STACK_DEPTH deep. */
static inline uint32_t catalog_frame(struct catalog *catalog, uint32_t parent, uint32_t function,
                                     uint64_t address)
{
    struct frame_locator locator = catalog->locator;
    return locator.locate ? locator.locate(locator.context, parent, function, address)
                          : catalog_stack(catalog, parent, function);
}

/* Any of its strings may be NULL. */
uint32_t catalog_track(struct catalog *catalog, struct track track);

/* Keeps the list and its texts for good, so it is for markers and triggers, and not for samples. */
const struct arg *catalog_args(struct catalog *catalog, const struct arg *args, size_t count);

/* The same stack in this catalog as in another, without its lines. */
uint32_t catalog_adopt_stack(struct catalog *catalog, const struct catalog *from, uint32_t stack);

/* The stack, with a leaf that says that the thread was blocked there. */
uint32_t catalog_blocked_stack(struct catalog *catalog, uint32_t stack);

/* With an empty name, the function is called after its module and start address. */
uint32_t catalog_function(struct catalog *catalog, uint32_t module, const char *name,
                          uint64_t start);

/* Sets event->thread from its tid. Give it every event, in order: it follows renames and exits,
 * since a tid can be used again. */
void catalog_assign_thread(struct catalog *catalog, struct event *event);

/* The latest name of the latest process of that id; empty if there is none. */
const char *catalog_process_name(const struct catalog *catalog, pid_t pid);

/* Call this before reading the same events again, so that threads get the same ids as before. */
void catalog_forget_threads(struct catalog *catalog);

static inline const struct function *stack_function(const struct catalog *catalog, uint32_t stack)
{
    return &catalog->functions.items[catalog->stacks.items[stack].function];
}

static inline const struct module_name *stack_module(const struct catalog *catalog, uint32_t stack)
{
    return &catalog->modules.items[stack_function(catalog, stack)->module];
}

static inline const struct source_line *stack_line(const struct catalog *catalog, uint32_t stack)
{
    return &catalog->lines.items[catalog->stacks.items[stack].line];
}

/* "name", or with a line "name (file.c:12)". The caller frees it. */
char *stack_label(const struct catalog *catalog, uint32_t stack);

NAMED_VEC(stack_path, uint32_t);

/* Fills `path` with the stack and all its ancestors, root first. */
void catalog_path(const struct catalog *catalog, uint32_t stack, struct stack_path *path);

/* The longest stack that both begin with, or 0. */
uint32_t catalog_common_stack(const struct catalog *catalog, uint32_t a, uint32_t b);

/* The stack without the inlined calls at its leaf. */
uint32_t catalog_real_stack(const struct catalog *catalog, uint32_t stack);

/* The stack without the kernel's frames at its leaf. */
uint32_t catalog_user_stack(const struct catalog *catalog, uint32_t stack);

/* Whether this is an entry point, or the C library's code between that and main or a thread's
 * function. */
bool stack_is_startup(const struct catalog *catalog, uint32_t stack);
