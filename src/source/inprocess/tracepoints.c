#include "source/inprocess/tracepoints.h"

#include <sys/mman.h>

#include "event/clock.h"
#include "source/inprocess/counter_values.h"
#include "source/inprocess/frames.h"
#include "source/inprocess/requests.h"
#include "source/inprocess/slice_stream.h"

#define UNIT sizeof(struct ring_record)

/* A process's own numbers for flows are kept apart from another's above these bits. */
#define FLOW_BITS 40

/* Once rings take all of --memory, further ones give back what has been read, in steps this long.
 */
#define GIVE_BACK_STEP RING_MIN_SIZE
#define SMALLEST_TO_GIVE_BACK (8 * GIVE_BACK_STEP)

#define LOST_TO_FULL_RING \
    "tracepoint events lost because a ring was full; REARVIEW_RING_SIZE sets its size"
#define LOST_TO_DAMAGE "stretches of a tracepoint ring that the program had overwritten"

struct program {
    const struct ring_host *host;
    struct requests *requests;
    const struct segment_view *view;
    struct map names; /* Copies of those in the segment, by id. */
    size_t name_bytes;
    struct frames frames;
    struct counter_values counters;
    struct map rings; /* By serial. */
};

struct ring {
    struct program *program;
    const struct ring_view *view;
    struct slice_stream stream;
    bool is_ignored, gives_back;
    uint64_t tail, shown_tail; /* What has been read, and what the program has been told is. */
    uint64_t time_ns;          /* Of the last record. */
    uint64_t lost, explained;  /* While the first is more, the open slices may not be. */

    uint32_t timed; /* A bit for each open span. Only the outermost zone of a name has one. */
    struct span spans[MAX_TRIGGERS];
    uint64_t timed_depths[MAX_TRIGGERS];
};

static void *open_program(void *state, const struct segment_view *view)
{
    struct requests *requests = state;
    struct program *program = must_calloc(1, sizeof *program);
    *program = (struct program){.host = requests->host,
                                .requests = requests,
                                .view = view,
                                .frames = {.config = requests->host->config,
                                           .host = requests->host->host,
                                           .pid = view->pid,
                                           .serial = view->serial},
                                .counters = {.host = requests->host, .segment = view}};
    return program;
}

static void close_program(void *state)
{
    struct program *program = state;
    frames_free(&program->frames);
    counter_values_free(&program->counters);
    map_each (entry, &program->names)
        free(((struct slice_name *)entry->pointer)->text);
    map_free_objects(&program->names);
    map_free(&program->rings);
    free(program);
}

/* The triggers that a zone of this name can set off, a bit for each. */
static uint32_t zone_triggers(const struct trigger_list *triggers, const char *name)
{
    uint32_t found = 0;
    for (size_t i = 0; i < triggers->count; i++) {
        const char *wanted = trigger_zone_name(&triggers->items[i]);
        if (wanted && strcmp(wanted, name) == 0)
            found |= 1u << i;
    }
    return found;
}

__attribute__((noinline)) static struct slice_name *copy_name(struct program *program, uint64_t id)
{
    if (id >= SEGMENT_NAMES_SIZE || program->names.count == SLICE_MAX_NAMES ||
        program->name_bytes > SEGMENT_NAMES_SIZE)
        return NULL;
    char text[SEGMENT_MAX_TEXT + 1] = "";
    memcpy(text, (const char *)program->view->header + SEGMENT_NAMES_OFFSET + id,
           MIN(SEGMENT_MAX_TEXT, SEGMENT_NAMES_SIZE - id));
    struct slice_name *name = map_object(&program->names, id, sizeof *name);
    *name = (struct slice_name){must_strdup(text), (uint32_t)program->names.count - 1,
                                zone_triggers(&program->host->config->triggers, text)};
    program->name_bytes += strlen(text);
    return name;
}

/* NULL for an id that no sound program would use. */
static inline const struct slice_name *find_name(struct program *program, uint64_t id)
{
    return map_pointer(&program->names, id) ?: copy_name(program, id);
}

static const char *name_text(struct program *program, uint64_t id)
{
    const struct slice_name *name = find_name(program, id);
    return name ? name->text : "";
}

