/* The perf source's state, shared by its own files. */
#pragma once

#include "source/ebpf/programs.h"
#include "source/perf/alarm.h"
#include "source/perf/breakpoints/hits.h"
#include "source/perf/clocks.h"
#include "source/perf/cpu_watch.h"
#include "source/perf/decode/decoder.h"
#include "source/perf/decode/wakers.h"
#include "source/perf/known_stacks.h"
#include "source/perf/pace.h"
#include "source/perf/rings/event_set.h"
#include "source/perf/rings/plan.h"
#include "source/perf/rings/readers.h"
#include "source/unread_stacks.h"
#include "source/waits/waits.h"
#include "target/cgroups.h"

struct scheduler {
    struct ebpf_programs *programs; /* NULL if perf must do without. */
    struct ebpf_setup setup;
    struct map newborn; /* The tids to give them after this drain, unless those end first. */

    /* If eBPF passes the samples on and logs the switches; otherwise NULL. */
    struct clocks *clocks;
    struct known_stacks known_stacks;

    /* Mappings, births and names come from whole CPUs, so most of those records are strangers'. */
    bool sees_all_sideband;

    struct wakers wakers;               /* Without eBPF. */
    struct perf_event_attr notice_attr; /* Of size 0 if wakes cannot be seen. */
    struct event_set notice_events, stack_events, sample_events; /* All are on whole CPUs. */
    VEC(void *) doorbells;
    struct buffer joined; /* For looking ahead in a ring. */

    struct pace switches;
    bool is_busy; /* The target switches often. */
};

struct collector {
    struct source source;
    const struct sampler_options *options;
    const struct source_config *config;
    const struct source_host *host;
    struct perf_access access;
    struct cpu_watch cpus;
    struct sampled_events sampled;
    size_t first_thread_count; /* In the scope, before the attach. 0 for whole CPUs. */

    struct ring_set ring_sets[RING_ROLE_COUNT];
    struct event_set events[RINGS_HITS]; /* Breakpoints and threads' own buffers keep theirs. */
    struct scheduler scheduler;
    struct alarm alarm;
    struct buffer_budget budget;
    struct readers *readers;

    struct tasks *tasks; /* The target's. */
    struct decoder decoder;
    struct waits *waits;
    struct unread_stacks unread_stacks;
    struct cgroup_names cgroups;

    struct breakpoint_hits *hits;

    /* With a buffer for each thread. */
    struct map
        thread_events;     /* By tid: an event_set, which is empty if the thread got no buffer. */
    struct pid_list ended; /* Since the last update. Their ids may be in use again. */
    VEC(struct event) untraced; /* Not yet sent. */
    uint64_t untraced_count;
    bool threads_changed;

    /* Lost records: those that the rings have announced, and those that were sent on as losses. A
     * flush reads the kernel's own count, so the second may be ahead. */
    uint64_t lost_announced[RING_ROLE_COUNT], lost_sent[RING_ROLE_COUNT];
    uint64_t missed_ticks;     /* What else the kernel has counted with the samples. */
    bool were_samples_crowded; /* In any ring, since the last flush. */
    uint64_t stray_samples;
    bool needs_resync;

    uint64_t swept_at_ns, suspended_ns, uncovered_at_ns;
    bool awaits_exec;

    uint64_t sample_count, changed_at_ns; /* Of the last birth, death or mapping. */
    struct pace activity, switches;
    uint64_t idle_drains; /* How many in a row have found the target idle. */
};

/* attach.c: opens events on what is recorded. */

size_t attach_count_threads(struct collector *collector);
int attach_scope(struct collector *collector, struct error *err);

/* The kernel ends the events of a whole CPU when that goes offline. This opens them all afresh, on
 * the CPUs that are online. Returns whether there are any. */
bool attach_cpus_again(struct collector *collector);

/* With --uid, now and then: closes the events of processes that are gone, and finds new ones. */
void attach_new_processes(struct collector *collector, uint64_t now_ns);

/* Opens every sampled event on a target, writing to one ring. If the ring has no descriptor yet, it
 * gets the first event's. Disabled events wait for an exec, or to be enabled. On failure, `failed`
 * points to the event if that is at fault. */
int attach_sampled_events(struct collector *collector, struct event_set *set,
                          struct event_target target, struct perf_ring *ring, bool is_disabled,
                          const struct sampled_event **failed);

/* scheduler.c: wakers, stacks at switches, and who had the CPU. */

/* Comes once the rings are planned, and changes their attributes. */
void scheduler_plan(struct collector *perf);

/* Opens its events on the CPUs that are online, in place of any that it had. */
int scheduler_attach(struct collector *perf, struct error *err);

void scheduler_add_thread(struct collector *perf, pid_t tid);

/* For those that were found during the attach, which scheduler_follow() does not hear of. */
void scheduler_add_processes(struct collector *perf);

void scheduler_follow(struct collector *perf, const struct task_change *change);

uint64_t scheduler_lost_switches(const struct collector *perf);
void scheduler_tick(struct collector *perf, uint64_t now_ns);
void scheduler_free(struct scheduler *scheduler);

/* scheduler_records.c */

/* The `walk` of RINGS_SWITCH_OUT. Its context is the collector. */
struct raw_stack scheduler_walk(const void *context, const struct task *task,
                                const struct perf_record *record,
                                const struct perf_event_attr *attr, struct frame_list *frames);

/* Takes the samples of RINGS_SIDEBAND and RINGS_SWITCH_OUT. */
void scheduler_sample(struct collector *perf, const struct perf_ring *from,
                      const struct perf_record *record);

/* Comes before a logged switch is decoded, if that gives the id of a known stack. */
void scheduler_recall_stack(struct collector *perf, const struct perf_ring *from,
                            const struct perf_record *record);

/* A sample that eBPF has passed on, as the clock's own event would have given it. */
struct perf_record scheduler_restore_sample(const struct collector *perf,
                                            const struct perf_record *record);

/* thread_buffers.c: --per-thread. */

int thread_buffers_add(struct collector *collector, pid_t tid, bool before_exec, struct error *err);

/* Gives new threads their buffers, and takes back those of threads that have ended. */
void thread_buffers_update(struct collector *collector);

/* Sends a loss for each thread that got no buffer. That cannot be done during the attach, since an
 * event from before the recording's start would be left out. */
void thread_buffers_send_untraced(struct collector *collector, uint64_t now_ns);

uint64_t thread_buffers_lost(const struct collector *collector);
void thread_buffers_free(struct collector *collector);
