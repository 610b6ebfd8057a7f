#include "code/process/root_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

struct proc_path {
    char text[48];
};

static struct proc_path proc_path(pid_t pid, const char *name)
{
    struct proc_path path;
    snprintf(path.text, sizeof path.text, "/proc/%d/%s", pid, name);
    return path;
}

bool root_identity_of(pid_t pid, struct root_identity *identity)
{
    struct stat folder, mounts;
    if (stat(proc_path(pid, "root").text, &folder) < 0 ||
        stat(proc_path(pid, "ns/mnt").text, &mounts) < 0)
        return false;
    *identity = (struct root_identity){mounts.st_ino, folder.st_dev, folder.st_ino};
    return true;
}

struct root_folder *root_folder_of(pid_t pid)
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
    if (root->fd >= 0)
        close(root->fd);
    if (root->namespace_fd >= 0)
        close(root->namespace_fd);
    free(root);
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
    if (handle < 0)
        return -1;
    char found[40];
    snprintf(found, sizeof found, "/proc/self/fd/%d", handle);
    struct stat status;
    int fd = fstat(handle, &status) == 0 && S_ISREG(status.st_mode) ? file_open_regular(found) : -1;
    close(handle);
    return fd;
}
