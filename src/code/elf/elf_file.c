#include "code/elf/elf_file.h"

#include <elfutils/libdwelf.h>
#include <stdio.h>

#define GO_HASH_SIZE 20

__attribute__((constructor)) static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

Elf *elf_open(int fd)
{
    Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ, NULL);
    if (elf_kind(elf) == ELF_K_ELF)
        return elf;
    elf_end(elf);
    return NULL;
}

Elf_Scn *elf_section(Elf *elf, const char *name, GElf_Shdr *header)
{
    size_t names;
    if (elf_getshdrstrndx(elf, &names) < 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, header) || header->sh_type == SHT_NOBITS)
            continue;
        const char *found = elf_strptr(elf, names, header->sh_name);
        if (found && strcmp(found, name) == 0)
            return section;
    }
    return NULL;
}

struct cursor elf_section_bytes(Elf_Scn *section)
{
    const Elf_Data *data = elf_getdata(section, NULL);
    return data && data->d_buf ? cursor_over(data->d_buf, data->d_size) : cursor_over(NULL, 0);
}

uint64_t elf_first_address(int fd)
{
    Elf *elf = elf_open(fd);
    GElf_Phdr header = {0};
    for (int i = 0; header.p_type != PT_LOAD && gelf_getphdr(elf, i, &header);)
        i++;
    elf_end(elf);
    return header.p_type == PT_LOAD ? header.p_vaddr : 0;
}

void elf_build_id(Elf *elf, char text[BUILD_ID_TEXT_SIZE])
{
    const void *id;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &id);
    /* Before 1.24, Go's linker gives only an id of its own. That ends with a hash of the contents.
     */
    struct cursor note =
        elf_section_bytes(size > 0 ? NULL : elf_section(elf, ".note.go.buildid", &(GElf_Shdr){0}));
    cursor_u32(&note);
    uint32_t length = cursor_u32(&note);
    cursor_take(&note,
                8 + (uint64_t)length - GO_HASH_SIZE); /* The type and the owner come first. */
    if (note.left >= GO_HASH_SIZE && length > GO_HASH_SIZE) {
        id = note.at;
        size = GO_HASH_SIZE;
    }
    text[0] = '\0';
    for (ssize_t i = 0; i < size && i < BUILD_ID_TEXT_SIZE / 2; i++)
        snprintf(text + 2 * i, 3, "%02x", ((const uint8_t *)id)[i]);
}

static Elf_Scn *section_of_type(Elf *elf, uint32_t type, GElf_Shdr *header)
{
    Elf_Scn *section = NULL;
    while ((section = elf_nextscn(elf, section)))
        if (gelf_getshdr(section, header) && header->sh_type == type)
            break;
    return section;
}

static bool symbol_is(Elf *elf, uint32_t index, const char *name, GElf_Sym *symbol)
{
    GElf_Shdr header;
    Elf_Scn *table = section_of_type(elf, SHT_DYNSYM, &header);
    if (!table || !gelf_getsym(elf_getdata(table, NULL), (int)index, symbol))
        return false;
    const char *found = elf_strptr(elf, header.sh_link, symbol->st_name);
    return found && symbol->st_shndx != SHN_UNDEF && strcmp(found, name) == 0;
}

static bool find_by_gnu_hash(Elf *elf, struct cursor table, const char *name, GElf_Sym *symbol)
{
    uint32_t hash = (uint32_t)elf_gnu_hash(name);
    uint32_t bucket_count = cursor_u32(&table), first = cursor_u32(&table);
    uint64_t filter_words = cursor_u32(&table);
    cursor_take(&table, 4 + filter_words * (gelf_getclass(elf) == ELFCLASS64 ? 8 : 4));
    struct cursor buckets = cursor_take(&table, 4 * (uint64_t)bucket_count);
    cursor_take(&buckets, 4 * (uint64_t)(hash % (bucket_count ?: 1)));
    uint32_t index = cursor_u32(&buckets);
    cursor_take(&table, index < first || !index ? UINT64_MAX : 4 * (uint64_t)(index - first));
    for (uint32_t entry = 0; table.left && !(entry & 1); index++) {
        entry = cursor_u32(&table);
        if ((entry | 1) == (hash | 1) && symbol_is(elf, index, name, symbol))
            return true;
    }
    return false;
}

bool elf_exported_symbol(Elf *elf, const char *name, GElf_Sym *symbol)
{
    GElf_Shdr header;
    Elf_Scn *hashes = section_of_type(elf, SHT_GNU_HASH, &header);
    if (hashes)
        return find_by_gnu_hash(elf, elf_section_bytes(hashes), name, symbol);
    const Elf_Data *table = elf_getdata(section_of_type(elf, SHT_DYNSYM, &header), NULL);
    for (uint32_t i = 0; table && i < table->d_size / gelf_fsize(elf, ELF_T_SYM, 1, EV_CURRENT);
         i++)
        if (symbol_is(elf, i, name, symbol))
            return true;
    return false;
}
