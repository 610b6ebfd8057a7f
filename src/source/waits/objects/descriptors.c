#include "source/waits/objects/descriptors.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/file.h"
#include "base/procfs.h"

#define MAX_POLLED 1024

/* By how the descriptor's link begins. */
static const struct {
    const char *prefix;
    enum waited_on waited_on;
} special_files[] = {
    {"socket:", WAITED_ON_SOCKET},
    {"pipe:", WAITED_ON_PIPE},
    {"anon_inode:[eventfd]", WAITED_ON_EVENTFD},
    {"anon_inode:[timerfd]", WAITED_ON_TIMER},
    {"anon_inode:[signalfd]", WAITED_ON_SIGNAL},
    {"anon_inode:[pidfd]", WAITED_ON_CHILD},
    {"pidfd:", WAITED_ON_CHILD},
    {"anon_inode:[eventpoll]", WAITED_ON_POLL},
    {"anon_inode:sync_file", WAITED_ON_GPU},
    {"anon_inode:dmabuf", WAITED_ON_GPU},
    {"/dmabuf:", WAITED_ON_GPU},
    {"/dev/dri/", WAITED_ON_GPU},
    {"/dev/nvidia", WAITED_ON_GPU},
    {"/dev/kfd", WAITED_ON_GPU},
    {"anon_inode:", WAITED_ON_UNKNOWN},
    {"/proc/", WAITED_ON_UNKNOWN},
    {"/sys/", WAITED_ON_UNKNOWN},
};

/* Returns the file's type, or -1. */
static int read_status(pid_t tid, int fd, struct file_id *file)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, fd);
    struct statx status;
    if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &status) < 0)
        return -1;
    *file = (struct file_id){makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino};
    return status.stx_mode & S_IFMT;
}

bool descriptor_file(pid_t tid, int fd, struct file_id *file)
{
    return read_status(tid, fd, file) >= 0;
}

long descriptor_info(pid_t tid, int fd, const char *field, int base)
{
    char text[512], label[32];
    int length = snprintf(label, sizeof label, "\n%s:", field);
    file_read_text(text, sizeof text, "/proc/%d/fdinfo/%d", tid, fd);
    const char *line = strstr(text, label);
    return line ? strtol(line + length, NULL, base) : -1;
}

uint64_t eventfd_id(pid_t tid, int fd)
{
    return (uint64_t)(descriptor_info(tid, fd, "eventfd-id", 10) + 1);
}

static enum waited_on kind_of(const char *name, int type)
{
    for (size_t i = 0; i < COUNT_OF(special_files); i++)
        if (strncmp(name, special_files[i].prefix, strlen(special_files[i].prefix)) == 0)
            return special_files[i].waited_on;
    /* A FUSE mount may keep even the type from other users. */
    return type == S_IFIFO ? WAITED_ON_PIPE : type == S_IFCHR ? WAITED_ON_UNKNOWN : WAITED_ON_FILE;
}

bool descriptor_read(pid_t tid, struct descriptor *descriptor, char name[MAX_OBJECT_NAME])
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, descriptor->fd);
    ssize_t length = readlink(path, name, MAX_OBJECT_NAME - 1);
    name[MAX(length, 0)] = '\0';
    if (length < 0)
        return false;
    descriptor->waited_on = kind_of(name, read_status(tid, descriptor->fd, &descriptor->file));
    if (descriptor->waited_on == WAITED_ON_EVENTFD)
        descriptor->eventfd_id = eventfd_id(tid, descriptor->fd);
    /* Files without an inode of their own are told apart by their descriptors. */
    if (strncmp(name, "anon_inode:", strlen("anon_inode:")) == 0) {
        const char *type = name + strlen("anon_inode:");
        type += *type == '[';
        char copy[32];
        snprintf(copy, sizeof copy, "%.*s", (int)strcspn(type, "]"), type);
        snprintf(name, MAX_OBJECT_NAME, "%s %d", copy, descriptor->fd);
    }
    return true;
}

/* The flags of epoll have the same values. */
static bool add_member(struct descriptor_list *members, size_t most, int fd, unsigned long events)
{
    vec_each (member, members)
        if (member->fd == fd)
            return true;
    if (members->count == most)
        return false;
    vec_push(members,
             (struct descriptor){fd, .is_written = (events & (POLLIN | POLLOUT)) == POLLOUT});
    return true;
}

bool poll_members(pid_t tid, const uint64_t *args, size_t most, struct descriptor_list *members)
{
    struct pollfd polled[MAX_POLLED];
    size_t count = (unsigned)args[1], size = count * sizeof *polled;
    if (count > MAX_POLLED ||
        (count && procfs_read_memory(tid, args[0], polled, size) != (ssize_t)size))
        return false;
    for (size_t i = 0; i < count; i++)
        if (polled[i].fd >= 0 &&
            !add_member(members, most, polled[i].fd, (unsigned short)polled[i].events))
            return false;
    return true;
}

bool select_members(pid_t tid, const uint64_t *args, size_t most, struct descriptor_list *members)
{
    static const unsigned events[] = {POLLIN, POLLOUT, POLLPRI};
    uint8_t bits[MAX_POLLED / 8];
    size_t count = (unsigned)args[0], size = (count + 7) / 8;
    if (count > MAX_POLLED)
        return false;
    for (size_t set = 0; count && set < COUNT_OF(events); set++) {
        if (!args[1 + set])
            continue;
        if (procfs_read_memory(tid, args[1 + set], bits, size) != (ssize_t)size)
            return false;
        for (size_t fd = 0; fd < count; fd++)
            if (bits[fd / 8] >> fd % 8 & 1 && !add_member(members, most, (int)fd, events[set]))
                return false;
    }
    return true;
}

/* Each member takes a microsecond or two. */
bool epoll_is_safe_to_list(pid_t tid, bool is_urgent)
{
    return procfs_status_number(tid, "FDSize") <= (is_urgent ? 1024 : 256);
}

/* A member's line is: tfd: 5 events: 19 data: ... */
bool epoll_members(pid_t tid, int epoll_fd, size_t most, struct descriptor_list *members)
{
    char line[256];
    snprintf(line, sizeof line, "/proc/%d/fdinfo/%d", tid, epoll_fd);
    FILE *info = fopen(line, "re");
    if (!info)
        return false;
    bool fits = true;
    while (fits && fgets(line, sizeof line, info)) {
        const char *events = strstr(line, "events:");
        if (strncmp(line, "tfd:", 4) != 0 || !events)
            continue;
        unsigned long wanted = strtoul(events + strlen("events:"), NULL, 16);
        fits = members->count < most;
        if (fits)
            vec_push(members,
                     (struct descriptor){(int)strtol(line + 4, NULL, 10),
                                         .is_written = (wanted & (POLLIN | POLLOUT)) == POLLOUT});
    }
    fclose(info);
    return fits;
}
