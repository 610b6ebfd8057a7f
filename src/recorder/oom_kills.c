#include "recorder/oom_kills.h"

#include <mntent.h>
#include <stdio.h>

#include "base/file.h"
#include "base/procfs.h"

#define MACHINE_COUNTS "/proc/vmstat"

struct oom_counter {
    char *cgroup, *path;
    uint64_t recent, explained; /* Its count a second ago, and as far as it is accounted for. */
    size_t references;
};

struct oom_kills {
    char *mount; /* Of the hierarchy that has the memory controller, or NULL. */
    bool is_v1;
    VEC(struct oom_counter *) counters;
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
static char *find_counts(const struct oom_kills *kills, const char *cgroup, uint64_t *count)
{
    for (const char *end = cgroup + strlen(cgroup); kills->mount && end;
         end = memrchr(cgroup, '/', (size_t)(end - cgroup))) {
        char *path = must_format("%s%.*s/%s", kills->mount, (int)(end - cgroup), cgroup,
                                 kills->is_v1 ? "memory.oom_control" : "memory.events.local");
        if (read_count(path, count))
            return path;
        free(path);
    }
    read_count(MACHINE_COUNTS, count);
    return must_strdup(MACHINE_COUNTS);
}

struct oom_counter *oom_counter_find(struct oom_kills *kills, pid_t pid)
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
            found->path = find_counts(kills, cgroup, &found->recent);
            found->explained = found->recent;
            vec_push(&kills->counters, found);
        }
    }
    free(cgroup);
    return oom_counter_retain(found);
}

struct oom_counter *oom_counter_retain(struct oom_counter *counter)
{
    if (counter)
        counter->references++;
    return counter;
}

void oom_counter_release(struct oom_counter *counter)
{
    if (counter)
        counter->references--;
}

bool oom_counter_claim(struct oom_counter *counter)
{
    uint64_t count = 0;
    if (!counter || !read_count(counter->path, &count) || count <= counter->explained)
        return false;
    counter->explained++;
    return true;
}

void oom_kills_age(struct oom_kills *kills)
{
    for (size_t i = kills->counters.count; i--;) {
        struct oom_counter *counter = kills->counters.items[i];
        if (counter->references) {
            counter->explained = MAX(counter->explained, counter->recent);
            read_count(counter->path, &counter->recent);
        } else {
            counter_free(counter);
            vec_remove(&kills->counters, i, 1);
        }
    }
}
