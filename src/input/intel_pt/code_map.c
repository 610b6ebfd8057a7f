#include "input/intel_pt/code_map.h"

#include "base/intern.h"

/* Past this many in all, a replaced mapping is forgotten in place of being kept for its time. */
#define MAX_COPIED_MAPPINGS (1 << 20)

/* The kernel's default limit. Further mappings of a process are left out. */
#define MAX_MAPPINGS 65536

NAMED_VEC(space_list, struct code_space);

struct code_map {
    struct pt_capture *capture;
    struct map processes; /* Their space_lists, by pid. */
    size_t copied;
    const struct code_space *kernel;

    pthread_mutex_t lock; /* For the rest, and for the binaries. */
    bool *is_ready;       /* By binary. */
    struct intern places;
};

static const struct pt_mapping *find_mapping(const struct code_space *space, uint64_t address)
{
    size_t rank = vec_rank(&space->mappings, start, address);
    const struct pt_mapping *mapping = rank ? &space->mappings.items[rank - 1] : NULL;
    return mapping && address < mapping->end ? mapping : NULL;
}

static struct code_space *begin_space(struct code_map *map, struct space_list *spaces,
                                      uint64_t time_ns)
{
    struct code_space *last = vec_last(spaces);
    if (time_ns <= last->from_ns || map->copied > MAX_COPIED_MAPPINGS)
        return last;
    struct code_space next = {.from_ns = time_ns, .until_ns = UINT64_MAX};
    vec_each (mapping, &last->mappings)
        vec_push(&next.mappings, *mapping);
    map->copied += next.mappings.count;
    last->until_ns = time_ns;
    vec_push(spaces, next);
    return vec_last(spaces);
}

/* A mapping that replaces nothing is taken to have been there all along. That costs nothing, and
 * forgives a trace whose times are coarse. */
static void add_mapping(struct code_map *map, struct space_list *spaces, struct pt_mapping new)
{
    struct code_space *space = vec_last(spaces);
    if (new.start >= new.end || space->mappings.count >= MAX_MAPPINGS)
        return;
    size_t first = vec_rank(&space->mappings, end, new.start);
    size_t end = vec_rank(&space->mappings, start, new.end - 1);
    bool replaces = false;
    for (size_t i = first; i < end; i++)
        replaces |= space->mappings.items[i].binary != new.binary ||
                    space->mappings.items[i].bias != new.bias;
    if (replaces)
        space = begin_space(map, spaces, new.time_ns);

    struct pt_mapping parts[3];
    size_t count = 0, after = space->mappings.count - end;
    if (first < end && space->mappings.items[first].start < new.start) {
        parts[count] = space->mappings.items[first];
        parts[count++].end = new.start;
    }
    parts[count++] = new;
    if (first < end && space->mappings.items[end - 1].end > new.end) {
        parts[count] = space->mappings.items[end - 1];
        parts[count++].start = new.end;
    }
    vec_reserve(&space->mappings, first + count + after);
    memmove(space->mappings.items + first + count, space->mappings.items + end, after * sizeof new);
    memcpy(space->mappings.items + first, parts, count * sizeof new);
    space->mappings.count = first + count + after;
}

static int by_time_then_place(const void *left, const void *right)
{
    const struct pt_mapping *a = *(void *const *)left, *b = *(void *const *)right;
    return a->time_ns != b->time_ns ? ORDER(a->time_ns, b->time_ns) : ORDER(a, b);
}

struct code_map *code_map_new(struct pt_capture *capture)
{
    struct code_map *map = must_calloc(1, sizeof *map);
    map->capture = capture;
    map->is_ready = must_calloc(capture->binaries.count + 1, sizeof *map->is_ready);
    pthread_mutex_init(&map->lock, NULL);
    VEC(const void *) sorted = {0};
    vec_each (mapping, &capture->mappings)
        vec_push(&sorted, mapping);
    vec_sort(&sorted, by_time_then_place);
    vec_each (item, &sorted) {
        const struct pt_mapping *mapping = *item;
        struct space_list *spaces =
            map_object(&map->processes, (uint32_t)mapping->pid, sizeof *spaces);
        if (!spaces->count)
            vec_push(spaces, (struct code_space){.until_ns = UINT64_MAX});
        add_mapping(map, spaces, *mapping);
    }
    vec_free(&sorted);
    map->kernel = code_map_space(map, PT_EVERY_PROCESS, UINT64_MAX);
    return map;
}

void code_map_free(struct code_map *map)
{
    map_each (entry, &map->processes) {
        struct space_list *spaces = entry->pointer;
        vec_each (space, spaces)
            vec_free(&space->mappings);
        vec_free(spaces);
    }
    map_free_objects(&map->processes);
    intern_free(&map->places);
    pthread_mutex_destroy(&map->lock);
    free(map->is_ready);
    free(map);
}

const struct code_space *code_map_space(const struct code_map *map, pid_t pid, uint64_t time_ns)
{
    static const struct code_space empty = {.until_ns = UINT64_MAX};
    const struct space_list *spaces = map_pointer(&map->processes, (uint32_t)pid);
    return spaces ? &spaces->items[vec_rank(spaces, from_ns, time_ns) - 1] : &empty;
}

static int by_address(const void *a, const void *b)
{
    return ORDER(((const struct pt_code *)a)->address, ((const struct pt_code *)b)->address);
}

static const struct pt_binary *ready_binary(struct code_map *map, uint32_t index)
{
    struct pt_binary *binary = &map->capture->binaries.items[index];
    pthread_mutex_lock(&map->lock);
    if (!map->is_ready[index]) {
        pt_binary_load(binary);
        vec_sort(&binary->code, by_address);
        map->is_ready[index] = true;
    }
    pthread_mutex_unlock(&map->lock);
    return binary;
}

struct place code_map_find(struct code_map *map, const struct code_space *space, uint64_t address,
                           struct cursor *code)
{
    const struct pt_mapping *mapping =
        find_mapping(space, address) ?: find_mapping(map->kernel, address);
    *code = cursor_over(NULL, 0);
    if (!mapping)
        return (struct place){.address = address, .name = ""};
    const struct pt_binary *binary = ready_binary(map, mapping->binary);
    struct place place = {address, 0, "", binary->module, mapping->bias};
    uint64_t own = address - mapping->bias;
    size_t rank = vec_rank(&binary->code, address, own);
    const struct pt_code *piece = rank ? &binary->code.items[rank - 1] : NULL;
    if (!piece || own - piece->address >= piece->size)
        return place;
    *code = cursor_over(piece->bytes, piece->size);
    cursor_take(code, own - piece->address);

    const struct symbols *symbols = module_symbols(binary->module);
    struct found_function found = symbols_find(symbols, own);
    if (*found.name || fde_table_find(&symbols->bounds, own)) {
        place.function = found.start + mapping->bias;
        place.name = found.name;
    }
    return place;
}

uint32_t code_map_number(struct code_map *map, const struct place *place)
{
    pthread_mutex_lock(&map->lock);
    uint32_t number = intern_bytes(&map->places, place, sizeof *place);
    pthread_mutex_unlock(&map->lock);
    return number;
}

const struct place *code_map_place(const struct code_map *map, uint32_t number)
{
    return (const void *)intern_get(&map->places, number);
}
