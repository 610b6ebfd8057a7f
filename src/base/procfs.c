#include "base/procfs.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/cursor.h"
#include "base/file.h"
#include "base/units.h"

bool pid_list_has(const struct pid_list *list, pid_t pid)
{
    vec_each (item, list)
        if (*item == pid)
            return true;
    return false;
}

static int by_id(const void *left, const void *right)
{
    return ORDER(*(const pid_t *)left, *(const pid_t *)right);
}

void pid_list_sort(struct pid_list *list)
{
    vec_sort(list, by_id);
}

bool cpu_list_parse(const char *text, struct pid_list *cpus)
{
    for (char *at = (char *)text;; at++) {
        if (!isdigit((unsigned char)*at))
            return false;
        long first = strtol(at, &at, 10);
        long last = at[0] == '-' && isdigit((unsigned char)at[1]) ? strtol(at + 1, &at, 10) : first;
        if (last < first || last >= MAX_CPUS)
            return false;
        for (long cpu = first; cpu <= last; cpu++)
            if (!pid_list_has(cpus, (pid_t)cpu))
                vec_push(cpus, (pid_t)cpu);
        if (*at != ',')
            return !*at;
    }
}

static void list_numbered(const char *path, struct pid_list *list)
{
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (isdigit((unsigned char)entry->d_name[0]))
            vec_push(list, (pid_t)strtol(entry->d_name, NULL, 10));
    }
    closedir(folder);
}

void procfs_descriptors(pid_t tid, struct pid_list *fds)
{
    char path[40];
    snprintf(path, sizeof path, "/proc/%d/fd", tid);
    list_numbered(path, fds);
}

void procfs_processes(struct pid_list *list)
{
    list_numbered("/proc", list);
}

void procfs_threads(pid_t pid, struct pid_list *list)
{
    char path[40];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    list_numbered(path, list);
}

void procfs_children(pid_t pid, pid_t tid, struct pid_list *list)
{
    char path[64], *word = NULL;
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", pid, tid);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    for (size_t capacity = 0; getdelim(&word, &capacity, ' ', file) > 0;)
        vec_push(list, (pid_t)strtol(word, NULL, 10));
    free(word);
    fclose(file);
}

bool procfs_lists_children(void)
{
    return access("/proc/thread-self/children", R_OK) == 0;
}

bool procfs_task(pid_t pid, pid_t tid, struct procfs_task *task)
{
    /* As proc(5) numbers them. There are four times. */
    enum { PARENT = 4, TIMES = 14, THREADS = 20, BORN = 22, SIZE, CODE_END = 27, STACK, CPU = 39 };
    enum { FLAGS = 9, EXIT_CODE = 52, PF_EXITING = 0x4 };
    char text[1280];
    file_read_text(text, sizeof text, tid ? "/proc/%d/task/%d/stat" : "/proc/%d/stat", pid, tid);
    /* The name may hold brackets and spaces of its own. */
    char *name = strchr(text, '('), *rest = strrchr(text, ')');
    if (!name || !rest || strlen(rest) < 4)
        return false;
    *rest = '\0';
    char state = rest[2];
    rest += 3;
    uint64_t fields[EXIT_CODE + 1], tick_ns = SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    for (size_t i = PARENT; i <= EXIT_CODE; i++)
        fields[i] = strtoull(rest, &rest, 10);
    const uint64_t *times = fields + TIMES;
    *task = (struct procfs_task){.state = state,
                                 .parent = (pid_t)fields[PARENT],
                                 .cpu = (uint32_t)fields[CPU],
                                 .cpu_ns = (times[0] + times[1] + times[2] + times[3]) * tick_ns,
                                 .born_boot_ns = fields[BORN] * tick_ns,
                                 .thread_count = fields[THREADS],
                                 .is_exiting = fields[FLAGS] & PF_EXITING,
                                 .wait_status = (int)fields[EXIT_CODE],
                                 .size = fields[SIZE],
                                 .image = fields[STACK] ? 3 * fields[CODE_END] + fields[STACK] : 0};
    snprintf(task->name, sizeof task->name, "%s", name + 1);
    return true;
}

