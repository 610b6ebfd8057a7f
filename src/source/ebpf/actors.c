#include "source/ebpf/actors.h"

#include <stdio.h>

struct waker actor_as_waker(const struct ebpf_actor *actor, struct actor_name *name)
{
    if (actor->kind == EBPF_ACTOR_TIMER)
        return (struct waker){.name = "timer", .evidence = EVIDENCE_TIMER};
    if (actor->kind == EBPF_ACTOR_INTERRUPT)
        return (struct waker){.name = "interrupt", .evidence = EVIDENCE_WAKE};
    bool is_kernel = actor->kind == EBPF_ACTOR_KERNEL_THREAD;
    snprintf(name->text, sizeof name->text, is_kernel ? "[%.15s]" : "%.15s", actor->name);
    return (struct waker){.name = name->text,
                          .tid = is_kernel ? 0 : (pid_t)actor->tid,
                          .pid = is_kernel ? 0 : (pid_t)actor->pid,
                          .evidence = EVIDENCE_WAKE};
}

enum likeness { SAME_THREAD, SAME_PROCESS, ANY_THREAD };

/* The last of the turns that are alike in this way and together fill most of the time; or NULL. */
static const struct ebpf_turn *majority(const struct ebpf_resume *resume, enum likeness likeness)
{
    const struct ebpf_turn *end = resume->turns + resume->turn_count, *found = NULL;
    for (const struct ebpf_turn *turn = resume->turns; turn < end; turn++) {
        uint64_t total_ns = 0;
        for (const struct ebpf_turn *other = resume->turns; other < end; other++)
            if (likeness == ANY_THREAD || (turn->thread && other->thread == turn->thread) ||
                (likeness == SAME_PROCESS && other->process == turn->process))
                total_ns += other->end_ns - other->start_ns;
        if (total_ns > resume->runnable_for_ns / 2 && (!found || turn->end_ns > found->end_ns))
            found = turn;
    }
    return found;
}

bool resume_was_crowded_out(const struct ebpf_resume *resume, struct waker *blocker,
                            struct actor_name *name)
{
    const struct ebpf_turn *of_thread = majority(resume, SAME_THREAD);
    const struct ebpf_turn *turn = of_thread ?: majority(resume, SAME_PROCESS);
    *blocker = (struct waker){0};
    if (!turn)
        return majority(resume, ANY_THREAD);
    *blocker = actor_as_waker(&turn->actor, name);
    blocker->evidence = EVIDENCE_SWITCH;
    if (!of_thread)
        blocker->tid = 0;
    return true;
}
