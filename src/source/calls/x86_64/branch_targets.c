#include "source/calls/x86_64/branch_targets.h"

#include <dwarf.h>

#include "base/map.h"

#define TABLE_ALIGNMENT 16

/* Marks a place that a table or a pointer leads to. False if no instruction starts there. */
static bool pin_label(struct disassembly *disassembly, uint64_t address)
{
    struct instruction *instruction = disassembly_at(disassembly, address);
    if (instruction)
        instruction->marks |= MARK_PINNED | MARK_LABEL;
    return instruction;
}

static void pin_pointer(struct disassembly *disassembly, uint64_t address)
{
    struct region *region =
        pin_label(disassembly, address) ? disassembly_region(disassembly, address) : NULL;
    if (region && region->start == address)
        region->is_called = true;
}

/* An exception's landing pad starts with endbr64 under -fcf-protection, which stays in place. */
static void mark_landing_pad(struct instruction *instruction)
{
    instruction[instruction->shape == SHAPE_ENDBR].marks |= MARK_LANDING_PAD;
}

/* A switch in position-independent code: offsets from the table's own address. Nothing says where
 * it ends. A case that cannot happen may lead to the end of the function. */
static void read_jump_table(struct disassembly *disassembly, uint32_t table)
{
    struct cursor entries = disassembly_bytes(disassembly, table);
    while (entries.left >= 4) {
        uint32_t target = table + cursor_u32(&entries);
        const struct region *before = disassembly_region(disassembly, target - 1);
        if (!pin_label(disassembly, target) && !(before && before->end == target))
            return;
    }
}

static void follow_branch(struct disassembly *disassembly, const struct instruction *from,
                          const struct region *own)
{
    struct instruction *to = disassembly_at(disassembly, from->target);
    bool stays = own && from->target > own->start && from->target < own->end;
    struct region *region =
        stays && to && !is_call(from) ? NULL : disassembly_region(disassembly, from->target);
    if (!to) {
        region_reject(region, VERDICT_NOT_CODE);
        return;
    }
    to->marks |= !own || !is_direct_jump(from) ? MARK_PINNED
                 : is_short_jump(from)         ? MARK_TARGET | MARK_SHORT_TARGET
                                               : MARK_TARGET;
    if (!region)
        return;
    if (region->start != from->target && is_call(from))
        region_reject(region, VERDICT_SHARES_CODE);
    if (region->start == from->target && (region != own || is_call(from))) {
        region->is_called |= is_call(from);
        region->is_jumped_to |= from->flow == FLOW_JUMP;
        region->is_branched_to |= from->flow == FLOW_BRANCH;
    }
}

static void follow_operand(struct disassembly *disassembly, const struct instruction *from)
{
    bool is_code = from->target >= disassembly->low && from->target < disassembly->high;
    struct region *region = is_code ? disassembly_region(disassembly, from->target) : NULL;
    if (from->shape != SHAPE_ADDRESS && from->shape != SHAPE_CONSTANT) {
        region_reject(region, VERDICT_NOT_CODE); /* Its bytes are read as data. */
        pin_label(disassembly, from->target);
        return;
    }
    pin_pointer(disassembly, from->target);
    if (from->shape != SHAPE_ADDRESS)
        return;
    if (!region)
        read_jump_table(disassembly, from->target);
    else if (region->start != from->target) /* There is no telling what is added to it. */
        region_reject(region, VERDICT_UNKNOWN_JUMP);
}

