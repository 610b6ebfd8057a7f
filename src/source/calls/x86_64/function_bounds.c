#include "source/calls/x86_64/function_bounds.h"

/* A compiler may schedule this many instructions between a switch's addition and its jump. */
#define SWITCH_REACH 8

/* Whether the return address is on top of the stack, as far as the CFI says. */
static bool has_no_frame(const struct disassembly *disassembly, uint32_t address)
{
    const struct cfi_rule *rule =
        cfi_rule_at(module_cfi(disassembly->module, &arch_x86_64), address);
    return !rule || (!rule->is_root && !rule->is_signal && rule->cfa.how == CFI_IS_OFFSET &&
                     rule->cfa.reg == arch_x86_64.sp && rule->cfa.offset == 8);
}

/* The other region that a direct jump leads into, or NULL. */
static struct region *region_jumped_to(const struct disassembly *disassembly,
                                       const struct region *own, const struct instruction *jump)
{
    return is_direct_jump(jump) && (jump->target < own->start || jump->target >= own->end)
               ? disassembly_region(disassembly, jump->target)
               : NULL;
}

/* The fragment of a function that has no frame starts just as a function does. Without a name, it
 * shows itself by how it is reached: never by a call, but by a condition or only in its middle. */
static void find_fragments(struct disassembly *disassembly)
{
    vec_each (region, &disassembly->regions) {
        region->is_called |= *region->symbol;
        region->is_fragment = strstr(region->symbol, ".cold") ||
                              !has_no_frame(disassembly, region->start) ||
                              (!region->is_called && region->is_branched_to);
    }
    vec_each (region, &disassembly->regions) {
        for (const struct instruction *at = region->first; at < region->limit; at++) {
            struct region *other = region_jumped_to(disassembly, region, at);
            if (other && !region->is_fragment && !other->is_called && !other->is_jumped_to)
                other->is_fragment = true;
        }
    }
}

static struct region *head_of(struct region *region)
{
    while (region->head != region)
        region = region->head = region->head->head;
    return region;
}

static void join(struct region *a, struct region *b)
{
    a = head_of(a);
    b = head_of(b);
    if (a != b && !a->is_fragment && !b->is_fragment)
        region_reject(a, VERDICT_SHARES_CODE);
    if (a->is_fragment)
        a->head = b;
    else
        b->head = a;
}

static void join_regions(struct disassembly *disassembly)
{
    vec_each (region, &disassembly->regions) {
        for (const struct instruction *at = region->first; at < region->limit; at++) {
            struct region *other = region_jumped_to(disassembly, region, at);
            if (other && (other->is_fragment || at->target != other->start))
                join(region, other);
        }
    }
    vec_each (region, &disassembly->regions) {
        struct region *head = region->head = head_of(region);
        if (head == region)
            continue;
        region->next = head->next;
        head->next = region;
        region_reject(head, region->verdict);
        if (!region->is_fragment)
            region_reject(region, VERDICT_SHARES_CODE);
    }
}

static bool looks_like_switch(const struct instruction *jump)
{
    if (jump->shape != SHAPE_REGISTER)
        return false;
    for (const struct instruction *at = jump - 1;
         jump - at <= SWITCH_REACH && at->flow == FLOW_NEXT; at--)
        if (at->shape == SHAPE_ADD)
            return true;
    return false;
}

/* Whether there is code that nothing is known to lead to. It is pinned, in case something does. */
static bool pin_unreached(const struct region *head)
{
    bool has_any = false;
    each_instruction (at, head) {
        if (!(at->marks & (MARK_TARGET | MARK_PINNED | MARK_DEAD)) &&
            (!falls_through(at - 1) || at[-1].marks & MARK_DEAD)) {
            at->marks |= MARK_PINNED;
            has_any = true;
        }
    }
    return has_any;
}

/* An address of its own may be the base of a table of distances, as in `goto *(&&first +
 * table[i])`. The other labels then leave no trace if each is also fallen into, and the jump may
 * hide in a retpoline. Its start is as likely to be a callback, so that counts only beside such a
 * jump. */
static bool may_add_to_own_address(const struct disassembly *disassembly, const struct region *head)
{
    bool takes_start = false, jumps_by_register = false;
    each_instruction (at, head) {
        bool is_address = at->shape == SHAPE_ADDRESS || at->shape == SHAPE_CONSTANT;
        const struct region *other =
            is_address ? disassembly_region(disassembly, at->target) : NULL;
        if (other && other->head == head && at->target != head->start)
            return true;
        takes_start |= other == head;
        jumps_by_register |= at->shape == SHAPE_REGISTER;
    }
    return takes_start && jumps_by_register;
}

/* A jump to the start is a tail call if the function has just torn its frame down, or starts with
 * endbr64. Otherwise it is taken for a loop. */
static bool is_tail_call_of_itself(const struct disassembly *disassembly, const struct region *head,
                                   const struct instruction *jump)
{
    return is_direct_jump(jump) && jump->target == head->start &&
           (head->first->shape == SHAPE_ENDBR ||
            (jump->flow == FLOW_JUMP && !has_no_frame(disassembly, head->first[1].address)) ||
            (jump[-1].flow == FLOW_NEXT && !has_no_frame(disassembly, jump[-1].address)));
}

static void mark_entry_and_exits(const struct disassembly *disassembly, struct region *head)
{
    struct instruction *entry = head->first + (head->first->shape == SHAPE_ENDBR);
    bool has_labels = false, has_unreached = pin_unreached(head);
    if (may_add_to_own_address(disassembly, head))
        region_reject(head, VERDICT_UNKNOWN_JUMP);
    each_instruction (at, head)
        has_labels |= at->marks & MARK_LABEL && at != head->first && at != entry;
    each_instruction (at, head) {
        bool is_exit = at->flow == FLOW_RETURN;
        if (is_direct_jump(at) && (at->target < region->start || at->target >= region->end)) {
            const struct region *other = disassembly_region(disassembly, at->target);
            is_exit = !other || other->head != head;
        } else if (at->flow == FLOW_INDIRECT_JUMP) {
            /* To mistake a switch for a tail call, or the reverse, spoils only the timeline. */
            bool is_switch = has_labels && (at->shape == SHAPE_TABLE || looks_like_switch(at));
            is_exit = !is_switch && has_no_frame(disassembly, at->address);
            if (has_unreached || (!is_exit && !has_labels))
                region_reject(head, VERDICT_UNKNOWN_JUMP);
        }
        if (is_exit || is_tail_call_of_itself(disassembly, head, at))
            at->marks |= MARK_EXIT;
    }
    if (entry < head->limit)
        entry->marks |= MARK_ENTRY;
    else
        region_reject(head, VERDICT_NO_ROOM);
}

void function_bounds_find(struct disassembly *disassembly)
{
    find_fragments(disassembly);
    join_regions(disassembly);
    vec_each (region, &disassembly->regions) {
        if (region->head != region)
            continue;
        if (region->is_fragment)
            region->verdict = VERDICT_NOT_CALLED;
        if (region->verdict == VERDICT_TRACED)
            mark_entry_and_exits(disassembly, region);
    }
}
