/* A source watches the target and turns what it sees into events. Each has a folder of its own.
 * A recording has one sampler, which source_open_sampler() picks, and those of `more_sources` that
 * it wants. */
#pragma once

#include "event/event.h"
#include "event/info.h"
#include "event/raw.h"
#include "event/trigger.h"
#include "source/buffer_budget.h"
#include "source/calls/options.h"
#include "source/i915/options.h"
#include "source/intel_pt/options.h"
#include "target/channel.h"
#include "target/launch_environment.h"
#include "target/target.h"

struct source_config {
    clockid_t clock;
    struct scope scope;
    pid_t pid;        /* The launched command, or the scope's first process; otherwise 0. */
    bool before_exec; /* That process is in the scope, and has yet to start its command. */

    bool vulkan; /* The launched command gets the Vulkan layer. */

    const char *sampler; /* Its name, or NULL to choose. */
    uint64_t sample_hz;
    uint64_t stack_size; /* With 0, no stack is copied, and the kernel follows frame pointers. */
    bool hz_is_given;
    uint64_t sample_period;      /* If not 0, it stands in for the frequency. */
    const char *const *events;   /* As the user wrote them; ends with NULL. */
    const char *regs, *branches; /* Likewise, or NULL. */

    struct buffer_options buffers;
    const char *reader_threads;   /* "cpu", "package", a number, or NULL to choose. */
    struct trigger_list triggers; /* A source sends the events of those that it can watch for. */
    struct call_options calls;

    struct i915_options i915;
    struct pt_options intel_pt;

    uint64_t last_ns, memory_bytes; /* The history's limits. Each raw format may take that much. */
    bool is_streamed; /* Then a raw block must be handed over within 4 s of its start. */
};

static inline bool trigger_is_too_short_to_sample(const struct source_config *config, size_t index)
{
    const struct trigger_spec *spec = &config->triggers.items[index];
    return spec->kind == TRIGGER_SLOW && spec->threshold_ns < SECOND / config->sample_hz * 9 / 10;
}

/* Once this is false, it stays so. */
static inline bool sampler_may_fire(const struct source_config *config, size_t index)
{
    return !config->triggers.items[index].is_claimed &&
           !trigger_is_too_short_to_sample(config, index);
}

/* What the recorder offers a source. */
struct source_host {
    struct target *target;
    struct sink sink;
    struct note_sink notes;
    struct recording_info *info; /* For the source to describe itself in, when it opens. */
    struct channel *channel; /* To subscribe to, when it opens. It is served before each drain. */

    /* Each copies the bytes, of which there may be RAW_MAX_SIZE. A block is refused, with false,
     * while the store is too far behind; that is the source's loss to report. */
    bool (*keep_block)(void *context, const struct raw_block *block);
    void (*define)(void *context, const struct raw_definition *definition);

    /* Drops the format's blocks from the history, for a source about to hand them over afresh. */
    void (*drop_blocks)(void *context, const char *format);

    /* What the commands of these names do. */
    void (*mark)(void *context, const char *name, uint64_t time_ns);
    void (*dump)(void *context); /* After this drain. */

    /* Sets `is_claimed` of one of the configuration's triggers, at any time from open() on. */
    void (*claim)(void *context, size_t trigger);

    /* GPU work is known only some time after it ran, so from now on snapshots wait for it. */
    void (*expect_gpu)(void *context);

    void *context;
};

#define source_note(host, ...) note_send((host)->notes, __VA_ARGS__)

/* Each source's state begins with this. */
struct source {
    const struct source_type *type;
    int fd;       /* Readable when a drain should not wait for the next tick. */
    bool is_done; /* There is nothing left to record, so the recording ends. */
};

struct source_type {
    bool needs_no_threads; /* Only such a source is opened for SCOPE_NONE. */

    /* These two are for `more_sources`, and each may be NULL. Without the first, the source is
     * always opened. The second comes before a command is forked, while there are no threads. */
    bool (*is_wanted)(const struct source_config *config);
    int (*prepare)(const struct source_config *config, struct launch_environment *environment,
                   struct error *err);
    /* `config` and `host` outlive the source. */
    struct source *(*open)(const struct source_config *config, const struct source_host *host,
                           struct error *err);

    /* Once the program and its libraries are loaded: can the triggers be honoured? May be NULL. */
    int (*check)(struct source *source, struct error *err);

    /* Sends what has happened, and returns the time up to which that is everything. */
    uint64_t (*drain)(struct source *source);

    /* The same before a snapshot, with the work that a drain would put off, until the deadline. */
    uint64_t (*flush)(struct source *source, uint64_t deadline_ns);

    /* After all sources are flushed, when the target's mappings are up to date. May be NULL. */
    void (*finish_flush)(struct source *source);

    /* For a source whose buffer holds only moments. The first is called at once with each trigger's
     * event and its end, from any source, itself included; the second when the snapshot that they
     * asked for has been taken or passed over. Each may be NULL. */
    void (*freeze)(struct source *source, const struct event *trigger);
    void (*thaw)(struct source *source);

    /* Is told of each change to the target's threads and mappings. That happens while the sampler
     * drains, so it must send no events. May be NULL. */
    void (*follow)(struct source *source, const struct task_change *change);

    /* Before the recorder is suspended: the target must not have to wait for it. May be NULL. */
    void (*let_go)(struct source *source);

    void (*close)(struct source *source);
};

/* Ends with NULL. They are opened and drained before the sampler. */
extern const struct source_type *const more_sources[];

/* The sampler that the configuration names. Otherwise perf, or ptrace where perf is denied. A rate
 * that was not given may be lowered to suit it. */
struct source *source_open_sampler(struct source_config *config, const struct source_host *host,
                                   struct error *err);
