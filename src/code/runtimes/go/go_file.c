#include "code/runtimes/go/go_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "base/vec.h"
#include "code/elf/elf_file.h"

#define LARGEST_READ (512 * MIB)
#define LARGEST_INLINE_TREE MIB
#define CHECKED_FUNCTIONS 16

/* The words of runtime.moduledata. Fields are added before gofunc every few releases. */
enum {
    HEADER = 0,
    NAMES = 1,
    NAMES_LENGTH = 2,
    NAMES_CAPACITY = 3,
    FUNCTIONS = 13,
    FUNCTIONS_LENGTH = 14,
    TEXT = 22,
    BSS = 28,
    BSS_END = 29,
    FIRST_GOFUNC = 38,
    WORD_COUNT = 48
};

bool go_file_is_go(Elf *elf)
{
    return elf_section(elf, ".gopclntab", &(GElf_Shdr){0}) ||
           elf_section(elf, ".go.buildinfo", &(GElf_Shdr){0});
}

/* Reads up to `size` bytes at an address into `*bytes`, whose old contents it frees. */
static struct cursor read_at(Elf *elf, int fd, uint64_t address, uint64_t size, void **bytes)
{
    GElf_Phdr load;
    struct stat status;
    for (int i = 0; gelf_getphdr(elf, i, &load) && fstat(fd, &status) == 0; i++) {
        uint64_t offset = address - load.p_vaddr;
        if (load.p_type != PT_LOAD || offset >= load.p_filesz)
            continue;
        size = MIN(MIN(size, load.p_filesz - offset), MIN((uint64_t)status.st_size, LARGEST_READ));
        *bytes = must_realloc(*bytes, size, 1);
        ssize_t got = pread(fd, *bytes, size, (off_t)(load.p_offset + offset));
        return cursor_over(*bytes, got < 0 ? 0 : (size_t)got);
    }
    return cursor_over(NULL, 0);
}

/* In position-independent code, a linker may leave a pointer's value only in its relocation. */
static void relocate(Elf *elf, uint64_t address, uint64_t *words, size_t count)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        GElf_Rela entry;
        Elf_Data *data = gelf_getshdr(section, &header) && header.sh_type == SHT_RELA
                             ? elf_getdata(section, NULL)
                             : NULL;
        for (int i = 0; data && gelf_getrela(data, i, &entry); i++)
            if (!GELF_R_SYM(entry.r_info) && (entry.r_offset - address) / 8 < count)
                words[(entry.r_offset - address) / 8] = (uint64_t)entry.r_addend;
    }
}

/* Whether the first functions that have inlined calls find them all in the table's `funcdata`. */
static bool has_sound_inline_trees(const struct pclntab *table)
{
    struct go_function function;
    struct go_inlined_call call;
    size_t checked = 0;
    for (uint64_t i = 0; checked < CHECKED_FUNCTIONS && pclntab_function(table, i, &function);
         i++) {
        checked += function.inline_tree != UINT32_MAX;
        for (struct go_runs runs = pclntab_runs(table, &function, function.inline_indexes);
             go_runs_next(&runs);)
            if (runs.value >= 0 && (!pclntab_inlined_call(table, &function, runs.value, &call) ||
                                    pclntab_value(table, &function, function.inline_indexes,
                                                  call.caller_pc) >= runs.value))
                return false;
    }
    return true;
}

static void read_funcdata(struct go_file *file, Elf *elf, int fd, const uint64_t *module)
{
    struct pclntab *table = &file->table;
    struct go_function function;
    uint64_t last_tree = 0;
    for (uint64_t i = 0; i < table->function_count; i++)
        if (pclntab_function(table, i, &function) && function.inline_tree != UINT32_MAX)
            last_tree = MAX(last_tree, function.inline_tree);
    for (size_t word = FIRST_GOFUNC; word < WORD_COUNT; word++) {
        table->funcdata =
            read_at(elf, fd, module[word], last_tree + LARGEST_INLINE_TREE, &file->funcdata_bytes);
        if (has_sound_inline_trees(table))
            return;
    }
    table->funcdata = cursor_over(NULL, 0);
}

/* The description begins with pointers to the table's header, and to the names just after that. */
static bool read_from_section(struct go_file *file, Elf *elf, int fd, const char *name)
{
    enum { HEADER_SIZE = 72, MOST_PADDING = 128, MOST_TRIED = 4 };
    GElf_Shdr header = {0};
    struct cursor data = elf_section_bytes(elf_section(elf, name, &header));
    size_t count = data.left / 8, tried = 0;
    uint64_t *words = must_calloc(count + WORD_COUNT, sizeof *words);
    for (size_t i = 0; i < count; i++)
        words[i] = cursor_u64(&data);
    if (count)
        relocate(elf, header.sh_addr, words, count);
    bool is_found = false;
    for (const uint64_t *module = words; module < words + count && !is_found && tried < MOST_TRIED;
         module++) {
        if (module[NAMES] - module[HEADER] - HEADER_SIZE >= MOST_PADDING ||
            module[NAMES_LENGTH] != module[NAMES_CAPACITY] ||
            module[FUNCTIONS] <= module[NAMES] + module[NAMES_LENGTH])
            continue;
        struct cursor bytes = read_at(elf, fd, module[HEADER],
                                      module[FUNCTIONS] + module[FUNCTIONS_LENGTH] - module[HEADER],
                                      &file->table_bytes);
        tried += bytes.left > 0;
        is_found = pclntab_parse(&file->table, bytes, module[TEXT]);
        if (!is_found)
            continue;
        read_funcdata(file, elf, fd, module);
        file->bss = module[BSS];
        file->bss_end = module[BSS_END];
    }
    free(words);
    return is_found;
}

struct go_file *go_file_open(int fd)
{
    struct go_file *file = must_calloc(1, sizeof *file);
    Elf *elf = elf_open(fd);
    bool is_found = read_from_section(file, elf, fd, ".go.module") ||
                    read_from_section(file, elf, fd, ".noptrdata");
    elf_end(elf);
    if (is_found)
        return file;
    go_file_close(file);
    return NULL;
}

void go_file_close(struct go_file *file)
{
    if (!file)
        return;
    free(file->table_bytes);
    free(file->funcdata_bytes);
    free(file);
}

size_t go_file_lines(const struct go_file *file, uint64_t address,
                     struct debug_frame frames[MAX_INLINE_DEPTH])
{
    const struct pclntab *table = &file->table;
    struct go_function function;
    if (!pclntab_find(table, address, &function))
        return 0;
    struct debug_frame *first = frames + MAX_INLINE_DEPTH;
    for (bool is_inlined = true; is_inlined && first > frames;) {
        struct go_inlined_call call;
        is_inlined = pclntab_inlined_at(table, &function, address, &call);
        int32_t line = pclntab_value(table, &function, function.lines, address);
        *--first = (struct debug_frame){.symbol = is_inlined ? call.name : function.name,
                                        .file = pclntab_file(table, &function, address),
                                        .line = (uint32_t)MAX(line, 0),
                                        .may_be_recorded = true};
        address = is_inlined ? call.caller_pc : address;
    }
    size_t count = (size_t)(frames + MAX_INLINE_DEPTH - first);
    memmove(frames, first, count * sizeof *frames);
    return count;
}
