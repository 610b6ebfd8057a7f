#include "source/inprocess/segment_names.h"

uint32_t zone_triggers(const struct trigger_list *triggers, const char *name)
{
    uint32_t found = 0;
    for (size_t i = 0; i < triggers->count; i++) {
        const char *wanted = trigger_zone_name(&triggers->items[i]);
        if (wanted && strcmp(wanted, name) == 0)
            found |= 1u << i;
    }
    return found;
}

const struct slice_name *segment_names_add(struct segment_names *names, uint64_t id)
{
    if (id >= SEGMENT_NAMES_SIZE || names->by_id.count == SLICE_MAX_NAMES ||
        names->text_bytes > SEGMENT_NAMES_SIZE)
        return NULL;
    char text[SEGMENT_MAX_TEXT + 1] = "";
    memcpy(text, (const char *)names->segment->header + SEGMENT_NAMES_OFFSET + id,
           MIN(SEGMENT_MAX_TEXT, SEGMENT_NAMES_SIZE - id));
    struct slice_name *name = must_calloc(1, sizeof *name);
    *name = (struct slice_name){must_strdup(text), (uint32_t)names->by_id.count,
                                zone_triggers(names->triggers, text)};
    names->text_bytes += strlen(text);
    map_set_pointer(&names->by_id, id, name);
    return name;
}

void segment_names_free(struct segment_names *names)
{
    map_each (entry, &names->by_id) {
        free(((struct slice_name *)entry->pointer)->text);
        free(entry->pointer);
    }
    map_free(&names->by_id);
}
