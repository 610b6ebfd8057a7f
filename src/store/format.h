/* The constants of the .rv format, which docs/reference/formats.md specifies. */
#pragma once

#include "base/units.h"

#define RV_MAGIC "\x89RVW\r\n\x1a\n"
#define RV_MAGIC_SIZE 8
#define RV_VERSION 1

#define RV_RECORD_SYNC 0x63725652u /* "RVrc" */
#define RV_RECORD_HEADER_SIZE 20

#define RV_MAX_RECORD_SIZE (64 * MIB)
#define RV_MAX_UNPACKED_SIZE (64 * MIB)

enum rv_record {
    RV_INFO = 1,
    RV_CHUNK = 2,
    RV_HORIZON = 3, /* No later chunk has an event before this time. */
    RV_END = 4,
    RV_RAW_BLOCK = 5,
    RV_RAW_DEFINITION = 6,
};

#define RV_BLOCK_IS_LAST 1u

/* Each stream's events are in time order, in chunks of its own. */
enum rv_stream {
    RV_STREAM_THREADS = 0,
    RV_STREAM_MARKS = 1, /* Markers and triggers, which become known late. */
    RV_STREAM_COUNT
};

enum rv_section {
    RV_STRINGS = 1,
    RV_MODULES = 2,
    RV_FUNCTION_NAMES = 3,
    RV_FUNCTIONS = 4,
    RV_NODE_PARENTS = 5,
    RV_NODE_FRAMES = 6,
    RV_TIMES = 7,
    RV_STACKS = 8,
    RV_ROWS = 9,
    RV_ARGS = 10,
    /* The rest are left out when they are empty. */
    RV_ARG_TEXTS = 11,
    RV_JUMPS = 12,
    RV_BRANCHES = 13,
    RV_PLACES = 14,
    RV_SECTION_END
};

/* The optional fields of an event's row, by their bit in its mask. */
enum rv_field {
    RV_FIELD_TID,
    RV_FIELD_CPU,
    RV_FIELD_STATE,
    RV_FIELD_NAME,
    RV_FIELD_VALUE,
    RV_FIELD_DURATION,
    RV_FIELD_PID,
    RV_FIELD_PROCESS_NAME,
    RV_FIELD_FLAGS,
    RV_FIELD_KIND,
    RV_FIELD_LEAD,
    RV_FIELD_ARG_COUNT,
    RV_FIELD_CGROUP,
    RV_FIELD_BRANCH_COUNT,
    RV_FIELD_OBJECT,
    RV_FIELD_OTHER_PID,
    RV_FIELD_EVIDENCE,
    RV_FIELD_GOROUTINE,
    RV_FIELD_COUNT
};

#define RV_FLAG_OPEN_START 1u
#define RV_FLAG_OPEN_END 2u
#define RV_FLAG_TOO_DEEP 4u
#define RV_MODULE_KERNEL 1u
#define RV_MODULE_PLACES 2u   /* Each of its functions has an item in RV_PLACES. */
#define RV_MODULE_PLUMBING 4u /* It is an interpreter or a virtual machine. */

#define RV_KIND_GUEST "guest"      /* The kind of a sample that was taken in a virtual machine. */
#define RV_ARG_UNIX_TIME "unix_ns" /* A marker's one argument. */

enum rv_arg_kind { RV_ARG_UNSIGNED = 0, RV_ARG_SIGNED = 1, RV_ARG_TEXT = 2 };

/* A branch begins with the index of its jump, above these flags. */
#define RV_BRANCH_MISPREDICTED 1u
#define RV_BRANCH_HAS_CYCLES 2u
#define RV_BRANCH_HAS_COUNTERS 4u
#define RV_BRANCH_FLAG_BITS 3

/* A chunk's stacks are numbered: these three, then its nodes. */
enum { RV_STACK_NONE, RV_STACK_ROOT, RV_STACK_CUT, RV_FIRST_NODE };
