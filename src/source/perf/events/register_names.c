#include "source/perf/events/register_names.h"

#include <elf.h>

#include "base/alloc.h"

/* A 64-bit kernel refuses the four data segments. */
static const char *const x86_names[PERF_REG_BITS] = {
    "ax", "bx", "cx",        "dx", "si",  "di",  "bp",  "sp",  "ip",  "flags",
    "cs", "ss", [16] = "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
};
#define X86_LAST_WITH_R 9 /* Those up to here also go by rax and so on. */

static const char *const arm_names[PERF_REG_BITS] = {
    "x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",  "x10",
    "x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",
    "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "lr",  "sp",  "pc",
};

const char *register_name(const struct arch *arch, unsigned bit)
{
    return arch->elf_machine == EM_X86_64    ? x86_names[bit]
           : arch->elf_machine == EM_AARCH64 ? arm_names[bit]
                                             : NULL;
}

static int find_bit(const struct arch *arch, const char *name)
{
    for (unsigned bit = 0; bit < PERF_REG_BITS; bit++) {
        const char *known = register_name(arch, bit);
        bool has_r =
            arch->elf_machine == EM_X86_64 && bit <= X86_LAST_WITH_R && strspn(name, "rR") == 1;
        if (known && strcasecmp(name + has_r, known) == 0)
            return (int)bit;
    }
    return -1;
}

int register_names_parse(const struct arch *arch, const char *list, uint64_t *mask,
                         char *names[PERF_REG_BITS], struct error *err)
{
    for (const char *at = list;; at++) {
        size_t size = strcspn(at, ",");
        char *name = must_format("%.*s", (int)size, at);
        int bit = find_bit(arch, name);
        if (bit < 0) {
            free(name);
            return error_usage(
                err, "unknown register '%.*s' in --regs; there are %s", (int)size, at,
                arch->elf_machine == EM_X86_64
                    ? "ax, bx, cx, dx, si, di, bp, sp, ip, flags, cs, ss and r8 to r15"
                    : "x0 to x29, lr, sp and pc");
        }
        free(names[bit]);
        names[bit] = name;
        *mask |= UINT64_C(1) << bit;
        at += size;
        if (!*at)
            return 0;
    }
}
