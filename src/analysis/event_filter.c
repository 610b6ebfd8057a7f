#include "analysis/event_filter.h"

#include "base/buffer.h"

#define NAMES_LISTED 12

bool event_filter_keeps(struct event_filter *filter, const struct input *input,
                        const struct event *event)
{
    if (event->type != EVENT_SAMPLE || !input->only_event)
        return true;
    bool matches = strcmp(event->sample.name, input->only_event) == 0;
    filter->has_matched |= matches;
    if (!filter->has_matched)
        intern_text(&filter->seen, event->sample.name);
    return matches;
}

int event_filter_check(const struct event_filter *filter, const struct input *input,
                       struct error *err)
{
    if (!input->only_event || filter->has_matched)
        return 0;
    size_t count = filter->seen.entries.count;
    struct buffer names = {0};
    for (uint32_t id = 1; id <= MIN(count, NAMES_LISTED); id++) {
        const char *name = intern_get(&filter->seen, id);
        buffer_bytes(&names, ", ", id > 1 ? 2 : 0);
        buffer_bytes(&names, name, strlen(name));
    }
    buffer_string(&names, !count ? "none at all" : count > NAMES_LISTED ? " and more" : "");
    int result = error_set(err, "%s has no samples of '%s'; it has %s", input->name,
                           input->only_event, (const char *)names.items);
    vec_free(&names);
    return result;
}

void event_filter_free(struct event_filter *filter)
{
    intern_free(&filter->seen);
}
