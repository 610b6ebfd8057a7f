#include "source/calls/x86_64/disassembly.h"

#include <Zydis/Zydis.h>

#define INDEX_STEP 16

static int by_address(const void *a, const void *b)
{
    return ORDER(((const struct section *)a)->address, ((const struct section *)b)->address);
}

static void read_sections(struct disassembly *disassembly)
{
    size_t names = 0;
    elf_getshdrstrndx(disassembly->elf, &names);
    for (Elf_Scn *scn = NULL; (scn = elf_nextscn(disassembly->elf, scn));) {
        GElf_Shdr header;
        if (!gelf_getshdr(scn, &header) || !(header.sh_flags & SHF_ALLOC) ||
            header.sh_type == SHT_NOBITS || header.sh_addr >= PLAN_MAX_ADDRESS ||
            header.sh_size >= PLAN_MAX_ADDRESS - header.sh_addr)
            continue;
        const char *name = elf_strptr(disassembly->elf, names, header.sh_name) ?: "";
        bool is_plt = strncmp(name, ".plt", 4) == 0 || strcmp(name, ".iplt") == 0;
        struct section section = {(uint32_t)header.sh_addr, elf_section_bytes(scn), header,
                                  header.sh_flags & SHF_EXECINSTR && !is_plt};
        if (section.bytes.left && section.bytes.left == header.sh_size)
            vec_push(&disassembly->sections, section);
    }
    vec_sort(&disassembly->sections, by_address);
    for (size_t i = 1; i < disassembly->sections.count;) {
        const struct section *section = &disassembly->sections.items[i];
        if (section->address < section[-1].address + section[-1].bytes.left)
            vec_remove(&disassembly->sections, i, 1);
        else
            i++;
    }
}

static const struct section *section_at(const struct disassembly *disassembly, uint64_t address)
{
    size_t rank = vec_rank(&disassembly->sections, address, address);
    const struct section *section = rank ? &disassembly->sections.items[rank - 1] : NULL;
    return section && address - section->address < section->bytes.left ? section : NULL;
}

struct cursor disassembly_bytes(const struct disassembly *disassembly, uint64_t address)
{
    const struct section *section = section_at(disassembly, address);
    struct cursor bytes = section ? section->bytes : cursor_over(NULL, 0);
    cursor_take(&bytes, section ? address - section->address : 0);
    return bytes;
}

static void add_region(struct disassembly *disassembly, uint64_t start, uint64_t size,
                       const char *symbol)
{
    const struct section *section = section_at(disassembly, start);
    if (section && section->is_code && size && size <= disassembly_bytes(disassembly, start).left)
        vec_push(&disassembly->regions, (struct region){.start = (uint32_t)start,
                                                        .end = (uint32_t)(start + size),
                                                        .symbol = symbol});
}

static int by_start(const void *a, const void *b)
{
    const struct region *left = a, *right = b;
    return ORDER(left->start, right->start) ?: ORDER(!*left->symbol, !*right->symbol);
}

static void find_regions(struct disassembly *disassembly)
{
    const struct symbols *symbols = module_symbols(disassembly->module);
    vec_each (range, &symbols->bounds)
        add_region(disassembly, range->start, range->size, "");
    vec_each (symbol, &symbols->named) {
        bool has_better_name =
            symbol < vec_last(&symbols->named) && symbol[1].start == symbol->start;
        bool has_end =
            !(symbol->flags & SYMBOL_UNSIZED) || fde_table_find(&symbols->bounds, symbol->start);
        if (!has_better_name && has_end)
            add_region(disassembly, symbol->start, symbol->size, symbol_name(symbols, symbol));
    }
    vec_sort(&disassembly->regions, by_start);
    size_t kept = 0;
    vec_each (region, &disassembly->regions) {
        struct region *last = kept ? &disassembly->regions.items[kept - 1] : NULL;
        if (!last || region->start >= last->end) {
            disassembly->regions.items[kept++] = *region;
            continue;
        }
        if (region->start > last->start && (*region->symbol || !*last->symbol))
            region_reject(last, VERDICT_SHARES_CODE);
        last->end = MAX(last->end, region->end);
    }
    disassembly->regions.count = kept;
}

