#include "code/runtimes/hotspot/frames.h"

/* By DWARF's numbers. */
enum { RAX = 0, RBX = 3, RBP = 6, RSP = 7, R13 = 13, RIP = 16 };

/* An interpreted method moves its caller's stack pointer, to make room for its locals. This spare
 * register carries the caller's own to the next step. */
enum { UNEXTENDED_SP = MAX_REGS - 1 };

/* In an interpreted frame, from its frame pointer. */
enum { SENDER_SP_AT = -8, METHOD_AT = -24, BYTECODE_AT = -64 };

#define LARGEST_NATIVE_CALL 1024 /* Between a native method's frame pointer and its callee. */
#define LARGEST_EXTENSION (8 * 65536)

struct walker {
    struct java_code *code;
    const struct unwound_stack *stack;
    struct unwind_step *step;
    uint64_t pc, sp;
};

struct caller {
    uint64_t pc, sp, fp, unextended_sp; /* The last two are 0 if they are not known. */
};

static uint64_t word_at(const struct walker *walker, uint64_t base, int64_t offset)
{
    uint64_t word;
    return stack_copy_read(walker->stack->capture->copy, base + (uint64_t)offset, &word) ? word : 0;
}

static uint64_t register_value(const struct walker *walker, unsigned reg)
{
    return regs_has(walker->step->regs, reg) ? walker->step->regs->value[reg] : 0;
}

static bool is_interpreter(const struct vm_layout *vm, uint64_t pc)
{
    return pc >= vm->interpreter_start && pc < vm->interpreter_end;
}

static const struct site *site_at(const struct walker *walker, uint64_t pc, bool is_interrupted)
{
    struct java_code *code = walker->code;
    return sites_find(&code->sites, &code->methods, &code->vm, pc, is_interrupted);
}

static const struct method *method_at(const struct walker *walker, uint64_t address)
{
    struct java_code *code = walker->code;
    return address && address % 8 == 0
               ? methods_find(&code->methods, &code->vm, address, AS_OF_SAMPLE)
               : NULL;
}

static bool is_java_return(const struct walker *walker, uint64_t pc)
{
    const struct vm_layout *vm = &walker->code->vm;
    if (is_interpreter(vm, pc) || pc == vm->call_stub_return)
        return true;
    const struct site *site = site_at(walker, pc, false);
    return site && site->can_be_returned_to;
}

/* Stubs are also called from C++, and from other libraries through upcalls. */
static bool is_native_return(const struct walker *walker, uint64_t pc)
{
    const struct mapping *mapping = address_space_find(walker->stack->space, pc - 1);
    return mapping && mapping->module->machine &&
           module_call_before(mapping->module, &arch_x86_64, pc - mapping->bias, &(uint64_t){0}) !=
               CALL_NONE;
}

static void show(const struct walker *walker, const uint64_t *places, size_t count)
{
    struct frame_list *frames = walker->step->frames;
    frames->count--;
    for (size_t i = 0; i < count; i++)
        vec_push(frames, (struct frame){walker->code->vm.runtime->module, places[i], 0});
}

static void show_stub(const struct walker *walker, const char *name)
{
    struct place place = {.name = name, .kind = KIND_PLUMBING};
    show(walker, &(uint64_t){runtime_place(walker->code->vm.runtime, &place)}, 1);
}

static enum step_outcome go_to(const struct walker *walker, struct caller caller)
{
    struct regs *regs = walker->step->regs;
    regs->known = 0;
    regs_set(regs, RIP, caller.pc);
    regs_set(regs, RSP, caller.sp);
    if (caller.fp)
        regs_set(regs, RBP, caller.fp);
    if (caller.unextended_sp - caller.sp < LARGEST_EXTENSION)
        regs_set(regs, UNEXTENDED_SP, caller.unextended_sp);
    return STEP_TO_CALLER;
}

/* `cfa` is how far the frame would reach. */
static enum step_outcome cut(const struct walker *walker, uint64_t cfa)
{
    const struct stack_copy *copy = walker->stack->capture->copy;
    uint64_t beyond = cfa - (copy->address + copy->size);
    vec_last(walker->step->frames)->cfa = beyond && beyond < 64 * KIB ? cfa : 0;
    return STEP_IS_CUT;
}

