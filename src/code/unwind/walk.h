/* What the unwinder's files share. A step replaces the registers with the caller's, and returns
 * false if it cannot. */
#pragma once

#include "code/unwind/unwind.h"

#define STACK_ALIGNMENT 16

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

/* --- unwind.c: the walk, and steps by CFI. --- */

bool walk_to_root(struct walk *walk, struct frame_list *frames);
bool walk_find_cfa(const struct walk *walk, const struct cfi_rule *rule, uint64_t *cfa);
bool walk_step_by_rule(struct walk *walk, const struct cfi_rule *rule, uint64_t cfa);

/* Sets the frame's CFA if only the end of the copy stops the walk, and a larger copy could hold it.
 * Returns false. */
bool walk_stop_at(const struct walk *walk, struct frame *frame, uint64_t cfa);

/* --- without_cfi.c: steps from code that nothing describes. --- */

bool walk_step_without_cfi(struct walk *walk, struct frame *frame);

/* For a C library whose trampoline has no CFI. Gives the interrupted registers. */
bool walk_is_signal_return(const struct walk *walk, struct frame *frame, struct regs *saved);

/* --- lost_registers.c: searches the stack for registers that a capture or a step lacks. --- */

/* What the word above a possible frame record says about it. */
enum evidence { NOT_A_RETURN, CALLED_ANOTHER, MAY_HAVE_CALLED_IT, CALLED_IT };

enum evidence walk_weigh(const struct walk *walk, uint64_t fp, const struct module *callee,
                         const struct code_range *function);

/* `rule` may be NULL. */
void walk_supply_frame_pointer(struct walk *walk, const struct frame *frame,
                               const struct cfi_rule *rule);

/* Each gives 0 if it finds none. */
uint64_t walk_recover_stack_pointer(const struct walk *walk, const struct frame *frame,
                                    const struct cfi_rule *rule);
uint64_t walk_recover_link_register(const struct walk *walk, const struct frame *leaf);
