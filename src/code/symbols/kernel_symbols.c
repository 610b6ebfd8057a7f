#include "code/symbols/kernel_symbols.h"

#include <ctype.h>
#include <linux/bpf.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "code/symbols/kernel_question.h"

/* The file gives no sizes. This keeps the last symbol of a region from claiming the next region. */
#define LARGEST_FUNCTION 0x20000

/* Not on the stack, where it would cut the recorder's own stacks in a recording of every CPU. */
#define BUFFER_SIZE 65536

/* A line is: address, type letter, name, and perhaps [module]. */
void kernel_symbols_add_line(struct symbols *symbols, const char *line)
{
    const char *rest = strchrnul(line, ' ');
    if (strnlen(rest, 4) < 4 || !strchr("tTwW", rest[1]) || strncmp(rest + 3, "__pfx_", 6) == 0)
        return;
    uint64_t address = strtoull(line, NULL, 16);
    if (address)
        symbols_add(symbols, rest + 3, strcspn(rest + 3, " \t\n"), address, LARGEST_FUNCTION,
                    SYMBOL_UNSIZED | (islower(rest[1]) ? SYMBOL_LOCAL : 0));
}

struct symbols *kernel_symbols_load(const char *path)
{
    struct symbols *symbols = must_calloc(1, sizeof *symbols);
    FILE *file = fopen(path, "re");
    if (!file)
        return symbols;
    char *buffer = must_calloc(BUFFER_SIZE, 1), *line = NULL;
    setvbuf(file, buffer, _IOFBF, BUFFER_SIZE);
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;)
        kernel_symbols_add_line(symbols, line);
    free(line);
    fclose(file);
    free(buffer);
    symbols_finish(symbols);
    return symbols;
}

void kernel_symbols_ask(struct symbols *symbols, int namer_fd, uint64_t address)
{
    const struct symbol *last = symbols->named.count ? vec_last(&symbols->named) : NULL;
    if (last && address - last->start < last->size)
        return;
    struct kernel_question question = {.address = address};
    union bpf_attr run;
    memset(&run, 0, sizeof run);
    run.test.prog_fd = (uint32_t)namer_fd;
    run.test.ctx_in = (uintptr_t)&question;
    run.test.ctx_size_in = sizeof question;
    syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof run);
    char *offset = strchr(question.answer, '+'), *size = offset ? strchr(offset, '/') : NULL;
    if (size)
        symbols_add(symbols, question.answer, (size_t)(offset - question.answer),
                    address - strtoull(offset + 1, NULL, 16), strtoull(size + 1, NULL, 16), 0);
}

bool kernel_symbols_hidden(void)
{
    /* Per-CPU offsets come first, and are small; when hidden, every address is zero. */
    char text[2048];
    file_read_text(text, sizeof text, "/proc/kallsyms");
    for (char *rest = text, *line; (line = strtok_r(NULL, "\n", &rest));)
        if (strtoull(line, NULL, 16))
            return false;
    return true;
}
