#include "code/runtimes/hotspot/scopes.h"

#include "code/arch/x86_64_code.h"

#define LARGEST_TABLE MIB
#define LARGEST_CODE (256 * KIB)
#define DEEPEST_INLINING 128
#define MOST_POLLS_TRIED 4

/* A record of the VM's, which it calls a PcDesc. */
struct record {
    uint32_t offset; /* In the code. */
    uint32_t scope;  /* The innermost. */
};

NAMED_VEC(record_list, struct record);

/* In order of their offsets. */
static struct record_list read_records(const struct vm_layout *vm, const struct blob *blob)
{
    struct record_list records = {0};
    size_t size = blob->pcs_end - blob->pcs <= LARGEST_TABLE ? blob->pcs_end - blob->pcs : 0;
    uint8_t *bytes = must_realloc(NULL, size + 1, 1);
    struct cursor table =
        cursor_over(bytes, runtime_read_some(vm->runtime, blob->pcs, bytes, size));
    while (table.left) {
        struct cursor item = cursor_take(&table, vm->at[SIZE_OF_PC]);
        struct record record = {(uint32_t)vm_get(vm, item, PC_OFFSET),
                                (uint32_t)vm_get(vm, item, PC_SCOPE)};
        if (record.scope && record.offset <= blob->code_end - blob->code)
            vec_push(&records, record);
    }
    free(bytes);
    return records;
}

/* The outermost scope must be the compiled method itself, or none of them is believed. */
static bool add_scopes(struct methods *methods, struct vm_layout *vm, const struct blob *blob,
                       uint32_t scope, bool has_line, struct place_list *places)
{
    size_t before = places->count;
    for (int depth = 0; depth < DEEPEST_INLINING; depth++) {
        uint8_t bytes[16];
        struct cursor in = cursor_over(
            bytes, read_cache_some(vm->moment.reads, blob->scopes + scope, bytes, sizeof bytes));
        scope = vm_take_number(vm, &in);
        uint64_t slot = blob->metadata + (vm_take_number(vm, &in) - 1) * sizeof(uint64_t);
        uint32_t index = vm_take_number(vm, &in) - 1;
        uint64_t address = in.failed ? 0 : read_cache_number(vm->moment.reads, slot, sizeof slot);
        const struct method *method = methods_find(methods, vm, address, AS_OF_NOW);
        if (!method)
            break;
        vec_push(places, method_place(method, vm, has_line || depth ? index : NO_BYTECODE, scope));
        if (!scope && address == blob->method)
            return true;
        if (!scope)
            break;
    }
    places->count = before;
    return false;
}

/* A poll is "test [register], eax". */
static bool is_poll(struct cursor code, uint32_t offset)
{
    cursor_take(&code, offset);
    uint8_t opcode = cursor_u8(&code);
    if (opcode >> 4 == 4) /* REX */
        opcode = cursor_u8(&code);
    return opcode == 0x85 && cursor_u8(&code) < 0xc0 && !code.failed;
}

/* Each loop has a poll on its way back, in the scope of the method that the loop is in. So if
 * control can go from here to a poll and back here, past no other record, this is in that loop. */
static uint32_t scope_of_loop(const struct vm_layout *vm, const struct blob *blob,
                              const struct record_list *records, uint32_t offset)
{
    size_t size = MIN(blob->code_end - blob->code, LARGEST_CODE);
    uint8_t *bytes = must_calloc(4, size), *stops = bytes + size, *ahead = stops + size,
            *behind = ahead + size;
    struct cursor code =
        cursor_over(bytes, runtime_read_some(vm->runtime, blob->code, bytes, size));
    bool has_poll = false;
    vec_each (record, records) {
        if (record->offset < code.left)
            stops[record->offset] = CODE_STOPS;
        has_poll |= is_poll(code, record->offset);
    }
    if (has_poll && offset < code.left)
        x86_64_mark_reachable(code, offset, memcpy(ahead, stops, size));
    uint32_t scope = 0;
    unsigned tried = 0, found = 0;
    vec_each (record, records) {
        if (!is_poll(code, record->offset) || !(ahead[record->offset] & CODE_REACHED))
            continue;
        if (++tried > MOST_POLLS_TRIED)
            break;
        x86_64_mark_reachable(code, record->offset, memcpy(behind, stops, size));
        if (behind[offset] & CODE_REACHED && !found++)
            scope = record->scope;
    }
    free(bytes);
    return scope;
}

bool scopes_at(struct methods *methods, struct vm_layout *vm, const struct blob *blob, uint64_t pc,
               bool is_interrupted, struct place_list *places)
{
    struct record_list records = read_records(vm, blob);
    uint32_t offset = (uint32_t)(pc - blob->code), scope = 0;
    size_t rank = vec_rank(&records, offset, offset);
    bool is_exact = rank && records.items[rank - 1].offset == offset;
    bool has_line = true;
    if (is_exact && !(is_interrupted && vm->describes_every_pc)) {
        scope = records.items[rank - 1].scope;
    } else if (vm->describes_every_pc) { /* Each record is then at the end of its stretch. */
        scope = rank < records.count ? records.items[rank].scope : 0;
    } else if (records.count) {
        scope = scope_of_loop(vm, blob, &records, offset);
        has_line = false;
    }
    vec_free(&records);
    if (!scope || !add_scopes(methods, vm, blob, scope, has_line, places)) {
        const struct method *method = methods_find(methods, vm, blob->method, AS_OF_NOW);
        vec_push(places, method ? method->place : PLACE_UNKNOWN);
    }
    return is_exact;
}
