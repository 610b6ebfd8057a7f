#include "analysis/causes/goroutines.h"

#include <inttypes.h>

#include "event/plumbing.h"
#include "event/trigger.h"

struct parking {
    const char *prefix; /* Of a function's name. */
    const char *object;
    enum waited_on waited_on;
    enum cause_kind kind;
};

static const struct parking parkings[] = {
    {"runtime.chanrecv", "channel receive", WAITED_ON_CHANNEL, CAUSE_UNKNOWN},
    {"runtime.chansend", "channel send", WAITED_ON_CHANNEL, CAUSE_UNKNOWN},
    {"runtime.selectgo", "select", WAITED_ON_CHANNEL, CAUSE_UNKNOWN},
    {"runtime.block", "select", WAITED_ON_CHANNEL, CAUSE_UNKNOWN},
    {"sync.(*Mutex)", "sync.Mutex", WAITED_ON_SYNC, CAUSE_UNKNOWN},
    {"internal/sync.(*Mutex)", "sync.Mutex", WAITED_ON_SYNC, CAUSE_UNKNOWN},
    {"sync.(*RWMutex)", "sync.RWMutex", WAITED_ON_SYNC, CAUSE_UNKNOWN},
    {"sync.(*WaitGroup)", "sync.WaitGroup", WAITED_ON_SYNC, CAUSE_UNKNOWN},
    {"sync.(*Cond)", "sync.Cond", WAITED_ON_SYNC, CAUSE_UNKNOWN},
    {"internal/poll.(*fdMutex)", "descriptor's lock", WAITED_ON_SYNC, CAUSE_UNKNOWN},
    {"time.Sleep", "timer", WAITED_ON_TIMER, CAUSE_SLEEP},
    {"runtime.gcAssistAlloc", "garbage collection", WAITED_ON_MEMORY, CAUSE_MEMORY},
    {"runtime.gcStart", "garbage collection", WAITED_ON_MEMORY, CAUSE_MEMORY},
    {"runtime.gcWaitOnMark", "garbage collection", WAITED_ON_MEMORY, CAUSE_MEMORY},
    {"runtime.GC", "garbage collection", WAITED_ON_MEMORY, CAUSE_MEMORY},
    {"net.(*netFD).Read", "network read", WAITED_ON_NETWORK, CAUSE_NETWORK},
    {"net.(*netFD).read", "network read", WAITED_ON_NETWORK, CAUSE_NETWORK},
    {"net.(*netFD).Write", "network write", WAITED_ON_NETWORK, CAUSE_NETWORK},
    {"net.(*netFD).write", "network write", WAITED_ON_NETWORK, CAUSE_NETWORK},
    {"net.(*netFD)", "connection", WAITED_ON_NETWORK, CAUSE_NETWORK},
    {"os.(*File)", "pipe or terminal", WAITED_ON_PIPE, CAUSE_UNKNOWN},
};

/* The innermost frame that tells, among those of Go's library. */
static struct parking parking_at(const struct catalog *catalog, uint32_t stack)
{
    for (; stack > STACK_CUT && frame_rank(catalog, stack) == FRAME_OF_RUNTIME;
         stack = catalog->stacks.items[stack].parent)
        for (const struct parking *row = parkings; row < parkings + COUNT_OF(parkings); row++)
            if (strncmp(stack_function(catalog, stack)->name, row->prefix, strlen(row->prefix)) ==
                0)
                return *row;
    return (struct parking){0};
}

void account_off_thread(struct cause_search *search, const struct event *trigger,
                        const struct stint *stint)
{
    char *name = trigger_goroutine(trigger)
                     ? must_format("goroutine %" PRIu64, trigger_goroutine(trigger))
                     : must_strdup("a goroutine");
    struct cause cause = {CAUSE_UNKNOWN, ENDS_UNSEEN, range_length(stint->range),
                          .who = {catalog_text(search->catalog, name), trigger->pid, 0}};
    free(name);
    if (stint->state == THREAD_BLOCKED) {
        struct parking parking = parking_at(search->catalog, stint->stack);
        cause.kind = parking.kind;
        cause.ending = ENDS_PARKED;
        cause.stack = stint->stack;
        cause.waited_on = parking.waited_on;
        cause.object = parking.object;
    } else if (stint->state == THREAD_PREEMPTED) {
        cause.kind = CAUSE_CPU_CONTENTION;
        cause.ending = ENDS_IN_RUN_QUEUE;
        cause.who = (struct party){0};
        cause.waited_on = WAITED_ON_CPU;
        cause.object = "Go's run queue";
    }
    if (cause.dur_ns)
        ledger_add(&search->ledger, search->catalog, cause);
}
