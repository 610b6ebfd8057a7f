#include "source/calls/x86_64/bodies.h"

/* A compiler may schedule this many instructions between a switch's addition and its jump. */
#define SWITCH_REACH 8

/* Whether the return address is on top of the stack, as far as the CFI says. */
static bool has_no_frame(const struct listing *listing, uint32_t address)
{
    const struct cfi_rule *rule = cfi_rule_at(module_cfi(listing->module, &arch_x86_64), address);
    return !rule || (!rule->is_root && !rule->is_signal && rule->cfa.how == CFI_IS_OFFSET &&
                     rule->cfa.reg == arch_x86_64.sp && rule->cfa.offset == 8);
}

/* The other piece that a direct jump leads into, or NULL. */
static struct piece *piece_jumped_to(const struct listing *listing, const struct piece *own,
                                     const struct instruction *jump)
{
    return is_direct_jump(jump) && (jump->target < own->start || jump->target >= own->end)
               ? listing_piece(listing, jump->target)
               : NULL;
}

/* The fragment of a function that has no frame starts just as a function does. Without a name, it
 * shows itself by how it is reached: never by a call, but by a condition or only in its middle. */
static void find_fragments(struct listing *listing)
{
    vec_each (piece, &listing->pieces) {
        piece->is_called |= *piece->symbol;
        piece->is_fragment = strstr(piece->symbol, ".cold") ||
                             !has_no_frame(listing, piece->start) ||
                             (!piece->is_called && piece->is_branched_to);
    }
    vec_each (piece, &listing->pieces) {
        for (const struct instruction *at = piece->first; at < piece->limit; at++) {
            struct piece *other = piece_jumped_to(listing, piece, at);
            if (other && !piece->is_fragment && !other->is_called && !other->is_jumped_to)
                other->is_fragment = true;
        }
    }
}

static struct piece *head_of(struct piece *piece)
{
    while (piece->head != piece)
        piece = piece->head = piece->head->head;
    return piece;
}

static void join(struct piece *a, struct piece *b)
{
    a = head_of(a);
    b = head_of(b);
    if (a != b && !a->is_fragment && !b->is_fragment)
        piece_reject(a, VERDICT_SHARES_CODE);
    if (a->is_fragment)
        a->head = b;
    else
        b->head = a;
}

static void join_pieces(struct listing *listing)
{
    vec_each (piece, &listing->pieces) {
        for (const struct instruction *at = piece->first; at < piece->limit; at++) {
            struct piece *other = piece_jumped_to(listing, piece, at);
            if (other && (other->is_fragment || at->target != other->start))
                join(piece, other);
        }
    }
    vec_each (piece, &listing->pieces) {
        struct piece *head = piece->head = head_of(piece);
        if (head == piece)
            continue;
        piece->next = head->next;
        head->next = piece;
        piece_reject(head, piece->verdict);
        if (!piece->is_fragment)
            piece_reject(piece, VERDICT_SHARES_CODE);
    }
}

static bool looks_like_switch(const struct instruction *jump)
{
    if (jump->shape != SHAPE_REGISTER)
        return false;
    for (const struct instruction *at = jump - 1; jump - at <= SWITCH_REACH && at->flow == FLOW_ON;
         at--)
        if (at->shape == SHAPE_ADD)
            return true;
    return false;
}

/* Whether there is code that nothing is known to lead to. It is pinned, in case something does. */
static bool pin_unreached(const struct piece *body)
{
    bool has_any = false;
    each_instruction (at, body) {
        if (!(at->marks & (MARK_TARGET | MARK_PINNED | MARK_DEAD)) &&
            (!goes_on(at - 1) || at[-1].marks & MARK_DEAD)) {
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
static bool may_add_to_own_address(const struct listing *listing, const struct piece *body)
{
    bool takes_start = false, jumps_by_register = false;
    each_instruction (at, body) {
        bool is_address = at->shape == SHAPE_ADDRESS || at->shape == SHAPE_CONSTANT;
        const struct piece *other = is_address ? listing_piece(listing, at->target) : NULL;
        if (other && other->head == body && at->target != body->start)
            return true;
        takes_start |= other == body;
        jumps_by_register |= at->shape == SHAPE_REGISTER;
    }
    return takes_start && jumps_by_register;
}

/* Otherwise a jump to the start is a loop's, in a function that has no frame there. */
static bool is_tail_call_of_itself(const struct listing *listing, const struct piece *body,
                                   const struct instruction *jump)
{
    return is_direct_jump(jump) && jump->target == body->start &&
           (body->first->shape == SHAPE_ENDBR ||
            (jump->flow == FLOW_JUMP && !has_no_frame(listing, body->first[1].address)) ||
            (jump[-1].flow == FLOW_ON && !has_no_frame(listing, jump[-1].address)));
}

static void find_ends(const struct listing *listing, struct piece *body)
{
    struct instruction *entry = body->first + (body->first->shape == SHAPE_ENDBR);
    bool has_labels = false, has_unreached = pin_unreached(body);
    if (may_add_to_own_address(listing, body))
        piece_reject(body, VERDICT_UNKNOWN_JUMP);
    each_instruction (at, body)
        has_labels |= at->marks & MARK_LABEL && at != body->first && at != entry;
    each_instruction (at, body) {
        bool is_exit = at->flow == FLOW_RETURN;
        if (is_direct_jump(at) && (at->target < piece->start || at->target >= piece->end)) {
            const struct piece *other = listing_piece(listing, at->target);
            is_exit = !other || other->head != body;
        } else if (at->flow == FLOW_INDIRECT_JUMP) {
            /* To mistake a switch for a tail call, or the reverse, spoils only the timeline. */
            bool is_switch = has_labels && (at->shape == SHAPE_TABLE || looks_like_switch(at));
            is_exit = !is_switch && has_no_frame(listing, at->address);
            if (has_unreached || (!is_exit && !has_labels))
                piece_reject(body, VERDICT_UNKNOWN_JUMP);
        }
        if (is_exit || is_tail_call_of_itself(listing, body, at))
            at->marks |= MARK_EXIT;
    }
    if (entry < body->limit)
        entry->marks |= MARK_ENTRY;
    else
        piece_reject(body, VERDICT_NO_ROOM);
}

void bodies_find(struct listing *listing)
{
    find_fragments(listing);
    join_pieces(listing);
    vec_each (piece, &listing->pieces) {
        if (piece->head != piece)
            continue;
        if (piece->is_fragment)
            piece->verdict = VERDICT_NOT_CALLED;
        if (piece->verdict == VERDICT_TRACED)
            find_ends(listing, piece);
    }
}
