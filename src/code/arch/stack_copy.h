/* The top of a thread's stack, as copied at one instant. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct stack_copy {
    uint64_t address;
    const uint8_t *bytes;
    size_t size;
    bool is_32_bit;
};

static inline uint64_t stack_copy_word_size(const struct stack_copy *copy)
{
    return copy->is_32_bit ? 4 : 8;
}

static inline bool stack_copy_read(const struct stack_copy *copy, uint64_t address, uint64_t *word)
{
    uint64_t offset = address - copy->address;
    if (offset >= copy->size || copy->size - offset < stack_copy_word_size(copy))
        return false;
    *word = 0;
    if (copy->is_32_bit)
        memcpy(word, copy->bytes + offset, sizeof(uint32_t));
    else
        memcpy(word, copy->bytes + offset, sizeof *word);
    return true;
}
