#include "source/calls/x86_64/trampolines.h"

#include "base/map.h"
#include "source/calls/layout.h"

enum { OP_JUMP = 0xe9, OP_SHORT_JUMP = 0xeb, OP_SHORT_BRANCH = 0x70, OP_BRANCH = 0x80 };

struct link {
    uint32_t at;     /* The offset of a displacement. */
    uint32_t target; /* The address of the moved instruction whose copy it leads to. */
};

struct writer {
    const struct disassembly *disassembly;
    struct plan_draft *draft;
    struct map copies;  /* By address: where a jump to a moved instruction goes. */
    struct map entries; /* By address: where a call goes, which is before the entry's hook. */
    VEC(struct link) links;
    uint32_t address; /* Of the instruction at hand. */
};

#define put(writer, bytes) buffer_bytes(&(writer)->draft->code, bytes, sizeof(bytes) - 1)

static uint32_t here(const struct writer *writer)
{
    return (uint32_t)writer->draft->code.count;
}

static void put_byte(struct writer *writer, unsigned byte)
{
    vec_push(&writer->draft->code, (uint8_t)byte);
}

static void set_u32(uint8_t *bytes, uint32_t value)
{
    memcpy(bytes, &value, sizeof value);
}

static void note_origin(struct writer *writer, uint32_t pushed)
{
    struct plan_draft *draft = writer->draft;
    if (draft->origins.count && vec_last(&draft->origins)->at == here(writer))
        draft->origins.count--;
    vec_push(&draft->origins, (struct plan_origin){here(writer), writer->address, pushed});
}

/* Ends an instruction with a displacement that leads into the module. */
static void put_address(struct writer *writer, uint32_t address)
{
    vec_push(&writer->draft->fixups, here(writer));
    buffer_u32(&writer->draft->code, address - (here(writer) + 4));
}

/* The same for a jump within a function, which goes to the copy if there is one. */
static void put_label(struct writer *writer, uint32_t address)
{
    const struct instruction *target = disassembly_at(writer->disassembly, address);
    if (!target || !(target->marks & MARK_MOVED)) {
        put_address(writer, address);
        return;
    }
    vec_push(&writer->links, (struct link){here(writer), address});
    buffer_u32(&writer->draft->code, 0);
}

static void put_hook(struct writer *writer, enum call_event_kind kind, uint32_t operand)
{
    enum plan_hook hook = kind == CALL_ENTER || kind == CALL_EXIT ? HOOK_PLAIN : HOOK_OTHER;
    put(writer, "\x48\x8d\x64\x24\x80"); /* lea -128(%rsp),%rsp */
    note_origin(writer, HOOK_RED_ZONE);
    put(writer, "\x68"); /* push $what */
    buffer_u32(&writer->draft->code, call_what(kind, operand));
    note_origin(writer, HOOK_FRAME);
    put(writer, "\xff\x15"); /* call *hook(%rip) */
    buffer_u32(&writer->draft->code, (uint32_t)(offsetof(struct plan_header, hooks) +
                                                hook * sizeof(uint64_t) - (here(writer) + 4)));
    note_origin(writer, 0);
}

/* Returns the copy's bytes. */
static uint8_t *put_copy(struct writer *writer, const struct instruction *instruction)
{
    struct buffer *code = &writer->draft->code;
    uint32_t start = here(writer);
    buffer_bytes(code, disassembly_bytes(writer->disassembly, instruction->address).at,
                 instruction->size);
    if (instruction->relative_at) {
        set_u32(code->items + start + instruction->relative_at, instruction->target - here(writer));
        vec_push(&writer->draft->fixups, start + instruction->relative_at);
    }
    return code->items + start;
}

/* The callee must find the return address that it always did. A real call first keeps the CPU's own
 * stack of returns in step, so that only one of them is mispredicted. */
static void put_call(struct writer *writer, const struct instruction *call)
{
    put(writer, "\xe8\x01\x00\x00\x00\xcc"); /* call 1f; int3; 1: */
    note_origin(writer, 8);
    put(writer, "\x50"); /* push %rax */
    note_origin(writer, 16);
    put(writer, "\x48\x8d\x05"); /* lea return(%rip),%rax */
    put_address(writer, instruction_end(call));
    put(writer, "\x48\x89\x44\x24\x08\x58"); /* mov %rax,8(%rsp); pop %rax */
    note_origin(writer, 8);
    if (call->flow == FLOW_CALL) {
        put_byte(writer, OP_JUMP);
        put_address(writer, call->target);
    } else {
        put_copy(writer, call)[call->modrm_at] ^= (2 ^ 4) << 3; /* FF /2 calls, and FF /4 jumps. */
    }
}

static unsigned condition_of(const struct writer *writer, const struct instruction *branch)
{
    return disassembly_bytes(writer->disassembly, branch->address).at[branch->relative_at - 1] &
           0xf;
}

