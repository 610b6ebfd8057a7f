#include "source/calls/module_kind.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/units.h"

/* The analysis takes about five times as much memory. */
#define MAX_CODE_SIZE (256 * MIB)

#define WALKS_ITS_STACK(runtime) \
    "it holds " runtime ", which finds its way by addresses in its own code"
#define HAS_SMALL_STACKS(runtime) "it " runtime ", whose stacks have no room to spare"

/* Code that must not be patched, known by the name of a section or of a function. */
static const struct {
    const char *name, *reason;
} hazards[] = {
    {".gopclntab", "it is Go, whose runtime walks and moves its own stacks"},
    {".note.go.buildid", "it is Go, whose runtime walks and moves its own stacks"},
    {".note.GNU-split-stack", HAS_SMALL_STACKS("was built with -fsplit-stack")},
    {"__morestack", HAS_SMALL_STACKS("was built with -fsplit-stack")},
    {"__rseq_cs", "it has restartable sequences, which the kernel knows by their addresses"},
    {"xray_instr_map", "it was built with XRay, which patches the same places"},
    {"BORINGSSL_integrity_test", "it holds a FIPS module, which checks its own code in memory"},
    {"caml_start_program", WALKS_ITS_STACK("OCaml's runtime")},
    {"stg_returnToStackTop", WALKS_ITS_STACK("GHC's runtime")},
    {"AsyncGetCallTrace", WALKS_ITS_STACK("the Java virtual machine")},
    {"coreclr_initialize", WALKS_ITS_STACK("the .NET runtime")},
    {"mono_jit_init", WALKS_ITS_STACK("Mono")},
    {"_ZN2v87Isolate7DisposeEv", WALKS_ITS_STACK("V8")},
};

bool module_is_instrumented(Elf *elf)
{
    GElf_Shdr header;
    Elf_Data *table = elf_getdata(elf_section(elf, ".dynsym", &header), NULL);
    GElf_Sym symbol;
    for (int i = 1; table && gelf_getsym(table, i, &symbol); i++)
        if (symbol.st_shndx == SHN_UNDEF &&
            strcmp(elf_strptr(elf, header.sh_link, symbol.st_name) ?: "",
                   "__cyg_profile_func_enter") == 0)
            return true;
    return false;
}

static bool has_text_relocations(Elf *elf)
{
    Elf_Data *table = elf_getdata(elf_section(elf, ".dynamic", &(GElf_Shdr){0}), NULL);
    GElf_Dyn entry;
    for (int i = 0; table && gelf_getdyn(table, i, &entry); i++)
        if (entry.d_tag == DT_TEXTREL || (entry.d_tag == DT_FLAGS && entry.d_un.d_val & DF_TEXTREL))
            return true;
    return false;
}

static bool has_segment(Elf *elf, uint32_t type, uint32_t flags)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == type && (segment.p_flags & flags) == flags)
            return true;
    return false;
}

static const char *find_hazard(struct module *module, Elf *elf)
{
    for (size_t i = 0; i < COUNT_OF(hazards); i++)
        if (elf_section(elf, hazards[i].name, &(GElf_Shdr){0}))
            return hazards[i].reason;
    const struct symbols *symbols = module_symbols(module);
    vec_each (symbol, &symbols->named)
        for (size_t i = 0; i < COUNT_OF(hazards); i++)
            if (strcmp(symbol_name(symbols, symbol), hazards[i].name) == 0)
                return hazards[i].reason;
    return NULL;
}

const char *module_patch_refusal(struct module *module, Elf *elf)
{
    uint64_t code_size = 0;
    vec_each (segment, &module->segments)
        code_size += MIN(segment->size, MAX_CODE_SIZE + 1);
    if (code_size > MAX_CODE_SIZE)
        return "it has more than 256 MiB of code";
    if (has_text_relocations(elf) || has_segment(elf, PT_LOAD, PF_W | PF_X))
        return "its code is written to as it is loaded or run";
    return find_hazard(module, elf);
}

static bool gains_privileges(int fd)
{
    struct stat status;
    struct statvfs system;
    if (fstat(fd, &status) < 0 || (fstatvfs(fd, &system) == 0 && system.f_flag & ST_NOSUID))
        return false;
    return (status.st_mode & S_ISUID && status.st_uid != getuid()) ||
           (status.st_mode & S_ISGID && status.st_gid != getgid()) ||
           (getuid() != 0 && fgetxattr(fd, "security.capability", NULL, 0) > 0);
}

const char *program_preload_refusal(int fd)
{
    Elf *elf = elf_open(fd);
    GElf_Ehdr header;
    const char *reason = NULL;
    if (gelf_getehdr(elf, &header)) {
        /* The loader itself can be run, and has no interpreter either. */
        bool is_library =
            header.e_type == ET_DYN && elf_section(elf, ".gnu.version_d", &(GElf_Shdr){0});
        if (header.e_machine != ARCH_NATIVE->elf_machine || gelf_getclass(elf) != ELFCLASS64)
            reason = "it is not a 64-bit program for this processor";
        else if (!has_segment(elf, PT_INTERP, 0) && !is_library)
            reason = elf_section(elf, ".gopclntab", &(GElf_Shdr){0})
                         ? "it is Go, whose runtime walks and moves its own stacks"
                         : "it is statically linked, so it would not load the tracer";
        else if (gains_privileges(fd))
            reason = "it gains privileges as it starts, so it would not load the tracer";
    }
    elf_end(elf);
    return reason;
}
