#include "export/frame_tree.h"

#include "base/text.h"

struct builder {
    struct frame_tree tree;
    const struct catalog *catalog;
    struct map children;  /* By parent and label. */
    struct map by_stack;  /* By the node that the stack hangs from, and the stack. */
    struct map label_ids; /* By function and line. */
    struct stack_path missing;
};

static uint32_t label_id(struct builder *builder, const char *text)
{
    char *safe = text_printable(text);
    uint32_t id = intern_text(&builder->tree.labels, safe);
    free(safe);
    return id;
}

static uint32_t child(struct builder *builder, uint32_t parent, uint32_t label,
                      enum frame_kind kind)
{
    struct frame_tree *tree = &builder->tree;
    uint64_t key = map_pair(parent, label * 2 + (kind == FRAME_INLINED));
    uint32_t id = (uint32_t)map_number(&builder->children, key);
    if (!id) {
        id = (uint32_t)tree->nodes.count;
        vec_push(&tree->nodes, (struct frame_node){.label = intern_get(&tree->labels, label),
                                                   .kind = kind,
                                                   .parent = parent,
                                                   .depth = tree->nodes.items[parent].depth + 1});
        map_set_number(&builder->children, key, id);
    }
    return id;
}

static uint32_t child_for_stack(struct builder *builder, uint32_t parent, uint32_t stack)
{
    const struct catalog *catalog = builder->catalog;
    uint64_t key =
        map_pair(catalog->stacks.items[stack].function, catalog->stacks.items[stack].line);
    uint32_t label = (uint32_t)map_number(&builder->label_ids, key);
    if (!label) {
        char *text = stack_label(catalog, stack);
        map_set_number(&builder->label_ids, key, label = label_id(builder, text));
        free(text);
    }
    return child(builder, parent, label,
                 stack_module(catalog, stack)->is_kernel   ? FRAME_KERNEL
                 : stack_line(catalog, stack)->is_inlined  ? FRAME_INLINED
                 : !stack_function(catalog, stack)->module ? FRAME_NOTE
                                                           : FRAME_USER);
}

static uint32_t place_stack(struct builder *builder, uint32_t top, uint32_t stack)
{
    uint32_t node = 0;
    for (; stack && !(node = (uint32_t)map_number(&builder->by_stack, map_pair(top, stack)));
         stack = builder->catalog->stacks.items[stack].parent)
        vec_push(&builder->missing, stack);
    for (node = node ?: top; builder->missing.count;) {
        stack = builder->missing.items[--builder->missing.count];
        node = child_for_stack(builder, node, stack);
        map_set_number(&builder->by_stack, map_pair(top, stack), node);
    }
    return node;
}

struct frame_tree frame_tree_make(const struct merged *merged, bool by_process)
{
    struct builder builder = {.catalog = merged->catalog};
    struct frame_tree *tree = &builder.tree;
    vec_push(&tree->nodes, (struct frame_node){.label = "all", .kind = FRAME_NOTE});
    vec_each (row, &merged->rows) {
        const char *process = merged->threads.items[row->thread].process_name;
        uint32_t top =
            by_process ? child(&builder, 0, label_id(&builder, *process ? process : "[no process]"),
                               FRAME_PROCESS)
                       : 0;
        uint32_t node = place_stack(&builder, top, row->stack);
        if (row->amount.count && !tree->nodes.items[node].self.count)
            vec_push(&tree->ends, node);
        merged_amount_add(&tree->nodes.items[node].self, row->amount);
    }
    for (size_t i = tree->nodes.count; i--;) {
        struct frame_node *node = &tree->nodes.items[i];
        merged_amount_add(&node->total, node->self);
        if (i)
            merged_amount_add(&tree->nodes.items[node->parent].total, node->total);
    }
    map_free(&builder.children);
    map_free(&builder.by_stack);
    map_free(&builder.label_ids);
    vec_free(&builder.missing);
    return *tree;
}

void frame_tree_free(struct frame_tree *tree)
{
    vec_free(&tree->nodes);
    vec_free(&tree->ends);
    intern_free(&tree->labels);
}
