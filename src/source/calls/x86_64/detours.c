#include "source/calls/x86_64/detours.h"

/* How far from its own start a short jump can lead, or lie from its target. */
#define SHORT_BACK 126
#define SHORT_FORWARD 129
#define SHORT_SPAN 144

/* Compiled code settles in a few. The limit keeps the work for any function linear. */
#define MAX_ROUNDS 64

enum progress { SETTLED, GREW, STUCK };

void detours_init(struct detours *detours, struct disassembly *disassembly)
{
    *detours =
        (struct detours){.disassembly = disassembly,
                         .is_spare = must_calloc(disassembly->high - disassembly->low + 1, 1)};
    vec_each (instruction, &disassembly->instructions)
        if (instruction->marks & MARK_DEAD)
            memset(detours->is_spare + (instruction->address - disassembly->low), true,
                   instruction->size);
}

void detours_free(struct detours *detours)
{
    vec_free(&detours->placed);
    vec_free(&detours->flipped);
    free(detours->is_spare);
}

static bool is_spare(const struct detours *detours, uint32_t address)
{
    const struct disassembly *disassembly = detours->disassembly;
    return address >= disassembly->low && address < disassembly->high &&
           detours->is_spare[address - disassembly->low];
}

static void set_spare(struct detours *detours, uint32_t address, uint32_t size, bool spare)
{
    for (uint32_t at = address - detours->disassembly->low; size--; at++) {
        if (detours->is_spare[at] != spare)
            vec_push(&detours->flipped, at);
        detours->is_spare[at] = spare;
    }
}

static bool is_moved(const struct instruction *instruction)
{
    return instruction->marks & MARK_MOVED;
}

static bool can_move(const struct instruction *instruction)
{
    return instruction->flow != FLOW_FIXED && instruction->flow != FLOW_STOP &&
           instruction->shape != SHAPE_USES_STACK && !(instruction->marks & MARK_DEAD);
}

static bool moves_freely(const struct instruction *instruction)
{
    return can_move(instruction) && !is_call(instruction);
}

static bool is_fallen_into(const struct instruction *instruction)
{
    return falls_through(instruction - 1) && !(instruction[-1].marks & (MARK_MOVED | MARK_DEAD));
}

/* A short jump that still leads to the instruction's old place, or NULL. */
static struct instruction *short_source(struct instruction *to)
{
    if (!(to->marks & MARK_SHORT_TARGET))
        return NULL;
    struct instruction *at = to;
    while (at[-1].size && to->address - at[-1].address <= SHORT_SPAN)
        at--;
    for (; at->size && at->address <= to->address + SHORT_SPAN; at++)
        if (is_short_jump(at) && at->target == to->address && !is_moved(at))
            return at;
    return NULL;
}

static bool needs_detour(struct instruction *instruction)
{
    return is_moved(instruction) && (instruction->marks & MARK_PINNED ||
                                     is_fallen_into(instruction) || short_source(instruction));
}

/* How many bytes a detour has. `blocker` gets the instruction that ends them. */
static uint32_t room_at(const struct detours *detours, const struct region *region,
                        struct instruction *detour, struct instruction **blocker)
{
    struct instruction *next = detour + 1;
    for (; next->address - detour->address < JUMP_SIZE; next++) {
        if (next->marks & MARK_DEAD) {
            uint32_t end = next->address;
            while (end < instruction_end(next) && is_spare(detours, end))
                end++;
            if (end < instruction_end(next)) {
                *blocker = next;
                return end - detour->address;
            }
        } else if (next >= region->limit || !is_moved(next) || needs_detour(next)) {
            break;
        }
    }
    *blocker = next;
    return next->address - detour->address;
}

static void move_short_sources(struct instruction *to)
{
    for (struct instruction *source; (source = short_source(to));)
        source->marks |= MARK_MOVED;
}

/* Moves one more instruction before or after a detour that has less than five bytes. */
static enum progress widen(const struct detours *detours, const struct region *region,
                           struct instruction *detour)
{
    struct instruction *blocker;
    uint32_t room = room_at(detours, region, detour, &blocker);
    if (room >= JUMP_SIZE)
        return SETTLED;
    bool is_open = blocker < region->limit && !(blocker->marks & MARK_PINNED);
    bool can_grow_forward = is_open && moves_freely(blocker);
    bool can_grow_back =
        !(detour->marks & MARK_PINNED) && (!is_fallen_into(detour) || moves_freely(detour - 1));
    if (can_grow_back && !(can_grow_forward && !(blocker->marks & MARK_TARGET))) {
        if (is_fallen_into(detour))
            detour[-1].marks |= MARK_MOVED;
        move_short_sources(detour);
    } else if (can_grow_forward || (room < SHORT_JUMP_SIZE && is_open && can_move(blocker))) {
        blocker->marks |= MARK_MOVED;
        move_short_sources(blocker);
    } else {
        return room >= SHORT_JUMP_SIZE ? SETTLED : STUCK;
    }
    return GREW;
}

static enum progress widen_all(const struct detours *detours, const struct region *head)
{
    enum progress result = SETTLED;
    each_instruction (at, head) {
        enum progress progress = GREW;
        while (progress == GREW && needs_detour(at)) {
            progress = widen(detours, region, at);
            result = MAX(result, progress);
        }
    }
    return result;
}

