/* What a recorder makes for the call tracer to apply to one module: a memfd that holds the
 * trampolines, the bytes to overwrite, and the way back from each trampoline to the code that it
 * stands for. The program maps all of it within reach of the module. Both come from one build, so
 * this layout is no promise.
 *
 * Addresses are as the module's file counts, and offsets count from the plan's start. Code is
 * written as if the plan lay at address 0. How far it lies from there is called the shift. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define PLAN_MEMFD_NAME "rearview-calls"
#define PLAN_MAGIC UINT64_C(0x314e414c50565252) /* "RRVPLAN1" */

/* Leaves a 32-bit displacement room to span the module and its plan. */
#define PLAN_MAX_ADDRESS (UINT32_C(1) << 30)

/* A trampoline steps over the red zone, pushes a word that says what happened, and calls a hook.
 * The hook changes no register or flag, and pops all this as it returns. */
#define HOOK_RED_ZONE 128
#define HOOK_FRAME (HOOK_RED_ZONE + 8)

enum plan_hook {
    HOOK_PLAIN, /* An entry or an exit. */
    HOOK_OTHER,
    HOOK_COUNT
};

struct plan_table {
    uint32_t offset, count;
};

struct plan_header {
    uint64_t magic;
    uint64_t hooks[HOOK_COUNT];              /* The program fills these in. */
    int64_t file_size, file_time, file_nsec; /* Tell the module's file from others. */
    uint32_t size;
    uint32_t low, high; /* The addresses that the module takes. */

    struct plan_table segments; /* struct plan_segment */
    struct plan_table patches;  /* struct plan_patch */
    struct plan_table fixups;   /* Offsets of displacements to subtract the shift from. */
    struct plan_table origins;  /* struct plan_origin, by offset. */
    struct plan_table islands; /* The same by address, for jumps put in the module's spare bytes. */
    struct plan_table instrumented; /* struct plan_function: a hash table, with linear probing. */
};

/* An executable one. */
struct plan_segment {
    uint32_t address, size;
};

#define PATCH_MAX_SIZE 5

struct plan_patch {
    uint32_t address;
    uint8_t size;
    uint8_t is_shifted; /* The shift is added to its last four bytes. */
    uint8_t before[PATCH_MAX_SIZE], after[PATCH_MAX_SIZE];
};

/* From `at` to the next, a thread is where it would be at `address`, with `pushed` more bytes on
 * its stack. */
struct plan_origin {
    uint32_t at, address, pushed;
};

/* A function that calls the hooks itself, because it was built with -finstrument-functions. */
struct plan_function {
    uint32_t address; /* 0 in a free slot. */
    uint32_t id;
    uint32_t watches; /* A bit for each trigger that times it. */
};

/* `count` is a power of two. */
static inline uint32_t plan_function_slot(uint32_t address, uint32_t count)
{
    return (uint32_t)(address * UINT64_C(0x9e3779b97f4a7c15) >> 32) & (count - 1);
}

/* The last one at or before `at`, or NULL. */
static inline const struct plan_origin *plan_origin_find(const struct plan_origin *origins,
                                                         size_t count, uint64_t at)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (origins[middle].at <= at)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &origins[low - 1] : NULL;
}
