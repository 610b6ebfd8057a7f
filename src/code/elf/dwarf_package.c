#include "code/elf/dwarf_package.h"

#include <dwarf.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/file.h"
#include "code/elf/dwarf_file.h"
#include "code/elf/elf_file.h"

/* The columns of the index, from section 7.3.5.3 of DWARF 5. Only version 5 has the last. */
enum { SECT_INFO = 1, SECT_ABBREV = 3, SECT_STR_OFFSETS = 6, SECT_RNGLISTS = 8 };

#define STR_OFFSETS_HEADER_SIZE 8

struct section {
    const char *name;
    struct cursor bytes;
};

/* An ELF file whose sections point to bytes that others hold. */
struct made_file {
    Elf *elf;
    struct buffer names;
};

struct skeleton {
    struct made_file file;
    struct buffer info;
    Dwarf *dwarf;
};

struct dwarf_package {
    int fd;
    Elf *elf;
    struct dwarf_file *file; /* Keeps the sections unpacked. */
    VEC(struct skeleton) skeletons;
};

static struct cursor bytes_of(Elf *elf, const char *name)
{
    return elf_section_bytes(elf_section(elf, name, &(GElf_Shdr){0}));
}

struct dwarf_package *dwarf_package_open(int fd)
{
    struct dwarf_package *package = must_calloc(1, sizeof *package);
    *package = (struct dwarf_package){.fd = fd, .elf = elf_open(fd)};
    package->file = dwarf_file_open(package->elf, NULL);
    if (bytes_of(package->elf, ".debug_cu_index").left)
        return package;
    dwarf_package_close(package);
    return NULL;
}

static void made_file_free(struct made_file *file)
{
    elf_end(file->elf);
    vec_free(&file->names);
}

void dwarf_package_close(struct dwarf_package *package)
{
    if (!package)
        return;
    vec_each (skeleton, &package->skeletons) {
        dwarf_end(skeleton->dwarf);
        made_file_free(&skeleton->file);
        vec_free(&skeleton->info);
    }
    vec_free(&package->skeletons);
    dwarf_file_close(package->file);
    elf_end(package->elf);
    file_close(&package->fd);
    free(package);
}

static uint32_t word_at(struct cursor table, uint64_t index)
{
    cursor_take(&table, index * 4);
    return cursor_u32(&table);
}

/* The unit's part of a section. Empty if it has none. */
static struct section part_of(Elf *elf, uint64_t id, uint32_t kind, const char *name)
{
    struct cursor index = bytes_of(elf, ".debug_cu_index"), bytes = bytes_of(elf, name);
    cursor_u32(&index); /* The version. */
    uint64_t columns = cursor_u32(&index), units = cursor_u32(&index), slots = cursor_u32(&index);
    struct cursor ids = cursor_take(&index, slots * 8), rows = cursor_take(&index, slots * 4);
    uint64_t row = 0;
    while (ids.left && !row) {
        uint32_t number = cursor_u32(&rows);
        row = cursor_u64(&ids) == id ? number : 0;
    }
    /* A row of kinds comes first, then the units' offsets, and then their sizes. */
    for (uint64_t column = 0; row && column < MIN(columns, SECT_RNGLISTS); column++) {
        if (word_at(index, column) == kind) {
            cursor_take(&bytes, word_at(index, row * columns + column));
            return (struct section){
                name, cursor_take(&bytes, word_at(index, (units + row) * columns + column))};
        }
    }
    return (struct section){.name = name};
}

static void add_section(Elf *elf, size_t name, uint32_t type, struct cursor bytes)
{
    Elf_Scn *section = elf_newscn(elf);
    Elf_Data *data = elf_newdata(section);
    if (!data)
        return;
    data->d_buf = (void *)bytes.at;
    data->d_size = bytes.left;
    gelf_update_shdr(section, &(GElf_Shdr){.sh_name = (uint32_t)name,
                                           .sh_type = type,
                                           .sh_size = bytes.left,
                                           .sh_addralign = 1});
}

/* Nothing is written to `fd` until elf_update(). */
static struct made_file make_file(int fd, const struct section *sections, size_t count)
{
    struct made_file file = {.elf = elf_begin(fd, ELF_C_WRITE, NULL)};
    Elf64_Ehdr *header = elf64_newehdr(file.elf);
    if (!header)
        return file;
    header->e_ident[EI_DATA] = ELFDATA2LSB;
    header->e_version = EV_CURRENT;
    header->e_shstrndx = 1;
    buffer_string(&file.names, "");
    for (size_t i = 0; i < count; i++) {
        if (sections[i].bytes.left) {
            add_section(file.elf, file.names.count, SHT_PROGBITS, sections[i].bytes);
            buffer_string(&file.names, sections[i].name);
            header->e_shstrndx++;
        }
    }
    add_section(file.elf, 0, SHT_STRTAB, cursor_over(file.names.items, file.names.count));
    return file;
}

static struct cursor contents(const struct buffer *buffer)
{
    return cursor_over(buffer->items, buffer->count);
}

