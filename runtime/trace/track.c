#include "trace/track.h"

/* A ring from before a fork is the parent's. */
static bool has_ring(const struct track *track)
{
    return track->generation == segment_generation && track->writer.ring.header;
}

static void put(struct track *track, enum ring_record_type type, uint64_t time_ns,
                const struct payload *payload)
{
    if (!segment_is_on())
        return;
    if (!has_ring(track)) {
        track->generation = segment_generation;
        writer_open(&track->writer, (struct ring_request){.kind = RING_TRACK,
                                                          .clock = RING_CLOCK_MONOTONIC,
                                                          .detail = {segment_name(track->group),
                                                                     segment_name(track->name)}});
    }
    writer_put(&track->writer, (struct ring_record){.type = type, .ticks = time_ns}, payload);
}

void track_begin(struct track *track, uint64_t time_ns, const struct slice_detail *detail)
{
    put(track, RING_RECORD_BEGIN_DETAIL, time_ns, &(struct payload){.detail = detail});
}

void track_end(struct track *track, uint64_t time_ns)
{
    put(track, RING_RECORD_END, time_ns, NULL);
}

void track_loss(struct track *track, uint64_t time_ns, uint64_t count, const char *reason)
{
    put(track, RING_RECORD_LOSS, time_ns,
        &(struct payload){.bytes = &count, .size = sizeof count, .text = reason ?: ""});
}

bool track_is_backlogged(const struct track *track)
{
    const struct writer *writer = &track->writer;
    return segment_is_on() && has_ring(track) &&
           writer->head - atomic_load_explicit(&writer->ring.header->tail, memory_order_relaxed) >
               writer->ring.size / 2;
}

void track_close(struct track *track)
{
    if (has_ring(track))
        writer_close(&track->writer);
    track->generation = 0;
}
