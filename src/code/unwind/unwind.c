#include "code/unwind/unwind.h"

#include "code/unwind/dwarf_expression.h"
#include "code/unwind/trampoline_map.h"

/* The dynamic loader's entry code has no CFI; this much from an entry point counts as the root. */
#define ENTRY_CODE_SIZE 96
#define PROLOGUE_SIZE 96
#define LONGEST_PROLOGUE 1024
#define STACK_ALIGNMENT 16
#define LARGEST_FRAMELESS_LEAF 4096
#define LARGEST_START_FRAME 128
#define LARGEST_WRAPPER_FRAME 256
#define LARGEST_WRAPPER 4096
#define LARGEST_COPY 65536
#define SIGNAL_TRAMPOLINE_SIZE 16

struct walk {
    const struct arch *arch;
    const struct address_space *space;
    const struct mapping *mapping; /* The last frame's; or NULL. */
    const struct stack_copy *stack;
    struct unwind_guide guide;
    uint64_t code_mask; /* The bits of a return address that are an address. */
    struct regs regs;
    bool interrupted; /* The pc is where the thread stood, not a return address. */
    bool sp_is_vague; /* The frame may start higher up than the stack pointer says. */
    bool is_certain;  /* CFI gave the pc. */
    bool is_trial;    /* It only tests a guess at the frame pointer. */
};

static bool walk_to_root(struct walk *walk, struct frame_list *frames);

static bool evaluate(const struct walk *walk, const struct cfi_rule *rule,
                     const struct cfi_step *step, uint64_t cfa, uint64_t *result)
{
    return dwarf_expression_evaluate(cfi_ops(rule, step), step->op_count, &walk->regs, cfa,
                                     walk->stack, result);
}

static bool find_cfa(const struct walk *walk, const struct cfi_rule *rule, uint64_t *cfa)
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

static bool step_by_rule(struct walk *walk, const struct cfi_rule *rule, uint64_t cfa)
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

/* What the word above a possible frame record says about it. */
enum evidence { NOT_A_RETURN, CALLED_ANOTHER, MAY_HAVE_CALLED_IT, CALLED_IT };

static enum evidence weigh(const struct walk *walk, uint64_t fp, const struct module *callee,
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
                  weigh(walk, walk->regs.value[arch->fp], frame->module, NULL) != NOT_A_RETURN)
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
    if (rule && weigh(walk, first, frame->module, function) >= MAY_HAVE_CALLED_IT)
        return first;
    for (uint64_t fp = first; function && fp < end; fp += 8)
        if (weigh(walk, fp, frame->module, function) == CALLED_IT)
            return fp;
    for (uint64_t fp = first; fp < end; fp += 8)
        if (weigh(walk, fp, frame->module, function) != NOT_A_RETURN &&
            trial_reaches_root(walk, walk->arch->fp, fp))
            return fp;
    return 0;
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
 * searched for. Gives 0 if it is not found. */
static uint64_t recover_stack_pointer(const struct walk *walk, const struct frame *frame,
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
        enum evidence evidence = weigh(walk, sp + (uint64_t)return_at - 8, frame->module, function);
        if (evidence == CALLED_IT)
            return sp;
        if (evidence != NOT_A_RETURN && (walk->is_trial || trial_reaches_root(walk, arch->sp, sp)))
            return sp;
    }
    return 0;
}

/* A leaf on aarch64 has its return address only in x30, which /proc does not give. But its caller
 * has saved its own, after a call that names the caller. That function must call the leaf, and its
 * CFI there must put the saved address just where it was found. Gives 0 if there is none such. */
static uint64_t recover_link_register(const struct walk *walk, const struct frame *leaf)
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

/* For a C library whose trampoline has no CFI. */
static bool is_signal_return(const struct walk *walk, struct frame *frame, struct regs *saved)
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
           is_signal_return(&above, caller, &above.regs);
}

