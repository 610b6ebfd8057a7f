/* A module's call frame information (CFI), as rules for finding the caller's registers. libdw
 * parses the CFI once for each address, and the result is cached. Any thread may use it. */
#pragma once

#include <elfutils/libdw.h>

#include "code/arch/arch.h"
#include "code/elf/fde.h"

enum cfi_how {
    CFI_AT_OFFSET,     /* Saved at CFA + offset. */
    CFI_IS_OFFSET,     /* For the CFA itself: `reg` + offset. */
    CFI_AT_EXPRESSION, /* Saved at the address that the expression gives. */
    CFI_IS_EXPRESSION,
};

struct cfi_step {
    uint8_t reg, how;
    uint16_t op_count;
    int32_t offset; /* For an expression: the index of its first operation. */
};

/* How to get the caller's registers. Those without a step keep their values. */
struct cfi_rule {
    struct cfi_step cfa;
    bool is_root;     /* There is no caller. */
    bool is_signal;   /* The caller was interrupted, so its pc is not a return address. */
    bool loses_fp;    /* Only if it is inferred: the caller's frame pointer was not found. */
    bool is_dead_end; /* Nothing here leads to the caller. */
    uint16_t step_count, op_count;
    struct cfi_step steps[]; /* The expressions' operations follow. */
};

static inline const Dwarf_Op *cfi_ops(const struct cfi_rule *rule, const struct cfi_step *step)
{
    return (const Dwarf_Op *)(const void *)(rule->steps + rule->step_count) + step->offset;
}

struct cfi;
struct module;

/* The module must outlive the result. */
struct cfi *cfi_new(struct module *module, const struct arch *arch);
void cfi_free(struct cfi *cfi);

/* Trimming gives back about cfi_memory() bytes, which are read again as they are needed. It does
 * nothing if another thread is at work there. */
size_t cfi_memory(const struct cfi *cfi);
void cfi_trim(struct cfi *cfi);

/* Whether a rule has been asked for since the last call. */
bool cfi_was_used(struct cfi *cfi);

/* NULL where there is no CFI. The rule lasts as long as `cfi`. */
const struct cfi_rule *cfi_rule_at(struct cfi *cfi, uint64_t address);

/* For code with no CFI: the rule that its instructions imply, or NULL. It restores only the frame
 * pointer, and the caller must check where it leads. `is_in_call` says that `pc` is a return
 * address. */
const struct cfi_rule *cfi_rule_inferred(struct cfi *cfi, uint64_t pc, bool is_in_call);

/* The bounds of the function around `address`, or NULL. */
const struct code_range *cfi_function_at(struct cfi *cfi, uint64_t address);
