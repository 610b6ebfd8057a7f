#include "input/perf_data/kallsyms_copy.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/map.h"
#include "base/units.h"
#include "code/symbols/kernel_symbols.h"

/* The file is parsed in pieces, each with a margin of its neighbours' lines on either side. */
#define PIECE_SIZE KIB
#define MARGIN KIB

struct piece {
    uint64_t first_address; /* UINT64_MAX past the image's symbols. */
    struct symbols *symbols;
};

struct kallsyms_copy {
    FILE *file;
    uint64_t shift; /* An address in the copy, less the caller's. */
    uint64_t piece_count;
    struct map pieces; /* By index. */
};

static uint64_t address_in(FILE *file, const char *name)
{
    size_t size = strlen(name);
    for (char line[1024], *rest; fgets(line, sizeof line, file);) {
        uint64_t address = strtoull(line, &rest, 16);
        if (strlen(rest) == 3 + size + 1 && memcmp(rest + 3, name, size) == 0)
            return address;
    }
    return 0;
}

uint64_t kallsyms_running_address(const char *name)
{
    FILE *file = fopen("/proc/kallsyms", "re");
    if (!file)
        return 0;
    uint64_t address = address_in(file, name);
    fclose(file);
    return address;
}

struct kallsyms_copy *kallsyms_copy_open(int fd, const char *anchor, uint64_t anchor_address)
{
    struct stat status;
    FILE *file = fstat(fd, &status) < 0 ? NULL : fdopen(fd, "r");
    if (!file)
        return NULL;
    uint64_t address = address_in(file, anchor);
    if (!address) {
        fclose(file);
        return NULL;
    }
    struct kallsyms_copy *copy = must_calloc(1, sizeof *copy);
    *copy = (struct kallsyms_copy){file, address - anchor_address,
                                   .piece_count = (uint64_t)status.st_size / PIECE_SIZE + 1};
    return copy;
}

void kallsyms_copy_free(struct kallsyms_copy *copy)
{
    if (!copy)
        return;
    map_each (entry, &copy->pieces)
        symbols_free(((struct piece *)entry->pointer)->symbols);
    map_free_objects(&copy->pieces);
    fclose(copy->file);
    free(copy);
}

/* Reads into `text`, and returns the whole lines that come before the first of a module's. */
static char *read_lines(const struct kallsyms_copy *copy, uint64_t offset, char *text, size_t size)
{
    ssize_t got = pread(fileno(copy->file), text, size - 1, (off_t)offset);
    text[MAX(got, 0)] = '\0';
    *strchrnul(text, '\t') = '\0';
    char *last = strrchr(text, '\n');
    *(last ? last + 1 : text) = '\0';
    return offset && last ? strchr(text, '\n') + 1 : text;
}

static struct piece *piece_at(struct kallsyms_copy *copy, uint64_t index)
{
    struct piece *piece = map_object(&copy->pieces, index, sizeof *piece);
    if (!piece->first_address) {
        char text[MARGIN], *lines = read_lines(copy, index * PIECE_SIZE, text, sizeof text);
        piece->first_address = *lines ? strtoull(lines, NULL, 16) : UINT64_MAX;
    }
    return piece;
}

static const struct symbols *symbols_of(struct kallsyms_copy *copy, uint64_t index)
{
    struct piece *piece = piece_at(copy, index);
    if (!piece->symbols) {
        char text[MARGIN + PIECE_SIZE + MARGIN];
        char *lines = read_lines(copy, minus(index * PIECE_SIZE, MARGIN), text, sizeof text);
        piece->symbols = must_calloc(1, sizeof *piece->symbols);
        for (const char *line; (line = strtok_r(NULL, "\n", &lines));)
            kernel_symbols_add_line(piece->symbols, line);
        symbols_finish(piece->symbols);
    }
    return piece->symbols;
}

struct found_function kallsyms_copy_find(struct kallsyms_copy *copy, uint64_t address)
{
    address += copy->shift;
    uint64_t index = 0;
    for (uint64_t end = copy->piece_count; end - index > 1;) {
        uint64_t middle = index + (end - index) / 2;
        *(piece_at(copy, middle)->first_address <= address ? &index : &end) = middle;
    }
    /* Only with a symbol on each side are all the function's aliases known, and its end. */
    const struct symbols *symbols = symbols_of(copy, index);
    struct found_function found = symbols_find(symbols, address);
    if (!symbols->named.count || symbols->named.items[0].start >= found.start ||
        vec_last(&symbols->named)->start <= address)
        return (struct found_function){0};
    found.start -= copy->shift;
    return found;
}
