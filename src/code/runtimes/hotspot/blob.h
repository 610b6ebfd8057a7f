/* A blob is one piece of the VM's code cache: a compiled method, or some stubs. */
#pragma once

#include "code/runtimes/hotspot/layout.h"

struct blob {
    uint64_t address, identity;
    uint64_t code, code_end;
    uint64_t frame_size;  /* In bytes, with the return address. 0 if it has no fixed frame. */
    uint64_t framed_from; /* Where the prologue has made that frame. */
    char name[64];

    /* Only for a compiled method, which HotSpot calls an nmethod. */
    uint64_t method, entry;
    uint32_t compile_id; /* The VM numbers its compilations as it asks for them. */
    uint64_t pcs, pcs_end, scopes, metadata; /* The tables that say which methods are where. */

    /* To deoptimise a frame, the VM puts one of these in place of the return address into it. */
    uint64_t deopt_handlers[2];
    uint32_t original_pc_at; /* Where it then keeps the true one, from the frame's sp. */
};

/* NULL if the address is outside the code cache. */
const struct code_heap *code_heap_of(const struct vm_layout *vm, uint64_t pc);

/* Finds the blob whose code has that address now. */
bool blob_find(const struct vm_layout *vm, uint64_t pc, struct blob *blob);

/* A number that changes if the blob at that address is freed or replaced. */
uint64_t blob_identity(const struct vm_layout *vm, uint64_t address, bool is_method);