/* --- Compiled methods and stubs --- */

static struct caller caller_by_frame(const struct walker *walker, struct inferred_frame frame)
{
    uint64_t fp = register_value(walker, RBP);
    uint64_t cfa = (frame.is_from_fp ? fp : walker->sp) + (uint64_t)frame.cfa_offset;
    if (!frame.cfa_offset || cfa <= walker->sp)
        return (struct caller){0};
    return (struct caller){.pc = word_at(walker, cfa, -8),
                           .sp = cfa,
                           .fp = frame.fp_below_cfa ? word_at(walker, cfa, -frame.fp_below_cfa)
                                 : frame.keeps_fp   ? fp
                                                    : 0};
}

static bool may_have_called(const struct walker *walker, uint64_t pc, bool is_method)
{
    return is_java_return(walker, pc) || (!is_method && is_native_return(walker, pc));
}

static enum step_outcome step_compiled(struct walker *walker)
{
    bool is_interrupted = walker->step->is_interrupted;
    walker->sp = register_value(walker, UNEXTENDED_SP) ?: walker->sp;
    const struct site *site = site_at(walker, walker->pc, is_interrupted);
    if (site && site->is_deopt_handler) {
        uint64_t blob = site->blob, original = word_at(walker, walker->sp, site->original_pc_at);
        site = site_at(walker, original, false);
        if (!site || site->blob != blob)
            site = site_at(walker, walker->pc, false);
    }
    if (!site || (!is_interrupted && !site->can_be_returned_to)) {
        show(walker, &(uint64_t){PLACE_UNKNOWN}, 1);
        return STEP_IS_CUT;
    }
    show(walker, site->places.items, site->places.count);
    struct inferred_frame frame = site->frame;
    bool is_method = site->is_method;
    struct caller caller = caller_by_frame(walker, frame);
    if (may_have_called(walker, caller.pc, is_method))
        return go_to(walker, caller);
    if (is_interrupted && site_infer_frame(&walker->code->vm, walker->pc, &frame)) {
        struct caller inferred = caller_by_frame(walker, frame);
        if (may_have_called(walker, inferred.pc, is_method))
            return go_to(walker, inferred);
    }
    /* The stub that checks a method on entry pushes -1, and then makes an ordinary frame. */
    if (!is_method && word_at(walker, register_value(walker, RBP), 8) == UINT64_MAX) {
        struct caller checked = caller_by_frame(
            walker,
            (struct inferred_frame){.cfa_offset = 24, .fp_below_cfa = 24, .is_from_fp = true});
        if (is_java_return(walker, checked.pc))
            return go_to(walker, checked);
    }
    return cut(walker, caller.sp);
}

/* --- The interpreter --- */

/* /proc gives no frame pointer for a blocked thread, and a native method need not have saved it.
 * But that method's own frame is just above, and points to a little above itself. */
static uint64_t find_native_frame(const struct walker *walker)
{
    for (uint64_t fp = walker->sp - BYTECODE_AT; fp < walker->sp + LARGEST_NATIVE_CALL; fp += 8) {
        if (word_at(walker, fp, SENDER_SP_AT) - fp >= LARGEST_NATIVE_CALL ||
            word_at(walker, fp, BYTECODE_AT) || !is_java_return(walker, word_at(walker, fp, 8)))
            continue;
        const struct method *method = method_at(walker, word_at(walker, fp, METHOD_AT));
        if (method && !method->code_size)
            return fp;
    }
    return 0;
}

/* The caller's frame pointer is still in its register, or is back there. */
static enum step_outcome step_frameless(const struct walker *walker, uint64_t pc, uint64_t sp)
{
    show_stub(walker, "[interpreter]");
    if (!is_java_return(walker, pc) || sp < walker->sp)
        return STEP_IS_CUT;
    return go_to(walker, (struct caller){pc, sp, register_value(walker, RBP), sp});
}

/* How many bytes of "pop r13; mov rsp, rbx; jmp r13" have run, with which a method returns after it
 * has left its frame. Negative if the pc is elsewhere. */
