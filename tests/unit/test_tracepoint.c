#include "source/perf/events/tracepoint.h"

#include <stdio.h>

#include "unit.h"

#define COMMON "format:\n\tfield:int common_pid;\toffset:0;\tsize:4;\tsigned:1;\n\n"

static const char shapes[] =
    "name: shapes\nID: 7\n" COMMON "\tfield:short level;\toffset:4;\tsize:2;\tsigned:1;\n"
    "\tfield:__u8 address[2];\toffset:6;\tsize:2;\tsigned:0;\n"
    "\tfield:char full[4];\toffset:8;\tsize:4;\tsigned:0;\n"
    "\tfield:__data_loc char[] far;\toffset:12;\tsize:4;\tsigned:0;\n"
    "\tfield:__rel_loc char[] near;\toffset:16;\tsize:4;\tsigned:0;\n"
    "\tfield:char __attribute__((user)) * from;\toffset:0;\tsize:4;\tsigned:0;\n"
    "\nprint fmt: \"%d\", 1 / 0\n";
static const char shapes_data[] = "\1\0\0\0\xfe\xff\x7f\1full\x14\0\3\0\3\0\3\0ab\0cd";

static const char arm_exit[] =
    "name: kvm_exit\nID: 9\n" COMMON "\tfield:int ret;\toffset:4;\tsize:4;\tsigned:1;\n"
    "\tfield:unsigned int esr_ec;\toffset:8;\tsize:4;\tsigned:0;\n"
    "\nprint fmt: \"%s: (%s)\", __print_symbolic(REC->ret, {0, \"IRQ\" }, {2, \"TRAP\" }), "
    "__print_symbolic(REC->esr_ec, { (0x01), \"WFx\" }, { (0x16UL), \"HVC64\" })\n";

/* As name=value words. */
static char *decoded(const char *format, size_t format_size, const void *data, size_t size)
{
    struct tracepoint *tracepoint = tracepoint_parse("kvm", format, format_size);
    struct arg_list args = {0};
    struct buffer texts = {0};
    if (tracepoint)
        tracepoint_decode(tracepoint, cursor_over(data, size), &args, &texts);
    char *text;
    FILE *out = open_memstream(&text, &size);
    vec_each (arg, &args) {
        if (arg->kind == ARG_TEXT)
            fprintf(out, "%s=%s ", arg->name, arg->text);
        else
            fprintf(out, "%s=%lld ", arg->name, (long long)arg->value);
    }
    fclose(out);
    vec_free(&args);
    vec_free(&texts);
    tracepoint_free(tracepoint);
    return text;
}

TEST(decodes_each_shape_of_field)
{
    assert_owned_equal(decoded(shapes, strlen(shapes), shapes_data, sizeof shapes_data),
                       "level=-2 address=[127, 1] full=full far=ab near=cd from=1 ");
}

TEST(leaves_out_fields_that_lie_past_the_data)
{
    assert_owned_equal(decoded(shapes, strlen(shapes), shapes_data, 22),
                       "level=-2 address=[127, 1] full=full from=1 ");
}

TEST(names_an_arm_trap_by_its_class)
{
    assert_owned_equal(decoded(arm_exit, strlen(arm_exit), (uint32_t[]){1, 0, 0x16}, 12),
                       "reason=IRQ ret=0 esr_ec=22 ");
    assert_owned_equal(decoded(arm_exit, strlen(arm_exit), (uint32_t[]){1, 2, 0x16}, 12),
                       "reason=HVC64 ret=2 esr_ec=22 ");
    assert_owned_equal(decoded(arm_exit, strlen(arm_exit), (uint32_t[]){1, 2, 0x3f}, 12),
                       "reason=0x3f ret=2 esr_ec=63 ");
}

TEST(survives_a_damaged_format)
{
    const char *const formats[] = {shapes, arm_exit};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        char *text = must_strdup(formats[i]);
        size_t size = strlen(text);
        for (size_t at = 0; at < size; at++) {
            free(decoded(text, at, shapes_data, sizeof shapes_data));
            for (const char *junk = "09-[](*\"';: \n\xff"; *junk; junk++) {
                text[at] = *junk;
                free(decoded(text, size, shapes_data, sizeof shapes_data));
            }
            text[at] = formats[i][at];
        }
        free(text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decodes_each_shape_of_field),
        cmocka_unit_test(leaves_out_fields_that_lie_past_the_data),
        cmocka_unit_test(names_an_arm_trap_by_its_class),
        cmocka_unit_test(survives_a_damaged_format),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
