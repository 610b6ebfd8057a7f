#include "code/unwind/walk.h"

#include "code/unwind/dwarf_expression.h"
#include "code/unwind/trampoline_map.h"

/* The dynamic loader's entry code has no CFI; this much from an entry point counts as the root. */
#define ENTRY_CODE_SIZE 96
#define LARGEST_COPY 65536

static bool evaluate(const struct walk *walk, const struct cfi_rule *rule,
                     const struct cfi_step *step, uint64_t cfa, uint64_t *result)
{
    return dwarf_expression_evaluate(cfi_ops(rule, step), step->op_count, &walk->regs, cfa,
                                     walk->stack, result);
}

bool walk_find_cfa(const struct walk *walk, const struct cfi_rule *rule, uint64_t *cfa)
{
    if (rule->cfa.how == CFI_IS_EXPRESSION)
        return evaluate(walk, rule, &rule->cfa, 0, cfa);
    *cfa = walk->regs.value[rule->cfa.reg] + (uint64_t)(int64_t)rule->cfa.offset;
    return regs_has(&walk->regs, rule->cfa.reg);
}

/* For nearly every frame: it is in a call, and all that it saved lies at offsets from the CFA. */
static void restore_from_offsets(struct walk *walk, const struct cfi_rule *rule, uint64_t cfa)
{
    const struct stack_copy stack = *walk->stack; /* Copies can stay in registers. */
    uint64_t known = walk->regs.known & ~(UINT64_C(1) << walk->arch->pc);
    for (const struct cfi_step *step = rule->steps; step < rule->steps + rule->step_count; step++) {
        uint64_t bit = UINT64_C(1) << step->reg, where = cfa + (uint64_t)(int64_t)step->offset;
        bool is_read = stack_copy_read(&stack, where, &walk->regs.value[step->reg]);
        known = is_read ? known | bit : known & ~bit;
    }
    walk->regs.known = known;
}

static void restore_by_any_steps(struct walk *walk, const struct cfi_rule *rule, uint64_t cfa)
{
    const struct arch *arch = walk->arch;
    struct regs *regs = &walk->regs;
    uint64_t sp = regs->value[arch->sp], values[MAX_REGS], found = 0;
    /* Expressions read this frame's registers, so none changes until all are worked out. */
    for (unsigned i = 0; i < rule->step_count; i++) {
        const struct cfi_step *step = &rule->steps[i];
        uint64_t where = cfa + (uint64_t)(int64_t)step->offset;
        bool ok = step->how == CFI_AT_OFFSET || evaluate(walk, rule, step, cfa, &where);
        if (ok && step->how == CFI_IS_EXPRESSION) {
            values[i] = where;
        } else if (ok && where < sp && walk->interrupted && step->reg != arch->pc) {
            /* In an epilogue the CFI still names the slot of a register that has been popped. */
            values[i] = regs->value[step->reg];
            ok = regs_has(regs, step->reg);
        } else {
            values[i] = 0;
            ok = ok && stack_copy_read(walk->stack, where, &values[i]);
        }
        found |= (uint64_t)ok << i;
    }
    regs_forget(regs, arch->pc);
    for (unsigned i = 0; i < rule->step_count; i++) {
        if (found >> i & 1)
            regs_set(regs, rule->steps[i].reg, values[i]);
        else
            regs_forget(regs, rule->steps[i].reg);
    }
}

bool walk_step_by_rule(struct walk *walk, const struct cfi_rule *rule, uint64_t cfa)
{
    const struct arch *arch = walk->arch;
    struct regs *regs = &walk->regs;
    uint64_t sp = regs->value[arch->sp];
    if (rule->op_count || walk->interrupted)
        restore_by_any_steps(walk, rule, cfa);
    else
        restore_from_offsets(walk, rule, cfa);
    if (!regs_has(regs, arch->return_address))
        return false;
    regs_set(regs, arch->pc, regs->value[arch->return_address] & walk->code_mask);
    regs_set(regs, arch->sp, cfa);
    walk->sp_is_vague = false;
    /* Only a leaf can have no frame, and only a signal can change stacks. */
    return cfa > sp || (cfa == sp && walk->interrupted) || rule->is_signal;
}

