/* A small interpreter runs in this process, and a runtime of the test's own describes it. Stacks go
 * the whole way: from registers, through the store, to the names in a file. */
#include <elf.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "code/runtimes/memory.h"
#include "code/runtimes/places.h"
#include "recording.h"
#include "unit.h"

#define STACK_SIZE (256 * KIB)
#define TOY_SECTION ".toy_version"

/* --- The interpreter. Each letter of a script is a function, which calls the next. --- */

__attribute__((used, section(TOY_SECTION))) static const char toy_version[] = "1";

/* Each lies in the native frame that interprets it, as CPython's entry frames do. */
struct toy_frame {
    const struct toy_frame *caller;
    char function;
};

static const struct toy_frame *volatile innermost;

struct process {
    struct process_code code;
    struct code_request request;
    struct frame_list frames;
    struct raw_stack stack;
};

__attribute__((noinline)) static void take_sample(struct process *process)
{
    ucontext_t context;
    getcontext(&context);
    struct regs regs = {0};
#if defined(__x86_64__)
    regs_set(&regs, ARCH_NATIVE->pc, (uint64_t)context.uc_mcontext.gregs[REG_RIP]);
    regs_set(&regs, ARCH_NATIVE->sp, (uint64_t)context.uc_mcontext.gregs[REG_RSP]);
    regs_set(&regs, ARCH_NATIVE->fp, (uint64_t)context.uc_mcontext.gregs[REG_RBP]);
#else
    regs_set(&regs, ARCH_NATIVE->pc, context.uc_mcontext.pc);
    regs_set(&regs, ARCH_NATIVE->sp, context.uc_mcontext.sp);
    regs_set(&regs, ARCH_NATIVE->fp, context.uc_mcontext.regs[ARCH_NATIVE->fp]);
#endif
    static uint8_t bytes[STACK_SIZE];
    struct stack_copy copy = {.address = regs.value[ARCH_NATIVE->sp], .bytes = bytes};
    copy.size = (size_t)MAX(procfs_read_memory(getpid(), copy.address, bytes, sizeof bytes), 0);
    struct stack_capture capture = {
        .arch = ARCH_NATIVE, .tid = gettid(), .regs = &regs, .copy = &copy};
    process->stack = stack_walk(&process->code, &capture, &process->frames);
}

/* ASan would move the local off the stack. */
__attribute__((noinline, no_sanitize_address)) static void interpret(const char *script,
                                                                     struct process *process)
{
    struct toy_frame frame = {innermost, *script};
    innermost = &frame;
    static void (*volatile call)(const char *, struct process *) = interpret;
    if (script[1])
        call(script + 1, process);
    else
        take_sample(process);
    innermost = frame.caller;
}

/* --- Its runtime. --- */

struct toy {
    struct runtime runtime;
    pid_t pid;
    unsigned generation; /* How many forks led to it. */
};

static unsigned open_toys;

/* From this time on, the functions have other names. */
#define RENAMED_NS AT(15)

static bool recognises_file(Elf *elf)
{
    return elf_section(elf, TOY_SECTION, &(GElf_Shdr){0});
}

static void start(struct runtime *runtime, const struct runtime_process *process,
                  struct runtime *parent, uint64_t forked_ns)
{
    (void)forked_ns;
    struct toy *toy = (struct toy *)runtime;
    toy->pid = process->pid;
    toy->generation = parent ? ((struct toy *)parent)->generation + 1 : 0;
    open_toys++;
}

/* Puts each interpreted function beneath the native frame that holds it. */
static void amend_stack(struct runtime *runtime, struct unwound_stack *stack)
{
    assert_int_equal(stack->capture->tid, ((struct toy *)runtime)->pid);
    struct frame_list amended = {0};
    const struct toy_frame *next = innermost;
    vec_each (frame, stack->frames) {
        if (next && (uintptr_t)next < frame->cfa) {
            vec_push(&amended,
                     (struct frame){runtime->module, (uint8_t)next->function, frame->cfa});
            next = next->caller;
        }
        vec_push(&amended, *frame);
    }
    vec_free(stack->frames);
    *stack->frames = amended;
}

