#include "analysis/causes/wait_kind.h"

#include <fnmatch.h>

#include "event/plumbing.h"

/* A timer fires this much later than asked, at most, by the kernel's default slack for a poll. */
#define SLACK_DIVISOR 1000
#define SHORTEST_SLACK_NS (100 * MICROSECOND)

/* The timeout runs from the system call, which is a little before the switch. */
#define ENTRY_NS (50 * MICROSECOND)

/* A polling sampler can be late at both ends of a wait. */
#define TICKS_OF_DOUBT 5

static enum waited_on frame_waits_on(const char *name)
{
    static const struct {
        const char *ending;
        enum waited_on waited_on;
    } frames[] = {
        {"nanosleep", WAITED_ON_TIMER},
        {"lll_lock_wait", WAITED_ON_FUTEX},
        {"futex_wait", WAITED_ON_FUTEX},
        {"futex_abstimed_wait_common", WAITED_ON_FUTEX},
        {"epoll_wait", WAITED_ON_POLL},
        {"epoll_pwait", WAITED_ON_POLL},
        {"do_sys_poll", WAITED_ON_POLL},
        {"do_select", WAITED_ON_POLL},
        {"fsync", WAITED_ON_FILE},
        {"fdatasync", WAITED_ON_FILE},
        {"io_schedule", WAITED_ON_FILE},
        {"pipe_read", WAITED_ON_PIPE},
        {"pipe_write", WAITED_ON_PIPE},
        {"do_wait", WAITED_ON_CHILD},
        {"do_signal_stop", WAITED_ON_STOPPED},
        {"try_to_free_pages", WAITED_ON_MEMORY},
        {"try_to_free_mem_cgroup_pages", WAITED_ON_MEMORY},
        {"handle_over_high", WAITED_ON_MEMORY},
        {"asm_exc_page_fault", WAITED_ON_MEMORY},
        {"do_mem_abort", WAITED_ON_MEMORY},
    };
    size_t length = strlen(name);
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        size_t wanted = strlen(frames[i].ending);
        if (length >= wanted && strcmp(name + length - wanted, frames[i].ending) == 0)
            return frames[i].waited_on;
    }
    return WAITED_ON_UNKNOWN;
}

static enum futex_use frame_uses_futex(const char *name)
{
    static const struct {
        const char *pattern;
        enum futex_use use;
    } frames[] = {
        {"*pthread_rwlock_*wrlock*", FUTEX_WRITE_LOCK},
        {"*::write_contended*", FUTEX_WRITE_LOCK},
        {"*lll_lock_wait*", FUTEX_LOCK},
        {"*pthread_mutex_*lock*", FUTEX_LOCK},
        {"*pthread_rwlock_*lock*", FUTEX_LOCK},
        {"*::*_contended*", FUTEX_LOCK},
        {"*pthread_cond_*wait*", FUTEX_CONDITION},
        {"*Condvar::wait*", FUTEX_CONDITION},
        {"*sem_*wait*", FUTEX_SEMAPHORE},
        {"*pthread_barrier_wait*", FUTEX_BARRIER},
    };
    for (size_t i = 0; i < COUNT_OF(frames); i++)
        if (fnmatch(frames[i].pattern, name, 0) == 0)
            return frames[i].use;
    return FUTEX_UNKNOWN_USE;
}

static struct stack_meaning meaning_of(struct cause_search *search, uint32_t stack)
{
    struct stack_meaning *meaning = vec_at(&search->meanings, stack);
    if (meaning->is_known)
        return *meaning;
    const struct catalog *catalog = search->catalog;
    *meaning = (struct stack_meaning){true, .runtime = runtime_wait_in(catalog, stack)};
    for (; stack && frame_rank(catalog, stack) == FRAME_OF_RUNTIME;
         stack = catalog->stacks.items[stack].parent) {
        const char *name = stack_function(catalog, stack)->name;
        meaning->waited_on = meaning->waited_on ?: frame_waits_on(name);
        meaning->futex_use = meaning->futex_use ?: frame_uses_futex(name);
    }
    return *meaning;
}

enum waited_on stack_waits_on(struct cause_search *search, uint32_t stack)
{
    return meaning_of(search, stack).waited_on;
}

const char *wait_object_name(struct cause_search *search, const struct wait *wait)
{
    const struct runtime_frame *runtime = meaning_of(search, wait->stack).runtime;
    bool is_futex = !wait->object.waited_on || wait->object.waited_on == WAITED_ON_FUTEX;
    return runtime && is_futex && !is_named_by_runtime(wait->object.name)
               ? catalog_text(search->catalog, runtime->words)
               : wait->object.name;
}

