#include "input/perf_data/features.h"

#include "base/file.h"
#include "base/text.h"

/* A length, then that many bytes, of which the last are NULs. */
static const char *take_string(struct cursor *in)
{
    struct cursor padded = cursor_take(in, cursor_u32(in));
    return cursor_string(&padded);
}

static void set_text(char **field, const char *text)
{
    free(*field);
    *field = *text ? text_valid(text) : NULL;
}

static void read_formats(struct header *header, struct cursor *in)
{
    if (!file_events_read_formats(&header->events, *in))
        cursor_fail(in);
}

static void read_build_ids(struct header *header, struct cursor *in)
{
    while (in->left)
        build_ids_read(&header->build_ids, in);
}

static void read_host(struct header *header, struct cursor *in)
{
    set_text(&header->input->info.host, take_string(in));
}

static void read_kernel(struct header *header, struct cursor *in)
{
    set_text(&header->input->info.kernel, take_string(in));
}

static void read_version(struct header *header, struct cursor *in)
{
    const char *version = take_string(in);
    char *recorder = must_format("perf%s%s", *version ? " " : "", version);
    set_text(&header->input->info.recorder, recorder);
    free(recorder);
}

static void read_architecture(struct header *header, struct cursor *in)
{
    set_text(&header->input->info.architecture, take_string(in));
}

static void read_cpu_count(struct header *header, struct cursor *in)
{
    cursor_u32(in); /* Those that are offline count here too. */
    header->input->info.cpu_count = cursor_u32(in);
}

static void read_cpu_model(struct header *header, struct cursor *in)
{
    set_text(&header->input->info.cpu_model, take_string(in));
}

/* As in "GenuineIntel,6,85,4". */
static void read_cpu_id(struct header *header, struct cursor *in)
{
    const char *id = take_string(in);
    char *at = (char *)id + strcspn(id, ",");
    for (size_t i = 0; strncmp(id, "GenuineIntel,", 13) == 0 && *at == ',' && i < 3; i++)
        header->intel_cpu[i] = (uint32_t)strtoul(at + 1, &at, 10);
}

/* The command that perf recorded, where "--" shows its start; otherwise perf's own command line. */
static void read_command(struct header *header, struct cursor *in)
{
    struct buffer line = {0};
    /* With -p or -a, the command only sets how long to record. */
    bool seeks_command =
        header->events.list.count && header->events.list.items[0].attr.enable_on_exec;
    for (uint32_t i = 0, count = cursor_u32(in); i < count && !in->failed; i++) {
        const char *word = take_string(in);
        if (seeks_command && strcmp(word, "--") == 0 && i + 1 < count) {
            seeks_command = false;
            header->has_command = true;
            line.count = 0;
            continue;
        }
        word = i ? word : path_base(word);
        buffer_bytes(&line, " ", line.count != 0);
        buffer_bytes(&line, word, strlen(word));
    }
    buffer_string(&line, "");
    set_text(&header->input->info.target, (const char *)line.items);
    vec_free(&line);
}

static void read_event_names(struct header *header, struct cursor *in)
{
    struct file_events *events = &header->events;
    uint32_t count = cursor_u32(in), attr_size = cursor_u32(in);
    for (uint32_t i = 0; i < count && !in->failed; i++) {
        cursor_take(in, attr_size);
        uint64_t id_count = cursor_u32(in);
        const char *name = take_string(in);
        struct cursor ids = cursor_take(in, id_count * 8);
        struct sampled_event *event = file_events_find(events, cursor_u64(&ids));
        if (!event && count == events->list.count)
            event = &events->list.items[i];
        file_event_rename(event, name);
    }
}

/* If any event of a group logs its count with the branches, the samples of all carry the log. */
static void read_groups(struct header *header, struct cursor *in)
{
    struct file_events *events = &header->events;
    size_t done = 0; /* Groups come in order, and do not overlap. */
    for (uint32_t count = cursor_u32(in); count && !in->failed; count--) {
        take_string(in);
        size_t first = cursor_u32(in), end = first + cursor_u32(in);
        uint64_t kinds = 0;
        if (first < done || end > events->list.count)
            continue;
        for (done = first; done < end; done++)
            kinds |= events->list.items[done].attr.branch_sample_type;
        for (size_t i = first; i < end; i++)
            events->list.items[i].attr.branch_sample_type |= kinds & PERF_BRANCH_COUNTERS;
    }
}

static void read_stat(struct header *header, struct cursor *in)
{
    (void)in;
    header->is_from_stat = true;
}

static void read_folder(struct header *header, struct cursor *in)
{
    header->is_from_folder = cursor_u64(in) != 0;
}

static void read_pmu_caps(struct header *header, struct cursor *in)
{
    for (uint32_t count = in->left ? cursor_u32(in) : 0; count && !in->failed; count--) {
        const char *name = take_string(in), *value = take_string(in);
        if (strcmp(name, "branches") == 0)
            header->events.lbr_depth = (uint32_t)MIN(strtoul(value, NULL, 10), MAX_BRANCHES);
    }
}

static void read_wall_clock(struct header *header, struct cursor *in)
{
    cursor_u64(in); /* A version, and the clock. */
    uint64_t unix_ns = cursor_u64(in);
    header->input->info.wall = (struct clock_pair){cursor_u64(in), unix_ns};
}

static void (*const readers[])(struct header *header, struct cursor *in) = {
    [HEADER_TRACING_DATA] = read_formats,   [HEADER_BUILD_ID] = read_build_ids,
    [HEADER_HOSTNAME] = read_host,          [HEADER_OSRELEASE] = read_kernel,
    [HEADER_VERSION] = read_version,        [HEADER_ARCH] = read_architecture,
    [HEADER_NRCPUS] = read_cpu_count,       [HEADER_CPUDESC] = read_cpu_model,
    [HEADER_CPUID] = read_cpu_id,           [HEADER_CMDLINE] = read_command,
    [HEADER_EVENT_DESC] = read_event_names, [HEADER_STAT] = read_stat,
    [HEADER_DIR_FORMAT] = read_folder,      [HEADER_CPU_PMU_CAPS] = read_pmu_caps,
    [HEADER_CLOCK_DATA] = read_wall_clock,  [HEADER_GROUP_DESC] = read_groups,
};

bool feature_is_read(uint64_t feature)
{
    return feature < COUNT_OF(readers) && readers[feature];
}

void feature_read(struct header *header, unsigned feature, struct cursor in)
{
    /* perf leaves a section empty when it has nothing to put there. */
    bool is_empty = !in.left && !in.failed;
    readers[feature](header, &in);
    header->is_incomplete |= in.failed && !is_empty;
}
