/* The names of the registers that perf can sample, by their bit in its masks. */
#pragma once

#include "base/error.h"
#include "code/arch/arch.h"

#define PERF_REG_BITS 64

/* perf's own name; NULL if there is none. */
const char *register_name(const struct arch *arch, unsigned bit);

/* Reads a list such as "di,rsi". Each name, as written, goes in `names` at its bit, for the caller
 * to free. */
int register_names_parse(const struct arch *arch, const char *list, uint64_t *mask,
                         char *names[PERF_REG_BITS], struct error *err);
