/* A source watches the target or a device, and turns what it sees into events or raw blocks. Each
 * is a folder with a `struct source_type`, and a row in `source_types`. All its functions are
 * called on the recorder's main thread. */
#pragma once

#include "base/options.h"
#include "event/info.h"
#include "event/raw.h"
#include "target/channel.h"
#include "target/target.h"
#include "trigger/triggers.h"

struct source_type;

struct chosen_source {
    const struct source_type *type;
    void *options;
};

/* What is asked of the recording as a whole. It is complete before the first source opens, and does
 * not change afterwards. What concerns only one source is in that source's own options. */
struct source_config {
    clockid_t clock;
    struct scope scope;
    char *const *command; /* To launch, or NULL. In a wide scope it only sets how long to record. */
    pid_t pid;            /* The launched command, or the scope's first process; otherwise 0. */
    bool before_exec;     /* That process is in the scope, and has yet to start its command. */

    struct trigger_list triggers;
    uint64_t after_ns; /* How long to go on recording after a trigger. */

    uint64_t last_ns, memory_bytes; /* The history's limits. Each raw format may take that much. */
    bool is_streamed; /* Then a raw block must be handed over within 4 s of its start. */

    VEC(struct chosen_source) sources; /* Those that this recording uses. */
    bool keeps_only_moments;           /* One of those sources has this flag. */
};

/* The options of that source, or NULL if the recording does not use it. */
const void *source_options(const struct source_config *config, const struct source_type *type);

/* What the recorder offers a source. */
struct source_host {
    struct sink sink;
    struct note_sink notes;
    struct recording_info *info; /* For the source to describe itself in, when it opens. */
    struct target *target;
    struct triggers *triggers;
    struct channel *channel; /* To subscribe to, when it opens. It is served before each drain. */

    /* Each copies the bytes, of which there may be RAW_MAX_SIZE. A block is refused, with false,
     * while the store is too far behind. The source must then report the loss. */
    bool (*keep_block)(void *context, const struct raw_block *block);
    void (*define)(void *context, const struct raw_definition *definition);

    /* Drops the format's blocks from the history, for a source about to hand them over afresh. */
    void (*drop_blocks)(void *context, const char *format);

    /* What `rearview mark` and `rearview dump` do. The dump is taken after this drain. */
    void (*mark)(void *context, const char *name, uint64_t time_ns);
    void (*dump)(void *context);

    /* GPU work is known only some time after it ran, so from now on snapshots wait for it. */
    void (*expect_gpu)(void *context);

    void *context;
};

#define source_note(host, ...) note_send((host)->notes, __VA_ARGS__)

/* Each source's state begins with this. */
struct source {
    const struct source_type *type;
    int fd;       /* Readable when a drain should not wait for the next tick; or -1. */
    bool is_done; /* There is nothing left to record, so the recording ends. */

    /* Of the sampler: no thread runs, and `fd` becomes readable as soon as one does; or they run,
     * but nothing is lost if drains are some 20 ms apart. Any other source can forbid the second.
     */
    bool is_idle, is_steady;
    bool needs_every_tick;
};

/* Only `open` and `close` are required. */
struct source_type {
    /* Its options of `record`, ended by a NULL name, and the size of the struct that they fill in.
     * Without `is_wanted`, every recording of threads uses the source. */
    const struct option_spec *options;
    size_t options_size;
    bool (*is_wanted)(const void *options);

    /* Checks the options, whether or not the source is wanted, and works out what follows from
     * them. The scope has no ids yet. */
    int (*configure)(void *options, const struct source_config *config, struct error *err);

    const char *device;      /* If it needs no threads: what it records, as in "the Intel GPU". */
    bool keeps_only_moments; /* Its buffers are soon overwritten, so triggers must not wait. */
    bool opens_last;         /* It is also drained last. This is for the sampler alone. */

    /* Adds to the environment of a command that is about to be launched. */
    int (*prepare)(struct launch_environment *environment, struct error *err);

    /* `config` and `host` outlive the source. */
    struct source *(*open)(const struct source_config *config, const struct source_host *host,
                           struct error *err);

    /* Is called when all sources are open and the program is loaded: after an attach, and after a
     * launch with triggers on functions. It fails if a trigger cannot be honoured. */
    int (*check)(struct source *source, struct error *err);

    /* Sends what has happened, and returns the time up to which that is everything. */
    uint64_t (*drain)(struct source *source);

    /* Takes the place of a drain before a snapshot. It also does the work that a drain would put
     * off, until the deadline. */
    uint64_t (*flush)(struct source *source, uint64_t deadline_ns);

    /* The first is called at once with each trigger's event and its end. The second comes when the
     * snapshot that they asked for has been taken or passed over. */
    void (*freeze)(struct source *source, const struct event *trigger);
    void (*thaw)(struct source *source);

    /* Is told of each change to the target's threads and mappings. That happens while the sampler
     * drains, so it must send no events. */
    void (*follow)(struct source *source, const struct task_change *change);

    /* Comes before the recorder is suspended: the target must not have to wait for it. */
    void (*suspend)(struct source *source);

    void (*close)(struct source *source);
};

/* In the order of --help. They are opened and drained in this order too. */
extern const struct source_type *const source_types[];
extern const size_t source_type_count;
