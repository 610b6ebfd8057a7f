/* Metric sets: what to program the OA unit with, and the equations that give its counters meaning.
 * They come from Intel's oa-*.xml files, which are not part of Rearview. */
#pragma once

#include <stdio.h>

#include "source/i915/device.h"

#define OA_MAX_COUNTERS 1024
#define OA_SYMBOL_SIZE 64

/* No string is NULL. A symbol has only letters, digits and underscores. */
struct oa_counter {
    char *symbol, *units, *type, *equation, *availability, *name, *description;
};

enum oa_register_kind {
    OA_REGISTERS_MUX,
    OA_REGISTERS_BOOLEAN,
    OA_REGISTERS_FLEX,
    OA_REGISTER_KINDS
};

struct oa_register_list {
    enum oa_register_kind kind;
    char *availability;
    VEC(uint32_t) words; /* An address, a value, and so on. */
};

struct oa_set {
    char *symbol, *name, *uuid;
    bool is_media; /* For the OA unit of the video engines. */
    VEC(struct oa_counter) counters;
    VEC(struct oa_register_list) registers;
};

NAMED_VEC(oa_sets, struct oa_set);

void oa_set_free(struct oa_set *set);
void oa_sets_free(struct oa_sets *sets);

/* Copies the strings, of which any may be NULL. False if the symbol is unfit or the set is full. */
bool oa_set_add(struct oa_set *set, struct oa_counter counter);

/* What needs no file: time, frequency, and the counters A0, A1 and so on as they are. */
void oa_set_make_raw(struct oa_set *set, const struct oa_device *device);

/* The counters, as an .rv file carries them. Reading stops at any damage. */
void oa_set_put(const struct oa_set *set, struct buffer *out);
void oa_set_read(struct oa_set *set, struct cursor bytes);

/* In any letter case. The error lists the sets that there are. */
struct oa_set *oa_sets_find(const struct oa_sets *sets, const char *symbol, struct error *err);

/* In the error for a missing file, what comes before the command. */
#define OA_GET_IT_WITH "; get it with: "

/* Reads the chip's file from `folder`, or with NULL, from the first folder of the search path that
 * has it. The error for a missing file gives the command that gets it. */
int oa_sets_load(struct oa_sets *sets, const struct oa_chip *chip, const char *folder,
                 struct error *err);

/* Parses one such file, of up to 64 MiB. The caller frees the sets, even after a failure. */
int oa_sets_parse(struct oa_sets *sets, FILE *file, const char *name, struct error *err);
