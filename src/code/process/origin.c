#include "code/process/origin.h"

#include <unistd.h>

#include "base/procfs.h"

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

void origin_update(struct origin *origin, pid_t pid, pid_t tid)
{
    struct procfs_status status;
    struct procfs_task leader;
    uint64_t uids[4]; /* The last is the one that new files get. */
    if (!procfs_status(tid, &status))
        return;
    if (procfs_status_list(&status, "Uid", 10, uids, 4) == 4)
        origin->user = (uid_t)uids[3];
    origin->own_pid = procfs_inner_id(&status, "NStgid", &origin->is_nested) ?: origin->own_pid;
    if (procfs_task(pid, pid, &leader))
        origin->born_boot_ns = leader.born_boot_ns;
}

void origin_free(struct origin *origin)
{
    root_folder_release(origin->root);
    origin->root = NULL;
}