static bool is_root(const struct arch *arch, const struct frame *frame, const struct cfi_rule *rule)
{
    if (rule)
        return rule->is_root;
    uint8_t code[CALL_BYTES];
    return (frame->module->entry && frame->address - frame->module->entry < ENTRY_CODE_SIZE) ||
           (arch->is_first_call &&
            module_read_code(frame->module, frame->address + 1 - CALL_BYTES, code, CALL_BYTES) ==
                CALL_BYTES &&
            arch->is_first_call(code));
}

bool frame_is_root(const struct arch *arch, const struct frame *frame)
{
    return is_root(arch, frame, cfi_rule_at(module_cfi(frame->module, arch), frame->address));
}

/* A fibre or a goroutine starts with a return address that its creator made up, and that no call
 * precedes. The frame then gets that address itself, which is in the function that it names. */
static bool take_as_made_up_root(const struct walk *walk, struct frame *frame)
{
    uint8_t code[CALL_BYTES];
    uint64_t pc = frame->address + 1, target;
    if (!walk->is_certain || walk->interrupted || walk->is_trial ||
        module_read_code(frame->module, pc - CALL_BYTES, code, CALL_BYTES) < CALL_BYTES ||
        walk->arch->call_before(code, pc, &target) != CALL_NONE)
        return false;
    frame->address = pc;
    return true;
}

bool walk_stop_at(const struct walk *walk, struct frame *frame, uint64_t cfa)
{
    uint64_t depth = cfa - walk->stack->address;
    frame->cfa = depth > walk->stack->size && depth <= 2 * LARGEST_COPY ? cfa : 0;
    return false;
}

static bool step_with_cfi(struct walk *walk, struct frame *frame, const struct cfi_rule *rule)
{
    const struct arch *arch = walk->arch;
    if (rule->is_dead_end)
        return false;
    if (walk->sp_is_vague && rule->cfa.how == CFI_IS_OFFSET && rule->cfa.reg == arch->sp) {
        uint64_t sp = walk_recover_stack_pointer(walk, frame, rule);
        if (!sp)
            return false;
        regs_set(&walk->regs, arch->sp, sp);
    }
    if (rule->cfa.reg == arch->fp || (rule->cfa.how == CFI_IS_EXPRESSION && !rule->is_signal))
        walk_supply_frame_pointer(walk, frame, rule);
    if (walk->interrupted && !regs_has(&walk->regs, arch->return_address) && !rule->step_count) {
        uint64_t pc = walk_recover_link_register(walk, frame);
        if (pc)
            regs_set(&walk->regs, arch->return_address, pc);
    }
    /* The kernel's return address for a handler is the first byte of the trampoline. */
    if (rule->is_signal && !walk->interrupted)
        frame->address++;
    uint64_t cfa;
    return walk_find_cfa(walk, rule, &cfa) &&
           (walk_step_by_rule(walk, rule, cfa) || walk_stop_at(walk, frame, cfa));
}

enum outcome { GOES_ON, REACHED_ROOT, IS_CUT };

static enum outcome step(struct walk *walk, struct frame *frame, struct regs *signal_regs)
{
    const struct arch *arch = walk->arch;
    const struct cfi_rule *rule = cfi_rule_at(module_cfi(frame->module, arch), frame->address);
    if (is_root(arch, frame, rule))
        return REACHED_ROOT;
    struct regs saved;
    if (!rule && !signal_regs && walk_is_signal_return(walk, frame, &saved))
        signal_regs = &saved;
    if (signal_regs && (!rule || rule->is_signal)) {
        walk->regs = *signal_regs;
        walk->interrupted = true;
        walk->sp_is_vague = false;
        return regs_has(&walk->regs, arch->pc) ? GOES_ON : IS_CUT;
    }
    if (!rule && take_as_made_up_root(walk, frame))
        return REACHED_ROOT;

