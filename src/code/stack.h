/* The one path from what was captured of a thread to its frames: the kernel's callchain, then the
 * native unwinder, then the process's runtimes. The frames get their names later, from their
 * modules, when the store seals a chunk. */
#pragma once

#include "code/process/process_code.h"
#include "code/runtimes/write_watches.h"
#include "code/unwind/unwind.h"

/* What was captured of a thread at one instant. Only `arch` and `tid` are required. */
struct stack_capture {
    const struct arch *arch;
    pid_t tid;
    uint64_t time_ns; /* On the recording's clock; 0 if it is not known. */
    bool is_blocked;  /* The thread is still where the capture shows it. */

    /* The user registers, of which sp and pc are enough, and the top of the user stack. Give both
     * or neither. */
    const struct regs *regs;
    const struct stack_copy *copy;
    bool is_copy_short;       /* It ends at a page that could not be read, and not at its limit. */
    bool may_lack_user_stack; /* It is inside exec, late in exit, or a kernel thread. */

    /* What eBPF or the timer's library read of a runtime's own frames at that instant. */
    struct cursor runtime_frames;

    /* The rest comes only from perf. */
    struct cursor callchain; /* 64-bit addresses, and PERF_CONTEXT_* markers between them. */
    const uint64_t *ip;      /* The only frame, if nothing else gives any. */
    uint64_t context;        /* The PERF_CONTEXT_* of `ip`, and of the chain up to a marker. */
    struct module *kernel;
    struct write_watches *watches; /* With which a runtime can prove that its late reads hold. */
};

/* The result points into `frames`, whose contents it replaces. Several threads may call this at
 * once, as long as `code` does not change meanwhile. */
struct raw_stack stack_walk(const struct process_code *code, const struct stack_capture *capture,
                            struct frame_list *frames);
