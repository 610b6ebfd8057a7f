#include "code/elf/fde.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/map.h"
#include "code/elf/elf_file.h"

uint64_t fde_read_encoded(struct cursor *cursor, uint8_t encoding, size_t word_size)
{
    switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
        return cursor_fixed(cursor, word_size);
    case DW_EH_PE_uleb128:
        return cursor_varint(cursor);
    case DW_EH_PE_udata4:
        return cursor_u32(cursor);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int64_t)(int32_t)cursor_u32(cursor);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(cursor);
    default:
        cursor_fail(cursor);
        return 0;
    }
}

/* That of a function's address in the low byte, and that of its exception table in the next. */
static unsigned encodings_of(const Dwarf_CIE *cie, size_t word_size)
{
    struct cursor data = cursor_over(cie->augmentation_data, cie->augmentation_data_size);
    unsigned address = DW_EH_PE_absptr, table = DW_EH_PE_omit;
    for (const char *letter = cie->augmentation; *letter; letter++) {
        if (*letter == 'R')
            address = cursor_u8(&data);
        if (*letter == 'L')
            table = cursor_u8(&data);
        if (*letter == 'P')
            fde_read_encoded(&data, cursor_u8(&data), word_size);
    }
    return table << 8 | address;
}

/* `bias` turns a place in memory into an address in the file. */
static uint64_t read_address(struct cursor *fde, uint8_t encoding, size_t word_size, uint64_t bias)
{
    uint64_t here = (uintptr_t)fde->at + bias, value = fde_read_encoded(fde, encoding, word_size);
    return value && (encoding & 0x70) == DW_EH_PE_pcrel ? here + value : value;
}

void fde_each(Elf *elf,
              void (*visit)(void *context, struct code_range range, uint64_t exception_table),
              void *context)
{
    GElf_Shdr header;
    Elf_Data *data = elf_getdata(elf_section(elf, ".eh_frame", &header), NULL);
    const unsigned char *ident = (const unsigned char *)elf_getident(elf, NULL);
    if (!data || !data->d_buf || !ident)
        return;
    size_t word_size = ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
    uint64_t bias = header.sh_addr - (uintptr_t)data->d_buf;
    struct map encodings = {0}; /* By the CIE's offset; one more than its encodings. */
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off at = 0, next; dwarf_next_cfi(ident, data, true, at, &next, &entry) == 0;
         at = next) {
        if (dwarf_cfi_cie_p(&entry)) {
            map_set_number(&encodings, at, encodings_of(&entry.cie, word_size) + 1u);
            continue;
        }
        uintptr_t both = map_number(&encodings, entry.fde.CIE_pointer) - 1;
        uint8_t encoding = (uint8_t)both, table_encoding = (uint8_t)(both >> 8);
        struct cursor fde = cursor_over(entry.fde.start, (size_t)(entry.fde.end - entry.fde.start));
        uint64_t start = read_address(&fde, encoding, word_size, bias);
        uint64_t size = fde_read_encoded(&fde, encoding, word_size);
        if (fde.failed || !size)
            continue;
        struct cursor more = cursor_sized(&fde);
        visit(context, (struct code_range){start, size},
              table_encoding == DW_EH_PE_omit
                  ? 0
                  : read_address(&more, table_encoding, word_size, bias));
    }
    map_free(&encodings);
}

static int by_start(const void *a, const void *b)
{
    return ORDER(((const struct code_range *)a)->start, ((const struct code_range *)b)->start);
}

static void add_range(void *table, struct code_range range, uint64_t exception_table)
{
    (void)exception_table;
    vec_push((struct fde_table *)table, range);
}

void fde_table_load(struct fde_table *table, Elf *elf)
{
    fde_each(elf, add_range, table);
    vec_sort(table, by_start);
}

const struct code_range *fde_table_find(const struct fde_table *table, uint64_t address)
{
    size_t rank = vec_rank(table, start, address);
    const struct code_range *range = rank ? &table->items[rank - 1] : NULL;
    return range && address - range->start < range->size ? range : NULL;
}
