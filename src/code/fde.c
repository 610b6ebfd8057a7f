#include "code/fde.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/map.h"
#include "code/elf_file.h"

/* The number in a DW_EH_PE encoding, before it is made relative to anything. */
static uint64_t read_encoded(struct cursor *cursor, uint8_t encoding, size_t word_size)
{
    switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
        return cursor_fixed(cursor, word_size);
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

static uint8_t address_encoding(const Dwarf_CIE *cie, size_t word_size)
{
    struct cursor data = cursor_over(cie->augmentation_data, cie->augmentation_data_size);
    for (const char *letter = cie->augmentation; *letter; letter++) {
        if (*letter == 'R')
            return cursor_u8(&data);
        if (*letter == 'L')
            cursor_u8(&data);
        if (*letter == 'P')
            read_encoded(&data, cursor_u8(&data), word_size);
    }
    return DW_EH_PE_absptr;
}

static int by_start(const void *a, const void *b)
{
    return ORDER(((const struct code_range *)a)->start, ((const struct code_range *)b)->start);
}

void fde_table_load(struct fde_table *table, Elf *elf)
{
    GElf_Shdr header;
    Elf_Data *data = elf_getdata(elf_section(elf, ".eh_frame", &header), NULL);
    const unsigned char *ident = (const unsigned char *)elf_getident(elf, NULL);
    if (!data || !data->d_buf || !ident)
        return;
    size_t word_size = ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
    struct map encodings = {0}; /* By the CIE's offset; one more than the encoding. */
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off at = 0, next; dwarf_next_cfi(ident, data, true, at, &next, &entry) == 0;
         at = next) {
        if (dwarf_cfi_cie_p(&entry)) {
            map_set_number(&encodings, at, address_encoding(&entry.cie, word_size) + 1u);
            continue;
        }
        uint8_t encoding = (uint8_t)(map_number(&encodings, entry.fde.CIE_pointer) - 1);
        struct cursor fde = cursor_over(entry.fde.start, (size_t)(entry.fde.end - entry.fde.start));
        uint64_t start = read_encoded(&fde, encoding, word_size);
        uint64_t size = read_encoded(&fde, encoding, word_size);
        if ((encoding & 0x70) == DW_EH_PE_pcrel)
            start += header.sh_addr + (uint64_t)(entry.fde.start - (const uint8_t *)data->d_buf);
        if (!fde.failed && size)
            vec_push(table, (struct code_range){start, size});
    }
    map_free(&encodings);
    vec_sort(table, by_start);
}

const struct code_range *fde_table_find(const struct fde_table *table, uint64_t address)
{
    size_t rank = vec_rank(table, start, address);
    const struct code_range *range = rank ? &table->items[rank - 1] : NULL;
    return range && address - range->start < range->size ? range : NULL;
}
