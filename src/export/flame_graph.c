/* A flame graph as one SVG file, with its root at the top. It is complete without its script,
 * flame_graph.js, which adds zoom and search. Names appear only as the text of elements. */
#include <inttypes.h>

#include "base/text.h"
#include "base/units.h"
#include "export/export.h"
#include "export/frame_tree.h"
#include "flame_graph_js.h"

/* Browsers get slow past this many. The narrowest frames are left out until the rest fit. */
#define MAX_FRAMES 20000
#define LONGEST_LABEL 400

/* As shares of the width. The script has its own, in pixels. */
#define NARROWEST_SHOWN 0.0004
#define NARROWEST_LABELLED 0.02

enum { HEADER_HEIGHT = 76, ROW_HEIGHT = 18 };

static const struct {
    const char *title, *counted;
} measures[] = {
    [MEASURE_SAMPLES] = {"CPU time", "sample"},
    [MEASURE_WAITS] = {"Blocked time", "wait"},
    [MEASURE_CALLS] = {"Time in calls", "call"},
};

struct graph {
    const struct merged *merged;
    const struct frame_tree *tree;
    const struct rollup_node *nodes;
    bool is_differential;
    double largest_change;
    FILE *out;
};

struct placed {
    uint32_t node;
    uint64_t start; /* The cost to the left of it. */
};

typedef VEC(struct placed) placed_list;

static void put_text(const char *text, size_t width, FILE *out)
{
    char *safe = NULL;
    size_t size = 0;
    FILE *memory = open_memstream(&safe, &size);
    if (!memory)
        return;
    text_print(memory, text, width);
    fclose(memory);
    for (const char *at = safe; *at; at++) {
        const char *entity = *at == '<'   ? "&lt;"
                             : *at == '>' ? "&gt;"
                             : *at == '&' ? "&amp;"
                                          : NULL;
        entity ? fputs_unlocked(entity, out) : putc_unlocked(*at, out);
    }
    free(safe);
}

static struct formatted format_cost(const struct graph *graph, double cost)
{
    return (graph->merged->is_timed ? format_duration : format_weight)((uint64_t)MIN(cost, 1e18));
}

static double change_of(const struct rollup_node *node)
{
    return (double)node->total.cost - node->total.usual;
}

static uint32_t hash_of(const char *label)
{
    uint32_t hash = 2166136261;
    for (; *label; label++)
        hash = (hash ^ (uint8_t)*label) * 16777619;
    return hash >> 8;
}

/* The share of a frame that is new, or of its usual self that is gone. Small frames swing widely by
 * chance, so they stay paler. */
static void put_change_colour(const struct graph *graph, const struct rollup_node *node)
{
    double change = change_of(node), size = change < 0 ? -change : change;
    double share = size / MAX(MAX((double)node->total.cost, node->total.usual), 1);
    double weight = MIN(0.25 + 10 * size / MAX(graph->largest_change, 1), 1);
    fprintf(graph->out, "hsl(%d,%.0f%%,%.0f%%)", change < 0 ? 215 : 5, 85 * MIN(4 * share, 1),
            93 - 30 * share * weight);
}

static void put_colour(const struct graph *graph, const struct rollup_node *node)
{
    static const struct {
        unsigned hue, hues, saturation;
    } palette[] =
        {
            [FRAME_USER] = {14, 32, 90},   [FRAME_INLINED] = {48, 10, 85},
            [FRAME_KERNEL] = {95, 40, 40}, [FRAME_PROCESS] = {30, 1, 15},
            [FRAME_NOTE] = {0, 1, 0},
        },
      waiting = {195, 30, 70};
    if (graph->is_differential) {
        put_change_colour(graph, node);
        return;
    }
    enum frame_kind kind = frame_kind(graph->tree, node);
    bool is_waiting = graph->merged->measure == MEASURE_WAITS && kind <= FRAME_INLINED;
    typeof(waiting) colour = is_waiting ? waiting : palette[kind];
    uint32_t hash = hash_of(frame_text(graph->tree, node));
    fprintf(graph->out, "hsl(%u,%u%%,%u%%)", colour.hue + hash % colour.hues, colour.saturation,
            (kind == FRAME_USER ? 66 : 76) + hash / 64 % 10);
}

