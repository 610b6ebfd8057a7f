/* Writes the calling thread's events to its ring: see source/calls/layout.h.
 *
 * It runs between two instructions of the program, so it changes no errno, takes no lock once the
 * thread has a ring, and on x86-64 touches no vector register. A signal handler may enter it again
 * at any point. */
#pragma once

/* For hooks.S. */
#define WRITER_HEADER 0
#define WRITER_EVENTS 8
#define WRITER_EVENTS_MASK 16
#define WRITER_SHADOW 24
#define WRITER_SHADOW_MASK 32
#define RING_HEAD 64
#define RING_LIMIT 80

#ifndef __ASSEMBLER__

#include <stdbool.h>

#include "source/calls/layout.h"
#include "source/inprocess/layout.h"

#define PER_THREAD __thread __attribute__((tls_model("initial-exec")))

/* Call it before any code is patched, while there is one thread. False if there is no recorder. */
bool writer_open(void);

/* The descriptor is that of source/calls/ring_budget.h, and stays the caller's. */
void writer_configure(const struct plan_settings *given, int budget_fd);

/* Whether an entry or an exit needs only what hooks.S does itself. */
bool writer_is_plain(void);

/* `what` comes from call_what(), and `sp` is the address of the call's return address. */
void writer_note(uint32_t what, uint64_t sp);

/* Calls made between these two are the tracer's own, and are not recorded. They nest. */
void writer_pause(void);
void writer_resume(void);

/* Cuts the thread's open calls short. Its next event takes a new ring. */
void writer_end_ring(void);

void writer_set_signal_stack(uint64_t start, uint64_t size);

#endif
