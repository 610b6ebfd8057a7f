#include "source/calls/call_rings.h"

#include <sys/mman.h>

#include "source/calls/open_calls.h"
#include "source/calls/options.h"
#include "source/calls/slow_watch.h"

#define EVENT_SIZE sizeof(struct call_event)

/* A copy is checked against the writer after each such part. */
#define COPY_EVENTS 8192
#define COPY_TRIES 3

/* Events are taken while the pairs that place them in time are still kept. */
#define OLDEST_EVENT_NS (10 * SECOND)
#define STREAM_BLOCK_NS SECOND

/* With --min-duration, the program can take an entry back until it is this much older than that. */
#define TAKE_BACK_NS (100 * MILLISECOND)

struct reader {
    struct ring_host *host;
    uint64_t settled_ns, now_ns;
    struct call_events events, shadow;
    struct open_calls open_calls;
};

struct ring {
    struct reader *reader;
    const struct ring_view *view;
    const struct call_event *events;
    const struct call_control *control;
    uint64_t capacity;
    uint64_t taken;        /* In events, as are the places below. */
    uint64_t dropped;      /* The program's count, as last reported. */
    bool knows_open_calls; /* Those at `taken`. */
    bool is_cut;
    struct packer packer;
    struct slow_watch watch;
};

static uint64_t head_of(const struct ring *ring)
{
    return atomic_load_explicit(&ring->view->header->head, memory_order_acquire) / EVENT_SIZE;
}

static const struct call_event *event_at(const struct ring *ring, uint64_t place)
{
    return &ring->events[place & (ring->capacity - 1)];
}

static uint64_t to_ns(const struct ring *ring, uint64_t ticks)
{
    return timebase_to_ns(ring->reader->host->timebase, RING_CLOCK_COUNTER, ticks);
}

static _Atomic uint64_t *limit_of(const struct ring *ring)
{
    return &ring->view->header->writer_words[CALL_LIMIT_WORD];
}

static void report(const struct ring *ring, uint64_t count, const char *reason)
{
    loss_send(ring->reader->host->host->sink, ring->reader->settled_ns, MIN(count, UINT32_MAX),
              reason);
}

/* Leaves out the last event if it has a place but is not written yet, and entries that may still be
 * taken back. */
static uint64_t settled_head(const struct ring *ring, bool is_flush)
{
    uint64_t head = head_of(ring), floor = MAX(ring->taken, minus(head, ring->capacity / 2));
    /* Unwritten, it is no later than what is left of the lap before. */
    if (head > floor &&
        event_at(ring, head - 1)->ticks <= event_at(ring, head + ring->capacity / 4)->ticks)
        head--;
    uint64_t min_ns = ring->packer.min_duration_ns;
    uint64_t young_ns = minus(ring->reader->now_ns, min_ns + (is_flush ? 0 : TAKE_BACK_NS));
    while (min_ns && head > floor && call_kind_of(event_at(ring, head - 1)->what) == CALL_ENTER &&
           to_ns(ring, event_at(ring, head - 1)->ticks) > young_ns)
        head--;
    return head;
}

/* Copies from `*from` to `head`, oldest first, which outruns the writer unless we are preempted.
 * What it has overwritten meanwhile is left out, by raising `*from`. */
static void copy_events(struct ring *ring, uint64_t *from, uint64_t head)
{
    struct call_events *copy = &ring->reader->events;
    vec_reserve(copy, head - *from);
    copy->count = 0;
    for (uint64_t at = *from; at < head;) {
        uint64_t count =
            MIN(MIN(head - at, COPY_EVENTS), ring->capacity - (at & (ring->capacity - 1)));
        memcpy(copy->items + copy->count, event_at(ring, at), count * EVENT_SIZE);
        atomic_thread_fence(memory_order_acquire);
        uint64_t oldest = minus(head_of(ring), ring->capacity);
        if (oldest > at) {
            at = *from = MIN(oldest + ring->capacity / 16, head);
            copy->count = 0;
        } else {
            at += count;
            copy->count += count;
        }
    }
}

/* A signal can come between an event's getting its place and its being written. The place then
 * still has an event from the lap before, or none. Nor can an event be from the future. */
