#include "source/i915/walk.h"

#include "base/units.h"

#define TICK_BITS 32

/* Leaves room for reports that are older than whatever comes first. */
#define FIRST_TICKS (UINT64_C(1) << 40)
#define MAX_PAIRS 65536
#define LATEST_NS (UINT64_C(1) << 62)
#define LONGEST_SILENCE_NS (UINT64_C(1) << 50)

#define REASON_SHIFT 19

/* A long recording keeps every second pair, then every fourth. */
static void keep_pair(struct oa_survey *survey, struct tick_pair pair, uint64_t reading)
{
    struct clock_map *clock = &survey->clock;
    survey->first_register = survey->correlations ? survey->first_register : reading;
    survey->last_register = reading;
    if (clock->pairs.count == MAX_PAIRS) {
        clock->pairs.count /= 2;
        for (size_t i = 0; i < clock->pairs.count; i++)
            clock->pairs.items[i] = clock->pairs.items[2 * i];
        survey->thinnings++;
    }
    if (survey->correlations++ % (UINT64_C(1) << survey->thinnings) == 0)
        clock_map_add(clock, pair.ticks, pair.time_ns);
}

/* The register's upper bits wrap too, and how many there are varies. The CPU's clock tells how
 * often the lower ones have wrapped. */
static void take_correlation(struct oa_walk *walk, struct cursor payload)
{
    uint64_t time_ns = cursor_u64(&payload);
    uint64_t reading = cursor_u64(&payload), ticks = reading << walk->device->layout->tick_shift;
    if (payload.failed || time_ns > LATEST_NS || time_ns < walk->pair.time_ns)
        return;
    uint64_t near = walk->near_ticks ?: FIRST_TICKS;
    if (walk->pair.ticks) {
        unsigned __int128 elapsed_ns = MIN(time_ns - walk->pair.time_ns, LONGEST_SILENCE_NS);
        near = walk->pair.ticks + (uint64_t)(elapsed_ns * walk->device->timestamp_hz / SECOND);
    }
    walk->near_ticks = ticks_unwrap(ticks, TICK_BITS, near);
    walk->pair = (struct tick_pair){walk->near_ticks, time_ns};
    if (walk->survey)
        keep_pair(walk->survey, walk->pair, reading);
}

/* Whether it ends an interval. */
static bool take_report(struct oa_walk *walk, struct cursor payload)
{
    const struct oa_layout *layout = walk->device->layout;
    struct oa_survey *survey = walk->survey;
    if (payload.left != layout->size_bytes) {
        if (survey)
            survey->bad_reports++;
        return false;
    }
    walk->context = walk->next_context;
    struct oa_report *report = &walk->reports[walk->newer ^= 1];
    memcpy(report, payload.at, payload.left);
    walk->next_context = oa_context_follow(&walk->running, walk->device, report);
    walk->from_ticks = walk->to_ticks;
    walk->to_ticks = walk->near_ticks = ticks_unwrap(le32toh(report->words[layout->time_word]),
                                                     TICK_BITS, walk->near_ticks ?: FIRST_TICKS);
    if (survey) {
        survey->first_ticks = survey->reports++ ? survey->first_ticks : walk->to_ticks;
        survey->last_ticks = MAX(survey->last_ticks, walk->to_ticks);
    }
    walk->follows = walk->has_interval;
    walk->has_interval = walk->has_report && walk->to_ticks >= walk->from_ticks;
    walk->has_report = true;
    return walk->has_interval;
}

enum oa_step oa_walk_next(struct oa_walk *walk)
{
    for (struct oa_record record; oa_reader_next(&walk->reader, &record);) {
        if (record.type == OA_RECORD_SAMPLE && take_report(walk, record.payload))
            return OA_STEP_INTERVAL;
        if (record.type == OA_RECORD_CORRELATION)
            take_correlation(walk, record.payload);
        if (record.type == OA_RECORD_CONTEXT)
            walk->running = oa_context_read(record.payload);
        if (record.type == OA_RECORD_REPORT_LOST)
            return OA_STEP_REPORT_LOST;
        if (record.type == OA_RECORD_BUFFER_LOST) {
            walk->has_report = walk->has_interval = walk->running.is_idle = false;
            return OA_STEP_BUFFER_LOST;
        }
    }
    return OA_STEP_END;
}

void oa_walk_accumulate(const struct oa_walk *walk, struct oa_deltas *sum)
{
    sum->slots[OA_TIME] += walk->to_ticks - walk->from_ticks;
    oa_layout_accumulate(walk->device->layout, &walk->reports[!walk->newer],
                         &walk->reports[walk->newer], sum);
}

const char *oa_walk_reason(const struct oa_walk *walk)
{
    static const char *const reasons[] = {"timer",          "trigger1",      "trigger2",
                                          "context-switch", "go-transition", "clock-ratio-change",
                                          "mmio-trigger"};
    if (walk->device->layout->format == OA_FORMAT_HASWELL)
        return reasons[0];
    unsigned generation = walk->device->chip ? walk->device->chip->generation : 12;
    int known = generation >= 12 ? 7 : generation >= 9 ? 6 : 5;
    int first = ffs((int)(le32toh(walk->reports[!walk->newer].words[0]) >> REASON_SHIFT));
    return first && first <= known ? reasons[first - 1] : "unknown";
}

/* Where reports and the register tick at two rates, older recorders wrote down the register's. */
static void correct_frequency(struct oa_device *device, const struct clock_map *clock)
{
    if (clock->pairs.count < 2)
        return;
    const struct tick_pair *first = clock->pairs.items, *last = vec_last(&clock->pairs);
    uint64_t elapsed_ns = last->time_ns - first->time_ns;
    double hz = (double)(last->ticks - first->ticks) * SECOND / (double)elapsed_ns;
    if (elapsed_ns >= MILLISECOND && hz > 1.5 * (double)device->timestamp_hz)
        device->timestamp_hz <<= device->layout->tick_shift;
}

void oa_survey(struct oa_survey *survey, struct oa_device *device, struct oa_reader *reader)
{
    *survey = (struct oa_survey){0};
    struct oa_walk walk = {.device = device, .reader = *reader, .survey = survey};
    uint32_t context = 0;
    for (enum oa_step step; (step = oa_walk_next(&walk));) {
        survey->reports_lost += step == OA_STEP_REPORT_LOST;
        survey->buffers_lost += step == OA_STEP_BUFFER_LOST;
        if (step == OA_STEP_INTERVAL) {
            survey->context_runs += !walk.follows || walk.context != context;
            context = walk.context;
        }
    }
    *reader = walk.reader;
    survey->running = walk.running;
    if (!survey->clock.pairs.count)
        clock_map_add(&survey->clock, survey->first_ticks, 1);
    correct_frequency(device, &survey->clock);
    survey->clock.ticks_per_second = device->timestamp_hz;
}
