#include "analysis/spool.h"

#include <unistd.h>

#include "base/file.h"

#define EVENTS_IN_MEMORY 32768

static void fail(struct spool *spool)
{
    if (!spool->failed)
        error_fill(&spool->failure, false,
                   "cannot use a scratch file: %m; set TMPDIR to a folder with room");
    spool->failed = true;
}

static void file_recent(struct spool *spool)
{
    if (!spool->filed) {
        spool->fd = file_open_scratch(&spool->failure);
        spool->failed |= spool->fd < 0;
    }
    if (file_write_all(spool->fd, spool->recent.items, spool->recent.count * sizeof(struct event)) <
        0)
        fail(spool);
    spool->filed += spool->recent.count;
    spool->recent.count = 0;
}

uint64_t spool_append(struct spool *spool, const struct event *event)
{
    if (spool->recent.count == EVENTS_IN_MEMORY)
        file_recent(spool);
    if (event_has_details(event) && !spool->failed)
        spool->failed = detail_queue_put(&spool->details, event, &spool->failure) < 0;
    vec_push(&spool->recent, *event);
    return spool->filed + spool->recent.count - 1;
}

void spool_replace(struct spool *spool, uint64_t place, const struct event *event)
{
    if (place >= spool->filed)
        spool->recent.items[place - spool->filed] = *event;
    else if (pwrite(spool->fd, event, sizeof *event, (off_t)(place * sizeof *event)) !=
             sizeof *event)
        fail(spool);
}

static void send_all(struct spool *spool, struct event *events, size_t count, struct sink sink)
{
    for (struct event *event = events; count-- && !spool->failed; event++) {
        if (event_has_details(event))
            spool->failed = detail_queue_take(&spool->details, event, &spool->failure) < 0;
        if (event->type && !spool->failed)
            sink_send(sink, event);
    }
}

int spool_replay(struct spool *spool, struct sink sink, struct error *err)
{
    struct event block[256];
    for (uint64_t place = 0; place < spool->filed && !spool->failed; place += COUNT_OF(block)) {
        if (pread(spool->fd, block, sizeof block, (off_t)(place * sizeof *block)) == sizeof block)
            send_all(spool, block, COUNT_OF(block), sink);
        else
            fail(spool);
    }
    send_all(spool, spool->recent.items, spool->recent.count, sink);
    if (spool->failed)
        *err = spool->failure;
    return spool->failed ? -1 : 0;
}

void spool_free(struct spool *spool)
{
    if (spool->filed && spool->fd >= 0)
        close(spool->fd);
    vec_free(&spool->recent);
    detail_queue_free(&spool->details);
}
