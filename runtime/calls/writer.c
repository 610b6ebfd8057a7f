#include "calls/writer.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/mman.h>

#include "calls/vector_state.h"
#include "source/calls/ring_budget.h"
#include "trace/counter_access.h"
#include "trace/segment.h"

#define EVENT_SIZE sizeof(struct call_event)

/* A thread that finds no ring asks again after so many events. */
#define EVENTS_PER_RETRY 4096

/* How many open calls a forked child is told of, and how far up the stack they are looked for. */
#define INHERITED_CALLS 24
#define INHERITED_STACK (32 * 1024)

struct writer {
    struct ring_header *header; /* `no_ring` whenever events must not go straight to the ring. */
    uint8_t *events;
    uint64_t events_mask;
    uint8_t *shadow;
    uint64_t shadow_mask;

    struct ring ring;
    struct call_control *control;
    unsigned pauses, destructor_rounds, events_to_retry;
    uint64_t stop_limit, stop_ticks;
    uint32_t signal_stack, signal_stack_size;
    unsigned inherited_count;
    struct call_event inherited[INHERITED_CALLS];
};

_Static_assert(offsetof(struct writer, header) == WRITER_HEADER &&
                   offsetof(struct writer, events) == WRITER_EVENTS &&
                   offsetof(struct writer, events_mask) == WRITER_EVENTS_MASK &&
                   offsetof(struct writer, shadow) == WRITER_SHADOW &&
                   offsetof(struct writer, shadow_mask) == WRITER_SHADOW_MASK &&
                   offsetof(struct ring_header, head) == RING_HEAD &&
                   offsetof(struct ring_header, writer_words[CALL_LIMIT_WORD]) == RING_LIMIT,
               "hooks.S knows these");

/* Its head is at its limit, which sends hooks.S to the slow path. */
static struct ring_header no_ring;

PER_THREAD struct writer writer = {.header = &no_ring};

static struct plan_settings settings;
static pthread_key_t exit_key;

/* A process that cannot map the shared count keeps one of its own. */
static _Atomic uint64_t own_budget, *budget = &own_budget;

#define SIGNAL_FENCE() atomic_signal_fence(memory_order_seq_cst)

void writer_pause(void)
{
    writer.pauses++;
    SIGNAL_FENCE();
    writer.header = &no_ring;
    SIGNAL_FENCE();
}

void writer_resume(void)
{
    SIGNAL_FENCE();
    if (writer.pauses == 1 && writer.ring.header)
        writer.header = writer.ring.header;
    SIGNAL_FENCE();
    writer.pauses--;
}

static struct call_event *shadow_at(uint64_t sp)
{
    return (void *)(writer.shadow + (sp & writer.shadow_mask));
}

static _Atomic uint64_t *limit_of(struct ring_header *header)
{
    return &header->writer_words[CALL_LIMIT_WORD];
}

void writer_set_signal_stack(uint64_t start, uint64_t size)
{
    /* The recorder may read events of the last one later, so it is kept until there is another. */
    if (size) {
        writer.signal_stack = (uint32_t)start;
        writer.signal_stack_size = (uint32_t)size;
    }
    if (writer.ring.header) {
        writer.control->signal_stack = writer.signal_stack;
        writer.control->signal_stack_size = writer.signal_stack_size;
    }
}

static void take_ring(void)
{
    int error = errno;
    uint64_t size = ring_budget_take(budget, settings.ring_size);
    struct ring_request request = {RING_CALLS, RING_CLOCK_COUNTER, size, {0}};
    request.detail[CALL_BIRTH_DETAIL] = read_counter();
    while (segment_is_on() && !segment_take_ring(&request, &writer.ring) &&
           request.size > RING_MIN_SIZE)
        request.size /= 2;
    *budget -= size - (writer.ring.header ? request.size : 0);
    if (!writer.ring.header) {
        writer.events_to_retry = EVENTS_PER_RETRY;
    } else {
        writer.events = writer.ring.bytes;
        writer.events_mask = CALL_EVENTS_SIZE(request.size) - EVENT_SIZE;
        writer.shadow = writer.events + CALL_EVENTS_SIZE(request.size);
        writer.shadow_mask = CALL_SHADOW_SIZE(request.size) - EVENT_SIZE;
        writer.control = (void *)(writer.events + CALL_CONTROL_OFFSET(request.size));
        writer_set_signal_stack(0, 0);
        for (unsigned i = 0; i < writer.inherited_count; i++)
            *shadow_at(writer.inherited[i].sp) = writer.inherited[i];
        *limit_of(writer.ring.header) = CALL_NO_LIMIT;
        pthread_setspecific(exit_key, &writer);
    }
    errno = error;
}

