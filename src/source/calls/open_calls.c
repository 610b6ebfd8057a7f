#include "source/calls/open_calls.h"

#include <sys/mman.h>
#include <unistd.h>

void open_calls_read_shadow(const struct ring_view *ring, struct call_events *entries)
{
    const uint8_t *shadow = ring->bytes + CALL_EVENTS_SIZE(ring->size);
    size_t size = CALL_SHADOW_SIZE(ring->size), page = MIN((size_t)getpagesize(), size);
    /* To read a page that was never written would bring it into being. */
    uint8_t *is_present = must_calloc(size / page, 1);
    if (mincore((void *)shadow, size, is_present) < 0)
        memset(is_present, 1, size / page);
    entries->count = 0;
    for (size_t at = 0; at < size; at += page) {
        for (size_t i = 0; is_present[at / page] & 1 && i < page; i += sizeof(struct call_event)) {
            struct call_event event;
            memcpy(&event, shadow + at + i, sizeof event);
            if (call_kind_of(event.what) == CALL_ENTER)
                vec_push(entries, event);
        }
    }
    free(is_present);
}

static int newest_first(const void *a, const void *b)
{
    return ORDER(((const struct call_event *)b)->ticks, ((const struct call_event *)a)->ticks);
}

static void add(struct open_calls *calls, const struct call_event *event)
{
    vec_push(calls, (struct open_call){.sp = event->sp, .function = call_function_of(event->what)});
}

/* A caller lies above all that happens during its call, and began before it. Both searches go
 * outwards, and `ceiling` is the highest that anything inside has come. */
void open_calls_find(struct open_calls *calls, const struct call_event *events, size_t count,
                     struct call_events *shadow, struct signal_stack signal_stack,
                     bool has_switched)
{
    uint32_t ceiling = 0;
    bool has_ceiling = false;
    calls->count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct call_event *event = &events[i];
        enum call_event_kind kind = call_kind_of(event->what);
        if (kind == CALL_RESUME && has_ceiling)
            break;
        if (!kind || kind > CALL_RESUME || is_on_signal_stack(signal_stack, event->sp) ||
            (has_ceiling && (call_height(event->sp, ceiling) <= 0 ||
                             call_height(event->sp, ceiling) > LARGEST_STACK_STEP)))
            continue;
        if (kind == CALL_EXIT)
            add(calls, event);
        ceiling = event->sp;
        has_ceiling = true;
    }

    uint64_t before = count ? events[0].ticks : UINT64_MAX;
    vec_sort(shadow, newest_first);
    vec_each (entry, shadow) {
        int32_t height = has_ceiling ? call_height(entry->sp, ceiling) : 1;
        if (entry->ticks >= before || height <= 0 || is_on_signal_stack(signal_stack, entry->sp) ||
            height > (has_switched ? LARGEST_COROUTINE_FRAME : LARGEST_STACK_STEP))
            continue;
        add(calls, entry);
        ceiling = entry->sp;
        has_ceiling = true;
    }

    for (size_t low = 0, high = calls->count; low + 1 < high; low++) {
        struct open_call inner = calls->items[low];
        calls->items[low] = calls->items[--high];
        calls->items[high] = inner;
    }
}
