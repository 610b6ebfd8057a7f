/* A HotSpot or a V8 process. The parts are: its registers and the top of its stack; and its memory
 * from MEMORY_AT on, which begins with a page's header, and then what its file exports, a word for
 * each. */
#include "targets.h"

#include <unistd.h>

#include "code/runtimes/hotspot/frames.h"
#include "code/runtimes/v8/frames.h"

#define MEMORY_AT 0x40000
#define EXPORTS_AT (MEMORY_AT + 16)
#define STACK_AT 0x8000

enum { RBP = 6, RSP = 7, RIP = 16 };

struct machine {
    struct runtime *runtime;
    uint64_t exports[MAX((int)VM_EXPORT_END, (int)V8_EXPORT_END)];
    struct unwound_stack stack;
    struct java_code java;
    struct js_code js;
};

static const struct runtime_type any_runtime = {.size = sizeof(struct runtime), .language = "Any"};

static struct machine machine_new(struct cursor memory)
{
    struct machine machine = {.runtime = runtime_new(&any_runtime, NULL)};
    machine.runtime->memory_fd = dup(memory_file((struct cursor){0}));
    require(pwrite(machine.runtime->memory_fd, memory.at, memory.left, MEMORY_AT) >= 0);
    for (size_t i = 0; i < COUNT_OF(machine.exports); i++)
        machine.exports[i] = EXPORTS_AT + 8 * i;
    machine.java.vm.runtime = machine.js.functions.heap.runtime = machine.runtime;
    machine.java.vm.moment.clock = machine.js.functions.heap.moment.clock = CLOCK_MONOTONIC;
    return machine;
}

/* Three times: with nothing known, with leases that hold, and after a collection. */
static void walk(struct machine *machine, struct cursor thread, struct moment *moment,
                 enum step_outcome (*step)(void *, struct unwind_step *))
{
    struct address_space space = {0};
    address_space_map(&space, (struct mapping){1, UINT64_MAX, 0, machine->runtime->module});
    struct regs regs = {0};
    for (unsigned reg = 0; reg <= RIP; reg++)
        regs_set(&regs, reg, cursor_u32(&thread));
    regs_set(&regs, RSP, STACK_AT);
    if (!regs.value[RBP])
        regs_forget(&regs, RBP);
    struct stack_copy copy = {STACK_AT, thread.at, thread.left, false};
    struct stack_capture capture = {.arch = &arch_x86_64, .regs = &regs, .copy = &copy};
    machine->stack = (struct unwound_stack){.capture = &capture, .space = &space};
    for (uint64_t pass = 0; pass < 3; pass++) {
        capture.time_ns = clock_now_ns(CLOCK_MONOTONIC);
        if (pass == 2 && moment->collections)
            moment->collections->epoch += UINT64_C(1) << 32;
        struct frame_list frames = {0};
        unwind_guided(&arch_x86_64, &space, &regs, &copy, (struct unwind_guide){step, machine},
                      &frames);
        vec_each (frame, &frames)
            require(!(frame->address & PLACE_BIT) ||
                    *runtime_place_at(machine->runtime, frame->address).name);
        vec_free(&frames);
    }
    machine->stack = (struct unwound_stack){0};
    address_space_clear(&space);
}

static enum step_outcome step_java(void *context, struct unwind_step *step)
{
    struct machine *machine = context;
    return java_frame_step(&machine->java, &machine->stack, step);
}

void fuzz_hotspot(struct cursor input)
{
    struct cursor thread = take_part(&input);
    struct machine machine = machine_new(input);
    if (vm_layout_read(&machine.java.vm, machine.exports) == VM_READY)
        walk(&machine, thread, &machine.java.vm.moment, step_java);
    sites_free(&machine.java.sites);
    methods_free(&machine.java.methods);
    vm_layout_free(&machine.java.vm);
    module_release(machine.runtime->module);
}

static enum step_outcome step_js(void *context, struct unwind_step *step)
{
    struct machine *machine = context;
    return js_frame_step(&machine->js, &machine->stack, step);
}

void fuzz_v8(struct cursor input)
{
    struct cursor thread = take_part(&input);
    struct machine machine = machine_new(input);
    if (v8_heap_open(&machine.js.functions.heap, machine.exports) == V8_READY)
        walk(&machine, thread, &machine.js.functions.heap.moment, step_js);
    js_code_free(&machine.js);
    v8_heap_free(&machine.js.functions.heap);
    module_release(machine.runtime->module);
}
