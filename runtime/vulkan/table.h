/* Finds what the layer keeps about a Vulkan object by its handle. Any thread may use a table.
 * Vulkan's own rules keep an object from being destroyed while another thread uses it. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Threads that record at the same time seldom share a lock. */
#define TABLE_SHARDS 16

/* Each struct that is kept in a table begins with this. */
struct entry {
    struct entry *next;
    uint64_t handle;
};

/* All zeros is empty. */
struct table {
    struct shard {
        pthread_mutex_t lock;
        struct entry **buckets;
        uint32_t bucket_count, count;
    } shards[TABLE_SHARDS];
};

/* Handles are pointers, except for some on 32-bit machines. */
#if UINTPTR_MAX == UINT64_MAX
#define HANDLE(object) ((uint64_t)(uintptr_t)(object))
#else
#error "The layer needs a 64-bit machine"
#endif

/* False if memory is short. */
bool table_add(struct table *table, struct entry *entry, uint64_t handle);

/* Each returns NULL if there is no such entry. */
void *table_find(struct table *table, uint64_t handle);
void *table_remove(struct table *table, uint64_t handle);

/* `release` gets each entry that is left. */
void table_free(struct table *table, void (*release)(void *entry));
