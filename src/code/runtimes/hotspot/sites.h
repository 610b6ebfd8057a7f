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
    bool is_method;
    struct lease lease;
};

/* All zeros is an empty one. */
struct sites {
    struct map by_pc;
    size_t memory;
};

/* NULL if there is no code there. It lasts until the next call. */
const struct site *sites_find(struct sites *sites, struct methods *methods,
                              const struct vm_layout *vm, uint64_t pc, bool is_interrupted);
void sites_free(struct sites *sites);

/* Works out the frame by following the code to a return. This is slow. */
bool site_infer_frame(const struct vm_layout *vm, uint64_t pc, struct inferred_frame *frame);
