/* What a program did, one instruction at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

enum step_kind {
    STEP_PLAIN,
    STEP_CONDITIONAL,
    STEP_JUMP,
    STEP_INDIRECT_JUMP,
    STEP_CALL,
    STEP_INDIRECT_CALL,
    STEP_RETURN,
    STEP_SYSTEM_CALL, /* Or a trap. `to` is 0 if it never came back. */
    STEP_SIGNAL,      /* No instruction: the thread was sent to a handler. */
};

struct step {
    uint64_t from, to;
    uint64_t stack_pointer; /* Afterwards. */
    uint8_t kind, size;
    bool enters_handler;
};

struct thread {
    pid_t tid;
    struct step *steps;
    size_t count, capacity;
};

#define MAX_THREADS 64

struct run {
    struct thread threads[MAX_THREADS]; /* The first is the main one. */
    size_t thread_count;
};

enum extent {
    WHOLE_PROGRAM,
    FROM_TRAP,    /* It runs freely up to its first int3. */
    BETWEEN_TRAPS /* And is killed at its second. */
};

/* Leaves the files "maps" and "vdso" in the folder. */
void step_program(char **command, enum extent extent, const char *folder, struct run *run);

FILE *create_in(const char *folder, const char *format, ...) __attribute__((format(printf, 2, 3)));
