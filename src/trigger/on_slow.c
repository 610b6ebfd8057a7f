#include "trigger/spec.h"

static char *describe(const struct trigger_spec *spec, pid_t tid)
{
    return must_format("%s ran past %s in thread %d", trigger_shown_name(spec),
                       trigger_limit_text(spec).text, tid);
}

const struct trigger_type on_slow = {
    .option = "on-slow",
    .help = "Save when a call, a zone or a span A..B passes a time, or a percentile: p99",
    .subject = SUBJECT_CALL,
    .describe = describe,
};
