/* Hardware breakpoints on the entries of the functions that triggers name. They are set in
 * libraries as those are loaded, and new threads and child processes inherit them. */
#pragma once

#include "base/vec.h"
#include "code/symbols/function_reach.h"
#include "source/perf/rings/event_set.h"
#include "source/source.h"
#include "trigger/functions.h"

/* One function's entry, in a process and in the children that have inherited it. */
struct site {
    size_t trigger;
    uint64_t address;
    struct function_reach reach;
    uint64_t armed_ns;
    struct event_set events;
    unsigned references;
};

void site_release(struct site *site);

NAMED_VEC(site_list, struct site *);

/* The state of one trigger's breakpoints. */
struct function_trigger {
    bool is_off;
    uint64_t on_since_ns;
    struct error failure; /* Why it could not be armed somewhere, if it has text. */
};

struct breakpoints {
    const struct source_config *config;
    const struct source_host *host;
    struct tasks *tasks;
    const struct ring_set *ring_set;
    struct trigger_functions functions;
    struct function_trigger triggers[MAX_TRIGGERS];
    struct map sites; /* By pid: a site_list. */
    bool is_checked;
};

void breakpoints_init(struct breakpoints *breakpoints, const struct source_config *config,
                      const struct source_host *host, const struct ring_set *ring_set);

/* Also sends a note for each function that was never found. */
void breakpoints_free(struct breakpoints *breakpoints);

void breakpoints_follow(struct breakpoints *breakpoints, const struct task_change *change);

/* Arms the processes that were there at the start. Fails for a name that is surely wrong, or a
 * function that could not be armed. */
int breakpoints_check(struct breakpoints *breakpoints, struct error *err);

void breakpoints_switch(struct breakpoints *breakpoints, size_t index, bool on);

/* NULL if the process has none. */
static inline const struct site_list *breakpoints_in(const struct breakpoints *breakpoints,
                                                     pid_t pid)
{
    return map_pointer(&breakpoints->sites, (uint32_t)pid);
}

/* A breakpoint in one thread alone. */
int breakpoints_open_single(const struct breakpoints *breakpoints, struct event_set *events,
                            pid_t tid, uint64_t address);
