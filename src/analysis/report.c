#include "analysis/report.h"

#include "analysis/timeline.h"
#include "base/units.h"
#include "event/trigger.h"

#define FOCUS_MARGIN_NS (20 * MILLISECOND)

typedef VEC(struct timeline *) timeline_list;

static int by_time(const void *left, const void *right)
{
    const struct event *a = left, *b = right;
    return a->time_ns != b->time_ns ? ORDER(a->time_ns, b->time_ns)
                                    : ORDER(trigger_key(a), trigger_key(b));
}

static int by_frame_length(const void *left, const void *right)
{
    const struct event *a = left, *b = right;
    return ORDER(b->dur_ns, a->dur_ns) ?: ORDER(a->time_ns, b->time_ns) ?: ORDER(a->tid, b->tid);
}

static int by_length(const void *left, const void *right)
{
    const struct event *a = left, *b = right;
    return a->dur_ns != b->dur_ns ? ORDER(b->dur_ns, a->dur_ns) : by_time(a, b);
}

static int read_whole(struct input *input, struct between between, struct summary *whole,
                      struct range *range, struct error *err)
{
    if (timeline_read(input, RANGE_ALL, TIMELINE_AS_FINISHED, summary_sink(whole), err) < 0)
        return -1;
    *range = timeline_range(input, RANGE_ALL);
    return between.edges[0] ? between_resolve(between, input, &whole->marks, range, err) : 0;
}

/* Those inside the range, longest first. */
static struct event_list longest_triggers(const struct summary *whole, struct range range)
{
    struct event_list list = {0};
    vec_each (trigger, &whole->triggers)
        if (trigger->time_ns >= range.start_ns && trigger->time_ns <= range.end_ns)
            vec_push(&list, *trigger);
    vec_sort(&list, by_length);
    return list;
}

static struct range around_longest_trigger(const struct summary *whole, struct range range)
{
    struct event_list triggers = longest_triggers(whole, range);
    struct range around = {0};
    if (triggers.count) {
        struct range span = trigger_span(triggers.items);
        uint64_t margin_ns = MAX(triggers.items[0].dur_ns / 2, FOCUS_MARGIN_NS);
        around = (struct range){MAX(minus(span.start_ns, margin_ns), range.start_ns),
                                MIN(span.end_ns + margin_ns, range.end_ns)};
    }
    vec_free(&triggers);
    return around;
}

int report_survey(struct input *input, struct between between, struct range *range,
                  struct focus *focus, struct error *err)
{
    struct summary whole = {0};
    int result = read_whole(input, between, &whole, range, err);
    if (result == 0 && focus)
        *focus = (struct focus){between.edges[0] ? *range : around_longest_trigger(&whole, *range),
                                whole.marks.count || whole.triggers.count};
    summary_free(&whole);
    return result < 0 ? -1 : input_rewind(input, err);
}

static void choose_explanations(struct report *report, const struct summary *whole,
                                struct catalog *catalog, uint64_t from_ns)
{
    struct event_list chosen = longest_triggers(
        whole, (struct range){MAX(from_ns, report->range.start_ns), report->range.end_ns});
    chosen.count = MIN(chosen.count, MAX_EXPLANATIONS);
    vec_sort(&chosen, by_time);
    vec_each (trigger, &chosen)
        vec_push(&report->explanations,
                 (struct explanation){.trigger = *trigger, .catalog = catalog});
    vec_free(&chosen);
}

static void choose_slow_frames(struct report *report, const struct summary *summary)
{
    struct event_list frames = {0};
    vec_each (times, &summary->slices.frames)
        for (size_t i = 0; i < SLOWEST_FRAMES && times->slowest[i].type; i++)
            vec_push(&frames, times->slowest[i]);
    vec_sort(&frames, by_frame_length);
    frames.count = MIN(frames.count, MAX_EXPLANATIONS);
    vec_each (frame, &frames) {
        struct explanation explanation = {
            .trigger = *frame, .frame_track = frame->slice.track, .catalog = report->catalog};
        explanation.trigger.type = EVENT_TRIGGER;
        explanation.trigger.trigger =
            (struct event_trigger){.name = frame->slice.name, .kind = slice_kind_name(SLICE_FRAME)};
        vec_push(&report->slow_frames, explanation);
    }
    vec_free(&frames);
}

/* Cuts the trigger's span to the range, as a timeline does. */
static struct range cut_span(struct event *trigger, struct range range)
{
    struct range span = trigger_span(trigger);
    trigger->open_start |= span.start_ns < range.start_ns;
    trigger->open_end |= span.end_ns > range.end_ns;
    span = (struct range){MAX(span.start_ns, range.start_ns), MIN(span.end_ns, range.end_ns)};
    trigger->trigger.lead_ns = trigger->time_ns - span.start_ns;
    trigger->dur_ns = span.end_ns - span.start_ns;
    return span;
}

