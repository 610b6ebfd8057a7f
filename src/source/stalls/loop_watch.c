/* Keeps a breakpoint on the idle wait of each serving thread, to see the passes that do not block.
 * Each is spent after a few hits, and is opened again at a pace that bounds its cost. */
#include "source/stalls/stalls.h"

#define MOST_BREAKPOINTS 256

/* A spent breakpoint is opened again at the last tick within this gap, or within an eighth of the
 * limit. With more breakpoints than this many, the gap grows with their number. */
#define LONGEST_GAP_NS (50 * MILLISECOND)
#define FEW_BREAKPOINTS 2

/* Each hit delays a request. A loop that is quick to spend them is unwatched for most of the time
 * however many there are, so it gets just enough to time one absence. But a handler that makes the
 * same system call spends them too, within a stall. That is common for all calls but a queue's. */
#define MOST_HITS 8
#define FEWEST_HITS 2
#define QUICK_HIT_NS (2 * MILLISECOND)

/* Each opening costs about 0.1 ms. With a long limit, it can be put off for this many gaps while
 * stacks show that the thread still goes to its idle wait. */
#define MOST_GAPS_SKIPPED 10
#define LONG_LIMIT_NS (100 * MILLISECOND)

/* One that cannot be opened is tried again after gaps that double, up to this one. */
#define LONGEST_RETRY_NS (2 * SECOND)

void loop_watch_close(struct stalls *stalls, struct loop_thread *thread)
{
    stalls->breakpoint_count -= thread->watch.pc != 0;
    call_watch_close(&thread->watch);
    thread->watch_tried_pc = thread->retry_gap_ns = thread->opening_ns = 0;
    thread->absence.sees_every_pass = false;
}

static bool needs_new_watch(const struct stalls *stalls, const struct loop_thread *thread,
                            uint64_t limit_ns, uint64_t now_ns)
{
    uint64_t crowd =
        limit_ns == UINT64_MAX ? 1 : MAX(stalls->breakpoint_count / FEW_BREAKPOINTS, 1);
    uint64_t gap_ns = MIN(limit_ns / 8, crowd * LONGEST_GAP_NS);
    uint64_t next_tick_ns = now_ns + MIN(minus(now_ns, stalls->ticked_ns), gap_ns);
    bool can_wait = limit_ns >= LONG_LIMIT_NS && limit_ns != UINT64_MAX &&
                    minus(next_tick_ns, thread->sighted_ns) < gap_ns;
    return thread->watch.pc && !thread->watch.hits_left &&
           minus(next_tick_ns, thread->watched_ns) >= (can_wait ? MOST_GAPS_SKIPPED : 1) * gap_ns;
}

static bool open_watch(struct stalls *stalls, struct loop_thread *thread, uint64_t pc)
{
    bool is_quick = thread->waits.items[0].class == WAIT_QUEUE && !thread->has_other_hits &&
                    thread->spent_ns &&
                    thread->spent_ns - thread->watched_ns < thread->hit_count * QUICK_HIT_NS &&
                    !stalls->config->triggers.items[stalls->trigger].percentile;
    thread->hit_count = is_quick ? FEWEST_HITS : MOST_HITS;
    thread->spent_ns = 0;
    bool is_open = stalls->breakpoint_count < MOST_BREAKPOINTS &&
                   call_watch_open(&thread->watch, thread->absence.tid, pc, thread->hit_count,
                                   stalls->config->clock);
    stalls->breakpoint_count += is_open;
    thread->absence.has_breakpoint = is_open;
    thread->watch_tried_pc = pc;
    thread->watched_ns = clock_now_ns(stalls->config->clock);
    thread->retry_gap_ns =
        is_open ? 0 : MIN(MAX(2 * thread->retry_gap_ns, LONGEST_GAP_NS), LONGEST_RETRY_NS);
    return is_open;
}

void loop_watch_update(struct stalls *stalls, struct loop_thread *thread, uint64_t now_ns)
{
    const struct task *task =
        thread->was_alone ? tasks_find(stalls->tasks, thread->absence.tid) : NULL;
    if (task && task->process->thread_count > 1) {
        thread->was_alone = false;
        thread->has_moved_call = true;
        loop_watch_close(stalls, thread);
        absence_set_blind(&thread->absence, true, now_ns);
    }
    if (thread->has_moved_call)
        return;
    uint64_t pc = idle_waits_choose_call(&thread->waits, thread->watch_tried_pc);
    uint64_t limit_ns = triggers_limit_ns(stalls->host->triggers, stalls->trigger);
    bool is_new = pc != thread->watch_tried_pc || needs_new_watch(stalls, thread, limit_ns, now_ns);
    if (is_new) {
        loop_watch_close(stalls, thread);
        open_watch(stalls, thread, pc);
    } else if (thread->retry_gap_ns && minus(now_ns, thread->watched_ns) >= thread->retry_gap_ns) {
        is_new = open_watch(stalls, thread, thread->watch_tried_pc);
    }
    if (is_new) {
        thread->opening_ns = thread->watched_ns;
        absence_set_blind(&thread->absence, true, now_ns);
    }
    thread->absence.sees_every_pass = thread->watch.pc && !thread->shares_loop &&
                                      idle_waits_are_all_at(&thread->waits, thread->watch.pc);
}
