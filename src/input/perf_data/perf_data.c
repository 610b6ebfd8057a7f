#include "input/perf_data/perf_data.h"

#include <inttypes.h>

#include "base/text.h"
#include "base/units.h"
#include "input/perf_data/deferred.h"
#include "input/perf_data/format.h"
#include "input/perf_data/order.h"
#include "input/perf_data/pt_traces.h"
#include "input/perf_data/replay.h"

/* Past this a time is damage. It leaves room to add and subtract. */
#define LATEST_TIME_NS (UINT64_C(1) << 62)

/* A record is stamped a little before it is written, so some come late in every busy file. */
#define TOLERATED_DELAY_NS (10 * MILLISECOND)

struct reader {
    struct header header;
    struct order order;
    struct deferred_chains deferred;
    struct sink sink;
    struct replay *replay; /* NULL until the first records are ready. */
    struct pt_traces *pt;  /* NULL if the file has no Intel PT. */
    bool is_all_read;
    uint64_t now_ns;
    uint64_t paced_ns; /* The clock of a file that has none. */
    uint64_t malformed, late;
};

static struct quota *quota_of(const struct reader *reader)
{
    return &reader->header.input->catalog->quota;
}

static const char *name_of_clock(const struct perf_event_attr *attr)
{
    static const char *const names[] = {[CLOCK_REALTIME] = "realtime",
                                        [CLOCK_MONOTONIC] = "mono",
                                        [CLOCK_MONOTONIC_RAW] = "mono_raw",
                                        [CLOCK_BOOTTIME] = "boot",
                                        [CLOCK_TAI] = "tai"};
    bool is_listed = attr->use_clockid && (uint32_t)attr->clockid < COUNT_OF(names);
    return is_listed && names[attr->clockid] ? names[attr->clockid] : "perf";
}

static void describe_sampling(const struct file_events *events, struct recording_info *info)
{
    const struct sampled_event *main_event = events->list.items;
    vec_each (event, &events->list)
        if (event_is_dummy(main_event) || (!main_event->time && event->time))
            main_event = event;
    const struct perf_event_attr *attr = &main_event->attr;
    info->sample_event = text_valid(main_event->name);
    info->sample_hz = attr->freq            ? attr->sample_freq
                      : attr_is_clock(attr) ? SECOND / MAX(attr->sample_period, 1)
                                            : 0;
    info->sample_hz = MIN(info->sample_hz, SECOND);
    info->samples_kernel = !attr->exclude_kernel;
    info->clock = must_strdup(events->has_times ? name_of_clock(attr) : "none");
    if (!events->has_times)
        info_add_note(info, "the samples have no times, so they are spaced evenly; perf record -T "
                            "takes times");
}

/* The start is the first time in the first batch. */
static void begin(struct reader *reader, const struct queued_record *records, size_t count)
{
    struct recording_info *info = &reader->header.input->info;
    for (size_t i = 0; i < count && !reader->now_ns; i++)
        reader->now_ns = records[i].time_ns;
    info->began_ns = info->start_ns = reader->now_ns;
    describe_sampling(&reader->header.events, info);
    reader->replay = replay_new(&reader->header, reader->sink);
}

static bool has_time(const struct perf_record *record, const struct perf_event_attr *attr)
{
    return attr->sample_type & PERF_SAMPLE_TIME &&
           (record->type == PERF_RECORD_SAMPLE || attr->sample_id_all);
}

/* A trace is decoded only once all is read, so until then the records are held back, if they fit.
 */
static void prepare_pt(struct reader *reader, const struct queued_record *records, size_t count)
{
    struct binaries *binaries = replay_binaries(reader->replay);
    for (const struct queued_record *queued = records; queued < records + count; queued++) {
        struct cursor bytes = cursor_over(queued->bytes, queued->size);
        struct perf_record record;
        perf_record_parse(bytes, &reader->header.events.list.items[queued->event].attr, &record);
        record.time_ns = queued->time_ns;
        pt_traces_note(reader->pt, &record, bytes, binaries);
    }
    if (!reader->is_all_read)
        return;
    uint64_t first_ns = pt_traces_decode(reader->pt, binaries);
    struct recording_info *info = &reader->header.input->info;
    /* The records may have no times, or only later ones. */
    if (first_ns && reader->now_ns == info->start_ns &&
        (!reader->header.events.has_times || !info->start_ns || first_ns < info->start_ns))
        info->began_ns = info->start_ns = reader->now_ns = first_ns;
}

static void deliver(void *context, const struct queued_record *records, size_t count)
{
    struct reader *reader = context;
    if (quota_of(reader)->is_exceeded)
        return;
    file_events_complete(&reader->header.events);
    if (!reader->replay)
        begin(reader, records, count);
    if (reader->pt)
        prepare_pt(reader, records, count);
    for (const struct queued_record *queued = records;
         queued < records + count && !quota_of(reader)->is_exceeded; queued++) {
        const struct sampled_event *event = &reader->header.events.list.items[queued->event];
        struct perf_record record;
        perf_record_parse(cursor_over(queued->bytes, queued->size), &event->attr, &record);
        bool is_synthesized = !queued->time_ns && has_time(&record, &event->attr);
        if (reader->pt)
            pt_traces_send(reader->pt, queued->time_ns, &reader->now_ns, reader->sink);
        reader->late += reader->header.events.has_times && queued->time_ns &&
                        queued->time_ns + TOLERATED_DELAY_NS < reader->now_ns;
        record.time_ns = reader->now_ns = MAX(reader->now_ns, queued->time_ns);
        deferred_chains_join(&reader->deferred, &record);
        replay_record(reader->replay, &record, event, is_synthesized);
    }
}

