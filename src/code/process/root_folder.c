#include "code/process/root_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"

struct root_identity {
    uint64_t mount_namespace, device, inode;
};

struct root_folder {
    struct root_identity identity;
    int fd, namespace_fd;
    atomic_uint references;
};

struct proc_path {
    char text[48];
};

static struct proc_path proc_path(pid_t pid, const char *name)
{
    struct proc_path path;
    snprintf(path.text, sizeof path.text, "/proc/%d/%s", pid, name);
    return path;
}

static bool root_identity_of(pid_t pid, struct root_identity *identity)
{
    struct stat folder, mounts;
    if (stat(proc_path(pid, "root").text, &folder) < 0 ||
        stat(proc_path(pid, "ns/mnt").text, &mounts) < 0)
        return false;
    *identity = (struct root_identity){mounts.st_ino, folder.st_dev, folder.st_ino};
    return true;
}

static struct root_folder *root_folder_of(pid_t pid)
{
    struct root_folder *root = must_calloc(1, sizeof *root);
    root->references = 1;
    root->fd = open(proc_path(pid, "root").text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    root->namespace_fd = open(proc_path(pid, "ns/mnt").text, O_RDONLY | O_CLOEXEC);
    struct stat folder, mounts;
    if (root->fd < 0 || root->namespace_fd < 0 || fstat(root->fd, &folder) < 0 ||
        fstat(root->namespace_fd, &mounts) < 0) {
        root_folder_release(root);
        return NULL;
    }
    root->identity = (struct root_identity){mounts.st_ino, folder.st_dev, folder.st_ino};
    return root;
}

struct root_folder *root_folder_retain(struct root_folder *root)
{
    if (root)
        root->references++;
    return root;
}

void root_folder_release(struct root_folder *root)
{
    if (!root || --root->references)
        return;
    file_close(&root->fd);
    file_close(&root->namespace_fd);
    free(root);
}

bool root_folder_shares_our_mounts(const struct root_folder *root)
{
    struct root_identity ours;
    return root_identity_of(getpid(), &ours) &&
           ours.mount_namespace == root->identity.mount_namespace;
}

static int find_inside(const struct root_folder *root, const char *path, int flags)
{
    struct open_how how = {.flags = (uint64_t)flags,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int handle = (int)syscall(SYS_openat2, root->fd, path, &how, sizeof how);
    /* Older container runtimes answer EPERM to a call that they do not know. */
    if (handle < 0 && (errno == ENOSYS || errno == EPERM))
        handle = openat(root->fd, path + strspn(path, "/"), flags);
    return handle;
}

int root_folder_open(const struct root_folder *root, const char *path, enum last_link link)
{
    int flags = O_PATH | O_CLOEXEC | (link == LINK_REFUSE ? O_NOFOLLOW : 0);
    int handle = root ? find_inside(root, path, flags) : open(path, flags);
    int fd = handle < 0 ? -1 : file_reopen_regular(handle, O_RDONLY);
    file_close(&handle);
    return fd;
}

struct root_folder *root_list_find(struct root_list *roots, pid_t tid)
{
    struct root_identity identity;
    if (!root_identity_of(tid, &identity))
        return NULL;
    vec_each (root, roots)
        if (memcmp(&(*root)->identity, &identity, sizeof identity) == 0)
            return *root;
    struct root_folder *root = root_folder_of(tid);
    if (root)
        vec_push(roots, root);
    return root;
}

void root_list_sweep(struct root_list *roots)
{
    size_t kept = 0;
    vec_each (root, roots) {
        if ((*root)->references == 1)
            root_folder_release(*root);
        else
            roots->items[kept++] = *root;
    }
    roots->count = kept;
}

void root_list_free(struct root_list *roots)
{
    vec_each (root, roots)
        root_folder_release(*root);
    vec_free(roots);
}
