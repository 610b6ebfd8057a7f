#include "analysis/causes/pauses.h"

#include <fnmatch.h>

#define VM_THREAD "VM Thread" /* In HotSpot it brings about every safepoint, and does its work. */

/* A thread that shares its CPU can go this long between two samples. */
#define NEAR_NS (50 * MILLISECOND)

enum role {
    NO_ROLE,
    COLLECTS,  /* It collects garbage, or waits for that to be done. */
    STOPS,     /* It waits for a safepoint to end. */
    ALLOCATES, /* It may wait for the heap's lock, which is held throughout a collection. */
    OPERATES,  /* It is some other work that the VM thread does at a safepoint. */
    GATHERS,   /* The VM thread waits for the last thread to stop. */
    HELPS,     /* It does a share of the work of a collection, for the thread that collects. */
    ROLE_END
};

static const struct {
    const char *function;
    enum role role;
} rows[] = {
    /* HotSpot */
    {"JVM_GC", COLLECTS},
    {"VM_G1*::doit", COLLECTS},
    {"VM_Gen*::doit", COLLECTS},
    {"VM_Serial*::doit", COLLECTS},
    {"VM_Parallel*::doit", COLLECTS},
    {"VM_CollectFor*::doit", COLLECTS},
    {"VM_[XZ]*::doit", COLLECTS},
    {"VM_Shenandoah*::doit", COLLECTS},
    {"G1CollectedHeap::do_collection_pause*", COLLECTS},
    {"[XZ]PageAllocator::alloc_page_stall", COLLECTS},
    {"Shenandoah*::handle_alloc_failure", COLLECTS},
    {"SafepointSynchronize::block", STOPS},
    {"LinuxWaitBarrier::wait", STOPS},
    {"VMThread::execute", STOPS},
    {"MemAllocator::*allocate*", ALLOCATES},
    {"VM_*::doit", OPERATES},
    {"SafepointSynchronize::begin", GATHERS},

    /* V8 */
    {"v8::internal::Heap::*Collect*Garbage*", COLLECTS},
    {"v8::internal::IncrementalMarking::Step", COLLECTS},
    {"v8::internal::IncrementalMarking::Advance*", COLLECTS},
    {"v8::internal::Sweeper::*Sweep*", COLLECTS},
    {"v8::internal::ConcurrentMarking::*Run*", HELPS},
    {"v8::internal::*Scavenger*JobTask::*", HELPS},
    {"v8::internal::*PageEvacuationJob::*", HELPS},
    {"v8::internal::*PointersUpdatingJob::*", HELPS},
};

static enum role role_of_function(struct cause_search *search, uint32_t function)
{
    uint8_t *known = vec_at(&search->pause_roles, function); /* One more than the role. */
    for (size_t i = 0; i < COUNT_OF(rows) && !*known; i++)
        if (fnmatch(rows[i].function, search->catalog->functions.items[function].name, 0) == 0)
            *known = (uint8_t)(rows[i].role + 1);
    *known = *known ?: NO_ROLE + 1;
    return *known - 1u;
}

/* The most telling role among the frames that the program's innermost function has called. */
static enum role role_of(struct cause_search *search, uint32_t stack, uint32_t *function)
{
    const struct catalog *catalog = search->catalog;
    enum role best = NO_ROLE;
    for (; stack && !stack_module(catalog, stack)->has_places;
         stack = catalog->stacks.items[stack].parent) {
        if (!stack_module(catalog, stack)->is_plumbing)
            continue;
        enum role role = role_of_function(search, catalog->stacks.items[stack].function);
        if (role && (!best || role < best)) {
            best = role;
            *function = catalog->stacks.items[stack].function;
        }
    }
    return best;
}

bool stack_collects_garbage(struct cause_search *search, uint32_t stack)
{
    return role_of(search, stack, &(uint32_t){0}) == COLLECTS;
}

/* The stack of the thread's first or last sample in the range, or 0. */
static uint32_t sample_in(struct cause_search *search, uint32_t thread, struct range range,
                          bool is_last)
{
    uint32_t stack = 0;
    range = range_overlap(range, search->whole);
    for (struct index_walk walk = index_walk(search->index, INDEX_SAMPLES, thread, range);
         (is_last || !stack) && index_next(&walk); search->steps_left--)
        stack = walk.at.name == search->event ? walk.at.stack : stack;
    return stack;
}

