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

static bool are_alike(const struct ebpf_turn *a, const struct ebpf_turn *b, enum likeness likeness)
{
    return likeness == ANY_THREAD || (a->thread && a->thread == b->thread) ||
           (likeness == SAME_PROCESS && a->process == b->process);
}

/* The last of the turns that are alike in this way and together fill most of the time; or NULL.
 * Only the one that is left when unlike turns have cancelled each other out can be among them. */
static const struct ebpf_turn *majority(const struct ebpf_resume *resume, enum likeness likeness)
{
    const struct ebpf_turn *end = resume->turns + resume->turn_count, *left = NULL, *last = NULL;
    uint64_t lead_ns = 0, total_ns = 0;
    for (const struct ebpf_turn *turn = resume->turns; turn < end; turn++) {
        uint64_t dur_ns = turn->end_ns - turn->start_ns;
        if (left && are_alike(left, turn, likeness)) {
            lead_ns += dur_ns;
        } else if (dur_ns > lead_ns) {
            left = turn;
            lead_ns = dur_ns - lead_ns;
        } else {
            lead_ns -= dur_ns;
        }
    }
    for (const struct ebpf_turn *turn = resume->turns; left && turn < end; turn++) {
        if (are_alike(left, turn, likeness)) {
            total_ns += turn->end_ns - turn->start_ns;
            last = !last || turn->end_ns > last->end_ns ? turn : last;
        }
    }
    return total_ns > resume->runnable_for_ns / 2 ? last : NULL;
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
