#include "code/runtimes/v8/frames.h"

/* By DWARF's numbers. The interpreter keeps its offset in r9, and its bytecode in r12. */
enum { RBP = 6, RSP = 7, R9 = 9, R12 = 12, RIP = 16 };

/* From the frame pointer. A stub's frame has a number in place of the context. */
enum { CONTEXT_AT = -8, CLOSURE_AT = -16, BYTECODE_AT = -32, OFFSET_AT = -40 };
enum { EXIT_SP_AT = -16 };

#define LARGEST_EXIT_FRAME 256
#define LARGEST_STUB (16 * KIB)

struct walker {
    struct js_code *code;
    const struct unwound_stack *stack;
    struct unwind_step *step;
    uint64_t sp, fp;
};

/* 0 if it is below the stack pointer, and so is no part of the frame. */
static uint64_t word_at(const struct walker *walker, uint64_t base, int64_t offset)
{
    uint64_t address = base + (uint64_t)offset, word;
    return address >= walker->sp && stack_copy_read(walker->stack->capture->copy, address, &word)
               ? word
               : 0;
}

/* The function goes above the builtin that it was running, and takes the place of any other frame.
 */
static void show(const struct walker *walker, const uint64_t *places, size_t count)
{
    struct frame_list *frames = walker->step->frames;
    frames->count -= !(walker->step->is_interrupted && vec_last(frames)->module->machine);
    for (size_t i = 0; i < count; i++)
        vec_push(frames,
                 (struct frame){walker->code->functions.heap.runtime->module, places[i], 0});
}

static enum step_outcome go_to(const struct walker *walker, uint64_t cfa, uint64_t fp)
{
    uint64_t pc = word_at(walker, cfa, -8);
    const struct stack_copy *copy = walker->stack->capture->copy;
    if (!pc) {
        uint64_t beyond = cfa - (copy->address + copy->size);
        vec_last(walker->step->frames)->cfa = beyond && beyond < 64 * KIB ? cfa : 0;
        return STEP_IS_CUT;
    }
    walker->step->regs->known = 0;
    regs_set(walker->step->regs, RIP, pc);
    regs_set(walker->step->regs, RSP, cfa);
    regs_set(walker->step->regs, RBP, fp);
    return STEP_TO_CALLER;
}

/* /proc gives no frame pointer for a blocked thread, and C++ need not have saved it. But the frame
 * from which V8 calls C++ holds the stack pointer of that call. */
static uint64_t find_exit_frame(const struct walker *walker)
{
    for (uint64_t fp = walker->sp; fp < walker->sp + LARGEST_EXIT_FRAME; fp += 8)
        if (word_at(walker, fp, EXIT_SP_AT) == walker->sp)
            return fp;
    return 0;
}

/* The frame's closure's function, if the closure still has the frame's context; or 0. */
static uint64_t proved_shared(const struct walker *walker)
{
    const struct v8_heap *heap = &walker->code->functions.heap;
    uint64_t closure = word_at(walker, walker->fp, CLOSURE_AT);
    return v8_field(heap, closure, heap->version->function_context) ==
                   word_at(walker, walker->fp, CONTEXT_AT)
               ? v8_field(heap, closure, heap->version->function_shared)
               : 0;
}

/* Many builtins make no frame. The word on top of the stack may be stale instead, so it counts only
 * if it leads into the function whose frame this is. */
static bool was_called_by_optimised_code(const struct walker *walker)
{
    struct v8_heap *heap = &walker->code->functions.heap;
    uint64_t pc = word_at(walker, walker->sp, 0);
    const struct mapping *mapping = address_space_find(walker->stack->space, pc);
    if (!mapping || mapping->module->machine)
        return false;
    uint64_t closure = word_at(walker, walker->fp, CLOSURE_AT);
    bool is_settled = heap->moment.is_settled;
    heap->moment.is_settled = false; /* A stale word does not keep its code alive. */
    const struct js_site *site = js_site_at(walker->code, pc, false, HEAP_PAGE_SIZE, closure);
    heap->moment.is_settled = is_settled;
    return site->kind == JS_OPTIMISED && site->follows_call &&
           site->body.shared == v8_field(heap, closure, heap->version->function_shared);
}

