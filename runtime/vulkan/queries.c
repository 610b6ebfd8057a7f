#include "queries.h"

#include "device.h"

#define BLOCKS_PER_POOL 64
#define MAX_POOLS 256

struct query_pool {
    struct query_pool *next;
    VkQueryPool handle;
    struct query_block blocks[BLOCKS_PER_POOL];
};

static void add_pool(struct device *device)
{
    struct queries *queries = &device->queries;
    VkQueryPoolCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
        .queryType = VK_QUERY_TYPE_TIMESTAMP,
        .queryCount = BLOCKS_PER_POOL * QUERIES_PER_BLOCK,
    };
    struct query_pool *pool = queries->pool_count < MAX_POOLS ? malloc(sizeof *pool) : NULL;
    if (!pool ||
        device->next.CreateQueryPool(device->handle, &info, NULL, &pool->handle) != VK_SUCCESS) {
        free(pool);
        return;
    }
    for (uint32_t i = BLOCKS_PER_POOL; i-- > 0;) {
        pool->blocks[i] =
            (struct query_block){queries->spare, pool->handle, i * QUERIES_PER_BLOCK, 0};
        queries->spare = &pool->blocks[i];
    }
    pool->next = queries->pools;
    queries->pools = pool;
    queries->pool_count++;
}

static struct query_block *take_block(struct device *device)
{
    struct queries *queries = &device->queries;
    pthread_mutex_lock(&queries->lock);
    if (!queries->spare)
        add_pool(device);
    struct query_block *block = queries->spare;
    if (block)
        queries->spare = block->next;
    pthread_mutex_unlock(&queries->lock);
    return block;
}

struct query queries_take(struct device *device, struct query_block **blocks, uint32_t count)
{
    struct query_block *block = *blocks;
    if (!block || block->used + count > QUERIES_PER_BLOCK) {
        if (!(block = take_block(device)))
            return (struct query){0};
        block->used = 0;
        block->next = *blocks;
        *blocks = block;
    }
    block->used += count;
    return (struct query){block->pool, block->first + block->used - count};
}

void queries_give_back(struct device *device, struct query_block *blocks)
{
    if (!blocks)
        return;
    struct query_block *last = blocks;
    while (last->next)
        last = last->next;
    pthread_mutex_lock(&device->queries.lock);
    last->next = device->queries.spare;
    device->queries.spare = blocks;
    pthread_mutex_unlock(&device->queries.lock);
}

void queries_free(struct device *device)
{
    for (struct query_pool *pool = device->queries.pools, *next; pool; pool = next) {
        next = pool->next;
        device->next.DestroyQueryPool(device->handle, pool->handle, NULL);
        free(pool);
    }
}
