#include "source/calls/x86_64/doors.h"

/* How far from its own start a short jump can lead, or lie from its target. */
#define SHORT_BACK 126
#define SHORT_FORWARD 129
#define SHORT_SPAN 144

/* Compiled code settles in a few. The limit keeps the work for any function linear. */
#define MAX_ROUNDS 64

enum progress { SETTLED, GREW, STUCK };

void doors_init(struct doors *doors, struct listing *listing)
{
    *doors = (struct doors){.listing = listing,
                            .is_spare = must_calloc(listing->high - listing->low + 1, 1)};
    vec_each (instruction, &listing->instructions)
        if (instruction->marks & MARK_DEAD)
            memset(doors->is_spare + (instruction->address - listing->low), true,
                   instruction->size);
}

void doors_free(struct doors *doors)
{
    vec_free(&doors->placed);
    vec_free(&doors->flipped);
    free(doors->is_spare);
}

static bool is_spare(const struct doors *doors, uint32_t address)
{
    const struct listing *listing = doors->listing;
    return address >= listing->low && address < listing->high &&
           doors->is_spare[address - listing->low];
}

static void set_spare(struct doors *doors, uint32_t address, uint32_t size, bool spare)
{
    for (uint32_t at = address - doors->listing->low; size--; at++) {
        if (doors->is_spare[at] != spare)
            vec_push(&doors->flipped, at);
        doors->is_spare[at] = spare;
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
    return goes_on(instruction - 1) && !(instruction[-1].marks & (MARK_MOVED | MARK_DEAD));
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

static bool needs_door(struct instruction *instruction)
{
    return is_moved(instruction) && (instruction->marks & MARK_PINNED ||
                                     is_fallen_into(instruction) || short_source(instruction));
}

/* How many bytes a door has. `blocker` gets the instruction that ends them. */
static uint32_t room_at(const struct doors *doors, const struct piece *piece,
                        struct instruction *door, struct instruction **blocker)
{
    struct instruction *next = door + 1;
    for (; next->address - door->address < JUMP_SIZE; next++) {
        if (next->marks & MARK_DEAD) {
            uint32_t end = next->address;
            while (end < instruction_end(next) && is_spare(doors, end))
                end++;
            if (end < instruction_end(next)) {
                *blocker = next;
                return end - door->address;
            }
        } else if (next >= piece->limit || !is_moved(next) || needs_door(next)) {
            break;
        }
    }
    *blocker = next;
    return next->address - door->address;
}

static void move_short_sources(struct instruction *to)
{
    for (struct instruction *source; (source = short_source(to));)
        source->marks |= MARK_MOVED;
}

static enum progress widen(const struct doors *doors, const struct piece *piece,
                           struct instruction *door)
{
    struct instruction *blocker;
    uint32_t room = room_at(doors, piece, door, &blocker);
    if (room >= JUMP_SIZE)
        return SETTLED;
    bool is_open = blocker < piece->limit && !(blocker->marks & MARK_PINNED);
    bool can_advance = is_open && moves_freely(blocker);
    bool can_retreat =
        !(door->marks & MARK_PINNED) && (!is_fallen_into(door) || moves_freely(door - 1));
    if (can_retreat && !(can_advance && !(blocker->marks & MARK_TARGET))) {
        if (is_fallen_into(door))
            door[-1].marks |= MARK_MOVED;
        move_short_sources(door);
    } else if (can_advance || (room < SHORT_JUMP_SIZE && is_open && can_move(blocker))) {
        blocker->marks |= MARK_MOVED;
        move_short_sources(blocker);
    } else {
        return room >= SHORT_JUMP_SIZE ? SETTLED : STUCK;
    }
    return GREW;
}

static enum progress widen_all(const struct doors *doors, const struct piece *body)
{
    enum progress result = SETTLED;
    each_instruction (at, body) {
        enum progress progress = GREW;
        while (progress == GREW && needs_door(at)) {
            progress = widen(doors, piece, at);
            result = MAX(result, progress);
        }
    }
    return result;
}

static uint32_t find_island(const struct doors *doors, uint32_t door)
{
    uint32_t run = 0;
    for (uint32_t at = door - MIN(door, SHORT_BACK); at < door + SHORT_FORWARD + JUMP_SIZE; at++) {
        run = is_spare(doors, at) ? run + 1 : 0;
        if (run == JUMP_SIZE)
            return at + 1 - JUMP_SIZE;
    }
    return 0;
}

/* Moves a straight run near the door that is long enough for a door of its own and an island. */
static bool make_room_for_island(const struct piece *piece, const struct instruction *door)
{
    struct instruction *first = piece->first;
    while (first->address + SHORT_BACK < door->address)
        first++;
    bool gains = false;
    for (struct instruction *at = first;
         at < piece->limit && at->address < door->address + SHORT_FORWARD; at++) {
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

static enum progress do_without_island(const struct doors *doors, const struct piece *piece,
                                       struct instruction *door)
{
    struct instruction *blocker;
    if (make_room_for_island(piece, door))
        return GREW;
    room_at(doors, piece, door, &blocker);
    if (blocker >= piece->limit || blocker->marks & MARK_PINNED || !can_move(blocker) ||
        is_moved(blocker))
        return STUCK;
    blocker->marks |= MARK_MOVED;
    return GREW;
}

/* Undoes the doors from `first` on, since `failed` got no island. If that one cannot do without, an
 * earlier one may, and leave it its own. */
static enum progress take_back(struct doors *doors, size_t first, size_t failed)
{
    vec_each (at, &doors->flipped)
        doors->is_spare[*at] = !doors->is_spare[*at];
    enum progress progress = STUCK;
    for (size_t i = failed + 1; progress == STUCK && i-- > first;) {
        uint32_t address = doors->placed.items[i].instruction->address;
        if (i == failed || doors->placed.items[i].island)
            progress = do_without_island(doors, listing_piece(doors->listing, address),
                                         listing_at(doors->listing, address));
    }
    doors->placed.count = first;
    return progress;
}

static enum progress lay_doors(struct doors *doors, const struct piece *body)
{
    enum { WANTED = 1 };
    size_t before = doors->placed.count;
    doors->flipped.count = 0;
    each_instruction (at, body) {
        struct instruction *blocker;
        if (is_moved(at))
            set_spare(doors, at->address, at->size, true);
        if (needs_door(at))
            vec_push(
                &doors->placed,
                (struct door){at, room_at(doors, piece, at, &blocker) < JUMP_SIZE ? WANTED : 0});
    }
    for (size_t i = before; i < doors->placed.count; i++) {
        const struct door *door = &doors->placed.items[i];
        set_spare(doors, door->instruction->address, door->island ? SHORT_JUMP_SIZE : JUMP_SIZE,
                  false);
    }
    for (size_t i = before; i < doors->placed.count; i++) {
        struct door *door = &doors->placed.items[i];
        uint32_t address = door->instruction->address;
        if (!door->island)
            continue;
        door->island = find_island(doors, address);
        if (!door->island)
            return take_back(doors, before, i);
        set_spare(doors, door->island, JUMP_SIZE, false);
    }
    return SETTLED;
}

static bool try_to_place(struct doors *doors, const struct piece *body)
{
    const struct instruction *entry = body->first + !(body->first->marks & MARK_ENTRY);
    enum progress progress = GREW;
    each_instruction (at, body) {
        /* A loop that starts at the entry must not pass through the entry's hook. */
        if (at->marks & (MARK_ENTRY | MARK_EXIT | MARK_LANDING) ||
            (is_direct_jump(at) && at->target == entry->address))
            at->marks |= MARK_MOVED;
        if (is_moved(at) && !can_move(at))
            progress = STUCK;
    }
    for (unsigned round = 0; progress == GREW && round < MAX_ROUNDS; round++) {
        progress = widen_all(doors, body);
        if (progress == SETTLED)
            progress = lay_doors(doors, body);
    }
    if (progress == SETTLED)
        return true;
    each_instruction (at, body)
        at->marks &= ~(MARK_MOVED | MARK_LANDING);
    return false;
}

bool doors_place(struct doors *doors, const struct piece *body)
{
    bool has_landings = false;
    each_instruction (at, body)
        has_landings |= at->marks & MARK_LANDING;
    return try_to_place(doors, body) || (has_landings && try_to_place(doors, body));
}
