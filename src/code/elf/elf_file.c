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