static uint32_t find_island(const struct detours *detours, uint32_t detour)
{
    uint32_t run = 0;
    for (uint32_t at = detour - MIN(detour, SHORT_BACK); at < detour + SHORT_FORWARD + JUMP_SIZE;
         at++) {
        run = is_spare(detours, at) ? run + 1 : 0;
        if (run == JUMP_SIZE)
            return at + 1 - JUMP_SIZE;
    }
    return 0;
}

/* Moves a straight run near the detour that is long enough for a detour of its own and an island.
 */
static bool make_room_for_island(const struct region *region, const struct instruction *detour)
{
    struct instruction *first = region->first;
    while (first->address + SHORT_BACK < detour->address)
        first++;
    bool gains = false;
    for (struct instruction *at = first;
         at < region->limit && at->address < detour->address + SHORT_FORWARD; at++) {
        if (at->marks & (MARK_PINNED | MARK_TARGET) || !moves_freely(at)) {
            first = at + !moves_freely(at);
            gains = false;
        }
        if (first > at)
            continue;
        gains |= !is_moved(at);
        if (gains && instruction_end(at) - first->address >= 2 * JUMP_SIZE) {
            for (; first <= at; first++)
                first->marks |= MARK_MOVED;
            return true;
        }
    }
    return false;
}

static enum progress do_without_island(const struct detours *detours, const struct region *region,
                                       struct instruction *detour)
{
    struct instruction *blocker;
    if (make_room_for_island(region, detour))
        return GREW;
    room_at(detours, region, detour, &blocker);
    if (blocker >= region->limit || blocker->marks & MARK_PINNED || !can_move(blocker) ||
        is_moved(blocker))
        return STUCK;
    blocker->marks |= MARK_MOVED;
    return GREW;
}

/* Undoes the detours from `first` on, since `failed` got no island, and moves more so that the next
 * round needs one island fewer. If `failed` cannot do without one, an earlier detour may. */
static enum progress undo_detours(struct detours *detours, size_t first, size_t failed)
{
    vec_each (at, &detours->flipped)
        detours->is_spare[*at] = !detours->is_spare[*at];
    enum progress progress = STUCK;
    for (size_t i = failed + 1; progress == STUCK && i-- > first;) {
        uint32_t address = detours->placed.items[i].instruction->address;
        if (i == failed || detours->placed.items[i].island)
            progress = do_without_island(detours, disassembly_region(detours->disassembly, address),
                                         disassembly_at(detours->disassembly, address));
    }
    detours->placed.count = first;
    return progress;
}

/* Frees the bytes of what has moved, and gives each detour its own, with an island if need be. */
static enum progress reserve_bytes(struct detours *detours, const struct region *head)
{
    enum { WANTED = 1 };
    size_t before = detours->placed.count;
    detours->flipped.count = 0;
    each_instruction (at, head) {
        struct instruction *blocker;
        if (is_moved(at))
            set_spare(detours, at->address, at->size, true);
        if (needs_detour(at))
            vec_push(&detours->placed,
                     (struct detour){at, room_at(detours, region, at, &blocker) < JUMP_SIZE ? WANTED
                                                                                            : 0});
    }
    for (size_t i = before; i < detours->placed.count; i++) {
        const struct detour *detour = &detours->placed.items[i];
        set_spare(detours, detour->instruction->address,
                  detour->island ? SHORT_JUMP_SIZE : JUMP_SIZE, false);
    }
    for (size_t i = before; i < detours->placed.count; i++) {
        struct detour *detour = &detours->placed.items[i];
        uint32_t address = detour->instruction->address;
        if (!detour->island)
            continue;
        detour->island = find_island(detours, address);
        if (!detour->island)
            return undo_detours(detours, before, i);
        set_spare(detours, detour->island, JUMP_SIZE, false);
    }
    return SETTLED;
}

static bool try_to_place(struct detours *detours, const struct region *head)
{
    const struct instruction *entry = head->first + !(head->first->marks & MARK_ENTRY);
    enum progress progress = GREW;
    each_instruction (at, head) {
        /* A loop that starts at the entry must not pass through the entry's hook. */
        if (at->marks & (MARK_ENTRY | MARK_EXIT | MARK_LANDING_PAD) ||
            (is_direct_jump(at) && at->target == entry->address))
            at->marks |= MARK_MOVED;
        if (is_moved(at) && !can_move(at))
            progress = STUCK;
    }
    for (unsigned round = 0; progress == GREW && round < MAX_ROUNDS; round++) {
        progress = widen_all(detours, head);
        if (progress == SETTLED)
            progress = reserve_bytes(detours, head);
    }
    if (progress == SETTLED)
        return true;
    each_instruction (at, head)
        at->marks &= ~(MARK_MOVED | MARK_LANDING_PAD);
    return false;
}

bool detours_place(struct detours *detours, const struct region *head)
{
    bool has_landing_pads = false;
    each_instruction (at, head)
        has_landing_pads |= at->marks & MARK_LANDING_PAD;
    return try_to_place(detours, head) || (has_landing_pads && try_to_place(detours, head));
}
