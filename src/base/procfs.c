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
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0)
            vec_push(list, pid);
    }
    closedir(folder);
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

bool procfs_task(pid_t pid, pid_t tid, struct procfs_task *task)
{
    enum { FIELD_STATE = 3, FIELD_PARENT = 4, FIELD_CPU = 39 };
    char text[1024];
    if (file_read_text(text, sizeof text, "/proc/%d/task/%d/stat", pid, tid) <= 0)
        return false;
    /* The name may hold brackets and spaces of its own. */
    char *name = strchr(text, '('), *rest = strrchr(text, ')');
    if (!name || !rest)
        return false;
    *rest++ = '\0';
    *task = (struct procfs_task){0};
    snprintf(task->name, sizeof task->name, "%s", name + 1);
    const char *word;
    for (int field = FIELD_STATE; (word = strtok_r(NULL, " ", &rest)); field++) {
        if (field == FIELD_STATE)
            task->state = word[0];
        else if (field == FIELD_PARENT)
            task->parent = (pid_t)strtol(word, NULL, 10);
        else if (field == FIELD_CPU)
            task->cpu = (uint32_t)strtoul(word, NULL, 10);
    }
    return true;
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

long procfs_status_number(pid_t pid, const char *field)
{
    char text[4096], label[40];
    snprintf(label, sizeof label, "\n%s:", field);
    file_read_text(text, sizeof text, "/proc/%d/status", pid);
    const char *found = strstr(text, label);
    return found ? strtol(found + strlen(label), NULL, 10) : -1;
}

/* A line is: start-end rwxp offset major:minor inode path */
static bool parse_executable_mapping(char *line, struct mapped_file *file)
{
    char *at;
    file->start = strtoull(line, &at, 16);
    file->size = strtoull(at + 1, &at, 16) - file->start;
    if (strlen(at) < 6 || at[3] != 'x')
        return false;
    file->file_offset = strtoull(at + 5, &at, 16);
    unsigned major = (unsigned)strtoul(at, &at, 16);
    file->device = makedev(major, (unsigned)strtoul(at + 1, &at, 16));
    file->inode = strtoull(at, &at, 10);
    at[strcspn(at, "\n")] = '\0';
    file->path = at + strspn(at, " ");
    return true;
}

void procfs_mappings(pid_t pid, void (*visit)(void *context, const struct mapped_file *file),
                     void *context)
{
    char path[40], *line = NULL;
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return;
    for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;) {
        struct mapped_file file;
        if (parse_executable_mapping(line, &file))
            visit(context, &file);
    }
    free(line);
    fclose(maps);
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

int procfs_blocked_at(pid_t pid, pid_t tid, uint64_t *sp, uint64_t *pc)
{
    /* "running", or the call's number and arguments, then sp and pc. */
    char text[256];
    if (file_read_text(text, sizeof text, "/proc/%d/task/%d/syscall", pid, tid) < 0)
        return -1;
    uint64_t last[2] = {0};
    for (char *at = text; (at = strstr(at, " 0x"));) {
        last[0] = last[1];
        last[1] = strtoull(at, &at, 16);
    }
    *sp = last[0];
    *pc = last[1];
    errno = strncmp(text, "running", strlen("running")) == 0 ? EAGAIN : ENODATA;
    return *sp ? 0 : -1;
}

ssize_t procfs_read_memory(pid_t tid, uint64_t address, void *bytes, size_t size)
{
    /* A short read is promised only between pieces, so each piece lies within one page. */
    enum { PIECE = 4096, MAX_PIECES = 32 };
    struct iovec pieces[MAX_PIECES];
    size_t count = 0;
    for (size_t done = 0; done < size && count < MAX_PIECES; count++) {
        size_t piece = MIN(size - done, PIECE - (address + done) % PIECE);
        pieces[count] = (struct iovec){(void *)(uintptr_t)(address + done), piece};
        done += piece;
    }
    return process_vm_readv(tid, &(struct iovec){bytes, size}, 1, pieces, count, 0);
}
