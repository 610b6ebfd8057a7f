/* A device's timestamp queries, allocated in blocks. Any thread may take them and give them back.
 */
#pragma once

#include <pthread.h>

#include "dispatch.h"

/* A timestamp in a multiview pass takes a query for each view, and there can be this many. */
#define QUERIES_PER_BLOCK 32

struct device;

struct query_block {
    struct query_block *next; /* The holder's to use. */
    VkQueryPool pool;
    uint32_t first, used;
};

struct query {
    VkQueryPool pool; /* Null if there is none. */
    uint32_t index;
};

/* All zeros is empty. */
struct queries {
    pthread_mutex_t lock;
    struct query_pool *pools;
    uint32_t pool_count;
    struct query_block *spare;
};

/* The first of `count` queries in a row, which need a reset. They come from the first of `blocks`,
 * or from a new block that is put before it. */
struct query queries_take(struct device *device, struct query_block **blocks, uint32_t count);

/* The GPU must be done with them. */
void queries_give_back(struct device *device, struct query_block *blocks);

void queries_free(struct device *device);
