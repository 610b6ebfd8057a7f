#include "code/runtimes/python/witness.h"

#define LEAST_VOTES 32
#define MOST_VOTES 65536
#define VOTES_PER_DISSENT 16

#define X86_64_PRESERVED (1 << 3 | 1 << 6 | 0xf << 12)
#define AARCH64_PRESERVED (0x3ff << 19)

struct inquiry {
    struct python_witnesses *witnesses;
    const struct python_process *process;
    const struct regs *regs;
    uint64_t registers;
    uint64_t words[PYTHON_LOOP_WORDS]; /* The native frame, from its bottom. */
    size_t word_count;
};

uint64_t python_loop_registers(const struct python_loop *loop)
{
    return loop->regs.known &
           (ARCH_NATIVE->elf_machine == EM_X86_64 ? X86_64_PRESERVED : AARCH64_PRESERVED);
}

/* The code that a word of the frame tells of. Before 3.11 that is a pointer to the code itself. */
static uint64_t code_in_word(const struct inquiry *inquiry, size_t index)
{
    const struct python_codes *codes = inquiry->process->codes;
    uint64_t word = inquiry->words[index];
    if (inquiry->process->reader->layout.minor >= 11)
        return python_codes_around(codes, word);
    return map_pointer(&codes->by_address, word) ? word : 0;
}

/* A register's value that points into the code's bytecode, or 0. */
static uint64_t pointer_into(const struct inquiry *inquiry, uint64_t address)
{
    const struct python_code *code = map_pointer(&inquiry->process->codes->by_address, address);
    uint64_t pointer = 0;
    for (unsigned reg = 0; code && reg < MAX_REGS; reg++)
        if (inquiry->registers >> reg & 1 && python_code_has(code, inquiry->regs->value[reg]))
            pointer = MAX(pointer, inquiry->regs->value[reg]);
    return pointer;
}

/* Returns how many different codes the registers point into, and gives the last. */
static unsigned ask_registers(const struct inquiry *inquiry, uint64_t *found)
{
    unsigned count = 0;
    bool is_shared = inquiry->process->reader->layout.minor < 11;
    for (size_t i = 0; i < (is_shared ? inquiry->word_count : MAX_REGS); i++) {
        uint64_t code = is_shared ? code_in_word(inquiry, i)
                        : inquiry->registers >> i & 1
                            ? python_codes_around(inquiry->process->codes, inquiry->regs->value[i])
                            : 0;
        if (code && (!count || code != *found) && pointer_into(inquiry, code)) {
            count++;
            *found = code;
        }
    }
    return count;
}

static void vote(const struct inquiry *inquiry, uint64_t code)
{
    struct python_witnesses *witnesses = inquiry->witnesses;
    if (code == witnesses->last_code || witnesses->votes == MOST_VOTES)
        return;
    witnesses->last_code = code;
    witnesses->votes++;
    for (size_t i = 0; i < inquiry->word_count; i++) {
        witnesses->agreed[i] += code_in_word(inquiry, i) == code;
        if (witnesses->agreed[i] > witnesses->agreed[witnesses->best])
            witnesses->best = i;
    }
}

static bool trusts_best_word(const struct inquiry *inquiry)
{
    const struct python_witnesses *witnesses = inquiry->witnesses;
    uint32_t dissents = witnesses->votes - witnesses->agreed[witnesses->best];
    return witnesses->votes >= LEAST_VOTES && dissents <= witnesses->votes / VOTES_PER_DISSENT &&
           witnesses->best < inquiry->word_count;
}

/* 3.11 also keeps the address of the first instruction. Earlier calls leave theirs in other words,
 * which soon fall behind in the votes. */
static uint64_t ask_for_start(const struct inquiry *inquiry)
{
    const struct python_layout *layout = &inquiry->process->reader->layout;
    const uint32_t *agreed = inquiry->witnesses->agreed, most = agreed[inquiry->witnesses->best];
    uint64_t found = 0;
    for (size_t i = 0; layout->minor == 11 && i < inquiry->word_count; i++) {
        uint64_t code = inquiry->words[i] - layout->code_size;
        if (agreed[i] < most - most / 4 || code == found ||
            !map_pointer(&inquiry->process->codes->by_address, code))
            continue;
        if (found)
            return 0;
        found = code;
    }
    return found;
}

/* Another register points to the Python frame, and a word may point to its first instruction. Their
 * code may be what later samples need. */
static void meet_codes(const struct inquiry *inquiry)
{
    struct python_reader *reader = inquiry->process->reader;
    for (unsigned reg = 0; reg < MAX_REGS; reg++) {
        uint64_t address = inquiry->regs->value[reg];
        struct python_frame frame;
        if (inquiry->registers >> reg & 1 && address % 8 == 0 &&
            python_step(reader, &address, &frame) && frame.code)
            python_codes_meet(inquiry->process->codes, reader, frame.code);
    }
    if (reader->layout.minor == 11 && trusts_best_word(inquiry))
        python_codes_meet(inquiry->process->codes, reader,
                          inquiry->words[inquiry->witnesses->best] - reader->layout.code_size);
}

struct python_testimony python_witness(struct python_witnesses *witnesses,
                                       const struct python_process *process,
                                       const struct unwound_stack *stack,
                                       const struct python_loops *loops,
                                       const struct python_loop *loop)
{
    const struct frame *native = &stack->frames->items[loop->index];
    struct python_testimony nothing = {0, PYTHON_NO_OFFSET};
    if (loop->is_interrupted && native->address - process->build->loop.start < PYTHON_PROLOGUE_SIZE)
        return nothing;
    struct inquiry inquiry = {witnesses, process, &loop->regs, python_loop_registers(loop), {0}, 0};
    for (uint64_t at = loop->regs.value[stack->capture->arch->sp];
         at < native->cfa && inquiry.word_count < PYTHON_LOOP_WORDS &&
         stack_copy_read(stack->capture->copy, at, &inquiry.words[inquiry.word_count]);
         at += 8)
        inquiry.word_count++;

    /* A register that this call has yet to use still has the value of the loop above. */
    if (loop == loops->items && loops->count > 1)
        for (unsigned reg = 0; reg < MAX_REGS; reg++)
            if (regs_has(&loop[1].regs, reg) && loop->regs.value[reg] == loop[1].regs.value[reg])
                inquiry.registers &= ~(UINT64_C(1) << reg);

    uint64_t code = 0;
    unsigned count = ask_registers(&inquiry, &code);
    if (count == 1) {
        vote(&inquiry, code);
    } else {
        code = trusts_best_word(&inquiry) ? code_in_word(&inquiry, witnesses->best)
                                          : ask_for_start(&inquiry);
        code = !count || pointer_into(&inquiry, code) ? code : 0;
    }
    /* Between calls, the pointer may be in any register. */
    if (!code && !count && loop->is_interrupted && !trusts_best_word(&inquiry)) {
        struct inquiry wider = inquiry;
        wider.registers = loop->regs.known & ~python_loop_registers(loop);
        if (ask_registers(&wider, &code) == 1)
            inquiry.registers = wider.registers;
        else
            code = 0;
    }
    const struct python_code *known =
        python_codes_at(process->codes, process->reader, code, stack->capture->time_ns);
    if (!known) {
        meet_codes(&inquiry);
        return nothing;
    }
    /* The pointer has moved past the instruction that is running. */
    uint64_t pointer = pointer_into(&inquiry, code);
    return (struct python_testimony){code, pointer > known->bytecode.start
                                               ? (int32_t)(pointer - known->bytecode.start) - 2
                                               : PYTHON_NO_OFFSET};
}
