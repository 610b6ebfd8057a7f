/* What is inferred from x86-64 code alone, against the CFI that the compiler wrote for that code.
 */
#include "base/file.h"
#include "code/module.h"
#include "unit.h"

#include <dlfcn.h>
#include <stdio.h>

static int32_t saved_at(const struct cfi_rule *rule, unsigned reg)
{
    for (unsigned i = 0; i < rule->step_count; i++)
        if (rule->steps[i].reg == reg)
            return rule->steps[i].offset;
    return 0;
}

static void compare_at_each_call(const void *inside)
{
    const struct arch *arch = ARCH_NATIVE;
    Dl_info library;
    if (!arch->infer_frame)
        skip();
    assert_true(dladdr(inside, &library));
    struct module *module = module_new("", file_open_regular(library.dli_fname));
    struct cfi *cfi = module_cfi(module, arch);
    const struct segment *text = module->segments.items;
    uint8_t *code = must_calloc(text->size, 1);
    assert_int_equal(module_read_code(module, text->address, code, text->size), text->size);
    size_t calls = 0, inferred = 0, wrong = 0;
    for (uint64_t end = CALL_BYTES; end < text->size; end++) {
        uint64_t pc = text->address + end, target;
        if (arch->call_before(code + end - CALL_BYTES, pc, &target) != CALL_DIRECT)
            continue;
        const struct code_range *callee = cfi_function_at(cfi, target);
        const struct cfi_rule *truth = cfi_rule_at(cfi, pc - 1);
        if (!callee || callee->start != target || !truth || truth->cfa.how != CFI_IS_OFFSET)
            continue;
        calls++;
        const struct cfi_rule *ours = cfi_rule_inferred(cfi, pc, true);
        if (!ours || ours->cfa.reg != truth->cfa.reg)
            continue;
        inferred++;
        wrong += ours->cfa.offset != truth->cfa.offset ||
                 saved_at(ours, arch->fp) != saved_at(truth, arch->fp);
    }
    print_message("%zu calls, %zu inferred, %zu wrong\n", calls, inferred, wrong);
    assert_true(inferred > calls * 3 / 4);
    assert_true(wrong <= inferred / 100);
    free(code);
    module_release(module);
}

TEST(the_c_library)
{
    compare_at_each_call(stdout);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_c_library)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
