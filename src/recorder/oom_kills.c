#include "recorder/oom_kills.h"

#include <mntent.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/map.h"
#include "base/procfs.h"
#include "base/units.h"
#include "event/clock.h"

#define MACHINE_COUNTS "/proc/vmstat"

/* Readings are this far apart, or as much further as keeps them to that part of a CPU. */
#define READING_NS (100 * MILLISECOND)
#define READING_SHARE 500

/* In a longer time between two, another process may well have been born and killed. */
#define LONGEST_SURE_NS (3 * READING_NS)

struct oom_counter {
    char *cgroup, *path;
    char *list_path;    /* The list of all the processes that it counts for, or NULL. */
    struct map members; /* By their address. */

    /* As of the last reading. */
    uint64_t count, read_ns;
    struct pid_list others; /* The processes that are not recorded. */
    bool has_unknown_others;
};

struct oom_member {
    pid_t pid;
    struct oom_counter *counter;
    enum oom_verdict verdict;
};

struct oom_kills {
    char *mount; /* Of the hierarchy that has the memory controller, or NULL. */
    bool is_v1;
    VEC(struct oom_counter *) counters;
    uint64_t due_ns;
};

static bool read_count(const char *path, uint64_t *count)
{
    char text[16384];
    file_read_text(text, sizeof text, "%s", path);
    const char *line = strstr(text, "\noom_kill ");
    if (line)
        *count = strtoull(line + strlen("\noom_kill "), NULL, 10);
    return line;
}

struct oom_kills *oom_kills_new(void)
{
    struct oom_kills *kills = must_calloc(1, sizeof *kills);
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    char text[4096];
    for (struct mntent entry;
         mounts && !kills->is_v1 && getmntent_r(mounts, &entry, text, sizeof text);) {
        kills->is_v1 = strcmp(entry.mnt_type, "cgroup") == 0 && hasmntopt(&entry, "memory");
        if (kills->is_v1 || (!kills->mount && strcmp(entry.mnt_type, "cgroup2") == 0)) {
            free(kills->mount);
            kills->mount = must_strdup(entry.mnt_dir);
        }
    }
    if (mounts)
        endmntent(mounts);
    return kills;
}

static void counter_free(struct oom_counter *counter)
{
    free(counter->cgroup);
    free(counter->path);
    free(counter->list_path);
    map_free(&counter->members);
    vec_free(&counter->others);
    free(counter);
}

void oom_kills_free(struct oom_kills *kills)
{
    vec_each (counter, &kills->counters)
        counter_free(*counter);
    vec_free(&kills->counters);
    free(kills->mount);
    free(kills);
}

/* A cgroup that lacks the controller is counted in the nearest one above it that has it. */
static void find_files(const struct oom_kills *kills, struct oom_counter *counter)
{
    const char *cgroup = counter->cgroup;
    for (const char *end = cgroup + strlen(cgroup); kills->mount && end;
         end = memrchr(cgroup, '/', (size_t)(end - cgroup))) {
        counter->path = must_format("%s%.*s/%s", kills->mount, (int)(end - cgroup), cgroup,
                                    kills->is_v1 ? "memory.oom_control" : "memory.events.local");
        if (read_count(counter->path, &counter->count)) {
            if (!*end)
                counter->list_path = must_format("%s%s/cgroup.procs", kills->mount, cgroup);
            return;
        }
        free(counter->path);
    }
    counter->path = must_strdup(MACHINE_COUNTS);
    read_count(counter->path, &counter->count);
}

/* A child can be listed before it is known to be recorded. */
static void leave_out_members(struct oom_counter *counter)
{
    struct map recorded = {0};
    map_each (entry, &counter->members)
        map_set_number(&recorded, (uint32_t)((struct oom_member *)entry->pointer)->pid, true);
    size_t kept = 0;
    vec_each (pid, &counter->others)
        if (!map_number(&recorded, (uint32_t)*pid))
            counter->others.items[kept++] = *pid;
    counter->others.count = kept;
    map_free(&recorded);
}

