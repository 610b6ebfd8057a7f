#include "code/process/identity.h"

#include <unistd.h>

#include "base/procfs.h"

struct process_identity identity_assumed(pid_t pid, uint64_t boot_ns)
{
    return (struct process_identity){.own_pid = pid, .user = geteuid(), .born_boot_ns = boot_ns};
}

struct process_identity identity_of_child(const struct process_identity *parent, pid_t pid)
{
    struct process_identity child = *parent;
    root_folder_retain(child.root);
    child.own_pid = parent->is_nested ? 0 : pid;
    return child;
}

void identity_update(struct process_identity *identity, pid_t pid, pid_t tid)
{
    struct procfs_status status;
    struct procfs_task leader;
    uint64_t uids[4]; /* The last is the one that new files get. */
    if (!procfs_status(tid, &status))
        return;
    if (procfs_status_list(&status, "Uid", 10, uids, 4) == 4)
        identity->user = (uid_t)uids[3];
    identity->own_pid =
        procfs_inner_id(&status, "NStgid", &identity->is_nested) ?: identity->own_pid;
    if (procfs_task(pid, pid, &leader))
        identity->born_boot_ns = leader.born_boot_ns;
}

void identity_free(struct process_identity *identity)
{
    root_folder_release(identity->root);
    identity->root = NULL;
}
