#include "export/frame_tree.h"

#include "base/text.h"

static enum frame_kind kind_of(const struct catalog *catalog, uint32_t stack)
{
    return stack_module(catalog, stack)->is_kernel   ? FRAME_KERNEL
           : stack_line(catalog, stack)->is_inlined  ? FRAME_INLINED
           : !stack_function(catalog, stack)->module ? FRAME_NOTE
                                                     : FRAME_USER;
}

enum frame_kind frame_kind(const struct frame_tree *tree, const struct rollup_node *node)
{
    return node->depth && !node->stack ? FRAME_PROCESS : kind_of(tree->rollup.catalog, node->stack);
}

const char *frame_text(const struct frame_tree *tree, const struct rollup_node *node)
{
    return node->depth ? intern_get(&tree->texts, node->label / 2) : "all";
}

/* An inlined frame has an odd label, to keep it apart from a real one that reads the same. */
static uint32_t label_of(struct frame_tree *tree, const char *text, bool is_inlined)
{
    char *safe = text_printable(text);
    uint32_t id = intern_text(&tree->texts, safe);
    free(safe);
    return id * 2 + is_inlined;
}

static uint32_t label_frame(struct rollup *rollup, uint32_t stack)
{
    struct frame_tree *tree = (struct frame_tree *)rollup;
    const struct stack_node *node = &rollup->catalog->stacks.items[stack];
    uint32_t label = (uint32_t)map_number(&tree->labels, map_pair(node->function, node->line));
    if (!label) {
        char *text = stack_label(rollup->catalog, stack);
        label = label_of(tree, text, kind_of(rollup->catalog, stack) == FRAME_INLINED);
        map_set_number(&tree->labels, map_pair(node->function, node->line), label);
        free(text);
    }
    return label;
}

struct frame_tree frame_tree_make(const struct merged *merged, bool by_process)
{
    struct frame_tree tree = {.rollup = rollup_new(merged->catalog)};
    tree.rollup.label = label_frame;
    vec_each (row, &merged->rows) {
        const char *process = merged->threads.items[row->thread].process_name;
        uint32_t top = 0;
        if (by_process)
            top = rollup_child(&tree.rollup, 0,
                               label_of(&tree, *process ? process : "[no process]", false));
        uint32_t node = rollup_place(&tree.rollup, top, row->stack);
        struct amount *own = &tree.rollup.nodes.items[node].self;
        if (row->amount.count && !own->count)
            vec_push(&tree.ends, node);
        amount_add(own, &row->amount);
    }
    rollup_sum(&tree.rollup);
    return tree;
}

void frame_tree_free(struct frame_tree *tree)
{
    rollup_free(&tree->rollup);
    vec_free(&tree->ends);
    intern_free(&tree->texts);
    map_free(&tree->labels);
}
