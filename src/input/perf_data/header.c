#include "input/perf_data/header.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "input/perf_data/features.h"

#define MAX_SECTION_SIZE (256 * MIB)
#define SECTION_ENTRY_SIZE 16
#define ID_INDEX_ENTRY_SIZE 32

struct section {
    uint64_t offset, size;
};

void header_free(struct header *header)
{
    file_events_free(&header->events);
    build_ids_free(&header->build_ids);
}

static struct section take_section(struct cursor *in)
{
    uint64_t offset = cursor_u64(in);
    return (struct section){offset, cursor_u64(in)};
}

/* The cursor has failed if the file does not hold all of it. */
static struct cursor load(const struct header *header, struct section section, struct buffer *room)
{
    int fd = fileno(header->input->file);
    struct stat status;
    if (fstat(fd, &status) < 0 || section.size > MAX_SECTION_SIZE ||
        section.size > minus((uint64_t)status.st_size, section.offset))
        return (struct cursor){.failed = true};
    vec_reserve(room, section.size);
    if (pread(fd, room->items, section.size, (off_t)section.offset) != (ssize_t)section.size)
        return (struct cursor){.failed = true};
    return cursor_over(room->items, section.size);
}

static void read_attrs(struct header *header, struct section section, uint64_t entry_size)
{
    struct buffer attrs = {0}, ids = {0};
    struct cursor in = load(header, section, &attrs);
    uint64_t ids_size = 0; /* Entries of a damaged file may all point at the same large range. */
    while (entry_size > SECTION_ENTRY_SIZE && in.left >= entry_size &&
           ids_size < MAX_SECTION_SIZE) {
        struct cursor attr = cursor_take(&in, entry_size - SECTION_ENTRY_SIZE);
        struct cursor own_ids = load(header, take_section(&in), &ids);
        ids_size += own_ids.left;
        file_events_add(&header->events, attr, own_ids);
    }
    vec_free(&attrs);
    vec_free(&ids);
}

/* After the data comes a section entry for each bit that is set. */
static void read_features(struct header *header, struct cursor bits, uint64_t table_offset)
{
    struct buffer room = {0};
    for (unsigned feature = 0; feature < bits.left * 8; feature++) {
        if (!(bits.at[feature / 8] >> feature % 8 & 1))
            continue;
        struct cursor entry =
            load(header, (struct section){table_offset, SECTION_ENTRY_SIZE}, &room);
        table_offset += SECTION_ENTRY_SIZE;
        header->is_incomplete |= entry.failed;
        if (feature_is_read(feature) && !entry.failed)
            feature_read(header, feature, load(header, take_section(&entry), &room));
    }
    vec_free(&room);
}

/* Puts a seekable copy in the place of a pipe, from which `seen` has been read since the magic. */
static int make_seekable(struct input *input, struct cursor seen, struct error *err)
{
    int fd = file_open_scratch(err);
    if (fd < 0)
        return -1;
    FILE *copy = input_copy_to(input, seen, fd) == 0 ? fdopen(fd, "r") : NULL;
    if (!copy) {
        error_fill(err, false, "cannot copy %s to a scratch file: %m", input->name);
        close(fd);
        return -1;
    }
    fclose(input->file);
    input->file = copy;
    return 0;
}

static int read_file_form(struct header *header, uint64_t header_size, struct error *err)
{
    struct input *input = header->input;
    struct buffer room = {0};
    struct cursor in =
        load(header, (struct section){0, MIN(header_size, PERF_FILE_HEADER_SIZE)}, &room);
    cursor_take(&in, PERF_PIPE_HEADER_SIZE);
    uint64_t attr_size = cursor_u64(&in);
    struct section attrs = take_section(&in), data = take_section(&in);
    take_section(&in); /* Names of tracepoints, which their formats give too. */
    read_attrs(header, attrs, attr_size);
    header->is_unfinished = !data.size;
    header->data_size = data.size ?: STREAM_TO_END;
    if (data.size)
        read_features(header, in, data.offset + data.size);
    vec_free(&room);
    if (in.failed || !header->events.list.count ||
        fseeko(input->file, (off_t)data.offset, SEEK_SET) < 0)
        return error_set(err, "%s is cut off or damaged in its header, so nothing can be read",
                         input->name);
    return 0;
}

int header_read(struct header *header, struct error *err)
{
    struct input *input = header->input;
    uint8_t bytes[8];
    struct cursor seen = cursor_over(bytes, fread(bytes, 1, sizeof bytes, input->file)), in = seen;
    uint64_t size = cursor_u64(&in);
    header->data_size = STREAM_TO_END;
    if (size == PERF_PIPE_HEADER_SIZE)
        return 0;
    if (ftello(input->file) != PERF_PIPE_HEADER_SIZE && make_seekable(input, seen, err) < 0)
        return -1;
    return read_file_form(header, size, err);
}

static void read_attr_record(struct header *header, struct cursor in)
{
    struct cursor ahead = in;
    cursor_u32(&ahead);
    struct cursor attr = cursor_take(&in, cursor_u32(&ahead) ?: PERF_ATTR_SIZE_VER0);
    file_events_add(&header->events, attr, in);
}

static void read_update(struct header *header, struct cursor in)
{
    uint64_t what = cursor_u64(&in), id = cursor_u64(&in);
    if (what == PERF_EVENT_UPDATE_NAME)
        file_event_rename(file_events_find(&header->events, id), cursor_string(&in));
}

static void read_id_index(struct header *header, struct cursor in)
{
    for (uint64_t count = cursor_u64(&in); count && in.left >= ID_INDEX_ENTRY_SIZE; count--) {
        uint64_t id = cursor_u64(&in);
        cursor_u64(&in); /* Its ring. */
        uint64_t cpu = cursor_u64(&in);
        cursor_u64(&in); /* Its thread. */
        if (cpu < MAX_CPUS)
            map_set_number(&header->events.cpu_by_id, id, cpu + 1);
    }
}

static void read_tracing_data(struct header *header, uint32_t size, struct stream *stream)
{
    struct buffer data = {0};
    stream_take_payload(stream, size, size <= MAX_SECTION_SIZE ? &data : NULL);
    feature_read(header, HEADER_TRACING_DATA, cursor_over(data.items, data.count));
    vec_free(&data);
}

void header_read_record(struct header *header, const struct raw_record *record,
                        struct stream *stream)
{
    struct cursor whole = record->bytes, in = whole;
    cursor_take(&in, PERF_RECORD_HEADER_SIZE);
    switch (record->type) {
    case PERF_RECORD_HEADER_ATTR:
        read_attr_record(header, in);
        break;
    case PERF_RECORD_HEADER_TRACING_DATA:
        read_tracing_data(header, cursor_u32(&in), stream);
        break;
    case PERF_RECORD_HEADER_BUILD_ID:
        build_ids_read(&header->build_ids, &whole);
        break;
    case PERF_RECORD_HEADER_FEATURE: {
        uint64_t feature = cursor_u64(&in);
        if (feature_is_read(feature))
            feature_read(header, (unsigned)feature, in);
        break;
    }
    case PERF_RECORD_EVENT_UPDATE:
        read_update(header, in);
        break;
    case PERF_RECORD_ID_INDEX:
        read_id_index(header, in);
        break;
    case PERF_RECORD_AUXTRACE:
        stream_take_payload(stream, cursor_u64(&in), NULL);
        info_add_note(&header->input->info,
                      "the file's hardware trace is not decoded; perf inject --itrace makes "
                      "samples of it");
        break;
    default:
        break;
    }
}
