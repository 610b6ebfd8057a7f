/* The sampler that only reads from outside. It works on any program, and cannot disturb it. */
#include "source/polled/polled.h"

static struct source *proc_open(const struct sampler_options *options,
                                const struct source_config *config, const struct source_host *host,
                                struct error *err)
{
    /* Yama hides stacks and leaves the states, which are enough unless a function is to be timed.
     */
    static const struct stack_taker for_states = {.sampler = "proc",
                                                  .try_target = polled_try_mappings,
                                                  .use = TARGET_USE_READ},
                                    for_stacks = {.sampler = "proc",
                                                  .try_target = target_try_read,
                                                  .use = TARGET_USE_READ};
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
    .limits = "running threads get no stacks, so --on-slow sees only calls that wait",
    .open = proc_open,
};
