#include "source/perf/decode/record.h"

#include <sys/sysmacros.h>

static uint64_t optional_u64(struct cursor *in, uint64_t fields, uint64_t field)
{
    return fields & field ? cursor_u64(in) : 0;
}

static void read_task(struct cursor *in, struct perf_record *record)
{
    record->pid = (pid_t)cursor_u32(in);
    record->tid = (pid_t)cursor_u32(in);
}

static struct cursor take_words(struct cursor *in, uint64_t count)
{
    return cursor_take(in, MIN(count, UINT32_MAX) * 8);
}

static void read_cpu(struct cursor *in, uint64_t fields, struct perf_record *record)
{
    record->has_cpu = fields & PERF_SAMPLE_CPU;
    record->cpu = (uint32_t)optional_u64(in, fields, PERF_SAMPLE_CPU);
}

static uint64_t time_count(uint64_t format)
{
    return (uint64_t)__builtin_popcountll(
        format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
}

static struct cursor take_counts(struct cursor *in, uint64_t format)
{
    uint64_t times = time_count(format);
    uint64_t each = 1 + (uint64_t)__builtin_popcountll(format & (PERF_FORMAT_ID | PERF_READ_LOST));
    if (!(format & PERF_FORMAT_GROUP))
        return take_words(in, times + each);
    struct cursor ahead = *in;
    uint64_t count = cursor_u64(&ahead);
    return take_words(in, 1 + times + MIN(count, UINT16_MAX) * each);
}

static void parse_branches(struct cursor *in, uint64_t kinds, struct perf_sample *sample)
{
    uint64_t count = cursor_u64(in);
    sample->branch_index = optional_u64(in, kinds, PERF_SAMPLE_BRANCH_HW_INDEX);
    sample->branches = cursor_take(in, MIN(count, UINT16_MAX) * PERF_BRANCH_ENTRY_SIZE);
    if (kinds & PERF_BRANCH_COUNTERS)
        sample->branch_counters = take_words(in, count);
}

static struct cursor take_regs(struct cursor *in, uint64_t abi, uint64_t mask)
{
    return take_words(in,
                      abi == PERF_SAMPLE_REGS_ABI_NONE ? 0 : (uint64_t)__builtin_popcountll(mask));
}

static void parse_sample(struct cursor *in, const struct perf_event_attr *attr,
                         struct perf_record *record)
{
    struct perf_sample *sample = &record->sample;
    uint64_t fields = attr->sample_type;
    record->id = optional_u64(in, fields, PERF_SAMPLE_IDENTIFIER);
    sample->ip = optional_u64(in, fields, PERF_SAMPLE_IP);
    if (fields & PERF_SAMPLE_TID)
        read_task(in, record);
    record->time_ns = optional_u64(in, fields, PERF_SAMPLE_TIME);
    sample->address = optional_u64(in, fields, PERF_SAMPLE_ADDR);
    record->id = optional_u64(in, fields, PERF_SAMPLE_ID) ?: record->id;
    optional_u64(in, fields, PERF_SAMPLE_STREAM_ID);
    read_cpu(in, fields, record);
    sample->period = fields & PERF_SAMPLE_PERIOD ? cursor_u64(in)
                     : attr->freq                ? 1
                                                 : attr->sample_period;
    if (fields & PERF_SAMPLE_READ)
        sample->counts = take_counts(in, attr->read_format);
    if (fields & PERF_SAMPLE_CALLCHAIN)
        sample->callchain = take_words(in, cursor_u64(in));
    if (fields & PERF_SAMPLE_RAW)
        sample->raw = cursor_take(in, cursor_u32(in));
    if (fields & PERF_SAMPLE_BRANCH_STACK)
        parse_branches(in, attr->branch_sample_type, sample);
    sample->regs_abi = optional_u64(in, fields, PERF_SAMPLE_REGS_USER);
    sample->regs = take_regs(in, sample->regs_abi, attr->sample_regs_user);
    uint64_t reserved = optional_u64(in, fields, PERF_SAMPLE_STACK_USER);
    if (reserved) {
        struct cursor room = cursor_take(in, reserved);
        sample->stack = cursor_take(&room, cursor_u64(in));
        if (room.failed)
            cursor_fail(in);
    }
    optional_u64(in, fields, PERF_SAMPLE_WEIGHT_TYPE);
    optional_u64(in, fields, PERF_SAMPLE_DATA_SRC);
    optional_u64(in, fields, PERF_SAMPLE_TRANSACTION);
    sample->interrupted_regs =
        take_regs(in, optional_u64(in, fields, PERF_SAMPLE_REGS_INTR), attr->sample_regs_intr);
    optional_u64(in, fields, PERF_SAMPLE_PHYS_ADDR);
    sample->cgroup_id = optional_u64(in, fields, PERF_SAMPLE_CGROUP);
}

/* Every other record ends with some of the sample's fields. */
static void parse_trailer(struct cursor *in, const struct perf_event_attr *attr,
                          struct perf_record *record)
{
    uint64_t fields =
        attr->sample_type & (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
                             PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER);
    struct cursor trailer = *in;
    *in = cursor_take(&trailer, trailer.left - (uint64_t)__builtin_popcountll(fields) * 8);
    if (fields & PERF_SAMPLE_TID)
        read_task(&trailer, record);
    record->time_ns = optional_u64(&trailer, fields, PERF_SAMPLE_TIME);
    record->id = optional_u64(&trailer, fields, PERF_SAMPLE_ID);
    optional_u64(&trailer, fields, PERF_SAMPLE_STREAM_ID);
    read_cpu(&trailer, fields, record);
    record->id = optional_u64(&trailer, fields, PERF_SAMPLE_IDENTIFIER) ?: record->id;
}

static void parse_mapping(struct cursor *in, struct perf_record *record)
{
    struct mapped_file *file = &record->file;
    read_task(in, record);
    file->start = cursor_u64(in);
    file->size = cursor_u64(in);
    file->file_offset = cursor_u64(in);
    record->is_code = !(record->misc & PERF_RECORD_MISC_MMAP_DATA);
    if (record->type == PERF_RECORD_MMAP2) {
        struct cursor identity = cursor_take(in, 24);
        if (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
            uint8_t size = (uint8_t)cursor_u32(&identity);
            record->build_id = cursor_take(&identity, size);
        } else {
            uint32_t major = cursor_u32(&identity);
            file->device = makedev(major, cursor_u32(&identity));
            file->inode = cursor_u64(&identity);
        }
        cursor_u64(in); /* The protection and the flags. */
    }
    file->path = cursor_string(in);
}

static void parse_kernel_symbol(struct cursor *in, struct perf_record *record)
{
    record->file.start = cursor_u64(in);
    record->file.size = cursor_u32(in);
    cursor_u16(in); /* Its kind. */
    record->is_code = !(cursor_u16(in) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER);
    record->file.path = cursor_string(in);
}

bool perf_record_parse(struct cursor bytes, const struct perf_event_attr *attr,
                       struct perf_record *record)
{
    struct cursor *in = &bytes;
    memset(record, 0, sizeof *record);
    record->type = cursor_u32(in);
    record->misc = cursor_u16(in);
    cursor_u16(in);
    if (record->type != PERF_RECORD_SAMPLE && attr->sample_id_all)
        parse_trailer(in, attr, record);
    switch (record->type) {
    case PERF_RECORD_SAMPLE:
        parse_sample(in, attr, record);
        break;
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        parse_mapping(in, record);
        break;
    case PERF_RECORD_KSYMBOL:
        parse_kernel_symbol(in, record);
        break;
    case PERF_RECORD_CGROUP:
        record->cgroup.id = cursor_u64(in);
        record->cgroup.path = cursor_string(in);
        break;
    case PERF_RECORD_DEFERRED_CHAIN:
        record->deferred.cookie = cursor_u64(in);
        record->deferred.callchain = take_words(in, cursor_u64(in));
        break;
    case PERF_RECORD_COMM:
        read_task(in, record);
        record->name = cursor_string(in);
        break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        record->pid = (pid_t)cursor_u32(in);
        cursor_u32(in);
        record->tid = (pid_t)cursor_u32(in);
        record->parent_tid = (pid_t)cursor_u32(in);
        break;
    case PERF_RECORD_LOST:
        cursor_u64(in);
        record->lost = cursor_u64(in);
        break;
    case PERF_RECORD_LOST_SAMPLES:
        record->lost = cursor_u64(in);
        break;
    default:
        break;
    }
    return !in->failed;
}

struct perf_readings perf_record_readings(const struct perf_record *record,
                                          const struct perf_event_attr *attr)
{
    struct perf_readings readings = {record->sample.counts, attr->read_format};
    if (readings.format & PERF_FORMAT_GROUP)
        take_words(&readings.counts, 1 + time_count(readings.format));
    return readings;
}

bool perf_readings_next(struct perf_readings *readings, uint64_t *id, uint64_t *value)
{
    struct cursor *in = &readings->counts;
    *value = cursor_u64(in);
    if (!(readings->format & PERF_FORMAT_GROUP))
        take_words(in, time_count(readings->format));
    *id = optional_u64(in, readings->format, PERF_FORMAT_ID);
    optional_u64(in, readings->format, PERF_READ_LOST);
    return !in->failed;
}

struct stack_copy perf_record_user_state(const struct perf_record *record,
                                         const struct perf_event_attr *attr,
                                         const struct arch *arch, struct regs *regs)
{
    struct cursor values = record->sample.regs;
    *regs = (struct regs){0};
    for (uint64_t mask = attr->sample_regs_user; mask && values.left; mask &= mask - 1) {
        int bit = __builtin_ctzll(mask);
        uint64_t value = cursor_u64(&values);
        if (bit < MAX_REGS && arch->perf_to_dwarf[bit] >= 0)
            regs_set(regs, (unsigned)arch->perf_to_dwarf[bit], value);
    }
    bool is_32_bit = record->sample.regs_abi == PERF_SAMPLE_REGS_ABI_32;
    size_t size = is_32_bit == arch->is_32_bit ? record->sample.stack.left : 0;
    return (struct stack_copy){regs->value[arch->sp], record->sample.stack.at, size, is_32_bit};
}