static void put_exit(struct writer *writer, const struct candidate *function,
                     const struct instruction *exit)
{
    uint32_t skip_from = 0;
    if (exit->flow == FLOW_BRANCH) {
        put_byte(writer, OP_SHORT_BRANCH | (condition_of(writer, exit) ^ 1));
        put_byte(writer, 0);
        skip_from = here(writer);
    }
    put_hook(writer, CALL_EXIT, function->id);
    if (exit->flow == FLOW_RETURN && function->ends_watches)
        put_hook(writer, CALL_UNWATCH, 0);
    if (is_direct_jump(exit)) {
        put_byte(writer, OP_JUMP);
        put_address(writer, exit->target);
    } else {
        put_copy(writer, exit);
    }
    if (skip_from)
        writer->draft->code.items[skip_from - 1] = (uint8_t)(here(writer) - skip_from);
}

static void put_instruction(struct writer *writer, const struct candidate *function,
                            const struct instruction *instruction)
{
    writer->address = instruction->address;
    note_origin(writer, 0);
    if (instruction->marks & MARK_ENTRY) {
        map_set_number(&writer->entries, instruction->address, here(writer));
        if (function->watches)
            put_hook(writer, CALL_WATCH, function->watches);
        put_hook(writer, CALL_ENTER, function->id);
    }
    map_set_number(&writer->copies, instruction->address, here(writer));
    if (instruction->marks & MARK_LANDING_PAD)
        put_hook(writer, CALL_UNWOUND, 0);
    if (instruction->marks & MARK_EXIT) {
        put_exit(writer, function, instruction);
    } else if (instruction->flow == FLOW_BRANCH) {
        put_byte(writer, 0x0f);
        put_byte(writer, OP_BRANCH | condition_of(writer, instruction));
        put_label(writer, instruction->target);
    } else if (instruction->flow == FLOW_JUMP) {
        put_byte(writer, OP_JUMP);
        put_label(writer, instruction->target);
    } else if (is_call(instruction)) {
        put_call(writer, instruction);
    } else if (instruction->flow != FLOW_NOP) {
        put_copy(writer, instruction);
    }
}

static void put_function(struct writer *writer, const struct candidate *function,
                         const struct region *head)
{
    each_instruction (at, head) {
        if (!(at->marks & MARK_MOVED))
            continue;
        put_instruction(writer, function, at);
        if (!falls_through(at) || is_call(at) ||
            (at + 1 < region->limit && at[1].marks & MARK_MOVED))
            continue;
        writer->address = instruction_end(at);
        note_origin(writer, 0);
        put_byte(writer, OP_JUMP);
        put_address(writer, instruction_end(at));
    }
}

static void add_patch(struct writer *writer, struct plan_patch patch)
{
    memcpy(patch.before, disassembly_bytes(writer->disassembly, patch.address).at, patch.size);
    vec_push(&writer->draft->patches, patch);
}

/* Points a jump that stays in place at the copy of its target. */
static void redirect(struct writer *writer, const struct instruction *jump)
{
    uint32_t copy = (uint32_t)map_number(&writer->copies, jump->target);
    if (!copy)
        return;
    struct plan_patch patch = {
        .address = jump->address + jump->relative_at, .size = 4, .is_shifted = true};
    set_u32(patch.after, copy - instruction_end(jump));
    add_patch(writer, patch);
}

static void add_detour(struct writer *writer, const struct detour *detour)
{
    uint32_t address = detour->instruction->address, from = detour->island ?: address;
    uintptr_t to = map_number(&writer->entries, address) ?: map_number(&writer->copies, address);
    struct plan_patch patch = {
        .address = from, .size = JUMP_SIZE, .is_shifted = true, .after = {OP_JUMP}};
    set_u32(patch.after + 1, (uint32_t)to - (from + JUMP_SIZE));
    add_patch(writer, patch);
    if (!detour->island)
        return;
    add_patch(writer, (struct plan_patch){
                          .address = address,
                          .size = SHORT_JUMP_SIZE,
                          .after = {OP_SHORT_JUMP, (uint8_t)(from - (address + SHORT_JUMP_SIZE))}});
    vec_push(&writer->draft->islands, (struct plan_origin){from, address, 0});
}

static int by_place(const void *a, const void *b)
{
    return ORDER(((const struct plan_origin *)a)->at, ((const struct plan_origin *)b)->at);
}

void trampolines_write(const struct detours *detours, const struct candidate_list *functions,
                       struct plan_draft *draft)
{
    struct writer writer = {.disassembly = detours->disassembly, .draft = draft};
    vec_each (function, functions) {
        if (function->verdict != VERDICT_TRACED)
            continue;
        const struct region *head = disassembly_region(writer.disassembly, function->start);
        put_function(&writer, function, head);
        each_instruction (at, head)
            if (is_direct_jump(at) && !is_short_jump(at) && !(at->marks & MARK_MOVED))
                redirect(&writer, at);
    }
    vec_each (link, &writer.links)
        set_u32(draft->code.items + link->at,
                (uint32_t)map_number(&writer.copies, link->target) - (link->at + 4));
    vec_each (detour, &detours->placed)
        add_detour(&writer, detour);
    vec_sort(&draft->islands, by_place);
    map_free(&writer.copies);
    map_free(&writer.entries);
    vec_free(&writer.links);
}
