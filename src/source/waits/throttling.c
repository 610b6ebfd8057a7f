#include "source/waits/throttling.h"

#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "event/clock.h"

#define MAX_GROUPS 32
#define MAX_RISES 16

/* A process's cgroup is looked up at intervals that grow between these. It is looked up at once
 * for a wait of the first length, since the process may have been moved or given a quota. */
#define SHORTEST_INTERVAL_NS (12 * MILLISECOND)
#define LONGEST_INTERVAL_NS (2 * SECOND)

/* Lookups may take 0.2% of a CPU, after a first burst. */
#define LOOKUP_EVERY_NS (20 * MILLISECOND)
#define LOOKUP_BURST 32

/* The counter rose by `dur_ns` between two reads. */
struct rise {
    struct range between;
    uint64_t dur_ns;
};

/* A cgroup that has a quota. */
struct group {
    char *name;
    int stat_fd;
    uint64_t read_ns, throttled_ns;
    struct rise rises[MAX_RISES];
    size_t rise_count; /* Ever. */
    size_t members;
};

struct member {
    uint64_t first_ns, looked_ns;
    VEC(struct group *) groups; /* Its own cgroup and those above it, if they have quotas. */
};

struct throttling {
    clockid_t clock;
    char *mount; /* Of the hierarchy that has the cpu controller, or NULL. */
    bool is_v1, has_cgroups;
    bool has_missed; /* A cgroup was out of sight, or there were too many. */
    VEC(struct group *) groups;
    struct map members; /* By pid. */
    uint64_t lookups_paid_ns;
};

struct throttling *throttling_new(clockid_t clock, const char *mounts_path)
{
    struct throttling *throttling = must_calloc(1, sizeof *throttling);
    throttling->clock = clock;
    throttling->has_cgroups = access("/proc/self/cgroup", F_OK) == 0;
    FILE *mounts = setmntent(mounts_path, "re");
    char text[4096];
    for (struct mntent entry;
         mounts && !throttling->is_v1 && getmntent_r(mounts, &entry, text, sizeof text);) {
        throttling->is_v1 = strcmp(entry.mnt_type, "cgroup") == 0 && hasmntopt(&entry, "cpu");
        if (throttling->is_v1 || (!throttling->mount && strcmp(entry.mnt_type, "cgroup2") == 0)) {
            free(throttling->mount);
            throttling->mount = must_strdup(entry.mnt_dir);
        }
    }
    if (mounts)
        endmntent(mounts);
    /* The controller may be on a v1 hierarchy that is not mounted here. */
    char *own = procfs_cgroup(getpid(), "cpu"), *unified = procfs_cgroup(getpid(), NULL);
    throttling->has_missed = !throttling->is_v1 && own && (!unified || strcmp(own, unified) != 0);
    free(own);
    free(unified);
    return throttling;
}

static void leave_groups(struct throttling *throttling, struct group **groups, size_t count)
{
    for (size_t i = 0; i < count; i++)
        groups[i]->members--;
    for (size_t i = throttling->groups.count; i--;) {
        struct group *group = throttling->groups.items[i];
        if (group->members)
            continue;
        close(group->stat_fd);
        free(group->name);
        free(group);
        vec_remove(&throttling->groups, i, 1);
    }
}

static void member_free(struct throttling *throttling, struct member *member)
{
    leave_groups(throttling, member->groups.items, member->groups.count);
    vec_free(&member->groups);
    free(member);
}

void throttling_forget(struct throttling *throttling, pid_t pid)
{
    struct member *member = map_pointer(&throttling->members, (uint32_t)pid);
    if (member)
        member_free(throttling, member);
    map_remove(&throttling->members, (uint32_t)pid);
}

void throttling_free(struct throttling *throttling)
{
    map_each (entry, &throttling->members)
        member_free(throttling, entry->pointer);
    map_free(&throttling->members);
    vec_free(&throttling->groups);
    free(throttling->mount);
    free(throttling);
}

static void read_group(const struct throttling *throttling, struct group *group)
{
    const char *label = throttling->is_v1 ? "\nthrottled_time " : "\nthrottled_usec ";
    char text[1024];
    uint64_t before_ns = clock_now_ns(throttling->clock);
    ssize_t size = pread(group->stat_fd, text, sizeof text - 1, 0);
    text[MAX(size, 0)] = '\0';
    const char *line = strstr(text, label);
    if (!line)
        return;
    uint64_t throttled_ns =
        strtoull(line + strlen(label), NULL, 10) * (throttling->is_v1 ? 1 : MICROSECOND);
    if (group->read_ns && throttled_ns > group->throttled_ns)
        group->rises[group->rise_count++ % MAX_RISES] = (struct rise){
            {group->read_ns, clock_now_ns(throttling->clock)}, throttled_ns - group->throttled_ns};
    group->read_ns = before_ns;
    group->throttled_ns = throttled_ns;
}

bool throttling_sees_all(const struct throttling *throttling)
{
    /* A kernel without cgroups has no quotas. */
    return throttling->mount ? !throttling->has_missed : !throttling->has_cgroups;
}