bool wait_is_on_runtime_lock(struct cause_search *search, const struct wait *wait)
{
    const struct runtime_frame *runtime = meaning_of(search, wait->stack).runtime;
    return is_named_by_runtime(wait->object.name) || (runtime && runtime->role == RUNTIME_LOCK);
}

enum waited_on wait_kind(struct cause_search *search, const struct wait *wait)
{
    return wait->object.waited_on ?: stack_waits_on(search, wait->stack);
}

bool wait_has_evidence(const struct index *index, const struct wait *wait,
                       enum wait_evidence evidence)
{
    for (uint32_t i = 0; i < wait->clue_count; i++)
        if (index_clues(index, wait)[i].other.evidence == evidence)
            return true;
    return false;
}

const struct clue *wait_client(struct cause_search *search, const struct wait *wait)
{
    const struct clue *best = NULL;
    for (uint32_t i = 0; wait->object.waited_on == WAITED_ON_POLL && i < wait->clue_count; i++) {
        const struct clue *clue = &index_clues(search->index, wait)[i];
        if (clue->other.evidence == EVIDENCE_PEER && !(best && best->other.pid))
            best = clue;
    }
    return best;
}

enum futex_use futex_use_of(struct cause_search *search, const struct wait *wait)
{
    if (wait_kind(search, wait) != WAITED_ON_FUTEX)
        return FUTEX_UNKNOWN_USE;
    return wait_is_on_runtime_lock(search, wait) ||
                   wait_has_evidence(search->index, wait, EVIDENCE_OWNER)
               ? FUTEX_LOCK
               : meaning_of(search, wait->stack).futex_use;
}

/* The earliest time by which the wait is known to have been over. */
static uint64_t seen_over_ns(const struct wait *wait)
{
    return MIN(wait->wake.other.name ? wait->wake.time_ns : wait->ended_ns, wait->runnable_ns);
}

static bool has_kernel_wake(const struct wait *wait)
{
    return evidence_is_kernels(wait->wake.other.evidence);
}

bool wait_timed_out(const struct wait *wait)
{
    if (wait->wake.other.evidence == EVIDENCE_TIMER)
        return true;
    uint64_t timeout_ns = wait->object.timeout_ns;
    if (!timeout_ns || !wait->began_ns || wait->ended_ns == UINT64_MAX)
        return false;
    /* A release before the deadline ended it, however late the thread then ran. */
    return !(has_kernel_wake(wait) && waker_is_program(wait->wake.other)) &&
           minus(seen_over_ns(wait) + ENTRY_NS, wait->began_ns) >= timeout_ns;
}

uint64_t wait_over_ns(const struct wait *wait)
{
    if (has_kernel_wake(wait))
        return wait->wake.time_ns;
    if (!wait_timed_out(wait))
        return seen_over_ns(wait);
    uint64_t timeout_ns = wait->object.timeout_ns;
    return MIN(wait->began_ns + timeout_ns + MAX(timeout_ns / SLACK_DIVISOR, SHORTEST_SLACK_NS),
               wait->ended_ns);
}

bool wait_may_have_timed_out(const struct cause_search *search, const struct wait *wait)
{
    return search->info->state_tick_ns && wait->object.timeout_ns && wait->ended_ns != UINT64_MAX &&
           wait->ended_ns - wait->began_ns + TICKS_OF_DOUBT * search->info->state_tick_ns >=
               wait->object.timeout_ns;
}

bool wait_was_cut_short(struct cause_search *search, const struct wait *wait)
{
    enum waited_on kind = wait_kind(search, wait);
    /* A shell has a handler for the signal that a child sends as it exits. */
    bool is_childs_end = kind == WAITED_ON_CHILD && wait->wake.thread &&
                         index_thread_end(search->index, wait->wake.thread) <= wait->wake.time_ns;
    return wait_timed_out(wait) || (wait->wake.other.evidence == EVIDENCE_SIGNAL &&
                                    kind != WAITED_ON_SIGNAL && !is_childs_end);
}

bool wait_is_multiplexed(struct cause_search *search, const struct wait *wait)
{
    return wait_kind(search, wait) == WAITED_ON_POLL ||
           (wait->object.syscall && strncmp(wait->object.syscall, "epoll", 5) == 0);
}
