#include "code/symbols/elf_symbols.h"

#include <unistd.h>

#include "base/file.h"
#include "base/map.h"
#include "code/arch/arch.h"
#include "code/elf/debug_file.h"
#include "code/elf/elf_file.h"

#define LARGEST_MEASURED 8192

static void add_symbol(struct symbols *symbols, Elf *elf, const GElf_Sym *symbol, const char *name)
{
    unsigned type = GELF_ST_TYPE(symbol->st_info);
    bool is_local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL;
    /* Assembly often leaves its functions without a type; local ones like that are only labels. */
    bool is_code = type == STT_FUNC || type == STT_GNU_IFUNC || (type == STT_NOTYPE && !is_local);
    GElf_Shdr section;
    if (!name || !is_code || !gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &section) ||
        !(section.sh_flags & SHF_EXECINSTR) ||
        symbol->st_value - section.sh_addr >= section.sh_size)
        return;
    unsigned flags = (is_local ? SYMBOL_LOCAL : 0) | (type == STT_GNU_IFUNC ? SYMBOL_RESOLVER : 0) |
                     (symbol->st_size ? 0 : SYMBOL_UNSIZED);
    uint64_t size =
        symbol->st_size ? symbol->st_size : section.sh_addr + section.sh_size - symbol->st_value;
    symbols_add(symbols, name, strcspn(name, "@"), symbol->st_value, size, flags);
}

/* Returns whether the file has a table of that type. */
static bool add_table(struct symbols *symbols, Elf *elf, uint32_t type)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type != type)
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        GElf_Sym symbol;
        for (int i = 1; gelf_getsym(data, i, &symbol); i++)
            add_symbol(symbols, elf, &symbol, elf_strptr(elf, header.sh_link, symbol.st_name));
        return true;
    }
    return false;
}

static bool add_table_of(struct symbols *symbols, int fd)
{
    Elf *elf = elf_open(fd);
    bool has_table = add_table(symbols, elf, SHT_SYMTAB);
    elf_end(elf);
    return has_table;
}

static void add_embedded_table(struct symbols *symbols, Elf *elf)
{
    int fd = debug_file_open_embedded(elf);
    add_table_of(symbols, fd);
    file_close(&fd);
}

/* Where local functions have lost their symbols, one may follow a symbol that has no size. So that
 * symbol ends where its own code does. */
static void measure_unsized(struct symbols *symbols, Elf *elf, int fd, const struct arch *arch)
{
    GElf_Shdr text;
    vec_each (symbol, &symbols->named)
        if (symbol->flags & SYMBOL_LOCAL && !(symbol->flags & SYMBOL_UNSIZED))
            return;
    if (!elf_section(elf, ".text", &text))
        return;
    vec_each (symbol, &symbols->named) {
        uint64_t offset = symbol->start - text.sh_addr;
        if (!(symbol->flags & SYMBOL_UNSIZED) || offset >= text.sh_size ||
            fde_table_find(&symbols->bounds, symbol->start))
            continue;
        uint8_t code[LARGEST_MEASURED];
        ssize_t size =
            pread(fd, code, MIN(symbol->size, sizeof code), (off_t)(text.sh_offset + offset));
        symbol->size = (uint32_t)arch->function_size(cursor_over(code, (size_t)MAX(size, 0)));
    }
}

/* Maps each GOT slot that this section relocates to the name of its function. */
static void name_slots(struct map *slots, const struct symbols *symbols, Elf *elf,
                       const char *section_name)
{
    GElf_Shdr header, table_header;
    Elf_Data *data = elf_getdata(elf_section(elf, section_name, &header), NULL);
    Elf_Scn *table = data ? elf_getscn(elf, header.sh_link) : NULL;
    if (!gelf_getshdr(table, &table_header))
        return;
    GElf_Rela entry;
    for (int i = 0; gelf_getrela(data, i, &entry); i++) {
        GElf_Sym symbol;
        const char *name = NULL;
        if (GELF_R_SYM(entry.r_info) &&
            gelf_getsym(elf_getdata(table, NULL), (int)GELF_R_SYM(entry.r_info), &symbol))
            name = elf_strptr(elf, table_header.sh_link, symbol.st_name);
        else if (strcmp(section_name, ".rela.plt") == 0) /* An IFUNC, given by its resolver. */
            name = symbols_find(symbols, (uint64_t)entry.r_addend).name;
        if (name && *name && !map_pointer(slots, entry.r_offset))
            map_set_pointer(slots, entry.r_offset, must_format("%s@plt", name));
    }
}

static void add_plt_entries(struct symbols *symbols, Elf *elf, const struct arch *arch)
{
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got"};
    struct map slots = {0};
    name_slots(&slots, symbols, elf, ".rela.plt");
    name_slots(&slots, symbols, elf, ".rela.dyn");
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        GElf_Shdr header = {0};
        struct cursor code = elf_section_bytes(elf_section(elf, sections[i], &header));
        uint64_t size = header.sh_entsize == 8 ? 8 : 16;
        for (uint64_t address = header.sh_addr; code.left; address += size) {
            if (arch->plt_entry_size)
                size = arch->plt_entry_size(code);
            const char *name =
                map_pointer(&slots, arch->plt_slot(cursor_take(&code, size), address));
            if (name)
                symbols_add(symbols, name, strlen(name), address, size, SYMBOL_STUB);
        }
    }
    map_free_objects(&slots);
}

struct symbols *elf_symbols_load(int fd, int debug_fd)
{
    struct symbols *symbols = must_calloc(1, sizeof *symbols);
    Elf *elf = elf_open(fd);
    GElf_Ehdr header;
    if (gelf_getehdr(elf, &header)) {
        fde_table_load(&symbols->bounds, elf);
        add_table(symbols, elf, SHT_DYNSYM);
        if (!add_table(symbols, elf, SHT_SYMTAB) && !add_table_of(symbols, debug_fd))
            add_embedded_table(symbols, elf);
        symbols_finish(symbols);
        const struct arch *arch = header.e_machine == EM_AARCH64 ? &arch_aarch64 : &arch_x86_64;
        if (header.e_machine == arch->elf_machine)
            measure_unsized(symbols, elf, fd, arch);
        add_plt_entries(symbols, elf, arch);
        symbols_finish(symbols);
    }
    elf_end(elf);
    return symbols;
}
