#include "source/polled/loop_proof.h"

#ifdef HAVE_ZYDIS

#include <Zydis/Zydis.h>

#define LARGEST_FUNCTION 4096

/* What has been done to a register on one way through the code. */
enum change { UNTOUCHED = 1, RAISED = 2, LOWERED = 4, SPOILT = 8 };

struct step {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

struct function_code {
    uint8_t bytes[LARGEST_FUNCTION];
    size_t size;
    struct module *module;
    uint64_t start;
};

static bool decode(const struct function_code *code, size_t at, struct step *step)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return at < code->size &&
           ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code->bytes + at, code->size - at,
                                               &step->instruction, step->operands));
}

static bool writes(const struct step *step, ZydisRegister reg)
{
    for (size_t i = 0; i < step->instruction.operand_count; i++) {
        const ZydisDecodedOperand *operand = &step->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
            ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value) == reg)
            return true;
    }
    return false;
}

/* A narrow register, or one that takes large steps, could wrap around between two samples. */
static enum change change_by(const struct step *step)
{
    ZydisMnemonic mnemonic = step->instruction.mnemonic;
    int64_t amount = mnemonic == ZYDIS_MNEMONIC_INC ? 1 : mnemonic == ZYDIS_MNEMONIC_DEC ? -1 : 0;
    if ((mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB) &&
        step->operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        amount = step->operands[1].imm.value.s * (mnemonic == ZYDIS_MNEMONIC_ADD ? 1 : -1);
    unsigned width = step->instruction.operand_width;
    if (!amount || width < 32 || (width == 32 && llabs(amount) > INT8_MAX))
        return SPOILT;
    return amount > 0 ? RAISED : LOWERED;
}

/* What follows such a call is another block, which may well jump back. `end` is just past it. */
static bool never_returns(const struct function_code *code, const struct step *call, size_t end)
{
    static const char *const names[] = {"exit",  "_exit",         "_Exit",           "pthread_exit",
                                        "abort", "__assert_fail", "__stack_chk_fail"};
    if (!call->instruction.raw.imm[0].is_relative)
        return false;
    uint64_t target = code->start + end + (uint64_t)call->instruction.raw.imm[0].value.s;
    const char *name = symbols_find(module_symbols(code->module), target).name ?: "";
    size_t length = strcspn(name, "@");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strlen(names[i]) == length && strncmp(name, names[i], length) == 0)
            return true;
    return false;
}

/* Follows every way from `start`, and notes in `changes` what has been done to the register before
 * each instruction. A way ends at the call that returns to `start`, if that is not 0, and its
 * changes are the result. That is SPOILT if a way leads where it cannot be followed. */
static unsigned follow(const struct function_code *code, size_t start, ZydisRegister reg,
                       uint8_t changes[LARGEST_FUNCTION])
{
    struct way {
        size_t at;
        enum change change;
    };
    VEC(struct way) ways = {0};
    unsigned result = 0;
    memset(changes, 0, code->size);
    vec_push(&ways, (struct way){start, UNTOUCHED});
    while (ways.count && !(result & SPOILT)) {
        struct way way = ways.items[--ways.count];
        struct step step;
        if (way.at < code->size && changes[way.at] & way.change)
            continue;
        if (!decode(code, way.at, &step)) {
            result = SPOILT;
            break;
        }
        changes[way.at] |= way.change;
        way.at += step.instruction.length;
        if (writes(&step, reg))
            way.change = way.change & (UNTOUCHED | change_by(&step)) ? change_by(&step) : SPOILT;
        ZydisInstructionCategory category = step.instruction.meta.category;
        bool is_call = category == ZYDIS_CATEGORY_CALL;
        bool is_jump = category == ZYDIS_CATEGORY_UNCOND_BR;
        if (is_jump && !step.instruction.raw.imm[0].is_relative)
            result = SPOILT;
        else if (is_jump || category == ZYDIS_CATEGORY_COND_BR)
            vec_push(&ways, (struct way){way.at + (size_t)step.instruction.raw.imm[0].value.s,
                                         way.change});
        if (is_call && way.at == start)
            result |= way.change;
        else if (!is_jump && category != ZYDIS_CATEGORY_RET &&
                 !(is_call && (way.at == code->size || never_returns(code, &step, way.at))))
            vec_push(&ways, way);
    }
    vec_free(&ways);
    return result;
}

/* Code that no jump reaches is where an exception lands, and that could lead back to the call. */
static bool is_all_reached(const struct function_code *code)
{
    uint8_t changes[LARGEST_FUNCTION];
    if (follow(code, 0, ZYDIS_REGISTER_NONE, changes))
        return false;
    struct step step;
    for (size_t at = 0; at < code->size; at += step.instruction.length)
        if (!decode(code, at, &step) ||
            (!changes[at] && step.instruction.mnemonic != ZYDIS_MNEMONIC_NOP))
            return false;
    return true;
}

struct loop_proof loop_prove(const struct frame *caller, const struct code_range *function)
{
    static const ZydisRegister preserved[] = {
        [3] = ZYDIS_REGISTER_RBX,  [6] = ZYDIS_REGISTER_RBP,  [12] = ZYDIS_REGISTER_R12,
        [13] = ZYDIS_REGISTER_R13, [14] = ZYDIS_REGISTER_R14, [15] = ZYDIS_REGISTER_R15};
    struct loop_proof proof = {0};
    struct function_code code = {
        .size = function->size, .module = caller->module, .start = function->start};
    if (code.size > LARGEST_FUNCTION ||
        module_read_code(caller->module, function->start, code.bytes, code.size) != code.size ||
        !is_all_reached(&code))
        return proof;
    for (unsigned reg = 0; reg < COUNT_OF(preserved) && !proof.has_no_loop; reg++) {
        uint8_t changes[LARGEST_FUNCTION];
        if (!preserved[reg])
            continue;
        unsigned change =
            follow(&code, caller->address + 1 - function->start, preserved[reg], changes);
        proof.has_no_loop = !change;
        proof.counters |= (uint64_t)(change == RAISED || change == LOWERED) << reg;
    }
    return proof;
}

#else

struct loop_proof loop_prove(const struct frame *caller, const struct code_range *function)
{
    (void)caller;
    (void)function;
    return (struct loop_proof){0};
}

#endif
