/* The names in a program's segment, each copied out once. */
#pragma once

#include "source/inprocess/slice_stream.h"

/* Set the first two, and leave the rest zero. */
struct segment_names {
    const struct segment_view *segment;
    const struct trigger_list *triggers;

    struct map by_id;
    size_t text_bytes;
};

/* The triggers that a zone of this name can set off, a bit for each. */
uint32_t zone_triggers(const struct trigger_list *triggers, const char *name);

const struct slice_name *segment_names_add(struct segment_names *names, uint64_t id);

/* NULL for an id that no sound program would use. */
static inline const struct slice_name *segment_names_get(struct segment_names *names, uint64_t id)
{
    return map_pointer(&names->by_id, id) ?: segment_names_add(names, id);
}

void segment_names_free(struct segment_names *names);
