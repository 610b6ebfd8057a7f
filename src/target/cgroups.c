#include "target/cgroups.h"

#include <fts.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

/* Containers come and go, so the names start again past this many. */
#define MAX_NAMES 4096

char *cgroup_mount(void)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    char *found = NULL, text[4096];
    for (struct mntent entry; mounts && getmntent_r(mounts, &entry, text, sizeof text);) {
        bool is_v1 = strcmp(entry.mnt_type, "cgroup") == 0 && hasmntopt(&entry, "perf_event");
        if (is_v1 || (!found && strcmp(entry.mnt_type, "cgroup2") == 0)) {
            free(found);
            found = must_strdup(entry.mnt_dir);
        }
    }
    if (mounts)
        endmntent(mounts);
    return found;
}

static bool is_cgroup(const char *path)
{
    struct stat status;
    struct statfs system;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode) && statfs(path, &system) == 0 &&
           (system.f_type == CGROUP2_SUPER_MAGIC || system.f_type == CGROUP_SUPER_MAGIC);
}

char *cgroup_folder(const char *name, struct error *err)
{
    char *mount = cgroup_mount();
    char *folder =
        mount ? must_format("%s/%s", mount, name + strspn(name, "/")) : must_strdup(name);
    if (!is_cgroup(folder)) {
        free(folder);
        folder = is_cgroup(name) ? must_strdup(name) : NULL;
    }
    if (!folder)
        error_fill(err, false,
                   "no such cgroup: %s; give a folder under %s, as /proc/PID/cgroup names it", name,
                   mount ?: "a mounted cgroup file system");
    free(mount);
    return folder;
}

/* Calls `visit` for the folder and each one below it, until it returns true. */
static void walk(const char *top, bool (*visit)(void *context, const FTSENT *folder), void *context)
{
    FTS *tree = fts_open((char *[]){(char *)top, NULL},
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    for (const FTSENT *entry; tree && (entry = fts_read(tree));)
        if (entry->fts_info == FTS_D && visit(context, entry))
            break;
    if (tree)
        fts_close(tree);
}

static bool add_threads(void *tids, const FTSENT *folder)
{
    static const char *const lists[] = {"cgroup.threads", "tasks"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        char *path = must_format("%s/%s", folder->fts_path, lists[i]), line[32];
        FILE *file = fopen(path, "re");
        free(path);
        if (!file)
            continue;
        while (fgets(line, sizeof line, file)) {
            pid_t tid = (pid_t)strtol(line, NULL, 10);
            if (tid > 0) /* Those outside our PID namespace are listed as 0. */
                vec_push((struct pid_list *)tids, tid);
        }
        fclose(file);
    }
    return false;
}

void cgroup_threads(const char *folder, struct pid_list *tids)
{
    walk(folder, add_threads, tids);
}

/* A cgroup's id is its folder's inode number. */
static bool has_id(const char *mount, const char *name, uint64_t id)
{
    char *folder = must_format("%s%s", mount, name);
    struct stat status;
    bool matches = stat(folder, &status) == 0 && status.st_ino == id;
    free(folder);
    return matches;
}

struct search {
    uint64_t id;
    size_t mount_size;
    char *found;
};

static bool check_id(void *context, const FTSENT *folder)
{
    struct search *search = context;
    if (has_id(folder->fts_path, "", search->id))
        search->found =
            must_strdup(folder->fts_level ? folder->fts_path + search->mount_size : "/");
    return search->found;
}

static char *look_up(uint64_t id, pid_t tid)
{
    char *mount = cgroup_mount(), *name = procfs_cgroup(tid, "perf_event");
    /* The thread may have moved or ended since its sample. */
    if (mount && (!name || !has_id(mount, name, id))) {
        struct search search = {.id = id, .mount_size = strlen(mount)};
        walk(mount, check_id, &search);
        if (search.found) {
            free(name);
            name = search.found;
        }
    }
    free(mount);
    return name ?: must_format("[cgroup %" PRIu64 "]", id);
}

const char *cgroup_name(struct cgroup_names *names, uint64_t id, pid_t tid)
{
    char *name = map_pointer(&names->by_id, id);
    if (!name) {
        if (names->by_id.count == MAX_NAMES)
            cgroup_names_free(names);
        name = look_up(id, tid);
        map_set_pointer(&names->by_id, id, name);
    }
    return name;
}

void cgroup_names_free(struct cgroup_names *names)
{
    map_each (entry, &names->by_id)
        free(entry->pointer);
    map_free(&names->by_id);
}
