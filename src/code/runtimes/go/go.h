/* What triggers need to know of Go's code. Addresses are as the module's file counts them. */
#pragma once

#include "code/arch/arch.h"
#include "code/symbols/function_query.h"
#include "event/event.h"

bool go_is_module(const struct module *module);

/* False for the C that is linked into a Go program, and for any other module. */
bool go_has_function(struct module *module, uint64_t address);

/* A function starts over from its first instruction after its stack has grown, or it has been
 * preempted there. This gives the address at which that is decided, or the first one after. The
 * stack pointer and the arguments are still as the caller left them. */
uint64_t go_call_point(struct module *module, uint64_t start);

/* Whether a thread that is at this address with these registers is at a call point, and will come
 * there again in the same call. */
bool go_starts_over(struct module *module, uint64_t address, const struct regs *regs);

/* Whether a frame at this address has passed its function's call point, and not yet returned. */
bool go_is_in_call(struct module *module, uint64_t address);

/* The name of frame `at` if that is an inlined call of Go's, or else NULL. */
const char *go_inlined_name(const struct raw_stack *stack, uint32_t at);

/* The first name in the module's table that fits, or NULL. A function that was inlined everywhere
 * has a name there, but no symbol. */
const char *go_find_name(struct module *module, const struct function_query *query);

/* Whether the frame is the one at the root of every goroutine. */
bool go_is_goroutine_root(const struct frame *frame);

/* The variables that start as zeros and may hold pointers. */
struct code_range go_variables(struct module *module);
