/* All of a module's instructions, and what is known about each. The patcher's steps work on it in
 * turn: listing.c decodes, entrances.c finds every way into the code, bodies.c tells functions from
 * their fragments, doors.c chooses what to move, and trampolines.c writes the result. */
#pragma once

#include "source/calls/functions.h"

enum flow {
    FLOW_ON,
    FLOW_NOP,
    FLOW_FIXED, /* It goes on too, but must run where it is: a system call, a `loop`. */
    FLOW_BRANCH,
    FLOW_CALL,
    FLOW_INDIRECT_CALL,

    /* The next instruction does not follow from these. */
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
    MARK_TARGET = 1 << 0,       /* Of a direct jump. */
    MARK_SHORT_TARGET = 1 << 1, /* Of one that cannot reach a trampoline. */
    MARK_PINNED = 1 << 2,       /* Reached in a way that cannot be redirected. */
    MARK_LABEL = 1 << 3,        /* A table or a pointer leads here. */
    MARK_DEAD = 1 << 4,         /* Padding that nothing reaches. */
    MARK_ENTRY = 1 << 5,
    MARK_EXIT = 1 << 6,
    MARK_LANDING = 1 << 7, /* An exception or a longjmp arrives here. */
    MARK_MOVED = 1 << 8,   /* It runs in a trampoline. */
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
struct piece {
    uint32_t start, end;
    struct instruction *first, *limit;
    const char *symbol;
    enum trace_verdict verdict;
    bool is_called, is_jumped_to, is_branched_to; /* At its start. A pointer counts as a call. */
    bool is_fragment;
    struct piece *head; /* The piece that stands for all that jump into one another. */
    struct piece *next; /* From the head, through the rest of those. */
};

#define each_instruction(at, body)                                       \
    for (const struct piece *piece = (body); piece; piece = piece->next) \
        for (struct instruction *at = piece->first; at < piece->limit; at++)

struct section {
    uint32_t address;
    struct cursor bytes;
    GElf_Shdr header;
    bool is_code; /* The PLT is not. */
};

struct listing {
    struct module *module;
    Elf *elf;
    bool is_position_dependent;
    VEC(struct section) sections; /* Those that are loaded, by address. */
    VEC(struct piece) pieces;     /* By address, and never overlapping. */

    /* By address. A FLOW_STOP of no size comes before and after each section. */
    VEC(struct instruction) instructions;
    uint32_t low, high; /* The addresses of the code. */
    uint32_t *index;    /* The first instruction in or after each 16 bytes of that. */
};

void listing_read(struct listing *listing, struct module *module, Elf *elf);
void listing_free(struct listing *listing);

/* From the address to the end of its section; empty if it is in none. */
struct cursor listing_bytes(const struct listing *listing, uint64_t address);

/* The instruction that starts at the address, or NULL. */
struct instruction *listing_at(const struct listing *listing, uint64_t address);

/* The piece around the address, or NULL. */
struct piece *listing_piece(const struct listing *listing, uint64_t address);

static inline uint32_t instruction_end(const struct instruction *instruction)
{
    return instruction->address + instruction->size;
}

static inline bool goes_on(const struct instruction *instruction)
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

/* The first reason stands. */
static inline void piece_reject(struct piece *piece, enum trace_verdict verdict)
{
    if (piece && piece->verdict == VERDICT_TRACED)
        piece->verdict = verdict;
}
