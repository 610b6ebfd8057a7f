#include "trigger/points/usdt.h"

#include <ctype.h>

#include "code/elf/elf_file.h"

#define NT_STAPSDT 3

static struct cursor take_padded(struct cursor *notes, uint32_t size)
{
    struct cursor taken = cursor_take(notes, size);
    cursor_take(notes, MIN(-size & 3, notes->left));
    return taken;
}

void usdt_parse(struct cursor notes, uint64_t base, struct usdt_list *probes)
{
    while (notes.left) {
        uint32_t owner_size = cursor_u32(&notes), size = cursor_u32(&notes);
        uint32_t type = cursor_u32(&notes);
        struct cursor owner = take_padded(&notes, owner_size), note = take_padded(&notes, size);
        uint64_t address = cursor_u64(&note), linked_base = cursor_u64(&note);
        uint64_t semaphore = cursor_u64(&note);
        const char *provider = cursor_string(&note), *name = cursor_string(&note);
        const char *arguments = cursor_string(&note);
        if (note.failed || type != NT_STAPSDT || strcmp(cursor_string(&owner), "stapsdt") != 0)
            continue;
        /* Prelinking moves the sections, and leaves the notes as they were. */
        uint64_t shift = base && linked_base ? base - linked_base : 0;
        vec_push(probes, (struct usdt_probe){must_strdup(provider), must_strdup(name),
                                             must_strdup(arguments), address + shift,
                                             semaphore ? semaphore + shift : 0});
    }
}

void usdt_load(int fd, struct usdt_list *probes)
{
    Elf *elf = elf_open(fd);
    GElf_Shdr header;
    if (elf && gelf_getclass(elf) == ELFCLASS64) {
        uint64_t base = elf_section(elf, ".stapsdt.base", &header) ? header.sh_addr : 0;
        usdt_parse(elf_section_bytes(elf_section(elf, ".note.stapsdt", &header)), base, probes);
    }
    elf_end(elf);
}

void usdt_list_free(struct usdt_list *probes)
{
    vec_each (probe, probes) {
        free(probe->provider);
        free(probe->name);
        free(probe->arguments);
    }
    vec_free(probes);
}

/* Spaces part the operands, but aarch64 also has one inside `[sp, 8]`. */
static size_t operand_size(const char *text)
{
    size_t size = 0;
    for (bool is_inside = false; text[size] && (is_inside || text[size] != ' '); size++)
        is_inside = text[size] == '[' || (is_inside && text[size] != ']');
    return size;
}

static const char *next_operand(const char *text)
{
    text += operand_size(text);
    return text + strspn(text, " ");
}

unsigned usdt_argument_count(const char *arguments)
{
    unsigned count = 0;
    for (arguments += strspn(arguments, " "); *arguments; arguments = next_operand(arguments))
        count++;
    return count;
}

/* Each of these takes a register's name from the text, and gives its number or -1. */
static int take_x86_64_register(const char **text)
{
    static const char *const names[][4] = {
        {"rax", "eax", "ax", "al"},  {"rdx", "edx", "dx", "dl"},  {"rcx", "ecx", "cx", "cl"},
        {"rbx", "ebx", "bx", "bl"},  {"rsi", "esi", "si", "sil"}, {"rdi", "edi", "di", "dil"},
        {"rbp", "ebp", "bp", "bpl"}, {"rsp", "esp", "sp", "spl"}};
    if (**text != '%')
        return -1;
    const char *name = ++*text;
    while (isalnum((unsigned char)**text))
        ++*text;
    size_t size = (size_t)(*text - name);
    for (size_t reg = 0; reg < COUNT_OF(names); reg++)
        for (size_t i = 0; i < COUNT_OF(names[reg]); i++)
            if (strlen(names[reg][i]) == size && strncmp(name, names[reg][i], size) == 0)
                return (int)reg;
    long number = name[0] == 'r' ? strtol(name + 1, NULL, 10) : 0;
    return number >= 8 && number <= 15 ? (int)number : -1;
}

static int take_aarch64_register(const char **text)
{
    if (strncmp(*text, "sp", 2) == 0) {
        *text += 2;
        return arch_aarch64.sp;
    }
    if ((**text != 'x' && **text != 'w') || !isdigit((unsigned char)(*text)[1]))
        return -1;
    long number = strtol(*text + 1, (char **)text, 10);
    return number <= 30 ? (int)number : -1;
}

static bool take(const char **text, char wanted)
{
    bool is_there = **text == wanted;
    *text += is_there;
    return is_there;
}

static int64_t take_number(const char **text)
{
    return (int64_t)strtoull(*text, (char **)text, 0);
}

/* $5, %rdi, or -8(%rbp). Returns the register, 0 for a constant, or -1. */
static int parse_x86_64(const char **text, struct operand *operand)
{
    operand->kind = take(text, '$') ? OPERAND_CONSTANT
                    : **text == '%' ? OPERAND_REGISTER
                                    : OPERAND_MEMORY;
    operand->number = take_number(text);
    if (operand->kind != OPERAND_MEMORY)
        return operand->kind == OPERAND_CONSTANT ? 0 : take_x86_64_register(text);
    int reg = take(text, '(') ? take_x86_64_register(text) : -1;
    return take(text, ')') ? reg : -1;
}

/* 5, x0, or [sp, 8]. */
static int parse_aarch64(const char **text, struct operand *operand)
{
    operand->kind = take(text, '[')                  ? OPERAND_MEMORY
                    : isalpha((unsigned char)**text) ? OPERAND_REGISTER
                                                     : OPERAND_CONSTANT;
    int reg = operand->kind == OPERAND_CONSTANT ? 0 : take_aarch64_register(text);
    *text += strspn(*text, ", #");
    operand->number = take_number(text);
    return operand->kind != OPERAND_MEMORY || take(text, ']') ? reg : -1;
}

struct operand usdt_operand(const char *arguments, unsigned index, const struct arch *arch)
{
    for (arguments += strspn(arguments, " "); index && *arguments; index--)
        arguments = next_operand(arguments);
    char *copy = must_format("%.*s", (int)operand_size(arguments), arguments);
    const char *text = copy;
    struct operand operand = {.is_signed = take(&text, '-')};
    int64_t size = take_number(&text);
    int reg = !take(&text, '@') || !*text ? -1
              : arch == &arch_aarch64     ? parse_aarch64(&text, &operand)
                                          : parse_x86_64(&text, &operand);
    bool is_known = reg >= 0 && !*text && (size == 1 || size == 2 || size == 4 || size == 8);
    free(copy);
    operand.size = (uint8_t)size;
    operand.reg = (uint8_t)reg;
    return is_known ? operand : (struct operand){0};
}
