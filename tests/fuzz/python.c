/* A CPython process. The parts are: a byte for the version, and then its _PyRuntime; the registers
 * and the native frame of its loop; the frames that eBPF sent; and its memory, from address 0. */
#include "targets.h"

#include <unistd.h>

#include "code/runtimes/places.h"
#include "code/runtimes/python/calls.h"
#include "code/runtimes/python/python.h"

#define TID 5000000 /* Above the kernel's limit, so /proc has no such thread. */
#define RUNTIME_ADDRESS 0x100
#define STACK_ADDRESS 0x2000

/* Enough for the outer frames to count as steady. */
#define LATE_READS 6

static void check(struct runtime *runtime, const struct frame_list *frames, size_t native_count)
{
    vec_each (frame, frames) {
        native_count -= frame->module != runtime->module;
        require(frame->module != runtime->module ||
                strlen(runtime_place_at(runtime, frame->address).name));
    }
    require(native_count == 0);
}

static void amend(struct runtime *runtime, struct stack_capture capture)
{
    static struct module interpreter;
    struct frame_list frames = {0};
    struct python_loops *loops = must_calloc(1, sizeof *loops);
    for (size_t i = 0; i < 2; i++) {
        vec_push(&frames, (struct frame){&interpreter, 0x1000, STACK_ADDRESS + 0x100 * (i + 1)});
        if (!i || capture.copy->size > 0x100)
            vec_push(loops, (struct python_loop){i, *capture.regs, !i, false});
    }
    capture.time_ns = clock_now_ns(CLOCK_MONOTONIC);
    python_runtime.amend_stack(
        runtime, &(struct unwound_stack){
                     .capture = &capture, .frames = &frames, .complete = true, .state = loops});
    check(runtime, &frames, 2);
    vec_free(&frames);
}

void fuzz_python(struct cursor input)
{
    struct python_build build = {0};
    struct cursor start = take_part(&input), native = take_part(&input), sent = take_part(&input);
    unsigned minor = cursor_u8(&start);
    if (!python_build_lay_out(&build, minor, RUNTIME_ADDRESS, start))
        return;
    struct runtime *runtime = runtime_new(&python_runtime, NULL);
    runtime->memory_fd = dup(memory_file(input));
    python_runtime.start(
        runtime, &(struct runtime_process){TID, &(struct process_identity){0}, CLOCK_MONOTONIC},
        NULL, 0);
    python_set_build(runtime, &build, 0);

    struct regs regs = {0};
    for (unsigned reg = 0; reg < MAX_REGS; reg++)
        regs_set(&regs, reg, cursor_u16(&native));
    regs_set(&regs, ARCH_NATIVE->sp, STACK_ADDRESS);
    struct stack_copy copy = {STACK_ADDRESS, native.at, native.left, false};
    struct stack_capture capture = {.arch = ARCH_NATIVE, .tid = TID, .regs = &regs, .copy = &copy};
    for (int i = 0; i < LATE_READS; i++)
        amend(runtime, capture);
    capture.is_blocked = true;
    amend(runtime, capture);
    capture.runtime_frames = sent;
    amend(runtime, capture);

    struct frame_list frames = {0};
    python_peek(&(struct process_code){.runtimes = {&runtime, 1, 1}}, TID, &frames);
    check(runtime, &frames, 0);
    vec_free(&frames);
    python_runtime.find_lock(runtime, TID, regs.value[0], &(uint32_t){0});
    module_release(runtime->module);
}
