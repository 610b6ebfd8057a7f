#include "event/wait.h"

#include <string.h>

static const char *const waited_on_names[WAITED_ON_END] = {
    [WAITED_ON_UNKNOWN] = "unknown", [WAITED_ON_FUTEX] = "futex",
    [WAITED_ON_PIPE] = "pipe",       [WAITED_ON_EVENTFD] = "eventfd",
    [WAITED_ON_SOCKET] = "socket",   [WAITED_ON_NETWORK] = "network",
    [WAITED_ON_POLL] = "poll",       [WAITED_ON_SIGNAL] = "signal",
    [WAITED_ON_CHILD] = "child",     [WAITED_ON_FILE_LOCK] = "file_lock",
    [WAITED_ON_FILE] = "file",       [WAITED_ON_TIMER] = "timer",
    [WAITED_ON_MEMORY] = "memory",   [WAITED_ON_STOPPED] = "stopped",
    [WAITED_ON_GPU] = "gpu",         [WAITED_ON_DISPLAY] = "display",
    [WAITED_ON_CPU] = "cpu",         [WAITED_ON_CPU_QUOTA] = "cpu_quota",
    [WAITED_ON_CHANNEL] = "channel", [WAITED_ON_SYNC] = "sync",
};

static const char *const evidence_names[EVIDENCE_END] = {
    [EVIDENCE_NONE] = "none",
    [EVIDENCE_WAKE] = "wake",
    [EVIDENCE_TIMER] = "timer",
    [EVIDENCE_SIGNAL] = "signal",
    [EVIDENCE_WATCHPOINT] = "watchpoint",
    [EVIDENCE_BREAKPOINT] = "breakpoint",
    [EVIDENCE_OWNER] = "owner",
    [EVIDENCE_PEER] = "peer",
    [EVIDENCE_CHILD] = "child",
    [EVIDENCE_SWITCH] = "switch",
};

static unsigned find_name(const char *const *names, unsigned count, const char *name)
{
    for (unsigned i = 0; i < count; i++)
        if (names[i][0] == name[0] && strcmp(names[i], name) == 0)
            return i;
    return 0;
}

const char *waited_on_name(enum waited_on waited_on)
{
    return waited_on_names[waited_on];
}

enum waited_on waited_on_named(const char *name)
{
    return find_name(waited_on_names, WAITED_ON_END, name);
}

const char *evidence_name(enum wait_evidence evidence)
{
    return evidence_names[evidence];
}

enum wait_evidence evidence_named(const char *name)
{
    return find_name(evidence_names, EVIDENCE_END, name);
}
