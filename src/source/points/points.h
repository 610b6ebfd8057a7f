/* The options that go with triggers on points, and the reading of what they ask for. As a source it
 * sends no events: it lets triggers read strings and titles from the target. */
#pragma once

#include "source/source.h"
#include "trigger/points/usdt.h"

/* --label NAME=argN, or NAME=str(argN). */
struct label_spec {
    char name[MAX_LABEL_NAME_SIZE + 1];
    unsigned argument;
    bool is_string;
};

struct point_options {
    struct option_texts label_texts;
    bool enables_probes;

    struct label_spec labels[MAX_LABELS];
    size_t label_count;
};

extern const struct source_type points_source_type;

/* An argument's value at a hit. If it is in memory that the hit did not copy, the label says where
 * to read it. False if it cannot be known. */
bool operand_to_label(struct operand operand, const struct regs *regs,
                      const struct stack_copy *copy, struct span_label *label);

/* Cuts a process's command line down to the title that the process has given itself, in place.
 * False if it has none. */
bool title_from_command_line(char *words, size_t size);
