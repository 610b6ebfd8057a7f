/* A program's shared memory. An input is a script of what the program writes there and of when the
 * recorder looks. What the recorder then stores is read back. */
#include "targets.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "source/calls/call_rings.h"
#include "source/calls/layout.h"
#include "source/calls/options.h"
#include "source/inprocess/attachment.h"
#include "source/inprocess/tracepoints.h"
#include "store/record.h"

#define RINGS 4
#define SEGMENT_SIZE (SEGMENT_RINGS_OFFSET + RINGS * RING_MIN_SIZE)
#define DRAIN_GAP_NS (300 * MILLISECOND)
#define MAX_STEPS 48

/* Each part of the input is one, with a ring's number in the high bits of its first byte. */
enum step { START, APPEND, DRAIN, SET_NAMES, SET_HEADER, SET_RING, SET_BYTES, STEP_END };

enum { DRAIN_FLUSH = 1, DRAIN_FREEZE = 2, DRAIN_THAW = 4, DRAIN_CUT = 8, DRAIN_END_RING = 16 };

struct rig {
    struct source_config config;
    struct ring_readers readers;
    struct attachment *attachment;
    struct segment_header *header;
    struct buffer file;
    uint64_t now_ns;
};

static void take_text(void *context, const char *text)
{
    (void)context;
    require(strlen(text) < RING_MAX_RECORD);
}

static void take_event(void *context, const struct event *event)
{
    require(event->type > 0 && event->type < EVENT_STORED_END && event->time_ns < INT64_MAX / 2);
    if (event->type == EVENT_LOSS)
        take_text(context, event->loss.reason);
    else if (event->type == EVENT_MARK)
        take_text(context, event->mark.name);
    else if (event->type == EVENT_TRIGGER)
        take_text(context, event->trigger.name ?: "");
}

static void take_mark(void *context, const char *name, uint64_t time_ns)
{
    take_event(context, &(struct event){.type = EVENT_MARK, .time_ns = time_ns, .mark.name = name});
}

static bool keep_block(void *context, const struct raw_block *block)
{
    require(block->size <= RAW_MAX_SIZE && block->span.start_ns < INT64_MAX / 2);
    struct buffer payload = {0};
    buffer_string(&payload, block->format);
    buffer_varint(&payload, block->stream);
    buffer_varint(&payload, block->is_last);
    buffer_varint(&payload, block->span.start_ns);
    buffer_varint(&payload, minus(block->span.end_ns, block->span.start_ns));
    put_stored(&payload, cursor_over(block->bytes, block->size));
    record_put(&((struct rig *)context)->file, RV_RAW_BLOCK, payload.items, payload.count);
    vec_free(&payload);
    return true;
}

static void ignore(void *context)
{
    (void)context;
}

static void set_bytes(void *area, size_t size, struct cursor part)
{
    size_t offset = cursor_u16(&part) % size;
    if (part.left)
        memcpy((uint8_t *)area + offset, part.at, MIN(part.left, size - offset));
}

static void drain(struct rig *rig, struct ring_header *ring, uint8_t flags)
{
    struct ring_drain drain = {rig->now_ns + DRAIN_GAP_NS, rig->now_ns, flags & DRAIN_FLUSH};
    rig->now_ns = drain.now_ns;
    if (flags & DRAIN_CUT)
        attachment_cut_thread(rig->attachment, ring->tid, drain.settled_ns);
    if (flags & DRAIN_END_RING)
        ring->state = RING_ENDED;
    attachment_drain(rig->attachment, &drain);
    for (size_t i = 0; i < rig->readers.count; i++) {
        const struct ring_reader *type = rig->readers.items[i].type;
        if (type->after_segments)
            type->after_segments(rig->readers.items[i].state, &drain);
    }
    struct ring_host *host = &rig->readers.host;
    host->is_frozen = (host->is_frozen || flags & DRAIN_FREEZE) && !(flags & DRAIN_THAW);
    if (flags & DRAIN_THAW)
        host->frozen_bytes = 0;
}