/* All units share the package's strings, so only those that this one uses are copied. */
static void write_split_unit(int fd, Elf *elf, uint64_t id, Dwarf_Half version)
{
    struct cursor offsets = part_of(elf, id, SECT_STR_OFFSETS, ".debug_str_offsets.dwo").bytes;
    struct cursor header = cursor_take(&offsets, version < 5 ? 0 : STR_OFFSETS_HEADER_SIZE);
    struct cursor all_strings = bytes_of(elf, ".debug_str.dwo");
    struct buffer own_offsets = {0}, strings = {0};
    buffer_bytes(&own_offsets, header.at, header.left);
    while (offsets.left && strings.count <= all_strings.left) {
        struct cursor string = all_strings;
        cursor_take(&string, cursor_u32(&offsets));
        buffer_u32(&own_offsets, (uint32_t)strings.count);
        buffer_string(&strings, cursor_string(&string));
    }
    const struct section sections[] = {
        part_of(elf, id, SECT_INFO, ".debug_info.dwo"),
        part_of(elf, id, SECT_ABBREV, ".debug_abbrev.dwo"),
        part_of(elf, id, SECT_RNGLISTS, ".debug_rnglists.dwo"),
        {".debug_str_offsets.dwo", contents(&own_offsets)},
        {".debug_str.dwo", contents(&strings)},
    };
    struct made_file file = make_file(fd, sections, COUNT_OF(sections));
    elf_update(file.elf, ELF_C_WRITE);
    made_file_free(&file);
    vec_free(&own_offsets);
    vec_free(&strings);
}

static uint32_t offset_in(Dwarf_Die *die, unsigned name)
{
    Dwarf_Word offset = 0;
    dwarf_formudata(dwarf_attr(die, name, &(Dwarf_Attribute){0}), &offset);
    return (uint32_t)offset;
}

/* The real skeleton, but for the name of its .dwo file. GNU's form of it serves every version. */
static struct skeleton make_skeleton(int fd, Dwarf_Die *real, uint64_t id, uint8_t address_size)
{
#define WIDE(attribute) ((attribute)&0x7f) | 0x80, (attribute) >> 7
    /* clang-format off */
    static const uint8_t abbreviations[] = {
        1, DW_TAG_compile_unit, DW_CHILDREN_no,
        WIDE(DW_AT_GNU_dwo_id), DW_FORM_data8,
        WIDE(DW_AT_GNU_addr_base), DW_FORM_sec_offset,
        WIDE(DW_AT_GNU_ranges_base), DW_FORM_sec_offset,
        DW_AT_low_pc, DW_FORM_addr,
        WIDE(DW_AT_GNU_dwo_name), DW_FORM_string,
        0, 0, 0};
    /* clang-format on */
    Dwarf_Addr low_pc = 0;
    dwarf_lowpc(real, &low_pc);
    struct buffer unit = {0};
    buffer_bytes(&unit, (uint8_t[]){4, 0, 0, 0, 0, 0, address_size, 1}, 8); /* Version 4. */
    buffer_bytes(&unit, &id, sizeof id);
    buffer_u32(&unit, offset_in(real, DW_AT_addr_base) ?: offset_in(real, DW_AT_GNU_addr_base));
    buffer_u32(&unit, offset_in(real, DW_AT_GNU_ranges_base));
    buffer_bytes(&unit, &low_pc, MIN(address_size, sizeof low_pc));
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    buffer_string(&unit, path);

    struct skeleton skeleton = {0};
    buffer_u32(&skeleton.info, (uint32_t)unit.count);
    buffer_bytes(&skeleton.info, unit.items, unit.count);
    vec_free(&unit);
    Elf *program = dwarf_getelf(dwarf_cu_getdwarf(real->cu));
    const struct section sections[] = {
        {".debug_info", contents(&skeleton.info)},
        {".debug_abbrev", cursor_over(abbreviations, sizeof abbreviations)},
        {".debug_addr", bytes_of(program, ".debug_addr")},
        {".debug_ranges", bytes_of(program, ".debug_ranges")},
    };
    skeleton.file = make_file(fd, sections, COUNT_OF(sections));
    skeleton.dwarf = dwarf_begin_elf(skeleton.file.elf, DWARF_C_READ, NULL);
    return skeleton;
}

bool dwarf_package_find(struct dwarf_package *package, Dwarf_Die *skeleton, Dwarf_Die *split)
{
    Dwarf_Half version;
    uint64_t id;
    uint8_t address_size;
    if (dwarf_cu_info(skeleton->cu, &version, NULL, NULL, NULL, &id, &address_size, NULL) != 0)
        return false;
    int fd = memfd_create("dwo", MFD_CLOEXEC);
    write_split_unit(fd, package->elf, id, version);
    vec_push(&package->skeletons, make_skeleton(fd, skeleton, id, address_size));
    bool is_found = dwarf_get_units(vec_last(&package->skeletons)->dwarf, NULL, &(Dwarf_CU *){0},
                                    NULL, NULL, NULL, split) == 0 &&
                    split->addr;
    file_close(&fd);
    return is_found;
}
