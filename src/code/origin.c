#include "code/origin.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"

struct origin origin_assumed(pid_t pid, uint64_t boot_ns)
{
    return (struct origin){.own_pid = pid, .user = geteuid(), .born_boot_ns = boot_ns};
}

struct origin origin_of_child(const struct origin *parent, pid_t pid)
{
    struct origin child = *parent;
    root_folder_retain(child.root);
    child.own_pid = parent->is_nested ? 0 : pid;
    return child;
}

/* The last number on a line of the status file. Returns how many there are. */
static unsigned last_number(const char *status, const char *label, unsigned long *number)
{
    const char *at = strstr(status, label);
    unsigned count = 0;
    for (at = at ? at + strlen(label) : ""; *at == '\t'; count++) {
        char *end;
        *number = strtoul(at + 1, &end, 10);
        at = end;
    }
    return count;
}

static void update_birth(struct origin *origin, pid_t pid)
{
    enum { FIELD_NAME = 2, FIELD_START_TIME = 22 };
    char text[1024];
    file_read_text(text, sizeof text, "/proc/%d/stat", pid);
    const char *at = strrchr(text, ')');
    for (int field = FIELD_NAME; at && field < FIELD_START_TIME; field++)
        at = strchr(at + 1, ' ');
    if (at)
        origin->born_boot_ns = strtoull(at, NULL, 10) * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

void origin_update(struct origin *origin, pid_t pid, pid_t tid)
{
    char status[8192];
    unsigned long number;
    if (file_read_text(status, sizeof status, "/proc/%d/task/%d/status", pid, tid) <= 0)
        return;
    /* The last of the four is the one that new files get. */
    if (last_number(status, "\nUid:", &number))
        origin->user = (uid_t)number;
    unsigned depth = last_number(status, "\nNStgid:", &number);
    if (depth) {
        origin->own_pid = (pid_t)number;
        origin->is_nested = depth > 1;
    }
    update_birth(origin, pid);
}

void origin_free(struct origin *origin)
{
    root_folder_release(origin->root);
    origin->root = NULL;
}