static int progress_of_return(const struct walker *walker)
{
    static const char tail[] = "\x41\x5d\x48\x8b\xe3";
    enum { SIZE = sizeof tail - 1 };
    uint8_t code[2 * SIZE];
    const uint8_t *found =
        runtime_read(walker->code->vm.runtime, walker->pc - SIZE, code, sizeof code)
            ? memmem(code, sizeof code, tail, SIZE)
            : NULL;
    return found ? (int)(code + SIZE - found) : -1;
}

static const struct method_entry *entry_at(const struct vm_layout *vm, uint64_t pc)
{
    size_t rank = vec_rank(&vm->entries, start, pc);
    return rank && pc < vm->entries.items[rank - 1].end ? &vm->entries.items[rank - 1] : NULL;
}

/* A frame's bytecode pointer proves its method. The innermost frame has it in r13. */
static bool show_method(const struct walker *walker, uint64_t fp)
{
    const struct method *method = method_at(walker, word_at(walker, fp, METHOD_AT));
    if (!method)
        return false;
    uint64_t index = word_at(walker, fp, BYTECODE_AT) - method->code;
    if (method->code_size && index >= method->code_size)
        return false;
    uint64_t live = register_value(walker, R13) - method->code;
    if (walker->step->is_interrupted && live < method->code_size)
        index = live;
    show(walker, &(uint64_t){method_place(method, &walker->code->vm, (uint32_t)index, false)}, 1);
    return true;
}

static enum step_outcome step_interpreted(const struct walker *walker)
{
    const struct method_entry *entry = entry_at(&walker->code->vm, walker->pc);
    uint64_t top = word_at(walker, walker->sp, 0), r13 = register_value(walker, R13);
    if (walker->step->is_interrupted) {
        if (entry && walker->pc < entry->framed_from)
            return step_frameless(
                walker, is_java_return(walker, top) ? top : register_value(walker, RAX), r13);
        int progress = progress_of_return(walker);
        if (progress >= 0)
            return step_frameless(walker, progress ? r13 : top, register_value(walker, RBX));
    }
    uint64_t fp =
        regs_has(walker->step->regs, RBP) ? register_value(walker, RBP) : find_native_frame(walker);
    struct caller caller = {word_at(walker, fp, 8), fp + 16, word_at(walker, fp, 0),
                            fp > walker->sp ? word_at(walker, fp, SENDER_SP_AT) : r13};
    bool is_unfinished = entry && fp >= walker->sp && fp + BYTECODE_AT < walker->sp;
    if (is_unfinished) {
        show_stub(walker, "[interpreter]");
    } else if (fp < walker->sp || !show_method(walker, fp)) {
        show(walker, &(uint64_t){PLACE_UNKNOWN}, 1);
        /* A frame that is in a call is whole, whatever its method was. */
        if (fp < walker->sp || walker->step->is_interrupted)
            return cut(walker, caller.sp);
    }
    return is_java_return(walker, caller.pc) ? go_to(walker, caller) : cut(walker, caller.sp);
}

/* The stub through which C++ calls Java keeps a frame pointer. */
static enum step_outcome step_call_stub(const struct walker *walker)
{
    show_stub(walker, "[call stub]");
    struct caller caller = caller_by_frame(
        walker, (struct inferred_frame){.cfa_offset = 16, .fp_below_cfa = 16, .is_from_fp = true});
    const struct mapping *mapping = address_space_find(walker->stack->space, caller.pc);
    return mapping && mapping->module->recognised_by ? go_to(walker, caller)
                                                     : cut(walker, caller.sp);
}

enum step_outcome java_frame_step(struct java_code *code, const struct unwound_stack *stack,
                                  struct unwind_step *step)
{
    struct walker walker = {code, stack, step, step->regs->value[RIP], step->regs->value[RSP]};
    moment_set_time(&code->vm.moment, stack->capture);
    moment_catch_up(&code->vm.moment);
    if (is_interpreter(&code->vm, walker.pc))
        return step_interpreted(&walker);
    return walker.pc == code->vm.call_stub_return ? step_call_stub(&walker)
                                                  : step_compiled(&walker);
}
