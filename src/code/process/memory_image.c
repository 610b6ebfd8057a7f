#include "code/process/memory_image.h"

#include <dwarf.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/units.h"

#define PAGE 4096
#define MOST_SEGMENTS 64
#define MOST_DYNAMIC_ENTRIES 512
#define LARGEST_IMAGE (256 * MIB)

/* Linkers leave up to a few of the largest pages between a segment's offset and its address. */
#define LARGEST_GAP (256 * KIB)

struct image {
    pid_t tid;
    uint64_t bias;
    Elf64_Ehdr header;
    Elf64_Phdr segments[MOST_SEGMENTS];
    struct buffer bytes; /* The segments that are not writable, at their offsets in the file. */
    VEC(Elf64_Shdr) sections;
    struct buffer section_names;
};

#define segment_each(segment, image)                    \
    for (const Elf64_Phdr *segment = (image)->segments; \
         segment < (image)->segments + (image)->header.e_phnum; segment++)

static bool read_all(pid_t tid, uint64_t address, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = procfs_read_memory(tid, address + done, (char *)bytes + done, size - done);
        if (got <= 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

static bool is_constant(const Elf64_Phdr *segment)
{
    return segment->p_type == PT_LOAD && !(segment->p_flags & PF_W);
}

/* Whether the headers at `base` put this very mapping where it is. */
static bool read_headers(struct image *image, uint64_t base, const struct mapped_file *file)
{
    Elf64_Ehdr *header = &image->header;
    if (!read_all(image->tid, base, header, sizeof *header) ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        header->e_phentsize != sizeof(Elf64_Phdr) || header->e_phnum > MOST_SEGMENTS ||
        !read_all(image->tid, base + header->e_phoff, image->segments,
                  header->e_phnum * sizeof(Elf64_Phdr)))
        return false;
    bool has_start = false, has_mapping = false;
    segment_each (segment, image) {
        if (is_constant(segment) && segment->p_offset == 0 && !has_start) {
            image->bias = base - segment->p_vaddr;
            has_start = true;
        }
        has_mapping |=
            has_start && is_constant(segment) && segment->p_flags & PF_X &&
            image->bias + segment->p_vaddr - segment->p_offset == file->start - file->file_offset &&
            file->file_offset < segment->p_offset + segment->p_filesz;
    }
    return has_mapping;
}

static bool copy_segments(struct image *image)
{
    segment_each (segment, image) {
        if (!is_constant(segment) || !segment->p_filesz)
            continue;
        if (segment->p_offset > LARGEST_IMAGE ||
            segment->p_filesz > LARGEST_IMAGE - segment->p_offset)
            return false;
        (void)vec_at(&image->bytes, segment->p_offset + segment->p_filesz - 1);
        if (!read_all(image->tid, image->bias + segment->p_vaddr,
                      image->bytes.items + segment->p_offset, segment->p_filesz))
            return false;
    }
    return image->bytes.count >= sizeof image->header;
}

/* From an address to the end of its segment. */
static struct cursor bytes_at(const struct image *image, uint64_t address)
{
    segment_each (segment, image) {
        uint64_t offset = address - segment->p_vaddr;
        if (is_constant(segment) && offset < segment->p_filesz)
            return cursor_over(image->bytes.items + segment->p_offset + offset,
                               segment->p_filesz - offset);
    }
    return (struct cursor){.failed = true};
}

/* Fills in where it lies, and cuts it at its segment's end. Returns its index, or 0. */
static uint16_t add_section(struct image *image, const char *name, Elf64_Shdr section)
{
    struct cursor bytes = bytes_at(image, section.sh_addr);
    if (bytes.failed)
        return 0;
    section.sh_name = (uint32_t)image->section_names.count;
    section.sh_offset = (uint64_t)(bytes.at - image->bytes.items);
    section.sh_size = MIN(section.sh_size, bytes.left);
    section.sh_flags |= SHF_ALLOC;
    buffer_string(&image->section_names, name);
    vec_push(&image->sections, section);
    return (uint16_t)(image->sections.count - 1);
}

static void add_eh_frame(struct image *image, uint64_t header_address)
{
    struct cursor header = bytes_at(image, header_address);
    uint8_t version = cursor_u8(&header), encoding = cursor_u8(&header);
    cursor_u16(&header);
    uint64_t address = header_address + 4 + (uint64_t)(int64_t)(int32_t)cursor_u32(&header);
    if (header.failed || version != 1 || encoding != (DW_EH_PE_pcrel | DW_EH_PE_sdata4))
        return;
    /* Its size is recorded nowhere, but an empty entry ends it. */
    add_section(image, ".eh_frame",
                (Elf64_Shdr){.sh_type = SHT_PROGBITS, .sh_addr = address, .sh_size = UINT64_MAX});
}

/* The last symbol is at the end of the chain that starts furthest on. */
static uint64_t count_by_gnu_hash(struct cursor table)
{
    uint32_t buckets = cursor_u32(&table), first = cursor_u32(&table), last = 0;
    cursor_take(&table, 4 + (uint64_t)cursor_u32(&table) * 8);
    for (uint32_t i = 0; i < buckets && !table.failed; i++) {
        uint32_t start = cursor_u32(&table);
        last = MAX(last, start);
    }
    if (last < first)
        return 0;
    cursor_take(&table, (uint64_t)(last - first) * 4);
    while (!(cursor_u32(&table) & 1) && !table.failed)
        last++;
    return table.failed ? 0 : (uint64_t)last + 1;
}

/* The symbols refer to the original's sections. */
static void point_symbols_at(struct image *image, const Elf64_Shdr *table, uint16_t code)
{
    for (uint64_t at = 0; at + sizeof(Elf64_Sym) <= table->sh_size; at += sizeof(Elf64_Sym)) {
        uint8_t *place = image->bytes.items + table->sh_offset + at;
        Elf64_Sym symbol;
        memcpy(&symbol, place, sizeof symbol);
        bool is_function = ELF64_ST_TYPE(symbol.st_info) != STT_NOTYPE && symbol.st_shndx;
        symbol.st_shndx = is_function ? code : SHN_UNDEF;
        memcpy(place, &symbol, sizeof symbol);
    }
}

static void add_dynsym(struct image *image, const Elf64_Phdr *dynamic, uint16_t code)
{
    Elf64_Dyn entries[MOST_DYNAMIC_ENTRIES];
    size_t entry_count = MIN(dynamic->p_filesz / sizeof *entries, COUNT_OF(entries));
    if (!read_all(image->tid, image->bias + dynamic->p_vaddr, entries,
                  entry_count * sizeof *entries))
        return;
    Elf64_Shdr names = {.sh_type = SHT_STRTAB};
    Elf64_Shdr table = {.sh_type = SHT_DYNSYM, .sh_entsize = sizeof(Elf64_Sym)};
    for (size_t i = 0; i < entry_count && entries[i].d_tag != DT_NULL; i++) {
        /* glibc relocates these in place, and musl does not. */
        uint64_t value = entries[i].d_un.d_val;
        uint64_t address = value >= image->bias ? value - image->bias : value;
        struct cursor bytes = bytes_at(image, address);
        if (entries[i].d_tag == DT_STRTAB)
            names.sh_addr = address;
        else if (entries[i].d_tag == DT_STRSZ)
            names.sh_size = value;
        else if (entries[i].d_tag == DT_SYMTAB)
            table.sh_addr = address;
        else if (entries[i].d_tag == DT_GNU_HASH)
            table.sh_size = count_by_gnu_hash(bytes) * sizeof(Elf64_Sym);
        else if (entries[i].d_tag == DT_HASH)
            table.sh_size = (cursor_u64(&bytes) >> 32) * sizeof(Elf64_Sym);
    }
    table.sh_link = add_section(image, ".dynstr", names);
    if (table.sh_link && add_section(image, ".dynsym", table))
        point_symbols_at(image, vec_last(&image->sections), code);
}

static void add_sections(struct image *image)
{
    vec_push(&image->sections, (Elf64_Shdr){0});
    buffer_string(&image->section_names, "");
    uint16_t code = 0;
    segment_each (segment, image) {
        Elf64_Shdr section = {.sh_addr = segment->p_vaddr, .sh_size = segment->p_filesz};
        if (is_constant(segment) && segment->p_flags & PF_X && !code) {
            section.sh_type = SHT_PROGBITS;
            section.sh_flags = SHF_EXECINSTR;
            code = add_section(image, ".text", section);
        } else if (segment->p_type == PT_NOTE) {
            section.sh_type = SHT_NOTE;
            section.sh_addralign = segment->p_align;
            add_section(image, ".note", section);
        } else if (segment->p_type == PT_GNU_EH_FRAME) {
            add_eh_frame(image, segment->p_vaddr);
        }
    }
    segment_each (segment, image)
        if (segment->p_type == PT_DYNAMIC)
            add_dynsym(image, segment, code);
}

static int write_out(struct image *image)
{
    vec_push(&image->sections, (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                            .sh_offset = image->bytes.count,
                                            .sh_size = image->section_names.count});
    buffer_bytes(&image->bytes, image->section_names.items, image->section_names.count);
    (void)vec_at(&image->bytes, roundup(image->bytes.count, 8) - 1);
    image->header.e_shoff = image->bytes.count;
    image->header.e_shentsize = sizeof(Elf64_Shdr);
    image->header.e_shnum = (uint16_t)image->sections.count;
    image->header.e_shstrndx = (uint16_t)(image->sections.count - 1);
    buffer_bytes(&image->bytes, image->sections.items, image->sections.count * sizeof(Elf64_Shdr));
    memcpy(image->bytes.items, &image->header, sizeof image->header);

    int fd = memfd_create("image", MFD_CLOEXEC);
    return file_keep_if(fd,
                        fd >= 0 && file_write_all(fd, image->bytes.items, image->bytes.count) == 0);
}

static bool find_headers(struct image *image, const struct mapped_file *file)
{
    for (uint64_t gap = 0; gap <= LARGEST_GAP; gap += PAGE)
        if (read_headers(image, file->start - file->file_offset - gap, file))
            return true;
    return false;
}

/* The segments' sizes and the notes, which hold the build id, tell builds apart. */
bool memory_image_matches(int fd, pid_t tid, const struct mapped_file *file)
{
    struct image image = {.tid = tid};
    if (!find_headers(&image, file))
        return false;
    uint8_t stored[sizeof image.segments], loaded[sizeof stored];
    size_t size = image.header.e_phnum * sizeof(Elf64_Phdr);
    bool matches = pread(fd, stored, size, (off_t)image.header.e_phoff) == (ssize_t)size &&
                   memcmp(stored, image.segments, size) == 0;
    segment_each (segment, &image) {
        size = MIN(segment->p_filesz, sizeof stored);
        if (matches && segment->p_type == PT_NOTE)
            matches = pread(fd, stored, size, (off_t)segment->p_offset) == (ssize_t)size &&
                      read_all(tid, image.bias + segment->p_vaddr, loaded, size) &&
                      memcmp(stored, loaded, size) == 0;
    }
    return matches;
}

int memory_image_open(pid_t tid, const struct mapped_file *file)
{
    struct image image = {.tid = tid};
    int fd = -1;
    if (find_headers(&image, file) && copy_segments(&image)) {
        add_sections(&image);
        fd = write_out(&image);
    }
    vec_free(&image.bytes);
    vec_free(&image.sections);
    vec_free(&image.section_names);
    return fd;
}
