#include "source/perf/events/tracefs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define READ_SIZE 4096

static int open_detached(void)
{
    int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC), root = -1, events = -1;
    if (context < 0)
        return -1;
    if (syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        root = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
    if (root >= 0) {
        events = openat(root, "events", FOLDER_FLAGS);
        close(root);
    }
    close(context);
    return events;
}

int tracefs_open(void)
{
    /* Not by way of debugfs, where a mere look makes the kernel mount tracefs. */
    int fd = open("/sys/kernel/tracing/events", FOLDER_FLAGS);
    return fd >= 0 ? fd : open_detached();
}

void tracefs_match(int events_fd, const char *systems, const char *names, struct name_list *found)
{
    struct name_list folders = {0};
    name_list_add_folder(&folders, events_fd, ".", systems);
    vec_each (system, &folders) {
        struct name_list events = {0};
        name_list_add_folder(&events, events_fd, *system, names);
        vec_each (event, &events) {
            /* That leaves out control files, and ftrace's own records, which perf cannot open. */
            char *id = must_format("%s/%s/id", *system, *event);
            if (faccessat(events_fd, id, F_OK, 0) == 0)
                vec_push(found, must_format("%s:%s", *system, *event));
            free(id);
        }
        vec_free_objects(&events);
    }
    vec_free_objects(&folders);
}

struct tracepoint *tracefs_load(int events_fd, const char *name)
{
    char *system = must_format("%.*s", (int)strcspn(name, ":"), name);
    char *path = must_format("%s/%s/format", system, name + strlen(system) + 1);
    int fd = openat(events_fd, path, O_RDONLY | O_CLOEXEC);
    struct tracepoint *tracepoint = NULL;
    if (fd >= 0) {
        struct buffer text = {0};
        for (ssize_t size = 1; size > 0; text.count += (size_t)MAX(size, 0)) {
            vec_reserve(&text, text.count + READ_SIZE);
            size = read(fd, text.items + text.count, READ_SIZE);
        }
        close(fd);
        tracepoint = tracepoint_parse(system, (const char *)text.items, text.count);
        vec_free(&text);
        errno = EINVAL;
    }
    free(path);
    free(system);
    return tracepoint;
}