static void *open_ring(void *state, const struct ring_view *view)
{
    struct program *program = state;
    const struct ring_host *host = program->host;
    bool is_track = view->kind == RING_TRACK;
    struct ring *ring = must_calloc(1, sizeof *ring);
    *ring =
        (struct ring){.program = program,
                      .view = view,
                      .stream = {.host = host->host,
                                 .number = view->serial,
                                 .kind = is_track ? STORED_GPU : STORED_ZONE,
                                 .pid = program->view->pid,
                                 .tid = is_track ? 0 : view->tid,
                                 .group = is_track ? name_text(program, view->detail[0]) : NULL,
                                 .name = is_track ? name_text(program, view->detail[1]) : NULL},
                      .is_ignored = !is_track && scope_leaves_out(&host->config->scope, view->tid)};
    if (is_track)
        host->host->expect_gpu(host->host->context);
    if (view->is_stale) {
        ring->tail = view->header->head;
        ring->lost = ring->explained = view->header->lost;
        view->header->tail = ring->shown_tail = ring->tail;
    }
    uint64_t *resident_bytes = &program->requests->resident_bytes;
    ring->gives_back =
        *resident_bytes >= host->config->memory_bytes && view->size >= SMALLEST_TO_GIVE_BACK;
    *resident_bytes += ring->gives_back ? 0 : view->size;
    map_set_pointer(&program->rings, view->serial, ring);
    return ring;
}

static void close_ring(void *state)
{
    struct ring *ring = state;
    map_remove(&ring->program->rings, ring->view->serial);
    slice_stream_close(&ring->stream);
    ring->program->requests->resident_bytes -= ring->gives_back ? 0 : ring->view->size;
    /* The program gets its memory back. */
    madvise((void *)ring->view->bytes, ring->view->size, MADV_REMOVE);
    free(ring);
}

/* For the zone that has just begun. Returns the triggers that got a span. */
static uint32_t begin_spans(struct ring *ring, uint32_t triggers)
{
    const struct ring_host *host = ring->program->host;
    triggers &= ring->stream.kind == STORED_ZONE ? ~ring->timed : 0;
    ring->timed |= triggers;
    for (uint32_t left = triggers; left; left &= left - 1) {
        size_t i = (size_t)__builtin_ctz(left);
        ring->timed_depths[i] = slice_stream_depth(&ring->stream);
        ring->spans[i] =
            span_begin(host->host->triggers, i, ring->stream.pid, ring->stream.tid, ring->time_ns);
    }
    return triggers;
}

static void label_spans(struct ring *ring, uint32_t triggers, struct cursor args, uint32_t count)
{
    for (; triggers && count; count--) {
        struct span_label label = {.arg = slice_read_arg(&args)};
        for (uint32_t left = triggers; left; left &= left - 1)
            span_add_label(&ring->spans[__builtin_ctz(left)], label);
    }
}

static void end_spans(struct ring *ring, uint64_t time_ns)
{
    for (uint32_t left = ring->timed; left; left &= left - 1) {
        int i = __builtin_ctz(left);
        if (ring->timed_depths[i] <= slice_stream_depth(&ring->stream))
            continue;
        span_end(&ring->spans[i], time_ns);
        ring->timed &= ~(1u << i);
    }
}

static void cut_slices(struct ring *ring, uint64_t count, uint64_t time_ns)
{
    uint64_t hidden = MIN(count, ring->stream.too_deep);
    ring->stream.too_deep -= hidden;
    for (count -= hidden; count && ring->stream.open.count; count--)
        slice_stream_end(&ring->stream, time_ns, true);
    end_spans(ring, time_ns);
}

static void cut_ring(void *state, uint64_t time_ns)
{
    struct ring *ring = state;
    if (!time_ns || ring->lost > ring->explained)
        time_ns = ring->time_ns;
    /* The counter and the kernel's clock may differ by a little. */
    if (time_ns + MICROSECOND >= ring->time_ns)
        cut_slices(ring, UINT64_MAX, MAX(time_ns, ring->time_ns));
}

static uint64_t own_flow(const struct ring *ring, uint64_t flow)
{
    return flow ? (ring->program->view->serial << FLOW_BITS) + flow : 0;
}

