#include "code/arch/arch.h"

#include <elf.h>

#include "code/arch/x86_64_code.h"

#define PROBE_INTERVAL 4096

static uint64_t relative(struct cursor *code, uint64_t next)
{
    return next + (uint64_t)(int64_t)(int32_t)cursor_u32(code);
}

/* Moves past the next occurrence of `bytes`. */
static bool skip_past(struct cursor *code, const char *bytes)
{
    const uint8_t *found = code->left ? memmem(code->at, code->left, bytes, strlen(bytes)) : NULL;
    if (found)
        cursor_take(code, (uint64_t)(found - code->at) + strlen(bytes));
    return found;
}

/* The length of an FF /2 call that has this ModRM byte, and this byte after it. */
static unsigned indirect_call_size(uint8_t modrm, uint8_t sib)
{
    static const unsigned displacement[] = {0, 1, 4, 0};
    unsigned mod = modrm >> 6, rm = modrm & 7;
    bool has_sib = mod != 3 && rm == 4;
    bool absolute = mod == 0 && (has_sib ? sib & 7 : rm) == 5;
    return 2 + has_sib + (absolute ? 4 : displacement[mod]);
}

static enum call_kind call_before(const uint8_t code[CALL_BYTES], uint64_t return_address,
                                  uint64_t *target)
{
    struct cursor direct = cursor_over(code + CALL_BYTES - 5, 5);
    if (cursor_u8(&direct) == 0xe8) {
        *target = relative(&direct, return_address);
        return CALL_DIRECT;
    }
    for (unsigned size = 2; size <= 7; size++) {
        const uint8_t *at = code + CALL_BYTES - size;
        if (at[0] == 0xff && (at[1] >> 3 & 7) == 2 &&
            indirect_call_size(at[1], size > 2 ? at[2] : 0) == size)
            return CALL_INDIRECT;
    }
    return CALL_NONE;
}

static uint64_t jump_target(struct cursor code, uint64_t address)
{
    uint8_t first = cursor_u8(&code);
    if (first == 0xeb || (first & 0xf0) == 0x70)
        return address + 2 + (uint64_t)(int64_t)(int8_t)cursor_u8(&code);
    if (first == 0xe9)
        return relative(&code, address + 5);
    return first == 0x0f && (cursor_u8(&code) & 0xf0) == 0x80 ? relative(&code, address + 6) : 0;
}

/* Compilers mix other instructions into a prologue, so this searches instead of decoding.
 * The caller checks the result against the stack. */
static uint64_t subtracted(struct cursor prologue)
{
    struct cursor small = prologue, large = prologue;
    bool has_small = skip_past(&small, "\x48\x83\xec"); /* sub $imm8,%rsp */
    bool has_large = skip_past(&large, "\x48\x81\xec"); /* sub $imm32,%rsp */
    if (!has_large || (has_small && small.at < large.at))
        return has_small ? cursor_u8(&small) : 0;
    uint64_t size = cursor_u32(&large);
    if (size != PROBE_INTERVAL)
        return size;
    struct cursor next = large;
    if (!skip_past(&large, "\x48\x83\x0c\x24"))                 /* orq $0,(%rsp) */
        return skip_past(&next, "\x48\x83\x8c\x24") ? 0 : size; /* That probe is alloca's. */
    /* -fstack-clash-protection grows the frame a page at a time: unrolled, or in a loop. */
    if (skip_past(&prologue, "\x4c\x8d\x9c\x24") && prologue.at < large.at) /* lea -N(%rsp),%r11 */
        size = -relative(&prologue, 0);
    return size + subtracted(large);
}

static uint64_t locals_size(struct cursor prologue)
{
    return skip_past(&prologue, "\x48\x89\xe5") ? subtracted(prologue) : 0; /* mov %rsp,%rbp */
}

/* As in clone(): xor %ebp,%ebp; pop %rdi; and a call through a register. */
static bool is_first_call(const uint8_t code[CALL_BYTES])
{
    struct cursor rest = cursor_over(code, CALL_BYTES);
    return skip_past(&rest, "\x31\xed\x5f") && rest.left <= 3;
}

static bool signal_return(struct cursor code, uint64_t sp, const struct stack_copy *stack,
                          struct regs *interrupted)
{
    static const char trampoline[] = "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"; /* mov $15,%rax; syscall */
    /* In the order of struct sigcontext, which lies this far into the ucontext. */
    static const uint8_t saved[] = {8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16};
    enum { SIGCONTEXT = 40 };
    if (code.left < sizeof trampoline - 1 ||
        memcmp(code.at, trampoline, sizeof trampoline - 1) != 0)
        return false;
    interrupted->known = 0;
    for (uint64_t i = 0, word; i < sizeof saved; i++)
        if (stack_copy_read(stack, sp + SIGCONTEXT + i * sizeof word, &word))
            regs_set(interrupted, saved[i], word);
    return true;
}

static uint64_t plt_slot(struct cursor entry, uint64_t address)
{
    const uint8_t *start = entry.at;
    if (!skip_past(&entry, "\xff\x25") || entry.left < 4) /* jmp *slot(%rip) */
        return 0;
    return relative(&entry, address + (uint64_t)(entry.at - start) + 4);
}

/* perf's order: ax bx cx dx si di bp sp ip flags, six that are not needed, then r8 to r15. */
static const int8_t perf_to_dwarf[MAX_REGS] = {
    0, 3,  2,  1,  4,  5,  6,  7,  16, X86_64_FLAGS, -1, -1, -1, -1, -1, -1, 8,
    9, 10, 11, 12, 13, 14, 15, -1, -1, -1,           -1, -1, -1, -1, -1, -1,
};

static const struct named_reg arguments[] = {{"rdi", 5}, {"rsi", 4}, {"rdx", 1}, {"rcx", 2},
                                             {"r8", 8},  {"r9", 9},  {0}};

/* The same order, and DWARF's numbers for 32-bit code. */
static const int8_t perf_to_dwarf_i386[MAX_REGS] = {
    0,  3,  1,  2,  6,  7,  5,  4,  8,  -1, -1, -1, -1, -1, -1, -1, -1,
    -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1,
};

/* Only for unwinding. */
static const struct arch arch_i386 = {
    .elf_machine = EM_386,
    .is_32_bit = true,
    .sp = 4,
    .fp = 5,
    .pc = 8,
    .return_address = 8,
    .perf_to_dwarf = perf_to_dwarf_i386,
    .call_before = call_before,
    .locals_size = locals_size,
};

const struct arch arch_x86_64 = {
    .narrow = &arch_i386,
    .elf_machine = EM_X86_64,
    .sp = 7,
    .fp = 6,
    .pc = 16,
    .return_address = 16,
    .perf_regs = 0xff01ff,
    .perf_to_dwarf = perf_to_dwarf,
    .arguments = arguments,
    .call_before = call_before,
    .jump_target = jump_target,
    .locals_size = locals_size,
    .infer_frame = x86_64_infer_frame,
    .function_size = x86_64_function_size,
    .is_first_call = is_first_call,
    .signal_return = signal_return,
    .plt_slot = plt_slot,
};
