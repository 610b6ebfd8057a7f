#include "steps.h"

#include <Zydis/Zydis.h>
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define INT3 0xcc

struct stepper {
    struct run *run;
    int memory;
    struct step next[MAX_THREADS]; /* Under way; `from` is 0 until the thread is first seen. */
};

FILE *create_in(const char *folder, const char *format, ...)
{
    char name[64], path[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(name, sizeof name, format, args);
    va_end(args);
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "w");
    if (!file)
        err(1, "%s", path);
    return file;
}

static FILE *open_proc(pid_t tid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", tid, name);
    FILE *file = fopen(path, "r");
    if (!file)
        err(1, "%s", path);
    return file;
}

static void save_maps(const struct stepper *stepper, pid_t tid, const char *folder)
{
    FILE *in = open_proc(tid, "maps"), *out = create_in(folder, "maps");
    for (char line[4400]; fgets(line, sizeof line, in);) {
        fputs(line, out);
        unsigned long start, end;
        if (!strstr(line, "[vdso]") || sscanf(line, "%lx-%lx", &start, &end) != 2)
            continue;
        char *bytes = malloc(end - start);
        FILE *vdso = create_in(folder, "vdso");
        if (pread(stepper->memory, bytes, end - start, (off_t)start) > 0)
            fwrite(bytes, 1, end - start, vdso);
        fclose(vdso);
        free(bytes);
    }
    fclose(in);
    fclose(out);
}

static bool has_handler(pid_t tid, int signal)
{
    FILE *in = open_proc(tid, "status");
    unsigned long caught = 0;
    for (char line[4096]; fgets(line, sizeof line, in);)
        sscanf(line, "SigCgt: %lx", &caught);
    fclose(in);
    return caught >> (signal - 1) & 1;
}

static struct step look_at(const struct stepper *stepper, uint64_t address, bool *is_trap)
{
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    ssize_t size = pread(stepper->memory, bytes, sizeof bytes, (off_t)address);
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    struct step step = {.from = address};
    if (size <= 0 ||
        ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, &instruction)))
        return step;
    bool is_direct = instruction.raw.imm[0].is_relative;
    step.size = instruction.length;
    *is_trap = bytes[0] == INT3;
    if (instruction.mnemonic == ZYDIS_MNEMONIC_CALL)
        step.kind = is_direct ? STEP_CALL : STEP_INDIRECT_CALL;
    else if (instruction.mnemonic == ZYDIS_MNEMONIC_JMP)
        step.kind = is_direct ? STEP_JUMP : STEP_INDIRECT_JUMP;
    else if (instruction.mnemonic == ZYDIS_MNEMONIC_RET)
        step.kind = STEP_RETURN;
    else if (instruction.mnemonic == ZYDIS_MNEMONIC_SYSCALL || *is_trap)
        step.kind = STEP_SYSTEM_CALL;
    else if (instruction.meta.category == ZYDIS_CATEGORY_COND_BR)
        step.kind = STEP_CONDITIONAL;
    return step;
}

static void add_step(struct thread *thread, struct step step)
{
    /* A signal that is waiting when a system call ends is delivered before any instruction. */
    struct step *last = thread->count ? &thread->steps[thread->count - 1] : NULL;
    if (step.kind == STEP_SIGNAL && last && last->kind == STEP_SYSTEM_CALL) {
        last->to = step.to;
        last->stack_pointer = step.stack_pointer;
        last->enters_handler = true;
        return;
    }
    /* A string instruction stops after each of its repeats. */
    if (step.kind == STEP_PLAIN && step.to == step.from)
        return;
    if (thread->count == thread->capacity) {
        thread->capacity = thread->capacity * 2 + 4096;
        thread->steps = realloc(thread->steps, thread->capacity * sizeof step);
    }
    thread->steps[thread->count++] = step;
}

static size_t index_of(struct run *run, pid_t tid)
{
    for (size_t i = 0; i < run->thread_count; i++)
        if (run->threads[i].tid == tid)
            return i;
    if (run->thread_count == MAX_THREADS)
        errx(1, "too many threads");
    run->threads[run->thread_count].tid = tid;
    return run->thread_count++;
}

/* Completes the thread's step. Returns whether its next instruction is an int3. */
static bool arrive(struct stepper *stepper, size_t index)
{
    struct thread *thread = &stepper->run->threads[index];
    struct step *next = &stepper->next[index];
    struct user_regs_struct regs;
    if (ptrace(PTRACE_GETREGS, thread->tid, NULL, &regs) < 0)
        return false;
    next->to = regs.rip;
    next->stack_pointer = regs.rsp;
    if (next->from)
        add_step(thread, *next);
    bool is_trap = false;
    *next = look_at(stepper, regs.rip, &is_trap);
    return is_trap;
}

static pid_t launch(char **command, enum extent extent)
{
    pid_t pid = fork();
    if (!pid) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execvp(command[0], command);
        err(127, "%s", command[0]);
    }
    int status;
    if (waitpid(pid, &status, 0) < 0 || !WIFSTOPPED(status))
        errx(1, "%s did not start", command[0]);
    ptrace(PTRACE_SETOPTIONS, pid, NULL, PTRACE_O_EXITKILL);
    if (extent != WHOLE_PROGRAM) {
        ptrace(PTRACE_CONT, pid, NULL, NULL);
        if (waitpid(pid, &status, 0) < 0 || !WIFSTOPPED(status) || WSTOPSIG(status) != SIGTRAP)
            errx(1, "%s ran no int3", command[0]);
    }
    ptrace(PTRACE_SETOPTIONS, pid, NULL,
           PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXIT);
    return pid;
}

void step_program(char **command, enum extent extent, const char *folder, struct run *run)
{
    pid_t pid = launch(command, extent);
    FILE *memory = open_proc(pid, "mem");
    struct stepper stepper = {.run = run, .memory = fileno(memory)};
    arrive(&stepper, index_of(run, pid));
    ptrace(PTRACE_SINGLESTEP, pid, NULL, NULL);
    int status;
    for (pid_t tid; (tid = waitpid(-1, &status, __WALL)) > 0;) {
        if (!WIFSTOPPED(status))
            continue;
        size_t index = index_of(run, tid);
        struct step *next = &stepper.next[index];
        int signal = WSTOPSIG(status), event = status >> 16;
        long passed = 0;
        if (event == PTRACE_EVENT_EXIT) {
            if (next->kind == STEP_SYSTEM_CALL)
                add_step(&run->threads[index], *next);
            save_maps(&stepper, tid, folder);
        } else if (!event && (signal == SIGTRAP || !next->from)) {
            if (arrive(&stepper, index) && extent == BETWEEN_TRAPS) {
                next->to = next->from + next->size;
                add_step(&run->threads[index], *next);
                save_maps(&stepper, tid, folder);
                ptrace(PTRACE_SETOPTIONS, pid, NULL, PTRACE_O_EXITKILL);
                kill(pid, SIGKILL);
            }
        } else if (!event) {
            passed = signal;
            if (has_handler(tid, signal))
                *next = (struct step){next->from, .kind = STEP_SIGNAL, .enters_handler = true};
        }
        ptrace(PTRACE_SINGLESTEP, tid, NULL, passed);
    }
    fclose(memory);
}
