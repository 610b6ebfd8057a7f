/* The Intel PT in a perf.data file. Its pieces are gathered in a scratch file as they come, and are
 * decoded at the end, once the mappings and context switches are all known. */
#pragma once

#include "input/perf_data/binaries.h"

struct pt_traces;

#ifdef HAVE_INTEL_PT

/* From a PERF_RECORD_AUXTRACE_INFO, whole. NULL if that is of another kind of trace. */
struct pt_traces *pt_traces_new(struct header *header, struct cursor record);
void pt_traces_free(struct pt_traces *traces);

/* For a PERF_RECORD_AUXTRACE, whose payload is next in the stream. */
void pt_traces_add(struct pt_traces *traces, struct cursor record, struct stream *stream);

/* For each of the kernel's records in the order of the file, with its bytes. */
void pt_traces_note_loss(struct pt_traces *traces, const struct perf_record *record,
                         struct cursor bytes);

/* For each of them in time order, with its bytes. */
void pt_traces_note(struct pt_traces *traces, const struct perf_record *record, struct cursor bytes,
                    struct binaries *binaries);

/* Returns the time of the first event, or 0. */
uint64_t pt_traces_decode(struct pt_traces *traces, struct binaries *binaries);

/* Sends the events from before `until_ns`, and moves `now_ns` along with them. */
void pt_traces_send(struct pt_traces *traces, uint64_t until_ns, uint64_t *now_ns,
                    struct sink sink);

#else

#define pt_traces_new(header, record) NULL
#define pt_traces_free(traces) (void)0
#define pt_traces_add(traces, record, stream) (void)0
#define pt_traces_note_loss(traces, record, bytes) (void)0
#define pt_traces_note(traces, record, bytes, binaries) (void)0
#define pt_traces_decode(traces, binaries) ((void)(binaries), UINT64_C(0))
#define pt_traces_send(traces, until_ns, now_ns, sink) (void)0

#endif
