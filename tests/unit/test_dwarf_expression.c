#include "code/unwind/dwarf_expression.h"

#include <dwarf.h>

#include "unit.h"

enum { RBP = 6, RSP = 7, RIP = 16, SP = 0x7000, CFA = 0x7010 };

#define FAILED UINT64_MAX
#define OP(name, ...)                     \
    {                                     \
        .atom = DW_OP_##name, __VA_ARGS__ \
    }
#define RUN(pc, ...) run(pc, (Dwarf_Op[]){__VA_ARGS__}, COUNT_OF(((Dwarf_Op[]){__VA_ARGS__})))

static uint64_t run(uint64_t pc, const Dwarf_Op *ops, size_t count)
{
    static const uint64_t words[] = {100, 101, 102, 103};
    struct stack_copy stack = {
        .address = SP, .bytes = (const uint8_t *)words, .size = sizeof words};
    struct regs regs = {0};
    regs_set(&regs, RSP, SP);
    regs_set(&regs, RIP, pc);
    uint64_t result;
    return dwarf_expression_evaluate(ops, count, &regs, CFA, &stack, &result) ? result : FAILED;
}

/* An entry is a 6-byte jump, a 5-byte push and another jump. */
TEST(a_plt_entry_has_one_more_word_after_its_push)
{
    for (uint64_t offset = 0; offset < 16; offset++)
        assert_int_equal(RUN(0x1020 + offset, OP(breg7, .number = 8), OP(breg16), OP(lit15),
                             OP(and), OP(lit11), OP(ge), OP(lit3), OP(shl), OP(plus)),
                         offset < 11 ? SP + 8 : SP + 16);
}

TEST(memory_is_read_only_inside_the_copy)
{
    assert_int_equal(RUN(0, OP(breg7, .number = 24), OP(deref)), 103);
    assert_int_equal(RUN(0, OP(call_frame_cfa), OP(consts, .number = -8), OP(plus), OP(deref)),
                     101);
    assert_int_equal(RUN(0, OP(breg7, .number = 25), OP(deref)), FAILED);
    assert_int_equal(RUN(0, OP(breg7, .number = -1), OP(deref)), FAILED);
}

TEST(operands_are_taken_in_order)
{
    assert_int_equal(RUN(0, OP(lit9), OP(lit2), OP(minus)), 7);
    assert_int_equal(RUN(0, OP(lit9), OP(lit2), OP(shr)), 2);
    assert_int_equal(RUN(0, OP(lit9), OP(lit2), OP(drop), OP(plus_uconst, .number = 4)), 13);
    assert_int_equal(RUN(0, OP(lit9), OP(const1u, .number = 64), OP(shl)), 0);
    assert_int_equal(RUN(0, OP(consts, .number = -1), OP(lit0), OP(ge)), 0);
    assert_int_equal(RUN(0, OP(bregx, .number = RSP, .number2 = 5)), SP + 5);
}

TEST(what_cannot_be_evaluated_fails)
{
    assert_int_equal(RUN(0, OP(regx, .number = RBP)), FAILED);
    assert_int_equal(RUN(0, OP(regx, .number = 64 + RSP)), FAILED);
    assert_int_equal(RUN(0, OP(lit1), OP(plus)), FAILED);
    assert_int_equal(RUN(0, OP(nop)), FAILED);
    assert_int_equal(RUN(0, OP(lit1), OP(lit1), OP(bra, .number = -3)), FAILED);
    Dwarf_Op pushes[200];
    for (size_t i = 0; i < COUNT_OF(pushes); i++)
        pushes[i] = (Dwarf_Op)OP(lit1);
    assert_int_equal(run(0, pushes, COUNT_OF(pushes)), FAILED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plt_entry_has_one_more_word_after_its_push),
        cmocka_unit_test(memory_is_read_only_inside_the_copy),
        cmocka_unit_test(operands_are_taken_in_order),
        cmocka_unit_test(what_cannot_be_evaluated_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
