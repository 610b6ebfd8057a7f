/* Reads the recordings of IGT's i915-perf-recorder, and of ours. */
#pragma once

#include "input/input.h"
#include "source/i915/equations.h"
#include "source/i915/walk.h"

int i915_read(struct input *input, struct sink sink, struct error *err);

/* The OA reports of such a file or of an .rv file, after a first pass over them. */
struct oa_recording {
    int fd; /* A file in IGT's format: the input, or a scratch copy. */
    uint64_t size;
    struct oa_device device;
    struct oa_survey survey;
    struct oa_set set; /* The raw counters, if the recording's own set is not to be had. */
    struct oa_program program;
};

/* The input must not have been read yet. Problems that are not fatal go to its warnings. Close the
 * recording even after a failure. */
int oa_recording_open(struct oa_recording *recording, struct input *input, struct error *err);
void oa_recording_close(struct oa_recording *recording);
