/* Source lines and inlined calls, from a file's DWARF or Go's table. Each compilation unit is
 * indexed when an address first falls in it. For one thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_INLINE_DEPTH 128

struct debug_lines;

/* Takes the descriptor, which may be -1. NULL if the file has neither. */
struct debug_lines *debug_lines_open(int fd);
void debug_lines_close(struct debug_lines *lines);

/* Takes the descriptor, which may be -1, of a .dwp file. The first that is one is kept. */
void debug_lines_add_package(struct debug_lines *lines, int fd);

/* Whether an address has fallen in a unit whose split DWARF is in no .dwo or .dwp file. */
bool debug_lines_lack_split_units(const struct debug_lines *lines);

struct debug_frame {
    const char *symbol; /* Perhaps mangled; NULL if it is not known. */
    const char *folder; /* What a relative file name counts from; NULL if it is not known. */
    const char *file;   /* NULL likewise. */
    uint32_t line;
    bool may_be_recorded; /* A recording has a frame of its own for such an inlined call. */
};

/* Gives the function that holds the address, and then each call that is inlined there, outermost
 * first. Returns how many; 0 if nothing is known. The strings last until the file is closed. */
size_t debug_lines_find(struct debug_lines *lines, uint64_t address,
                        struct debug_frame frames[MAX_INLINE_DEPTH]);
