/* The input of flame graph tools: a line for each stack, root first, and its number of samples.
 * Samples of cycles differ in period, so they are counted in samples of the mean period.
 * Samples that do not stand for time can differ greatly in weight, so those give their weight.
 * Waits give microseconds, and calls nanoseconds. Scripts rely on the order, which is that of each
 * stack's first sample, and on there being no line for samples that have no stack. */
#include <inttypes.h>

#include "base/units.h"
#include "export/export.h"
#include "export/frame_tree.h"

/* What flamegraph.pl knows an inlined frame by. */
#define INLINED_SUFFIX "_[i]"

static void put_frame(const struct frame_tree *tree, const struct rollup_node *node, FILE *out)
{
    for (const char *rest = frame_text(tree, node); *rest;) {
        size_t size = strcspn(rest, ";");
        fwrite_unlocked(rest, 1, size, out);
        rest += size;
        for (; *rest == ';'; rest++)
            putc_unlocked(':', out);
    }
    if (frame_kind(tree, node) == FRAME_INLINED)
        fputs_unlocked(INLINED_SUFFIX, out);
}

static uint64_t value_of(const struct merged *merged, struct amount amount)
{
    if (merged->measure == MEASURE_WAITS)
        return (amount.cost + MICROSECOND / 2) / MICROSECOND;
    if (merged->measure != MEASURE_SAMPLES || !merged->is_timed)
        return amount.cost;
    if (!strstr(merged->event, "cycles"))
        return amount.count;
    uint64_t mean_ns = MAX(merged->total.cost / MAX(merged->total.count, 1), 1);
    return (amount.cost + mean_ns / 2) / mean_ns;
}

void export_folded(const struct merged *merged, FILE *out)
{
    struct frame_tree tree = frame_tree_make(merged, false);
    VEC(const struct rollup_node *) path = {0};
    vec_each (end, &tree.ends) {
        const struct rollup_node *leaf = &tree.rollup.nodes.items[*end];
        if (merged->measure == MEASURE_SAMPLES && frame_kind(&tree, leaf) == FRAME_NOTE &&
            strcmp(frame_text(&tree, leaf), MERGED_NO_STACK) == 0)
            continue;
        for (const struct rollup_node *node = leaf; node->depth;
             node = &tree.rollup.nodes.items[node->parent])
            vec_push(&path, node);
        while (path.count) {
            put_frame(&tree, path.items[--path.count], out);
            putc_unlocked(path.count ? ';' : ' ', out);
        }
        fprintf(out, "%" PRIu64 "\n", value_of(merged, leaf->self));
    }
    vec_free(&path);
    frame_tree_free(&tree);
}
