/* A module's machine code, decoded, with what the patcher has learnt about each instruction.
 *
 * The patcher's steps work on it in turn:
 *   1. disassembly.c decodes the code, and divides it into regions by its symbols and FDEs.
 *   2. branch_targets.c finds every instruction that control can jump to.
 *   3. function_bounds.c joins regions into functions, and marks their entries and exits.
 *   4. detours.c chooses the instructions that move to trampolines, and where to jump to those.
 *   5. trampolines.c writes the trampolines and the patches.
 *
 * Nothing here fails: a function that is not understood gets a verdict, and is left alone. */
#pragma once

#include "source/calls/functions.h"

/* Where control goes after an instruction. */
enum flow {
    FLOW_NEXT,
    FLOW_NOP,
    FLOW_FIXED, /* It falls through too, but cannot move: a system call, a `loop`. */
    FLOW_BRANCH,
    FLOW_CALL,
    FLOW_INDIRECT_CALL,

    /* These never fall through to the next instruction. */
    FLOW_JUMP,
    FLOW_INDIRECT_JUMP,
    FLOW_RETURN,
    FLOW_STOP,
};

/* What an instruction is, as far as the later steps care. */
enum shape {
    SHAPE_OTHER,
    SHAPE_ADDRESS,  /* `target` is an address that it only computes. */
    SHAPE_CONSTANT, /* `target` is a constant that may be an address. */
    SHAPE_ADD,      /* Of one register to another, as a switch does to its table's entry. */
    SHAPE_ENDBR,
    SHAPE_TRAP,       /* int3, which also serves as padding. */
    SHAPE_REGISTER,   /* An indirect jump through one. */
    SHAPE_TABLE,      /* An indirect jump through a table that has no base register. */
    SHAPE_USES_STACK, /* An indirect call whose operand depends on the stack pointer. */
};

enum mark {
    MARK_TARGET = 1 << 0,       /* A direct jump leads here. */
    MARK_SHORT_TARGET = 1 << 1, /* One with an 8-bit displacement does. */
    MARK_PINNED = 1 << 2,       /* Reached in a way that cannot be redirected. */
    MARK_LABEL = 1 << 3,        /* A table or a pointer leads here. */
    MARK_DEAD = 1 << 4,         /* Padding that nothing reaches. */
    MARK_ENTRY = 1 << 5,
    MARK_EXIT = 1 << 6,
    MARK_LANDING_PAD = 1 << 7, /* An exception or a longjmp arrives here. */
    MARK_MOVED = 1 << 8,       /* It runs in a trampoline. */
};

struct instruction {
    uint32_t address;
    uint32_t target; /* What its displacement leads to. */
    uint8_t size;
    uint8_t relative_at; /* Where in it that displacement is, or 0. */
    uint8_t modrm_at;
    uint8_t flow, shape;
    uint16_t marks;
};

/* What one symbol or FDE covers: a function, or a fragment that the compiler has split off. */
struct region {
    uint32_t start, end;
    struct instruction *first, *limit;
    const char *symbol;
    enum trace_verdict verdict;
    bool is_called, is_jumped_to, is_branched_to; /* At its start. A pointer counts as a call. */
    bool is_fragment;
    struct region *head; /* The region that stands for the function that this is part of. */
    struct region *next; /* Links the function's regions, starting at its head. */
};

/* Visits all the regions of a function. Within the loop, `region` is the one that holds `at`. */
#define each_instruction(at, head)                                            \
    for (const struct region *region = (head); region; region = region->next) \
        for (struct instruction *at = region->first; at < region->limit; at++)

struct section {
    uint32_t address;
    struct cursor bytes;
    GElf_Shdr header;
    bool is_code; /* Executable, and not the PLT. */
};

struct disassembly {
    struct module *module;
    Elf *elf;
    bool is_position_dependent;
    VEC(struct section) sections; /* Those that are loaded, by address. */
    VEC(struct region) regions;   /* By address, and never overlapping. */

    /* By address. A FLOW_STOP of no size comes before and after each section. */
    VEC(struct instruction) instructions;
    uint32_t low, high; /* The addresses of the code. */
    uint32_t *index;    /* The first instruction in or after each 16 bytes of that. */
};

/* The module and `elf` must outlive the result. */
void disassembly_read(struct disassembly *disassembly, struct module *module, Elf *elf);
void disassembly_free(struct disassembly *disassembly);

/* From the address to the end of its section; empty if it is in none. */
struct cursor disassembly_bytes(const struct disassembly *disassembly, uint64_t address);

/* The instruction that starts at the address, or NULL. */
struct instruction *disassembly_at(const struct disassembly *disassembly, uint64_t address);

/* The region around the address, or NULL. */
struct region *disassembly_region(const struct disassembly *disassembly, uint64_t address);

static inline uint32_t instruction_end(const struct instruction *instruction)
{
    return instruction->address + instruction->size;
}

static inline bool falls_through(const struct instruction *instruction)
{
    return instruction->flow < FLOW_JUMP;
}

static inline bool is_call(const struct instruction *instruction)
{
    return instruction->flow == FLOW_CALL || instruction->flow == FLOW_INDIRECT_CALL;
}

static inline bool is_direct_jump(const struct instruction *instruction)
{
    return instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH;
}

static inline bool is_short_jump(const struct instruction *instruction)
{
    return is_direct_jump(instruction) && instruction->size - instruction->relative_at == 1;
}

/* Leaves the region untraced. Only the first reason is kept. Accepts NULL. */
static inline void region_reject(struct region *region, enum trace_verdict verdict)
{
    if (region && region->verdict == VERDICT_TRACED)
        region->verdict = verdict;
}
