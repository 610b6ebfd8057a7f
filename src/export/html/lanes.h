/* A recording's timeline, held in memory in the form that the page draws: lanes of items. */
#pragma once

#include "base/table.h"
#include "input/input.h"

/* page/src/data/recording.ts has the same list. */
enum lane_kind { LANE_STATES, LANE_SAMPLES, LANE_SLICES, LANE_COUNTER, LANE_LOSS, LANE_KIND_END };

enum item_flag { ITEM_OPEN_START = 1, ITEM_OPEN_END = 2, ITEM_MERGED = 4 };

/* Deeper slices are left out, and counted. */
#define MAX_SLICE_DEPTH 1024

/* Past this many different sets of arguments, slices go without theirs, and are counted. */
#define MAX_DETAILS 200000

struct item {
    uint64_t start_ns, end_ns; /* A sample starts where the CPU time that it stands for does. */
    uint64_t ns;               /* The time that it accounts for. */
    union {
        uint64_t weight; /* Of a sample, or the count of a loss. */
        double value;    /* Of a counter. */
    };
    uint32_t what;   /* The stack of a state or sample, or else the id of a label. */
    uint32_t detail; /* An id in `details`, or zero. */
    uint32_t count;  /* How many were merged into it. */
    uint16_t depth;
    uint8_t type; /* A thread_state or a slice_kind. */
    uint8_t flags;
};

NAMED_VEC(items, struct item);

/* Its items are in order of their ends. */
struct lane {
    enum lane_kind kind;
    uint32_t thread, track; /* Ids in the catalog, or zero. */
    const char *event;      /* Of samples. */
    struct items items;
};

/* The name of a frame, slice or loss. */
struct label {
    const char *name;
    uint32_t module, line; /* Ids in the catalog, or zero. */
};

/* Near a spike and away from it, detail is limited separately. */
enum region { REGION_AWAY, REGION_NEAR, REGION_END };

struct detail_level {
    size_t count, thin_at;
    uint64_t grain_ns; /* Items inside one such stretch of time are merged. Zero if none are. */
};

struct lanes {
    TABLE_OF(struct lane);
    struct range range;
    struct intern labels;  /* Of struct label. */
    struct intern details; /* JSON objects. */
    uint64_t too_deep, without_args;

    /* The caller sets these two. */
    struct range_list near;
    unsigned share; /* The limits are divided by it, when the page holds several recordings. */

    struct detail_level levels[LANE_KIND_END][REGION_END];
};

/* Reads the range into the lanes. Memory is bounded, as export/html/thinning.h says. */
int lanes_read(struct lanes *lanes, struct input *input, struct range range, struct error *err);
void lanes_free(struct lanes *lanes);

static inline uint32_t lanes_label(struct lanes *lanes, struct label label)
{
    return intern_bytes(&lanes->labels, &label, sizeof label);
}