static uint64_t place_by_bytecode(const struct walker *walker, bool is_sure)
{
    const struct regs *regs = walker->step->regs;
    uint64_t bytecode = word_at(walker, walker->fp, BYTECODE_AT),
             saved = word_at(walker, walker->fp, OFFSET_AT);
    uint32_t offset = is_smi(saved) ? smi_value(saved) : 0; /* Baseline code keeps none. */
    if (offset && walker->step->is_interrupted)
        offset = regs_has(regs, R12) && regs->value[R12] == bytecode && regs->value[R9] >> 24 == 0
                     ? (uint32_t)regs->value[R9]
                     : 0;
    return js_bytecode_place(walker->code, bytecode, offset,
                             word_at(walker, walker->fp, CLOSURE_AT), is_sure);
}

/* For a JavaScript frame whose pc does not name it. */
static void show_by_frame(const struct walker *walker, uint64_t pc, enum js_code_kind kind)
{
    bool is_interrupted = walker->step->is_interrupted;
    bool is_in_file = vec_last(walker->step->frames)->module->machine;
    bool is_sure = kind == JS_RUNS_BYTECODE && !is_interrupted;
    uint64_t place = place_by_bytecode(walker, is_sure);
    if (place && !is_interrupted && is_in_file && !is_sure)
        js_site_at(walker->code, pc, false, 0, 0)->kind = JS_RUNS_BYTECODE;
    if (!place)
        place = js_function_at_sample(&walker->code->functions, proved_shared(walker));
    bool may_be_builtin = is_in_file && !is_sure && !is_interrupted &&
                          !v8_is(&walker->code->functions.heap,
                                 word_at(walker, walker->fp, BYTECODE_AT), TYPE_BYTECODE);
    if (place || !may_be_builtin)
        show(walker, &(uint64_t){place ?: PLACE_UNKNOWN}, 1);
}

enum step_outcome js_frame_step(struct js_code *code, struct unwound_stack *stack,
                                struct unwind_step *step)
{
    const struct regs *regs = step->regs;
    struct walker walker = {code, stack, step, regs->value[RSP], 0};
    walker.fp = regs_has(regs, RBP) ? regs->value[RBP] : find_exit_frame(&walker);
    if (walker.fp < walker.sp)
        return STEP_IS_CUT;
    uint64_t pc = regs->value[RIP];
    bool is_in_heap = !vec_last(step->frames)->module->machine;
    bool is_javascript = is_object(word_at(&walker, walker.fp, CONTEXT_AT)) &&
                         is_object(word_at(&walker, walker.fp, CLOSURE_AT));
    if (step->is_interrupted) /* The state says only that the leaf is generated code. */
        stack->state = code;
    v8_heap_begin_step(&code->functions.heap, stack->capture,
                       is_javascript ? word_at(&walker, walker.fp, CONTEXT_AT) : 0, stack->state);
    if (step->is_interrupted && !is_in_heap && is_javascript &&
        was_called_by_optimised_code(&walker))
        return go_to(&walker, walker.sp + 8, walker.fp);

    /* A search in WebAssembly finds nothing, so it is kept short. */
    uint64_t reach = !is_in_heap ? 0 : is_javascript ? HEAP_PAGE_SIZE : LARGEST_STUB;
    const struct js_site *site =
        js_site_at(code, pc, step->is_interrupted, reach, word_at(&walker, walker.fp, CLOSURE_AT));
    uint8_t frameless_size = site->kind == JS_RUNS_BYTECODE ? 0 : site->frameless_size;
    struct place stub = {.name = "[regular expression]", .kind = KIND_STANDARD};
    if (!site->is_proved) {
        show(&walker, &(uint64_t){PLACE_UNKNOWN}, 1);
        frameless_size = 0;
    } else if (site->kind == JS_OPTIMISED)
        show(&walker, site->places.items, site->places.count);
    else if (site->kind == JS_STUB && !is_javascript)
        show(&walker, &(uint64_t){runtime_place(code->functions.heap.runtime, &stub)}, 1);
    else if (is_javascript)
        show_by_frame(&walker, pc, site->kind);
    return frameless_size ? go_to(&walker, walker.sp + frameless_size, walker.fp)
                          : go_to(&walker, walker.fp + 16, word_at(&walker, walker.fp, 0));
}
