/* USDT probes, as <sys/sdt.h> describes them in a file's .note.stapsdt section. A probe is a plain
 * `nop`, so a hardware breakpoint on it needs no privilege. */
#pragma once

#include "base/vec.h"
#include "code/arch/arch.h"

/* One place where a probe stands. Addresses are as the file counts them. */
struct usdt_probe {
    char *provider, *name;
    char *arguments; /* The operands, in the assembler's syntax. */
    uint64_t address;
    uint64_t semaphore; /* Of a 16-bit counter without which the program may skip it; or 0. */
};

NAMED_VEC(usdt_list, struct usdt_probe);

/* Each appends to the list. `base` is the address of the section .stapsdt.base, or 0. */
void usdt_load(int fd, struct usdt_list *probes);
void usdt_parse(struct cursor notes, uint64_t base, struct usdt_list *probes);

void usdt_list_free(struct usdt_list *probes);

/* Where an argument is. */
struct operand {
    enum { OPERAND_UNKNOWN, OPERAND_CONSTANT, OPERAND_REGISTER, OPERAND_MEMORY } kind;
    uint8_t size; /* In bytes. */
    uint8_t reg;  /* By DWARF's number. */
    bool is_signed;
    int64_t number; /* The constant, or the offset from the register. */
};

unsigned usdt_argument_count(const char *arguments);

/* It is unknown if there is no such argument, or if it is a float or needs a symbol or an index. */
struct operand usdt_operand(const char *arguments, unsigned index, const struct arch *arch);
