/* The names of the code that one process generates, from its perf map and its jitdump file. The
 * files are held open once found, so the names outlast them and the process. Counted by reference,
 * and for any thread. The functions from jit_catch_up() on read files, or wait for a thread that
 * does.
 */
#pragma once

#include "code/origin.h"
#include "event/clock.h"

struct jit;

/* Times are on `clock`. A forked child also knows what `parent` had at `forked_ns`; otherwise
 * `parent` is NULL. */
struct jit *jit_new(const struct origin *origin, clockid_t clock, struct jit *parent,
                    uint64_t forked_ns);
struct jit *jit_retain(struct jit *jit);
void jit_release(struct jit *jit);

/* Takes the descriptor of the jitdump file that the process has mapped. */
void jit_use_dump(struct jit *jit, int fd);

/* The process has exited or replaced its program, so a later perf map of its name is another's. */
void jit_end(struct jit *jit);

enum jit_state {
    JIT_QUIET,    /* It has been running for a while with no files. */
    JIT_ACTIVE,   /* It has files, or is new. */
    JIT_FINISHED, /* It has ended, and all that it wrote has been read. */
};

/* Reads what the files have gained. A perf map has no times, so calling this often is what tells
 * when an address changed hands. */
enum jit_state jit_catch_up(struct jit *jit);

struct jit_name {
    uint64_t start, size;
    char *name; /* The caller's to free. NULL if none is known for certain. */
};

struct jit_name jit_name(struct jit *jit, uint64_t address, uint64_t time_ns);

/* Whether jit_name() gives one answer for the address throughout that time. */
bool jit_is_steady(struct jit *jit, uint64_t address, uint64_t from_ns, uint64_t to_ns);
