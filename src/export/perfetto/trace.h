/* A Perfetto trace being written: packets, their compression, tracks and interned names.
 * In the main sequence times are absolute, so its packets may be written in any order. */
#pragma once

#include <stdio.h>

#include "event/catalog.h"
#include "event/clock.h"
#include "export/perfetto/fields.h"
#include "export/proto.h"

/* Perfetto drops a slice that is deeper, and then takes its end for that of another. */
#define DEEPEST_SLICE 254

enum track_kind {
    TRACK_KIND_GLOBAL,
    TRACK_KIND_PROCESS,
    TRACK_KIND_THREAD,
    TRACK_KIND_SAMPLED,
    TRACK_KIND_TRIGGER,
    TRACK_KIND_LANE,
    TRACK_KIND_COUNTER,
    TRACK_KIND_GROUP,
    TRACK_KIND_PROCESS_GROUP,
    TRACK_KIND_COUNT
};

/* The tracks of TRACK_KIND_GLOBAL. */
enum {
    GLOBAL_MARKERS = 1,
    GLOBAL_TRIGGERS,
    GLOBAL_LOSS,
    GLOBAL_GROUP,
    GLOBAL_SPANS,
    GLOBAL_IDLE,
    GLOBAL_FIRST_CAUSE
};

static inline uint64_t track_uuid(enum track_kind kind, uint64_t id)
{
    return id * TRACK_KIND_COUNT + kind;
}

struct trace {
    FILE *file;
    struct catalog *catalog;
    struct buffer out; /* Whole packets that wait to be compressed, then the open one. */
    size_t packet, interned_data;

    struct map interned;

    /* These belong to the thread that compresses. */
    struct worker *packer;
    struct libdeflate_compressor *compressor;
    struct buffer batch, packed;
};

void trace_open(struct trace *trace, FILE *file, struct catalog *catalog);
void trace_close(struct trace *trace);

/* Must come before any event. */
void trace_set_clock(struct trace *trace, uint64_t start_ns, struct clock_pair wall);

/* Opens a packet, whose fields go to trace->out. A time of 0 is left out. */
struct buffer *trace_begin_packet(struct trace *trace, uint64_t time_ns);

/* The same in another sequence, from 2 up. */
static inline struct buffer *trace_begin_packet_in(struct trace *trace, uint32_t sequence)
{
    trace->packet = proto_begin(&trace->out, TRACE_PACKET);
    proto_uint(&trace->out, PACKET_SEQUENCE_ID, sequence);
    return &trace->out;
}

/* Adds one clock to an open clock snapshot. */
void trace_put_clock(struct buffer *out, uint32_t id, uint64_t time_ns, bool is_incremental);

/* Call this after putting a whole packet in trace->out by other means. */
void trace_write_if_full(struct trace *trace);

/* Ends the message that the packet holds, and the packet. */
void trace_end_message(struct trace *trace, size_t message);

/* True only the first time that it is asked about this id of this kind. */
bool trace_is_new(struct trace *trace, uint32_t kind, uint64_t id);

/* These open and end a packet with one entry of interned data. */
size_t trace_begin_interned(struct trace *trace, uint32_t kind, uint64_t iid);
void trace_end_interned(struct trace *trace, size_t entry);

/* Writes such an entry for a string, the first time. */
void trace_intern(struct trace *trace, uint32_t kind, uint64_t iid, const char *text);

/* Each describes the track, the first time. `parent` is 0 for none. */
void trace_thread_track(struct trace *trace, uint32_t id);
void trace_process_track(struct trace *trace, pid_t pid); /* Nothing for 0. */
void trace_counter_track(struct trace *trace, uint64_t uuid, uint64_t parent, const char *name,
                         const char *unit);
void trace_named_track(struct trace *trace, uint64_t uuid, uint64_t parent, const char *name);

/* Opens a packet with a track event. The result goes to trace_end_message(). */
size_t trace_begin_event(struct trace *trace, enum track_event_type type, uint64_t track,
                         uint64_t time_ns);

/* Arguments of the open track event. */
void trace_number_arg(struct trace *trace, const char *name, uint64_t value);
void trace_text_arg(struct trace *trace, const char *name, const char *text);
void trace_args(struct trace *trace, struct args args);