static bool take_detail(struct ring *ring, struct cursor *payload)
{
    struct ring_detail detail = {.flow_out = own_flow(ring, cursor_u64(payload))};
    detail.flow_in = own_flow(ring, cursor_u64(payload));
    detail.arg_count = cursor_u32(payload);
    cursor_u32(payload);
    const char *name = cursor_string(payload);
    struct cursor args = *payload;
    for (uint32_t i = 0; i < MIN(detail.arg_count, RING_MAX_ARGS); i++)
        slice_read_arg(payload);
    if (payload->failed || detail.arg_count > RING_MAX_ARGS || strlen(name) > SEGMENT_MAX_TEXT)
        return false;
    args.left -= payload->left;
    slice_stream_begin_detail(&ring->stream, ring->time_ns, name, detail, args);
    uint32_t begun = begin_spans(ring, zone_triggers(&ring->program->host->config->triggers, name));
    label_spans(ring, begun, args, detail.arg_count);
    return true;
}

static bool take_counter(struct ring *ring, uint32_t id, struct cursor *payload)
{
    uint64_t bits = cursor_u64(payload);
    const struct slice_name *name = id ? find_name(ring->program, id) : NULL;
    const char *text = id ? NULL : cursor_string(payload);
    if (payload->failed || (id && !name))
        return false;
    slice_stream_count(&ring->stream, ring->time_ns, name, text, bits);
    counter_values_set(&ring->program->counters, name ? name->text : text, ring->time_ns, bits);
    return true;
}

static void count_lost(struct ring *ring, uint64_t lost, uint64_t time_ns)
{
    slice_stream_loss(&ring->stream, time_ns, minus(lost, ring->lost), LOST_TO_FULL_RING);
    ring->lost = MAX(ring->lost, lost);
}

static void take_overflow(struct ring *ring, struct cursor *payload)
{
    uint32_t closed = cursor_u32(payload), opened = cursor_u32(payload);
    ring->explained = cursor_u64(payload);
    count_lost(ring, ring->explained, ring->time_ns);
    cut_slices(ring, closed, ring->time_ns);
    slice_stream_begin_unseen(&ring->stream, opened);
    frames_interrupt(&ring->program->frames, ring->view->tid, ring->time_ns);
}

/* False if it is damaged. */
__attribute__((noinline)) static bool take_rare(struct ring *ring, struct ring_record record,
                                                const uint8_t *shared)
{
    uint8_t copy[RING_MAX_RECORD];
    memcpy(copy, shared, record.extra * UNIT);
    struct cursor payload = cursor_over(copy, record.extra * UNIT);
    struct program *program = ring->program;
    if (record.type == RING_RECORD_BEGIN_DETAIL)
        return take_detail(ring, &payload);
    if (record.type == RING_RECORD_COUNTER)
        return take_counter(ring, record.name, &payload);
    if (record.type == RING_RECORD_OVERFLOW) {
        take_overflow(ring, &payload);
    } else if (record.type == RING_RECORD_LOSS) {
        uint64_t count = cursor_u64(&payload);
        slice_stream_loss(&ring->stream, ring->time_ns, count, cursor_string(&payload));
    } else if (record.type == RING_RECORD_MARK) {
        requests_mark(program->requests, cursor_string(&payload), ring->time_ns);
    } else if (record.type == RING_RECORD_SNAPSHOT) {
        program->requests->wants_snapshot = true;
    } else if (record.type == RING_RECORD_FRAME_END || record.type == RING_RECORD_FRAMES_STOP) {
        if (!frames_add(&program->frames, cursor_string(&payload), ring->view->tid, ring->time_ns,
                        record.type == RING_RECORD_FRAMES_STOP))
            source_note(program->host->host,
                        "only the first 64 series of frames of a process are recorded");
    }
    return !payload.failed;
}

static inline bool take(struct ring *ring, struct ring_record record, const uint8_t *payload)
{
    if (record.type == RING_RECORD_END) {
        slice_stream_end(&ring->stream, ring->time_ns, false);
        if (ring->timed)
            end_spans(ring, ring->time_ns);
        return true;
    }
    if (record.type != RING_RECORD_BEGIN)
        return take_rare(ring, record, payload);
    const struct slice_name *name = find_name(ring->program, record.name);
    if (!name)
        return false;
    slice_stream_begin(&ring->stream, ring->time_ns, name);
    if (name->triggers)
        begin_spans(ring, name->triggers);
    return true;
}

/* Each field is read once, since the program may change it. */
static inline struct ring_record read_record(const uint8_t *bytes)
{
    const volatile struct ring_record *record = (const volatile struct ring_record *)bytes;
    return (struct ring_record){record->type, record->extra, record->name, record->ticks};
}

