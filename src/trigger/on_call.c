#include "trigger/spec.h"

static char *describe(const struct trigger_spec *spec, pid_t tid)
{
    return must_format("%s was called in thread %d", spec->name, tid);
}

const struct trigger_type on_call = {
    .option = "on-call",
    .help = "Save when a function or probe is reached, with its arguments",
    .subject = SUBJECT_ENTRY,
    .describe = describe,
};
