#include "code/runtimes/hotspot/sites.h"

#include <stdio.h>

#include "code/arch/x86_64_code.h"

#define MEMORY_LIMIT (8 * MIB)
#define LONGEST_PROLOGUE 256
#define LONGEST_EPILOGUE 32

struct window {
    const struct runtime *runtime;
    uint64_t start, end;
};

static size_t read_in_window(const void *context, uint64_t address, void *bytes, size_t size)
{
    const struct window *window = context;
    return address >= window->start && address < window->end
               ? runtime_read_some(window->runtime, address, bytes,
                                   MIN(size, window->end - address))
               : 0;
}

static bool infer_within(struct window window, uint64_t pc, struct inferred_frame *frame)
{
    return x86_64_infer_frame((struct code_reader){read_in_window, &window}, pc, false, frame);
}

bool site_infer_frame(const struct vm_layout *vm, uint64_t pc, struct inferred_frame *frame)
{
    struct blob blob;
    return blob_find(vm, pc, &blob) &&
           infer_within((struct window){vm->runtime, blob.code, blob.code_end}, pc, frame);
}

static const struct inferred_frame no_frame = {.cfa_offset = 8, .keeps_fp = true};

static struct inferred_frame fixed_frame(const struct blob *blob)
{
    return (struct inferred_frame){.cfa_offset = (int32_t)blob->frame_size, .fp_below_cfa = 16};
}

static struct inferred_frame interrupted_method_frame(const struct vm_layout *vm,
                                                      const struct blob *blob, uint64_t pc)
{
    struct inferred_frame frame;
    uint8_t code[LONGEST_PROLOGUE];
    if (pc <= blob->entry && blob->entry < blob->framed_from)
        return no_frame;
    if (pc < blob->framed_from && pc - blob->entry <= sizeof code &&
        runtime_read(vm->runtime, blob->entry, code, pc - blob->entry) &&
        x86_64_frame_after(cursor_over(code, pc - blob->entry), &frame))
        return frame;
    if (infer_within((struct window){vm->runtime, pc, pc + LONGEST_EPILOGUE}, pc, &frame))
        return frame;
    return fixed_frame(blob);
}

static struct inferred_frame frame_at(const struct vm_layout *vm, const struct blob *blob,
                                      uint64_t pc, bool is_interrupted, bool has_record)
{
    struct inferred_frame frame;
    if (blob->method && is_interrupted)
        return interrupted_method_frame(vm, blob, pc);
    if (has_record || (!blob->method && !is_interrupted && blob->frame_size))
        return fixed_frame(blob);
    /* Around a call that the VM keeps no record of, the code may have pushed registers. */
    if (infer_within((struct window){vm->runtime, blob->code, blob->code_end}, pc, &frame))
        return frame;
    return blob->frame_size ? fixed_frame(blob) : no_frame;
}

static bool follows_call(const struct vm_layout *vm, uint64_t pc)
{
    uint8_t code[CALL_BYTES];
    return runtime_read(vm->runtime, pc - CALL_BYTES, code, sizeof code) &&
           arch_x86_64.call_before(code, pc, &(uint64_t){0}) != CALL_NONE;
}

static void read_site(struct methods *methods, const struct vm_layout *vm, uint64_t pc,
                      bool is_interrupted, struct site *site)
{
    struct blob blob;
    *site = (struct site){.places = site->places, .lease = site->lease};
    site->places.count = 0;
    if (!blob_find(vm, pc, &blob) || (blob.method && !methods_find(methods, vm, blob.method)))
        return;
    bool has_record = false;
    if (blob.method) {
        has_record = scopes_at(methods, vm, &blob, pc, is_interrupted, &site->places);
    } else {
        char name[sizeof blob.name + 2];
        snprintf(name, sizeof name, "[%s]", *blob.name ? blob.name : "stub");
        vec_push(&site->places,
                 runtime_place(vm->runtime, &(struct place){.name = name, .kind = KIND_PLUMBING}));
    }
    site->is_deopt_handler =
        !is_interrupted && (pc == blob.deopt_handlers[0] || pc == blob.deopt_handlers[1]);
    site->original_pc_at = blob.original_pc_at;
    site->frame = frame_at(vm, &blob, pc, is_interrupted, has_record || site->is_deopt_handler);
    site->can_be_returned_to = has_record || site->is_deopt_handler || follows_call(vm, pc);
    site->blob = blob.address;
    site->is_method = blob.method;
    site->identity = blob_identity(vm, blob.address, blob.method);
}

static bool still_holds(const struct vm_layout *vm, const struct site *site)
{
    uint64_t identity = blob_identity(vm, site->blob, site->is_method);
    return !identity || identity == site->identity; /* If the process has gone, it stayed so. */
}

const struct site *sites_find(struct sites *sites, struct methods *methods,
                              const struct vm_layout *vm, uint64_t pc, bool is_interrupted)
{
    if (!code_heap_of(vm, pc))
        return NULL;
    if (sites->memory > MEMORY_LIMIT)
        sites_free(sites);
    struct site *site = map_object(&sites->by_pc, pc * 2 + is_interrupted, sizeof *site);
    sites->memory += site->lease.checked_ns ? 0 : sizeof *site + 2 * sizeof(struct map_entry);
    size_t before = site->places.capacity;
    bool is_due = lease_renew_if_over(&site->lease, &vm->moment);
    bool is_replaced = site->places.count && is_due && !still_holds(vm, site);
    if (is_replaced)
        lease_mark_replaced(&site->lease);
    if (!site->places.count || is_replaced)
        read_site(methods, vm, pc, is_interrupted, site);
    sites->memory += (site->places.capacity - before) * sizeof *site->places.items;
    return site->places.count && lease_covers(&site->lease, &vm->moment) ? site : NULL;
}

void sites_free(struct sites *sites)
{
    map_each (entry, &sites->by_pc)
        vec_free(&((struct site *)entry->pointer)->places);
    map_free_objects(&sites->by_pc);
    sites->memory = 0;
}