static void put_tooltip(const struct graph *graph, const struct rollup_node *node, double share)
{
    FILE *out = graph->out;
    /* A function's calls are its own, and not its callees' too. */
    bool is_call = graph->merged->measure == MEASURE_CALLS && node->self.count;
    uint64_t count = (is_call ? node->self : node->total).count;
    fputs("<title>", out);
    put_text(frame_text(graph->tree, node), LONGEST_LABEL, out);
    fprintf(out, "%s\n%s, %.2f%%, %s %s%s",
            frame_kind(graph->tree, node) == FRAME_INLINED ? " [inlined]" : "",
            format_cost(graph, (double)node->total.cost).text, 100 * share,
            format_count(count).text, measures[graph->merged->measure].counted, plural(count));
    if (node->self.cost && node->self.cost < node->total.cost)
        fprintf(out, "; self %s", format_cost(graph, (double)node->self.cost).text);
    double change = change_of(node);
    if (graph->is_differential)
        fprintf(out, "; %s %s than the usual %s", format_cost(graph, MAX(change, -change)).text,
                change < 0 ? "less" : "more", format_cost(graph, node->total.usual).text);
    fputs("</title>", out);
}

/* An inner <svg> clips its label, so nothing has to know how wide text is. */
static void put_frame(const struct graph *graph, const struct placed *placed)
{
    FILE *out = graph->out;
    const struct rollup_node *node = &graph->nodes[placed->node];
    double whole = (double)graph->nodes[0].total.cost, share = (double)node->total.cost / whole;
    fprintf(out,
            "<svg x=\"%.4f%%\" y=\"%" PRIu32 "\" width=\"%.4f%%\" height=\"%d\" class=\"%s\" "
            "data-start=\"%" PRIu64 "\" data-cost=\"%" PRIu64 "\">",
            100 * (double)placed->start / whole, node->depth * ROW_HEIGHT, 100 * share,
            ROW_HEIGHT - 1,
            share < NARROWEST_SHOWN      ? "hidden"
            : share < NARROWEST_LABELLED ? "narrow"
                                         : "",
            placed->start, node->total.cost);
    put_tooltip(graph, node, share);
    fputs("<rect width=\"100%\" height=\"100%\" fill=\"", out);
    put_colour(graph, node);
    fputs("\"/><text x=\"4\" y=\"13\">", out);
    put_text(frame_text(graph->tree, node), LONGEST_LABEL, out);
    fputs("</text></svg>\n", out);
}

/* A parent comes before its children in both orders. */
static int by_cost(const void *left, const void *right, void *context)
{
    const struct rollup_node *nodes = context;
    uint32_t a = ((const struct placed *)left)->node, b = ((const struct placed *)right)->node;
    return ORDER(nodes[b].total.cost, nodes[a].total.cost) ?: ORDER(a, b);
}

static int by_depth_then_label(const void *left, const void *right, void *context)
{
    const struct frame_tree *tree = context;
    const struct rollup_node *nodes = tree->rollup.nodes.items;
    uint32_t a = ((const struct placed *)left)->node, b = ((const struct placed *)right)->node;
    return ORDER(nodes[a].depth, nodes[b].depth)
               ?: strverscmp(frame_text(tree, &nodes[a]), frame_text(tree, &nodes[b])) ?: ORDER(a, b);
}

/* Gives the frames to draw, row by row, and counts the rest. */
static placed_list lay_out(const struct frame_tree *tree, size_t *left_out)
{
    placed_list list = {0};
    vec_each (node, &tree->rollup.nodes)
        if (node->total.cost)
            vec_push(&list, (struct placed){.node = (uint32_t)(node - tree->rollup.nodes.items)});
    *left_out = minus(list.count, MAX_FRAMES);
    if (!list.items)
        return list;
    qsort_r(list.items, list.count, sizeof *list.items, by_cost, tree->rollup.nodes.items);
    list.count -= *left_out;
    qsort_r(list.items, list.count, sizeof *list.items, by_depth_then_label, (void *)tree);
    uint64_t *next =
        must_calloc(tree->rollup.nodes.count, sizeof *next); /* Each one's next child's. */
    vec_each (placed, &list) {
        const struct rollup_node *node = &tree->rollup.nodes.items[placed->node];
        if (!node->depth)
            continue;
        next[placed->node] = placed->start = next[node->parent];
        next[node->parent] += node->total.cost;
    }
    free(next);
    return list;
}

static void put_title(const struct graph *graph)
{
    const struct merged *merged = graph->merged;
    put_text(merged->is_timed ? measures[merged->measure].title : merged->event, 40, graph->out);
    fputs(": ", graph->out);
    put_text(merged->target, 60, graph->out);
    if (merged->input_count > 1)
        fprintf(graph->out, " and %zu more", merged->input_count - 1);
}

