/* Gathers events, turns them into lines of JSON on every core, and writes those in order. */
#pragma once

#include "base/json.h"
#include "event/event.h"

struct line_batch;

/* It may be called on several threads at once, but only within the calls below. */
typedef void line_writer(struct json *json, const struct event *event, const void *context);

struct line_batch *line_batch_new(FILE *out, line_writer *put, const void *context);

/* What the event points to must last until the batch is freed, and its line must be short. */
void line_batch_add(struct line_batch *batch, const struct event *event);

/* For any other event: writes what has gathered, and then its line. */
void line_batch_write(struct line_batch *batch, const struct event *event);

/* Writes what is left first. */
void line_batch_free(struct line_batch *batch);
