#include "source/inprocess/requests.h"

/* A hundred a second, after a first thousand. */
#define MARK_COST_NS (10 * MILLISECOND)
#define MARK_CREDIT_NS (1000 * MARK_COST_NS)

#define SNAPSHOT_GAP_NS SECOND
#define MAX_SNAPSHOTS 100

struct mark_request {
    uint64_t time_ns, order;
    char *text;
};

void *requests_open(struct ring_host *host)
{
    struct requests *requests = must_calloc(1, sizeof *requests);
    requests->host = host;
    return requests;
}

void requests_mark(struct requests *requests, const char *text, uint64_t time_ns)
{
    if (requests->marks_paid_until_ns >= time_ns + MARK_CREDIT_NS) {
        requests->refused_marks++;
        return;
    }
    requests->marks_paid_until_ns = MAX(requests->marks_paid_until_ns, time_ns) + MARK_COST_NS;
    vec_push(&requests->marks,
             (struct mark_request){time_ns, requests->marks.count, must_strdup(text)});
}

static int by_time(const void *a, const void *b)
{
    const struct mark_request *first = a, *second = b;
    return ORDER(first->time_ns, second->time_ns) ?: ORDER(first->order, second->order);
}

static void serve_snapshot(struct requests *requests, const struct ring_drain *drain)
{
    const struct source_host *host = requests->host->host;
    if (!requests->wants_snapshot ||
        (!drain->is_flush && drain->now_ns - requests->snapshot_ns < SNAPSHOT_GAP_NS))
        return;
    requests->wants_snapshot = false;
    requests->snapshot_ns = drain->now_ns;
    if (++requests->snapshot_count <= MAX_SNAPSHOTS)
        host->dump(host->context);
    else
        source_note(host, "the program has asked for %d snapshots, and gets no more",
                    MAX_SNAPSHOTS);
}

void requests_serve(void *state, const struct ring_drain *drain)
{
    struct requests *requests = state;
    const struct source_host *host = requests->host->host;
    vec_sort(&requests->marks, by_time);
    vec_each (mark, &requests->marks) {
        host->mark(host->context, mark->text, mark->time_ns);
        free(mark->text);
    }
    requests->marks.count = 0;
    loss_send(host->sink, drain->settled_ns, requests->refused_marks,
              "markers dropped because a program set over 100 a second");
    requests->refused_marks = 0;
    serve_snapshot(requests, drain);
}

void requests_close(void *state)
{
    struct requests *requests = state;
    vec_each (mark, &requests->marks)
        free(mark->text);
    vec_free(&requests->marks);
    free(requests);
}
