#include "code/elf/debug_lines.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/file.h"
#include "base/vec.h"
#include "code/elf/dwarf_file.h"
#include "code/elf/dwarf_package.h"
#include "code/elf/elf_file.h"
#include "code/runtimes/go/go_file.h"

#define MAX_NESTING 256

struct span {
    uint64_t start, end;
    Dwarf_Die die;
    size_t unit; /* For the span of a unit. */
};

/* Sorted by start. */
NAMED_VEC(spans, struct span);

struct unit {
    Dwarf_Die die;  /* Has the table of lines. */
    Dwarf_Die body; /* Has the functions: the same, or with split DWARF, the one in the .dwo. */
    bool is_indexed;
    struct spans functions;
};

struct debug_lines {
    int fd;
    Elf *elf;
    struct dwarf_file *file;
    Dwarf *dwarf;
    struct dwarf_package *package;
    bool lacks_split_units;
    struct go_file *go;
    VEC(struct unit) units;
    struct spans spans;
};

static int by_start(const void *left, const void *right)
{
    return ORDER(((const struct span *)left)->start, ((const struct span *)right)->start);
}

/* What the linker threw away is left at address 0. */
static void add_spans(struct spans *spans, Dwarf_Die *die, size_t unit)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
        if (start && start < end)
            vec_push(spans, (struct span){start, end, *die, unit});
}

static struct span *find_span(const struct spans *spans, uint64_t address)
{
    size_t rank = vec_rank(spans, start, address);
    return rank && address < spans->items[rank - 1].end ? &spans->items[rank - 1] : NULL;
}

/* libdw's own search by address needs .debug_aranges, which clang does not write. */
static void index_units(struct debug_lines *lines)
{
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL;
         dwarf_get_units(lines->dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;) {
        size_t known = lines->spans.count;
        if (die.addr)
            add_spans(&lines->spans, &die, lines->units.count);
        if (lines->spans.count > known)
            vec_push(&lines->units, (struct unit){.die = die, .body = die});
    }
    vec_sort(&lines->spans, by_start);
}

struct debug_lines *debug_lines_open(int fd)
{
    struct debug_lines *lines = must_calloc(1, sizeof *lines);
    lines->fd = fd;
    lines->elf = elf_open(fd);
    lines->file = dwarf_file_open(lines->elf, NULL);
    lines->dwarf = dwarf_file_get(lines->file);
    if (lines->dwarf && dwarf_strings_are_terminated(lines->dwarf) &&
        dwarf_strings_are_terminated(dwarf_getalt(lines->dwarf)))
        index_units(lines);
    lines->go = go_file_open(fd);
    if (lines->spans.count || lines->go)
        return lines;
    debug_lines_close(lines);
    return NULL;
}

void debug_lines_add_package(struct debug_lines *lines, int fd)
{
    if (lines->package)
        file_close(&fd);
    else
        lines->package = dwarf_package_open(fd);
}

bool debug_lines_lack_split_units(const struct debug_lines *lines)
{
    return lines->lacks_split_units;
}

void debug_lines_close(struct debug_lines *lines)
{
    if (!lines)
        return;
    vec_each (unit, &lines->units)
        vec_free(&unit->functions);
    vec_free(&lines->units);
    vec_free(&lines->spans);
    go_file_close(lines->go);
    dwarf_package_close(lines->package);
    dwarf_file_close(lines->file);
    elf_end(lines->elf);
    file_close(&lines->fd);
    free(lines);
}

/* Functions lie inside namespaces, classes and, as lambdas do, other functions. */
static void index_functions(struct spans *functions, Dwarf_Die *parent, unsigned nesting)
{
    Dwarf_Die die;
    if (nesting == MAX_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram)
            add_spans(functions, &die, 0);
        if (tag != DW_TAG_inlined_subroutine)
            index_functions(functions, &die, nesting + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static void index_unit(struct debug_lines *lines, struct unit *unit)
{
    uint8_t type;
    Dwarf_Die split;
    if (dwarf_cu_info(unit->die.cu, NULL, &type, NULL, &split, NULL, NULL, NULL) == 0 &&
        type == DW_UT_skeleton) {
        if (split.addr ||
            (lines->package && dwarf_package_find(lines->package, &unit->die, &split)))
            unit->body = split;
        else
            lines->lacks_split_units = true;
    }
    index_functions(&unit->functions, &unit->body, 0);
    vec_sort(&unit->functions, by_start);
    unit->is_indexed = true;
}

/* Looks through blocks, some of which do not say what code they have. */
static bool find_inlined_call(Dwarf_Die *parent, uint64_t address, unsigned nesting,
                              Dwarf_Die *call)
{
    Dwarf_Die die;
    if (nesting == MAX_NESTING || dwarf_child(parent, &die) != 0)
        return false;
    do {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(&die, address) > 0) {
            *call = die;
            return true;
        }
        if ((tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block) &&
            find_inlined_call(&die, address, nesting + 1, call))
            return true;
    } while (dwarf_siblingof(&die, &die) == 0);
    return false;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    return dwarf_formstring(dwarf_attr_integrate(die, name, &(Dwarf_Attribute){0}));
}

static bool number_of(Dwarf_Die *die, unsigned name, Dwarf_Word *number)
{
    return dwarf_formudata(dwarf_attr(die, name, &(Dwarf_Attribute){0}), number) == 0;
}

static const char *symbol_of(Dwarf_Die *die)
{
    return text_of(die, DW_AT_linkage_name)
               ?: text_of(die, DW_AT_MIPS_linkage_name) ?: text_of(die, DW_AT_name);
}

static void read_call_site(struct unit *unit, Dwarf_Die *call, struct debug_frame *caller)
{
    Dwarf_Files *files;
    Dwarf_Word file, line;
    if (number_of(call, DW_AT_call_file, &file) && number_of(call, DW_AT_call_line, &line) &&
        dwarf_getsrcfiles(&unit->die, &files, &(size_t){0}) == 0) {
        caller->file = dwarf_filesrc(files, file, NULL, NULL);
        caller->line = (uint32_t)line;
    }
}

size_t debug_lines_find(struct debug_lines *lines, uint64_t address,
                        struct debug_frame frames[MAX_INLINE_DEPTH])
{
    size_t count = lines->go ? go_file_lines(lines->go, address, frames) : 0;
    const struct span *span = find_span(&lines->spans, address);
    if (count || !span)
        return count;
    struct unit *unit = &lines->units.items[span->unit];
    if (!unit->is_indexed)
        index_unit(lines, unit);
    const char *folder = text_of(&unit->die, DW_AT_comp_dir);
    const struct span *function = find_span(&unit->functions, address);
    Dwarf_Die scope = function ? function->die : unit->die, call;
    struct debug_frame *last = frames;
    *last = (struct debug_frame){.symbol = function ? symbol_of(&scope) : NULL, .folder = folder};
    for (; function && find_inlined_call(&scope, address, 0, &call); scope = call) {
        read_call_site(unit, &call, last);
        if (last == frames + MAX_INLINE_DEPTH - 1)
            return MAX_INLINE_DEPTH;
        *++last = (struct debug_frame){.symbol = symbol_of(&call), .folder = folder};
    }
    Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
    int number;
    if (row && dwarf_lineno(row, &number) == 0) {
        last->file = dwarf_linesrc(row, NULL, NULL);
        last->line = (uint32_t)number;
    }
    return (size_t)(last - frames) + 1;
}
