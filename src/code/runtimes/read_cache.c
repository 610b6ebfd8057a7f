#include "code/runtimes/read_cache.h"

#include "base/units.h"

/* A line starts a little before the first read in it, since fields mostly follow. */
#define LINE_SIZE 512
#define LINE_ALIGNMENT 128
#define LINE_COUNT 16
#define SMALLEST_PAGE 4096

struct read_cache {
    const struct runtime *runtime;
    size_t filled_count;
    struct {
        uint64_t start, size;
    } lines[LINE_COUNT];
    uint8_t bytes[LINE_COUNT][LINE_SIZE];
};

struct read_cache *read_cache_new(const struct runtime *runtime)
{
    struct read_cache *cache = must_calloc(1, sizeof *cache);
    cache->runtime = runtime;
    return cache;
}

void read_cache_clear(struct read_cache *cache)
{
    cache->filled_count = 0;
}

static bool copy_from_line(const struct read_cache *cache, size_t line, uint64_t address,
                           void *bytes, size_t size)
{
    uint64_t offset = address - cache->lines[line].start;
    if (offset > cache->lines[line].size || size > cache->lines[line].size - offset)
        return false;
    memcpy(bytes, cache->bytes[line] + offset, size);
    return true;
}

size_t read_cache_some(struct read_cache *cache, uint64_t address, void *bytes, size_t size)
{
    for (size_t line = 0; line < MIN(cache->filled_count, LINE_COUNT); line++)
        if (copy_from_line(cache, line, address, bytes, size))
            return size;
    /* A second page would cost almost as much as a second call. */
    uint64_t start = address / LINE_ALIGNMENT * LINE_ALIGNMENT;
    size_t length = MIN(LINE_SIZE, SMALLEST_PAGE - start % SMALLEST_PAGE);
    if (size > length - (address - start))
        return runtime_read_some(cache->runtime, address, bytes, size);
    size_t line = cache->filled_count++ % LINE_COUNT;
    cache->lines[line].start = start;
    cache->lines[line].size = runtime_read_some(cache->runtime, start, cache->bytes[line], length);
    if (copy_from_line(cache, line, address, bytes, size))
        return size;
    size = minus(cache->lines[line].size, address - start);
    memcpy(bytes, cache->bytes[line] + (address - start), size);
    return size;
}

uint64_t read_cache_number(struct read_cache *cache, uint64_t address, size_t size)
{
    uint8_t bytes[sizeof(uint64_t)];
    struct cursor in = cursor_over(bytes, read_cache_some(cache, address, bytes, size));
    return cursor_fixed(&in, size);
}
