#include "code/unwind/dwarf_expression.h"

#include <dwarf.h>

#include "base/alloc.h"

struct machine {
    uint64_t stack[16];
    size_t depth;
    bool failed;
};

static void push(struct machine *machine, uint64_t value)
{
    if (machine->depth < COUNT_OF(machine->stack))
        machine->stack[machine->depth++] = value;
    else
        machine->failed = true;
}

static uint64_t pop(struct machine *machine)
{
    machine->failed |= !machine->depth;
    return machine->depth ? machine->stack[--machine->depth] : 0;
}

static void push_register(struct machine *machine, const struct regs *regs, uint64_t reg,
                          uint64_t offset)
{
    if (regs_has(regs, reg))
        push(machine, regs->value[reg] + offset);
    else
        machine->failed = true;
}

static uint64_t binary(struct machine *machine, uint8_t atom)
{
    uint64_t b = pop(machine), a = pop(machine);
    switch (atom) {
    case DW_OP_plus:
        return a + b;
    case DW_OP_minus:
        return a - b;
    case DW_OP_mul:
        return a * b;
    case DW_OP_and:
        return a & b;
    case DW_OP_or:
        return a | b;
    case DW_OP_shl:
        return b < 64 ? a << b : 0;
    case DW_OP_shr:
        return b < 64 ? a >> b : 0;
    case DW_OP_ge:
        return (int64_t)a >= (int64_t)b;
    default:
        machine->failed = true;
        return 0;
    }
}

bool dwarf_expression_evaluate(const Dwarf_Op *ops, size_t count, const struct regs *regs,
                               uint64_t cfa, const struct stack_copy *memory, uint64_t *result)
{
    struct machine machine = {0};
    for (const Dwarf_Op *op = ops; op < ops + count && !machine.failed; op++) {
        uint64_t word = 0;
        switch (op->atom) {
        case DW_OP_lit0 ... DW_OP_lit31:
            push(&machine, (uint64_t)(op->atom - DW_OP_lit0));
            break;
        case DW_OP_const1u ... DW_OP_consts:
            push(&machine, op->number);
            break;
        case DW_OP_breg0 ... DW_OP_breg31:
            push_register(&machine, regs, (uint64_t)(op->atom - DW_OP_breg0), op->number);
            break;
        case DW_OP_bregx:
            push_register(&machine, regs, op->number, op->number2);
            break;
        case DW_OP_regx:
            push_register(&machine, regs, op->number, 0);
            break;
        case DW_OP_call_frame_cfa:
            push(&machine, cfa);
            break;
        case DW_OP_plus_uconst:
            push(&machine, pop(&machine) + op->number);
            break;
        case DW_OP_deref:
            if (!stack_copy_read(memory, pop(&machine), &word))
                return false;
            push(&machine, word);
            break;
        case DW_OP_drop:
            pop(&machine);
            break;
        case DW_OP_stack_value:
        case DW_OP_nop:
            break;
        default:
            push(&machine, binary(&machine, op->atom));
        }
    }
    *result = pop(&machine);
    return !machine.failed;
}
