#include "source/waits/objects/variables.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/intern.h"
#include "base/map.h"
#include "code/elf/debug_file.h"
#include "code/symbols/demangle.h"

#define MAX_MODULES 64

struct variable {
    uint64_t start, size;
    uint32_t name;
};

struct module_variables {
    struct module *module; /* Retained, so that its address stays a valid key. */
    uint64_t start, end;   /* Of its writable segments. */
    bool is_loaded;
    VEC(struct variable) list; /* By start. */
    struct intern names;
    VEC(uint8_t) is_repeated; /* By name: several variables have it. */
};

void variables_free(struct variables *variables)
{
    map_each (entry, &variables->by_module) {
        struct module_variables *known = entry->pointer;
        module_release(known->module);
        vec_free(&known->list);
        vec_free(&known->is_repeated);
        intern_free(&known->names);
    }
    map_free_objects(&variables->by_module);
}

static void find_writable(struct module_variables *known)
{
    Elf *elf = elf_open(known->module->fd);
    GElf_Phdr load;
    for (int i = 0; elf && gelf_getphdr(elf, i, &load); i++) {
        if (load.p_type == PT_LOAD && load.p_flags & PF_W) {
            known->start = known->end ? known->start : load.p_vaddr;
            known->end = load.p_vaddr + load.p_memsz;
        }
    }
    elf_end(elf);
}

/* Returns whether the file has a table of that type. */
static bool add_table(struct module_variables *known, Elf *elf, uint32_t type)
{
    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type != type)
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        GElf_Sym symbol;
        for (int i = 1; gelf_getsym(data, i, &symbol); i++) {
            if (GELF_ST_TYPE(symbol.st_info) != STT_OBJECT || !symbol.st_size ||
                symbol.st_value < known->start)
                continue;
            const char *name = elf_strptr(elf, header.sh_link, symbol.st_name) ?: "";
            size_t old_count = known->names.entries.count;
            uint32_t id = intern_bytes(&known->names, name, strcspn(name, "@"));
            *vec_at(&known->is_repeated, id) = id <= old_count;
            vec_push(&known->list, (struct variable){symbol.st_value, symbol.st_size, id});
        }
        return true;
    }
    return false;
}

static int by_start(const void *left, const void *right)
{
    return ORDER(((const struct variable *)left)->start, ((const struct variable *)right)->start);
}

static void load(struct module_variables *known)
{
    known->is_loaded = true;
    Elf *elf = module_file_is_unchanged(known->module) ? elf_open(known->module->fd) : NULL;
    if (elf && !add_table(known, elf, SHT_SYMTAB)) {
        int fd = debug_file_open(elf, known->module->path, NULL);
        Elf *debug = elf_open(fd);
        if (!add_table(known, debug, SHT_SYMTAB))
            add_table(known, elf, SHT_DYNSYM);
        elf_end(debug);
        if (fd >= 0)
            close(fd);
    }
    elf_end(elf);
    vec_sort(&known->list, by_start);
}

static struct module_variables *variables_of(struct variables *variables, struct module *module)
{
    struct module_variables *known = map_pointer(&variables->by_module, (uintptr_t)module);
    if (known)
        return known;
    if (variables->by_module.count == MAX_MODULES)
        variables_free(variables);
    known = map_object(&variables->by_module, (uintptr_t)module, sizeof *known);
    known->module = module_retain(module);
    find_writable(known);
    return known;
}

bool variables_name(struct variables *variables, const struct address_space *space,
                    uint64_t address, uint64_t whole_size, char *name, size_t size)
{
    /* A module's data follows its code. */
    size_t rank = vec_rank(space, start, address);
    if (!rank || space->items[rank - 1].module->fd < 0)
        return false;
    struct module_variables *known = variables_of(variables, space->items[rank - 1].module);
    uint64_t in_file = address - space->items[rank - 1].bias;
    if (in_file < known->start || in_file >= known->end)
        return false;
    if (!known->is_loaded)
        load(known);
    rank = vec_rank(&known->list, start, in_file);
    const struct variable *variable = rank ? &known->list.items[rank - 1] : NULL;
    if (!variable || in_file - variable->start >= variable->size)
        return false;

    uint64_t offset = variable->size == whole_size ? 0 : in_file - variable->start;
    char *shown = demangle(intern_get(&known->names, variable->name)), plus[24] = "", at[24] = "";
    if (offset)
        snprintf(plus, sizeof plus, "+0x%" PRIx64, offset);
    if (known->is_repeated.items[variable->name])
        snprintf(at, sizeof at, " at 0x%" PRIx64, variable->start);
    snprintf(name, size, "%.256s%s%s", shown, plus, at);
    free(shown);
    return true;
}
