#include "source/perf/events/event_probe.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "source/perf/events/pmu.h"

static int open_idle(const struct sampled_event *event, struct perf_event_attr attr, int group_fd)
{
    attr.disabled = true;
    return (int)syscall(SYS_perf_event_open, &attr, 0, event->cpus.count ? *event->cpus.items : -1,
                        group_fd, PERF_FLAG_FD_CLOEXEC);
}

static bool opens_alone(const struct sampled_event *event, struct perf_event_attr attr)
{
    int fd = open_idle(event, attr, -1);
    return fd >= 0 && close(fd) == 0;
}

/* PMUs differ in what they can leave out: AMD's IBS nothing, while Apple's must leave out guests.
 * Before Linux 6.6, Arm's refuse a PMU's type in a generic event, and go by the event's CPU. */
static int open_adjusted(struct event_choice *choice, bool inherits, int group_fd)
{
    enum { OTHER_GUEST = 1, WITH_HYPERVISOR = 2, NO_INDEX = 4, NO_PMU_TYPE = 8, ALL_CHANGES = 15 };
    struct perf_event_attr *wanted = &choice->event.attr;
    unsigned allowed =
        (event_has_modifier(choice, "GH") ? 0 : OTHER_GUEST) |
        (event_has_modifier(choice, "ukh") ? 0 : WITH_HYPERVISOR) |
        (wanted->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX ? NO_INDEX : 0) |
        (attr_is_generic(wanted) && wanted->config > PERF_HW_EVENT_MASK ? NO_PMU_TYPE : 0);
    int lowest = event_has_modifier(choice, "P") ? 0 : wanted->precise_ip, cause = 0;
    for (int precision = wanted->precise_ip; precision >= lowest; precision--) {
        for (unsigned changes = 0; changes <= ALL_CHANGES; changes++) {
            if (changes & ~allowed)
                continue;
            struct perf_event_attr attr = *wanted;
            attr.inherit = inherits;
            attr.precise_ip = (unsigned)precision;
            attr.exclude_guest ^= !!(changes & OTHER_GUEST);
            attr.exclude_hv &= !(changes & WITH_HYPERVISOR);
            if (changes & NO_INDEX)
                attr.branch_sample_type &= ~(uint64_t)PERF_SAMPLE_BRANCH_HW_INDEX;
            if (changes & NO_PMU_TYPE)
                attr.config &= PERF_HW_EVENT_MASK;
            int fd = open_idle(&choice->event, attr, group_fd);
            if (fd >= 0) {
                *wanted = attr;
                wanted->inherit = false;
                return fd;
            }
            cause = changes ? cause : errno;
        }
    }
    errno = cause;
    return -1;
}

static bool has_pmu(const struct perf_event_attr *like)
{
    struct name_list cores = {0};
    pmu_list_cores(&cores);
    bool is_listed = cores.count;
    vec_free_objects(&cores);
    struct perf_event_attr cycles = {
        .size = like->size, .type = PERF_TYPE_HARDWARE, .exclude_kernel = true};
    return is_listed || opens_alone(&(struct sampled_event){0}, cycles);
}

/* The kernel has one or two error numbers for all of these, so each feature is taken away in turn.
 */
static const char *obstacle(const struct sampled_event *event)
{
    struct perf_event_attr attr = event->attr;
    if (attr.type < PERF_TYPE_MAX && attr_is_hardware(&attr) && !has_pmu(&attr))
        return NO_PMU;
    attr.sample_type &= ~(uint64_t)PERF_SAMPLE_BRANCH_STACK;
    attr.branch_sample_type = 0;
    if (event->attr.branch_sample_type && opens_alone(event, attr))
        return "this CPU does not record that kind of branch (LBR), or the hypervisor hides it; "
               "try another kind, or leave out --branches";
    attr.precise_ip = 0;
    if (event->attr.precise_ip && opens_alone(event, attr))
        return "the CPU cannot sample it that precisely; use :P for the most that it can";
    if (opens_alone(event, (struct perf_event_attr){.size = attr.size,
                                                    .type = attr.type,
                                                    .config = attr.config,
                                                    .config1 = attr.config1,
                                                    .config2 = attr.config2}))
        return "its PMU can count it, but not sample on it in this way; drop any modifiers, or "
               "count it with perf stat";
    return "this CPU or kernel does not have that event, or cannot count it for a thread; "
           "`perf list` shows what it has";
}

