/* The sampler that only reads from outside. It works on any program, and cannot disturb it. */
#include "base/units.h"
#include "code/runtimes/python/python.h"
#include "source/polled/polled.h"

#define EVENT "poll-clock"

/* One sample stands for no more running time than this many ticks. */
#define LONGEST_SAMPLE_TICKS 32

/* A running thread's registers are out of reach, but Python's frames are in its memory. */
static void sample_python(struct polled *polled)
{
    vec_each (tid, &polled->computing) {
        struct watched_thread *thread = discovery_thread(&polled->discovery, *tid);
        const struct task *task = tasks_find(polled->tasks, *tid);
        if (!thread || !task || !python_layout_of(&task->process->code))
            continue;
        discovery_process(&polled->discovery, thread->pid)->is_sampled = true;
        uint64_t *owed_ns = &thread->ran_ns[thread->is_bursty];
        if (*owed_ns < polled->period_ns / 8)
            continue;
        struct raw_stack stack = python_peek(&task->process->code, *tid, &polled->frames);
        if (!stack.depth)
            continue;
        struct recording_info *info = polled->host->info;
        if (!info->sample_event) {
            info->sample_event = must_strdup(EVENT);
            info->sample_hz = SECOND / polled->period_ns;
        }
        struct event event = task_event(task, EVENT_SAMPLE, polled->now_ns);
        event.sample.name = EVENT;
        event.sample.weight = event.sample.cpu_ns =
            MIN(*owed_ns, LONGEST_SAMPLE_TICKS * polled->period_ns) / MICROSECOND * MICROSECOND;
        event.raw_stack = &stack;
        tasks_send(polled->tasks, task, &event);
        *owed_ns = 0;
    }
}

static struct source *proc_open(const struct sampler_options *options,
                                const struct source_config *config, const struct source_host *host,
                                struct error *err)
{
    /* Yama hides stacks and leaves the states, which are enough unless a function is to be timed.
     */
    static const struct stack_taker for_states = {.sampler = "proc",
                                                  .try_target = polled_try_mappings,
                                                  .use = TARGET_USE_READ,
                                                  .request = sample_python},
                                    for_stacks = {.sampler = "proc",
                                                  .try_target = target_try_read,
                                                  .use = TARGET_USE_READ,
                                                  .request = sample_python};
    struct polled *self =
        polled_open(triggers_name_functions(&config->triggers) ? &for_stacks : &for_states,
                    sizeof *self, 0, options, config, host, err);
    for (size_t i = 0; self && i < config->triggers.count; i++)
        if (self->functions.queries[i].name)
            triggers_set_hint(host->triggers, i, "the proc sampler sees only calls that wait");
    return self ? &self->source : NULL;
}

const struct sampler_type proc_sampler = {
    .name = "proc",
    .limits = "running threads get no native stacks, so --on-slow sees only Python's calls and "
              "those that wait",
    .open = proc_open,
};
