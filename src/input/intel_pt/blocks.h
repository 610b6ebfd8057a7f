/* Code as a graph of blocks that each end in one branch. An instruction is decoded once, and after
 * that, following a branch is following a pointer. One cache is for one thread. */
#pragma once

#include <intel-pt.h>

#include "base/map.h"
#include "input/intel_pt/code_map.h"

enum block_end {
    BLOCK_CONDITIONAL,
    BLOCK_RETURN,
    BLOCK_CALL,
    BLOCK_JUMP,
    BLOCK_GOES_ON, /* It is long, or the next instruction cannot be read. */
    BLOCK_INDIRECT_CALL,
    BLOCK_INDIRECT_JUMP,
    BLOCK_FAR, /* A system call, a trap, or a far call or jump. */
    BLOCK_FAR_RETURN,
    BLOCK_MISSING, /* Its first instruction is in no file that we have. */
    BLOCK_INVALID, /* Or is no instruction. */
};

/* The blocks of one space in one of the CPU's modes. */
struct block_set {
    const struct code_space *space;
    enum pt_exec_mode mode;
    struct map by_address;
};

struct code_block {
    struct code_block *after; /* At `end`. NULL until it is needed. */
    struct code_block *taken; /* Likewise at `target`; or where an indirect branch last led. */
    uint16_t instructions;
    uint8_t ending;
    uint32_t number; /* Of its place; 0 until it is needed. */
    struct place place;
    uint64_t end, target;
    struct block_set *set;
};

/* Set `code`, and leave the rest zero. */
struct block_cache {
    struct code_map *code;
    struct map sets;
    size_t count;
};

/* Leaves an empty cache. */
void block_cache_clear(struct block_cache *cache);

struct block_set *block_cache_set(struct block_cache *cache, const struct code_space *space,
                                  enum pt_exec_mode mode);

struct code_block *block_cache_add(struct block_cache *cache, struct block_set *set,
                                   uint64_t address);

/* Never NULL. */
static inline struct code_block *block_at(struct block_cache *cache, struct block_set *set,
                                          uint64_t address)
{
    return map_pointer(&set->by_address, address) ?: block_cache_add(cache, set, address);
}

static inline uint32_t block_number(struct block_cache *cache, struct code_block *block)
{
    return block->number ?: (block->number = code_map_number(cache->code, &block->place));
}

/* How many of the block's instructions come before `address`; or -1 if none of them is there. */
int block_count_before(struct block_cache *cache, const struct code_block *block, uint64_t address);
