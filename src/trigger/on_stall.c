#include "trigger/spec.h"

static char *describe(const struct trigger_spec *spec, pid_t tid)
{
    return must_format("thread %d stalled past %s", tid, trigger_limit_text(spec).text);
}

const struct trigger_type on_stall = {
    .option = "on-stall",
    .help = "Save when a server's or event loop's thread is that long away from its idle wait",
    .subject = SUBJECT_THREAD,
    .describe = describe,
};
