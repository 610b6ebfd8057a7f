/* Single-steps a real program, and writes the Intel PT that hardware would have.
 *
 * pt_step [OPTIONS] FOLDER PROGRAM [ARGUMENT...]
 *   --from-trap          start at the program's first int3
 *   --fill BYTES         repeat what lies between its first two, until the trace is this large;
 *                        no branches are listed
 *   --timing MODE        off, tsc (the default), mtc or cyc
 *   --start-tsc TSC
 *   --sync-period BYTES  2048 by default
 *   --plain-returns      no return compression
 *   --defer-targets      an indirect branch's packet may follow those of later conditionals
 *   --cores COUNT        one trace for each core, among which the threads move
 *   --turn STEPS         how long a thread runs before it is switched out; 1000 by default
 *   --overflow-at STEP   lose 300 steps of the main thread there
 *
 * FOLDER gets:
 *   thread-TID.pt or core-N.pt
 *   branches     TID TSC KIND FROM TO STACK_POINTER, for each branch that was taken
 *   switches     TSC CORE TID in|out
 *   threads      TID INSTRUCTIONS, the main thread first
 *   maps, vdso   as they were at the end */
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "encoder.h"

#define TSC_PER_STEP 8
#define TSC_PER_SYSTEM_CALL 1000
#define TSC_PER_SWITCH 4000
#define OVERFLOW_STEPS 300

struct machine {
    enum extent extent;
    struct encoder model;
    uint64_t fill, cores, turn, overflow_at;

    uint64_t tsc;
    struct encoder encoders[MAX_THREADS];
    uint64_t done[MAX_THREADS], instructions[MAX_THREADS];
    FILE *branches, *switches;
};

static enum timing timing_named(const char *name)
{
    static const char *const names[] = {"off", "tsc", "mtc", "cyc"};
    for (enum timing timing = TIMING_OFF; timing <= TIMING_CYC; timing++)
        if (strcmp(names[timing], name) == 0)
            return timing;
    errx(2, "no such timing: %s", name);
}

static void parse_options(struct machine *machine, int argc, char **argv)
{
    static const struct option options[] = {
        {"from-trap", 0, NULL, 'b'},
        {"fill", 1, NULL, 'f'},
        {"timing", 1, NULL, 't'},
        {"start-tsc", 1, NULL, 's'},
        {"sync-period", 1, NULL, 'p'},
        {"cores", 1, NULL, 'c'},
        {"plain-returns", 0, NULL, 'r'},
        {"turn", 1, NULL, 'q'},
        {"overflow-at", 1, NULL, 'o'},
        {"defer-targets", 0, NULL, 'd'},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, "+", options, NULL)) > 0;) {
        uint64_t number = optarg ? strtoull(optarg, NULL, 0) : 0;
        switch (option) {
        case 'b':
            machine->extent = FROM_TRAP;
            break;
        case 'f':
            machine->fill = number;
            break;
        case 't':
            machine->model.timing = timing_named(optarg);
            break;
        case 's':
            machine->tsc = number;
            break;
        case 'p':
            machine->model.sync_period = number;
            break;
        case 'c':
            machine->cores = number;
            break;
        case 'r':
            machine->model.compresses_returns = false;
            break;
        case 'd':
            machine->model.defers_targets = true;
            break;
        case 'q':
            machine->turn = number;
            break;
        case 'o':
            machine->overflow_at = number;
            break;
        default:
            exit(2);
        }
    }
    if (machine->fill)
        machine->extent = BETWEEN_TRAPS;
    if (argc - optind < 2 || machine->cores > MAX_THREADS || !machine->turn)
        errx(2, "usage: pt_step [OPTIONS] FOLDER PROGRAM [ARGUMENT...]");
}

static void log_branch(const struct machine *machine, pid_t tid, const struct step *step)
{
    static const char *const kinds[] = {NULL,   "jump",   "jump",   "jump",  "call",
                                        "call", "return", "kernel", "signal"};
    bool is_taken = step->kind != STEP_CONDITIONAL || step->to != step->from + step->size;
    if (kinds[step->kind] && is_taken && !machine->fill)
        fprintf(machine->branches, "%d %" PRIu64 " %s %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", tid,
                machine->tsc, step->enters_handler ? "signal" : kinds[step->kind], step->from,
                step->to, step->stack_pointer);
}

