#include "analysis/slice_tables.h"

void slice_tables_add(struct slice_table *tables, const struct event *event)
{
    const struct event_slice *slice = &event->slice;
    struct slice_table *table = &tables[slice->kind];
    table->span.start_ns =
        table->span.end_ns ? MIN(table->span.start_ns, event->time_ns) : event->time_ns;
    table->span.end_ns = MAX(table->span.end_ns, event->time_ns + event->dur_ns);
    uint64_t key = slice->function ?: (uintptr_t)slice->name;
    struct slice_total *total = table_at(table, slice->kind == SLICE_FRAME ? slice->track : key);
    if (!total->count++) {
        total->name = slice->name;
        total->function = slice->function;
        total->track = slice->track;
    }
    total->total_ns += slice->is_recursive ? 0 : event->dur_ns;
    total->self_ns += slice->self_ns;
    if (event->open_start || event->open_end)
        return;
    total->whole_ns += event->dur_ns;
    if (!total->whole_count++ || event->dur_ns > total->longest_ns) {
        total->longest_ns = event->dur_ns;
        total->longest_start_ns = event->time_ns;
        total->longest_thread = event->thread;
    }
}

int slice_totals_by_count(const struct slice_total *a, const struct slice_total *b)
{
    return ORDER(b->count, a->count) ?: strcmp(a->name, b->name) ?: ORDER(a->function, b->function);
}

static int by_self(const void *left, const void *right)
{
    const struct slice_total *a = left, *b = right;
    return ORDER(b->self_ns, a->self_ns) ?: slice_totals_by_count(a, b);
}

void slice_tables_rank(struct slice_table *tables)
{
    for (unsigned kind = 0; kind < SLICE_KIND_END; kind++)
        vec_sort(&tables[kind], by_self);
}

void slice_tables_free(struct slice_table *tables)
{
    for (unsigned kind = 0; kind < SLICE_KIND_END; kind++)
        table_free(&tables[kind]);
}

size_t slice_table_contexts(const struct slice_table *gpu, const struct catalog *catalog)
{
    size_t count = 0;
    vec_each (total, gpu)
        count += strcmp(catalog->tracks.items[total->track].name, GPU_CONTEXTS_TRACK) == 0;
    return count;
}
