#include "input/i915.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/progress.h"
#include "source/i915/blocks.h"
#include "source/i915/tracks.h"
#include "store/format.h"
#include "store/raw_record.h"
#include "store/record.h"

static int cannot_copy(const struct input *input, struct error *err)
{
    return error_set(err, "cannot copy %s to a scratch file: %m; set TMPDIR to a folder with room",
                     input->name);
}

struct join {
    struct buffer out;
    uint64_t correlated_ns;
    struct oa_report report; /* The latest. */
    bool has_device, has_report;
};

/* Leaves out what the block repeats of the one before. If it does not, one is missing between. */
static void join_block(struct join *join, struct cursor bytes)
{
    struct oa_reader reader = {.left = bytes};
    bool is_first = true;
    for (struct oa_record record; oa_reader_next(&reader, &record);) {
        struct cursor payload = record.payload;
        if (record.type == OA_RECORD_CORRELATION) {
            uint64_t time_ns = cursor_u64(&payload);
            if (time_ns <= join->correlated_ns)
                continue;
            join->correlated_ns = time_ns;
        } else if (record.type == OA_RECORD_BUFFER_LOST) {
            join->has_report = false;
        } else if (record.type == OA_RECORD_SAMPLE) {
            size_t size = MIN(payload.left, sizeof join->report);
            bool was_first = is_first && join->has_report;
            is_first = false;
            if (was_first && memcmp(&join->report, payload.at, size) == 0)
                continue;
            if (was_first)
                oa_record_put(&join->out, OA_RECORD_BUFFER_LOST, NULL, 0);
            memcpy(&join->report, payload.at, size);
            join->has_report = true;
        }
        oa_record_put(&join->out, record.type, record.payload.at, record.payload.left);
    }
}

/* Whether the record, if it is one of ours, was sound. */
static bool join_record(struct join *join, struct oa_set *set, uint32_t type, struct cursor payload,
                        struct quota *quota)
{
    struct raw_block block = {.format = ""};
    struct raw_definition definition = {.format = ""};
    if ((type == RV_RAW_BLOCK && !raw_read_block(&payload, &block)) ||
        (type == RV_RAW_DEFINITION && !raw_read_definition(&payload, &definition)))
        return false;
    bool is_block = strcmp(block.format, OA_RAW_FORMAT) == 0;
    if (!is_block && strcmp(definition.format, OA_RAW_FORMAT) != 0)
        return true;
    struct buffer plain = {0};
    bool is_sound = record_unpack(payload, RAW_MAX_SIZE, &plain, quota);
    if (is_sound && is_block && join->has_device) {
        join_block(join, cursor_over(plain.items, plain.count));
    } else if (is_sound && definition.key == OA_KEY_DEVICE && !join->has_device) {
        buffer_bytes(&join->out, plain.items, plain.count);
        join->has_device = true;
    } else if (is_sound && definition.key == OA_KEY_COUNTERS && !set->counters.count) {
        oa_set_read(set, cursor_over(plain.items, plain.count));
    }
    vec_free(&plain);
    return is_sound;
}

static int copy_blocks(struct oa_recording *recording, struct input *input, struct error *err)
{
    uint8_t version[4];
    struct cursor header = cursor_over(version, fread(version, 1, sizeof version, input->file));
    if (cursor_u32(&header) != RV_VERSION)
        return error_set(err, "%s is from a newer Rearview, or damaged", input->name);
    struct record_reader reader = {.file = input->file, .quota = &input->catalog->quota};
    struct join join = {0};
    bool is_sound = true, has_end = false;
    int result = 0;
    uint32_t type;
    for (struct cursor payload; result == 0 && record_next(&reader, &type, &payload);) {
        is_sound &= join_record(&join, &recording->set, type, payload, reader.quota);
        has_end |= type == RV_END;
        if (file_write_all(recording->fd, join.out.items, join.out.count) < 0)
            result = cannot_copy(input, err);
        join.out.count = 0;
    }
    result = result ?: quota_check(reader.quota, input->name, err);
    if (result == 0 && (!is_sound || reader.damaged_bytes || !has_end))
        input_warn(input, "%s is damaged or cut off; what cannot be read is left out", input->name);
    vec_free(&reader.payload);
    vec_free(&join.out);
    return result < 0 || join.has_device
               ? result
               : error_set(err, "%s has no OA reports; they are recorded with --i915", input->name);
}

static int find_records(struct oa_recording *recording, struct input *input, struct error *err)
{
    bool is_igts = input_has_magic(input, OA_FILE_MAGIC);
    struct stat status;
    if (!is_igts && !input_has_magic(input, RV_MAGIC))
        return error_set(err, "%s has no OA reports; give an i915 recording or an .rv file",
                         input->name);
    if (is_igts && fstat(fileno(input->file), &status) == 0 && S_ISREG(status.st_mode) &&
        ftello(input->file) == INPUT_MAGIC_SIZE) {
        recording->fd = fcntl(fileno(input->file), F_DUPFD_CLOEXEC, 3);
    } else {
        recording->fd = file_open_scratch(err);
        if (recording->fd < 0 || (!is_igts && copy_blocks(recording, input, err) < 0))
            return -1;
        /* A pipe cannot be gone over twice. */
        if (is_igts && input_copy_to(input, (struct cursor){0}, recording->fd) < 0)
            return cannot_copy(input, err);
    }
    if (fstat(recording->fd, &status) < 0)
        return error_set(err, "cannot read %s: %m", input->name);
    recording->size = (uint64_t)status.st_size;
    return 0;
}

