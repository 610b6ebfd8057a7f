#include "analysis/hot_lines.h"

static int by_cost(const void *left, const void *right, void *profile)
{
    const struct tally *a = left, *b = right;
    return ORDER(profile_cost(profile, b->total), profile_cost(profile, a->total))
               ?: ORDER(a->key, b->key);
}

struct tallies profile_hot_lines(const struct profile *profile, const struct catalog *catalog)
{
    struct tallies lines = {0};
    if (catalog->lines.count < 2)
        return lines;
    struct intern places = {0};
    VEC(uint32_t) first_stacks = {0}; /* By place. */
    vec_each (own, &profile->stacks) {
        uint32_t stack = (uint32_t)own->key;
        while (stack && !stack_line(catalog, stack)->number)
            stack = catalog->stacks.items[stack].parent;
        if (!stack)
            continue;
        /* A line is the same one whether or not its function was inlined. */
        const struct source_line *line = stack_line(catalog, stack);
        uint64_t place[] = {catalog->stacks.items[stack].function, (uintptr_t)line->file,
                            line->number};
        uint32_t *first = vec_at(&first_stacks, intern_bytes(&places, place, sizeof place));
        *first = *first ?: stack;
        tallies_add(&lines, *first, own->total);
    }
    intern_free(&places);
    vec_free(&first_stacks);
    map_free(&lines.places);
    if (lines.items)
        qsort_r(lines.items, lines.count, sizeof *lines.items, by_cost, (void *)profile);
    return lines;
}