/* Processes in another PID namespace are listed as 0. */
static void list_others(struct oom_counter *counter)
{
    char text[16384] = "";
    if (counter->list_path)
        file_read_text(text, sizeof text, "%s", counter->list_path);
    counter->others.count = 0;
    counter->has_unknown_others = !*text || strlen(text) == sizeof text - 1;
    pid_t own = getpid();
    for (char *at = text, *end;; at = end) {
        pid_t pid = (pid_t)strtol(at, &end, 10);
        if (end == at)
            break;
        counter->has_unknown_others |= pid <= 0;
        if (pid > 0 && pid != own)
            vec_push(&counter->others, pid);
    }
    leave_out_members(counter);
    counter->read_ns = clock_now_ns(CLOCK_MONOTONIC);
}

static bool is_dead_or_dying(pid_t pid)
{
    struct procfs_task task;
    struct procfs_status status;
    uint64_t pending = 0;
    if (!procfs_task(pid, pid, &task) || (task.is_exiting && task.thread_count <= 1) ||
        !procfs_status(pid, &status))
        return true;
    procfs_status_list(&status, "ShdPnd", 16, &pending, 1);
    return pending & 1u << (SIGKILL - 1);
}

static void share_out(struct oom_counter *counter, uint64_t kill_count)
{
    VEC(struct oom_member *) suspects = {0};
    map_each (entry, &counter->members) {
        struct oom_member *member = entry->pointer;
        if (member->verdict != OOM_YES && is_dead_or_dying(member->pid))
            vec_push(&suspects, member);
    }
    leave_out_members(counter);
    uint64_t death_count = suspects.count;
    vec_each (pid, &counter->others)
        death_count += suspects.count && is_dead_or_dying(*pid);
    bool is_fresh = clock_now_ns(CLOCK_MONOTONIC) - counter->read_ns <= LONGEST_SURE_NS;
    bool is_sure = death_count <= kill_count && !counter->has_unknown_others &&
                   (is_fresh || !counter->others.count);
    vec_each (member, &suspects)
        (*member)->verdict = is_sure ? OOM_YES : OOM_MAYBE;
    vec_free(&suspects);
}

static void take_reading(struct oom_counter *counter)
{
    uint64_t before = counter->count;
    if (read_count(counter->path, &counter->count) && counter->count > before)
        share_out(counter, counter->count - before);
}

void oom_kills_poll(struct oom_kills *kills)
{
    uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    if (now_ns < kills->due_ns)
        return;
    uint64_t cpu_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
    for (size_t i = kills->counters.count; i--;) {
        struct oom_counter *counter = kills->counters.items[i];
        if (counter->members.count) {
            take_reading(counter);
            list_others(counter);
        } else {
            counter_free(counter);
            vec_remove(&kills->counters, i, 1);
        }
    }
    cpu_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
    kills->due_ns = now_ns + MAX(READING_NS, cpu_ns * READING_SHARE);
}

static struct oom_member *join(struct oom_counter *counter, pid_t pid)
{
    struct oom_member *member = must_calloc(1, sizeof *member);
    *member = (struct oom_member){pid, counter, OOM_NO};
    map_set_pointer(&counter->members, (uintptr_t)member, member);
    return member;
}

struct oom_member *oom_member_new(struct oom_kills *kills, pid_t pid)
{
    char *cgroup = procfs_cgroup(pid, "memory") ?: must_strdup("");
    /* One that is exiting seems to be in the root cgroup. */
    struct procfs_task task;
    struct oom_counter *found = NULL;
    if (procfs_live_task(pid, pid, &task) && !task.is_exiting) {
        vec_each (counter, &kills->counters)
            found = strcmp((*counter)->cgroup, cgroup) == 0 ? *counter : found;
        if (!found) {
            found = must_calloc(1, sizeof *found);
            found->cgroup = must_strdup(cgroup);
            find_files(kills, found);
            list_others(found);
            vec_push(&kills->counters, found);
        }
    }
    free(cgroup);
    return found ? join(found, pid) : NULL;
}

struct oom_member *oom_member_fork(const struct oom_member *parent, pid_t pid)
{
    return parent ? join(parent->counter, pid) : NULL;
}

enum oom_verdict oom_member_verdict(struct oom_member *member)
{
    if (!member)
        return OOM_NO;
    take_reading(member->counter);
    return member->verdict;
}

void oom_member_free(struct oom_member *member)
{
    if (member)
        map_remove(&member->counter->members, (uintptr_t)member);
    free(member);
}