bool throttling_has_quota(const struct throttling *throttling)
{
    return throttling->groups.count;
}

void throttling_poll(struct throttling *throttling)
{
    vec_each (group, &throttling->groups)
        read_group(throttling, *group);
}

/* Without one, the file begins with -1 or "max". */
static bool has_quota(const struct throttling *throttling, const char *name)
{
    char text[64];
    file_read_text(text, sizeof text, "%s%s/%s", throttling->mount, name,
                   throttling->is_v1 ? "cpu.cfs_quota_us" : "cpu.max");
    return strtoll(text, NULL, 10) > 0;
}

static struct group *group_named(struct throttling *throttling, const char *name)
{
    vec_each (group, &throttling->groups)
        if (strcmp((*group)->name, name) == 0)
            return *group;
    char *path = must_format("%s%s/cpu.stat", throttling->mount, name);
    int fd = throttling->groups.count < MAX_GROUPS ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    free(path);
    throttling->has_missed |= fd < 0;
    if (fd < 0)
        return NULL;
    struct group *group = must_calloc(1, sizeof *group);
    *group = (struct group){.name = must_strdup(name), .stat_fd = fd};
    read_group(throttling, group);
    vec_push(&throttling->groups, group);
    return group;
}

static void look_up(struct throttling *throttling, struct member *member, pid_t tid)
{
    char *name = procfs_cgroup(tid, "cpu");
    if (!name)
        return;
    size_t old_count = member->groups.count;
    /* A cgroup outside our cgroup namespace is named through "..", and is not under the mount. */
    bool is_done = strstr(name, "/..");
    throttling->has_missed |= is_done;
    while (!is_done) {
        struct group *group = has_quota(throttling, name) ? group_named(throttling, name) : NULL;
        if (group) {
            group->members++;
            vec_push(&member->groups, group);
        }
        char *slash = strrchr(name, '/');
        is_done = !name[1];
        slash[slash == name] = '\0';
    }
    leave_groups(throttling, member->groups.items, old_count);
    vec_remove(&member->groups, 0, old_count);
    free(name);
}

void throttling_notice(struct throttling *throttling, pid_t pid, pid_t tid, uint64_t since_ns,
                       uint64_t now_ns)
{
    if (!throttling->mount || throttling->lookups_paid_ns > now_ns + LOOKUP_BURST * LOOKUP_EVERY_NS)
        return;
    struct member *member = map_object(&throttling->members, (uint32_t)pid, sizeof *member);
    member->first_ns = member->first_ns ?: now_ns;
    uint64_t interval_ns =
        MIN(SHORTEST_INTERVAL_NS + minus(member->looked_ns, member->first_ns), LONGEST_INTERVAL_NS);
    bool is_suspect = minus(now_ns, since_ns) >= SHORTEST_INTERVAL_NS &&
                      member->looked_ns < since_ns && !member->groups.count;
    if (member->looked_ns && !is_suspect && minus(now_ns, member->looked_ns) < interval_ns)
        return;
    member->looked_ns = now_ns;
    throttling->lookups_paid_ns = MAX(throttling->lookups_paid_ns, now_ns) + LOOKUP_EVERY_NS;
    look_up(throttling, member, tid);
}

/* A rise that may have come before the wait began does not count, unless the reason is that the
 * recorder did not run either, as when it is in the same cgroup. */
static bool came_during(const struct rise *rise, struct range wait)
{
    const struct range *between = &rise->between;
    return between->start_ns < wait.end_ns &&
           (between->start_ns >= wait.start_ns ||
            (between->end_ns + MILLISECOND >= wait.end_ns &&
             wait.end_ns - wait.start_ns >= SHORTEST_INTERVAL_NS &&
             wait.start_ns - between->start_ns <= SHORTEST_INTERVAL_NS));
}

uint64_t throttling_during(struct throttling *throttling, pid_t pid, struct range wait,
                           const char **cgroup)
{
    const struct member *member = map_pointer(&throttling->members, (uint32_t)pid);
    uint64_t longest_ns = 0;
    for (size_t i = 0; member && i < member->groups.count; i++) {
        struct group *group = member->groups.items[i];
        if (group->read_ns < wait.end_ns)
            read_group(throttling, group);
        /* The counter is a sum over CPUs, so it is only an upper bound. */
        uint64_t sum_ns = 0, until_ns = wait.start_ns;
        for (size_t j = 0; j < MIN(group->rise_count, MAX_RISES); j++) {
            if (came_during(&group->rises[j], wait)) {
                sum_ns += group->rises[j].dur_ns;
                until_ns = MAX(until_ns, MIN(group->rises[j].between.end_ns, wait.end_ns));
            }
        }
        if (MIN(sum_ns, until_ns - wait.start_ns) > longest_ns) {
            longest_ns = MIN(sum_ns, until_ns - wait.start_ns);
            *cgroup = group->name;
        }
    }
    return longest_ns;
}
