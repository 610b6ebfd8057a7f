#include "event/merge.h"

static bool is_before(const struct feed *a, const struct feed *b)
{
    return a->head.time_ns != b->head.time_ns ? a->head.time_ns < b->head.time_ns
                                              : a->rank < b->rank;
}

void merge_add(struct merge *merge, struct feed *feed)
{
    if (!feed->next(feed))
        return;
    vec_push(&merge->heap, feed);
    struct feed **heap = merge->heap.items;
    size_t at = merge->heap.count - 1;
    for (; at && is_before(feed, heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = feed;
}

void merge_advance(struct merge *merge)
{
    struct feed **heap = merge->heap.items, *feed = heap[0];
    if (!feed->next(feed)) {
        if (!--merge->heap.count)
            return;
        feed = heap[merge->heap.count];
    }
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < merge->heap.count; at = child) {
        child += child + 1 < merge->heap.count && is_before(heap[child + 1], heap[child]);
        if (!is_before(heap[child], feed))
            break;
        heap[at] = heap[child];
    }
    heap[at] = feed;
}

void merge_free(struct merge *merge)
{
    vec_free(&merge->heap);
}
