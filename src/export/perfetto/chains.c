#include "export/perfetto/chains.h"

#include "analysis/causes/causes.h"
#include "base/units.h"
#include "event/trigger.h"

#define MOST_CHAINS 5

/* A link with less than this part of the trigger's time is not drawn. */
#define NOTABLE_DIVISOR 20

/* This keeps the arrows' ids apart from those that programs choose. */
#define FIRST_FLOW UINT64_C(0x7276636175736500)

struct drawing {
    struct trace *trace;
    const struct causes *causes;
    uint64_t notable_ns;
    uint64_t first_id; /* That of the link 0. Each link has a track and an arrow of its own. */
};

static bool is_drawn(const struct drawing *drawing, const struct link *link)
{
    return link->awaited_thread && link->dur_ns >= drawing->notable_ns;
}

static void draw_slice(const struct drawing *drawing, uint32_t index, uint32_t thread,
                       struct range range, const char *name)
{
    struct trace *trace = drawing->trace;
    const struct thread *who = &trace->catalog->threads.items[thread];
    uint64_t track = track_uuid(TRACK_KIND_GLOBAL, GLOBAL_FIRST_CAUSE + drawing->first_id + index);
    char *label = must_format("%s %d (cause)", who->name, who->tid);
    trace_thread_track(trace, thread);
    trace_named_track(trace, track, track_uuid(TRACK_KIND_THREAD, thread), label);
    free(label);

    /* Perfetto draws an arrow from the slice that begins first. */
    size_t event = trace_begin_event(trace, SLICE_BEGIN, track, range.start_ns);
    proto_string(&trace->out, TRACK_EVENT_NAME, name);
    if (index)
        proto_fixed64(&trace->out, TRACK_EVENT_FLOWS, FIRST_FLOW + drawing->first_id + index);
    for (uint32_t next = index + 1; next < drawing->causes->links.count; next++) {
        const struct link *link = &drawing->causes->links.items[next];
        if (link->parent == index && is_drawn(drawing, link))
            proto_fixed64(&trace->out, TRACK_EVENT_FLOWS, FIRST_FLOW + drawing->first_id + next);
    }
    trace_end_message(trace, event);
    trace_end_message(trace, trace_begin_event(trace, SLICE_END, track, range.end_ns));
}

/* The largest part of what the link's awaited thread did. The caller frees it. */
static char *name_of(const struct causes *causes, uint32_t index)
{
    const struct cause *own = NULL;
    vec_each (cause, causes)
        own = own ?: cause->link == index ? cause : NULL;
    const struct link *longest = NULL;
    vec_each (link, &causes->links)
        if (link->parent == index && link->dur_ns > (longest ? longest->dur_ns : 0))
            longest = link;
    if (longest && (!own || longest->dur_ns > own->dur_ns))
        return must_format("waiting for %s (%d)", longest->awaited.name,
                           longest->awaited.tid ?: longest->awaited.pid);
    return must_strdup(own ? own->phrase : "");
}

static void draw(const struct drawing *drawing, const struct event *trigger)
{
    const struct causes *causes = drawing->causes;
    draw_slice(drawing, 0, trigger->thread, trigger_span(trigger), causes->summary);
    for (uint32_t index = 1; index < causes->links.count; index++) {
        const struct link *link = &causes->links.items[index];
        if (!is_drawn(drawing, link))
            continue;
        char *name = name_of(causes, index);
        draw_slice(drawing, index, link->awaited_thread, link->longest, name);
        free(name);
    }
}

static int longest_first(const void *left, const void *right)
{
    const struct event *a = left, *b = right;
    return ORDER(b->dur_ns, a->dur_ns) ?: ORDER(a->time_ns, b->time_ns) ?: ORDER(a->tid, b->tid);
}

int chains_draw(struct trace *trace, struct input *input, struct event_list *triggers,
                const char *event, struct error *err)
{
    struct index_request requests[MOST_CHAINS];
    size_t count = 0;
    vec_sort(triggers, longest_first);
    for (; count < MIN(triggers->count, MOST_CHAINS) && triggers->items[count].dur_ns; count++)
        requests[count] = (struct index_request){trigger_span(&triggers->items[count]),
                                                 triggers->items[count].tid};
    if (!count)
        return 0;
    struct index *index =
        input_rewind(input, err) < 0 ? NULL : index_read(input, requests, count, err);
    if (!index)
        return -1;
    struct cause_search *search = cause_search_new(index, input, event);
    uint64_t first_id = 0;
    for (size_t i = 0; i < count; i++) {
        const struct event *trigger = &triggers->items[i];
        struct causes causes = causes_find(search, trigger, requests[i].range);
        if (trigger->thread &&
            !trigger->trigger.goroutine) /* It has no one thread to start from. */
            draw(&(struct drawing){trace, &causes, trigger->dur_ns / NOTABLE_DIVISOR, first_id},
                 trigger);
        first_id += causes.links.count + 1;
        causes_free(&causes);
    }
    cause_search_free(search);
    index_free(index);
    return 0;
}
