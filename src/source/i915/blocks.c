#include "source/i915/blocks.h"

#include "source/i915/tracks.h"

/* There is one GPU, and so one stream. Any other is passed over. */
struct decoder {
    const struct raw_host *host;
    struct oa_device device;
    struct oa_set set;
    uint64_t step_ns;
    bool has_device;

    struct oa_program program; /* From the first block on, when the rest is settled. */
    struct oa_tracks *tracks;
    struct oa_survey survey;
};

static void *open_decoder(const struct raw_host *host)
{
    struct decoder *decoder = must_calloc(1, sizeof *decoder);
    decoder->host = host;
    return decoder;
}

static void define(void *context, uint64_t key, struct cursor bytes)
{
    struct decoder *decoder = context;
    struct error err;
    if (key == OA_KEY_STEP)
        decoder->step_ns = cursor_varint(&bytes);
    else if (key == OA_KEY_DEVICE && !decoder->tracks)
        decoder->has_device =
            oa_device_read(&decoder->device, &(struct oa_reader){.left = bytes}, &err) == 0;
    else if (key == OA_KEY_COUNTERS && !decoder->tracks && !decoder->set.counters.count)
        oa_set_read(&decoder->set, bytes);
}

struct stream {
    struct decoder *decoder; /* NULL if it is passed over. */
};

static void *open_stream(void *context, uint64_t number)
{
    struct decoder *decoder = context;
    struct stream *stream = must_calloc(1, sizeof *stream);
    if (!decoder->has_device)
        note_send(decoder->host->warnings,
                  "the OA reports are left out: the description of their GPU is damaged");
    else if (number == 0)
        stream->decoder = decoder;
    return stream;
}

static void feed(void *context, struct range span, struct cursor bytes)
{
    (void)span;
    struct decoder *decoder = ((struct stream *)context)->decoder;
    if (!decoder)
        return;
    struct oa_reader reader = {.left = bytes};
    uint64_t timestamp_hz = decoder->device.timestamp_hz;
    clock_map_free(&decoder->survey.clock);
    oa_survey(&decoder->survey, &decoder->device, &reader);
    if (reader.left.left || decoder->survey.bad_reports)
        note_send(decoder->host->warnings, "some OA reports are damaged, and left out");
    if (decoder->tracks) {
        decoder->device.timestamp_hz = timestamp_hz;
    } else {
        if (!decoder->set.counters.count)
            oa_set_make_raw(&decoder->set, &decoder->device);
        oa_program_compile(&decoder->program, &decoder->set, &decoder->device);
        decoder->tracks =
            oa_tracks_new(decoder->host->catalog, &decoder->device, &decoder->program);
    }
    oa_tracks_feed(decoder->tracks, (struct oa_reader){.left = bytes}, &decoder->survey.clock,
                   decoder->step_ns, false);
}

static bool next(void *context, struct event *event)
{
    struct decoder *decoder = ((struct stream *)context)->decoder;
    return decoder && oa_tracks_next(decoder->tracks, event);
}

static void close_decoder(void *context)
{
    struct decoder *decoder = context;
    oa_tracks_free(decoder->tracks);
    oa_program_free(&decoder->program);
    oa_set_free(&decoder->set);
    clock_map_free(&decoder->survey.clock);
    free(decoder);
}

const struct raw_format oa_raw_format = {
    .name = OA_RAW_FORMAT,
    .open = open_decoder,
    .define = define,
    .open_stream = open_stream,
    .feed = feed,
    .next = next,
    .close_stream = free,
    .close = close_decoder,
};
