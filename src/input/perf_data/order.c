#include "input/perf_data/order.h"

#include "base/units.h"

#define MAX_QUEUED_MEMORY (256 * MIB)

static int by_time(const void *left, const void *right)
{
    const struct queued_record *a = left, *b = right;
    return a->time_ns != b->time_ns ? ORDER(a->time_ns, b->time_ns) : ORDER(a->serial, b->serial);
}

static void deliver_first(struct order *order, size_t count)
{
    if (count)
        order->deliver(order->context, order->queued.items, count);
    for (size_t i = 0; i < count; i++)
        stream_release(order->stream, order->queued.items[i].block);
    vec_remove(&order->queued, 0, count);
}

static size_t memory(const struct order *order)
{
    return stream_memory(order->stream) + order->queued.count * sizeof *order->queued.items;
}

void order_add(struct order *order, const struct raw_record *record, uint64_t time_ns,
               uint32_t event)
{
    block_retain(record->block);
    vec_push(&order->queued,
             (struct queued_record){time_ns, order->serial++, record->block, record->bytes.at,
                                    (uint32_t)record->bytes.left, event});
    order->latest_ns = MAX(order->latest_ns, time_ns);
    if (memory(order) <= MAX_QUEUED_MEMORY)
        return;
    vec_sort(&order->queued, by_time);
    while (memory(order) > MAX_QUEUED_MEMORY / 4 * 3)
        deliver_first(order, (order->queued.count + 1) / 2);
}

void order_end_round(struct order *order)
{
    if (order->round_end_ns) {
        vec_sort(&order->queued, by_time);
        deliver_first(order, vec_rank(&order->queued, time_ns, order->round_end_ns));
    }
    order->round_end_ns = order->latest_ns;
}

void order_finish(struct order *order)
{
    vec_sort(&order->queued, by_time);
    deliver_first(order, order->queued.count);
    vec_free(&order->queued);
}
