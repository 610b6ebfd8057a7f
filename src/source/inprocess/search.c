#include "source/inprocess/search.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "event/clock.h"
#include "source/inprocess/layout.h"

/* Many processes are gone before their first check. */
#define FIRST_GAP_NS (20 * MILLISECOND)
#define LONGEST_GAP_NS SECOND

/* Checks may use 1/BUDGET_DIVISOR of a CPU on average, and BURST_NS in a row. */
#define BUDGET_DIVISOR 400
#define BURST_NS (10 * MILLISECOND)

#define MAX_SEGMENTS 16
#define SEGMENT_PATH "/memfd:" SEGMENT_MEMFD_NAME " (deleted)"

struct process {
    pid_t pid;
    uint64_t due_ns, gap_ns;
    long code_kib;
    unsigned scans_owed;
};

struct mapped_segments {
    uint64_t inodes[MAX_SEGMENTS];
    char ranges[MAX_SEGMENTS][40];
    size_t count;
};

void search_add(struct search *search, pid_t pid, uint64_t time_ns)
{
    struct process *process = map_object(&search->processes, (uint32_t)pid, sizeof *process);
    if (!process->pid)
        *process = (struct process){.pid = pid, .due_ns = UINT64_MAX};
    process->gap_ns = FIRST_GAP_NS;
    process->due_ns = MIN(process->due_ns, time_ns + FIRST_GAP_NS);
    process->scans_owed = 2;
    search->due_ns = MIN(search->due_ns, process->due_ns);
}

void search_forget(struct search *search, pid_t pid)
{
    free(map_pointer(&search->processes, (uint32_t)pid));
    map_remove(&search->processes, (uint32_t)pid);
}

/* A process whose first thread has ended shows its memory only under another. Returns 0 if no
 * thread has any. */
static pid_t find_live_thread(pid_t pid, long *code_kib)
{
    *code_kib = procfs_status_number(pid, "VmLib");
    if (*code_kib >= 0)
        return pid;
    struct pid_list threads = {0};
    pid_t found = 0;
    procfs_threads(pid, &threads);
    vec_each (tid, &threads)
        if (!found && *tid != pid && (*code_kib = procfs_status_number(*tid, "VmLib")) >= 0)
            found = *tid;
    vec_free(&threads);
    return found;
}

static void add_segment(void *context, const struct mapped_file *file)
{
    struct mapped_segments *seen = context;
    if (seen->count == MAX_SEGMENTS || file->file_offset || strcmp(file->path, SEGMENT_PATH) != 0)
        return;
    snprintf(seen->ranges[seen->count], sizeof *seen->ranges, "%" PRIx64 "-%" PRIx64, file->start,
             file->start + file->size);
    seen->inodes[seen->count++] = file->inode;
}

/* False if they cannot be read. The list also ends early if the thread exits. */
static bool scan_mappings(pid_t tid, struct mapped_segments *seen)
{
    return procfs_all_mappings(tid, add_segment, seen) && procfs_has_memory(tid);
}

/* O_PATH, so that nothing else that the link may lead to by now is opened. */
static int open_link(int folder, const char *name, uint64_t inode)
{
    char target[sizeof SEGMENT_PATH];
    if (readlinkat(folder, name, target, sizeof target) != sizeof target - 1 ||
        memcmp(target, SEGMENT_PATH, sizeof target - 1) != 0)
        return -1;
    struct stat status;
    int fd = openat(folder, name, O_PATH | O_CLOEXEC);
    if (fd >= 0 && (fstat(fd, &status) < 0 || status.st_ino != inode))
        file_close(&fd);
    return fd;
}

static int open_segment(pid_t tid, uint64_t inode, const char *range)
{
    char path[80];
    snprintf(path, sizeof path, "/proc/%d/fd", tid);
    DIR *folder = opendir(path);
    int fd = -1;
    for (struct dirent *entry; folder && fd < 0 && (entry = readdir(folder));)
        fd = open_link(dirfd(folder), entry->d_name, inode);
    if (folder)
        closedir(folder);
    /* The program has closed its descriptor. Only root may open map_files. */
    snprintf(path, sizeof path, "/proc/%d/map_files/%s", tid, range);
    return fd >= 0 ? fd : open_link(AT_FDCWD, path, inode);
}

