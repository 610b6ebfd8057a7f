#include "code/arch/arch.h"

#include <elf.h>
#include <sys/param.h>

enum { FP = 29, LR = 30, SP = 31, PC = 32 };

#define BTI_C 0xd503245f
#define BR_X17 0xd61f0220

static uint64_t sign_extend(uint64_t value, unsigned bits)
{
    uint64_t sign = UINT64_C(1) << (bits - 1);
    return ((value & (2 * sign - 1)) ^ sign) - sign;
}

static enum call_kind call_before(const uint8_t code[CALL_BYTES], uint64_t return_address,
                                  uint64_t *target)
{
    struct cursor last = cursor_over(code + CALL_BYTES - 4, 4);
    uint32_t instruction = cursor_u32(&last);
    if (instruction >> 26 == 0x25) { /* bl */
        *target = return_address - 4 + sign_extend(instruction, 26) * 4;
        return CALL_DIRECT;
    }
    /* blr, and its forms with pointer authentication. */
    bool is_call =
        (instruction & 0xfffffc1f) == 0xd63f0000 || (instruction & 0xfefff800) == 0xd63f0800;
    return is_call ? CALL_INDIRECT : CALL_NONE;
}

static uint64_t jump_target(struct cursor code, uint64_t address)
{
    uint32_t instruction = cursor_u32(&code);
    return address % 4 == 0 && instruction >> 26 == 0x05
               ? address + sign_extend(instruction, 26) * 4
               : 0;
}

static uint64_t function_size(struct cursor code)
{
    uint64_t size = 0, limit = code.left, furthest = 0;
    while (code.left >= 4) {
        uint32_t instruction = cursor_u32(&code);
        bool is_test = (instruction >> 25 & 0x3f) == 0x1b; /* tbz, tbnz */
        bool is_branch = instruction >> 24 == 0x54 || (instruction >> 25 & 0x3f) == 0x1a;
        uint64_t target = size + sign_extend(instruction >> 5, is_test ? 14 : 19) * 4;
        if ((is_test || is_branch) && target < limit)
            furthest = MAX(furthest, target);
        size += 4;
        bool leaves = instruction >> 26 == 0x05 || (instruction & 0xffbff000) == 0xd61f0000;
        if (leaves && size > furthest) /* b, br, ret */
            break;
    }
    return size;
}

static uint64_t plt_slot(struct cursor entry, uint64_t address)
{
    uint32_t adrp = cursor_u32(&entry);
    if (adrp == BTI_C) {
        adrp = cursor_u32(&entry);
        address += 4;
    }
    uint32_t ldr = cursor_u32(&entry);
    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
        return 0; /* Not: adrp x16, page; ldr x17, [x16, offset] */
    uint64_t pages = sign_extend((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), 21);
    return (address & ~UINT64_C(0xfff)) + (pages << 12) + (uint64_t)(ldr >> 10 & 0xfff) * 8;
}

/* Branch protection makes entries longer, and the section does not say so. Whatever follows the
 * jump is padding, and passes as an entry with no slot. */
static uint64_t plt_entry_size(struct cursor entry)
{
    uint64_t size = 4;
    if (plt_slot(entry, 4096))
        while (cursor_u32(&entry) != BR_X17 && entry.left)
            size += 4;
    return size;
}

static bool sets_frame_pointer(struct cursor prologue)
{
    while (prologue.left)
        if ((cursor_u32(&prologue) & 0xffc003ff) == 0x910003fd) /* add x29, sp, offset */
            return true;
    return false;
}

/* The kernel's struct rt_sigframe. Its trampoline has no CFI, or in older kernels CFI that passes
 * over the interrupted function, so the frame is known by its contents: the record of the floating
 * point registers, and x29 pointing at a copy of the saved x29 and x30. */
static bool signal_frame(const struct regs *regs, const struct stack_copy *stack,
                         struct regs *interrupted)
{
    enum { SAVED_REGS = 312, FIRST_RECORD = 592, RECORD_MAGIC = 0x46508001, RECORD_SIZE = 528 };
    uint64_t sp = regs->value[SP], word;
    if (!stack_copy_read(stack, sp + FIRST_RECORD, &word) ||
        word != ((uint64_t)RECORD_SIZE << 32 | RECORD_MAGIC))
        return false;
    interrupted->known = 0;
    for (unsigned reg = 0; reg <= PC; reg++) {
        if (!stack_copy_read(stack, sp + SAVED_REGS + reg * sizeof word, &word))
            return false;
        regs_set(interrupted, reg, word);
    }
    uint64_t fp, lr;
    return !regs_has(regs, FP) ||
           (stack_copy_read(stack, regs->value[FP], &fp) && fp == interrupted->value[FP] &&
            stack_copy_read(stack, regs->value[FP] + 8, &lr) && lr == interrupted->value[LR]);
}

static const int8_t perf_to_dwarf[MAX_REGS] = {
    0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16,
    17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32,
};

static const struct named_reg arguments[] = {{"x0", 0}, {"x1", 1}, {"x2", 2}, {"x3", 3}, {"x4", 4},
                                             {"x5", 5}, {"x6", 6}, {"x7", 7}, {0}};

const struct arch arch_aarch64 = {
    .elf_machine = EM_AARCH64,
    .sp = SP,
    .fp = FP,
    .pc = PC,
    .return_address = LR,
    .signs_return_addresses = true,
    .perf_regs = (UINT64_C(1) << 33) - 1,
    .perf_to_dwarf = perf_to_dwarf,
    .arguments = arguments,
    .call_before = call_before,
    .jump_target = jump_target,
    .function_size = function_size,
    .plt_slot = plt_slot,
    .plt_entry_size = plt_entry_size,
    .sets_frame_pointer = sets_frame_pointer,
    .signal_frame = signal_frame,
};
