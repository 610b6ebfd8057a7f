/* The top of a thread's stack, as copied at one instant. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct stack_copy {
    uint64_t address;
    const uint8_t *bytes;
    size_t size;
};

static inline bool stack_copy_read(const struct stack_copy *copy, uint64_t address, uint64_t *word)
{
    uint64_t offset = address - copy->address;
    if (offset >= copy->size || copy->size - offset < sizeof *word)
        return false;
    memcpy(word, copy->bytes + offset, sizeof *word);
    return true;
}
