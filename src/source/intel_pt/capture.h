/* Intel PT traces with all that decoding them takes. A collector fills one in, and so does each
 * input. All zeros is an empty one. Nothing here needs libipt. */
#pragma once

#include "code/module.h"
#include "event/clock_map.h"
#include "event/event.h"

/* Bits of the PMU's config, as the kernel's format/ folder places them. */
#define PT_CONFIG_TSC (UINT64_C(1) << 10)
#define PT_CONFIG_NORETCOMP (UINT64_C(1) << 11)
#define PT_CONFIG_MTC_PERIOD(config) ((config) >> 14 & 0xf)

/* A trace has only these bits of the TSC, which last 278 days at 3 GHz. Every TSC in a capture is
 * cut likewise. */
#define PT_TSC_MASK ((UINT64_C(1) << 56) - 1)

struct pt_hardware {
    uint32_t family, model, stepping; /* Of an Intel CPU; family 0 for any other. */
    uint64_t config;                  /* perf_event_attr.config */
    uint32_t tsc_ratio_numerator, tsc_ratio_denominator; /* tsc_art_ratio; or 0. */
    uint32_t max_nonturbo_ratio;                         /* Or 0. */
};

/* From the TSC to perf's own clock, as perf_event_mmap_page has it. With `mult` 0, there is none.
 */
struct tsc_conversion {
    uint32_t mult, shift;
    uint64_t zero;
};

uint64_t tsc_to_perf_ns(struct tsc_conversion conversion, uint64_t tsc);

/* One ring's contents, oldest byte first. It may begin in the middle of a packet. */
struct pt_trace {
    pid_t pid, tid; /* Of a thread's trace. */
    uint32_t cpu;   /* Of a core's. */
    bool
        follows_loss; /* Bytes are missing between it and its thread's or core's trace before it. */
    uint64_t end_ns;  /* When it stopped; or 0. It places a trace that has no timestamps. */
    const uint8_t *bytes; /* Not the capture's to free. */
    size_t size;
};

/* From this moment the core runs that thread; with tid 0, none that is of interest. Give one for
 * each switch in and each switch out, and one for whoever was running at the start. */
struct pt_switch {
    uint64_t perf_ns; /* On the clock that the conversion leads to. */
    uint32_t cpu;
    pid_t pid, tid;
};

struct pt_code {
    uint64_t address; /* As the binary's symbols count. */
    size_t size;
    uint8_t *bytes; /* The binary's to free. */
};

/* A file of code, the vdso, the kernel, or a stretch of generated code. */
struct pt_binary {
    struct module *module; /* Retained. It gives the path, the build id and the symbols. */
    VEC(struct pt_code) code;
    bool is_loaded; /* If not, the code is that of the module's file, and is read when needed. */
};

#define PT_EVERY_PROCESS (-1) /* The pid of the kernel's mappings. */

/* From `time_ns` on, it replaces what it overlaps. List a process's whole space, even if it was
 * inherited. */
struct pt_mapping {
    pid_t pid;
    uint64_t time_ns; /* 0 if it was there from the start. */
    uint64_t start, end;
    uint64_t bias;   /* An address in the process, less the address in the binary. */
    uint32_t binary; /* An index. */
};

/* Times called time_ns or end_ns are on the recording's clock. */
struct pt_capture {
    struct pt_hardware hardware;
    struct tsc_conversion conversion; /* Needed per core. */
    struct clock_map clock; /* TSC to the recording's clock. With no pairs, that clock is perf's. */
    struct range span;      /* What the traces lie within. The end may be 0 if it is not known. */
    bool is_per_core;
    VEC(struct pt_trace) traces;    /* Those of one thread or core are in time order. */
    VEC(struct pt_switch) switches; /* Those of one core are in time order. */
    VEC(struct pt_mapping) mappings;
    VEC(struct pt_binary) binaries;
};

#define PT_MAX_BINARIES 16384

/* Adds what one of perf's switch records says. If the core's first is a switch out, that thread was
 * running from the start. */
void pt_capture_switch(struct pt_capture *capture, struct pt_switch change, bool is_out,
                       bool is_first);

/* The index of the module's binary, which is added if it is new. */
uint32_t pt_capture_binary(struct pt_capture *capture, struct module *module);

/* For code that is in no file, such as the kernel's or a JIT's. The bytes are copied. */
void pt_binary_add_code(struct pt_binary *binary, uint64_t address, const void *bytes, size_t size);

/* Reads the code of the module's file, unless the binary has its code already. */
void pt_binary_load(struct pt_binary *binary);

/* Leaves an empty one. */
void pt_capture_free(struct pt_capture *capture);
