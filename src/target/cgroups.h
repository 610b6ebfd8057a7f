/* The cgroup hierarchy that perf_event uses: the unified one, unless a v1 mount has the controller.
 */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "base/procfs.h"

/* Where that hierarchy is mounted, or NULL. The caller frees it. */
char *cgroup_mount(void);

/* The folder for a name within the hierarchy, or for a path to that folder. The caller frees it. */
char *cgroup_folder(const char *name, struct error *err);

/* Appends the threads in that folder's cgroup and in those below it. */
void cgroup_threads(const char *folder, struct pid_list *tids);

/* Names for the ids that samples carry. All zeros is a new one. */
struct cgroup_names {
    struct map by_id;
};

/* A path such as /system.slice/redis.service. It lasts until the next call. */
const char *cgroup_name(struct cgroup_names *names, uint64_t id, pid_t tid);
void cgroup_names_free(struct cgroup_names *names);