static void scan(struct search *search, struct process *process, pid_t tid)
{
    const struct search_listener *to = &search->listener;
    struct mapped_segments seen = {0};
    if (!scan_mappings(tid, &seen))
        return;
    to->set_segments(to->context, process->pid, seen.inodes, seen.count);
    for (size_t i = 0; i < seen.count; i++) {
        if (to->is_attached(to->context, seen.inodes[i]))
            continue;
        int fd = open_segment(tid, seen.inodes[i], seen.ranges[i]);
        struct mapped_segments again = {0};
        if (fd >= 0 || (scan_mappings(tid, &again) && again.inodes[i] == seen.inodes[i]))
            to->found(to->context, process->pid, fd);
        /* It may not be ready, or may be another recorder's for now. */
        if (!to->is_attached(to->context, seen.inodes[i]))
            process->scans_owed = MAX(process->scans_owed, 1);
    }
}

static void check_process(struct search *search, struct process *process, uint64_t now_ns)
{
    long code_kib;
    pid_t tid = find_live_thread(process->pid, &code_kib);
    if (!tid) {
        search->listener.set_segments(search->listener.context, process->pid, NULL, 0);
        search_forget(search, process->pid);
        return;
    }
    /* Twice, since a library's code is mapped before its constructor runs. */
    if (code_kib != process->code_kib)
        process->scans_owed = 2;
    process->code_kib = code_kib;
    if (process->scans_owed) {
        process->scans_owed--;
        scan(search, process, tid);
    }
    process->due_ns = now_ns + process->gap_ns;
    process->gap_ns = MIN(2 * process->gap_ns, LONGEST_GAP_NS);
    search->due_ns = MIN(search->due_ns, process->due_ns);
}

void search_now(struct search *search, pid_t pid, uint64_t time_ns)
{
    search_add(search, pid, time_ns);
    check_process(search, map_pointer(&search->processes, (uint32_t)pid), time_ns);
}

static int by_due_time(const void *a, const void *b)
{
    return ORDER((*(struct process *const *)a)->due_ns, (*(struct process *const *)b)->due_ns);
}

void search_run(struct search *search, uint64_t now_ns)
{
    if (now_ns < search->due_ns || now_ns < search->paid_until_ns)
        return;
    uint64_t cpu_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t paid_from_ns = MAX(search->paid_until_ns, minus(now_ns, BURST_NS * BUDGET_DIVISOR));
    VEC(struct process *) due = {0};
    search->due_ns = UINT64_MAX;
    map_each (entry, &search->processes) {
        struct process *process = entry->pointer;
        if (process->due_ns <= now_ns)
            vec_push(&due, process);
        else
            search->due_ns = MIN(search->due_ns, process->due_ns);
    }
    vec_sort(&due, by_due_time);
    vec_each (process, &due) {
        check_process(search, *process, now_ns);
        search->paid_until_ns =
            paid_from_ns + (clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) * BUDGET_DIVISOR;
        /* Wait longer than one check needs, to spread the cost of the pass over all processes. */
        if (search->paid_until_ns > now_ns) {
            search->due_ns = search->paid_until_ns + LONGEST_GAP_NS / 2;
            break;
        }
    }
    vec_free(&due);
}

void search_free(struct search *search)
{
    map_free_objects(&search->processes);
}

pid_t search_outer_tid(pid_t pid, pid_t inner_tid)
{
    struct procfs_status status;
    struct pid_list threads = {0};
    pid_t found = 0;
    procfs_threads(pid, &threads);
    for (size_t i = threads.count; i-- && !found;) /* It is likely among the newest. */
        if (procfs_status(threads.items[i], &status) &&
            procfs_inner_id(&status, "NSpid", NULL) == inner_tid)
            found = threads.items[i];
    vec_free(&threads);
    return found;
}
