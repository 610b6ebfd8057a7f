#include "code/unwind/cfi.h"

#include <dwarf.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "base/buffer.h"
#include "base/intern.h"
#include "code/elf/dwarf_file.h"
#include "code/runtimes/runtime.h"

/* The cache has a slot for each value of an address's low bits. A slot holds the other bits and a
 * rule's number in one word, so it is read without a lock, and its size is fixed however long the
 * run. */
#define SLOT_BITS 16
#define SLOT_COUNT (1u << SLOT_BITS)
#define TABLE_SIZE (SLOT_COUNT * sizeof(uint64_t))
#define NO_RULE 1
#define PAGE_BYTES 4096
#define OPEN_FILE_BYTES 32768 /* What libelf and libdw keep of any file. */
#define MOST_INFERRED 16384

/* What libdw has read. It can be dropped at any time, since the rules are copies. */
struct tables {
    bool is_open, has_sought_debug_frame;
    Elf *elf, *debug_elf;
    Dwarf_CFI *eh_frame;
    struct dwarf_file *debug_frame;
};

struct cfi {
    struct module *module;
    const struct arch *arch;
    _Atomic uint64_t *slots;
    const struct cfi_rule **numbered;
    atomic_size_t memory;
    atomic_bool was_used;

    pthread_mutex_t lock; /* For the rest. */
    struct tables tables;
    struct intern rules; /* Most addresses share a few hundred rules. */
    struct map inferred; /* By address and kind: a rule's id plus NO_RULE. */
    uint64_t used_pages[TABLE_SIZE / PAGE_BYTES / 64];
    struct fde_table functions;
    bool has_functions;
};

struct draft {
    struct cfi_rule rule;
    VEC(struct cfi_step) steps;
    VEC(Dwarf_Op) ops;
};

struct cfi *cfi_new(struct module *module, const struct arch *arch)
{
    struct cfi *cfi = must_calloc(1, sizeof *cfi);
    cfi->module = module;
    cfi->arch = arch;
    pthread_mutex_init(&cfi->lock, NULL);
    if (module->machine && module->machine == arch->elf_machine) {
        cfi->slots = must_map_zeros(TABLE_SIZE);
        cfi->numbered = must_map_zeros(TABLE_SIZE);
    }
    return cfi;
}

static void close_tables(struct tables *tables)
{
    dwarf_cfi_end(tables->eh_frame);
    dwarf_file_close(tables->debug_frame);
    elf_end(tables->debug_elf);
    elf_end(tables->elf);
    *tables = (struct tables){0};
}

void cfi_free(struct cfi *cfi)
{
    if (!cfi)
        return;
    close_tables(&cfi->tables);
    unmap_zeros((void *)cfi->slots, TABLE_SIZE);
    unmap_zeros(cfi->numbered, TABLE_SIZE);
    pthread_mutex_destroy(&cfi->lock);
    intern_free(&cfi->rules);
    map_free(&cfi->inferred);
    vec_free(&cfi->functions);
    free(cfi);
}

size_t cfi_memory(const struct cfi *cfi)
{
    return cfi->memory;
}

bool cfi_was_used(struct cfi *cfi)
{
    return atomic_exchange(&cfi->was_used, false);
}