static enum flow flow_of(const ZydisDecodedInstruction *decoded)
{
    bool is_direct = decoded->raw.imm[0].is_relative;
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_NOP:
        return FLOW_NOP;
    case ZYDIS_MNEMONIC_RET:
        return decoded->opcode == 0xc3 || decoded->opcode == 0xc2 ? FLOW_RETURN : FLOW_STOP;
    case ZYDIS_MNEMONIC_CALL:
        return is_direct                     ? FLOW_CALL
               : decoded->raw.modrm.reg == 2 ? FLOW_INDIRECT_CALL
                                             : FLOW_FIXED;
    case ZYDIS_MNEMONIC_JMP:
        return is_direct ? FLOW_JUMP : FLOW_INDIRECT_JUMP;
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
        return FLOW_STOP;
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_ENDBR64:
        return FLOW_FIXED;
    default:
        break;
    }
    unsigned conditions = decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT ? 0x70 : 0x80;
    return !is_direct                               ? FLOW_NEXT
           : (decoded->opcode & 0xf0) == conditions ? FLOW_BRANCH
                                                    : FLOW_FIXED;
}

/* A constant that the instruction loads or adds, if it is wide enough for an address; or 0. */
static uint32_t constant_of(const ZydisDecodedInstructionRaw *raw)
{
    uint64_t value = raw->imm[0].size >= 32                      ? raw->imm[0].value.u
                     : !raw->imm[0].size && raw->disp.size == 32 ? (uint64_t)raw->disp.value
                                                                 : 0;
    return value < PLAN_MAX_ADDRESS ? (uint32_t)value : 0;
}

static enum shape shape_of(const ZydisDecodedInstruction *decoded, enum flow flow)
{
    enum { RM_SIB = 4, BASE_STACK = 4, BASE_NONE = 5, MOD_REGISTER = 3 };
    const ZydisDecodedInstructionRaw *raw = &decoded->raw;
    bool has_sib = raw->modrm.mod != MOD_REGISTER && raw->modrm.rm == RM_SIB;
    if (flow == FLOW_INDIRECT_JUMP && raw->modrm.mod == MOD_REGISTER)
        return SHAPE_REGISTER;
    if (flow == FLOW_INDIRECT_JUMP && has_sib && raw->modrm.mod == 0 && raw->sib.base == BASE_NONE)
        return SHAPE_TABLE;
    if (flow == FLOW_INDIRECT_CALL && has_sib && raw->sib.base == BASE_STACK && !raw->rex.B)
        return SHAPE_USES_STACK;
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
        if (raw->imm[0].size)
            return constant_of(raw) ? SHAPE_CONSTANT : SHAPE_OTHER;
        return raw->modrm.mod == MOD_REGISTER && raw->rex.W ? SHAPE_ADD : SHAPE_OTHER;
    case ZYDIS_MNEMONIC_LEA:
        if (raw->modrm.mod == 0 && raw->modrm.rm == BASE_NONE)
            return SHAPE_ADDRESS;
        return constant_of(raw) ? SHAPE_CONSTANT : SHAPE_OTHER;
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_PUSH:
        return raw->imm[0].size && constant_of(raw) ? SHAPE_CONSTANT : SHAPE_OTHER;
    case ZYDIS_MNEMONIC_ENDBR64:
        return SHAPE_ENDBR;
    case ZYDIS_MNEMONIC_INT3:
        return SHAPE_TRAP;
    default:
        return SHAPE_OTHER;
    }
}

/* False for what no compiler writes, and so is likelier to be data. */
static bool describe(struct instruction *instruction, const ZydisDecodedInstruction *decoded,
                     bool is_position_dependent)
{
    const ZydisDecodedInstructionRaw *raw = &decoded->raw;
    instruction->size = decoded->length;
    instruction->flow = flow_of(decoded);
    instruction->shape = shape_of(decoded, instruction->flow);
    instruction->modrm_at = raw->modrm.offset;
    int64_t displacement = 0;
    if (raw->imm[0].is_relative) {
        instruction->relative_at = raw->imm[0].offset;
        displacement = raw->imm[0].value.s;
        if (raw->imm[0].size == 16)
            return false;
    } else if (raw->disp.size == 32 && raw->modrm.offset && raw->modrm.mod == 0 &&
               raw->modrm.rm == 5 && instruction->flow != FLOW_NOP) {
        instruction->relative_at = raw->disp.offset;
        displacement = raw->disp.value;
        if (decoded->address_width != 64)
            return false;
    }
    if (instruction->shape == SHAPE_CONSTANT &&
        (!is_position_dependent || instruction->relative_at))
        instruction->shape = SHAPE_OTHER;
    int64_t target = instruction->shape == SHAPE_CONSTANT ? constant_of(raw)
                     : instruction->relative_at ? instruction_end(instruction) + displacement
                                                : 0;
    instruction->target = (uint32_t)target;
    return target >= 0 && target < PLAN_MAX_ADDRESS;
}

