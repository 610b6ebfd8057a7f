#include "source/sampled_calls/loops.h"

#include "base/file.h"

#define LARGEST_FUNCTION 16384
#define SHORT_JUMP UINT64_C(130)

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

static bool is_computed_jump(struct cursor code, uint64_t address)
{
    if (ARCH_NATIVE == &arch_aarch64)
        return address % 4 == 0 && (cursor_u32(&code) & 0xfefff000) == 0xd61f0000;
    if (cursor_u8(&code) != 0xff)
        return false;
    uint8_t operand = cursor_u8(&code);
    return (operand & 0xf8) == 0xe0 || operand == 0x24; /* Through a register, or a table. */
}

/* Compilers move unlikely code to a function of its own, which jumps back into the middle of the
 * first. A short jump out of a function is only a misread byte. */
static bool joins_another_part(const struct frame *frame, const struct code_range *function,
                               uint64_t target)
{
    if (target - (function->start - SHORT_JUMP) < function->size + 2 * SHORT_JUMP)
        return false;
    const struct code_range *other = frame_function(&(struct frame){frame->module, target, 0});
    return other && other->start != target &&
           !path_has_suffix(symbols_find(module_symbols(frame->module), target).name ?: "", "@plt");
}

const struct code_range *frame_function(const struct frame *frame)
{
    return cfi_function_at(module_cfi(frame->module, ARCH_NATIVE), frame->address);
}

/* A quick test that needs no decoder. False only if nothing after the call can jump to before it.
 */
static bool may_jump_back(const struct frame *frame, const struct code_range *function)
{
    if (function->size > LARGEST_FUNCTION)
        return true;
    uint8_t code[LARGEST_FUNCTION];
    uint64_t after = frame->address + 1;
    size_t size = function->start + function->size - after;
    if (module_read_code(frame->module, after, code, size) != size)
        return true;
    for (size_t i = 0; i < size; i++) {
        struct cursor rest = cursor_over(code + i, size - i);
        uint64_t target = branch_target(rest, after + i);
        if ((target >= function->start && target < after) || is_computed_jump(rest, after + i) ||
            (target && joins_another_part(frame, function, target)))
            return true;
    }
    return false;
}

struct site {
    struct module *module; /* Retained. */
    uint64_t address;
    struct loop_proof proof;
};

struct loop_proof loops_at(struct loops *loops, const struct frame *frame)
{
    const struct code_range *function = frame_function(frame);
    if (!function)
        return (struct loop_proof){0};
    uint64_t key = (uintptr_t)frame->module << 16 ^ frame->address;
    struct site *site = map_object(&loops->sites, key, sizeof *site);
    if (!site->module)
        *site = (struct site){module_retain(frame->module), frame->address,
                              may_jump_back(frame, function)
                                  ? loop_prove(frame, function)
                                  : (struct loop_proof){.has_no_loop = true}};
    bool is_this_site = site->module == frame->module && site->address == frame->address;
    return is_this_site ? site->proof : (struct loop_proof){0};
}

void loops_free(struct loops *loops)
{
    map_each (entry, &loops->sites)
        module_release(((struct site *)entry->pointer)->module);
    map_free_objects(&loops->sites);
}

static bool is_c_library(const struct module *module)
{
    const char *name = path_base(module->path);
    return strncmp(name, "libc.so", 7) == 0 || strncmp(name, "ld-musl", 7) == 0;
}

bool callers_may_loop(struct loops *loops, const struct raw_stack *stack, uint32_t at)
{
    if (!stack->complete)
        return true;
    /* The code that starts a program or a thread calls it once. */
    uint32_t end = stack->depth - 1;
    while (end > at && is_c_library(stack->frames[end - 1].module))
        end--;
    for (uint32_t caller = at + 1; caller < end; caller++)
        if (!loops_at(loops, &stack->frames[caller]).has_no_loop)
            return true;
    return false;
}
