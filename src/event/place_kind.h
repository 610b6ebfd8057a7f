/* What a function is to the person who reads a stack. */
#pragma once

/* From the most telling to the least. The numbers are stored in files. */
enum __attribute__((packed)) place_kind {
    KIND_PROGRAM = 0,
    KIND_LIBRARY = 1,  /* A package that the program depends on. */
    KIND_STANDARD = 2, /* The language's own library. */
    KIND_PLUMBING = 3, /* It only carries a call from one function to the next, like a stub. */
    KIND_END
};
