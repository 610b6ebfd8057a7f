#include "trigger/startup.h"

#include <stdio.h>

#define IDLE_NS (5 * MILLISECOND)

struct startup {
    char name[TASK_NAME_SIZE];
    uint64_t deadline_ns;
    uint64_t idle_ns, idle_since_ns;
};

void startups_free(struct startups *startups)
{
    map_free_objects(&startups->processes);
}

void startups_begin(struct startups *startups, uint64_t time_ns)
{
    startups->began_ns = time_ns;
    map_each (entry, &startups->processes)
        ((struct startup *)entry->pointer)->idle_ns = 0;
}

static bool has_name(const struct startups *startups, const char *name)
{
    map_each (entry, &startups->processes)
        if (strcmp(((const struct startup *)entry->pointer)->name, name) == 0)
            return true;
    return false;
}

/* Every sampler shows an exec as a new name. A mere fork has its parent's. */
static void take_name(struct startups *startups, const struct event *event)
{
    const char *name = event->rename.process_name;
    struct startup *known = map_pointer(&startups->processes, (uint32_t)event->pid);
    if (known && strcmp(known->name, name) == 0)
        return;
    bool is_starting = startups->began_ns && (known || !has_name(startups, name));
    known = map_object(&startups->processes, (uint32_t)event->pid, sizeof *known);
    *known = (struct startup){.deadline_ns = is_starting ? event->time_ns + LONGEST_STARTUP_NS : 0};
    snprintf(known->name, sizeof known->name, "%s", name);
}

static uint64_t idle_ns(const struct startups *startups, const struct startup *startup,
                        uint64_t time_ns)
{
    uint64_t since_ns = MAX(startup->idle_since_ns, startups->began_ns);
    return startup->idle_ns + (startup->idle_since_ns ? minus(time_ns, since_ns) : 0);
}

static bool is_part_of_loading(enum waited_on waited_on)
{
    return waited_on == WAITED_ON_FILE || waited_on == WAITED_ON_MEMORY ||
           waited_on == WAITED_ON_STOPPED || waited_on == WAITED_ON_CHILD;
}

void startups_observe(struct startups *startups, const struct event *event)
{
    if (event->tid != event->pid)
        return;
    if (event->type == EVENT_THREAD)
        take_name(startups, event);
    struct startup *startup = map_pointer(&startups->processes, (uint32_t)event->pid);
    if (startup && event->type == EVENT_WAIT_OBJECT && is_part_of_loading(event->object.waited_on))
        startup->idle_since_ns = 0;
    if (!startup || event->type != EVENT_STATE)
        return;
    startup->idle_ns = idle_ns(startups, startup, event->time_ns);
    startup->idle_since_ns = event->state.state == THREAD_BLOCKED ? event->time_ns : 0;
    if (event->state.state == THREAD_GONE) {
        struct ended_process *ended =
            &startups->ended[startups->ended_count++ % COUNT_OF(startups->ended)];
        ended->pid = event->pid;
        memcpy(ended->name, startup->name, sizeof ended->name);
        map_remove(&startups->processes, (uint32_t)event->pid);
        free(startup);
    }
}

const char *startups_name(const struct startups *startups, pid_t pid)
{
    const struct startup *startup = map_pointer(&startups->processes, (uint32_t)pid);
    if (startup)
        return startup->name;
    for (size_t age = 1; age <= MIN(startups->ended_count, COUNT_OF(startups->ended)); age++) {
        const struct ended_process *ended =
            &startups->ended[(startups->ended_count - age) % COUNT_OF(startups->ended)];
        if (ended->pid == pid)
            return ended->name;
    }
    return "";
}

uint64_t startups_deadline_ns(const struct startups *startups, pid_t pid, uint64_t time_ns)
{
    const struct startup *startup = map_pointer(&startups->processes, (uint32_t)pid);
    return startup && time_ns < startup->deadline_ns &&
                   idle_ns(startups, startup, time_ns) < IDLE_NS
               ? startup->deadline_ns
               : 0;
}
