/* Decodes an input's raw blocks, each with its format's decoder, and feeds their events to a merge.
 * A block is unpacked only when the one before it in its stream is used up. */
#pragma once

#include "event/merge.h"
#include "event/raw.h"
#include "input/input.h"

struct raw_streams;

/* Ties in the merge go to feeds of a rank below this. */
#define RAW_STREAM_RANK (UINT64_C(1) << 62)

struct raw_streams *raw_streams_new(struct input *input, struct merge *merge);

/* The merge must be empty by then. */
void raw_streams_free(struct raw_streams *streams);

/* Each takes a record's payload. One of a format that is not known gives a warning. */
void raw_streams_define(struct raw_streams *streams, struct cursor payload);
void raw_streams_add(struct raw_streams *streams, struct cursor payload);

/* What the blocks that wait or are being decoded take. */
size_t raw_streams_memory(const struct raw_streams *streams);

/* Whether any record was malformed. */
bool raw_streams_are_damaged(const struct raw_streams *streams);

/* A host for decoders that passes their warnings to the input. */
struct raw_host raw_host_for(struct input *input);
