/* Names why a virtual machine exited, from the tables in kvm:kvm_exit's print format. They are the
 * recording kernel's own, so no list of Intel's, AMD's or Arm's reasons is kept here. */
#pragma once

#include "source/perf/events/tracepoint.h"

struct exit_reasons;

/* NULL if the text has no table. */
struct exit_reasons *exit_reasons_parse(const char *print_format);
void exit_reasons_free(struct exit_reasons *reasons);

/* Appends the name, or the number in hex if it has none, and a NUL. False if the data is cut. */
bool exit_reasons_write(const struct exit_reasons *reasons, const struct tracepoint *tracepoint,
                        struct cursor raw, struct buffer *texts);
