#include "analysis/unsampled.h"

#include "base/units.h"

#define SHORTEST_STRETCH_NS (50 * MILLISECOND)

/* Less than this is not worth a word, and keeps quiet the ends of a few threads. */
#define FEWEST_PERIODS 10

#define UNSAMPLED_STRETCHES 64

struct coverage {
    uint64_t running_ns, sampled_ns;
};

struct thread_coverage {
    struct coverage coverage;
    uint64_t last_ran_ns;
    bool lives_on; /* Past the range's end. */
};

struct unsampled {
    uint64_t start_ns;
    uint64_t samples, runs;
    bool has_losses;
    struct coverage whole;
    VEC(struct thread_coverage) threads; /* By id. */

    /* The range in equal parts. Neighbours are joined whenever they run out, so the memory is
     * fixed. */
    struct coverage stretches[UNSAMPLED_STRETCHES];
    unsigned joins;
};

static const struct {
    const char *name, *reason;
    double smallest_share; /* Of the running time. */
} causes[UNSAMPLED_CAUSE_END] = {
    [UNSAMPLED_SHORT_THREADS] = {"short_threads", "periods of CPU time not sampled: short threads",
                                 0.05},
    [UNSAMPLED_KERNEL] = {"kernel", "periods of CPU time not sampled: in the kernel", 0.1},
    [UNSAMPLED_OTHER] = {"other", "periods of CPU time not sampled", 0.1},
};

struct unsampled *unsampled_new(uint64_t start_ns)
{
    struct unsampled *unsampled = must_calloc(1, sizeof *unsampled);
    unsampled->start_ns = start_ns;
    return unsampled;
}

const char *unsampled_cause_name(enum unsampled_cause cause)
{
    return causes[cause].name;
}

enum unsampled_cause unsampled_cause_of(const struct event *loss)
{
    enum unsampled_cause cause = 0;
    while (cause < UNSAMPLED_CAUSE_END && loss->loss.reason != causes[cause].reason)
        cause++;
    return cause;
}

uint64_t nominal_period_ns(const struct recording_info *info)
{
    static const char *const clocks[] = {"cpu-clock", "task-clock", "cycles", "cpu-cycles"};
    for (size_t i = 0; i < COUNT_OF(clocks) && info->sample_event && info->sample_hz; i++)
        if (strncmp(info->sample_event, clocks[i], strlen(clocks[i])) == 0)
            return SECOND / info->sample_hz;
    return 0;
}

static uint64_t stretch_ns(const struct unsampled *unsampled)
{
    return SHORTEST_STRETCH_NS << unsampled->joins;
}

static size_t stretch_at(const struct unsampled *unsampled, uint64_t time_ns)
{
    return minus(time_ns, unsampled->start_ns) / stretch_ns(unsampled);
}

static void make_room(struct unsampled *unsampled, uint64_t time_ns)
{
    struct coverage *stretches = unsampled->stretches;
    for (; stretch_at(unsampled, time_ns) >= UNSAMPLED_STRETCHES; unsampled->joins++) {
        for (size_t i = 1; i < UNSAMPLED_STRETCHES; i++) {
            stretches[i / 2].running_ns += stretches[i].running_ns;
            stretches[i / 2].sampled_ns += stretches[i].sampled_ns;
            stretches[i] = (struct coverage){0};
        }
    }
}

static void add_running(struct unsampled *unsampled, const struct event *run)
{
    uint64_t from_ns = MAX(run->time_ns, unsampled->start_ns), end_ns = run->time_ns + run->dur_ns;
    struct thread_coverage *thread = vec_at(&unsampled->threads, run->thread);
    thread->coverage.running_ns += run->dur_ns;
    thread->last_ran_ns = end_ns;
    unsampled->whole.running_ns += run->dur_ns;
    unsampled->runs++;
    make_room(unsampled, end_ns);
    while (from_ns < end_ns) {
        uint64_t left_ns =
            stretch_ns(unsampled) - (from_ns - unsampled->start_ns) % stretch_ns(unsampled);
        uint64_t part_ns = MIN(left_ns, end_ns - from_ns);
        unsampled->stretches[stretch_at(unsampled, from_ns)].running_ns += part_ns;
        from_ns += part_ns;
    }
}

