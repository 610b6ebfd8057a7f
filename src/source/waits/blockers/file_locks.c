#include "source/waits/blockers/file_locks.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"

struct file_lock {
    bool is_flock, is_exclusive;
    bool is_of_process; /* A POSIX lock, which never conflicts with another of its process. */
    int64_t first, last;
};

static bool wanted_lock(const struct wait *wait, struct file_lock *lock)
{
    const uint64_t *args = wait->call.args;
    *lock = (struct file_lock){true, args[1] & LOCK_EX, .last = INT64_MAX};
    if (wait->type->role == ROLE_FLOCK)
        return true;
    struct flock request;
    if (procfs_read_memory(wait->tid, args[2], &request, sizeof request) != sizeof request ||
        request.l_whence == SEEK_END)
        return false;
    char text[32] = "";
    int64_t start, end;
    if (request.l_whence == SEEK_CUR)
        file_read_text(text, sizeof text, "/proc/%d/fdinfo/%d", wait->tid, (int)args[0]);
    if (__builtin_add_overflow(strtoll(text + strcspn(text, "\t"), NULL, 10), request.l_start,
                               &start) ||
        __builtin_add_overflow(start, request.l_len, &end) || start < 0 || end < 0)
        return false;
    *lock = (struct file_lock){.is_exclusive = request.l_type == F_WRLCK,
                               .is_of_process = (int)args[1] == F_SETLKW,
                               .first = MIN(start, end),
                               .last = request.l_len ? MAX(start, end) - 1 : INT64_MAX};
    return true;
}

/* A line is: lock: 1: POSIX ADVISORY WRITE pid device:inode first last, where last may be EOF. */
static bool parse_lock(char *line, struct file_lock *lock, pid_t *taker)
{
    enum { LABEL, TYPE = 2, ACCESS = 4, PID, FIRST = 7, LAST };
    char *fields[LAST + 1], *rest;
    for (size_t i = 0; i <= LAST; i++)
        if (!(fields[i] = strtok_r(i ? NULL : line, " \t\n", &rest)))
            return false;
    *taker = (pid_t)strtol(fields[PID], NULL, 10);
    *lock = (struct file_lock){
        .is_flock = strcmp(fields[TYPE], "FLOCK") == 0,
        .is_exclusive = strcmp(fields[ACCESS], "WRITE") == 0,
        .is_of_process = strcmp(fields[TYPE], "POSIX") == 0,
        .first = strtoll(fields[FIRST], NULL, 10),
        .last = strcmp(fields[LAST], "EOF") == 0 ? INT64_MAX : strtoll(fields[LAST], NULL, 10)};
    return strcmp(fields[LABEL], "lock:") == 0 &&
           (lock->is_flock || lock->is_of_process || strcmp(fields[TYPE], "OFDLCK") == 0);
}

/* A child inherits a descriptor with its flock. While the process that took the lock still has that
 * descriptor, it is the one that counts. */
static bool is_only_inherited(pid_t pid, int fd, pid_t taker, struct file_id file)
{
    struct file_id takers;
    return taker > 0 && taker != pid && descriptor_file(taker, fd, &takers) &&
           file_id_equal(takers, file);
}

bool holds_conflicting_lock(const struct wait *wait, pid_t pid, int fd)
{
    char line[256];
    snprintf(line, sizeof line, "/proc/%d/fdinfo/%d", pid, fd);
    struct file_lock wanted, held;
    FILE *info = wanted_lock(wait, &wanted) ? fopen(line, "re") : NULL;
    if (!info)
        return false;
    bool conflicts = false;
    for (pid_t taker; !conflicts && fgets(line, sizeof line, info);)
        conflicts = parse_lock(line, &held, &taker) && held.is_flock == wanted.is_flock &&
                    (held.is_exclusive || wanted.is_exclusive) && held.first <= wanted.last &&
                    wanted.first <= held.last &&
                    !(pid == wait->pid && held.is_of_process && wanted.is_of_process) &&
                    !is_only_inherited(pid, fd, taker, wait->descriptors.items->file);
    fclose(info);
    return conflicts;
}