/* One instruction, so that a signal cannot split it. No other thread writes here. */
static uint64_t reserve_slot(struct ring_header *header)
{
#ifdef __x86_64__
    uint64_t place = EVENT_SIZE;
    __asm__ volatile("xadd %0, %1" : "+r"(place), "+m"(header->head) : : "memory");
    return place;
#else
    return atomic_fetch_add(&header->head, EVENT_SIZE);
#endif
}

static bool release_slot(struct ring_header *header, uint64_t head)
{
#ifdef __x86_64__
    bool is_done;
    __asm__ volatile("cmpxchg %3, %1"
                     : "+a"(head), "+m"(header->head), "=@ccz"(is_done)
                     : "r"(head - EVENT_SIZE)
                     : "memory");
    return is_done;
#else
    return atomic_compare_exchange_strong(&header->head, &head, head - EVENT_SIZE);
#endif
}

static void append(struct ring_header *header, struct call_event event)
{
    struct call_event *slot = (void *)(writer.events + (reserve_slot(header) & writer.events_mask));
    slot->sp = event.sp;
    slot->what = event.what;
    atomic_thread_fence(memory_order_release);
    slot->ticks = event.ticks;
}

/* For --min-duration. Whatever a short call has called was shorter still and is erased already, so
 * its entry is the last event. */
static bool erase_short_call(struct ring_header *header, uint64_t head, struct call_event exit)
{
    const struct call_event *last =
        (void *)(writer.events + ((head - EVENT_SIZE) & writer.events_mask));
    return head && last->sp == exit.sp && call_kind_of(last->what) == CALL_ENTER &&
           exit.ticks - last->ticks < settings.min_duration && release_slot(header, head);
}

/* The exits of calls that were open before the ring reached its limit are still kept, since nothing
 * else names those calls.
 */
static void drop(struct ring_header *header, uint64_t limit, struct call_event event)
{
    if (writer.stop_limit != limit) {
        writer.stop_limit = limit;
        writer.stop_ticks = event.ticks;
        append(header, (struct call_event){event.ticks, event.sp, CALL_PAUSE});
    }
    const struct call_event *entry = shadow_at(event.sp);
    if (call_kind_of(event.what) == CALL_EXIT && call_kind_of(entry->what) == CALL_ENTER &&
        entry->ticks < writer.stop_ticks && header->head - limit < writer.events_mask / 16)
        append(header, event);
    else
        atomic_store_explicit(&header->lost, header->lost + 1, memory_order_relaxed);
}

static void record(struct ring_header *header, uint32_t what, uint32_t sp)
{
    struct call_event event = {read_counter(), sp, what};
    uint64_t head = atomic_load_explicit(&header->head, memory_order_relaxed);
    uint64_t limit = atomic_load_explicit(limit_of(header), memory_order_relaxed);
    if (head >= limit)
        drop(header, limit, event);
    else if (call_kind_of(what) != CALL_EXIT || !erase_short_call(header, head, event))
        append(header, event);
    if (call_kind_of(what) <= CALL_UNWOUND)
        *shadow_at(sp) = event;
}

static bool is_in_handler(uint32_t sp)
{
    return sp - writer.signal_stack < writer.signal_stack_size;
}

static bool is_inside(uint32_t sp, const struct call_watch *watch)
{
    return is_in_handler(sp) == is_in_handler(watch->sp) ? call_height(sp, watch->sp) < 0
                                                         : is_in_handler(sp);
}

/* A call at the same place is a tail call within the timed one if that is what the thread did last.
 */
static bool follows_tail_call(const struct call_watch *watch, uint32_t sp)
{
    const struct call_event *last = shadow_at(sp);
    return sp == watch->sp && call_kind_of(last->what) == CALL_EXIT && last->ticks > watch->start;
}

static void start_watches(struct ring_header *header, uint32_t triggers, uint32_t sp)
{
    for (; triggers; triggers &= triggers - 1) {
        struct call_watch *watch =
            &writer.control->watches[__builtin_ctz(triggers) % CALL_MAX_WATCHES];
        if (watch->start && (is_inside(sp, watch) || follows_tail_call(watch, sp)))
            continue;
        atomic_store_explicit(&watch->start, 0, memory_order_relaxed);
        watch->sp = sp;
        watch->head = header->head;
        atomic_store_explicit(&watch->start, read_counter(), memory_order_release);
    }
}

/* Lets the ring run on only until it would overwrite what led up to the call. */
static void limit_ring(struct ring_header *header, const struct call_watch *watch)
{
    uint64_t size = writer.events_mask + EVENT_SIZE, limit = watch->head + size / 4 * 3;
    if (*limit_of(header) == CALL_NO_LIMIT && segment_is_on())
        *limit_of(header) = limit > header->head ? limit : header->head;
}

