/* Plays a file's records, in time order, through the decoder that live recording uses. */
#pragma once

#include "input/perf_data/header.h"
#include "source/perf/decode/record.h"

struct replay;

struct replay *replay_new(struct header *header, struct sink out);

/* The files that its processes have mapped. */
struct binaries *replay_binaries(const struct replay *replay);

/* Adds the input's warnings and notes, and frees it. */
void replay_finish(struct replay *replay, uint64_t end_ns);

/* The record's time must be set, and never go back. A synthesized record is one that perf wrote
 * itself, to say what existed before the start or what the totals were at the end. */
void replay_record(struct replay *replay, struct perf_record *record,
                   const struct sampled_event *event, bool is_synthesized);
