#include "code/unwind/walk.h"

#define PROLOGUE_SIZE 96
#define LONGEST_PROLOGUE 1024
#define LARGEST_WRAPPER_FRAME 256
#define LARGEST_WRAPPER 4096

enum evidence walk_weigh(const struct walk *walk, uint64_t fp, const struct module *callee,
                         const struct code_range *function)
{
    uint64_t pc, target;
    if (!stack_copy_read(walk->stack, fp + stack_copy_word_size(walk->stack), &pc))
        return NOT_A_RETURN;
    pc &= walk->code_mask;
    const struct mapping *caller = address_space_find(walk->space, pc - 1);
    if (!caller)
        return NOT_A_RETURN;
    if (caller->module->fd < 0)
        return CALLED_ANOTHER; /* Generated code, which cannot be checked. */
    const struct cfi_rule *rule =
        cfi_rule_at(module_cfi(caller->module, walk->arch), pc - 1 - caller->bias);
    if (rule && rule->is_signal)
        return MAY_HAVE_CALLED_IT; /* No call precedes a handler's return address. */
    enum call_kind kind =
        module_call_before(caller->module, walk->arch, pc - caller->bias, &target);
    if (kind == CALL_NONE)
        return NOT_A_RETURN;
    if (kind == CALL_INDIRECT || caller->module != callee)
        return MAY_HAVE_CALLED_IT;
    return function && target == function->start ? CALLED_IT : CALLED_ANOTHER;
}

/* Where the prologue would have left the frame pointer, if the frame has not grown since. */
static uint64_t frame_pointer_by_prologue(const struct walk *walk, const struct module *module,
                                          const struct code_range *function,
                                          const struct cfi_rule *rule)
{
    uint64_t sp = walk->regs.value[walk->arch->sp];
    if (!function || !rule)
        return sp;
    uint8_t code[PROLOGUE_SIZE];
    size_t size = module_read_code(module, function->start, code, MIN(sizeof code, function->size));
    int64_t pushed = 0;
    for (unsigned i = 0; i < rule->step_count; i++)
        if (rule->steps[i].how == CFI_AT_OFFSET)
            pushed = MAX(pushed, -(int64_t)rule->steps[i].offset - rule->cfa.offset);
    uint64_t fp = sp + (uint64_t)pushed;
    if (walk->arch->locals_size)
        fp += walk->arch->locals_size(cursor_over(code, size));
    return fp % 8 ? sp : fp;
}

static bool trial_reaches_root(const struct walk *walk, unsigned reg, uint64_t value)
{
    struct walk trial = *walk;
    struct frame_list frames = {0};
    trial.is_trial = true;
    trial.sp_is_vague &= reg != walk->arch->sp;
    regs_set(&trial.regs, reg, value);
    bool complete = walk_to_root(&trial, &frames);
    vec_free(&frames);
    return complete;
}

/* /proc gives a blocked thread's sp and pc but not its frame pointer. A frame's locals are full of
 * stale frame records from earlier calls, so the search starts above them, where the prologue
 * points, and prefers a return address that follows a call to this very function. */
static uint64_t recover_frame_pointer(const struct walk *walk, const struct frame *frame,
                                      const struct cfi_rule *rule)
{
    const struct code_range *function =
        cfi_function_at(module_cfi(frame->module, walk->arch), frame->address);
    uint64_t first = frame_pointer_by_prologue(walk, frame->module, function, rule);
    uint64_t end = walk->stack->address + walk->stack->size;
    if (rule && walk_weigh(walk, first, frame->module, function) >= MAY_HAVE_CALLED_IT)
        return first;
    for (uint64_t fp = first; function && fp < end; fp += 8)
        if (walk_weigh(walk, fp, frame->module, function) == CALLED_IT)
            return fp;
    for (uint64_t fp = first; fp < end; fp += 8)
        if (walk_weigh(walk, fp, frame->module, function) != NOT_A_RETURN &&
            trial_reaches_root(walk, walk->arch->fp, fp))
            return fp;
    return 0;
}

