/* Hardware breakpoints on the points that triggers name. They are set in libraries as those are
 * loaded, and new threads and child processes inherit them.
 *
 * A thread has only four. If a function has more instances than that, each is a site, and a few
 * breakpoints move among them: to wherever samples show a call that needs one, or else in turn. */
#pragma once

#include "source/frames/swaps.h"
#include "source/perf/breakpoints/semaphores.h"
#include "source/perf/breakpoints/site.h"
#include "source/points/points.h"
#include "trigger/functions.h"

/* The state of one trigger's breakpoints. */
struct function_trigger {
    bool is_off;
    uint64_t on_since_ns; /* When they were last switched, either way; 0 if never. */
    bool is_closed;       /* Some were closed while it was off. */
    bool is_crowded;      /* It has more sites than breakpoints somewhere. */
    struct error failure; /* Why it could not be armed somewhere, if it has text. */
};

struct breakpoints {
    const struct source_config *config;
    const struct source_host *host;
    const struct point_options *options;
    struct tasks *tasks;
    const struct ring_set *ring_set;
    struct trigger_functions functions;
    struct function_trigger triggers[MAX_TRIGGERS];
    struct map sites; /* By pid: a site_list. */
    struct semaphores semaphores;
    struct swaps *swaps;
    unsigned claimed_count; /* What triggers_claim_breakpoints() has been told. */
    uint64_t rotated_ns;
    uint64_t blind_until_ns; /* Hits before this time may have been lost to a full ring. */
    bool is_checked;
    bool is_short; /* A site is waiting for a breakpoint, so any that can be spared must go. */
};

void breakpoints_init(struct breakpoints *breakpoints, const struct source_config *config,
                      const struct source_host *host, const struct ring_set *ring_set);

/* Also sends a note for each point that was never found. */
void breakpoints_free(struct breakpoints *breakpoints);

void breakpoints_follow(struct breakpoints *breakpoints, const struct task_change *change);

/* Arms the processes that were there at the start. Fails for a name that is surely wrong, or a
 * point that could not be armed. */
int breakpoints_check(struct breakpoints *breakpoints, struct error *err);

/* Moves breakpoints to the sites that want them, and does what had to wait. */
void breakpoints_tick(struct breakpoints *breakpoints, uint64_t now_ns);

/* The trigger stays off if breakpoints that were closed cannot be opened again. */
void breakpoints_switch(struct breakpoints *breakpoints, size_t index, bool on);

/* Frees the debug registers of these sites, until their trigger is switched on again. */
void breakpoints_close_for_now(struct breakpoints *breakpoints, size_t index,
                               const struct site_list *sites);

/* NULL if the trigger has none there. */
struct site *breakpoints_site_at(const struct breakpoints *breakpoints, pid_t pid, size_t index,
                                 uint64_t address);

/* NULL if the process has none. */
static inline const struct site_list *breakpoints_in(const struct breakpoints *breakpoints,
                                                     pid_t pid)
{
    return map_pointer(&breakpoints->sites, (uint32_t)pid);
}

/* A breakpoint can move only on a kernel that moves the inherited copies too. Linux 5.13 brought
 * both that and remove_on_exec. */
static inline bool breakpoints_can_move(const struct breakpoints *breakpoints)
{
    return breakpoints->ring_set->attr.remove_on_exec;
}

/* For a breakpoint whose hits need no more of the stack than a return address. */
struct perf_event_attr breakpoints_attr_at(const struct breakpoints *breakpoints, uint64_t address);

/* A breakpoint in one thread alone. */
int breakpoints_open_single(const struct breakpoints *breakpoints, struct event_set *events,
                            pid_t tid, uint64_t address);
