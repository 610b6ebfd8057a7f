/* The .rv format, version 1. Later versions add records, sections and fields, and change none.
 *
 * Fixed-size numbers are little-endian, and all others are varints: unsigned LEB128. A string ends
 * with a NUL. Sized bytes follow their length. Times are nanoseconds on the recording's clock.
 *
 * A file is RV_MAGIC, a u32 version, and records. A spool is a folder with rearview.spool, which
 * its recorder locks, and files called segment-N. Each is an .rv file with no horizons that begins
 * with the info and all definitions. Reading joins them in order, and drops a torn record. */
#pragma once

#include "base/units.h"

#define RV_MAGIC "\x89RVW\r\n\x1a\n"
#define RV_MAGIC_SIZE 8
#define RV_VERSION 1

/* A record's header is five u32: the sync word, the type, the payload's size, its CRC-32, and the
 * CRC-32 of those 16 bytes. A reader skips a type that it does not know, and after damage looks for
 * the next header whose checksum holds. */
#define RV_RECORD_SYNC 0x63725652u /* "RVrc" */
#define RV_RECORD_HEADER_SIZE 20

#define RV_MAX_RECORD_SIZE (64 * MIB)
#define RV_MAX_UNPACKED_SIZE (64 * MIB)

/* "Packed" is an unpacked size and one zstd frame. */
enum rv_record {
    /* Entries: a key (string), a kind (0 for a u64, 1 for a string), and the value, sized. A later
     * value replaces an earlier one, but notes add up. event/info.c has the keys. Events before
     * start_ns only set the state of threads at that time.
     *
     * The key traced_module has kind 2, and replaces any with its path. Its value is three strings
     * (path, method, and a refusal or nothing), and then counts of functions: traced, not_chosen,
     * no_room, shares_code, unknown_jump, not_called, not_code. More may follow. */
    RV_INFO = 1,

    /* Stream, start time, length of time, and packed sections. It refers to nothing outside it. */
    RV_CHUNK = 2,

    RV_HORIZON = 3, /* A u64 time. No later chunk or block has an event before it. */
    RV_END = 4,     /* Empty. Without one, the file was cut off. Info may still follow it. */

    /* A fast source's own bytes (event/raw.h): format (string), stream, flags, start time, length
     * of time, and the bytes, packed. A stream's blocks are in order, and are merged with the
     * chunks by time. Each unpacks to at most 32 MiB, and a format has at most 65,536 streams at
     * once. A reader warns of a format that it does not know. */
    RV_RAW_BLOCK = 5,

    /* Format (string), key, and bytes, packed. It comes before the blocks that need it, and
     * replaces an earlier one of its key. */
    RV_RAW_DEFINITION = 6,
};

#define RV_BLOCK_IS_LAST 1u

/* Each stream's events are in time order, in chunks of its own. A reader merges them by time. */
enum rv_stream {
    /* Its chunks leave no gaps. Each opens with every live thread's name and state. */
    RV_STREAM_THREADS = 0,
    RV_STREAM_MARKS = 1, /* Markers and triggers, which become known late. Chunks may overlap. */
    RV_STREAM_COUNT
};

/* A section is a tag and sized bytes, and repeats the item given here to its end. One that is
 * missing is empty, and an unknown one is skipped. */
enum rv_section {
    RV_STRINGS = 1, /* A string. They count from 1, and 0 is none. */
    RV_MODULES = 2, /* Path, build id in hex, and RV_MODULE_ flags. They count from 0. */

    /* A string for each function, of at most 4,096 bytes. An empty one means module+0xSTART. */
    RV_FUNCTION_NAMES = 3,

    /* Module, start, a count of frames, and each frame's address. Each start and address is a step,
     * modulo 2^64, from the one before; the first of a module is from 0. Addresses are those of the
     * module's ELF file, and a caller's lies inside its call instruction. */
    RV_FUNCTIONS = 4,

    RV_NODE_PARENTS = 5, /* The stack above each node, or 0 for the stack just before it. */
    RV_NODE_FRAMES = 6,  /* Each node's frame, counting from 0 through RV_FUNCTIONS. */
    RV_TIMES = 7,        /* Each event's step from the one before, or from the chunk's start. */