static uint64_t pace_of(const struct perf_record *record, const struct sampled_event *event)
{
    if (event->attr.freq && event->attr.sample_freq)
        return SECOND / event->attr.sample_freq;
    return attr_is_clock(&event->attr) ? MIN(record->sample.period, SECOND) : MICROSECOND;
}

/* What has no time of its own is needed early, as a mapping is, or else late, as an exit is. */
static uint64_t assign_time(struct reader *reader, const struct perf_record *record,
                            const struct sampled_event *event)
{
    bool is_sample = record->type == PERF_RECORD_SAMPLE;
    if (!reader->header.events.has_times)
        return reader->paced_ns += is_sample ? pace_of(record, event) : 0;
    if (record->time_ns && record->time_ns < LATEST_TIME_NS)
        return record->time_ns;
    return is_sample || record->type == PERF_RECORD_EXIT ? reader->order.latest_ns : 0;
}

static void queue_record(struct reader *reader, const struct raw_record *raw)
{
    const struct file_events *events = &reader->header.events;
    const struct sampled_event *event = file_events_of_record(events, raw->bytes);
    struct perf_record record;
    if (!event || !perf_record_parse(raw->bytes, &event->attr, &record)) {
        reader->malformed++;
        return;
    }
    if (reader->pt)
        pt_traces_note_loss(reader->pt, &record, raw->bytes);
    deferred_chains_note(&reader->deferred, &record);
    order_add(&reader->order, raw, assign_time(reader, &record, event),
              (uint32_t)(event - events->list.items));
}

static void warn_of_damage(const struct reader *reader, enum stream_state state)
{
    struct input *input = reader->header.input;
    struct formatted length = format_duration(input->info.end_ns - input->info.start_ns);
    if (state == STREAM_CUT || reader->header.is_unfinished)
        input_warn(input, "%s is cut off, or still being written; this is its first %s",
                   input->name, length.text);
    else if (state == STREAM_DAMAGED)
        input_warn(input, "%s is damaged, or has other output mixed in; this is its first %s",
                   input->name, length.text);
    else if (reader->header.is_incomplete)
        input_warn(input, "%s is cut off or damaged in its header, so names may be missing",
                   input->name);
    if (reader->malformed)
        input_warn(input, "%s is damaged; left out: %" PRIu64 " malformed record%s", input->name,
                   reader->malformed, plural(reader->malformed));
    if (reader->late)
        input_warn(input,
                   "%s is out of order; shown later than they happened: %" PRIu64 " record%s",
                   input->name, reader->late, plural(reader->late));
}

static int conclude(struct reader *reader, enum stream_state state, struct error *err)
{
    struct input *input = reader->header.input;
    input->info.end_ns = reader->now_ns;
    if (quota_check(quota_of(reader), input->name, err) < 0)
        return -1;
    if (ferror(input->file))
        return error_set(err, "cannot read %s: %m", input->name);
    if (reader->header.is_from_stat)
        return error_set(err, "%s holds counts and no samples; read it with perf stat report",
                         input->name);
    if (reader->header.is_from_folder)
        return error_set(err,
                         "%s is only part of a perf record --threads folder; join that first "
                         "with: perf inject -i FOLDER -o - > FILE",
                         input->name);
    if (!reader->replay)
        return error_set(err, "%s is %s before its first events, so nothing can be read",
                         input->name,
                         state == STREAM_DAMAGED || reader->malformed ? "damaged" : "cut off");
    warn_of_damage(reader, state);
    return 0;
}

static int read_data(struct reader *reader, struct error *err)
{
    struct stream *stream =
        stream_new(reader->header.input->file, reader->header.data_size, quota_of(reader));
    reader->order = (struct order){.stream = stream, .deliver = deliver, .context = reader};
    for (struct raw_record raw; stream_next(stream, &raw);) {
        /* A trace, and the user's half of a call chain, can come any number of rounds late. */
        if (raw.type == PERF_RECORD_FINISHED_ROUND && !reader->pt && !reader->deferred.is_in_use)
            order_end_round(&reader->order);
        else if (raw.type == PERF_RECORD_AUXTRACE_INFO && !reader->pt)
            reader->pt = pt_traces_new(&reader->header, raw.bytes);
        else if (raw.type == PERF_RECORD_AUXTRACE && reader->pt)
            pt_traces_add(reader->pt, raw.bytes, stream);
        else if (raw.type >= PERF_RECORD_USER_TYPE_START)
            header_read_record(&reader->header, &raw, stream);
        else
            queue_record(reader, &raw);
    }
    reader->is_all_read = true;
    order_finish(&reader->order);
    if (reader->pt) {
        pt_traces_send(reader->pt, UINT64_MAX, &reader->now_ns, reader->sink);
        reader->now_ns++; /* A range leaves out its end. */
        pt_traces_free(reader->pt);
    }
    int result = conclude(reader, stream_state(stream), err);
    if (reader->replay)
        replay_finish(reader->replay, reader->now_ns);
    deferred_chains_free(&reader->deferred);
    stream_free(stream);
    return result;
}

int perf_data_read(struct input *input, struct sink sink, struct error *err)
{
    struct reader reader = {.header.input = input, .sink = sink, .paced_ns = 1};
    int result = header_read(&reader.header, err) < 0 ? -1 : read_data(&reader, err);
    header_free(&reader.header);
    return result;
}
