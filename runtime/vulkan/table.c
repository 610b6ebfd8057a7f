#include "table.h"

#include <stdlib.h>

static uint32_t hash(uint64_t handle)
{
    return handle * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

static struct shard *lock_shard(struct table *table, uint64_t handle)
{
    struct shard *shard = &table->shards[hash(handle) % TABLE_SHARDS];
    pthread_mutex_lock(&shard->lock);
    return shard;
}

static struct entry **bucket(const struct shard *shard, uint64_t handle)
{
    return &shard->buckets[hash(handle) / TABLE_SHARDS & (shard->bucket_count - 1)];
}

static void link_entry(const struct shard *shard, struct entry *entry)
{
    struct entry **first = bucket(shard, entry->handle);
    entry->next = *first;
    *first = entry;
}

static void grow(struct shard *shard)
{
    struct entry **old = shard->buckets;
    uint32_t old_count = shard->bucket_count, count = old_count ? old_count * 4 : 16;
    struct entry **buckets = calloc(count, sizeof *buckets);
    if (!buckets)
        return;
    shard->buckets = buckets;
    shard->bucket_count = count;
    for (uint32_t i = 0; i < old_count; i++)
        for (struct entry *entry = old[i], *next; entry; entry = next) {
            next = entry->next;
            link_entry(shard, entry);
        }
    free(old);
}

bool table_add(struct table *table, struct entry *entry, uint64_t handle)
{
    struct shard *shard = lock_shard(table, handle);
    if (shard->count >= shard->bucket_count)
        grow(shard);
    bool has_room = shard->buckets;
    if (has_room) {
        entry->handle = handle;
        link_entry(shard, entry);
        shard->count++;
    }
    pthread_mutex_unlock(&shard->lock);
    return has_room;
}

static struct entry *look_up(struct table *table, uint64_t handle, bool removes)
{
    struct shard *shard = lock_shard(table, handle);
    struct entry *found = NULL;
    if (shard->buckets) {
        struct entry **link = bucket(shard, handle);
        while (*link && (*link)->handle != handle)
            link = &(*link)->next;
        found = *link;
        if (found && removes) {
            *link = found->next;
            shard->count--;
        }
    }
    pthread_mutex_unlock(&shard->lock);
    return found;
}

void *table_find(struct table *table, uint64_t handle)
{
    return look_up(table, handle, false);
}

void *table_remove(struct table *table, uint64_t handle)
{
    return look_up(table, handle, true);
}

void table_free(struct table *table, void (*release)(void *entry))
{
    for (struct shard *shard = table->shards; shard < table->shards + TABLE_SHARDS; shard++) {
        for (uint32_t i = 0; i < shard->bucket_count; i++)
            for (struct entry *entry = shard->buckets[i], *next; entry; entry = next) {
                next = entry->next;
                release(entry);
            }
        free(shard->buckets);
    }
}
