#include "code/process/mapped_file_open.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"

enum view { OWN_VIEW, OTHER_VIEW };

/* Elsewhere, as on btrfs and overlays, a mapping's device need not be the one that stat() gives. */
static bool has_one_device(const struct statfs *system)
{
    return system->f_type == TMPFS_MAGIC || system->f_type == EXT4_SUPER_MAGIC ||
           system->f_type == XFS_SUPER_MAGIC;
}

/* Takes the descriptor, and gives it back if it is of the mapped file. */
static int keep_if_mapped(int fd, const struct mapped_file *file, enum view view)
{
    struct stat status;
    struct statfs system;
    bool is_mapped = fd >= 0 && fstat(fd, &status) == 0 && status.st_ino == file->inode &&
                     (status.st_dev == file->device ||
                      (view == OWN_VIEW && fstatfs(fd, &system) == 0 && !has_one_device(&system)));
    return file_keep_if(fd, is_mapped);
}

/* Takes the path. */
static int open_through_procfs(char *path, const struct mapped_file *file)
{
    int fd = file_open_regular(path);
    free(path);
    return keep_if_mapped(fd, file, OWN_VIEW);
}

static bool differs_from_memory(int fd, const struct mapped_file *file, pid_t tid)
{
    uint8_t stored[4096], loaded[sizeof stored];
    ssize_t size = procfs_read_memory(tid, file->start, loaded, sizeof loaded);
    if (size <= 0)
        return false;
    size = pread(fd, stored, (size_t)size, (off_t)file->file_offset);
    return size <= 0 || memcmp(stored, loaded, (size_t)size) != 0;
}

/* On an overlay even the inodes can differ, so there a name that still stands is trusted. */
static int open_on_overlay(const struct mapped_file *file, pid_t tid, const struct root_folder *own)
{
    int fd = own ? root_folder_open(own, file->path, LINK_REFUSE) : -1;
    struct statfs system;
    bool is_on_overlay =
        fd >= 0 && fstatfs(fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
    return file_keep_if(fd, is_on_overlay && !differs_from_memory(fd, file, tid));
}

int mapped_file_open(const struct mapped_file *file, pid_t tid, const struct root_folder *own,
                     const struct root_list *others, int *shortage)
{
    errno = 0;
    int fd = root_folder_open(own, file->path, LINK_FOLLOW);
    *shortage = fd < 0 && (errno == EMFILE || errno == ENFILE) ? errno : 0;
    fd = keep_if_mapped(fd, file, OWN_VIEW);
    if (fd < 0 && own) /* Under chroot, /proc gives paths as seen from outside. */
        fd = keep_if_mapped(file_open_regular(file->path), file,
                            root_folder_shares_our_mounts(own) ? OWN_VIEW : OTHER_VIEW);
    if (fd < 0) /* The file may be gone; root can still reach it. */
        fd = open_through_procfs(must_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid,
                                             file->start, file->start + file->size),
                                 file);
    if (fd < 0)
        fd = open_through_procfs(must_format("/proc/%d/exe", tid), file);
    for (size_t i = 0; fd < 0 && i < others->count; i++)
        fd = keep_if_mapped(root_folder_open(others->items[i], file->path, LINK_FOLLOW), file,
                            OTHER_VIEW);
    return fd < 0 ? open_on_overlay(file, tid, own) : fd;
}
