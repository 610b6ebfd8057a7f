/* The code in one process: which module is mapped where, and which runtimes it has. Only the
 * recording thread changes it. All zeros is a process of which nothing is known yet. */
#pragma once

#include "code/process/address_space.h"
#include "code/process/identity.h"
#include "code/process/module_cache.h"
#include "event/clock.h"

struct process_code {
    struct address_space space;
    struct process_identity identity;
    VEC(struct runtime *) runtimes; /* It holds a reference to the module of each. */
    unsigned blind_searches;        /* For text that was remapped before the process was found. */
};

/* A thread of a live process, through which its files are found. */
struct code_request {
    struct module_cache *cache;
    pid_t pid, tid;
    clockid_t clock; /* The recording's. */
};

/* Adds an executable mapping of a live process. Returns the module that stands for it, which lasts
 * until the cache is next swept. That has no descriptor if the file could not be read. */
const struct module *process_code_map(struct process_code *code, const struct code_request *request,
                                      const struct mapped_file *file);

/* The same for a process in a perf.data file, whose module the caller has found. */
void process_code_map_offline(struct process_code *code, const struct mapped_file *file,
                              struct module *module);

/* Gives a new child its parent's mappings and runtimes. The request is for the child's thread, or
 * is NULL for a process in a perf.data file. */
void process_code_fork(struct process_code *child, const struct code_request *request,
                       struct process_code *parent, pid_t parent_pid, uint64_t time_ns);

/* Drops the mappings, and ends the runtimes. */
void process_code_exec(struct process_code *code);
void process_code_free(struct process_code *code);