static void send_to_all(void *context, const struct event *event)
{
    vec_each (timeline, (timeline_list *)context)
        sink_send(timeline_sink(*timeline), event);
}

static void add_timelines(timeline_list *timelines, const struct report *report,
                          const struct explanation_list *explanations)
{
    vec_each (explanation, explanations)
        vec_push(timelines,
                 timeline_new(report->input, cut_span(&explanation->trigger, report->range),
                              TIMELINE_AS_FINISHED, explanation_sink(explanation)));
}

/* Reads the input again for the range, or for the explanations. */
static int read_parts(struct report *report, struct input *input, bool is_for_range,
                      struct error *err)
{
    timeline_list timelines = {0};
    if (is_for_range) {
        vec_push(&timelines, timeline_new(input, report->range, TIMELINE_AS_FINISHED,
                                          summary_sink(&report->summary)));
    } else {
        add_timelines(&timelines, report, &report->explanations);
        add_timelines(&timelines, report, &report->slow_frames);
    }
    int result = input_rewind(input, err) < 0
                     ? -1
                     : input_read(input, (struct sink){send_to_all, &timelines}, err);
    vec_each (timeline, &timelines) {
        if (result == 0)
            result = timeline_finish(*timeline, err);
        timeline_free(*timeline);
    }
    vec_free(&timelines);
    return result;
}

static void compare(struct report *report, const struct summary *whole)
{
    const struct recording_info *info = &report->input->info;
    uint64_t range_ns = report->range.end_ns - report->range.start_ns,
             whole_ns = info->end_ns - info->start_ns;
    report->is_compared = comparison_has_rest(range_ns, whole_ns);
    if (report->is_compared)
        comparison_make(&report->comparison, report->catalog,
                        (struct compared){&report->summary, range_ns},
                        (struct compared){whole, whole_ns});
}

/* All the parts are of the event that the whole is of. */
static void choose_profiles(struct report *report, struct summary *whole)
{
    whole->main = profiles_main(&whole->profiles, report->input->info.sample_event);
    report->summary.main = profiles_find(&report->summary.profiles, whole->main->event);
    vec_each (explanation, &report->explanations)
        explanation->summary.main =
            profiles_find(&explanation->summary.profiles, whole->main->event);
    vec_each (frame, &report->slow_frames)
        frame->summary.main = profiles_find(&frame->summary.profiles, whole->main->event);
}

static int group(struct report *report, enum grouping by, struct error *err)
{
    const struct profile *profile = report->summary.main;
    if (by == BY_CGROUP && profile->total.samples &&
        tallies_get(&profile->cgroups, 0).samples == profile->total.samples)
        return error_set(err,
                         "the samples in %s do not say their cgroup (perf record needs "
                         "--all-cgroups for that); group them --by process",
                         report->input->name);
    report->by = by;
    report->groups = summary_groups(&report->summary, report->catalog, by);
    return 0;
}

int report_make(struct report *report, struct input *input, struct report_options options,
                struct error *err)
{
    *report = (struct report){.input = input, .catalog = input->catalog};
    bool with_range = options.between.edges[0];
    struct summary whole = {0};
    int result = read_whole(input, options.between, &whole, &report->range, err);
    if (result == 0)
        choose_explanations(report, &whole, input->catalog, options.triggers_from_ns);
    if (result == 0 && with_range)
        result = read_parts(report, input, true, err);
    choose_slow_frames(report, with_range ? &report->summary : &whole);
    if (result == 0 && (report->explanations.count || report->slow_frames.count))
        result = read_parts(report, input, false, err);
    choose_profiles(report, &whole);
    if (result == 0 && with_range)
        compare(report, &whole);
    if (with_range)
        summary_free(&whole);
    else
        report->summary = whole;
    vec_sort(&report->summary.triggers, by_time);
    return result == 0 && options.by ? group(report, options.by, err) : result;
}

void report_free(struct report *report)
{
    summary_free(&report->summary);
    vec_free(&report->groups);
    comparison_free(&report->comparison);
    vec_each (explanation, &report->explanations)
        explanation_free(explanation);
    vec_free(&report->explanations);
    vec_each (frame, &report->slow_frames)
        explanation_free(frame);
    vec_free(&report->slow_frames);
}

bool report_has_gpu_verdict(const struct report *report, const struct explanation *explanation)
{
    /* A hardware context belongs to no known process, and so says nothing of whose frame waited. */
    const struct slice_totals *totals = &report->summary.slices;
    return totals->by_name[SLICE_GPU].count > slice_totals_contexts(totals, report->catalog) &&
           (strcmp(explanation->trigger.trigger.kind, slice_kind_name(SLICE_FRAME)) == 0 ||
            explanation->summary.slices.by_name[SLICE_GPU].count);
}