uint32_t collection_around(struct cause_search *search, uint32_t thread, struct range range)
{
    struct range before = {minus(range.start_ns, NEAR_NS), range.start_ns};
    struct range after = {range.end_ns, range.end_ns + NEAR_NS};
    if (!stack_collects_garbage(search, sample_in(search, thread, after, false)))
        return 0;
    uint32_t stack = sample_in(search, thread, before, true);
    return stack_collects_garbage(search, stack) ? stack : 0;
}

/* A Worker that collects its own heap has the role COLLECTS, and so is no helper. */
bool helps_collection(struct cause_search *search, uint32_t thread, struct range turn)
{
    uint32_t stack =
        sample_in(search, thread, (struct range){turn.start_ns, turn.end_ns + NEAR_NS}, false)
            ?: sample_in(search, thread,
                         (struct range){minus(turn.start_ns, NEAR_NS), turn.start_ns}, true);
    return role_of(search, stack, &(uint32_t){0}) == HELPS;
}

/* What the VM thread was seen to do. */
struct doings {
    uint64_t ns[ROLE_END], total_ns;
    uint32_t operation;
    uint64_t operation_ns; /* Its lead over the others. */
};

static void add_doing(struct cause_search *search, struct doings *doings, uint32_t stack,
                      uint64_t ns)
{
    uint32_t function = 0;
    enum role role = role_of(search, stack, &function);
    doings->ns[role] += ns;
    doings->total_ns += stack ? ns : 0;
    if (role != OPERATES)
        return;
    if (function == doings->operation) {
        doings->operation_ns += ns;
    } else if (ns > doings->operation_ns) {
        doings->operation = function;
        doings->operation_ns = ns - doings->operation_ns;
    } else {
        doings->operation_ns -= ns;
    }
}

static struct doings doings_of_vm(struct cause_search *search, pid_t pid, struct range range)
{
    struct doings doings = {0};
    for (uint32_t id = 1; id < search->catalog->threads.count; id++, search->steps_left--) {
        const struct thread *thread = &search->catalog->threads.items[id];
        if (thread->pid != pid || strcmp(thread->name, VM_THREAD) != 0)
            continue;
        for (struct index_walk walk = index_walk(search->index, INDEX_SAMPLES, id, range);
             index_next(&walk); search->steps_left--)
            if (walk.at.name == search->event)
                add_doing(search, &doings, walk.at.stack, walk.at.dur_ns);
        for (struct index_walk walk = index_walk(search->index, INDEX_STATES, id, range);
             index_next(&walk); search->steps_left--) {
            const struct wait *wait = index_wait(search->index, &walk.at);
            if (wait)
                add_doing(search, &doings, wait->stack, walk.at.dur_ns);
        }
    }
    return doings;
}

static const char *reason_for_safepoint(struct catalog *catalog, const struct doings *doings)
{
    if (doings->ns[GATHERS] > doings->total_ns / 2)
        return catalog_text(catalog, "a safepoint that some thread was slow to reach");
    if (doings->operation_ns <= doings->total_ns / 2)
        return catalog_text(catalog, "a safepoint");
    const char *name = catalog->functions.items[doings->operation].name + strlen("VM_");
    char *made = must_format("a safepoint (%.*s)", (int)strcspn(name, ":"), name);
    const char *reason = catalog_text(catalog, made);
    free(made);
    return reason;
}

const char *pause_of_wait(struct cause_search *search, const struct wait *wait, struct range range)
{
    enum role role = role_of(search, wait->stack, &(uint32_t){0});
    if (role == STOPS || role == ALLOCATES) {
        struct doings doings =
            doings_of_vm(search, search->catalog->threads.items[wait->thread].pid, range);
        if (doings.ns[COLLECTS] <= doings.total_ns / 2)
            return role == STOPS ? reason_for_safepoint(search->catalog, &doings) : NULL;
    } else if (role != COLLECTS) {
        return NULL;
    }
    return catalog_text(search->catalog, GARBAGE_COLLECTION);
}
