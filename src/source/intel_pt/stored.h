/* The numbers of the raw format, which docs/reference/formats.md specifies. They are stored in
 * files. */
#pragma once

#define PT_FORMAT "intel-pt"

/* Each block and each definition begins with one of these. */
enum pt_part {
    PT_PART_TRACE = 1,
    PT_PART_CAPTURE = 2,
    PT_PART_CODE = 3,
    PT_PART_SYMBOLS = 4,
    PT_PART_BOUNDS = 5,
};

enum pt_trace_flags { PT_TRACE_FOLLOWS_LOSS = 1 };
enum pt_capture_flags { PT_CAPTURE_PER_CORE = 1 };
enum pt_binary_flags { PT_BINARY_KERNEL = 1, PT_BINARY_GENERATED = 2 };
