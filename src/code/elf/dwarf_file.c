#include "code/elf/dwarf_file.h"

#include <zstd.h>

#include "base/units.h"
#include "base/vec.h"
#include "code/elf/elf_file.h"

#define COMPRESSED_WITH_ZSTD 2 /* ELFCOMPRESS_ZSTD */

/* A section that claims to grow more than this is taken to be damaged. */
#define MOST_GROWTH 1024

struct dwarf_file {
    Dwarf *dwarf;
    VEC(void *) unpacked;
};

static void unpack(struct dwarf_file *file, Elf *elf, Elf_Scn *section, GElf_Shdr *header)
{
    GElf_Chdr packing;
    if (!(header->sh_flags & SHF_COMPRESSED) || !gelf_getchdr(section, &packing) ||
        packing.ch_type != COMPRESSED_WITH_ZSTD || packing.ch_size / MOST_GROWTH > header->sh_size)
        return;
    struct cursor packed = elf_section_bytes(section);
    cursor_take(&packed, gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT));
    void *bytes = malloc(packing.ch_size);
    vec_push(&file->unpacked, bytes);
    if (!bytes ||
        ZSTD_decompress(bytes, packing.ch_size, packed.at, packed.left) != packing.ch_size)
        return;
    Elf_Data *data = elf_getdata(section, NULL);
    data->d_buf = bytes;
    data->d_size = header->sh_size = packing.ch_size;
    data->d_type = ELF_T_BYTE;
    header->sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
    gelf_update_shdr(section, header);
}

struct dwarf_file *dwarf_file_open(Elf *elf, const char *only)
{
    size_t names;
    if (elf_getshdrstrndx(elf, &names) < 0)
        return NULL;
    struct dwarf_file *file = must_calloc(1, sizeof *file);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        const char *kind = name ? strstr(name, "debug_") : NULL;
        if (kind && only && strcmp(kind, only + 1) != 0) {
            header.sh_type = SHT_NOBITS;
            gelf_update_shdr(section, &header);
        } else if (kind) {
            unpack(file, elf, section, &header);
        }
    }
    file->dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    return file;
}

Dwarf *dwarf_file_get(const struct dwarf_file *file)
{
    return file ? file->dwarf : NULL;
}

void dwarf_file_close(struct dwarf_file *file)
{
    if (!file)
        return;
    dwarf_end(file->dwarf);
    vec_free_objects(&file->unpacked);
    free(file);
}

bool dwarf_strings_are_terminated(Dwarf *dwarf)
{
    static const char *const names[] = {".debug_str", ".debug_line_str", ".zdebug_str",
                                        ".zdebug_line_str"};
    for (size_t i = 0; dwarf && i < COUNT_OF(names); i++) {
        struct cursor strings =
            elf_section_bytes(elf_section(dwarf_getelf(dwarf), names[i], &(GElf_Shdr){0}));
        if (strings.left && strings.at[strings.left - 1])
            return false;
    }
    return true;
}
