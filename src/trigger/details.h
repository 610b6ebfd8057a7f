/* What tells one span from the others of its trigger: its labels, and its process's title.
 *
 * Strings and titles are read from the target after the span has begun, when it may already be
 * over. So they count only once the span is known to have outlasted the read. */
#pragma once

#include "event/trigger.h"

#define MAX_LABEL_SIZE 1024
#define MAX_LABEL_NAME_SIZE 64

/* A label as a source has it at the span's start. */
struct span_label {
    struct arg arg;

    /* If not 0, the value has yet to be read: it is that many bytes at `arg.value` in the target.
     */
    uint8_t unread_size;
    bool is_string; /* The value is the address of a string in the target, which is the label. */
};

/* The low `size` bytes of a value, extended as its kind says. */
static inline uint64_t number_of_size(uint64_t value, unsigned size, enum arg_kind kind)
{
    unsigned unused = 64 - 8 * size;
    return kind == ARG_SIGNED ? (uint64_t)((int64_t)(value << unused) >> unused)
                              : value << unused >> unused;
}

/* Reads from the live target. */
struct target_reader {
    /* Returns how many bytes it could read. */
    size_t (*memory)(void *context, pid_t tid, uint64_t address, void *bytes, size_t size);
    char *(*title)(void *context, pid_t pid); /* For the caller to free; or NULL. */
    uint64_t (*now_ns)(void *context);
    void *context;
};

struct span_details {
    struct span_label labels[MAX_LABELS]; /* It owns their names and texts. */
    bool is_read[MAX_LABELS];
    uint32_t count;
    char *title;
    uint64_t read_ns; /* When the target had been read; 0 until then. */
};

/* Copies the label, unless there are MAX_LABELS already. */
void details_add(struct span_details *details, struct span_label label);
void details_free(struct span_details *details);

bool details_need_reading(const struct span_details *details);
void details_read(struct span_details *details, const struct target_reader *reader, pid_t pid,
                  pid_t tid);

/* Gives up to MAX_LABELS + 1 arguments for a span that was open at `open_ns`. Returns how many. */
uint32_t details_to_args(const struct span_details *details, uint64_t open_ns, struct arg *args);
