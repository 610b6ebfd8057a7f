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

bool resume_was_crowded_out(const struct ebpf_resume *resume, struct waker *blocker,
                            struct actor_name *name)
{
    *blocker = (struct waker){0};
    if (resume->crowd < EBPF_CROWD_OF_ONE_PROCESS)
        return resume->crowd == EBPF_CROWD_OF_PROCESSES;
    *blocker = actor_as_waker(&resume->blocker, name);
    blocker->evidence = EVIDENCE_SWITCH;
    if (resume->crowd == EBPF_CROWD_OF_ONE_PROCESS)
        blocker->tid = 0;
    return true;
}
