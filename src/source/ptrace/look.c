#include "source/ptrace/look.h"

#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"

struct schedstat look_schedstat(pid_t pid, pid_t tid)
{
    char text[96], *at = text;
    file_read_text(text, sizeof text, "/proc/%d/task/%d/schedstat", pid, tid);
    struct schedstat counters;
    counters.running_ns = strtoull(at, &at, 10);
    counters.waiting_ns = strtoull(at, &at, 10);
    counters.arrivals = strtoull(at, &at, 10);
    return counters;
}

static bool read_stat(pid_t pid, pid_t tid, struct look *look)
{
    /* As proc(5) numbers them. */
    enum { STATE = 3, THREADS = 20, SIZE = 23, CODE_END = 27, STACK_START = 28, CPU = 39 };
    char text[1024];
    file_read_text(text, sizeof text, "/proc/%d/task/%d/stat", pid, tid);
    char *name = strchr(text, '('), *rest = strrchr(text, ')');
    if (!name || !rest || strlen(rest) < 4)
        return false;
    *rest = '\0';
    snprintf(look->name, sizeof look->name, "%s", name + 1);
    look->state = rest[2];
    rest += 3;
    uint64_t fields[CPU + 1];
    for (size_t i = STATE + 1; i <= CPU; i++)
        fields[i] = strtoull(rest, &rest, 10);
    look->cpu = (uint32_t)fields[CPU];
    look->thread_count = fields[THREADS];
    look->layout = fields[SIZE] + 3 * fields[CODE_END] + 5 * fields[STACK_START];
    return true;
}

static uint64_t number_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

bool look_at(pid_t pid, pid_t tid, struct look *look)
{
    char status[16384];
    *look = (struct look){0};
    if (file_read_text(status, sizeof status, "/proc/%d/task/%d/status", pid, tid) <= 0)
        return false;
    look->sleeps = number_after(status, "\nvoluntary_ctxt_switches:");
    look->preemptions = number_after(status, "\nnonvoluntary_ctxt_switches:");
    look->counters = look_schedstat(pid, tid);
    return read_stat(pid, tid, look);
}

uint64_t look_total_cpu_ns(pid_t pid)
{
    enum { STATE = 3, USER_TIME = 14, CHILDRENS_SYSTEM_TIME = 17 };
    char text[1024];
    file_read_text(text, sizeof text, "/proc/%d/stat", pid);
    char *rest = strrchr(text, ')');
    if (!rest || strlen(rest) < 4)
        return 0;
    rest += 3;
    uint64_t ticks = 0;
    for (size_t i = STATE + 1; i <= CHILDRENS_SYSTEM_TIME; i++) {
        uint64_t field = strtoull(rest, &rest, 10);
        ticks += i >= USER_TIME ? field : 0;
    }
    return ticks * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

bool look_for_children(pid_t pid, pid_t tid, struct pid_list *children)
{
    char path[64], *word = NULL;
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", pid, tid);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    for (size_t capacity = 0; getdelim(&word, &capacity, ' ', file) > 0;)
        vec_push(children, (pid_t)strtol(word, NULL, 10));
    free(word);
    fclose(file);
    return true;
}
