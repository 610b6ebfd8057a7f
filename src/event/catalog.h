/* The threads, functions and stacks that an input's events refer to. Each is held once, so a
 * catalog grows with their variety and not with the length of the recording. Ids count from 1, and
 * all text is valid UTF-8. */
#pragma once

#include "base/intern.h"
#include "event/event.h"

struct function {
    const char *name;
    uint32_t module;
};

struct module_name {
    const char *path, *build_id; /* The id is in hex, or empty. */
    bool is_kernel;
};

/* Stacks form a tree: each is its caller's stack and one more function. A parent's id is lower. */
struct stack_node {
    uint32_t parent, function;
    uint32_t depth;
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

struct catalog {
    VEC(struct module_name) modules;
    VEC(struct function) functions;
    VEC(struct stack_node) stacks;
    VEC(struct thread) threads;
    VEC(struct track) tracks;

    struct intern text, args, track_ids;
    struct map module_ids, function_ids, stack_ids;
    struct map live_threads, ended_threads; /* By tid. */
};

struct catalog *catalog_new(void);
void catalog_free(struct catalog *catalog);

/* Each gives the entry, and adds it if it is new. */
const char *catalog_text(struct catalog *catalog, const char *text);
uint32_t catalog_module(struct catalog *catalog, const char *path, const char *build_id,
                        bool is_kernel);
uint32_t catalog_stack(struct catalog *catalog, uint32_t parent, uint32_t function);

/* Any of its strings may be NULL. */
uint32_t catalog_track(struct catalog *catalog, struct track track);

/* Keeps the list and its texts for good, so it is for markers and triggers, and not for samples. */
const struct arg *catalog_args(struct catalog *catalog, const struct arg *args, size_t count);

/* The stack, with a leaf that says that the thread was blocked there. */
uint32_t catalog_blocked_stack(struct catalog *catalog, uint32_t stack);

/* With an empty name, the function is called after its module and start address. */
uint32_t catalog_function(struct catalog *catalog, uint32_t module, const char *name,
                          uint64_t start);

/* Sets event->thread, and follows the thread's names and its end: a tid can be used again. */
void catalog_place(struct catalog *catalog, struct event *event);

/* For reading the same events again. They then get the same ids as before. */
void catalog_forget_threads(struct catalog *catalog);

static inline const struct function *stack_function(const struct catalog *catalog, uint32_t stack)
{
    return &catalog->functions.items[catalog->stacks.items[stack].function];
}

static inline const struct module_name *stack_module(const struct catalog *catalog, uint32_t stack)
{
    return &catalog->modules.items[stack_function(catalog, stack)->module];
}

struct stack_path {
    uint32_t *items;
    size_t count, capacity;
};

/* Fills `path` with the stack and all its ancestors, root first. */
void catalog_path(const struct catalog *catalog, uint32_t stack, struct stack_path *path);

/* The longest stack that both begin with, or 0. */
uint32_t catalog_common_stack(const struct catalog *catalog, uint32_t a, uint32_t b);

/* The stack without the kernel's frames at its leaf. */
uint32_t catalog_user_stack(const struct catalog *catalog, uint32_t stack);
