/* The least that any recorder can cost a program. It has no ring, no stacks and no reader, and
 * stays until it is killed. These may be combined:
 *
 *     floor threads TID...        an ordinary user's: a 999 Hz clock on each thread
 *     floor cpus TRACEPOINT...    root's: one on each CPU, and an empty program at each tracepoint
 *     floor mappings TID...       an inherited event for each thread and CPU, which counts nothing
 */
#include <err.h>
#include <errno.h>
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static void open_clock(pid_t tid, int cpu)
{
    struct perf_event_attr clock = {.size = sizeof clock,
                                    .type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .sample_period = 1000000000 / 999,
                                    .exclude_kernel = 1};
    if (syscall(SYS_perf_event_open, &clock, tid, cpu, -1, 0) < 0)
        err(1, "perf_event_open");
}

static void attach_empty_program(const char *tracepoint)
{
    static const struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                                  {.code = BPF_JMP | BPF_EXIT}};
    static union bpf_attr load, attach;
    load.prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
    load.insns = (uintptr_t)return_zero;
    load.insn_cnt = 2;
    load.license = (uintptr_t) "Dual MIT/GPL";
    attach.raw_tracepoint.name = (uintptr_t)tracepoint;
    attach.raw_tracepoint.prog_fd = (uint32_t)syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
    if (syscall(SYS_bpf, BPF_RAW_TRACEPOINT_OPEN, &attach, sizeof attach) < 0)
        err(1, "%s", tracepoint);
}

/* Without one, perf tells of a thread's mappings only together with every other process's. */
static void open_inherited(pid_t tid, int cpu)
{
    struct perf_event_attr nothing = {.size = sizeof nothing,
                                      .type = PERF_TYPE_SOFTWARE,
                                      .config = PERF_COUNT_SW_DUMMY,
                                      .inherit = 1,
                                      .exclude_kernel = 1};
    /* A thread may have ended. */
    if (syscall(SYS_perf_event_open, &nothing, tid, cpu, -1, 0) < 0 && errno != ESRCH)
        err(1, "perf_event_open");
}

int main(int argc, char **argv)
{
    const char *kind = "";
    int cpu_count = (int)sysconf(_SC_NPROCESSORS_ONLN);
    for (char **word = argv + 1; word < argv + argc; word++) {
        if (strcmp(*word, "cpus") == 0) {
            kind = *word;
            for (int cpu = 0; cpu < cpu_count; cpu++)
                open_clock(-1, cpu);
        } else if (strcmp(*word, "threads") == 0 || strcmp(*word, "mappings") == 0) {
            kind = *word;
        } else if (strcmp(kind, "threads") == 0) {
            open_clock(atoi(*word), -1);
        } else if (strcmp(kind, "cpus") == 0) {
            attach_empty_program(*word);
        } else if (strcmp(kind, "mappings") == 0) {
            for (int cpu = 0; cpu < cpu_count; cpu++)
                open_inherited(atoi(*word), cpu);
        } else {
            errx(2, "usage: floor [threads TID...] [cpus TRACEPOINT...] [mappings TID...]");
        }
    }
    pause();
}
