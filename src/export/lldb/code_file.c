#include "export/lldb/code_file.h"

#include <errno.h>
#include <unistd.h>

#include "base/file.h"

/* ELF counts segments and sections in 16 bits. */
#define MAX_PIECES 60000

static bool has_code_of(const struct module *module, const struct pt_binary *binary)
{
    bool is_same = true;
    vec_each (code, &binary->code) {
        uint8_t *bytes = must_realloc(NULL, code->size, 1);
        is_same = is_same &&
                  module_read_code(module, code->address, bytes, code->size) == code->size &&
                  memcmp(bytes, code->bytes, code->size) == 0;
        free(bytes);
    }
    return is_same;
}

/* The path is the recording's word, so a file is taken only if it has the very code that ran. */
static struct module *find_original(const struct pt_binary *binary)
{
    struct module *own = binary->module;
    struct module *module = own->fd >= 0 && !own->is_from_memory
                                ? module_retain(own)
                                : module_new(own->path, file_open_regular(own->path));
    size_t size = 0;
    vec_each (segment, &module->segments)
        size += segment->size;
    vec_each (code, &binary->code)
        size -= code->size;
    if (!size && strcmp(module->build_id, own->build_id) == 0 && has_code_of(module, binary))
        return module;
    module_release(module);
    return NULL;
}

struct builder {
    struct buffer bytes, names;
    VEC(Elf64_Phdr) segments;
    VEC(Elf64_Shdr) sections;
};

static uint32_t add_name(struct builder *builder, const char *name)
{
    size_t offset = builder->names.count;
    buffer_string(&builder->names, name);
    return (uint32_t)offset;
}

static uint64_t add_bytes(struct builder *builder, const void *bytes, size_t size)
{
    buffer_bytes(&builder->bytes, "\0\0\0\0\0\0\0", -builder->bytes.count % 8);
    buffer_bytes(&builder->bytes, bytes, size);
    return builder->bytes.count - size;
}

static void add_section(struct builder *builder, Elf64_Shdr header, const void *bytes, size_t size)
{
    header.sh_offset = add_bytes(builder, bytes, size);
    header.sh_size = size;
    vec_push(&builder->sections, header);
}

static void add_symbols(struct builder *builder, const struct pt_binary *binary)
{
    const struct symbols *symbols = module_symbols(binary->module);
    VEC(Elf64_Sym) table = {0};
    vec_push(&table, (Elf64_Sym){0});
    vec_each (symbol, &symbols->named) {
        size_t section = vec_rank(&builder->segments, p_vaddr, symbol->start);
        if (section)
            vec_push(&table, (Elf64_Sym){add_name(builder, symbol_name(symbols, symbol)),
                                         ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), STV_DEFAULT,
                                         (Elf64_Section)section, symbol->start, symbol->size});
    }
    add_section(builder,
                (Elf64_Shdr){add_name(builder, ".symtab"), SHT_SYMTAB,
                             .sh_link = (Elf64_Word)builder->sections.count + 1, .sh_info = 1,
                             .sh_entsize = sizeof(Elf64_Sym)},
                table.items, table.count * sizeof(Elf64_Sym));
    vec_free(&table);
}

static int by_address(const void *a, const void *b)
{
    return ORDER(((const struct pt_code *)a)->address, ((const struct pt_code *)b)->address);
}

static int write_made_up(struct pt_binary *binary, int fd)
{
    struct builder builder = {0};
    Elf64_Ehdr header = {
        {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT, ELFOSABI_LINUX},
        ET_DYN,
        EM_X86_64,
        EV_CURRENT,
        .e_ehsize = sizeof header,
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_shentsize = sizeof(Elf64_Shdr),
    };
    add_bytes(&builder, &header, sizeof header);
    vec_push(&builder.sections, (Elf64_Shdr){add_name(&builder, ""), .sh_type = SHT_NULL});
    vec_sort(&binary->code, by_address);
    for (size_t i = 0; i < MIN(binary->code.count, MAX_PIECES); i++) {
        const struct pt_code *code = &binary->code.items[i];
        add_section(&builder,
                    (Elf64_Shdr){add_name(&builder, ".text"), SHT_PROGBITS,
                                 SHF_ALLOC | SHF_EXECINSTR, .sh_addr = code->address},
                    code->bytes, code->size);
        vec_push(&builder.segments,
                 (Elf64_Phdr){PT_LOAD, PF_R | PF_X, vec_last(&builder.sections)->sh_offset,
                              code->address, code->address, code->size, code->size, 1});
    }
    add_symbols(&builder, binary);
    Elf64_Shdr names = {add_name(&builder, ".strtab"), .sh_type = SHT_STRTAB};
    add_section(&builder, names, builder.names.items, builder.names.count);
    header.e_phnum = (Elf64_Half)builder.segments.count;
    header.e_shnum = (Elf64_Half)builder.sections.count;
    header.e_shstrndx = header.e_shnum - 1;
    header.e_phoff =
        add_bytes(&builder, builder.segments.items, header.e_phnum * sizeof(Elf64_Phdr));
    header.e_shoff =
        add_bytes(&builder, builder.sections.items, header.e_shnum * sizeof(Elf64_Shdr));
    memcpy(builder.bytes.items, &header, sizeof header);
    int result = file_write_all(fd, builder.bytes.items, builder.bytes.count);
    vec_free(&builder.bytes);
    vec_free(&builder.names);
    vec_free(&builder.segments);
    vec_free(&builder.sections);
    return result;
}

int code_file_write(struct pt_binary *binary, int fd)
{
    struct module *original = find_original(binary);
    if (!original)
        return write_made_up(binary, fd);
    int result = lseek(original->fd, 0, SEEK_SET) < 0 ? -1 : file_copy(original->fd, fd);
    int cause = errno;
    module_release(original);
    errno = cause;
    return result;
}
