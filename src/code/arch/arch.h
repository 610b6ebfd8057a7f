/* All that unwinding and naming need to know about a processor. Registers have DWARF's numbers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/cursor.h"
#include "code/arch/stack_copy.h"

#define MAX_REGS 33

struct regs {
    uint64_t value[MAX_REGS];
    uint64_t known; /* One bit for each. */
};

static inline bool regs_has(const struct regs *regs, uint64_t reg)
{
    return reg < MAX_REGS && regs->known >> reg & 1;
}

static inline void regs_set(struct regs *regs, unsigned reg, uint64_t value)
{
    regs->value[reg] = value;
    regs->known |= UINT64_C(1) << reg;
}

static inline void regs_forget(struct regs *regs, unsigned reg)
{
    regs->known &= ~(UINT64_C(1) << reg);
}

enum call_kind { CALL_NONE, CALL_DIRECT, CALL_INDIRECT };

/* How many bytes before a return address `call_before` looks at. */
#define CALL_BYTES 8

struct named_reg {
    const char *name;
    uint8_t reg;
};

/* Reads up to `size` bytes of code, and returns how many. */
struct code_reader {
    size_t (*read)(const void *context, uint64_t address, void *bytes, size_t size);
    const void *context;
};

/* A frame's layout, as the function's own code shows it. The return address is just below the CFA.
 */
struct inferred_frame {
    int32_t cfa_offset;   /* From the stack pointer, or the frame pointer. Never 0. */
    int16_t fp_below_cfa; /* Where the caller's frame pointer is saved; or 0. */
    bool is_from_fp;
    bool keeps_fp; /* The register still holds the caller's. */
};

struct arch {
    uint16_t elf_machine;
    bool is_32_bit;
    const struct arch *narrow; /* For the 32-bit programs that it also runs; or NULL. */
    uint8_t sp, fp, pc, return_address;
    bool signs_return_addresses; /* In the bits above the address. */

    uint64_t perf_regs;          /* For perf_event_attr.sample_regs_user. */
    const int8_t *perf_to_dwarf; /* By bit number, MAX_REGS of them; -1 for none. */

    /* The registers that carry a function's first arguments; the list ends with a NULL name. */
    const struct named_reg *arguments;

    /* Whether a call ends at `return_address`. A direct one also gives its target. */
    enum call_kind (*call_before)(const uint8_t code[CALL_BYTES], uint64_t return_address,
                                  uint64_t *target);

    /* Where the code at `address` would go if it were a direct jump, or 0. */
    uint64_t (*jump_target)(struct cursor code, uint64_t address);

    /* How far below its saved registers a function's prologue puts the stack pointer. NULL if that
     * is not worked out, and the stack is scanned instead. */
    uint64_t (*locals_size)(struct cursor prologue);

    /* Follows code with no CFI from `pc` to a return. `is_in_call` says that `pc` is a return
     * address. This and the next three may be NULL. */
    bool (*infer_frame)(struct code_reader reader, uint64_t pc, bool is_in_call,
                        struct inferred_frame *frame);

    /* Where control stops flowing on in the function that this code begins with. */
    uint64_t (*function_size)(struct cursor code);

    /* Whether the call that ends here is marked as the ABI marks a thread's first: the frame
     * pointer is cleared just before it. */
    bool (*is_first_call)(const uint8_t code[CALL_BYTES]);

    /* If this code is the trampoline that a signal handler returns to, gives the registers that the
     * kernel saved at `sp`. */
    bool (*signal_return)(struct cursor code, uint64_t sp, const struct stack_copy *stack,
                          struct regs *interrupted);

    /* The GOT slot that the PLT entry at `address` jumps through, or 0. */
    uint64_t (*plt_slot)(struct cursor entry, uint64_t address);

    /* The size of that entry. NULL if entries are as large as their section says. */
    uint64_t (*plt_entry_size)(struct cursor entry);

    /* Whether this code points the frame pointer at its own frame record. NULL if a frame record is
     * always at the top of its frame, and so gives the caller's stack pointer. */
    bool (*sets_frame_pointer)(struct cursor prologue);

    /* If the kernel's signal frame is on top of the stack, gives the registers saved there. NULL if
     * the trampoline's CFI does that. */
    bool (*signal_frame)(const struct regs *regs, const struct stack_copy *stack,
                         struct regs *interrupted);
};

extern const struct arch arch_x86_64, arch_aarch64;

#if defined(__x86_64__)
#define ARCH_NATIVE (&arch_x86_64)
#elif defined(__aarch64__)
#define ARCH_NATIVE (&arch_aarch64)
#else
#error "Rearview runs on x86-64 and aarch64"
#endif
