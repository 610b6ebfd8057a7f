/* What is known about each address in compiled methods and stubs that a stack has had. */
#pragma once

#include "code/runtimes/hotspot/scopes.h"

struct site {
    struct place_list places;    /* Innermost first. */
    struct inferred_frame frame; /* Its `cfa_offset` is 0 if it is not known. */
    bool can_be_returned_to;
    bool is_deopt_handler;
    uint32_t original_pc_at; /* As in struct blob. */

    uint64_t blob, identity;
    uint32_t compile_id;
    bool is_method;
};

/* The highest compile id that had been read by a time. */
struct compile_mark {
    uint32_t id;
    uint64_t time_ns;
};

/* All zeros is an empty one. */
struct sites {
    struct map by_pc, leases; /* The second is by blob. */
    size_t memory;

    /* The next takes the place of the passed once the samples have reached its time. */
    struct compile_mark passed, next, newest;
};

/* NULL if no code is known to have been there at the sample. It lasts until the next call. */
const struct site *sites_find(struct sites *sites, struct methods *methods, struct vm_layout *vm,
                              uint64_t pc, bool is_interrupted);
void sites_free(struct sites *sites);

/* Works out the frame by following the code to a return. This is slow. */
bool site_infer_frame(const struct vm_layout *vm, uint64_t pc, struct inferred_frame *frame);
