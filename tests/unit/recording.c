#include "recording.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "analysis/timeline.h"
#include "analysis/unsampled.h"
#include "base/file.h"
#include "code/unwind/unwind.h"
#include "store/chunk_reader.h"
#include "store/record.h"
#include "unit.h"

#define FUNCTION_SIZE UINT64_C(0x100)
#define UNKNOWN_TAG 1000

struct script script_new(uint64_t last_ns, uint64_t memory_bytes)
{
    struct module *program = module_new("/bin/program", -1);
    struct symbols *symbols = program->symbols = must_calloc(1, sizeof *symbols);
    for (uint8_t letter = 'a'; letter <= 'z'; letter++)
        symbols_add(symbols, (const char *)&letter, 1, letter * FUNCTION_SIZE, FUNCTION_SIZE, 0);
    symbols_add(symbols, BYTES("\"\n\033[2J;\xff"), '!' * FUNCTION_SIZE, FUNCTION_SIZE, 0);
    vec_push(&symbols->bounds,
             (struct code_range){.start = '?' * FUNCTION_SIZE, .size = FUNCTION_SIZE});
    symbols_finish(symbols);
    return (struct script){
        .store = store_new(AT(0), last_ns, memory_bytes), .program = program, .last_ns = last_ns};
}

void script_free(struct script *script)
{
    store_free(script->store);
    assert_int_equal(script->program->references, 1);
    module_release(script->program);
}

void script_advance(struct script *script, uint64_t now_ns)
{
    script->now_ns = now_ns;
    store_advance(script->store, now_ns, minus(now_ns, script->last_ns));
}

void script_add(struct script *script, struct event event, const char *stack)
{
    struct frame_list frames = {0};
    struct raw_stack raw = {.complete = stack && *stack != '~'};
    for (size_t i = stack ? strlen(stack) : 0; i-- && stack[i] != '~';)
        vec_push(&frames,
                 (struct frame){.module = script->program,
                                .address = (uint8_t)stack[i] * FUNCTION_SIZE + i % FUNCTION_SIZE});
    raw.frames = frames.items;
    raw.depth = (uint32_t)frames.count;
    event.raw_stack = stack ? &raw : NULL;
    event.pid = event.tid ? TEST_PID : 0;
    script_advance(script, event.time_ns);
    store_add(script->store, RV_STREAM_THREADS, &event);
    vec_free(&frames);
}

void script_thread(struct script *script, uint64_t ms, pid_t tid, const char *name)
{
    script_add(script,
               (struct event){.type = EVENT_THREAD,
                              .time_ns = AT(ms),
                              .tid = tid,
                              .rename.name = name,
                              .rename.process_name = "program"},
               NULL);
}

void script_state(struct script *script, uint64_t ms, pid_t tid, enum thread_state state,
                  const char *stack)
{
    script_add(
        script,
        (struct event){.type = EVENT_STATE, .time_ns = AT(ms), .tid = tid, .state.state = state},
        stack);
}

void script_sample(struct script *script, uint64_t ms, pid_t tid, const char *stack)
{
    script_add(script,
               (struct event){.type = EVENT_SAMPLE,
                              .time_ns = AT(ms),
                              .tid = tid,
                              .sample.name = "cpu-clock",
                              .sample.weight = MILLISECOND,
                              .sample.cpu_ns = MILLISECOND},
               stack);
}

