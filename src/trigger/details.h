/* What tells one span from the others of its trigger: its labels, and its process's title.
 *
 * Strings and titles are read from the target after the span has begun, when it may already be
 * over. So they count only once the span is known to have outlasted the read. */
#pragma once

#include "event/trigger.h"

#define MAX_LABEL_SIZE 1024

/* A label as a source has it at the span's start. */
struct span_label {
    struct arg arg;
    bool is_address; /* Its value is the address of a string in the target, which is the label. */
};

/* Reads from the live target. Each text is for the caller to free, or NULL. */
struct target_reader {
    char *(*string_at)(void *context, pid_t tid, uint64_t address);
    char *(*title)(void *context, pid_t pid);
    uint64_t (*now_ns)(void *context);
    void *context;
};

struct span_details {
    struct span_label labels[MAX_LABELS]; /* It owns their names and texts. */
    uint32_t count;
    char *title;
    uint64_t read_ns; /* When the target had been read; 0 until then. */
};

/* Copies the label, unless there are MAX_LABELS already. */
void details_add(struct span_details *details, struct span_label label);
void details_free(struct span_details *details);

bool details_have_addresses(const struct span_details *details);
void details_read(struct span_details *details, const struct target_reader *reader, pid_t pid,
                  pid_t tid);

/* Gives up to MAX_LABELS + 1 arguments for a span that was open at `open_ns`. Returns how many. */
uint32_t details_to_args(const struct span_details *details, uint64_t open_ns, struct arg *args);
