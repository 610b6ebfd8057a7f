/* What the print.c of a finding has to work with, and what it provides. A printer only formats its
 * finding's value: the build lets it include neither an analysis nor the input. */
#pragma once

#include <inttypes.h>

#include "analysis/rows.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "event/info.h"
#include "export/json_parts.h"
#include "report/stack_text.h"

#define SCREEN_WIDTH 100

/* What a report is about. */
struct subject {
    const struct catalog *catalog; /* It has the names behind the ids in a finding. */
    const struct recording_info *info;
    struct range range;
};

/* One section of a report. It needs a function for each form in which sections.def gives it a
 * place. Text starts with an empty line, and JSON adds fields to the report's object. */
struct printer {
    void (*text)(const void *value, const struct subject *about, FILE *out);
    void (*json)(const void *value, const struct subject *about, struct json *json);
    void (*brief)(const void *value, const struct subject *about, FILE *out);
};

/* Prints a duration, right-aligned in a column of 10. */
void print_time(FILE *out, uint64_t ns);

/* Prints a cost in the same way, and then its share of `whole` in a column of 8. */
void print_cost(FILE *out, bool is_timed, uint64_t cost, uint64_t whole);

double percent(uint64_t part, uint64_t whole);

/* A time as its distance from the start of the recording: "+1.25 s". */
struct formatted format_offset(const struct subject *about, uint64_t time_ns);

/* The heading of a section, in bold on a terminal. The first prints a whole line. The others go
 * around one that is made in parts, and the last ends the line. */
void print_header(FILE *out, const char *format, ...) __attribute__((format(printf, 2, 3)));
void begin_header(FILE *out);
void end_header(FILE *out);

/* Prints the prefix and then a name, made safe and cut to the width, and ends the line. */
void print_line(FILE *out, const char *prefix, const char *name, size_t width);

/* Prints text, made safe, from the column `indent` on, over as many lines as it needs. */
void print_folded(FILE *out, const char *text, int indent);

/* The caller frees it. */
char *arg_as_text(const struct arg *arg);

/* If a table has more than `shown` rows, prints a line that says how many are left out. */
void print_more(FILE *out, int indent, size_t count, size_t shown);

/* How many rows to show, where a line for one that is left out would save no room. */
static inline size_t rows_shown(size_t count, size_t limit)
{
    return count > limit + 1 ? limit : count;
}

/* Prints "name (tid)", and returns the columns used. */
size_t print_waker(FILE *out, struct waker waker);

/* Writes the fields of json_stack(), and "place": the stack as text that fits on one line. */
void json_place(struct json *json, const struct catalog *catalog, uint32_t stack);

/* Writes the list, unless it is empty. */
void json_wakers(struct json *json, const char *key, const struct wakers *wakers);

/* Writes "samples", "weight" and "sampled_ns". */
void json_sampled(struct json *json, const struct amount *amount);

/* Writes "call_tree". */
void json_call_tree(struct json *json, const struct catalog *catalog, const struct call_tree *tree,
                    bool is_timed);
