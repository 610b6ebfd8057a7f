/* Takes the place of programs.c in a build without the feature `ebpf`. */
#include "source/ebpf/programs.h"

#include <stddef.h>

struct ebpf_programs *ebpf_programs_load(struct ebpf_setup *setup, struct error *why)
{
    (void)setup;
    error_fill(why, false, "this rearview was built without eBPF");
    return NULL;
}

struct ebpf_switch_log *ebpf_switch_log(const struct ebpf_programs *programs, int cpu)
{
    (void)programs, (void)cpu;
    return NULL;
}

int ebpf_alarm_fd(const struct ebpf_programs *programs)
{
    (void)programs;
    return -1;
}

void ebpf_alarm_clear(struct ebpf_programs *programs)
{
    (void)programs;
}

int ebpf_open_kernel_namer(const struct ebpf_programs *programs)
{
    (void)programs;
    return -1;
}

int ebpf_pass_samples_on(const struct ebpf_programs *programs, int event_fd)
{
    (void)programs, (void)event_fd;
    return -1;
}

void ebpf_set_controls(const struct ebpf_programs *programs, const struct ebpf_controls *controls)
{
    (void)programs, (void)controls;
}

int ebpf_keep_event(const struct ebpf_programs *programs, uint32_t slot, int event_fd)
{
    (void)programs, (void)slot, (void)event_fd;
    return -1;
}

void ebpf_drop_event(const struct ebpf_programs *programs, uint32_t slot)
{
    (void)programs, (void)slot;
}

void ebpf_set_known_stack(const struct ebpf_programs *programs, const struct ebpf_stack_key *key,
                          const struct ebpf_known_stack *stack)
{
    (void)programs, (void)key, (void)stack;
}

void ebpf_programs_free(struct ebpf_programs *programs)
{
    (void)programs;
}

void ebpf_set_output(struct ebpf_programs *programs, enum ebpf_output output, int index,
                     int event_fd)
{
    (void)programs, (void)output, (void)index, (void)event_fd;
}

bool ebpf_add_thread(struct ebpf_programs *programs, pid_t tid)
{
    (void)programs, (void)tid;
    return true;
}

void ebpf_remove_thread(struct ebpf_programs *programs, pid_t tid)
{
    (void)programs, (void)tid;
}

void ebpf_set_python(struct ebpf_programs *programs, pid_t pid, const struct python_layout *layout)
{
    (void)programs, (void)pid, (void)layout;
}
