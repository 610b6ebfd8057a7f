#include "source/sampled_calls/caller_regs.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#ifdef __x86_64__
static const uint8_t preserved[] = {3, 6, 12, 13, 14, 15}; /* rbx, rbp and r12 to r15. */
#else
static const uint8_t preserved[] = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28};
#endif

struct cfi_file {
    struct module *module;
    Elf *elf;
    Dwarf_CFI *cfi;
};

static Dwarf_CFI *cfi_of(struct caller_regs *cache, struct module *module)
{
    struct cfi_file *file = map_pointer(&cache->files, (uintptr_t)module);
    if (!file) {
        file = must_calloc(1, sizeof *file);
        file->module = module_retain(module);
        elf_version(EV_CURRENT);
        file->elf = module->fd >= 0 ? elf_begin(module->fd, ELF_C_READ, NULL) : NULL;
        file->cfi = file->elf ? dwarf_getcfi_elf(file->elf) : NULL;
        map_set_pointer(&cache->files, (uintptr_t)module, file);
    }
    return file->cfi;
}

/* libdw gives "saved at CFA + N" as these two operations, and a register with no rule as none. */
static void restore(Dwarf_Frame *rules, uint64_t cfa, const struct stack_copy *stack, unsigned reg,
                    struct regs *regs)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    uint64_t value;
    bool has_rule = dwarf_frame_register(rules, (int)reg, room, &ops, &count) == 0;
    if (has_rule && !count)
        return;
    if (has_rule && count == 2 && ops[0].atom == DW_OP_call_frame_cfa &&
        ops[1].atom == DW_OP_plus_uconst && stack_copy_read(stack, cfa + ops[1].number, &value))
        regs_set(regs, reg, value);
    else
        regs_forget(regs, reg);
}

struct regs caller_regs_recover(struct caller_regs *cache, const struct frame *frames, size_t count,
                                const struct regs *regs, const struct stack_copy *stack)
{
    struct regs found = {0};
    for (size_t i = 0; i < COUNT_OF(preserved); i++)
        if (regs_has(regs, preserved[i]))
            regs_set(&found, preserved[i], regs->value[preserved[i]]);
    for (const struct frame *frame = frames; frame < frames + count; frame++) {
        Dwarf_CFI *cfi = cfi_of(cache, frame->module);
        Dwarf_Frame *rules;
        if (!cfi || !frame->cfa || dwarf_cfi_addrframe(cfi, frame->address, &rules) != 0) {
            found.known = 0;
            continue;
        }
        for (size_t i = 0; i < COUNT_OF(preserved); i++)
            restore(rules, frame->cfa, stack, preserved[i], &found);
        free(rules);
    }
    return found;
}

uint64_t caller_regs_merge(struct regs *known, const struct regs *seen)
{
    uint64_t differing = 0;
    for (unsigned reg = 0; reg < MAX_REGS; reg++)
        if (regs_has(seen, reg) && regs_has(known, reg) && known->value[reg] != seen->value[reg])
            differing |= UINT64_C(1) << reg;
    for (unsigned reg = 0; !differing && reg < MAX_REGS; reg++)
        if (regs_has(seen, reg))
            regs_set(known, reg, seen->value[reg]);
    return differing;
}

void caller_regs_free(struct caller_regs *cache)
{
    map_each (entry, &cache->files) {
        struct cfi_file *file = entry->pointer;
        if (file->cfi)
            dwarf_cfi_end(file->cfi);
        elf_end(file->elf);
        module_release(file->module);
        free(file);
    }
    map_free(&cache->files);
}