static void put_summary(const struct graph *graph, size_t left_out)
{
    const struct merged *merged = graph->merged;
    FILE *out = graph->out;
    fprintf(out, "%s %s%s in %s", format_count(merged->total.count).text,
            measures[merged->measure].counted, plural(merged->total.count),
            format_duration(merged->length_ns).text);
    if (merged->start_unix_ns)
        fprintf(out, " from %s", format_wall_time(merged->start_unix_ns).text);
    if (graph->is_differential)
        fprintf(out, ". Red grew and blue shrank, against the other %s",
                format_duration(merged->rest_ns).text);
    if (left_out)
        fprintf(out, ". The %s narrowest frames are left out", format_count(left_out).text);
    fputc('.', out);
}

static void put_header(const struct graph *graph, size_t left_out)
{
    FILE *out = graph->out;
    fprintf(out, "<g id=\"header\"><rect width=\"100%%\" height=\"%d\" fill=\"#fff\"/>\n",
            HEADER_HEIGHT);
    fputs("<text id=\"title\" x=\"10\" y=\"24\">", out);
    put_title(graph);
    fputs("</text>\n<text id=\"summary\" x=\"10\" y=\"45\">", out);
    put_summary(graph, left_out);
    fputs("</text>\n<text id=\"details\" x=\"10\" y=\"66\"/>\n"
          "<svg id=\"controls\" x=\"100%\" overflow=\"visible\" class=\"hidden\">"
          "<text id=\"matched\" x=\"-10\" y=\"47\" text-anchor=\"end\"/>"
          "<foreignObject x=\"-270\" y=\"6\" width=\"262\" height=\"28\">"
          "<input xmlns=\"http://www.w3.org/1999/xhtml\" id=\"search\" type=\"search\" "
          "aria-label=\"Search\" placeholder=\"Search: text or /regex/\"/>"
          "</foreignObject></svg></g>\n",
          out);
}

static const char style[] =
    "text { font: 12px sans-serif; fill: #111; white-space: pre }\n"
    "#title { font-size: 16px; font-weight: bold }\n"
    "#summary { fill: #555 }\n"
    "#search { box-sizing: border-box; width: 256px; height: 24px; margin: 2px }\n"
    "#frames rect { stroke: #fff; stroke-width: 0.5 }\n"
    "#frames > svg { cursor: pointer }\n"
    "#frames > svg:hover rect { stroke: #000; stroke-width: 2 }\n"
    ".hidden, .narrow text { display: none }\n"
    ".caller rect { opacity: 0.45 }\n"
    ".match rect { fill: #e58af0 }\n";

static bool has_several_processes(const struct merged *merged)
{
    const struct merged_thread *threads = merged->threads.items;
    vec_each (row, &merged->rows)
        if (threads[row->thread].process_name != threads[merged->rows.items->thread].process_name)
            return true;
    return false;
}

void export_svg(const struct merged *merged, FILE *out)
{
    struct frame_tree tree = frame_tree_make(merged, has_several_processes(merged));
    struct graph graph = {.merged = merged,
                          .tree = &tree,
                          .nodes = tree.rollup.nodes.items,
                          .is_differential = !merged->lacks_rest,
                          .out = out};
    size_t left_out;
    placed_list frames = lay_out(&tree, &left_out);
    vec_each (node, &tree.rollup.nodes)
        graph.largest_change = MAX(graph.largest_change, MAX(change_of(node), -change_of(node)));
    uint32_t rows = frames.count ? graph.nodes[vec_last(&frames)->node].depth + 1 : 0;

    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" height=\"%" PRIu32 "\">\n"
            "<title>",
            HEADER_HEIGHT + (rows + 1) * ROW_HEIGHT);
    put_title(&graph);
    fprintf(
        out,
        "</title>\n<style>\n%s</style>\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
        "<svg id=\"frames\" x=\"0.75%%\" y=\"%d\" width=\"98.5%%\">\n",
        style, HEADER_HEIGHT);
    vec_each (placed, &frames)
        put_frame(&graph, placed);
    fputs("</svg>\n", out);
    put_header(&graph, left_out);
    fputs("<script><![CDATA[\n" FLAME_GRAPH_JS "]]></script>\n</svg>\n", out);
    vec_free(&frames);
    frame_tree_free(&tree);
}
