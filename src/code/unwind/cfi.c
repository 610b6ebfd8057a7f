#include "code/unwind/cfi.h"

#include <dwarf.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/buffer.h"
#include "base/intern.h"
#include "code/elf/elf_file.h"

/* The cache has a slot for each value of an address's low bits. A slot holds the other bits and a
 * rule's number in one word, so it is read without a lock, and its size is fixed however long the
 * run. */
#define SLOT_BITS 16
#define SLOT_COUNT (1u << SLOT_BITS)
#define TABLE_SIZE (SLOT_COUNT * sizeof(uint64_t))
#define NO_RULE 1

struct cfi {
    const struct arch *arch;
    Elf *elf;
    Dwarf_CFI *eh_frame;
    Dwarf *dwarf; /* Only for .debug_frame. */
    bool has_unread_debug_frame;
    _Atomic uint64_t *slots;
    const struct cfi_rule **numbered;
    pthread_mutex_t lock; /* For all but those two. */
    struct intern rules;  /* Most addresses share a few hundred rules. */
    struct fde_table functions;
    bool has_functions;
};

struct draft {
    struct cfi_rule rule;
    VEC(struct cfi_step) steps;
    VEC(Dwarf_Op) ops;
};

struct cfi *cfi_new(int fd, const struct arch *arch)
{
    struct cfi *cfi = must_calloc(1, sizeof *cfi);
    cfi->arch = arch;
    pthread_mutex_init(&cfi->lock, NULL);
    cfi->elf = elf_open(fd);
    GElf_Ehdr header;
    if (gelf_getehdr(cfi->elf, &header) && header.e_machine == arch->elf_machine) {
        cfi->slots = must_map_zeros(TABLE_SIZE);
        cfi->numbered = must_map_zeros(TABLE_SIZE);
        cfi->eh_frame = dwarf_getcfi_elf(cfi->elf);
        cfi->has_unread_debug_frame = elf_section(cfi->elf, ".debug_frame", &(GElf_Shdr){0});
    }
    return cfi;
}

void cfi_free(struct cfi *cfi)
{
    if (!cfi)
        return;
    dwarf_cfi_end(cfi->eh_frame);
    dwarf_end(cfi->dwarf);
    elf_end(cfi->elf);
    unmap_zeros((void *)cfi->slots, TABLE_SIZE);
    unmap_zeros(cfi->numbered, TABLE_SIZE);
    pthread_mutex_destroy(&cfi->lock);
    intern_free(&cfi->rules);
    vec_free(&cfi->functions);
    free(cfi);
}

static struct cfi_step expression_step(struct draft *draft, unsigned reg, enum cfi_how how,
                                       const Dwarf_Op *ops, size_t count)
{
    struct cfi_step step = {(uint8_t)reg, (uint8_t)how, (uint16_t)count, (int32_t)draft->ops.count};
    for (size_t i = 0; i < step.op_count; i++) {
        /* Field by field into zeros: rules are compared as bytes, padding included. */
        Dwarf_Op *op = vec_at(&draft->ops, draft->ops.count);
        op->atom = ops[i].atom;
        op->number = ops[i].number;
        op->number2 = ops[i].number2;
    }
    return step;
}

static void draft_register(struct draft *draft, Dwarf_Frame *frame, unsigned reg, bool is_return)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    if (dwarf_frame_register(frame, (int)reg, room, &ops, &count) < 0)
        return;
    if (count == 0) {
        /* Undefined, unless `ops` is NULL. That matters only for the return address: libdw's
         * defaults also call rbx undefined wherever a function leaves it alone. */
        draft->rule.is_root |= is_return && ops;
    } else if (ops[0].atom == DW_OP_call_frame_cfa &&
               (count == 1 || (count == 2 && ops[1].atom == DW_OP_plus_uconst))) {
        int32_t offset = count == 2 ? (int32_t)ops[1].number : 0;
        vec_push(&draft->steps, (struct cfi_step){(uint8_t)reg, CFI_AT_OFFSET, 0, offset});
    } else {
        uint8_t last = ops[count - 1].atom;
        bool is_value = last == DW_OP_stack_value || last == DW_OP_regx;
        vec_push(&draft->steps,
                 expression_step(draft, reg, is_value ? CFI_IS_EXPRESSION : CFI_AT_EXPRESSION, ops,
                                 count));
    }
}