static void end_watches(struct ring_header *header, uint32_t sp)
{
    struct call_control *control = writer.control;
    for (unsigned i = 0; i < CALL_MAX_WATCHES; i++) {
        struct call_watch *watch = &control->watches[i];
        uint64_t start = atomic_load_explicit(&watch->start, memory_order_relaxed);
        if (!start || is_inside(sp, watch))
            continue;
        /* This comes first, so that the recorder never sees it open past its end. */
        atomic_store_explicit(&watch->start, 0, memory_order_release);
        uint64_t end = read_counter(), count = control->slow_count;
        control->timed[i].count++;
        if (end - start > control->timed[i].longest)
            control->timed[i].longest = end - start;
        if (end - start < settings.thresholds[i])
            continue;
        limit_ring(header, watch);
        control->slow[count % CALL_SLOW_SLOTS] = (struct slow_call){start, end, i};
        atomic_store_explicit(&control->slow_count, count + 1, memory_order_release);
    }
}

static struct ring_header *find_ring(void)
{
    if (writer.pauses || !settings.ring_size || !segment_is_on() ||
        writer.destructor_rounds >= PTHREAD_DESTRUCTOR_ITERATIONS || !counter_access_check())
        return NULL;
    if (writer.events_to_retry) {
        writer.events_to_retry--;
    } else {
        writer_pause();
        /* A signal handler may just have done it. */
        if (!writer.ring.header)
            with_vector_state_kept(take_ring);
        writer_resume();
    }
    if (writer.ring.header)
        return writer.ring.header;
    atomic_fetch_add_explicit(&segment->lost_without_ring, 1, memory_order_relaxed);
    return NULL;
}

void writer_note(uint32_t what, uint64_t sp)
{
    struct ring_header *header = writer.header != &no_ring ? writer.header : find_ring();
    if (!header)
        return;
    switch (call_kind_of(what)) {
    case CALL_WATCH:
        start_watches(header, call_function_of(what), (uint32_t)sp);
        break;
    case CALL_UNWATCH:
        end_watches(header, (uint32_t)sp);
        break;
    case CALL_UNWOUND: /* What it ends lies where a callee's return address would. */
        record(header, what, (uint32_t)sp - 8);
        end_watches(header, (uint32_t)sp - 8);
        break;
    case CALL_SUSPEND:
        writer.control->has_switched = true;
        record(header, what, (uint32_t)sp);
        break;
    default:
        record(header, what, (uint32_t)sp);
    }
}

void writer_end_ring(void)
{
    writer_pause();
    struct ring ring = writer.ring;
    if (ring.header) {
        append(ring.header, (struct call_event){read_counter(), 0, CALL_FINISH});
        writer.ring.header = NULL;
        writer.stop_limit = writer.inherited_count = 0;
        for (unsigned i = 0; i < CALL_MAX_WATCHES; i++)
            writer.control->watches[i].start = 0;
        segment_end_ring(&ring);
    }
    writer_resume();
}

/* Other keys' destructors may be traced code, so the ring is kept until the last round. */
static void at_thread_exit(void *value)
{
    writer_pause();
    if (++writer.destructor_rounds < PTHREAD_DESTRUCTOR_ITERATIONS)
        pthread_setspecific(exit_key, value);
    else
        writer_end_ring();
    writer_resume();
}

/* The C library may be traced itself, and the child must not touch the parent's ring. */
static void before_fork(void)
{
    writer_pause();
    if (!writer.ring.header)
        return;
    uint32_t sp = (uint32_t)(uintptr_t)__builtin_frame_address(0);
    writer.inherited_count = 0;
    for (uint32_t height = 0; height < INHERITED_STACK && writer.inherited_count < INHERITED_CALLS;
         height += EVENT_SIZE) {
        const struct call_event *event = shadow_at(sp + height);
        if (call_kind_of(event->what) == CALL_ENTER && event->sp - sp < INHERITED_STACK)
            writer.inherited[writer.inherited_count++] = *event;
    }
}

static void in_child(void)
{
    writer.ring.header = NULL;
    writer.stop_limit = writer.events_to_retry = 0;
    writer_resume();
}

bool writer_open(void)
{
    vector_state_init();
    bool is_open = segment_open(segment_close_descriptor);
    segment_close_descriptor();
    return is_open && segment_is_on() && pthread_key_create(&exit_key, at_thread_exit) == 0 &&
           pthread_atfork(before_fork, writer_resume, in_child) == 0;
}

void writer_configure(const struct plan_settings *given, int budget_fd)
{
    if (settings.ring_size)
        return;
    void *shared = mmap(NULL, sizeof *budget, PROT_READ | PROT_WRITE, MAP_SHARED, budget_fd, 0);
    if (shared != MAP_FAILED)
        budget = shared;
    settings = *given;
}

bool writer_is_plain(void)
{
    return !settings.min_duration;
}