static struct runtime_function name(struct runtime *runtime, uint64_t address, uint64_t time_ns)
{
    if (address == '?')
        return (struct runtime_function){0};
    return (struct runtime_function){address, 1,
                                     must_format("%s%c%u", time_ns < RENAMED_NS ? "old_" : "new_",
                                                 (char)address,
                                                 ((struct toy *)runtime)->generation)};
}

static bool is_steady(struct runtime *runtime, uint64_t address, struct range span)
{
    (void)runtime, (void)address;
    return (span.start_ns < RENAMED_NS) == (span.end_ns < RENAMED_NS);
}

static void close_toy(struct runtime *runtime)
{
    assert_true(runtime->has_ended);
    open_toys--;
}

static const struct runtime_type toy_runtime = {
    .size = sizeof(struct toy),
    .module_path = "[toy]",
    .recognises_file = recognises_file,
    .start = start,
    .amend_stack = amend_stack,
    .name = name,
    .is_steady = is_steady,
    .close = close_toy,
};

/* The linker takes this in place of the one in code/runtimes/table.c. */
const struct runtime_type *const runtime_types[] = {&toy_runtime, NULL};

/* --- The tests. --- */

static void map_one(void *context, const struct mapped_file *file)
{
    struct process *process = context;
    process_code_map(&process->code, &process->request, file);
}

static struct process this_process(void)
{
    struct process process = {.request = {module_cache_new(), getpid(), getpid(), CLOCK_MONOTONIC}};
    procfs_mappings(getpid(), map_one, &process);
    return process;
}

static void process_free(struct process *process)
{
    process_code_free(&process->code);
    vec_free(&process->frames);
}

static void store_sample(struct script *script, uint64_t ms, struct process *process,
                         const char *program)
{
    interpret(program, process);
    assert_true(process->stack.complete);
    store_add(script->store, RV_STREAM_THREADS,
              &(struct event){.type = EVENT_SAMPLE,
                              .time_ns = AT(ms),
                              .pid = TEST_PID,
                              .tid = TEST_PID,
                              .raw_stack = &process->stack,
                              .sample.name = "cpu-clock"});
}

/* Root first: the toy's frames, and a dot for each native frame of the interpreter. */
static char *sample_text(const struct catalog *catalog, uint32_t stack)
{
    char *text = must_strdup("");
    for (; stack; stack = catalog->stacks.items[stack].parent) {
        const char *function = stack_function(catalog, stack)->name;
        const char *path = stack_module(catalog, stack)->path;
        const char *shown = strcmp(path, "[toy]") == 0           ? function
                            : strcmp(path, ANONYMOUS_PATH) == 0  ? "?"
                            : strcmp(function, "interpret") == 0 ? "."
                                                                 : "";
        char *longer = must_format("%s%s", shown, text);
        free(text);
        text = longer;
    }
    return text;
}

/* Saves the recording and frees the script. `expected` has a text for each sample, then NULL. */
static void assert_samples(struct script *script, const char *const *expected)
{
    struct buffer file = script_save(script, 30);
    script_free(script);
    struct input *input = input_of(&file);
    struct event_list events = {0};
    assert_int_equal(input_read(input, event_list_sink(&events), &(struct error){0}), 0);
    vec_each (event, &events) {
        assert_non_null(*expected);
        assert_owned_equal(sample_text(input->catalog, event->stack), *expected);
        expected++;
    }
    assert_null(*expected);
    vec_free(&events);
    input_close(input);
    vec_free(&file);
}

TEST(frames_are_spliced_in_and_named_as_of_their_time)
{
    struct script script = script_new(60 * SECOND, 64 * MIB);
    struct process process = this_process();
    store_sample(&script, 10, &process, "abc");
    store_sample(&script, 20, &process, "a?c");
    process_free(&process);
    assert_int_equal(open_toys, 1); /* The frames in the store still need it. */
    assert_samples(&script, (const char *[]){".old_a0.old_b0.old_c0", ".new_a0.?.new_c0", NULL});
    assert_int_equal(open_toys, 0);
    module_cache_free(process.request.cache);
}