static void add_sample(struct unsampled *unsampled, const struct event *sample)
{
    make_room(unsampled, sample->time_ns);
    unsampled->stretches[stretch_at(unsampled, sample->time_ns)].sampled_ns +=
        sample->sample.cpu_ns;
    vec_at(&unsampled->threads, sample->thread)->coverage.sampled_ns += sample->sample.cpu_ns;
    unsampled->whole.sampled_ns += sample->sample.cpu_ns;
    unsampled->samples++;
}

void unsampled_add(struct unsampled *unsampled, const struct event *event)
{
    if (event->type == EVENT_STATE && event->open_end)
        vec_at(&unsampled->threads, event->thread)->lives_on = true;
    if (event->type == EVENT_STATE && event->state.state == THREAD_RUNNING)
        add_running(unsampled, event);
    else if (event->type == EVENT_SAMPLE && event->sample.cpu_ns && event->thread)
        add_sample(unsampled, event);
    else if (event->type == EVENT_LOSS && strcmp(event->loss.reason, LOSS_OF_WAIT_STACKS) != 0)
        unsampled->has_losses = true;
}

/* Amounts are signed: when a CPU's timer samples whoever is running, one short thread's lucky
 * sample makes up for the others. */
struct shortfall {
    enum unsampled_cause cause;
    double total_ns, by_stretch_ns[UNSAMPLED_STRETCHES];
};

static double missing_ns(struct coverage coverage)
{
    return (double)coverage.running_ns - (double)coverage.sampled_ns;
}

/* What a thread has counted towards its next sample is lost if it ends, and pending if it does not.
 */
static void apportion(const struct unsampled *unsampled, uint64_t period_ns,
                      struct shortfall *remainders, struct shortfall *pending,
                      struct shortfall *rest)
{
    vec_each (thread, &unsampled->threads) {
        double part_ns =
            MIN(missing_ns(thread->coverage), (double)(thread->coverage.running_ns % period_ns));
        struct shortfall *into = thread->lives_on ? pending : remainders;
        if (thread->lives_on && rest->cause == pending->cause)
            continue;
        into->by_stretch_ns[stretch_at(unsampled, thread->last_ran_ns)] += part_ns;
        into->total_ns += part_ns;
    }
    remainders->total_ns = MAX(remainders->total_ns, 0);
    pending->total_ns = MAX(pending->total_ns, 0);
    rest->total_ns = missing_ns(unsampled->whole) - remainders->total_ns - pending->total_ns;
    for (size_t i = 0; i < UNSAMPLED_STRETCHES; i++)
        rest->by_stretch_ns[i] = missing_ns(unsampled->stretches[i]) -
                                 MAX(remainders->by_stretch_ns[i], 0) -
                                 MAX(pending->by_stretch_ns[i], 0);
}

static void absorb(struct shortfall *into, struct shortfall *from)
{
    into->total_ns += from->total_ns;
    from->total_ns = 0;
    for (size_t i = 0; i < UNSAMPLED_STRETCHES; i++)
        into->by_stretch_ns[i] = MAX(into->by_stretch_ns[i], 0) + from->by_stretch_ns[i];
}

static bool stands_out(const struct shortfall *shortfall, const struct unsampled *unsampled,
                       uint64_t period_ns)
{
    /* By chance, a run gets one sample more or less. That has a variance of at most a quarter, and
     * at most the run's length in periods. Three standard deviations are put down to it. */
    double running_ns = (double)unsampled->whole.running_ns;
    double variance = MIN((double)unsampled->runs / 4, running_ns / (double)period_ns);
    double periods = shortfall->total_ns / (double)period_ns;
    return periods > FEWEST_PERIODS && periods * periods > 9 * variance &&
           shortfall->total_ns > running_ns * causes[shortfall->cause].smallest_share;
}

