#include "code/runtimes/write_watches.h"

#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/units.h"
#include "base/vec.h"
#include "event/clock.h"

/* Each takes a descriptor. */
#define MOST_WATCHES 64

#define LONGEST_UNUSED_NS (100 * MILLISECOND)

struct write_watch {
    pid_t tid;
    int fd;
    uint64_t used_ns;
};

struct write_watches {
    pthread_mutex_t lock;
    VEC(struct write_watch) list;
    uint64_t wanted_ns;
    bool has_room;
};

struct write_watches *write_watches_new(void)
{
    struct write_watches *watches = must_calloc(1, sizeof *watches);
    pthread_mutex_init(&watches->lock, NULL);
    return watches;
}

void write_watches_free(struct write_watches *watches)
{
    if (!watches)
        return;
    write_watches_tick(watches, false);
    vec_free(&watches->list);
    pthread_mutex_destroy(&watches->lock);
    free(watches);
}

static void end(struct write_watches *watches, struct write_watch *watch)
{
    close(watch->fd);
    *watch = watches->list.items[--watches->list.count];
}

static struct write_watch *use(struct write_watches *watches, pid_t tid)
{
    watches->wanted_ns = clock_now_ns(CLOCK_MONOTONIC);
    vec_each (watch, &watches->list) {
        if (watch->tid == tid) {
            watch->used_ns = watches->wanted_ns;
            return watch;
        }
    }
    return NULL;
}

/* Only an event that samples can be limited to one hit. It needs no ring to count that. */
static int open_watchpoint(pid_t tid, uint64_t address)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_BREAKPOINT,
                                   .size = sizeof attr,
                                   .bp_type = HW_BREAKPOINT_W,
                                   .bp_addr = address,
                                   .bp_len = HW_BREAKPOINT_LEN_8,
                                   .sample_period = 1,
                                   .disabled = true,
                                   .exclude_kernel = true,
                                   .exclude_hv = true};
    int fd = (int)syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_REFRESH, 1) == 0)
        return fd;
    close(fd);
    return -1;
}

bool write_watch_set(struct write_watches *watches, pid_t tid, uint64_t address)
{
    if (!watches)
        return false;
    pthread_mutex_lock(&watches->lock);
    struct write_watch *last = use(watches, tid);
    if (last)
        end(watches, last);
    int fd = watches->has_room && watches->list.count < MOST_WATCHES ? open_watchpoint(tid, address)
                                                                     : -1;
    if (fd >= 0)
        vec_push(&watches->list, (struct write_watch){tid, fd, watches->wanted_ns});
    pthread_mutex_unlock(&watches->lock);
    return fd >= 0;
}

bool write_watch_holds(struct write_watches *watches, pid_t tid)
{
    if (!watches)
        return false;
    pthread_mutex_lock(&watches->lock);
    const struct write_watch *watch = use(watches, tid);
    uint64_t hits;
    bool holds = watch && read(watch->fd, &hits, sizeof hits) == sizeof hits && !hits;
    pthread_mutex_unlock(&watches->lock);
    return holds;
}

bool write_watches_tick(struct write_watches *watches, bool has_room)
{
    pthread_mutex_lock(&watches->lock);
    uint64_t oldest_ns = minus(clock_now_ns(CLOCK_MONOTONIC), LONGEST_UNUSED_NS);
    watches->has_room = has_room;
    for (size_t i = watches->list.count; i--;)
        if (!has_room || watches->list.items[i].used_ns < oldest_ns)
            end(watches, &watches->list.items[i]);
    bool is_wanted = has_room && watches->wanted_ns > oldest_ns;
    pthread_mutex_unlock(&watches->lock);
    return is_wanted;
}