    /* For each event: 2n is stack n, and 2n - 1 is the stack n past the highest so far. */
    RV_STACKS = 8,

    RV_ROWS = 9,  /* An event's type, then sized bytes: a mask, and the fields that it has. */
    RV_ARGS = 10, /* Name (a string's number), enum rv_arg_kind, and value. */

    /* The rest are left out when they are empty. */
    RV_ARG_TEXTS = 11, /* A string. They count from 0. */
    RV_JUMPS = 12,     /* From and to: each one more than a frame's number, or 0 for unknown. */
    RV_BRANCHES = 13,  /* A jump's number and flags, then cycles and counters if those say so. */

    /* For each function of a module with RV_MODULE_PLACES: twice its enum place_kind, plus 1 if it
     * is inlined; its file (a string's number); and its line. Its address means nothing. */
    RV_PLACES = 14,
    RV_SECTION_END
};

/* The optional fields of an event's row, by their bit in its mask. One that is absent is 0, and
 * unknown bits are ignored. Names, kind, cgroup, object and evidence are strings' numbers. The
 * numbers of types and states are those of event/event.h.
 *
 * Any row may have a tid, a pid, a CPU, flags and a stack. The rest go by its type:
 *
 *   THREAD         name, process name
 *   STATE          state. With RV_FLAG_OPEN_START, the state that it is in already changes nothing
 *   WAIT_STACK     nothing more
 *   SAMPLE         name (of the event), value (weight), duration (CPU time), kind, arguments,
 *                  cgroup, branches
 *   LOSS           name (reason), value (count)
 *   MARK           value (number), name, and the argument RV_ARG_UNIX_TIME
 *   TRIGGER        name, kind, value (which trigger), lead (how much earlier its cause began),
 *                  arguments, goroutine (bit 63: its id was not read)
 *   TRIGGER_END    value (which trigger), goroutine
 *   WAKE, BLOCKER  value, name and other pid (the other thread's tid, name and pid), evidence
 *                  ("wake" if absent), lead (how much earlier it happened)
 *   WAIT_OBJECT    kind (what is waited on), name (the system call), object, value (the timeout)
 *   DELAY          kind, lead (how far back), duration (how much of that), object; and who had the
 *                  CPU, as for WAKE
 *   STINT          value (which trigger), goroutine, lead, state (1 on this thread, 2 in the run
 *                  queue, 3 parked at the stack)
 *
 * A stack has at most 8,192 frames, and an event 64 arguments and 1,024 branches. */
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

#define RV_FLAG_OPEN_START 1u /* It began earlier. */
#define RV_FLAG_OPEN_END 2u   /* It ends later. */
#define RV_FLAG_TOO_DEEP 4u   /* Its stack is cut because the copy was too small. */
#define RV_MODULE_KERNEL 1u
#define RV_MODULE_PLACES 2u   /* Each of its functions has an item in RV_PLACES. */
#define RV_MODULE_PLUMBING 4u /* It is an interpreter or a virtual machine. */

#define RV_KIND_GUEST "guest"      /* The kind of a sample that was taken in a virtual machine. */
#define RV_ARG_UNIX_TIME "unix_ns" /* A marker's one argument. */

/* A signed value is zigzag-coded, and a text is its number in RV_ARG_TEXTS. */
enum rv_arg_kind { RV_ARG_UNSIGNED = 0, RV_ARG_SIGNED = 1, RV_ARG_TEXT = 2 };

/* A branch begins with the index of its jump, above these flags. */
#define RV_BRANCH_MISPREDICTED 1u
#define RV_BRANCH_HAS_CYCLES 2u
#define RV_BRANCH_HAS_COUNTERS 4u
#define RV_BRANCH_FLAG_BITS 3

/* A chunk's stacks are numbered: these three, then its nodes. */
enum { RV_STACK_NONE, RV_STACK_ROOT, RV_STACK_CUT, RV_FIRST_NODE };