bool procfs_live_task(pid_t pid, pid_t tid, struct procfs_task *task)
{
    return procfs_task(pid, tid, task) && task->state != 'Z' && task->state != 'X';
}

/* The `children` files would be quicker, but they are optional and miss entries under churn. */
void procfs_add_descendants(struct pid_list *list)
{
    struct pid_list all = {0}, parents = {0};
    procfs_processes(&all);
    vec_each (pid, &all) {
        struct procfs_task task;
        bool is_candidate = *pid != getpid() && !pid_list_has(list, *pid);
        vec_push(&parents, is_candidate && procfs_task(*pid, *pid, &task) ? task.parent : 0);
    }
    for (size_t next = 0; next < list->count; next++) {
        for (size_t i = 0; i < parents.count; i++) {
            if (parents.items[i] == list->items[next]) {
                parents.items[i] = 0;
                vec_push(list, all.items[i]);
            }
        }
    }
    vec_free(&all);
    vec_free(&parents);
}

bool procfs_status(pid_t tid, struct procfs_status *status)
{
    return file_read_text(status->text, sizeof status->text, "/proc/%d/status", tid) > 0;
}

size_t procfs_status_list(const struct procfs_status *status, const char *field, int base,
                          uint64_t *numbers, size_t most)
{
    char label[40];
    int length = snprintf(label, sizeof label, "\n%s:", field);
    char *at = strstr(status->text, label);
    size_t count = 0;
    for (at = at ? at + length : ""; *at == '\t' && count < most;)
        numbers[count++] = strtoull(at, &at, base);
    return count;
}

long procfs_status_number(pid_t tid, const char *field)
{
    struct procfs_status status;
    uint64_t number;
    return procfs_status(tid, &status) && procfs_status_list(&status, field, 10, &number, 1)
               ? (long)number
               : -1;
}

pid_t procfs_inner_id(const struct procfs_status *status, const char *field, bool *is_nested)
{
    uint64_t ids[33]; /* Namespaces nest 32 deep. */
    size_t count = procfs_status_list(status, field, 10, ids, COUNT_OF(ids));
    if (count && is_nested)
        *is_nested = count > 1;
    return count ? (pid_t)ids[count - 1] : 0;
}

struct schedstat procfs_schedstat(pid_t pid, pid_t tid)
{
    char text[96], *at = text;
    file_read_text(text, sizeof text, "/proc/%d/task/%d/schedstat", pid, tid);
    struct schedstat counters;
    counters.running_ns = strtoull(at, &at, 10);
    counters.waiting_ns = strtoull(at, &at, 10);
    counters.timeslices = strtoull(at, &at, 10);
    return counters;
}

/* A line is: start-end rwxp offset major:minor inode path */
static bool parse_mapping(char *line, bool only_code, struct mapped_file *file)
{
    char *at;
    file->start = strtoull(line, &at, 16);
    file->size = strtoull(at + 1, &at, 16) - file->start;
    if (strlen(at) < 6 || (only_code && at[3] != 'x'))
        return false;
    file->is_shared = at[4] == 's';
    file->file_offset = strtoull(at + 5, &at, 16);
    unsigned major = (unsigned)strtoul(at, &at, 16);
    file->device = makedev(major, (unsigned)strtoul(at + 1, &at, 16));
    file->inode = strtoull(at, &at, 10);
    at[strcspn(at, "\n")] = '\0';
    file->path = at + strspn(at, " ");
    return true;
}

static bool visit_mappings(pid_t tid, bool only_code, mapping_visitor *visit, void *context)
{
    char path[40], *line = NULL;
    snprintf(path, sizeof path, "/proc/%d/maps", tid);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return false;
    for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;) {
        struct mapped_file file;
        if (parse_mapping(line, only_code, &file))
            visit(context, &file);
    }
    bool is_whole = !ferror(maps);
    free(line);
    fclose(maps);
    return is_whole;
}

bool procfs_mappings(pid_t tid, mapping_visitor *visit, void *context)
{
    return visit_mappings(tid, true, visit, context);
}

