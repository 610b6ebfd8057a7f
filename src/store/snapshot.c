/* A snapshot is references to sealed chunks, which the sealing thread takes in its turn. */
#include <errno.h>
#include <semaphore.h>
#include <unistd.h>

#include "store/state.h"

struct snapshot {
    struct store *store;
    struct recording_info info;
    struct window window;
    struct raw_records raw;
    sem_t ready;
};

static void fill_snapshot(void *context)
{
    struct snapshot *snapshot = context;
    struct recording_info *info = &snapshot->info;
    window_share(&snapshot->window, &snapshot->store->window, info->start_ns);
    if (snapshot->window.whole_from_ns > info->began_ns)
        info->dropped_by =
            must_strdup(snapshot->window.whole_from_ns > info->start_ns ? "memory" : "last");
    info->start_ns = snapshot->window.whole_from_ns;
    raw_history_share(&snapshot->store->raw, info->start_ns, &snapshot->raw);
    raw_history_describe(&snapshot->store->raw, info);
    sem_post(&snapshot->ready);
}

struct snapshot *store_snapshot(struct store *store, const struct recording_info *info)
{
    struct snapshot *snapshot = must_calloc(1, sizeof *snapshot);
    snapshot->store = store;
    info_copy(&snapshot->info, info);
    sem_init(&snapshot->ready, 0, 0);
    store->keep_from_ns = MIN(store->keep_from_ns, info->start_ns);
    store_rotate(store, info->end_ns, false);
    worker_submit(store->sealer, fill_snapshot, snapshot);
    return snapshot;
}

/* The result has the range that is really there. */
static const struct recording_info *wait_until_ready(struct snapshot *snapshot)
{
    TEMP_FAILURE_RETRY(sem_wait(&snapshot->ready));
    sem_post(&snapshot->ready);
    return &snapshot->info;
}

int snapshot_write(struct snapshot *snapshot, int fd)
{
    const struct recording_info *info = wait_until_ready(snapshot);
    return window_write(&snapshot->window, &snapshot->raw, info, fd);
}

void snapshot_free(struct snapshot *snapshot)
{
    wait_until_ready(snapshot);
    sem_destroy(&snapshot->ready);
    window_clear(&snapshot->window);
    window_clear(&snapshot->raw.definitions);
    window_clear(&snapshot->raw.blocks);
    info_free(&snapshot->info);
    free(snapshot);
}
