#include "code/runtimes/hotspot/sites.h"

#include <stdio.h>

#include "code/arch/x86_64_code.h"

#define MEMORY_LIMIT (8 * MIB)
#define LONGEST_PROLOGUE 256
#define LONGEST_EPILOGUE 32

/* Before JDK 20 a sweeper frees compiled methods, and keeps no count that can be read. It must pass
 * over one twice, and each pass waits for about a megabyte of code to be made or dropped. */
#define FIRST_VERSION_WITHOUT_SWEEPER 20
#define TWO_SWEEPS_NS (250 * MILLISECOND)

struct blob_lease {
    uint64_t identity;
    struct lease lease;
};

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

static void read_site(struct methods *methods, struct vm_layout *vm, uint64_t pc,
                      bool is_interrupted, struct site *site)
{
    struct blob blob;
    *site = (struct site){.places = site->places};
    site->places.count = 0;
    if (!blob_find(vm, pc, &blob) ||
        (blob.method && !methods_find(methods, vm, blob.method, AS_OF_NOW)))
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
    site->compile_id = blob.compile_id;
    site->is_method = blob.method;
    site->identity = blob.identity;
}

static struct blob_lease *lease_of(struct sites *sites, const struct site *site)
{
    return map_object(&sites->leases, site->blob, sizeof(struct blob_lease));
}

static void renew(struct sites *sites, struct vm_layout *vm, const struct site *site)
{
    struct blob_lease *known = lease_of(sites, site);
    bool is_new = known->identity != site->identity;
    bool has_sweeper = vm->version < FIRST_VERSION_WITHOUT_SWEEPER;
    known->identity = site->identity;
    lease_renew(&known->lease, &vm->moment, is_new ? FOUND_NEW : FOUND_SAME);
    known->lease.is_long = site->is_method && !has_sweeper;
    if (!is_new || !site->is_method)
        return;
    if (has_sweeper)
        known->lease.since_ns =
            MAX(known->lease.since_ns, minus(known->lease.checked_ns, TWO_SWEEPS_NS));
    if (site->compile_id <= sites->passed.id && sites->passed.time_ns <= vm->moment.sample_ns)
        lease_backdate(&known->lease, &vm->moment);
    if (site->compile_id > sites->newest.id)
        sites->newest = (struct compile_mark){site->compile_id, known->lease.checked_ns};
}

static bool still_holds(struct sites *sites, struct vm_layout *vm, const struct site *site)
{
    struct blob_lease *known = site->places.count ? lease_of(sites, site) : NULL;
    if (!known || known->identity != site->identity)
        return false;
    if (!lease_is_over(&known->lease, &vm->moment, AS_OF_SAMPLE))
        return true;
    if (blob_identity(vm, site->blob, site->is_method) != site->identity)
        return false;
    renew(sites, vm, site);
    return true;
}

/* The methods' names are right only if no collection has come between their checks and the reads.
 */
static void replace_site(struct sites *sites, struct methods *methods, struct vm_layout *vm,
                         uint64_t pc, bool is_interrupted, struct site *site)
{
    uint64_t epoch = vm->collections.epoch;
    read_site(methods, vm, pc, is_interrupted, site);
    moment_count(&vm->moment);
    if (vm->collections.epoch != epoch)
        read_site(methods, vm, pc, is_interrupted, site);
    if (site->places.count)
        renew(sites, vm, site);
}

const struct site *sites_find(struct sites *sites, struct methods *methods, struct vm_layout *vm,
                              uint64_t pc, bool is_interrupted)
{
    if (!code_heap_of(vm, pc))
        return NULL;
    if (sites->memory > MEMORY_LIMIT)
        sites_free(sites);
    if (vm->moment.is_past && sites->next.time_ns <= vm->moment.sample_ns) {
        sites->passed = sites->newest.time_ns <= vm->moment.sample_ns ? sites->newest : sites->next;
        sites->next = sites->newest;
    }
    size_t count = sites->by_pc.count + sites->leases.count;
    struct site *site = map_object(&sites->by_pc, pc * 2 + is_interrupted, sizeof *site);
    size_t before = site->places.capacity;
    if (!still_holds(sites, vm, site))
        replace_site(sites, methods, vm, pc, is_interrupted, site);
    const struct lease *lease =
        site->places.count ? &lease_of(sites, site)->lease : &(struct lease){0};
    sites->memory += (site->places.capacity - before) * sizeof *site->places.items +
                     (sites->by_pc.count + sites->leases.count - count) *
                         (sizeof *site + 2 * sizeof(struct map_entry));
    return lease_covers(lease, &vm->moment) ? site : NULL;
}

void sites_free(struct sites *sites)
{
    map_each (entry, &sites->by_pc)
        vec_free(&((struct site *)entry->pointer)->places);
    map_free_objects(&sites->by_pc);
    map_free_objects(&sites->leases);
    sites->memory = 0;
}
