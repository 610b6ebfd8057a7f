/* The instructions' bytes are from llvm-mc --show-encoding. */
#include "code/arch/arch.h"

#include "unit.h"

#define RETURN_ADDRESS UINT64_C(0x401000)

static enum call_kind kind_of(const struct arch *arch, const char *bytes, size_t size,
                              uint64_t *target)
{
    uint8_t code[CALL_BYTES];
    memset(code, 0x90, sizeof code);
    memcpy(code + CALL_BYTES - size, bytes, size);
    return arch->call_before(code, RETURN_ADDRESS, target);
}

#define assert_kind(arch, code, kind) \
    assert_int_equal(kind_of(&(arch), BYTES(code), &(uint64_t){0}), kind)

static uint64_t target_of(const struct arch *arch, const char *bytes, size_t size)
{
    uint64_t target = 0;
    assert_int_equal(kind_of(arch, bytes, size, &target), CALL_DIRECT);
    return target;
}

TEST(x86_64_calls)
{
    assert_int_equal(target_of(&arch_x86_64, BYTES("\xe8\x10\x02\0\0")), RETURN_ADDRESS + 0x210);
    assert_int_equal(target_of(&arch_x86_64, BYTES("\xe8\xfb\xff\xff\xff")), RETURN_ADDRESS - 5);
    assert_kind(arch_x86_64, "\xff\xd0", CALL_INDIRECT);                   /* *%rax */
    assert_kind(arch_x86_64, "\x41\xff\xd3", CALL_INDIRECT);               /* *%r11 */
    assert_kind(arch_x86_64, "\xff\x10", CALL_INDIRECT);                   /* *(%rax) */
    assert_kind(arch_x86_64, "\xff\x53\x08", CALL_INDIRECT);               /* *8(%rbx) */
    assert_kind(arch_x86_64, "\xff\x90\xe8\0\0\0", CALL_INDIRECT);         /* *232(%rax) */
    assert_kind(arch_x86_64, "\xff\x14\x24", CALL_INDIRECT);               /* *(%rsp) */
    assert_kind(arch_x86_64, "\xff\x54\x24\x08", CALL_INDIRECT);           /* *8(%rsp) */
    assert_kind(arch_x86_64, "\x41\xff\x94\x24\0\x01\0\0", CALL_INDIRECT); /* *256(%r12) */
    assert_kind(arch_x86_64, "\xff\x15\x34\x12\0\0", CALL_INDIRECT);       /* *4660(%rip) */
    assert_kind(arch_x86_64, "\xff\x14\xc5\0\x10\0\0", CALL_INDIRECT);     /* *4096(,%rax,8) */
    assert_kind(arch_x86_64, "\xff\xe0", CALL_NONE);                       /* jmp *%rax */
    assert_kind(arch_x86_64, "\xff\x70\x08", CALL_NONE);                   /* push 8(%rax) */
    assert_kind(arch_x86_64, "\xff\xd0\x90", CALL_NONE);                   /* A call, then a nop. */
}

TEST(x86_64_plt_entries)
{
    uint64_t (*slot)(struct cursor, uint64_t) = arch_x86_64.plt_slot;
    /* jmp *16(%rip), alone and after endbr64 and a bnd prefix. */
    assert_int_equal(slot(cursor_over(BYTES("\xff\x25\x10\0\0\0")), 0x1000), 0x1016);
    assert_int_equal(slot(cursor_over(BYTES("\xf3\x0f\x1e\xfa\xf2\xff\x25\x10\0\0\0")), 0x1000),
                     0x101b);
    assert_int_equal(slot(cursor_over(BYTES("\xff\x25\x10\0\0")), 0x1000), 0);
    assert_int_equal(slot(cursor_over(BYTES("\xff\x15\x34\x12\0\0")), 0x1000), 0);
}

/* push %rbp; mov %rsp,%rbp; push %rbx */
#define locals_after_pushes(code) \
    arch_x86_64.locals_size(cursor_over(BYTES("\x55\x48\x89\xe5\x53" code)))

TEST(x86_64_prologues)
{
    assert_int_equal(locals_after_pushes(""), 0);
    assert_int_equal(locals_after_pushes("\x48\x83\xec\x28"), 40);
    assert_int_equal(locals_after_pushes("\x48\x81\xec\x10\x10\0\0"), 4112);
    assert_int_equal(arch_x86_64.locals_size(cursor_over(BYTES("\x48\x83\xec\x28"))), 0);
}

TEST(aarch64_calls)
{
    assert_int_equal(target_of(&arch_aarch64, BYTES("\x40\0\0\x94")), RETURN_ADDRESS - 4 + 256);
    assert_int_equal(target_of(&arch_aarch64, BYTES("\0\xf8\xff\x97")), RETURN_ADDRESS - 4 - 8192);
    assert_kind(arch_aarch64, "\0\x01\x3f\xd6", CALL_INDIRECT);   /* blr x8 */
    assert_kind(arch_aarch64, "\xc0\x03\x3f\xd6", CALL_INDIRECT); /* blr x30 */
    assert_kind(arch_aarch64, "\x20\x02\x1f\xd6", CALL_NONE);     /* br x17 */
    assert_kind(arch_aarch64, "\x40\0\0\x14", CALL_NONE);         /* b */
    assert_kind(arch_aarch64, "\xc0\x03\x5f\xd6", CALL_NONE);     /* ret */
}

TEST(aarch64_plt_entries)
{
    uint64_t (*slot)(struct cursor, uint64_t) = arch_aarch64.plt_slot;
    /* adrp x16, 0x1f000 or -0x3000; ldr x17, [x16, 0xf98] */
    assert_int_equal(slot(cursor_over(BYTES("\xf0\0\0\xf0\x11\xce\x47\xf9")), 0x5670), 0x24f98);
    assert_int_equal(slot(cursor_over(BYTES("\xf0\xff\xff\xb0\x11\xce\x47\xf9")), 0x5670), 0x2f98);
    assert_int_equal(slot(cursor_over(BYTES("\xf0\0\0\xf0")), 0x5670), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(x86_64_calls),        cmocka_unit_test(x86_64_plt_entries),
        cmocka_unit_test(x86_64_prologues),    cmocka_unit_test(aarch64_calls),
        cmocka_unit_test(aarch64_plt_entries),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