void script_details(struct script *script, uint64_t ms, pid_t tid)
{
    struct branch_end a = {.module = script->program, .address = 'a' * FUNCTION_SIZE + 16},
                      b = {.module = script->program, .address = 'b' * FUNCTION_SIZE};
    const struct branch branches[] = {
        {.from = a, .to = b, .mispredicted = true, .cycles = 7, .counters = 3},
        {.from = b},
        {.from = a, .to = b},
    };
    const struct arg halt[] = {
        {.name = "exit_reason", .value = 12},
        {.name = "error", .kind = ARG_SIGNED, .value = (uint64_t)-5},
        {.name = "reason", .kind = ARG_TEXT, .text = "HLT"},
    };
    const struct arg port = {.name = "exit_reason", .value = 30};
    const struct {
        uint64_t ms;
        const char *stack;
        struct event_sample sample;
    } samples[] = {
        {1, "ma", {.name = "cpu-clock", .cpu_ns = MILLISECOND, .in_guest = true}},
        {2,
         "ma",
         {.name = "cpu-clock", .cpu_ns = MILLISECOND, .branches = branches, .branch_count = 3}},
        {3, "mf", {.name = "page-faults", .weight = 100}},
        {4, "mg", {.name = "page-faults", .weight = 1}},
        {5, "mk", {.name = "kvm:kvm_exit", .weight = 1, .args = {halt, 3}}},
        {8, "mk", {.name = "kvm:kvm_entry", .weight = 1}},
        {9, "mk", {.name = "kvm:kvm_exit", .weight = 1, .args = {&port, 1}}},
        {10, "mk", {.name = "kvm:kvm_entry", .weight = 1}},
    };
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        struct event event = {.type = EVENT_SAMPLE, .sample = samples[i].sample};
        event.time_ns = AT(ms + samples[i].ms);
        event.sample.weight += event.sample.cpu_ns;
        event.tid = tid;
        event.sample.cgroup = "/machine";
        script_add(script, event, samples[i].stack);
    }
    script_state(script, ms + 11, tid, THREAD_BLOCKED, "mw");
    script_add(script,
               (struct event){.type = EVENT_WAKE,
                              .time_ns = AT(ms + 15),
                              .tid = tid,
                              .wake.waker.tid = 77,
                              .wake.waker.name = "waker"},
               NULL);
    script_state(script, ms + 16, tid, THREAD_RUNNING, NULL);
}

struct buffer script_save(struct script *script, uint64_t ms)
{
    script_advance(script, AT(ms));
    struct recording_info info = {
        .target = "program --flag",
        .target_pid = TEST_PID,
        .clock = "mono",
        .wall = {.time_ns = AT(0), .other_ns = 1000000000 * SECOND},
        .sample_event = "cpu-clock",
        .sample_hz = 1000,
        .outcome = "killed",
        .outcome_code = 11,
        .began_ns = AT(0),
        .start_ns = MAX(AT(0), minus(AT(ms), script->last_ns)),
        .end_ns = AT(ms),
    };
    struct snapshot *snapshot = store_snapshot(script->store, &info);
    int fd = memfd_create("recording", MFD_CLOEXEC);
    assert_int_equal(snapshot_write(snapshot, fd), 0);
    snapshot_free(snapshot);
    return file_contents(fd);
}

struct buffer file_contents(int fd)
{
    struct buffer file = {0};
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    vec_reserve(&file, size);
    assert_int_equal(pread(fd, file.items, size, 0), size);
    file.count = size;
    close(fd);
    return file;
}

struct input *input_of(const struct buffer *file)
{
    int fd = memfd_create("recording", MFD_CLOEXEC);
    assert_int_equal(file_write_all(fd, file->items, file->count), 0);
    struct error err;
    struct input *input = input_open_fd(fd, "recording", &err);
    close(fd);
    assert_non_null(input);
    return input;
}

static void append(void *context, const struct event *event)
{
    struct event_list *list = context;
    vec_push(list, *event);
}

struct sink event_list_sink(struct event_list *list)
{
    return (struct sink){.accept = append, .context = list};
}

char *stack_letters(const struct catalog *catalog, uint32_t stack)
{
    struct stack_path path = {0};
    struct buffer letters = {0};
    catalog_path(catalog, stack, &path);
    vec_each (node, &path) {
        const char *name = *node == STACK_CUT ? "~" : stack_function(catalog, *node)->name;
        if (strcmp(name, "program+0x3f00") == 0)
            name = "?";
        buffer_bytes(&letters, name, strlen(name));
    }
    buffer_string(&letters, "");
    vec_free(&path);
    return (char *)letters.items;
}

