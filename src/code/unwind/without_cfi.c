#include "code/unwind/walk.h"

#define LARGEST_FRAMELESS_LEAF 4096
#define LARGEST_START_FRAME 128
#define SIGNAL_TRAMPOLINE_SIZE 16

static bool step_by_frame_pointer(struct walk *walk)
{
    const struct arch *arch = walk->arch;
    uint64_t fp = walk->regs.value[arch->fp], caller_fp, pc;
    if (!regs_has(&walk->regs, arch->fp) || fp < walk->regs.value[arch->sp] ||
        !stack_copy_read(walk->stack, fp, &caller_fp) ||
        !stack_copy_read(walk->stack, fp + stack_copy_word_size(walk->stack), &pc) || !pc)
        return false;
    walk->regs.known = 0;
    regs_set(&walk->regs, arch->fp, caller_fp);
    regs_set(&walk->regs, arch->sp, fp + 2 * stack_copy_word_size(walk->stack));
    regs_set(&walk->regs, arch->pc, pc & walk->code_mask);
    walk->sp_is_vague = arch->sets_frame_pointer;
    return true;
}

/* Assembly and start-up code with no CFI often has no frame either, and its return address is still
 * on top of the stack. That word may be stale instead, so it must follow a call to just before
 * here, or else the frame pointer must lead nowhere. */
static bool step_from_frameless_leaf(struct walk *walk, const struct frame *frame)
{
    const struct arch *arch = walk->arch;
    uint64_t sp = walk->regs.value[arch->sp], pc, target;
    if (!walk->interrupted || arch->return_address != arch->pc || frame->module->fd < 0 ||
        !stack_copy_read(walk->stack, sp, &pc))
        return false;
    const struct mapping *caller = address_space_find(walk->space, pc - 1);
    enum call_kind kind =
        caller ? module_call_before(caller->module, arch, pc - caller->bias, &target) : CALL_NONE;
    if (kind == CALL_NONE)
        return false;
    if (kind == CALL_DIRECT && caller->module == frame->module
            ? frame->address - target >= LARGEST_FRAMELESS_LEAF
            : !regs_has(&walk->regs, arch->fp) ||
                  walk_weigh(walk, walk->regs.value[arch->fp], frame->module, NULL) != NOT_A_RETURN)
        return false;
    regs_set(&walk->regs, arch->pc, pc);
    regs_set(&walk->regs, arch->sp, sp + stack_copy_word_size(walk->stack));
    return true;
}

/* Where calls leave the return address in a register, a leaf or a PLT entry keeps it there. In any
 * other function it is saved in the frame record, or is left from a call that the function made
 * itself; so it counts only if it leads into code that has CFI, unlike this. */
static bool step_by_link_register(struct walk *walk)
{
    const struct arch *arch = walk->arch;
    if (!walk->interrupted || arch->return_address == arch->pc ||
        !regs_has(&walk->regs, arch->return_address))
        return false;
    uint64_t pc = walk->regs.value[arch->return_address] & walk->code_mask, saved, target;
    if (regs_has(&walk->regs, arch->fp) &&
        stack_copy_read(walk->stack, walk->regs.value[arch->fp] + 8, &saved) &&
        (saved & walk->code_mask) == pc)
        return false;
    const struct mapping *caller = address_space_find(walk->space, pc - 1);
    if (!caller || !cfi_rule_at(module_cfi(caller->module, arch), pc - 1 - caller->bias) ||
        module_call_before(caller->module, arch, pc - caller->bias, &target) == CALL_NONE)
        return false;
    regs_set(&walk->regs, arch->pc, pc);
    walk->sp_is_vague = true;
    return true;
}

bool walk_is_signal_return(const struct walk *walk, struct frame *frame, struct regs *saved)
{
    const struct arch *arch = walk->arch;
    uint8_t code[SIGNAL_TRAMPOLINE_SIZE];
    if (!arch->signal_return)
        return false;
    uint64_t pc = frame->address + !walk->interrupted;
    size_t size = module_read_code(frame->module, pc, code, sizeof code);
    if (!arch->signal_return(cursor_over(code, size), walk->regs.value[arch->sp], walk->stack,
                             saved))
        return false;
    frame->address = pc;
    return true;
}

/* Whether the word is a handler's return address, or follows a call. */
static bool is_return_address(const struct walk *walk, uint64_t pc, struct frame *caller)
{
    const struct mapping *mapping = address_space_find(walk->space, pc - 1);
    if (!mapping)
        return false;
    *caller = (struct frame){mapping->module, pc - 1 - mapping->bias, 0};
    struct walk above = *walk;
    above.interrupted = false;
    uint64_t target;
    return module_call_before(caller->module, walk->arch, caller->address + 1, &target) !=
               CALL_NONE ||
           walk_is_signal_return(&above, caller, &above.regs);
}

static bool step_by_inference(struct walk *walk, const struct frame *frame)
{
    const struct arch *arch = walk->arch;
    const struct cfi_rule *rule = cfi_rule_inferred(
        module_cfi(frame->module, arch), frame->address + !walk->interrupted, !walk->interrupted);
    struct walk next = *walk;
    uint64_t cfa;
    if (!rule || !walk_find_cfa(&next, rule, &cfa) || !walk_step_by_rule(&next, rule, cfa) ||
        !is_return_address(walk, next.regs.value[arch->pc], &(struct frame){0}))
        return false;
    next.regs.known &=
        UINT64_C(1) << arch->pc | UINT64_C(1) << arch->sp | (uint64_t)!rule->loses_fp << arch->fp;
    *walk = next;
    return true;
}

/* Start code never returns, so nothing can be inferred of it. But if the nearest return address
 * above is the root's, then no frame lies between. */
static bool step_to_root(struct walk *walk)
{
    const struct arch *arch = walk->arch;
    uint64_t sp = walk->regs.value[arch->sp], size = stack_copy_word_size(walk->stack), pc;
    for (uint64_t at = sp; at < sp + LARGEST_START_FRAME && stack_copy_read(walk->stack, at, &pc);
         at += size) {
        struct frame caller;
        if (!is_return_address(walk, pc & walk->code_mask, &caller))
            continue;
        if (!frame_is_root(arch, &caller))
            return false;
        regs_set(&walk->regs, arch->pc, pc & walk->code_mask);
        regs_set(&walk->regs, arch->sp, at + size);
        return true;
    }
    return false;
}

bool walk_step_without_cfi(struct walk *walk, struct frame *frame)
{
    const struct arch *arch = walk->arch;
    if (step_by_inference(walk, frame) || step_from_frameless_leaf(walk, frame) ||
        step_by_link_register(walk) || (frame->module->machine && step_to_root(walk)))
        return true;
    walk_supply_frame_pointer(walk, frame, NULL);
    if (step_by_frame_pointer(walk))
        return true;
    /* The register may hold anything, unless it has led from the frame before to this one. */
    bool is_chained = !walk->is_certain && !walk->interrupted && regs_has(&walk->regs, arch->fp);
    return is_chained && walk_stop_at(walk, frame, walk->regs.value[arch->fp] + 16);
}
