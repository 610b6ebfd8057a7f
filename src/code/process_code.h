/* Finds the modules of one live process: its files, in its own root, and the code that it
 * generates. For the recording thread. All zeros is a process of which nothing is known yet. */
#pragma once

#include "code/address_space.h"
#include "code/module_cache.h"
#include "code/origin.h"

struct process_code {
    struct origin origin;
    struct module *generated; /* Stands for all of its mappings that are no ELF file's; or NULL. */
};

/* Who is asking: a thread of the process, in a recording on that clock. */
struct code_request {
    struct module_cache *cache;
    pid_t pid, tid;
    clockid_t clock;
};

/* The module behind a new mapping. Never NULL; the caller must retain it to keep it. */
struct module *process_code_module(struct process_code *code, const struct code_request *request,
                                   const struct mapped_file *file);

/* `space` is the child's copy of its parent's. The request is the child's. */
void process_code_fork(struct process_code *child, struct address_space *space,
                       const struct code_request *request, struct process_code *parent,
                       pid_t parent_pid, uint64_t time_ns);

void process_code_exec(struct process_code *code);
void process_code_free(struct process_code *code);