/* Decoding starts afresh at each region, so data between them cannot put it out of step. */
static void decode(struct disassembly *disassembly, const ZydisDecoder *decoder, uint32_t address,
                   uint32_t end, struct region *region)
{
    struct cursor code = disassembly_bytes(disassembly, address);
    while (address < end) {
        ZydisDecodedInstruction decoded;
        struct instruction instruction = {.address = address};
        if (!ZYAN_SUCCESS(
                ZydisDecoderDecodeInstruction(decoder, NULL, code.at, end - address, &decoded)) ||
            !describe(&instruction, &decoded, disassembly->is_position_dependent)) {
            instruction = (struct instruction){.address = address, .size = 1, .flow = FLOW_FIXED};
            region_reject(region, VERDICT_NOT_CODE);
        }
        vec_push(&disassembly->instructions, instruction);
        cursor_take(&code, instruction.size);
        address += instruction.size;
    }
}

static void decode_sections(struct disassembly *disassembly)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    size_t next = 0;
    vec_push(&disassembly->instructions, (struct instruction){.flow = FLOW_STOP});
    vec_each (section, &disassembly->sections) {
        if (!section->is_code)
            continue;
        uint32_t at = section->address, end = at + (uint32_t)section->bytes.left;
        disassembly->low = disassembly->high ? disassembly->low : at;
        disassembly->high = end;
        for (; next < disassembly->regions.count && disassembly->regions.items[next].start < end;
             next++) {
            struct region *region = &disassembly->regions.items[next];
            decode(disassembly, &decoder, at, region->start, NULL);
            decode(disassembly, &decoder, region->start, region->end, region);
            at = region->end;
        }
        decode(disassembly, &decoder, at, end, NULL);
        vec_push(&disassembly->instructions,
                 (struct instruction){.address = end, .flow = FLOW_STOP});
    }
}

static void make_index(struct disassembly *disassembly)
{
    size_t steps = (disassembly->high - disassembly->low) / INDEX_STEP + 1;
    disassembly->index = must_calloc(steps, sizeof *disassembly->index);
    for (uint32_t step = 0, at = 0; step < steps; step++) {
        while (disassembly->instructions.items[at].address < disassembly->low + step * INDEX_STEP)
            at++;
        disassembly->index[step] = at;
    }
}

struct instruction *disassembly_at(const struct disassembly *disassembly, uint64_t address)
{
    if (address < disassembly->low || address >= disassembly->high)
        return NULL;
    struct instruction *at =
        &disassembly->instructions
             .items[disassembly->index[(address - disassembly->low) / INDEX_STEP]];
    while (at->address < address || (at->address == address && !at->size))
        at++;
    return at->address == address ? at : NULL;
}

struct region *disassembly_region(const struct disassembly *disassembly, uint64_t address)
{
    size_t rank = vec_rank(&disassembly->regions, start, address);
    return rank && address < disassembly->regions.items[rank - 1].end
               ? &disassembly->regions.items[rank - 1]
               : NULL;
}

void disassembly_read(struct disassembly *disassembly, struct module *module, Elf *elf)
{
    GElf_Ehdr header;
    *disassembly = (struct disassembly){.module = module,
                                        .elf = elf,
                                        .is_position_dependent =
                                            gelf_getehdr(elf, &header) && header.e_type == ET_EXEC};
    read_sections(disassembly);
    find_regions(disassembly);
    decode_sections(disassembly);
    make_index(disassembly);
    vec_each (region, &disassembly->regions) {
        region->head = region;
        region->first = region->limit = disassembly_at(disassembly, region->start);
        while (region->limit->address < region->end)
            region->limit++;
    }
}

void disassembly_free(struct disassembly *disassembly)
{
    vec_free(&disassembly->sections);
    vec_free(&disassembly->regions);
    vec_free(&disassembly->instructions);
    free(disassembly->index);
}