static void blank_unwritten(struct ring *ring)
{
    struct call_events *copy = &ring->reader->events;
    uint64_t floor = copy->count ? copy->items[0].ticks : 0, now = read_counter();
    if (copy->count > 1)
        floor = MIN(floor, copy->items[1].ticks);
    floor = MIN(MAX(floor, ring->view->detail[CALL_BIRTH_DETAIL]), now);
    vec_each (event, copy)
        if (event->ticks < floor || event->ticks > now)
            *event = (struct call_event){.ticks = floor};
}

static void recover_open_calls(struct ring *ring, const struct call_event *events, size_t count)
{
    struct reader *reader = ring->reader;
    open_calls_find(&reader->open_calls, events, count, &reader->shadow, ring->packer.signal_stack,
                    ring->control->has_switched);
    packer_assume(&ring->packer, count ? to_ns(ring, events[0].ticks) : reader->now_ns,
                  &reader->open_calls);
    ring->knows_open_calls = true;
}

static void pack(struct ring *ring)
{
    const struct call_event *events = ring->reader->events.items;
    for (size_t at = 0, count = ring->reader->events.count; at < count;) {
        if (!ring->knows_open_calls)
            recover_open_calls(ring, events + at, count - at);
        at += packer_add(&ring->packer, events + at, count - at);
        if (at == count)
            return;
        /* The exits after a pause were kept only to name the calls that were open before it. */
        packer_cut(&ring->packer, to_ns(ring, events[at].ticks), CUT_PAUSED);
        ring->knows_open_calls = false;
        while (at < count && call_kind_of(events[at].what) != CALL_ENTER)
            at++;
    }
}

static void skip(struct ring *ring, uint64_t count)
{
    bool is_streamed = ring->reader->host->config->is_streamed;
    uint64_t since_ns = ring->packer.time_ns ?: to_ns(ring, ring->view->detail[CALL_BIRTH_DETAIL]);
    packer_cut(&ring->packer, MIN(since_ns, ring->reader->now_ns),
               is_streamed ? CUT_NOT_DRAINED : CUT_OVERWRITTEN);
    ring->knows_open_calls = false;
    if (is_streamed)
        report(ring, count, "entries and exits of calls overwritten before they could be drained");
}

static void report_losses(struct ring *ring)
{
    uint64_t dropped = ring->view->header->lost;
    report(ring, minus(dropped, ring->dropped),
           "entries and exits of calls dropped to keep a slow call from being overwritten");
    report(ring, ring->packer.refused,
           "entries and exits of calls lost because they could not be stored in time");
    report(ring, ring->packer.too_deep, "calls left out because they were over 8,192 deep");
    ring->dropped = dropped;
    ring->packer.refused = ring->packer.too_deep = 0;
}

static void take(struct ring *ring, bool is_flush)
{
    struct reader *reader = ring->reader;
    bool is_paused = *limit_of(ring) != CALL_NO_LIMIT;
    uint64_t waiting = minus(head_of(ring), ring->taken), from = 0, head = 0;
    if (!waiting && !is_paused && (ring->knows_open_calls || !is_flush))
        return;
    bool has_shadow = !ring->knows_open_calls || is_paused || waiting > ring->capacity / 2;
    if (has_shadow)
        open_calls_read_shadow(ring->view, &reader->shadow);
    reader->events.count = 0;
    for (int tries = 0; tries < COPY_TRIES && !reader->events.count; tries++) {
        head = settled_head(ring, is_flush);
        from = MAX(MIN(ring->taken, head), minus(head, ring->capacity));
        copy_events(ring, &from, head);
    }
    if (is_paused)
        *limit_of(ring) = CALL_NO_LIMIT;
    if (from > ring->taken)
        skip(ring, from - ring->taken);
    ring->taken = head;
    if (!has_shadow && !ring->knows_open_calls)
        open_calls_read_shadow(ring->view, &reader->shadow);
    else if (!has_shadow)
        reader->shadow.count = 0;

    uint64_t bytes_before = ring->packer.packed_bytes;
    ring->packer.signal_stack =
        (struct signal_stack){ring->control->signal_stack, ring->control->signal_stack_size};
    blank_unwritten(ring);
    pack(ring);
    if (is_flush && !ring->knows_open_calls && !ring->is_cut)
        recover_open_calls(ring, NULL, 0);
    if (reader->host->is_frozen)
        reader->host->frozen_bytes += ring->packer.packed_bytes - bytes_before;
}