static bool has_steps(const struct machine *machine, const struct thread *thread, size_t index)
{
    return machine->fill ? machine->encoders[0].size < machine->fill
                         : machine->done[index] < thread->count;
}

static void take_turn(struct machine *machine, const struct thread *thread, size_t index,
                      size_t core)
{
    struct encoder *encoder = &machine->encoders[machine->cores ? core : index];
    fprintf(machine->switches, "%" PRIu64 " %zu %d in\n", machine->tsc, core, thread->tid);
    machine->tsc += TSC_PER_SWITCH;
    /* The kernel restarts a thread's trace at each switch. A core's goes on, but with only TSC
     * packets it is of use only if it too is restarted, as it is under a cgroup filter. LLDB gives
     * it to threads only at sync points. */
    if (!encoder->size || (machine->cores && encoder->timing < TIMING_MTC))
        encode_sync(encoder, 0, machine->tsc);
    else if (!machine->cores)
        encode_restart(encoder, machine->tsc);
    const struct step *step = NULL;
    for (uint64_t i = 0; i < machine->turn && has_steps(machine, thread, index); i++) {
        uint64_t number = machine->done[index]++, lost = number - machine->overflow_at;
        bool overflows = !index && machine->overflow_at && lost < OVERFLOW_STEPS;
        step = &thread->steps[number % thread->count];
        machine->tsc += TSC_PER_STEP;
        machine->instructions[index] += step->kind != STEP_SIGNAL;
        log_branch(machine, thread->tid, step);
        if (!overflows)
            encode_step(encoder, step, machine->tsc);
        else if (lost == OVERFLOW_STEPS - 1)
            encode_overflow(encoder, step->to, machine->tsc);
        i -= overflows;
        machine->tsc += step->kind >= STEP_SYSTEM_CALL ? TSC_PER_SYSTEM_CALL : 0;
    }
    if (step)
        encode_interrupt(encoder, step->to, machine->tsc);
    machine->tsc += TSC_PER_SWITCH;
    fprintf(machine->switches, "%" PRIu64 " %zu %d out\n", machine->tsc, core, thread->tid);
    machine->tsc += TSC_PER_SWITCH;
}

static void play(struct machine *machine, const struct run *run)
{
    size_t turns = 0;
    for (bool goes_on = true; goes_on;) {
        goes_on = false;
        for (size_t i = 0; i < run->thread_count; i++) {
            if (!has_steps(machine, &run->threads[i], i))
                continue;
            /* The squares keep a thread from always meeting the same core. */
            size_t core = machine->cores ? (turns + turns * turns / 7) % machine->cores : 0;
            take_turn(machine, &run->threads[i], i, core);
            turns++;
            goes_on = true;
        }
    }
}

int main(int argc, char **argv)
{
    static struct machine machine = {
        .model = {.timing = TIMING_TSC, .compresses_returns = true, .sync_period = 2048},
        .turn = 1000,
        .tsc = 2000000000,
    };
    static struct run run;
    parse_options(&machine, argc, argv);
    const char *folder = argv[optind];
    step_program(argv + optind + 1, machine.extent, folder, &run);

    size_t trace_count = machine.cores ?: run.thread_count;
    for (size_t i = 0; i < trace_count; i++) {
        machine.encoders[i] = machine.model;
        machine.encoders[i].out = machine.cores
                                      ? create_in(folder, "core-%zu.pt", i)
                                      : create_in(folder, "thread-%d.pt", run.threads[i].tid);
    }
    machine.branches = create_in(folder, "branches");
    machine.switches = create_in(folder, "switches");
    play(&machine, &run);
    for (size_t i = 0; i < trace_count; i++)
        encode_end(&machine.encoders[i]);
    FILE *threads = create_in(folder, "threads");
    for (size_t i = 0; i < run.thread_count; i++)
        fprintf(threads, "%d %" PRIu64 "\n", run.threads[i].tid, machine.instructions[i]);
    return fflush(NULL) != 0;
}