static void take_step(struct rig *rig, struct cursor part)
{
    uint8_t code = cursor_u8(&part), index = (code >> 4) % RINGS;
    struct ring_header *ring = &rig->header->rings[index];
    uint64_t offset = SEGMENT_RINGS_OFFSET + index * RING_MIN_SIZE;
    uint8_t *segment = (uint8_t *)rig->header;
    uint64_t size = ring->kind == RING_CALLS ? CALL_EVENTS_SIZE(RING_MIN_SIZE) : RING_MIN_SIZE;
    switch ((code & 15) % STEP_END) {
    case START:
        *ring = (struct ring_header){RING_LIVE, .tid = 1 + index, .offset = offset,
                                     .size = RING_MIN_SIZE};
        ring->kind = cursor_u8(&part);
        ring->clock = cursor_u8(&part);
        ring->detail[0] = cursor_u8(&part);
        ring->detail[1] = cursor_u8(&part);
        ring->writer_words[CALL_LIMIT_WORD] = CALL_NO_LIMIT;
        rig->header->ring_count = RINGS;
        break;
    case APPEND:
        for (uint64_t head = ring->head; part.left; ring->head = ++head)
            segment[offset + head % size] = cursor_u8(&part);
        break;
    case DRAIN:
        drain(rig, ring, cursor_u8(&part));
        break;
    case SET_NAMES:
        set_bytes(segment + SEGMENT_NAMES_OFFSET, SEGMENT_NAMES_SIZE, part);
        break;
    case SET_HEADER:
        set_bytes(segment, 256, part);
        break;
    case SET_RING:
        set_bytes(ring, sizeof *ring, part);
        break;
    default:
        set_bytes(segment + offset, RING_MIN_SIZE, part);
    }
}

static int open_segment(struct rig *rig)
{
    int fd = memfd_create("segment", MFD_ALLOW_SEALING);
    require(ftruncate(fd, SEGMENT_SIZE) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
    rig->header = mmap(NULL, SEGMENT_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    require(rig->header != MAP_FAILED);
    rig->header->magic = SEGMENT_MAGIC;
    rig->header->pid = getpid();
    return fd;
}

static void run_script(struct rig *rig, struct cursor input)
{
    const struct ring_reader *types[] = {&tracepoint_reader, &call_ring_reader};
    struct ring_readers *readers = &rig->readers;
    for (; readers->count < COUNT_OF(types); readers->count++) {
        readers->items[readers->count].type = types[readers->count];
        readers->items[readers->count].state = types[readers->count]->open(&readers->host);
    }
    int fd = open_segment(rig);
    require((rig->attachment = attachment_open(readers, getpid(), fd)));
    for (int steps = 0; input.left && steps < MAX_STEPS; steps++)
        take_step(rig, take_part(&input));
    rig->attachment->has_ended = true;
    drain(rig, rig->header->rings, DRAIN_FLUSH);
    attachment_close(rig->attachment);
    for (size_t i = 0; i < readers->count; i++)
        types[i]->close(readers->items[i].state);
    munmap(rig->header, SEGMENT_SIZE);
    close(fd);
}

extern const struct trigger_type on_slow, on_frame;

void fuzz_rings(struct cursor input)
{
    uint8_t choice = cursor_u8(&input);
    struct call_options calls = {{{"*"}, 1}, .min_duration_ns = choice & 2 ? MICROSECOND : 0};
    struct rig rig = {
        .config = {.clock = CLOCK_MONOTONIC,
                   .triggers = {{{&on_slow, "slow", MILLISECOND},
                                 {&on_frame, "frame", MILLISECOND}},
                                2},
                   .sources = {&(struct chosen_source){&calls_source_type, &calls}, 1, 1},
                   .last_ns = 10 * SECOND,
                   .memory_bytes = MIB,
                   .is_streamed = choice & 4},
        .now_ns = 1};
    struct source_host host = {.sink = {take_event, &rig},
                               .info = &(struct recording_info){0},
                               .notes = {take_text},
                               .keep_block = keep_block,
                               .mark = take_mark,
                               .dump = ignore,
                               .expect_gpu = ignore,
                               .context = &rig};
    host.triggers = triggers_new(&rig.config.triggers, host.sink, host.notes);
    if (choice & 1)
        triggers_set_exact(host.triggers, 0);
    /* A tick is a nanosecond, so that an input does the same each time. */
    struct timebase timebase = {.clock = CLOCK_MONOTONIC};
    clock_map_add(&timebase.sources[RING_CLOCK_COUNTER].map, 1, 1);
    clock_map_add(&timebase.sources[RING_CLOCK_COUNTER].map, SECOND, SECOND);
    rig.readers.host = (struct ring_host){&rig.config, &host, .timebase = &timebase};
    rig.readers.address = (struct channel_address){.secret = "not the segment's"};
    record_put_file_header(&rig.file);
    run_script(&rig, input);
    record_put(&rig.file, RV_END, "", 0);
    read_recording(cursor_over(rig.file.items, rig.file.count), choice >> 6);
    vec_free(&rig.file);
    timebase_close(&timebase);
    triggers_free(host.triggers);
}