static void settle(struct shortfall *remainders, struct shortfall *rest,
                   const struct unsampled *unsampled, uint64_t period_ns)
{
    if (remainders->total_ns <= FEWEST_PERIODS * (double)period_ns || unsampled->has_losses)
        return;
    /* The kernel swaps a parent's counters with its child's when it switches between them, so a
     * child that ends also takes with it what its parent had counted towards a sample. */
    bool are_telling = stands_out(remainders, unsampled, period_ns);
    if (rest->cause == UNSAMPLED_OTHER &&
        (are_telling || remainders->total_ns > rest->total_ns / 4))
        absorb(remainders, rest);
    else if (!are_telling && !stands_out(rest, unsampled, period_ns))
        absorb(rest, remainders); /* Together they may be worth a word. */
}

/* Leaves only the stretches that lack at least a tenth of what the worst does, and makes them add
 * up to the total. */
static void concentrate(struct shortfall *shortfall)
{
    double *parts = shortfall->by_stretch_ns, worst_ns = 1, sum_ns = 0;
    for (size_t i = 0; i < UNSAMPLED_STRETCHES; i++)
        worst_ns = MAX(worst_ns, parts[i]);
    for (size_t i = 0; i < UNSAMPLED_STRETCHES; i++) {
        parts[i] = parts[i] < worst_ns / 10 ? 0 : parts[i];
        sum_ns += parts[i];
    }
    for (size_t i = 0; i < UNSAMPLED_STRETCHES && sum_ns > 0; i++)
        parts[i] *= shortfall->total_ns / sum_ns;
}

static struct event loss_of(enum unsampled_cause cause, struct range span, uint64_t cpu_ns,
                            uint64_t period_ns)
{
    return (struct event){.type = EVENT_LOSS,
                          .time_ns = span.start_ns,
                          .dur_ns = minus(span.end_ns, span.start_ns),
                          .loss.count = MAX((cpu_ns + period_ns / 2) / period_ns, 1),
                          .loss.reason = causes[cause].reason,
                          .loss.cause = causes[cause].name,
                          .loss.cpu_ns = cpu_ns};
}

struct event_list unsampled_losses(const struct unsampled *unsampled,
                                   const struct recording_info *info, uint64_t end_ns)
{
    struct event_list losses = {0};
    uint64_t period_ns =
        nominal_period_ns(info) ?: unsampled->whole.sampled_ns / MAX(unsampled->samples, 1);
    if (!period_ns)
        return losses;
    struct shortfall parts[] = {
        {.cause = UNSAMPLED_SHORT_THREADS},
        {.cause =
             info->samples_kernel || unsampled->has_losses ? UNSAMPLED_OTHER : UNSAMPLED_KERNEL},
        {.cause = UNSAMPLED_OTHER},
    };
    apportion(unsampled, period_ns, &parts[0], &parts[2], &parts[1]);
    settle(&parts[0], &parts[1], unsampled, period_ns);
    for (struct shortfall *part = parts; part < parts + COUNT_OF(parts); part++) {
        if (!stands_out(part, unsampled, period_ns))
            part->total_ns = 0;
        concentrate(part);
    }
    struct range span = {.end_ns = unsampled->start_ns};
    for (size_t i = 0; i < UNSAMPLED_STRETCHES; i++) {
        span = (struct range){span.end_ns,
                              span.end_ns + MIN(stretch_ns(unsampled), minus(end_ns, span.end_ns))};
        for (const struct shortfall *part = parts; part < parts + COUNT_OF(parts); part++)
            if (part->by_stretch_ns[i] >= 1)
                vec_push(&losses, loss_of(part->cause, span,
                                          (uint64_t)MIN(part->by_stretch_ns[i], 1e18), period_ns));
    }
    return losses;
}

void unsampled_free(struct unsampled *unsampled)
{
    if (unsampled)
        vec_free(&unsampled->threads);
    free(unsampled);
}