/* Gives the id among the rules, or 0 for none. */
static uint32_t compile(struct cfi *cfi, Dwarf_Frame *frame)
{
    struct draft draft = {0};
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_frame_info(frame, NULL, NULL, &draft.rule.is_signal) != cfi->arch->return_address ||
        dwarf_frame_cfa(frame, &ops, &count) < 0 || count == 0)
        return 0;
    if (count == 1 && ops[0].atom == DW_OP_bregx && ops[0].number < MAX_REGS)
        draft.rule.cfa =
            (struct cfi_step){(uint8_t)ops[0].number, CFI_IS_OFFSET, 0, (int32_t)ops[0].number2};
    else
        draft.rule.cfa = expression_step(&draft, 0, CFI_IS_EXPRESSION, ops, count);
    for (unsigned reg = 0; reg <= cfi->arch->return_address; reg++)
        if (reg != cfi->arch->sp)
            draft_register(&draft, frame, reg, reg == cfi->arch->return_address);

    draft.rule.step_count = (uint16_t)draft.steps.count;
    draft.rule.op_count = (uint32_t)draft.ops.count;
    struct buffer bytes = {0};
    buffer_bytes(&bytes, &draft.rule, sizeof draft.rule);
    buffer_bytes(&bytes, draft.steps.items, draft.steps.count * sizeof *draft.steps.items);
    buffer_bytes(&bytes, draft.ops.items, draft.ops.count * sizeof *draft.ops.items);
    uint32_t id = intern_bytes(&cfi->rules, bytes.items, bytes.count);
    vec_free(&bytes);
    vec_free(&draft.steps);
    vec_free(&draft.ops);
    return id;
}

static uint32_t look_up(struct cfi *cfi, uint64_t address)
{
    Dwarf_Frame *frame;
    if (dwarf_cfi_addrframe(cfi->eh_frame, address, &frame) < 0) {
        if (cfi->has_unread_debug_frame)
            cfi->dwarf = dwarf_begin_elf(cfi->elf, DWARF_C_READ, NULL);
        cfi->has_unread_debug_frame = false;
        if (dwarf_cfi_addrframe(dwarf_getcfi(cfi->dwarf), address, &frame) < 0)
            return 0;
    }
    uint32_t id = compile(cfi, frame);
    free(frame);
    return id;
}

const struct cfi_rule *cfi_rule_at(struct cfi *cfi, uint64_t address)
{
    if (!cfi->slots)
        return NULL;
    uint64_t low = address % SLOT_COUNT, high = address - low;
    /* For an empty slot or another address's, this is 0 or too large. */
    uint64_t number = atomic_load_explicit(&cfi->slots[low], memory_order_acquire) ^ high;
    if (number && number < SLOT_COUNT)
        return cfi->numbered[number];

    pthread_mutex_lock(&cfi->lock);
    uint32_t id = look_up(cfi, address);
    const struct cfi_rule *rule = id ? (const void *)intern_get(&cfi->rules, id) : NULL;
    number = id + NO_RULE;
    if (number < SLOT_COUNT) {
        if (rule && !cfi->numbered[number])
            cfi->numbered[number] = rule;
        atomic_store_explicit(&cfi->slots[low], high | number, memory_order_release);
    }
    pthread_mutex_unlock(&cfi->lock);
    return rule;
}

const struct code_range *cfi_function_at(struct cfi *cfi, uint64_t address)
{
    pthread_mutex_lock(&cfi->lock);
    if (!cfi->has_functions)
        fde_table_load(&cfi->functions, cfi->elf);
    cfi->has_functions = true;
    pthread_mutex_unlock(&cfi->lock);
    return fde_table_find(&cfi->functions, address);
}