void cfi_trim(struct cfi *cfi)
{
    if (!cfi->memory || pthread_mutex_trylock(&cfi->lock) != 0)
        return;
    close_tables(&cfi->tables);
    map_free(&cfi->inferred);
    madvise((void *)cfi->slots, TABLE_SIZE, MADV_DONTNEED); /* Readers then find empty slots. */
    memset(cfi->used_pages, 0, sizeof cfi->used_pages);
    cfi->memory = 0;
    pthread_mutex_unlock(&cfi->lock);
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

/* Frees the draft, and gives its id among the rules. */
static uint32_t finish(struct cfi *cfi, struct draft *draft)
{
    draft->rule.step_count = (uint16_t)draft->steps.count;
    draft->rule.op_count = (uint16_t)draft->ops.count;
    struct buffer bytes = {0};
    buffer_bytes(&bytes, &draft->rule, sizeof draft->rule);
    buffer_bytes(&bytes, draft->steps.items, draft->steps.count * sizeof *draft->steps.items);
    buffer_bytes(&bytes, draft->ops.items, draft->ops.count * sizeof *draft->ops.items);
    uint32_t id = intern_bytes(&cfi->rules, bytes.items, bytes.count);
    vec_free(&bytes);
    vec_free(&draft->steps);
    vec_free(&draft->ops);
    return id;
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

    return finish(cfi, &draft);
}

static size_t section_size(Elf *elf, const char *name)
{
    GElf_Shdr header;
    return elf_section(elf, name, &header) ? header.sh_size : 0;
}

/* The file's own, or else its debug file's. */
static void open_debug_frame(struct cfi *cfi)
{
    struct tables *tables = &cfi->tables;
    tables->has_sought_debug_frame = true;
    Elf *elf = tables->elf;
    if (!section_size(elf, ".debug_frame"))
        elf = tables->debug_elf = elf_open(module_debug_fd(cfi->module));
    if (section_size(elf, ".debug_frame"))
        tables->debug_frame = dwarf_file_open(elf, ".debug_frame");
    /* libdw's index of it is about twice as large again. */
    cfi->memory += 3 * section_size(elf, ".debug_frame");
}

static uint32_t compile_described(struct cfi *cfi, const struct described_frame *frame)
{
    const struct arch *arch = cfi->arch;
    struct draft draft = {0};
    draft.rule.cfa = (struct cfi_step){frame->is_from_fp ? arch->fp : arch->sp, CFI_IS_OFFSET, 0,
                                       frame->cfa_offset};
    draft.rule.is_root = frame->is_root;
    draft.rule.is_signal = frame->interrupts;
    draft.rule.is_dead_end = frame->is_dead_end;
    if (frame->fp_at)
        vec_push(&draft.steps, (struct cfi_step){arch->fp, CFI_AT_OFFSET, 0, frame->fp_at});
    if (frame->return_at)
        vec_push(&draft.steps,
                 (struct cfi_step){arch->return_address, CFI_AT_OFFSET, 0, frame->return_at});
    return finish(cfi, &draft);
}

static uint32_t look_up(struct cfi *cfi, uint64_t address)
{
    const struct runtime_type *type = cfi->module->recognised_by;
    struct described_frame described;
    if (type && type->describe_frame &&
        type->describe_frame(cfi->module, cfi->arch, address, &described))
        return compile_described(cfi, &described);
    struct tables *tables = &cfi->tables;
    if (!tables->is_open) {
        tables->is_open = true;
        tables->elf = elf_open(module_holds_the_same_build(cfi->module) ? cfi->module->fd : -1);
        tables->eh_frame = dwarf_getcfi_elf(tables->elf);
        cfi->memory += section_size(tables->elf, ".eh_frame") +
                       section_size(tables->elf, ".eh_frame_hdr") + OPEN_FILE_BYTES;
    }
    Dwarf_Frame *frame;
    if (dwarf_cfi_addrframe(tables->eh_frame, address, &frame) < 0) {
        if (!tables->has_sought_debug_frame)
            open_debug_frame(cfi);
        if (dwarf_cfi_addrframe(dwarf_getcfi(dwarf_file_get(tables->debug_frame)), address,
                                &frame) < 0)
            return 0;
    }
    uint32_t id = compile(cfi, frame);
    free(frame);
    return id;
}

static const struct cfi_rule *rule_numbered(const struct cfi *cfi, uint32_t id)
{
    return id ? (const void *)intern_get(&cfi->rules, id) : NULL;
}

static void count_page(struct cfi *cfi, uint64_t slot)
{
    uint64_t page = slot * sizeof *cfi->slots / PAGE_BYTES, bit = UINT64_C(1) << page % 64;
    if (!(cfi->used_pages[page / 64] & bit))
        cfi->memory += PAGE_BYTES;
    cfi->used_pages[page / 64] |= bit;
}

const struct cfi_rule *cfi_rule_at(struct cfi *cfi, uint64_t address)
{
    if (!cfi->slots)
        return NULL;
    if (!atomic_load_explicit(&cfi->was_used, memory_order_relaxed))
        cfi->was_used = true;
    uint64_t low = address % SLOT_COUNT, high = address - low;
    /* For an empty slot or another address's, this is 0 or too large. */
    uint64_t number = atomic_load_explicit(&cfi->slots[low], memory_order_acquire) ^ high;
    if (number && number < SLOT_COUNT)
        return cfi->numbered[number];

    pthread_mutex_lock(&cfi->lock);
    uint32_t id = look_up(cfi, address);
    const struct cfi_rule *rule = rule_numbered(cfi, id);
    number = id + NO_RULE;
    if (number < SLOT_COUNT) {
        if (rule && !cfi->numbered[number])
            cfi->numbered[number] = rule;
        count_page(cfi, low);
        atomic_store_explicit(&cfi->slots[low], high | number, memory_order_release);
    }
    pthread_mutex_unlock(&cfi->lock);
    return rule;
}

static size_t read_code(const void *module, uint64_t address, void *bytes, size_t size)
{
    return module_read_code(module, address, bytes, size);
}

static uint32_t infer(struct cfi *cfi, uint64_t pc, bool is_in_call)
{
    const struct arch *arch = cfi->arch;
    struct inferred_frame frame;
    if (!arch->infer_frame((struct code_reader){read_code, cfi->module}, pc, is_in_call, &frame))
        return 0;
    struct draft draft = {0};
    draft.rule.cfa = (struct cfi_step){frame.is_from_fp ? arch->fp : arch->sp, CFI_IS_OFFSET, 0,
                                       frame.cfa_offset};
    draft.rule.loses_fp = !frame.keeps_fp && !frame.fp_below_cfa;
    if (frame.fp_below_cfa)
        vec_push(&draft.steps, (struct cfi_step){arch->fp, CFI_AT_OFFSET, 0, -frame.fp_below_cfa});
    vec_push(&draft.steps, (struct cfi_step){arch->return_address, CFI_AT_OFFSET, 0, -8});
    return finish(cfi, &draft);
}

const struct cfi_rule *cfi_rule_inferred(struct cfi *cfi, uint64_t pc, bool is_in_call)
{
    if (!cfi->slots || !cfi->arch->infer_frame)
        return NULL;
    pthread_mutex_lock(&cfi->lock);
    uint64_t key = pc << 1 | is_in_call, number = map_number(&cfi->inferred, key);
    if (!number) {
        if (cfi->inferred.count == MOST_INFERRED)
            map_free(&cfi->inferred);
        map_set_number(&cfi->inferred, key, number = infer(cfi, pc, is_in_call) + NO_RULE);
    }
    const struct cfi_rule *rule = rule_numbered(cfi, (uint32_t)number - NO_RULE);
    pthread_mutex_unlock(&cfi->lock);
    return rule;
}

const struct code_range *cfi_function_at(struct cfi *cfi, uint64_t address)
{
    pthread_mutex_lock(&cfi->lock);
    if (!cfi->has_functions) {
        Elf *elf = elf_open(cfi->module->fd);
        fde_table_load(&cfi->functions, elf);
        elf_end(elf);
    }
    cfi->has_functions = true;
    pthread_mutex_unlock(&cfi->lock);
    return fde_table_find(&cfi->functions, address);
}
