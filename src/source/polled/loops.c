#include "source/polled/loops.h"

#include "base/file.h"
#include "code/module.h"

#define LARGEST_FUNCTION 16384

/* On x86-64 every byte is taken for the start of an instruction, which errs towards finding a loop.
 * Gives 0 if there is no jump. */
static uint64_t branch_target(struct cursor code, uint64_t address)
{
    uint64_t target = ARCH_NATIVE->jump_target(code, address);
    if (target || ARCH_NATIVE != &arch_aarch64 || address % 4)
        return target;
    uint32_t instruction = cursor_u32(&code);
    bool is_test = (instruction & 0x7e000000) == 0x36000000; /* tbz, tbnz */
    if (!is_test && instruction >> 24 != 0x54 && (instruction & 0x7e000000) != 0x34000000)
        return 0; /* Nor b.cond, cbz or cbnz. */
    uint64_t sign = is_test ? 1u << 13 : 1u << 18;
    return address + (((instruction >> 5 & (2 * sign - 1)) ^ sign) - sign) * 4;
}

/* A switch's jump table or a cold part could also lead back, but a loop nearly always has a plain
 * jump as well. */
static bool may_loop(const struct frame *frame)
{
    const struct code_range *function =
        cfi_function_at(module_cfi(frame->module, ARCH_NATIVE), frame->address);
    if (!function || function->size > LARGEST_FUNCTION)
        return true;
    uint8_t code[LARGEST_FUNCTION];
    uint64_t after = frame->address + 1;
    size_t size = function->start + function->size - after;
    if (module_read_code(frame->module, after, code, size) != size)
        return true;
    for (size_t i = 0; i < size; i++) {
        uint64_t target = branch_target(cursor_over(code + i, size - i), after + i);
        if (target >= function->start && target < after)
            return true;
    }
    return false;
}

static bool is_c_library(const struct module *module)
{
    const char *name = path_base(module->path);
    return strncmp(name, "libc.so", 7) == 0 || strncmp(name, "ld-musl", 7) == 0;
}

bool callers_may_loop(const struct raw_stack *stack, uint32_t at)
{
    if (!stack->complete)
        return true;
    /* The code that starts a program or a thread calls it once. */
    uint32_t end = stack->depth - 1;
    while (end > at && is_c_library(stack->frames[end - 1].module))
        end--;
    for (uint32_t caller = at + 1; caller < end; caller++)
        if (may_loop(&stack->frames[caller]))
            return true;
    return false;
}
