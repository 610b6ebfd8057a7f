#include "analysis/between.h"

#include <inttypes.h>

#include "base/units.h"
#include "event/trigger.h"

#define MAX_LISTED 12
#define FOCUS_MARGIN_NS (20 * MILLISECOND)

static int fail_listing_marks(const struct event_list *marks, struct error *err)
{
    if (!marks->count)
        return error_set(
            err, "%s; the recording has no markers, so give start, end or an offset such as 1.5s",
            err->text);
    error_fill(err, false, "%s; the recording has", err->text);
    for (size_t i = 0; i < MIN(marks->count, MAX_LISTED); i++) {
        const struct event *mark = &marks->items[i];
        error_fill(err, false, *mark->mark.name ? "%s%s %" PRIu64 " '%.40s'" : "%s%s %" PRIu64 "%s",
                   err->text, i ? "," : "", mark->mark.number, mark->mark.name);
    }
    return error_set(err, "%s%s", err->text, marks->count > MAX_LISTED ? " and more" : "");
}

static int find_named(const struct event_list *marks, const char *name, uint64_t *time_ns,
                      struct error *err)
{
    size_t count = 0;
    error_fill(err, false, "several markers are named '%s'; give one of their numbers:", name);
    vec_each (mark, marks) {
        if (strcmp(mark->mark.name, name) == 0) {
            *time_ns = mark->time_ns;
            if (count++ < MAX_LISTED)
                error_fill(err, false, "%s%s %" PRIu64, err->text, count > 1 ? "," : "",
                           mark->mark.number);
        }
    }
    if (count)
        return count == 1 ? 0 : -1;
    error_fill(err, false, "no marker is named '%s'", name);
    return fail_listing_marks(marks, err);
}

static int resolve(const char *edge, const struct recording_info *info,
                   const struct event_list *marks, uint64_t *time_ns, struct error *err)
{
    uint64_t number;
    if (strcmp(edge, "start") == 0 || strcmp(edge, "end") == 0) {
        *time_ns = edge[0] == 's' ? info->start_ns : info->end_ns;
        return 0;
    }
    if (parse_count(edge, &number, err) == 0) {
        vec_each (mark, marks) {
            if (mark->mark.number == number) {
                *time_ns = mark->time_ns;
                return 0;
            }
        }
        error_fill(err, false, "there is no marker %" PRIu64 " (an offset needs a unit, as in %ss)",
                   number, edge);
        return fail_listing_marks(marks, err);
    }
    if (parse_duration(edge, &number, err) < 0)
        return find_named(marks, edge, time_ns, err);
    *time_ns = info->start_ns + number;
    return 0;
}

static int resolve_both(struct between between, const struct input *input,
                        const struct event_list *marks, struct range *range, struct error *err)
{
    const struct recording_info *info = &input->info;
    if (resolve(between.edges[0], info, marks, &range->start_ns, err) < 0 ||
        resolve(between.edges[1], info, marks, &range->end_ns, err) < 0)
        return -1;
    if (range->start_ns > info->end_ns)
        return error_set(err, "'%s' is past the end of the recording, which lasts %s",
                         between.edges[0], format_duration(info->end_ns - info->start_ns).text);
    range->end_ns = MIN(range->end_ns, info->end_ns);
    if (range->start_ns >= range->end_ns)
        return error_set(
            err, "nothing lies between '%s' (at +%s) and '%s' (at +%s); give the earlier one first",
            between.edges[0], format_duration(minus(range->start_ns, info->start_ns)).text,
            between.edges[1], format_duration(minus(range->end_ns, info->start_ns)).text);
    return 0;
}

int between_read(struct between between, struct input *input, struct totals *whole,
                 struct range *range, struct error *err)
{
    struct timelines timelines = {0};
    vec_push(&timelines, totals_timeline(whole, input, RANGE_ALL));
    if (timelines_read(&timelines, input, err) < 0)
        return -1;
    totals_finish(whole);
    *range = timeline_range(input, RANGE_ALL);
    if (between.edges[0] && resolve_both(between, input, &whole->marks, range, err) < 0)
        return -1;
    return input_rewind(input, err);
}

static struct range around_longest_trigger(const struct totals *whole, struct range range)
{
    struct event_list triggers = totals_longest_triggers(whole, range, 0, 1);
    struct range around = {0};
    vec_each (trigger, &triggers) {
        struct range span = trigger_span(trigger);
        uint64_t margin_ns = MAX(trigger->dur_ns / 2, FOCUS_MARGIN_NS);
        around = (struct range){MAX(minus(span.start_ns, margin_ns), range.start_ns),
                                MIN(span.end_ns + margin_ns, range.end_ns)};
    }
    vec_free(&triggers);
    return around;
}

int between_find(struct between between, struct input *input, struct range *range,
                 struct focus *focus, struct error *err)
{
    struct totals whole = {0};
    int result = between_read(between, input, &whole, range, err);
    if (result == 0 && focus)
        *focus = (struct focus){between.edges[0] ? *range : around_longest_trigger(&whole, *range),
                                whole.marks.count || whole.triggers.count};
    totals_free(&whole);
    return result;
}