static bool step_by_inference(struct walk *walk, const struct frame *frame)
{
    const struct arch *arch = walk->arch;
    const struct cfi_rule *rule = cfi_rule_inferred(
        module_cfi(frame->module, arch), frame->address + !walk->interrupted, !walk->interrupted);
    struct walk next = *walk;
    uint64_t cfa;
    if (!rule || !find_cfa(&next, rule, &cfa) || !step_by_rule(&next, rule, cfa) ||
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

static void supply_frame_pointer(struct walk *walk, const struct frame *frame,
                                 const struct cfi_rule *rule)
{
    uint64_t fp = regs_has(&walk->regs, walk->arch->fp) || walk->is_trial
                      ? 0
                      : recover_frame_pointer(walk, frame, rule);
    if (fp)
        regs_set(&walk->regs, walk->arch->fp, fp);
}

/* Sets the frame's CFA if only the end of the copy stops the walk, and a larger copy could hold it.
 */
static bool stop_at(const struct walk *walk, struct frame *frame, uint64_t cfa)
{
    uint64_t depth = cfa - walk->stack->address;
    frame->cfa = depth > walk->stack->size && depth <= 2 * LARGEST_COPY ? cfa : 0;
    return false;
}

static bool step_without_cfi(struct walk *walk, struct frame *frame)
{
    const struct arch *arch = walk->arch;
    if (step_by_inference(walk, frame) || step_from_frameless_leaf(walk, frame) ||
        step_by_link_register(walk) || (frame->module->machine && step_to_root(walk)))
        return true;
    supply_frame_pointer(walk, frame, NULL);
    if (step_by_frame_pointer(walk))
        return true;
    /* The register may hold anything, unless it has led from the frame before to this one. */
    bool is_chained = !walk->is_certain && !walk->interrupted && regs_has(&walk->regs, arch->fp);
    return is_chained && stop_at(walk, frame, walk->regs.value[arch->fp] + 16);
}

static bool step_with_cfi(struct walk *walk, struct frame *frame, const struct cfi_rule *rule)
{
    const struct arch *arch = walk->arch;
    if (rule->is_dead_end)
        return false;
    if (walk->sp_is_vague && rule->cfa.how == CFI_IS_OFFSET && rule->cfa.reg == arch->sp) {
        uint64_t sp = recover_stack_pointer(walk, frame, rule);
        if (!sp)
            return false;
        regs_set(&walk->regs, arch->sp, sp);
    }
    if (rule->cfa.reg == arch->fp || (rule->cfa.how == CFI_IS_EXPRESSION && !rule->is_signal))
        supply_frame_pointer(walk, frame, rule);
    if (walk->interrupted && !regs_has(&walk->regs, arch->return_address) && !rule->step_count) {
        uint64_t pc = recover_link_register(walk, frame);
        if (pc)
            regs_set(&walk->regs, arch->return_address, pc);
    }
    /* The kernel's return address for a handler is the first byte of the trampoline. */
    if (rule->is_signal && !walk->interrupted)
        frame->address++;
    uint64_t cfa;
    return find_cfa(walk, rule, &cfa) &&
           (step_by_rule(walk, rule, cfa) || stop_at(walk, frame, cfa));
}

enum outcome { GOES_ON, REACHED_ROOT, IS_CUT };

static enum outcome step(struct walk *walk, struct frame *frame, struct regs *signal_regs)
{
    const struct arch *arch = walk->arch;
    const struct cfi_rule *rule = cfi_rule_at(module_cfi(frame->module, arch), frame->address);
    if (is_root(arch, frame, rule))
        return REACHED_ROOT;
    struct regs saved;
    if (!rule && !signal_regs && is_signal_return(walk, frame, &saved))
        signal_regs = &saved;
    if (signal_regs && (!rule || rule->is_signal)) {
        walk->regs = *signal_regs;
        walk->interrupted = true;
        walk->sp_is_vague = false;
        return regs_has(&walk->regs, arch->pc) ? GOES_ON : IS_CUT;
    }
    if (!rule && take_as_made_up_root(walk, frame))
        return REACHED_ROOT;

    bool has_stepped = rule ? step_with_cfi(walk, frame, rule) : step_without_cfi(walk, frame);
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

static bool walk_to_root(struct walk *walk, struct frame_list *frames)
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
