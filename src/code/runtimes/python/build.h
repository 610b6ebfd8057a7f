/* What the ELF file of a CPython interpreter says about it: its version, the layout of its structs,
 * and where its loop is. That is the executable, or libpython. Only exported symbols are used, so
 * it may be stripped. */
#pragma once

#include "code/module.h"
#include "code/runtimes/python/frames.h"

/* The offsets that only the recorder needs. */
struct python_details {
    uint16_t object_size; /* Of a PyObject. A length comes next. */
    uint16_t text_size;   /* Of a PyASCIIObject. */
    uint16_t text_kind_bit;
    uint16_t code_qualified_name;
    uint16_t code_bytecode;   /* Before 3.11: a pointer to a bytes object. */
    uint16_t thread_tid;      /* 0 if it is to be taken from the C library's struct pthread. */
    uint16_t pthread_tid;     /* In that. */
    uint16_t interpreter_gil; /* From 3.12: a pointer to it. */
    uint64_t gil;             /* Before 3.12: its address. */
};

/* Addresses are as the file counts. */
struct python_build {
    char version[40]; /* In words: "Python 3.12". */
    bool is_known;    /* If not, the rest means nothing. */
    bool has_gil;
    struct python_layout layout;
    struct python_details details;

    /* _PyEval_EvalFrameDefault, and its rarely run part if the compiler has split that off. */
    struct code_range loop, cold_loop;
};

bool python_build_is_python(Elf *elf);

/* The caller frees the result. */
struct python_build *python_build_read(struct module *module);

/* Fills in the layout and the details of Python 3.`minor`, whose _PyRuntime is at `runtime` and
 * begins with the bytes `start`. False if that version is not known. */
bool python_build_lay_out(struct python_build *build, unsigned minor, uint64_t runtime,
                          struct cursor start);

static inline bool python_build_has_loop_at(const struct python_build *build, uint64_t address)
{
    return address - build->loop.start < build->loop.size ||
           address - build->cold_loop.start < build->cold_loop.size;
}
