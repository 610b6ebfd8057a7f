#include "source/inprocess/counter_values.h"

#include "source/inprocess/slice_stream.h"

#define MAX_COUNTERS 4096

/* Apart from the numbers of rings, and of the series of frames.c. */
#define STREAM_NUMBER (UINT64_C(0xff) << 48)

struct counter_value {
    uint64_t time_ns, bits;
    char name[];
};

static uint64_t hash_of(const char *name)
{
    uint64_t hash = UINT64_C(14695981039346656037);
    for (; *name; name++)
        hash = (hash ^ (uint8_t)*name) * UINT64_C(1099511628211);
    return hash;
}

void counter_values_set(struct counter_values *counters, const char *name, uint64_t time_ns,
                        uint64_t bits)
{
    uint64_t key = hash_of(name);
    struct counter_value *value = map_pointer(&counters->values, key);
    if (!value && counters->values.count < MAX_COUNTERS) {
        size_t length = strnlen(name, SEGMENT_MAX_TEXT);
        value = map_object(&counters->values, key, sizeof *value + length + 1);
        memcpy(value->name, name, length);
    }
    /* Threads' rings are drained one after another, so an older value may come later. */
    if (value && time_ns >= value->time_ns) {
        value->time_ns = time_ns;
        value->bits = bits;
    }
}

void counter_values_settle(struct counter_values *counters, const struct ring_drain *drain)
{
    const struct source_config *config = counters->host->config;
    /* A trigger's history counts back from when it fires, however late the snapshot is taken. */
    bool has_fired = counters->host->is_frozen && !counters->was_frozen;
    counters->was_frozen = counters->host->is_frozen;
    if (config->is_streamed || !(has_fired || drain->is_flush))
        return;
    uint64_t start_ns = minus(drain->now_ns, config->last_ns);
    struct slice_stream stream = {.host = counters->host->host,
                                  .number = STREAM_NUMBER | counters->segment->serial,
                                  .kind = STORED_ZONE,
                                  .pid = counters->segment->pid,
                                  .tid = counters->segment->pid};
    map_each (entry, &counters->values) {
        const struct counter_value *value = entry->pointer;
        if (value->time_ns < start_ns)
            slice_stream_count(&stream, start_ns, NULL, value->name, value->bits);
    }
    slice_stream_close(&stream);
}

void counter_values_free(struct counter_values *counters)
{
    map_free_objects(&counters->values);
}