int sampled_event_explain(const struct sampled_event *event, struct error *err)
{
    int cause = errno;
    if (cause == EMFILE || cause == ENFILE)
        return error_set(err,
                         "too many open files at %s: each event takes one for each thread and "
                         "CPU; name fewer events, or raise the limit (ulimit -n)",
                         event->name);
    if ((cause == EACCES || cause == EPERM) && geteuid() == 0)
        return error_set(err, "the kernel does not let even root sample on %s; leave it out of -e",
                         event->name);
    if (cause == EACCES || cause == EPERM)
        return error_set(err,
                         "no permission to sample on %s: kernel.perf_event_paranoid is %ld; run "
                         "as root (sudo) or with CAP_PERFMON",
                         event->name, file_read_number("/proc/sys/kernel/perf_event_paranoid", 2));
    if (cause == EBUSY)
        return error_set(err, "cannot sample on %s: another program has its PMU; stop that first",
                         event->name);
    if (cause == ENOENT || cause == EINVAL || cause == EOPNOTSUPP || cause == ENODEV)
        return error_set(err, "cannot sample on %s: %s", event->name, obstacle(event));
    return error_set(err, "cannot sample on %s: perf_event_open failed: %m", event->name);
}

static int explain_in_group(struct event_choice *choice, const struct event_choice *leader,
                            struct error *err)
{
    if (choice->event.attr.sample_type & PERF_SAMPLE_READ || choice != leader) {
        int fd = open_adjusted(choice, false, -1);
        if (fd >= 0 && close(fd) == 0)
            return choice == leader
                       ? error_set(err,
                                   "cannot sample on %s: before Linux 6.12, :S cannot follow a "
                                   "process's threads; use -t or -a, or leave out :S",
                                   choice->event.name)
                       : error_set(err,
                                   "%s does not fit in the group of %s: there are too few "
                                   "counters, or they are of different PMUs; split the group, or "
                                   "let it be split with :W",
                                   choice->event.name, leader->event.name);
    }
    return sampled_event_explain(&choice->event, err);
}

static int open_group(struct event_choices *group, bool inherits, struct sampled_events *owner,
                      struct error *err)
{
    VEC(int) fds = {0};
    int result = 0;
    vec_each (choice, group) {
        struct event_choice *leader = &group->items[choice->event.leader];
        int fd = open_adjusted(choice, inherits, choice != leader && fds.count ? *fds.items : -1);
        if (fd < 0) {
            result = explain_in_group(choice, leader, err);
            break;
        }
        vec_push(&fds, fd);
    }
    for (size_t i = 0; i < fds.count; i++) {
        if (group->items[i].event.tracepoint)
            vec_push(&owner->probe_fds, fds.items[i]);
        else
            close(fds.items[i]);
    }
    vec_free(&fds);
    return result;
}

int event_probe_group(struct event_choices *group, bool inherits, struct sampled_events *owner,
                      struct error *err)
{
    if (open_group(group, inherits, owner, err) == 0)
        return 0;
    /* Only some of a PMU's counters can be logged with the branches. */
    if (group->items->event.attr.branch_sample_type & PERF_BRANCH_COUNTERS) {
        vec_each (choice, group)
            choice->event.attr.branch_sample_type &= ~PERF_BRANCH_COUNTERS;
        if (open_group(group, inherits, owner, err) == 0)
            return 0;
    }
    if (!event_has_modifier(group->items, "W") || event_has_modifier(group->items, "S"))
        return -1;
    for (size_t i = 0; i < group->count; i++)
        group->items[i].event.leader = i;
    return open_group(group, inherits, owner, err);
}