    bool has_stepped = rule ? step_with_cfi(walk, frame, rule) : walk_step_without_cfi(walk, frame);
    uint64_t pc = walk->regs.value[arch->pc];
    /* Some fibres start with a return address of zero. */
    if (has_stepped && rule && !pc && !walk->is_trial &&
        walk->regs.value[arch->sp] % STACK_ALIGNMENT == 0 && !rule->is_signal)
        return REACHED_ROOT;
    bool is_signal = rule && rule->is_signal;
    const struct mapping *next = walk->mapping;
    if (has_stepped && (pc <= next->start || pc >= next->end))
        next = address_space_find(walk->space, pc - 1) ?: address_space_find(walk->space, pc);
    if (!has_stepped || !next)
        return rule && !is_signal && take_as_made_up_root(walk, frame) ? REACHED_ROOT : IS_CUT;
    walk->mapping = next;
    walk->interrupted = is_signal;
    walk->is_certain = rule;
    return GOES_ON;
}

static enum outcome step_as_guided(struct walk *walk, struct frame_list *frames,
                                   struct regs *signal_regs)
{
    struct unwind_step asked = {frames, &walk->regs, walk->interrupted};
    enum step_outcome outcome = walk->guide.step && !walk->is_trial
                                    ? walk->guide.step(walk->guide.context, &asked)
                                    : STEP_AS_USUAL;
    if (outcome == STEP_AS_USUAL)
        return step(walk, vec_last(frames), signal_regs);
    walk->interrupted = walk->sp_is_vague = false;
    walk->is_certain = true;
    return outcome == STEP_TO_CALLER ? GOES_ON : outcome == STEP_IS_ROOT ? REACHED_ROOT : IS_CUT;
}

bool walk_to_root(struct walk *walk, struct frame_list *frames)
{
    const struct arch *arch = walk->arch;
    for (size_t callee = frames->count; frames->count < MAX_STACK_DEPTH;) {
        struct regs saved;
        bool may_be_signal =
            arch->signal_frame && arch->signal_frame(&walk->regs, walk->stack, &saved);
        uint64_t pc = walk->regs.value[arch->pc] - (!walk->interrupted && !may_be_signal);
        const struct mapping *mapping = walk->mapping;
        if (!mapping || pc < mapping->start || pc >= mapping->end)
            mapping = address_space_find(walk->space, pc);
        if (!mapping)
            return false;
        while (callee < frames->count)
            frames->items[callee++].cfa = walk->regs.value[arch->sp];
        if (walk->space->has_trampolines && (mapping->module->trampolines || walk->interrupted) &&
            trampoline_map_undo(walk->space, &mapping, &pc, &walk->regs.value[arch->sp])) {
            walk->regs.value[arch->pc] = pc;
            walk->interrupted = true;
        }
        walk->mapping = mapping;
        vec_push(frames, (struct frame){mapping->module, pc - mapping->bias, 0});
        enum outcome outcome = step_as_guided(walk, frames, may_be_signal ? &saved : NULL);
        if (outcome != GOES_ON)
            return outcome == REACHED_ROOT;
    }
    return false;
}

/* A signature takes the bits above the kernel's size of addresses, which is 36 to 52 bits and is in
 * no recording. But every address in use fits in that size. */
static uint64_t code_mask_of(const struct arch *arch, const struct address_space *space,
                             uint64_t sp)
{
    if (!arch->signs_return_addresses || !space->count)
        return UINT64_MAX;
    return UINT64_MAX >> __builtin_clzll((vec_last(space)->end - 1) | sp | 1);
}

bool unwind(const struct arch *arch, const struct address_space *space, const struct regs *regs,
            const struct stack_copy *stack, struct frame_list *frames)
{
    return unwind_guided(arch, space, regs, stack, (struct unwind_guide){0}, frames);
}

bool unwind_guided(const struct arch *arch, const struct address_space *space,
                   const struct regs *regs, const struct stack_copy *stack,
                   struct unwind_guide guide, struct frame_list *frames)
{
    struct walk walk = {.arch = arch,
                        .guide = guide,
                        .space = space,
                        .stack = stack,
                        .code_mask = code_mask_of(arch, space, regs->value[arch->sp]),
                        .regs = *regs,
                        .interrupted = true};
    return regs_has(regs, arch->pc) && regs_has(regs, arch->sp) && walk_to_root(&walk, frames);
}
