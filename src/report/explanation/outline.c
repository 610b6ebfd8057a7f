#include "report/explanation/outline.h"

#include "base/units.h"

/* A part, and the row of the tree that it stands for, if any. */
struct sibling {
    struct part part;
    const struct tree_row *row;
};

NAMED_VEC(siblings, struct sibling);

static int largest_first(const void *left, const void *right)
{
    const struct part *a = left, *b = right;
    return ORDER(b->dur_ns, a->dur_ns) ?: ORDER(a->kind, b->kind) ?: ORDER(a->first, b->first);
}

static void add_own(struct siblings *siblings, enum part_kind kind, uint32_t stack, uint64_t dur_ns,
                    uint64_t least_ns)
{
    if (dur_ns > least_ns)
        vec_push(siblings, (struct sibling){.part = {kind, .last = stack, .dur_ns = dur_ns}});
}

/* Adds the rows just beneath `parent`, which is NULL for the top. */
static void add_children(struct siblings *siblings, const struct tree_rows *rows,
                         const struct tree_row *parent, const struct tree_row *except)
{
    uint32_t depth = parent ? parent->depth + 1 : 0;
    for (const struct tree_row *row = parent ? parent + 1 : rows->items;
         row && row < rows->items + rows->count && row->depth >= depth; row++)
        if (row->depth == depth && row != except)
            vec_push(siblings,
                     (struct sibling){{PART_CALLS, row->first, row->last, 0, row->total}, row});
}

/* Writes the siblings that divide `whole_ns`, each followed by its own parts, and frees the list.
 */
static void write_level(struct explanation *explanation, struct siblings *siblings,
                        uint64_t whole_ns, uint32_t depth)
{
    vec_sort(siblings, largest_first);
    uint64_t rest_ns = whole_ns;
    vec_each (sibling, siblings) {
        sibling->part.depth = depth;
        vec_push(&explanation->outline, sibling->part);
        rest_ns = minus(rest_ns, sibling->part.dur_ns);
        struct siblings children = {0};
        if (sibling->row)
            add_children(&children, &explanation->tree.outline, sibling->row, NULL);
        if (!children.count)
            continue;
        add_own(&children, PART_OWN_CODE, sibling->row->last, sibling->row->self,
                explanation->notable_ns);
        write_level(explanation, &children, sibling->part.dur_ns, depth + 1);
    }
    if (siblings->count && rest_ns > explanation->trigger.dur_ns / 100)
        vec_push(&explanation->outline, (struct part){PART_REST, .depth = depth, rest_ns});
    vec_free(siblings);
}

/* The heading names the trigger's own function, so a row of just that gives way to its parts. */
static const struct tree_row *own_row(const struct explanation *explanation,
                                      const struct catalog *catalog)
{
    uint32_t own = catalog->stacks.items[explanation->trigger.stack].function;
    vec_each (row, &explanation->tree.outline)
        if (own && !row->depth && row->first == row->last &&
            catalog->stacks.items[row->first].function == own)
            return row;
    return NULL;
}

void outline_make(struct explanation *explanation, const struct catalog *catalog)
{
    const struct tree_row *own = own_row(explanation, catalog);
    uint64_t least_ns = explanation->trigger.dur_ns / 100;
    struct siblings top = {0};
    add_children(&top, &explanation->tree.outline, NULL, own);
    if (own) {
        add_children(&top, &explanation->tree.outline, own, NULL);
        add_own(&top, PART_OWN_CODE, own->last, own->self, least_ns);
    }
    add_own(&top, PART_RUNNABLE, 0, explanation->state_ns[THREAD_PREEMPTED], least_ns);
    add_own(&top, PART_UNSAMPLED, 0, explanation->unsampled_ns, 0);
    write_level(explanation, &top, explanation->trigger.dur_ns, 0);
}