void walk_supply_frame_pointer(struct walk *walk, const struct frame *frame,
                               const struct cfi_rule *rule)
{
    uint64_t fp = regs_has(&walk->regs, walk->arch->fp) || walk->is_trial
                      ? 0
                      : recover_frame_pointer(walk, frame, rule);
    if (fp)
        regs_set(&walk->regs, walk->arch->fp, fp);
}

/* How far above the stack pointer the rule has a register saved, or -1. */
static int64_t saved_at(const struct cfi_rule *rule, unsigned reg)
{
    for (unsigned i = 0; i < rule->step_count; i++)
        if (rule->steps[i].reg == reg && rule->steps[i].how == CFI_AT_OFFSET)
            return (int64_t)rule->cfa.offset + rule->steps[i].offset;
    return -1;
}

static bool has_frame_record(const struct arch *arch, const struct frame *frame,
                             const struct code_range *function)
{
    uint8_t code[LONGEST_PROLOGUE];
    size_t size = module_read_code(frame->module, function->start, code,
                                   MIN(sizeof code, frame->address - function->start));
    return arch->sets_frame_pointer(cursor_over(code, size));
}

/* On aarch64 a function's locals lie above its frame record, so code with no CFI hides where its
 * caller's frame starts. The caller's own frame record tells; failing that, its return address is
 * searched for. */
uint64_t walk_recover_stack_pointer(const struct walk *walk, const struct frame *frame,
                                    const struct cfi_rule *rule)
{
    const struct arch *arch = walk->arch;
    const struct code_range *function =
        cfi_function_at(module_cfi(frame->module, arch), frame->address);
    int64_t fp_at = saved_at(rule, arch->fp), return_at = saved_at(rule, arch->return_address);
    uint64_t lowest = walk->regs.value[arch->sp];
    if (function && fp_at >= 0 && regs_has(&walk->regs, arch->fp) &&
        walk->regs.value[arch->fp] >= lowest + (uint64_t)fp_at &&
        has_frame_record(arch, frame, function))
        return walk->regs.value[arch->fp] - (uint64_t)fp_at;
    for (uint64_t sp = lowest; return_at >= 0 && sp - walk->stack->address < walk->stack->size;
         sp += STACK_ALIGNMENT) {
        enum evidence evidence =
            walk_weigh(walk, sp + (uint64_t)return_at - 8, frame->module, function);
        if (evidence == CALLED_IT)
            return sp;
        if (evidence != NOT_A_RETURN && (walk->is_trial || trial_reaches_root(walk, arch->sp, sp)))
            return sp;
    }
    return 0;
}

/* A leaf on aarch64 has its return address only in x30, which /proc does not give. But its caller
 * has saved its own, after a call that names the caller. That function must call the leaf, and its
 * CFI there must put the saved address just where it was found. */
uint64_t walk_recover_link_register(const struct walk *walk, const struct frame *leaf)
{
    const struct arch *arch = walk->arch;
    struct cfi *cfi = module_cfi(leaf->module, arch);
    const struct code_range *own = cfi_function_at(cfi, leaf->address);
    for (int64_t offset = 0; own && offset < LARGEST_WRAPPER_FRAME; offset += 8) {
        uint64_t pc, start, target;
        if (!stack_copy_read(walk->stack, walk->regs.value[arch->sp] + (uint64_t)offset, &pc))
            break;
        pc &= walk->code_mask;
        const struct mapping *above = address_space_find(walk->space, pc - 1);
        if (!above || above->module != leaf->module ||
            module_call_before(leaf->module, arch, pc - above->bias, &start) != CALL_DIRECT)
            continue;
        const struct code_range *caller = cfi_function_at(cfi, start);
        uint8_t code[LARGEST_WRAPPER];
        size_t size =
            caller ? module_read_code(leaf->module, start, code, MIN(sizeof code, caller->size))
                   : 0;
        for (size_t end = CALL_BYTES; end <= size; end += 4) {
            if (arch->call_before(code + end - CALL_BYTES, start + end, &target) != CALL_DIRECT ||
                target != own->start)
                continue;
            const struct cfi_rule *rule = cfi_rule_at(cfi, start + end - 1);
            if (rule && rule->cfa.reg == arch->sp && saved_at(rule, arch->return_address) == offset)
                return start + end + above->bias;
        }
    }
    return 0;
}