bool procfs_all_mappings(pid_t tid, mapping_visitor *visit, void *context)
{
    return visit_mappings(tid, false, visit, context);
}

uint64_t procfs_auxv(pid_t pid, uint64_t type)
{
    char bytes[1024];
    ssize_t size = file_read_text(bytes, sizeof bytes, "/proc/%d/auxv", pid);
    for (struct cursor entries = cursor_over(bytes, (size_t)MAX(size, 0)); entries.left;) {
        uint64_t key = cursor_u64(&entries), value = cursor_u64(&entries);
        if (key == type)
            return value;
    }
    return 0;
}

ssize_t procfs_command_line(pid_t pid, char *words, size_t size)
{
    return file_read_text(words, size, "/proc/%d/cmdline", pid);
}

/* As a whole word, since "cpu" begins the names of other controllers. */
static const char *find_controller(const char *text, const char *controller)
{
    for (const char *at = text + 1; (at = strstr(at, controller)); at++) {
        char after = at[strlen(controller)];
        if ((at[-1] == ':' || at[-1] == ',') && (after == ':' || after == ','))
            return at;
    }
    return NULL;
}

/* Each line is id:controllers:path, and the unified hierarchy's id is 0. */
char *procfs_cgroup(pid_t tid, const char *controller)
{
    char text[8192] = "\n";
    file_read_text(text + 1, sizeof text - 1, "/proc/%d/cgroup", tid);
    const char *line =
        (controller ? find_controller(text, controller) : NULL) ?: strstr(text, "\n0::");
    const char *path = line ? strchr(line, '/') : NULL;
    return path ? must_format("%.*s", (int)strcspn(path, "\n"), path) : NULL;
}

int procfs_syscall(pid_t pid, pid_t tid, struct procfs_syscall *call)
{
    /* "running", or the call's number and arguments, then sp and pc. */
    char text[256];
    if (file_read_text(text, sizeof text, "/proc/%d/task/%d/syscall", pid, tid) < 0)
        return -1;
    *call = (struct procfs_syscall){.number = strtol(text, NULL, 10)};
    size_t count = 0;
    for (char *at = text; (at = strstr(at, " 0x")); count++) {
        call->sp = call->pc;
        call->pc = strtoull(at, &at, 16);
        if (call->number >= 0 && count < COUNT_OF(call->args))
            call->args[count] = call->pc;
    }
    errno = strncmp(text, "running", strlen("running")) == 0 ? EAGAIN : ENODATA;
    return call->sp ? 0 : -1;
}

bool procfs_wait_channel(pid_t pid, pid_t tid, char *name, size_t size)
{
    return file_read_text(name, size, "/proc/%d/task/%d/wchan", pid, tid) > 0 && name[0] != '0';
}

/* Reads up to 32 pages. `*is_whole` says whether all that it tried was mapped. */
static ssize_t read_pages(pid_t tid, uint64_t address, void *bytes, size_t size, bool *is_whole)
{
    /* A short read is promised only between pieces, so each piece lies within one page. */
    enum { PIECE = 4096, MAX_PIECES = 32 };
    struct iovec pieces[MAX_PIECES];
    size_t count = 0, done = 0;
    for (; done < size && count < MAX_PIECES; count++) {
        size_t piece = MIN(size - done, PIECE - (address + done) % PIECE);
        pieces[count] = (struct iovec){(void *)(uintptr_t)(address + done), piece};
        done += piece;
    }
    ssize_t got = process_vm_readv(tid, &(struct iovec){bytes, size}, 1, pieces, count, 0);
    *is_whole = got == (ssize_t)done;
    return got;
}

ssize_t procfs_read_memory(pid_t tid, uint64_t address, void *bytes, size_t size)
{
    size_t done = 0;
    for (bool is_whole = true; is_whole && done < size;) {
        ssize_t got = read_pages(tid, address + done, (char *)bytes + done, size - done, &is_whole);
        if (got < 0 && !done)
            return -1;
        done += (size_t)MAX(got, 0);
    }
    return (ssize_t)done;
}
