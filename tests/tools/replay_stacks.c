/* Unwinds and names aarch64 stacks that were captured elsewhere. It reads lines, with numbers in
 * hex: module START END BIAS PATH       a mapping; "-" is no file name ADDRESS prints the
 * function's name there stack KNOWN X0...X30 SP PC BYTES prints "complete" or "cut", then
 * ADDRESS:NAME for each frame */
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "code/unwind/unwind.h"

static uint64_t take_number(char **text)
{
    return strtoull(*text, text, 16);
}

static const char *name_at(struct module *module, uint64_t address)
{
    return symbols_find(module_symbols(module), address).name;
}

static void add_module(struct address_space *space, char *text)
{
    struct mapping mapping;
    mapping.start = take_number(&text);
    mapping.end = take_number(&text);
    mapping.bias = take_number(&text);
    mapping.module = module_new(text + 1, file_open_regular(text + 1));
    address_space_map(space, mapping);
    module_release(mapping.module);
}

static void print_stack(const struct address_space *space, char *text)
{
    struct regs regs = {.known = take_number(&text)};
    for (unsigned reg = 0; reg < MAX_REGS; reg++) {
        uint64_t value = take_number(&text);
        regs.value[reg] = regs_has(&regs, reg) ? value : 0;
    }
    struct buffer bytes = {0};
    for (text++; text[0] && text[1]; text += 2)
        vec_push(&bytes, (uint8_t)strtoul((char[]){text[0], text[1], '\0'}, NULL, 16));
    struct stack_copy stack = {regs.value[arch_aarch64.sp], bytes.items, bytes.count, false};
    struct frame_list frames = {0};
    fputs(unwind(&arch_aarch64, space, &regs, &stack, &frames) ? "complete" : "cut", stdout);
    vec_each (frame, &frames)
        printf(" %" PRIx64 ":%s", frame->address, name_at(frame->module, frame->address));
    putchar('\n');
    vec_free(&frames);
    vec_free(&bytes);
}

int main(void)
{
    struct address_space space = {0};
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        char *rest = line + strcspn(line, " ");
        if (strncmp(line, "module ", 7) == 0) {
            add_module(&space, rest);
        } else if (strncmp(line, "stack ", 6) == 0) {
            print_stack(&space, rest);
        } else if (strncmp(line, "name ", 5) == 0) {
            uint64_t address = take_number(&rest);
            const struct mapping *mapping = address_space_find(&space, address);
            puts(mapping ? name_at(mapping->module, address - mapping->bias) : "");
        }
    }
    free(line);
    address_space_clear(&space);
    return 0;
}