static void warn_of_damage(const struct oa_survey *survey, const struct oa_reader *reader,
                           struct input *input)
{
    if (reader->is_damaged)
        input_warn(input, "%s is damaged at byte %s; the rest is left out", input->name,
                   format_count(reader->offset - reader->left.left).text);
    else if (reader->left.left)
        input_warn(input, "%s is cut off, or still being written; these are its first %s reports",
                   input->name, format_count(survey->reports).text);
    if (survey->bad_reports)
        input_warn(input, "%s has %s reports of the wrong size, which are left out", input->name,
                   format_count(survey->bad_reports).text);
    if (survey->reports < 2)
        input_warn(input, "%s has no counters: they take two reports", input->name);
    else if (!survey->correlations)
        input_warn(input,
                   "%s does not relate the GPU's clock to the CPU's, so times count from its "
                   "first report",
                   input->name);
    else if (survey->correlations == 1)
        input_warn(input, "%s has one correlation of the clocks, so times do not allow for drift",
                   input->name);
}

static int survey_records(struct oa_recording *recording, struct input *input, struct error *err)
{
    struct oa_reader reader = oa_reader_of_file(recording->fd, recording->size);
    int result = oa_device_read(&recording->device, &reader, err);
    oa_reader_free(&reader);
    if (result < 0)
        return error_set(err, "%s %s", input->name, err->text);
    reader = oa_reader_of_file(recording->fd, recording->size);
    oa_survey(&recording->survey, &recording->device, &reader);
    warn_of_damage(&recording->survey, &reader, input);
    oa_reader_free(&reader);
    errno = reader.error;
    return reader.error ? error_set(err, "cannot read %s: %m", input->name) : 0;
}

static int take_set(struct oa_recording *recording, struct input *input, struct error *err)
{
    const struct oa_device *device = &recording->device;
    struct oa_sets sets = {0};
    if (!device->chip)
        return error_set(err, "there are no metric sets for a GPU of PCI id 0x%04x",
                         device->pci_id);
    if (oa_sets_load(&sets, device->chip, input->metrics_folder, err) < 0)
        return -1;
    struct oa_set *set = oa_sets_find(&sets, device->set_name, err);
    if (set) {
        if (strcasecmp(set->uuid, device->set_uuid) != 0)
            input_warn(input,
                       "%s was recorded with another version of %s than oa-%s.xml has, so some "
                       "counters may be wrong",
                       input->name, set->symbol, device->chip->metrics);
        recording->set = *set;
        *set = (struct oa_set){0};
    }
    oa_sets_free(&sets);
    return recording->set.symbol ? 0 : -1;
}

int oa_recording_open(struct oa_recording *recording, struct input *input, struct error *err)
{
    *recording = (struct oa_recording){.fd = -1};
    if (find_records(recording, input, err) < 0 || survey_records(recording, input, err) < 0)
        return -1;
    if (!recording->set.counters.count && take_set(recording, input, err) < 0) {
        if (input->metrics_folder)
            return -1;
        input_warn(input, "only raw counters are shown: %s", err->text);
        oa_set_make_raw(&recording->set, &recording->device);
    }
    oa_program_compile(&recording->program, &recording->set, &recording->device);
    if (recording->program.unreadable)
        input_warn(input, OA_UNREADABLE, recording->program.unreadable);
    return 0;
}

void oa_recording_close(struct oa_recording *recording)
{
    file_close(&recording->fd);
    clock_map_free(&recording->survey.clock);
    oa_program_free(&recording->program);
    oa_set_free(&recording->set);
}

static void describe(const struct oa_recording *recording, struct recording_info *info)
{
    const struct oa_device *device = &recording->device;
    const struct oa_survey *survey = &recording->survey;
    info->target = must_format("%s on %s (0x%04x)", device->set_name,
                               device->chip ? device->chip->name : "an Intel GPU", device->pci_id);
    info->start_ns = survey->reports ? clock_map_to_ns(&survey->clock, survey->first_ticks)
                                     : survey->clock.pairs.items[0].time_ns;
    info->began_ns = info->start_ns = MAX(info->start_ns, 1);
    info->end_ns = survey->reports ? clock_map_to_ns(&survey->clock, survey->last_ticks) : 0;
    info->end_ns = MAX(info->end_ns, info->start_ns);
}

int i915_read(struct input *input, struct sink sink, struct error *err)
{
    struct oa_recording recording;
    int result = oa_recording_open(&recording, input, err);
    if (result == 0) {
        struct recording_info *info = &input->info;
        describe(&recording, info);
        struct oa_reader reader = oa_reader_of_file(recording.fd, recording.size);
        struct oa_tracks *tracks =
            oa_tracks_new(input->catalog, &recording.device, &recording.program);
        oa_tracks_feed(tracks, reader, &recording.survey.clock,
                       oa_tracks_step_ns(info->end_ns - info->start_ns), true);
        struct progress progress;
        progress_begin(&progress, "Decoding OA reports", info->end_ns - info->start_ns);
        uint64_t sent_ns = info->start_ns;
        for (struct event event; oa_tracks_next(tracks, &event); sent_ns = event.time_ns) {
            event.time_ns = MIN(MAX(event.time_ns, sent_ns), info->end_ns);
            if (event.time_ns > sent_ns)
                progress_add(&progress, event.time_ns - sent_ns);
            sink_send(sink, &event);
        }
        progress_end(&progress);
        oa_tracks_free(tracks);
        oa_reader_free(&reader);
    }
    oa_recording_close(&recording);
    return result;
}
