/* Loads the programs that watch the scheduler from inside the kernel. For the threads that are
 * added to them, and for no others, they send:
 *
 *   - who woke a thread, be it another thread, an interrupt or a timer;
 *   - its stack each time that it leaves a CPU, unless it does that too often;
 *   - at the end of a long wait: its system call, who had the CPU, and any missing stack;
 *   - its stack when a signal is about to kill it;
 *   - if asked, its switches and the samples of its clock, for less than perf takes for them.
 *
 * records.h has the layouts. The records go through perf events of the type BPF_OUTPUT, so they are
 * on the recording's clock, and are merged with the samples. Only descriptors keep the programs
 * loaded, so they go with the recorder however it ends. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "source/ebpf/records.h"

struct ebpf_programs;
struct python_layout;

enum ebpf_output {
    EBPF_NOTICES,   /* Raw data alone. */
    EBPF_STACKS,    /* Raw data and a stack. */
    EBPF_DOORBELLS, /* Is never read, but must ask for a wake-up at every record. */
    EBPF_SAMPLES,   /* Raw data and whatever a sample is to have. */
    EBPF_OUTPUT_COUNT
};

/* Fills in the kernel's half of `setup`. Returns NULL if this build or this kernel cannot do it, or
 * if it is not permitted. It takes Linux 5.17 with BTF, and CAP_BPF with CAP_PERFMON. */
struct ebpf_programs *ebpf_programs_load(struct ebpf_setup *setup, struct error *why);

/* The CPU must be below `logged_cpus`. The log lasts as long as the programs. */
struct ebpf_switch_log *ebpf_switch_log(const struct ebpf_programs *programs, int cpu);

/* A descriptor that is readable from when the alarm has gone off until that is cleared. It goes off
 * if it is set in a log, and each time that a quarter of a log has been filled. */
int ebpf_alarm_fd(const struct ebpf_programs *programs);
void ebpf_alarm_clear(struct ebpf_programs *programs);

/* A new descriptor of the program that kernel_symbols_ask() runs, or -1. It outlasts the others. */
int ebpf_open_kernel_namer(const struct ebpf_programs *programs);

/* Sends an event's samples to EBPF_SAMPLES, and those of the events that are inherited from it.
 * Returns -1 with errno set on failure. */
int ebpf_pass_samples_on(const struct ebpf_programs *programs, int event_fd);

void ebpf_set_controls(const struct ebpf_programs *programs, const struct ebpf_controls *controls);

/* Keeps an event open after its descriptor is closed, in a slot below EBPF_MOST_THREADS, until it
 * is dropped. It must not be one that is inherited. Returns -1 with errno set on failure. */
int ebpf_keep_event(const struct ebpf_programs *programs, uint32_t slot, int event_fd);
void ebpf_drop_event(const struct ebpf_programs *programs, uint32_t slot);

/* From then on a logged switch that has this stack gives only its id; or with NULL, it does not. */
void ebpf_set_known_stack(const struct ebpf_programs *programs, const struct ebpf_stack_key *key,
                          const struct ebpf_known_stack *stack);

/* Each of these does nothing with NULL. */
void ebpf_programs_free(struct ebpf_programs *programs);

/* `event_fd` is an event on that whole CPU, which the caller keeps open. `index` is the CPU's
 * number; for EBPF_STACKS it is that times EBPF_STACK_SIZES, plus how often the size is halved. */
void ebpf_set_output(struct ebpf_programs *programs, enum ebpf_output output, int index,
                     int event_fd);

/* Adding a thread twice does no harm. False if there is no room for it. */
bool ebpf_add_thread(struct ebpf_programs *programs, pid_t tid);
void ebpf_remove_thread(struct ebpf_programs *programs, pid_t tid);

/* From then on, the process's stacks come with their Python frames; or with NULL, they do not. */
void ebpf_set_python(struct ebpf_programs *programs, pid_t pid, const struct python_layout *layout);