static bool returns_twice(const char *symbol)
{
    static const char *const names[] = {"setjmp", "sigsetjmp", "vfork", "getcontext"};
    symbol += strspn(symbol, "_");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcspn(symbol, "@") == strlen(names[i]) &&
            strncmp(symbol, names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

/* The addresses of those functions and their stubs, and of their slots in the GOT. */
static void find_twice_returning(const struct disassembly *disassembly, struct map *addresses)
{
    const struct symbols *symbols = module_symbols(disassembly->module);
    vec_each (symbol, &symbols->named)
        if (returns_twice(symbol_name(symbols, symbol)))
            map_set_number(addresses, symbol->start, 1);
    vec_each (section, &disassembly->sections) {
        Elf_Scn *table = elf_getscn(disassembly->elf, section->header.sh_link);
        GElf_Shdr header;
        if (section->header.sh_type != SHT_RELA || !gelf_getshdr(table, &header))
            continue;
        for (struct cursor entries = section->bytes; entries.left;) {
            uint64_t slot = cursor_u64(&entries), info = cursor_u64(&entries);
            cursor_u64(&entries);
            GElf_Sym symbol;
            if (GELF_R_TYPE(info) == R_X86_64_GLOB_DAT &&
                gelf_getsym(elf_getdata(table, NULL), (int)GELF_R_SYM(info), &symbol) &&
                returns_twice(elf_strptr(disassembly->elf, header.sh_link, symbol.st_name) ?: ""))
                map_set_number(addresses, slot, 1);
        }
    }
}

static void follow_code(struct disassembly *disassembly)
{
    struct map twice_returning = {0};
    find_twice_returning(disassembly, &twice_returning);
    size_t next = 0;
    vec_each (instruction, &disassembly->instructions) {
        while (next < disassembly->regions.count &&
               disassembly->regions.items[next].limit <= instruction)
            next++;
        const struct region *own =
            next < disassembly->regions.count ? &disassembly->regions.items[next] : NULL;
        if (is_call(instruction))
            instruction[1].marks |= MARK_PINNED;
        if (is_call(instruction) && map_number(&twice_returning, instruction->target))
            mark_landing_pad(instruction + 1);
        if (is_direct_jump(instruction) || instruction->flow == FLOW_CALL ||
            (instruction->flow == FLOW_FIXED && instruction->relative_at))
            follow_branch(disassembly, instruction, own && own->first <= instruction ? own : NULL);
        else if (instruction->target)
            follow_operand(disassembly, instruction);
    }
    map_free(&twice_returning);
}

/* In a module that can be loaded anywhere, a pointer is a relocation's addend or is written over.
 */
static void follow_data(struct disassembly *disassembly)
{
    vec_each (section, &disassembly->sections) {
        const GElf_Shdr *header = &section->header;
        bool has_addends = header->sh_type == SHT_RELA;
        if (section->is_code ||
            !(disassembly->is_position_dependent || has_addends || header->sh_flags & SHF_WRITE))
            continue;
        struct cursor words = section->bytes;
        cursor_take(&words, -section->address % 8);
        while (words.left) {
            cursor_take(&words, has_addends ? 16 : 0);
            pin_pointer(disassembly, cursor_u64(&words));
        }
    }
}

static void follow_exception_table(void *context, struct code_range range, uint64_t address)
{
    struct disassembly *disassembly = context;
    if (!address)
        return;
    struct cursor table = disassembly_bytes(disassembly, address);
    uint64_t base = range.start;
    uint8_t encoding = cursor_u8(&table);
    if (encoding != DW_EH_PE_omit)
        base = fde_read_encoded(&table, encoding, 8) +
               ((encoding & 0x70) == DW_EH_PE_pcrel ? address + 1 : 0);
    if (cursor_u8(&table) != DW_EH_PE_omit)
        cursor_varint(&table); /* Where the types are. */
    encoding = cursor_u8(&table);
    struct cursor sites = cursor_sized(&table);
    while (sites.left) {
        fde_read_encoded(&sites, encoding, 8);
        fde_read_encoded(&sites, encoding, 8);
        uint64_t pad = fde_read_encoded(&sites, encoding, 8);
        cursor_varint(&sites);
        struct instruction *instruction = pad ? disassembly_at(disassembly, base + pad) : NULL;
        if (instruction) {
            instruction->marks |= MARK_PINNED;
            mark_landing_pad(instruction);
        } else if (pad) {
            cursor_fail(&sites);
        }
    }
    if (sites.failed)
        region_reject(disassembly_region(disassembly, range.start), VERDICT_UNKNOWN_JUMP);
}

static bool is_idle_padding(const struct instruction *instruction)
{
    return (instruction->flow == FLOW_NOP || instruction->shape == SHAPE_TRAP) &&
           !(instruction->marks & (MARK_TARGET | MARK_PINNED));
}

/* What follows a region may be a table that starts as padding does. Unless the padding goes all the
 * way to the next region, only as much counts as would align such a table. */
static const struct instruction *padding_limit(const struct disassembly *disassembly,
                                               const struct region *region)
{
    const struct instruction *at = region->limit;
    while (is_idle_padding(at))
        at++;
    if (at->size && !disassembly_region(disassembly, at->address))
        while (at > region->limit && at->address > roundup(region->end, TABLE_ALIGNMENT))
            at--;
    return at;
}

static void find_dead_padding(const struct disassembly *disassembly, const struct region *region)
{
    const struct instruction *limit = padding_limit(disassembly, region);
    for (struct instruction *at = region->first + 1; at < limit; at++)
        if (is_idle_padding(at) && (!falls_through(at - 1) || at[-1].marks & MARK_DEAD))
            at->marks |= MARK_DEAD;
}

void branch_targets_find(struct disassembly *disassembly)
{
    vec_each (region, &disassembly->regions)
        region->first->marks |= MARK_PINNED;
    vec_each (symbol, &module_symbols(disassembly->module)->named) {
        struct instruction *instruction = disassembly_at(disassembly, symbol->start);
        if (instruction)
            instruction->marks |= MARK_PINNED;
    }
    follow_code(disassembly);
    follow_data(disassembly);
    fde_each(disassembly->elf, follow_exception_table, disassembly);
    vec_each (region, &disassembly->regions)
        if (region->verdict == VERDICT_TRACED)
            find_dead_padding(disassembly, region);
}
