#include "input/intel_pt/ahead.h"

#include "base/worker.h"

/* Enough that waking the worker costs little beside reading them. */
#define BATCH_EVENTS 32768

/* The begin or end of a call. Moving whole events between cores costs more than making them. */
struct brief_event {
    uint64_t time_ns;
    pid_t pid, tid;
    uint32_t function;
    enum event_type type; /* 0 stands for the next of the batch's whole events. */
    bool open_start, open_end;
};

struct batch {
    VEC(struct brief_event) brief;
    struct event_list whole;
};

struct ahead {
    struct merge *merge;
    struct worker *worker;
    struct batch next; /* The worker's. */

    const struct catalog *catalog;
    struct batch current;
    size_t brief_read, whole_read;
    struct event call;
};

static void fill_next(void *context)
{
    struct ahead *ahead = context;
    struct merge *merge = ahead->merge;
    struct batch batch = ahead->next; /* The original shares a cache line with the reader's. */
    vec_reserve(&batch.brief, BATCH_EVENTS);
    batch.brief.count = batch.whole.count = 0;
    for (const struct event *event;
         batch.brief.count < BATCH_EVENTS && (event = merge_first(merge)); merge_advance(merge)) {
        bool is_call = (event->type == EVENT_BEGIN || event->type == EVENT_END) &&
                       event->slice.kind == SLICE_CALL;
        if (!is_call)
            vec_push(&batch.whole, *event);
        batch.brief.items[batch.brief.count++] = (struct brief_event){event->time_ns,
                                                                      event->pid,
                                                                      event->tid,
                                                                      event->slice.function,
                                                                      is_call ? event->type : 0,
                                                                      event->open_start,
                                                                      event->open_end};
    }
    ahead->next = batch;
}

static void take_next(struct ahead *ahead)
{
    if (ahead->worker)
        worker_wait(ahead->worker);
    else
        fill_next(ahead);
    struct batch spent = ahead->current;
    ahead->current = ahead->next;
    ahead->next = spent;
    ahead->brief_read = ahead->whole_read = 0;
    if (!ahead->worker && merge_first(ahead->merge) && worker_cpu_count() > 1)
        ahead->worker = worker_new("pt-calls");
    if (ahead->worker)
        worker_submit(ahead->worker, fill_next, ahead);
}

struct ahead *ahead_new(struct merge *merge, const struct catalog *catalog)
{
    struct ahead *ahead = must_calloc(1, sizeof *ahead);
    *ahead = (struct ahead){.merge = merge, .catalog = catalog, .call.slice.kind = SLICE_CALL};
    return ahead;
}

struct event *ahead_next(struct ahead *ahead)
{
    if (ahead->brief_read == ahead->current.brief.count)
        take_next(ahead);
    if (!ahead->current.brief.count)
        return NULL;
    const struct brief_event *brief = &ahead->current.brief.items[ahead->brief_read++];
    if (!brief->type)
        return &ahead->current.whole.items[ahead->whole_read++];
    struct event *call = &ahead->call;
    call->type = brief->type;
    call->open_start = brief->open_start;
    call->open_end = brief->open_end;
    call->pid = brief->pid;
    call->tid = brief->tid;
    call->thread = 0;
    call->time_ns = brief->time_ns;
    call->slice.function = brief->function;
    call->slice.name = ahead->catalog->functions.items[brief->function].name;
    return call;
}

void ahead_free(struct ahead *ahead)
{
    if (!ahead)
        return;
    worker_free(ahead->worker);
    vec_free(&ahead->current.brief);
    vec_free(&ahead->current.whole);
    vec_free(&ahead->next.brief);
    vec_free(&ahead->next.whole);
    free(ahead);
}
