#include "report/find.h"
#include "report/slices/slices.h"

static int by_longest(const void *left, const void *right)
{
    const struct slice_total *a = left, *b = right;
    return ORDER(b->longest_ns, a->longest_ns) ?: slice_totals_by_count(a, b);
}

static void find(void *value, struct analysis *analysis)
{
    struct slices *slices = value;
    const struct slice_table *tables = slices->tables = analysis->totals->slices;
    slices->gpu_contexts = slice_table_contexts(&tables[SLICE_GPU], analysis->catalog);

    /* With several series of frames, there is no telling whose the work is. */
    uint64_t series = 0, frames = 0;
    vec_each (total, &tables[SLICE_FRAME]) {
        series += total->whole_count > 0;
        frames += total->whole_count;
    }
    slices->frames[SLICE_GPU] = slices->frames[SLICE_ZONE] = series == 1 ? frames + 1 : 0;

    /* A trace's buffer holds much less than the window does, and --memory may have cut the rest. */
    for (unsigned kind = 0; kind < SLICE_KIND_END; kind++) {
        struct range span = tables[kind].span, range = analysis->range;
        uint64_t reach_ns = (kind == SLICE_CALL ? span.end_ns : range.end_ns) - span.start_ns;
        slices->is_partial[kind] =
            kind != SLICE_GAP && reach_ns < (range.end_ns - range.start_ns) / 4 * 3;
    }

    /* What is called once is mostly main() and its like, which say nothing. */
    slices->notable_count = 1;
    vec_each (total, &tables[SLICE_CALL]) {
        vec_push(&slices->slowest, *total);
        slices->notable_count = total->whole_count > 1 ? 2 : slices->notable_count;
    }
    vec_sort(&slices->slowest, by_longest);
}

static void release(void *value)
{
    vec_free(&((struct slices *)value)->slowest);
}

const struct finder slices_finder = {sizeof(struct slices), .find = find, .free = release};
