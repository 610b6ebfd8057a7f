#include "input/perf_data/deferred.h"

/* The marker and the cookie, which end a sample's chain. */
#define TAIL_SIZE 16

static bool has_cookie(const struct perf_record *record, uint64_t *cookie)
{
    if (record->type != PERF_RECORD_SAMPLE || record->sample.callchain.left < TAIL_SIZE)
        return false;
    struct cursor tail = record->sample.callchain;
    cursor_take(&tail, tail.left - TAIL_SIZE);
    uint64_t marker = cursor_u64(&tail);
    *cookie = cursor_u64(&tail);
    return marker == PERF_CONTEXT_DEFERRED;
}

void deferred_chains_note(struct deferred_chains *chains, const struct perf_record *record)
{
    chains->is_in_use |= has_cookie(record, &(uint64_t){0});
    if (record->type != PERF_RECORD_DEFERRED_CHAIN)
        return;
    struct cursor *kept = map_object(&chains->by_cookie, record->deferred.cookie, sizeof *kept);
    *kept = record->deferred.callchain;
}

void deferred_chains_join(struct deferred_chains *chains, struct perf_record *record)
{
    if (record->type == PERF_RECORD_DEFERRED_CHAIN) {
        free(map_pointer(&chains->by_cookie, record->deferred.cookie));
        map_remove(&chains->by_cookie, record->deferred.cookie);
    }
    uint64_t cookie, marker = htole64((uint64_t)PERF_CONTEXT_USER);
    const struct cursor *user =
        has_cookie(record, &cookie) ? map_pointer(&chains->by_cookie, cookie) : NULL;
    if (!user)
        return;
    struct cursor *chain = &record->sample.callchain;
    chains->joined.count = 0;
    buffer_bytes(&chains->joined, chain->at, chain->left - TAIL_SIZE);
    buffer_bytes(&chains->joined, &marker, sizeof marker);
    buffer_bytes(&chains->joined, user->at, user->left);
    *chain = cursor_over(chains->joined.items, chains->joined.count);
}

void deferred_chains_free(struct deferred_chains *chains)
{
    map_free_objects(&chains->by_cookie);
    vec_free(&chains->joined);
}
