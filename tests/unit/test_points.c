#include "source/points/points.h"
#include "unit.h"

/* "none", the value, or where it is to be read. */
static char *argument(const struct arch *arch, const char *operands, unsigned index)
{
    struct regs regs = {0};
    for (unsigned reg = 0; reg < MAX_REGS; reg++)
        regs_set(&regs, reg, 0x1000 * reg + 0xff);
    uint64_t slots[] = {11, 0x1fffffffe};
    struct stack_copy copy = {regs.value[arch->sp], (const uint8_t *)slots, sizeof slots, false};
    struct span_label label = {0};
    if (!operand_to_label(usdt_operand(operands, index, arch), &regs, &copy, &label))
        return must_strdup("none");
    if (label.unread_size)
        return must_format("%d at %#lx", label.unread_size, label.arg.value);
    return must_format(label.arg.kind == ARG_SIGNED ? "%ld" : "%#lx", label.arg.value);
}

TEST(a_probes_operands_are_read_in_both_syntaxes)
{
    const char *x86 = "8@%rbx -1@%dil 4@%r13d -4@$-7 -4@8(%rsp) 8@-144(%rbp) 4@count(%rip) "
                      "8f@%xmm0 8@(%rax,%rdx,8)";
    const char *const values[] = {"0x30ff",      "-1",   "0xd0ff", "-7",   "-2",
                                  "8 at 0x606f", "none", "none",   "none", "none"};
    assert_int_equal(usdt_argument_count(x86), 9);
    for (unsigned i = 0; i < COUNT_OF(values); i++)
        assert_owned_equal(argument(&arch_x86_64, x86, i), values[i]);

    const char *arm = "-4@[sp, 8] 8@x19 -4@5 8@[x0] 8@[x0, x1]";
    const char *const arm_values[] = {"-2", "0x130ff", "5", "8 at 0xff", "none"};
    assert_int_equal(usdt_argument_count(arm), 5);
    for (unsigned i = 0; i < COUNT_OF(arm_values); i++)
        assert_owned_equal(argument(&arch_aarch64, arm, i), arm_values[i]);
}

static void assert_title(const char *command_line, size_t size, const char *title)
{
    char words[128] = "";
    memcpy(words, command_line, size);
    assert_string_equal(title_from_command_line(words, size) ? words : "", title);
}

TEST(a_title_is_kept_without_a_commands_arguments)
{
    assert_title(BYTES("postgres: ann shop [local] UPDATE\0\0\0"),
                 "postgres: ann shop [local] UPDATE");
    assert_title(BYTES("nginx: master process /usr/sbin/nginx -g secret"), "nginx: master process");
    assert_title(BYTES("worker: db password=secret"), "worker: db");
    assert_title(BYTES("tool: --token secret"), "");
    assert_title(BYTES("mysql\0-psecret\0"), "");
    assert_title(BYTES("chrome --type=renderer secret"), "");
    assert_title(BYTES("odd: name\0secret\0"), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_probes_operands_are_read_in_both_syntaxes),
        cmocka_unit_test(a_title_is_kept_without_a_commands_arguments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