TEST(a_fork_inherits_the_runtime_and_an_exec_ends_it)
{
    struct script script = script_new(60 * SECOND, 64 * MIB);
    struct process parent = this_process(), child = {.request = parent.request};
    process_code_fork(&child.code, &child.request, &parent.code, getpid(), AT(0));
    store_sample(&script, 1, &parent, "a");
    store_sample(&script, 2, &child, "a");
    process_code_exec(&child.code);
    assert_int_equal(child.code.runtimes.count, 0);
    procfs_mappings(getpid(), map_one, &child);
    store_sample(&script, 3, &child, "a");
    process_free(&child);
    process_free(&parent);
    assert_samples(&script, (const char *[]){".old_a0", ".old_a1", ".old_a0", NULL});
    assert_int_equal(open_toys, 0);
    module_cache_free(parent.request.cache);
}

TEST(a_runtime_that_needs_a_live_process_is_not_started_for_a_file)
{
    struct process live = this_process(), recorded = {0};
    const struct mapping *own = address_space_find(&live.code.space, (uintptr_t)interpret);
    assert_ptr_equal(own->module->recognised_by, &toy_runtime);
    process_code_map_offline(
        &recorded.code,
        &(struct mapped_file){.start = own->start, .size = own->end - own->start, .path = "/toy"},
        own->module);
    assert_int_equal(recorded.code.space.count, 1);
    assert_int_equal(recorded.code.runtimes.count, 0);
    process_free(&recorded);
    process_free(&live);
    module_cache_free(live.request.cache);
}

TEST(memory_is_that_of_one_program_only)
{
    static uint64_t word = 7;
    int go[2], done[2];
    assert_true(pipe(go) == 0 && pipe2(done, O_CLOEXEC) == 0);
    pid_t child = fork();
    if (!child) {
        word = 8;
        if (write(done[1], "", 1) == 1 && read(go[0], &(char){0}, 1) == 1)
            execlp("sleep", "sleep", "60", NULL);
        _exit(1);
    }
    close(done[1]);
    assert_int_equal(read(done[0], &(char){0}, 1), 1);
    struct runtime *runtime = runtime_new(&(struct runtime_type){.size = sizeof *runtime}, NULL);
    runtime_open_memory(runtime, child, child);
    assert_int_equal(runtime_read_word(runtime, (uintptr_t)&word), 8);
    assert_false(runtime_read(runtime, UINT64_MAX - 3, &(uint64_t){0}, 8));

    assert_int_equal(write(go[1], "", 1), 1);
    assert_int_equal(read(done[0], &(char){0}, 1), 0); /* The exec has closed it. */
    uint64_t new_code;
    while (!(new_code = procfs_auxv(child, AT_PHDR)))
        continue;
    assert_int_equal(procfs_read_memory(child, new_code, &(char){0}, 1), 1);
    assert_false(runtime_read(runtime, new_code, &(char){0}, 1));
    assert_false(runtime_read(runtime, (uintptr_t)&word, &(char){0}, 1));
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    module_release(runtime->module);
}

static void count_note(void *context, const char *text)
{
    assert_non_null(strstr(text, "Toy functions that are new from here on have no names"));
    ++*(int *)context;
}

TEST(places_without_end_become_unknown_with_one_note)
{
    struct note_queue *notes = note_queue_new();
    struct runtime *runtime =
        runtime_new(&(struct runtime_type){.size = sizeof *runtime, .language = "Toy"}, notes);
    struct place first = {.name = "first", .file = "a.toy", .line = 3};
    uint64_t address = runtime_place(runtime, &first), last = 0;
    char name[MAX_NAME_SIZE];
    for (size_t i = 0; i < 40 * MIB / sizeof name; i++) {
        snprintf(name, sizeof name, "%*zu", MAX_NAME_SIZE - 1, i);
        last = runtime_place(runtime, &(struct place){.name = name});
    }
    assert_string_equal(runtime_place_at(runtime, last).name, "[unknown]");
    assert_int_equal(runtime_place(runtime, &first), address);
    assert_string_equal(runtime_place_at(runtime, address).file, "a.toy");
    int count = 0;
    note_queue_drain(notes, (struct note_sink){count_note, &count});
    assert_int_equal(count, 1);
    module_release(runtime->module);
    note_queue_release(notes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_are_spliced_in_and_named_as_of_their_time),
        cmocka_unit_test(a_fork_inherits_the_runtime_and_an_exec_ends_it),
        cmocka_unit_test(a_runtime_that_needs_a_live_process_is_not_started_for_a_file),
        cmocka_unit_test(memory_is_that_of_one_program_only),
        cmocka_unit_test(places_without_end_become_unknown_with_one_note),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
