/* The raw format that holds Intel PT as the hardware wrote it.
 *
 * Numbers are varints, and texts end with a NUL. Each block and definition begins with a pt_part,
 * and others are skipped. Stream 0 has a snapshot's traces, in parts, and then a CAPTURE.
 *
 *   TRACE    A block: the trace's number, the part's offset in it, pid, tid, CPU, pt_trace_flags,
 *            when it stopped, and sized bytes.
 *   CAPTURE  A block that describes the traces, as below.
 *   CODE     A definition with any number of: address, sized bytes.
 *   SYMBOLS  The same of: address, size, mangled name. Sorted, with the best alias last.
 *   BOUNDS   The same of a function's address and size. Sorted.
 *
 * A CAPTURE has pt_capture_flags; the CPU's family, model and stepping; the PMU's config; the two
 * terms of tsc_art_ratio; max_nonturbo_ratio; perf's time_mult, time_shift and time_zero; and the
 * TSC's nominal rate. Four lists follow, each after its count:
 *
 *   Clock pairs  The TSC's low 56 bits, and the time. With none, the recording's clock is perf's.
 *   Switches     Time on perf's clock (0: from the start), CPU, pid, tid (0: no traced thread).
 *   Binaries     pt_binary_flags, the first key of its definitions and how many, path, build id.
 *                One that the traces never enter has no definitions.
 *   Mappings     pid (2^32 - 1: every process), from when, start, end, what to add to an address in
 *                the binary, and the binary's index.
 *
 * A reader takes up to 4 GiB of trace, 2 GiB of definitions and 16,384 binaries. */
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