/* An interval that is open at an end has dots there. */
static void print_event(FILE *out, const struct catalog *catalog, const struct event *event)
{
    uint64_t ms = (event->time_ns - AT(0)) / MILLISECOND;
    fprintf(out, "%s%" PRIu64, event->open_start ? ".." : "", ms);
    if (event->type == EVENT_STATE && event->dur_ns)
        fprintf(out, "-%" PRIu64 "%s", ms + event->dur_ns / MILLISECOND,
                event->open_end ? ".." : "");
    const char *what = event->type == EVENT_STATE    ? state_name(event->state.state)
                       : event->type == EVENT_SAMPLE ? "sample"
                                                     : "loss";
    char *stack = stack_letters(catalog, event->stack);
    fprintf(out, " %s%s%s%s%s\n", catalog->threads.items[event->thread].name,
            event->thread ? " " : "", what, *stack ? " " : "", stack);
    free(stack);
}

char *timeline_text(struct input *input, struct range range)
{
    struct event_list events = {0};
    struct error err;
    if (timeline_read(input, range, TIMELINE_BY_START, event_list_sink(&events), &err) < 0)
        fail_msg("%s", err.text);
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    /* Scripts give a thread only the samples that matter to them, which a timeline notices. */
    vec_each (event, &events)
        if (event->type != EVENT_LOSS || !event->loss.cause)
            print_event(out, input->catalog, event);
    fclose(out);
    vec_free(&events);
    return text;
}

static void rewrite_chunk(struct cursor in, struct rewrite rewrite, struct buffer *out)
{
    const uint8_t *start = in.at;
    assert_true(chunk_read_header(&in, &(struct chunk_header){0}));
    buffer_bytes(out, start, (size_t)(in.at - start));
    size_t size = cursor_varint(&in);
    uint8_t *unpacked = must_calloc(size, 1);
    assert_int_equal(ZSTD_decompress(unpacked, size, in.at, in.left), size);

    struct buffer plain = {0}, section = {0};
    for (struct cursor sections = cursor_over(unpacked, size); sections.left;) {
        uint64_t tag = cursor_varint(&sections);
        struct cursor bytes = cursor_sized(&sections);
        section.count = 0;
        buffer_bytes(&section, bytes.at, bytes.left);
        if (rewrite.section)
            rewrite.section(rewrite.context, tag, &section);
        if (rewrite.add_unknown) {
            buffer_varint(&plain, UNKNOWN_TAG);
            buffer_sized(&plain, BYTES("\xff\xff\xff"));
        }
        buffer_varint(&plain, tag);
        buffer_sized(&plain, section.items, section.count);
    }
    buffer_varint(out, plain.count);
    size_t room = ZSTD_compressBound(plain.count);
    vec_reserve(out, out->count + room);
    out->count += ZSTD_compress(out->items + out->count, room, plain.items, plain.count, 1);
    vec_free(&section);
    vec_free(&plain);
    free(unpacked);
}

struct buffer file_rewritten(const struct buffer *file, struct rewrite rewrite)
{
    struct buffer out = {0}, edited = {0};
    record_put_file_header(&out);
    struct record_reader reader = {
        .file = fmemopen(file->items + out.count, file->count - out.count, "r"),
        .quota = &(struct quota){0}};
    uint32_t type;
    for (struct cursor payload; record_next(&reader, &type, &payload); edited.count = 0) {
        if (type == RV_CHUNK) {
            rewrite_chunk(payload, rewrite, &edited);
        } else {
            buffer_bytes(&edited, payload.at, payload.left);
            if (rewrite.record)
                rewrite.record(rewrite.context, type, &edited);
        }
        if (rewrite.add_unknown)
            record_put(&out, UNKNOWN_TAG, BYTES("\xff\xff\xff"));
        record_put(&out, type, edited.items, edited.count);
    }
    fclose(reader.file);
    vec_free(&reader.payload);
    vec_free(&edited);
    return out;
}
