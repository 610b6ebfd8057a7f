#include "export/html/thinning.h"

#include "base/units.h"

#define LONGEST_GRAIN_NS (UINT64_C(1) << 56)

static enum region region_of(const struct lanes *lanes, const struct item *item)
{
    vec_each (near, &lanes->near)
        if (item->end_ns >= near->start_ns && item->start_ns <= near->end_ns)
            return REGION_NEAR;
    return REGION_AWAY;
}

static int by_stack(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    return ORDER(a->type, b->type) ?: ORDER(a->what, b->what);
}

static void absorb(struct item *sum, const struct item *more)
{
    sum->ns += more->ns;
    sum->weight += more->weight;
    sum->count += more->count;
    sum->what = sum->what == more->what ? sum->what : 0;
    sum->detail = sum->detail == more->detail ? sum->detail : 0;
    sum->flags = ITEM_MERGED;
}

/* Each of these merges the items of one grain in place, and returns how many are left. */

static size_t merge_by_stack(struct item *items, size_t count)
{
    uint64_t start_ns = items[0].start_ns, span_ns = minus(items[count - 1].end_ns, start_ns);
    uint64_t total_ns = 0, so_far_ns = 0;
    qsort(items, count, sizeof *items, by_stack);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        total_ns += items[i].ns;
        if (kept && by_stack(&items[kept - 1], &items[i]) == 0)
            absorb(&items[kept - 1], &items[i]);
        else
            items[kept++] = items[i];
    }
    /* They share the time that they covered, in proportion. States cover it exactly. */
    for (size_t i = 0; i < kept; i++) {
        items[i].start_ns = i ? items[i - 1].end_ns : start_ns;
        so_far_ns += items[i].ns;
        items[i].end_ns =
            start_ns + (total_ns ? (uint64_t)((__uint128_t)span_ns * so_far_ns / total_ns) : 0);
        items[i].flags = ITEM_MERGED;
    }
    return kept;
}

/* A slice comes after those inside it. */
static size_t merge_slices(struct item *items, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct item slice = items[i];
        while (kept && items[kept - 1].depth > slice.depth)
            kept--;
        if (kept && items[kept - 1].depth == slice.depth && items[kept - 1].type == slice.type) {
            absorb(&items[kept - 1], &slice);
            items[kept - 1].end_ns = slice.end_ns;
        } else {
            items[kept++] = slice;
        }
    }
    return kept;
}

static size_t merge_values(struct item *items, size_t count)
{
    size_t least = 0, greatest = 0, kept = 0;
    for (size_t i = 0; i < count; i++) {
        least = items[i].value < items[least].value ? i : least;
        greatest = items[i].value > items[greatest].value ? i : greatest;
    }
    for (size_t i = 0; i < count; i++)
        if (i == least || i == greatest || i == count - 1)
            items[kept++] = items[i];
    return kept;
}

static const struct {
    size_t limit;
    size_t (*merge)(struct item *items, size_t count);
} kinds[LANE_KIND_END] = {
    [LANE_STATES] = {150000, merge_by_stack}, [LANE_SAMPLES] = {100000, merge_by_stack},
    [LANE_SLICES] = {1200000, merge_slices},  [LANE_COUNTER] = {200000, merge_values},
    [LANE_LOSS] = {10000, merge_by_stack},
};

/* Returns how many items the lane then has in the region. */
static size_t thin_lane(const struct lanes *lanes, struct lane *lane, enum region region,
                        uint64_t grain_ns)
{
    struct item *items = lane->items.items;
    size_t kept = 0, in_region = 0;
    for (size_t first = 0, end; first < lane->items.count; first = end) {
        uint64_t from_ns = items[first].start_ns / grain_ns * grain_ns;
        for (end = first; end < lane->items.count; end++)
            if (items[end].start_ns < from_ns || items[end].end_ns > from_ns + grain_ns ||
                region_of(lanes, &items[end]) != region ||
                (lane->kind == LANE_STATES && end > first &&
                 items[end].start_ns != items[end - 1].end_ns))
                break;
        end = MAX(end, first + 1);
        bool is_in_region = region_of(lanes, &items[first]) == region;
        size_t left = end - first > 1 ? kinds[lane->kind].merge(items + first, end - first) : 1;
        memmove(items + kept, items + first, left * sizeof *items);
        kept += left;
        in_region += is_in_region ? left : 0;
    }
    lane->items.count = kept;
    return in_region;
}

static size_t limit_of(const struct lanes *lanes, enum lane_kind kind)
{
    return kinds[kind].limit / lanes->share;
}

static void thin(struct lanes *lanes, enum lane_kind kind, enum region region)
{
    struct detail_level *level = &lanes->levels[kind][region];
    for (level->grain_ns = level->grain_ns ?: MICROSECOND;; level->grain_ns *= 2) {
        level->count = 0;
        vec_each (lane, lanes)
            if (lane->kind == kind)
                level->count += thin_lane(lanes, lane, region, level->grain_ns);
        /* With enough different threads and stacks, no grain would do. */
        if (level->count <= limit_of(lanes, kind) || level->grain_ns >= LONGEST_GRAIN_NS)
            break;
    }
    level->thin_at = 2 * level->count;
}

void thinning_note(struct lanes *lanes, enum lane_kind kind, const struct item *item)
{
    enum region region = region_of(lanes, item);
    struct detail_level *level = &lanes->levels[kind][region];
    if (++level->count > level->thin_at && level->count > 2 * limit_of(lanes, kind))
        thin(lanes, kind, region);
}

void thinning_finish(struct lanes *lanes)
{
    for (enum lane_kind kind = 0; kind < LANE_KIND_END; kind++)
        for (enum region region = 0; region < REGION_END; region++)
            if (lanes->levels[kind][region].grain_ns ||
                lanes->levels[kind][region].count > limit_of(lanes, kind))
                thin(lanes, kind, region);
}
