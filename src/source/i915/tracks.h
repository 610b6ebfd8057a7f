/* Turns the intervals between reports into events: a slice for each context, and a track for each
 * counter.
 *
 * Intervals vary in length, so a counter of amounts is given as a rate per second. Intervals that
 * are shorter than a step are added up before the equations are applied, which loses no counts and
 * keeps a million reports within what a viewer can load. */
#pragma once

#include "event/catalog.h"
#include "source/i915/equations.h"
#include "source/i915/walk.h"

/* The step for a recording of that length. */
uint64_t oa_tracks_step_ns(uint64_t length_ns);

struct oa_tracks;

/* All three arguments must outlive the result. */
struct oa_tracks *oa_tracks_new(struct catalog *catalog, const struct oa_device *device,
                                struct oa_program *program);
void oa_tracks_free(struct oa_tracks *tracks);

/* Starts on a sequence of records, whose `clock` comes from oa_survey(). If its first report is the
 * last of the sequence before, the open context slice continues. With `is_last`, that slice ends
 * after this sequence. The reader's buffer and the clock stay the caller's. */
void oa_tracks_feed(struct oa_tracks *tracks, struct oa_reader reader,
                    const struct clock_map *clock, uint64_t step_ns, bool is_last);

/* The next event in time order, or false when those records are used up. */
bool oa_tracks_next(struct oa_tracks *tracks, struct event *event);
