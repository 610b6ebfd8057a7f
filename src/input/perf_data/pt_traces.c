#include "input/perf_data/pt_traces.h"

#include <sys/mman.h>

#include "base/file.h"
#include "input/intel_pt/calls.h"
#include "input/perf_data/format.h"
#include "input/raw_streams.h"
#include "source/intel_pt/packets.h"

#define PERF_AUXTRACE_INTEL_PT 1
#define AUXTRACE_ALIGNMENT 8

#define READ_SIZE MIB
#define MAX_PERIOD_SIZE (128 * MIB) /* Twice the longest that the hardware can be set to. */
#define MAX_RINGS 65536
#define MAX_MAPPINGS (1 << 22)

/* The fields of PERF_RECORD_AUXTRACE_INFO, as in perf's util/intel-pt.h. */
enum info_word {
    INFO_PMU_TYPE,
    INFO_TIME_SHIFT,
    INFO_TIME_MULT,
    INFO_TIME_ZERO,
    INFO_CAP_USER_TIME_ZERO,
    INFO_PER_CPU_MMAPS = 9,
    INFO_TSC_CTC_N = 12,
    INFO_TSC_CTC_D,
    INFO_MAX_NONTURBO_RATIO = 15,
    INFO_WORD_END
};

/* perf may cut a ring anywhere, so what follows its last sync point waits for the rest. */
struct ring {
    struct pt_trace owner; /* With `follows_loss` for the bytes that wait. */
    struct buffer waiting;
    uint64_t next_offset;
    bool is_truncated;
};

NAMED_VEC(index_list, size_t);

struct pt_traces {
    struct header *header;
    struct raw_host host;
    uint64_t info[INFO_WORD_END];
    uint64_t unwritten_ticks; /* The part of the TSC that packets have no room for. */
    struct pt_capture capture;
    struct pt_calls *calls;

    struct map rings; /* By tid, or by core. */
    int fd;           /* Has the bytes of the capture's traces, one after another. */
    uint64_t size;
    struct error failure;

    struct map pids;     /* By tid. */
    struct map mappings; /* Each process's, as an index_list. */
    struct map switched; /* The cores that have had a switch. */
    bool is_late;
};

struct pt_traces *pt_traces_new(struct header *header, struct cursor record)
{
    cursor_take(&record, PERF_RECORD_HEADER_SIZE);
    if (cursor_u32(&record) != PERF_AUXTRACE_INTEL_PT)
        return NULL;
    cursor_u32(&record);
    struct pt_traces *traces = must_calloc(1, sizeof *traces);
    header->has_intel_pt = true;
    traces->header = header;
    traces->host = raw_host_for(header->input);
    for (size_t i = 0; i < INFO_WORD_END; i++) /* An old perf gives fewer. */
        traces->info[i] = cursor_u64(&record);
    traces->capture.is_per_core = traces->info[INFO_PER_CPU_MMAPS];
    traces->fd = file_open_scratch(&traces->failure);
    return traces;
}

void pt_traces_free(struct pt_traces *traces)
{
    if (!traces)
        return;
    pt_calls_free(traces->calls);
    pt_capture_free(&traces->capture);
    map_each (entry, &traces->rings)
        vec_free(&((struct ring *)entry->pointer)->waiting);
    map_each (entry, &traces->mappings)
        vec_free((struct index_list *)entry->pointer);
    map_free_objects(&traces->rings);
    map_free_objects(&traces->mappings);
    map_free(&traces->pids);
    map_free(&traces->switched);
    file_close(&traces->fd);
    free(traces);
}

static struct ring *ring_for(struct pt_traces *traces, pid_t tid, uint32_t cpu)
{
    uint32_t key = traces->capture.is_per_core ? cpu : (uint32_t)tid;
    struct ring *ring = map_pointer(&traces->rings, key);
    if (!ring && traces->rings.count < MAX_RINGS) {
        ring = map_object(&traces->rings, key, sizeof *ring);
        ring->owner = (struct pt_trace){.tid = tid, .cpu = cpu};
    }
    return ring;
}

static void write_first(struct pt_traces *traces, struct ring *ring, size_t size)
{
    if (!size)
        return;
    if (!*traces->failure.text && file_write_all(traces->fd, ring->waiting.items, size) < 0)
        error_fill(&traces->failure, false,
                   "cannot write a scratch file: %m; set TMPDIR to a folder with more room");
    if (!*traces->failure.text) {
        ring->owner.size = size;
        vec_push(&traces->capture.traces, ring->owner);
        traces->size += size;
    }
    ring->owner.follows_loss = false;
    vec_remove(&ring->waiting, 0, size);
}

