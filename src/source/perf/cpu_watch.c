#include "source/perf/cpu_watch.h"

#include <linux/netlink.h>
#include <sys/socket.h>

#include "base/file.h"
#include "source/perf/access.h"

#define KERNEL_UEVENTS 1

void cpu_watch_open(struct cpu_watch *watch)
{
    *watch = (struct cpu_watch){.fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
                                             NETLINK_KOBJECT_UEVENT)};
    struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = KERNEL_UEVENTS};
    if (watch->fd >= 0 && bind(watch->fd, (struct sockaddr *)&address, sizeof address) < 0)
        file_close(&watch->fd);
    cpus_find("online", &watch->online);

    /* With SMT off, half of the CPUs are off for good, and would halve the rings of the rest. */
    char smt[16];
    file_read_text(smt, sizeof smt, "/sys/devices/system/cpu/smt/control");
    cpus_find(strstr(smt, "off") ? "online" : "present", &watch->covered);
}

void cpu_watch_close(struct cpu_watch *watch)
{
    file_close(&watch->fd);
    vec_free(&watch->online);
    vec_free(&watch->covered);
}

bool cpu_watch_update(struct cpu_watch *watch)
{
    bool has_changed = false, has_come = false;
    for (char text[64]; watch->fd >= 0;) {
        ssize_t size = recv(watch->fd, text, sizeof text - 1, 0);
        if (size < 0)
            break;
        text[size] = '\0'; /* It begins with ACTION@PATH. */
        has_changed |= strstr(text, "line@/devices/system/cpu/cpu") != NULL;
        has_come |= strstr(text, "online@/devices/system/cpu/cpu") != NULL;
    }
    if (!has_changed)
        return false;
    watch->online.count = 0;
    cpus_find("online", &watch->online);
    watch->has_uncovered = false;
    vec_each (cpu, &watch->online)
        watch->has_uncovered |= !pid_list_has(&watch->covered, *cpu);
    return has_come;
}
