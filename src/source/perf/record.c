#include "source/perf/record.h"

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

static void parse_sample(struct cursor *in, const struct perf_event_attr *attr,
                         struct perf_record *record)
{
    uint64_t fields = attr->sample_type;
    record->id = optional_u64(in, fields, PERF_SAMPLE_IDENTIFIER);
    if (fields & PERF_SAMPLE_TID)
        read_task(in, record);
    record->time_ns = optional_u64(in, fields, PERF_SAMPLE_TIME);
    record->sample.period = optional_u64(in, fields, PERF_SAMPLE_PERIOD);
    if (fields & PERF_SAMPLE_CALLCHAIN)
        record->sample.callchain = take_words(in, cursor_u64(in));
    record->sample.regs_abi = optional_u64(in, fields, PERF_SAMPLE_REGS_USER);
    if (record->sample.regs_abi != PERF_SAMPLE_REGS_ABI_NONE)
        record->sample.regs =
            take_words(in, (uint64_t)__builtin_popcountll(attr->sample_regs_user));
    uint64_t reserved = optional_u64(in, fields, PERF_SAMPLE_STACK_USER);
    if (reserved) {
        struct cursor room = cursor_take(in, reserved);
        record->sample.stack = cursor_take(&room, cursor_u64(in));
        if (room.failed)
            cursor_fail(in);
    }
}

/* Every other record ends with some of the sample's fields. */
static void parse_trailer(struct cursor *in, const struct perf_event_attr *attr,
                          struct perf_record *record)
{
    uint64_t fields =
        attr->sample_type & (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_IDENTIFIER);
    struct cursor trailer = *in;
    *in = cursor_take(&trailer, trailer.left - (uint64_t)__builtin_popcountll(fields) * 8);
    if (fields & PERF_SAMPLE_TID)
        read_task(&trailer, record);
    record->time_ns = optional_u64(&trailer, fields, PERF_SAMPLE_TIME);
    record->id = optional_u64(&trailer, fields, PERF_SAMPLE_IDENTIFIER);
}

static void parse_mapping(struct cursor *in, struct perf_record *record)
{
    struct mapped_file *file = &record->file;
    read_task(in, record);
    file->start = cursor_u64(in);
    file->size = cursor_u64(in);
    file->file_offset = cursor_u64(in);
    uint32_t major = cursor_u32(in);
    file->device = makedev(major, cursor_u32(in));
    file->inode = cursor_u64(in);
    cursor_take(in, 16); /* The inode's generation, the protection and the flags. */
    file->path = cursor_string(in);
}

bool perf_record_parse(struct cursor bytes, const struct perf_event_attr *attr,
                       struct perf_record *record)
{
    struct cursor *in = &bytes;
    memset(record, 0, sizeof *record);
    record->type = cursor_u32(in);
    record->misc = cursor_u16(in);
    cursor_u16(in);
    if (record->type != PERF_RECORD_SAMPLE)
        parse_trailer(in, attr, record);
    switch (record->type) {
    case PERF_RECORD_SAMPLE:
        parse_sample(in, attr, record);
        break;
    case PERF_RECORD_MMAP2:
        parse_mapping(in, record);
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
    /* A 32-bit program's stack is not walked; its samples keep the function they were in. */
    size_t size =
        record->sample.regs_abi == PERF_SAMPLE_REGS_ABI_64 ? record->sample.stack.left : 0;
    return (struct stack_copy){regs->value[arch->sp], record->sample.stack.at, size};
}