static void end_ring_in_loss(struct pt_traces *traces, struct ring *ring)
{
    write_first(traces, ring, ring->waiting.count);
    ring->owner.follows_loss = true;
    ring->is_truncated = false;
}

static void read_part(struct pt_traces *traces, struct ring *ring, struct stream *stream,
                      uint64_t size)
{
    struct buffer *waiting = &ring->waiting;
    size_t last = 0, at = waiting->count;
    stream_take_payload(stream, size, waiting);
    for (; (at = packets_find_sync(waiting->items, waiting->count, at)) < waiting->count; at += 16)
        last = at;
    write_first(traces, ring, last);
    if (waiting->count > MAX_PERIOD_SIZE)
        end_ring_in_loss(traces, ring);
}

void pt_traces_add(struct pt_traces *traces, struct cursor record, struct stream *stream)
{
    cursor_take(&record, PERF_RECORD_HEADER_SIZE);
    uint64_t size = cursor_u64(&record), offset = cursor_u64(&record);
    traces->unwritten_ticks = cursor_u64(&record) & ~PT_TSC_MASK;
    cursor_u32(&record); /* The ring's index. */
    pid_t tid = (pid_t)cursor_u32(&record);
    struct ring *ring = ring_for(traces, tid, cursor_u32(&record));
    if (!ring) {
        stream_take_payload(stream, size, NULL);
        return;
    }
    /* A piece is padded, and the padding is not counted in the next one's offset. */
    uint64_t padding = ring->next_offset - offset;
    if (padding >= AUXTRACE_ALIGNMENT) {
        bool is_truncated = ring->is_truncated;
        end_ring_in_loss(traces, ring);
        ring->is_truncated = is_truncated;
    } else {
        ring->waiting.count = minus(ring->waiting.count, padding);
    }
    ring->next_offset = offset + size;
    for (; size && stream_state(stream) == STREAM_SOUND; size -= MIN(size, READ_SIZE))
        read_part(traces, ring, stream, MIN(size, READ_SIZE));
    if (ring->is_truncated)
        end_ring_in_loss(traces, ring);
}

/* A full ring stops until perf has emptied it, so the loss follows the ring's next piece. */
void pt_traces_note_loss(struct pt_traces *traces, const struct perf_record *record,
                         struct cursor bytes)
{
    cursor_take(&bytes, PERF_RECORD_HEADER_SIZE + 16);
    if (record->type != PERF_RECORD_AUX || !(cursor_u64(&bytes) & PERF_AUX_FLAG_TRUNCATED))
        return;
    struct ring *ring = ring_for(traces, record->tid, record->cpu);
    if (ring)
        ring->is_truncated = true;
}

static struct index_list *mappings_of(struct pt_traces *traces, pid_t pid)
{
    return map_object(&traces->mappings, (uint32_t)pid, sizeof(struct index_list));
}

static void add_mapping(struct pt_traces *traces, struct pt_mapping mapping)
{
    if (traces->capture.mappings.count == MAX_MAPPINGS)
        return;
    vec_push(mappings_of(traces, mapping.pid), traces->capture.mappings.count);
    vec_push(&traces->capture.mappings, mapping);
}