/* False if they are damaged. */
static bool take_records(struct ring *ring, uint64_t head)
{
    const struct ring_view *view = ring->view;
    const struct timebase *timebase = ring->program->host->timebase;
    uint64_t now_ns = clock_now_ns(timebase->clock);
    struct tick_line line = {0};
    uint64_t ahead_ns = view->clock == RING_CLOCK_MONOTONIC
                            ? (uint64_t)ring->program->view->monotonic_offset_ns
                            : 0;
    if (head - ring->tail > view->size || (head | ring->tail) % UNIT)
        return false;
    for (uint64_t at = ring->tail, size; at != head; at += size) {
        uint64_t offset = at & (view->size - 1), to_end = view->size - offset;
        struct ring_record record = read_record(view->bytes + offset);
        size = record.type == RING_RECORD_PAD ? to_end : (record.extra + 1u) * UNIT;
        if (size > MIN(MIN(to_end, head - at), RING_MAX_RECORD))
            return false;
        if (record.type == RING_RECORD_PAD)
            continue;
        uint64_t time_ns = timebase_follow(timebase, view->clock, &line, record.ticks - ahead_ns);
        ring->time_ns = MAX(ring->time_ns, MIN(time_ns, now_ns));
        if (!take(ring, record, view->bytes + offset + UNIT))
            return false;
    }
    return true;
}

/* The program writes nothing before the tail that it was last shown, so until that moves on, the
 * pages that have been read can be freed. */
static void show_tail(struct ring *ring)
{
    const struct ring_view *view = ring->view;
    uint64_t tail = ring->tail;
    if (ring->gives_back && tail - ring->shown_tail <= view->size) {
        tail = MAX(tail & -GIVE_BACK_STEP, ring->shown_tail);
        uint64_t first = (ring->shown_tail + GIVE_BACK_STEP - 1) & -GIVE_BACK_STEP;
        for (uint64_t i = 0;
             i < minus(tail, first) / GIVE_BACK_STEP && i < view->size / GIVE_BACK_STEP; i++)
            madvise((void *)(view->bytes + ((first + i * GIVE_BACK_STEP) & (view->size - 1))),
                    GIVE_BACK_STEP, MADV_REMOVE);
    }
    ring->shown_tail = tail;
    atomic_store_explicit(&view->header->tail, tail, memory_order_release);
}

static void drain_ring(void *state, const struct ring_drain *drain)
{
    struct ring *ring = state;
    struct ring_header *header = ring->view->header;
    uint64_t lost = atomic_load_explicit(&header->lost, memory_order_acquire);
    uint64_t head = atomic_load_explicit(&header->head, memory_order_acquire);
    if (head != ring->tail) {
        if (!ring->is_ignored && !take_records(ring, head)) {
            ring->time_ns = MAX(ring->time_ns, drain->settled_ns);
            slice_stream_loss(&ring->stream, ring->time_ns, 1, LOST_TO_DAMAGE);
            cut_slices(ring, UINT64_MAX, ring->time_ns);
            frames_interrupt(&ring->program->frames, ring->view->tid, ring->time_ns);
        }
        ring->tail = head;
        show_tail(ring);
    }
    if (lost > ring->lost && !ring->is_ignored) {
        count_lost(ring, lost, ring->time_ns ?: drain->settled_ns);
        frames_interrupt(&ring->program->frames, ring->view->tid, ring->time_ns);
    }
}

/* By now, the rings of threads that have died are cut. */
static void after_rings(void *state, const struct ring_drain *drain)
{
    struct program *program = state;
    map_each (entry, &program->rings) {
        struct ring *ring = entry->pointer;
        for (uint32_t left = ring->timed; left && ring->lost <= ring->explained; left &= left - 1)
            span_extend(&ring->spans[__builtin_ctz(left)], drain->settled_ns, NULL);
        slice_stream_tick(&ring->stream, drain);
    }
    frames_settle(&program->frames, drain, program->view->is_interrupted);
    counter_values_settle(&program->counters, drain);
}

const struct ring_reader tracepoint_reader = {
    .kinds = 1 << RING_THREAD | 1 << RING_TRACK,
    .open = requests_open,
    .close = requests_close,
    .open_segment = open_program,
    .open_ring = open_ring,
    .drain_ring = drain_ring,
    .after_rings = after_rings,
    .after_segments = requests_serve,
    .cut_ring = cut_ring,
    .close_ring = close_ring,
    .close_segment = close_program,
};