static bool has_old_events(const struct ring *ring)
{
    uint64_t head = head_of(ring), oldest = MAX(ring->taken, minus(head, ring->capacity / 2));
    return oldest < head &&
           to_ns(ring, event_at(ring, oldest)->ticks) + OLDEST_EVENT_NS < ring->reader->now_ns;
}

static void drain_ring(void *context, const struct ring_drain *drain)
{
    struct ring *ring = context;
    struct reader *reader = ring->reader;
    struct packer *packer = &ring->packer;
    const struct source_config *config = reader->host->config;
    reader->now_ns = drain->now_ns;
    reader->settled_ns = drain->settled_ns;
    bool is_at_risk = slow_watch_check(&ring->watch, drain->now_ns);
    /* What follows a trigger must not push its cause out of the window. */
    bool is_followed = reader->host->is_frozen
                           ? reader->host->frozen_bytes < config->memory_bytes / 2
                           : is_at_risk;
    if (drain->is_flush || config->is_streamed || is_followed || *limit_of(ring) != CALL_NO_LIMIT ||
        has_old_events(ring))
        take(ring, drain->is_flush);
    if (drain->is_flush && (packer->block.count || (packer->calls.count && !config->is_streamed)))
        packer_hand_over(packer, drain->now_ns, false);
    else if (packer->block.count && packer->block_start_ns + STREAM_BLOCK_NS < drain->now_ns)
        packer_hand_over(packer, 0, false);
    report_losses(ring);
}

static void cut_ring(void *context, uint64_t time_ns)
{
    struct ring *ring = context;
    uint64_t head = head_of(ring),
             last_ns = head ? to_ns(ring, event_at(ring, head - 1)->ticks) : 0;
    time_ns = time_ns ?: MIN(last_ns, ring->reader->now_ns);
    slow_watch_cut(&ring->watch, time_ns);
    ring->is_cut = true;
    take(ring, true);
    if (last_ns <= time_ns && (ring->packer.calls.count || ring->packer.is_in_gap))
        packer_cut(&ring->packer, time_ns, CUT_NO_GAP);
    if (ring->packer.block.count)
        packer_hand_over(&ring->packer, 0, false);
    report_losses(ring);
}

static void *open_ring(void *context, const struct ring_view *view)
{
    struct reader *reader = context;
    const struct ring_host *host = reader->host;
    struct ring *ring = must_calloc(1, sizeof *ring);
    *ring =
        (struct ring){.reader = reader,
                      .view = view,
                      .events = (const void *)view->bytes,
                      .control = (const void *)(view->bytes + CALL_CONTROL_OFFSET(view->size)),
                      .capacity = CALL_EVENTS_SIZE(view->size) / EVENT_SIZE,
                      .packer = {.host = host,
                                 .ring = view,
                                 .min_duration_ns = call_options_of(host->config)->min_duration_ns},
                      .watch = {.host = host, .ring = view}};
    return ring;
}

static void close_ring(void *context)
{
    struct ring *ring = context;
    struct packer *packer = &ring->packer;
    if (packer->block.count || (packer->block_number && !packer->calls.count))
        packer_hand_over(packer, 0, !packer->calls.count);
    /* The next thread to get the ring counts on zeros. */
    if (ring->view->header->state != RING_LIVE)
        madvise((void *)ring->view->bytes, ring->view->size, MADV_REMOVE);
    _Atomic uint64_t *ring_bytes = call_options_of(ring->reader->host->config)->ring_bytes;
    if (ring_bytes)
        *ring_bytes -= MIN(*ring_bytes, ring->view->size);
    packer_free(packer);
    free(ring);
}

static void *open_reader(struct ring_host *host)
{
    if (!call_options_of(host->config))
        return NULL;
    struct reader *reader = must_calloc(1, sizeof *reader);
    reader->host = host;
    return reader;
}

static void close_reader(void *context)
{
    struct reader *reader = context;
    vec_free(&reader->events);
    vec_free(&reader->shadow);
    vec_free(&reader->open_calls);
    free(reader);
}

const struct ring_reader call_ring_reader = {
    .kinds = 1 << RING_CALLS,
    .open = open_reader,
    .close = close_reader,
    .open_ring = open_ring,
    .drain_ring = drain_ring,
    .cut_ring = cut_ring,
    .close_ring = close_ring,
};