static void note_mapping(struct pt_traces *traces, const struct perf_record *record,
                         struct binaries *binaries)
{
    const struct mapped_file *file = &record->file;
    if ((record->misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER ||
        !record->is_code || record->pid <= 0 || traces->capture.binaries.count == PT_MAX_BINARIES)
        return;
    struct module *module = binaries_get(binaries, record);
    uint64_t offset = file->path[0] == '[' ? 0 : file->file_offset;
    add_mapping(traces, (struct pt_mapping){
                            record->pid, record->time_ns, file->start, file->start + file->size,
                            file->start - module_address_of(module, offset, file->size),
                            pt_capture_binary(&traces->capture, module)});
}

static void note_fork(struct pt_traces *traces, const struct perf_record *record)
{
    pid_t parent = (pid_t)map_number(&traces->pids, (uint32_t)record->parent_tid);
    if (record->pid != record->tid || record->pid == parent ||
        record->misc & PERF_RECORD_MISC_FORK_EXEC)
        return;
    mappings_of(traces, record->pid)->count = 0;
    vec_each (index, mappings_of(traces, parent)) {
        struct pt_mapping mapping = traces->capture.mappings.items[*index];
        mapping.pid = record->pid;
        mapping.time_ns = record->time_ns;
        add_mapping(traces, mapping);
    }
}

static void note_switch(struct pt_traces *traces, struct pt_switch change, bool is_out)
{
    change.tid = MAX(change.tid, 0);
    pt_capture_switch(&traces->capture, change, is_out, !map_number(&traces->switched, change.cpu));
    map_set_number(&traces->switched, change.cpu, 1);
}

void pt_traces_note(struct pt_traces *traces, const struct perf_record *record, struct cursor bytes,
                    struct binaries *binaries)
{
    struct pt_switch change = {record->time_ns, record->cpu, record->pid, record->tid};
    if (record->tid > 0 && record->pid > 0)
        map_set_number(&traces->pids, (uint32_t)record->tid, (uintptr_t)record->pid);
    switch (record->type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        note_mapping(traces, record, binaries);
        break;
    case PERF_RECORD_FORK:
        note_fork(traces, record);
        break;
    case PERF_RECORD_COMM:
        if (record->misc & PERF_RECORD_MISC_COMM_EXEC)
            mappings_of(traces, record->pid)->count = 0;
        break;
    case PERF_RECORD_ITRACE_START:
        cursor_take(&bytes, PERF_RECORD_HEADER_SIZE);
        change.pid = (pid_t)cursor_u32(&bytes);
        change.tid = (pid_t)cursor_u32(&bytes);
        note_switch(traces, change, false);
        break;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        note_switch(traces, change, record->misc & PERF_RECORD_MISC_SWITCH_OUT);
        break;
    default:
        break;
    }
}

static void describe_hardware(struct pt_traces *traces)
{
    const uint64_t *info = traces->info;
    const struct header *header = traces->header;
    traces->capture.hardware = (struct pt_hardware){
        header->intel_cpu[0],
        header->intel_cpu[1],
        header->intel_cpu[2],
        .tsc_ratio_numerator = (uint32_t)info[INFO_TSC_CTC_N],
        .tsc_ratio_denominator = (uint32_t)info[INFO_TSC_CTC_D],
        .max_nonturbo_ratio = (uint32_t)info[INFO_MAX_NONTURBO_RATIO],
    };
    vec_each (event, &header->events.list)
        if (event->attr.type == info[INFO_PMU_TYPE])
            traces->capture.hardware.config = event->attr.config;
    if (info[INFO_CAP_USER_TIME_ZERO])
        traces->capture.conversion = (struct tsc_conversion){
            (uint32_t)info[INFO_TIME_MULT], (uint32_t)info[INFO_TIME_SHIFT], info[INFO_TIME_ZERO]};
    traces->capture.conversion.zero =
        tsc_to_perf_ns(traces->capture.conversion, traces->unwritten_ticks);
}

uint64_t pt_traces_decode(struct pt_traces *traces, struct binaries *binaries)
{
    struct pt_capture *capture = &traces->capture;
    map_each (entry, &traces->rings)
        end_ring_in_loss(traces, entry->pointer);
    uint8_t *bytes =
        traces->size ? mmap(NULL, traces->size, PROT_READ, MAP_PRIVATE, traces->fd, 0) : MAP_FAILED;
    if (bytes == MAP_FAILED && traces->size)
        error_fill(&traces->failure, false, "cannot map a scratch file: %m");
    if (*traces->failure.text)
        input_warn(traces->header->input, "Intel PT is left out: %s", traces->failure.text);
    if (bytes == MAP_FAILED)
        return 0;
    const uint8_t *at = bytes;
    vec_each (trace, &capture->traces) {
        trace->pid = (pid_t)map_number(&traces->pids, (uint32_t)trace->tid) ?: trace->tid;
        trace->bytes = at;
        at += trace->size;
    }
    describe_hardware(traces);
    capture->span.start_ns = traces->header->input->info.start_ns;
    traces->calls = pt_calls_new(capture, &traces->host);
    munmap(bytes, traces->size);
    vec_each (binary, &capture->binaries)
        if (binary->is_loaded)
            binaries_verify(binaries, binary->module);
    return pt_calls_first(traces->calls) ? pt_calls_first(traces->calls)->time_ns : 0;
}

void pt_traces_send(struct pt_traces *traces, uint64_t until_ns, uint64_t *now_ns, struct sink sink)
{
    struct input *input = traces->header->input;
    struct {
        pid_t pid, tid;
        uint32_t thread;
    } last = {0}; /* Only records change which thread a tid stands for. */
    for (struct event *event;
         traces->calls && (event = pt_calls_first(traces->calls)) && event->time_ns < until_ns;
         pt_calls_advance(traces->calls)) {
        if (event->time_ns + MILLISECOND < *now_ns && !traces->is_late) {
            traces->is_late = true;
            input_warn(input, "some calls in %s are shown later than they happened", input->name);
        }
        *now_ns = event->time_ns = MAX(event->time_ns, *now_ns);
        if (event->tid != last.tid || event->pid != last.pid) {
            catalog_assign_thread(input->catalog, event);
            last = (typeof(last)){event->pid, event->tid, event->thread};
        }
        event->thread = last.thread;
        sink_send(sink, event);
    }
}
