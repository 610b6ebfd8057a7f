/* Stops real programs and compares our frames with those of libdw's unwinder at the same stop. */
#include "code/unwind/unwind.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "code/process/module_cache.h"
#include "event/clock.h"
#include "unit.h"

enum { STOPS = 400 };

#define STACK_SIZE MIB

static const char *frame_shapes;

struct pc_list {
    uint64_t *items;
    size_t count, capacity;
};

struct tracee {
    pid_t pid;
    Dwfl *dwfl;
    struct module_cache *modules;
    struct address_space space;
    uint8_t *stack;
};

static int no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                         const char *file, const char *link, GElf_Word crc, char **found)
{
    (void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)crc,
        (void)found;
    return -1;
}

/* Leaves it stopped at its first instruction. */
static struct tracee start(const char *const *argv)
{
    static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_linux_proc_find_elf,
                                             .find_debuginfo = no_debug_file};
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
            execv(argv[0], (char *const *)argv);
        _exit(127);
    }
    int status;
    if (waitpid(pid, &status, 0) != pid || !WIFSTOPPED(status))
        fail_msg("cannot start and trace %s", argv[0]);
    return (struct tracee){.pid = pid,
                           .dwfl = dwfl_begin(&callbacks),
                           .modules = module_cache_new(),
                           .stack = must_calloc(STACK_SIZE, 1)};
}

static void finish(struct tracee *tracee)
{
    kill(tracee->pid, SIGKILL);
    waitpid(tracee->pid, NULL, 0);
    dwfl_end(tracee->dwfl);
    address_space_clear(&tracee->space);
    module_cache_free(tracee->modules);
    free(tracee->stack);
}

/* Lets it use this much CPU time; with none given, it runs until it stops itself. */
static void run(const struct tracee *tracee, uint64_t cpu_ns)
{
    clockid_t clock;
    assert_int_equal(clock_getcpuclockid(tracee->pid, &clock), 0);
    uint64_t until_ns = clock_now_ns(clock) + cpu_ns;
    assert_int_equal(ptrace(PTRACE_CONT, tracee->pid, NULL, NULL), 0);
    if (cpu_ns) {
        do {
            usleep(200);
            assert_int_equal(waitpid(tracee->pid, NULL, WNOHANG), 0);
        } while (clock_now_ns(clock) < until_ns);
        kill(tracee->pid, SIGSTOP);
    }
    for (int status;;) {
        assert_int_equal(waitpid(tracee->pid, &status, 0), tracee->pid);
        assert_true(WIFSTOPPED(status));
        if (WSTOPSIG(status) == SIGSTOP)
            return;
        ptrace(PTRACE_CONT, tracee->pid, NULL, (long)WSTOPSIG(status));
    }
}

static struct regs read_regs(pid_t pid)
{
    struct user_regs_struct user;
    struct iovec room = {.iov_base = &user, .iov_len = sizeof user};
    assert_int_equal(ptrace(PTRACE_GETREGSET, pid, (long)NT_PRSTATUS, &room), 0);
    struct regs regs = {0};
#if defined(__x86_64__)
    const uint64_t values[] = {user.rax, user.rdx, user.rcx, user.rbx, user.rsi, user.rdi,
                               user.rbp, user.rsp, user.r8,  user.r9,  user.r10, user.r11,
                               user.r12, user.r13, user.r14, user.r15, user.rip};
#else
    uint64_t values[33] = {[31] = user.sp, [32] = user.pc};
    memcpy(values, user.regs, sizeof user.regs);
#endif
    for (unsigned reg = 0; reg < COUNT_OF(values); reg++)
        regs_set(&regs, reg, values[reg]);
    return regs;
}

static void add_mapping(void *context, const struct mapped_file *file)
{
    struct tracee *tracee = context;
    struct module *module = module_cache_get(tracee->modules, tracee->pid, file);
    address_space_map(
        &tracee->space,
        (struct mapping){.start = file->start,
                         .end = file->start + file->size,
                         .bias =
                             file->start - module_address_of(module, file->file_offset, file->size),
                         .module = module});
}

static bool our_stack(struct tracee *tracee, uint64_t known, struct pc_list *pcs)
{
    procfs_mappings(tracee->pid, add_mapping, tracee);
    struct regs regs = read_regs(tracee->pid);
    regs.known &= known;
    for (unsigned reg = 0; reg < MAX_REGS; reg++)
        regs.value[reg] *= regs_has(&regs, reg);
    struct stack_copy stack = {.address = regs.value[ARCH_NATIVE->sp], .bytes = tracee->stack};
    for (ssize_t size = 1; size > 0 && stack.size < STACK_SIZE; stack.size += (size_t)MAX(size, 0))
        size = procfs_read_memory(tracee->pid, stack.address + stack.size,
                                  tracee->stack + stack.size, STACK_SIZE - stack.size);

    struct frame_list frames = {0};
    bool complete = unwind(ARCH_NATIVE, &tracee->space, &regs, &stack, &frames);
    vec_each (frame, &frames) {
        const struct mapping *mapping = tracee->space.items;
        while (mapping->module != frame->module)
            mapping++;
        vec_push(pcs, frame->address + mapping->bias);
    }
    vec_free(&frames);
    return complete;
}

static int add_libdw_frame(Dwfl_Frame *frame, void *context)
{
    struct pc_list *pcs = context;
    Dwarf_Addr pc;
    bool is_activation;
    if (!dwfl_frame_pc(frame, &pc, &is_activation) || pcs->count == MAX_STACK_DEPTH)
        return DWARF_CB_ABORT;
    vec_push(pcs, pc - !is_activation);
    return DWARF_CB_OK;
}

static bool libdw_stack(const struct tracee *tracee, struct pc_list *pcs)
{
    dwfl_report_begin(tracee->dwfl);
    assert_int_equal(dwfl_linux_proc_report(tracee->dwfl, tracee->pid), 0);
    dwfl_report_end(tracee->dwfl, NULL, NULL);
    if (dwfl_pid(tracee->dwfl) < 0)
        assert_int_equal(dwfl_linux_proc_attach(tracee->dwfl, tracee->pid, true), 0);
    return dwfl_getthread_frames(tracee->dwfl, tracee->pid, add_libdw_frame, pcs) == 0;
}

static void print_stack(const struct tracee *tracee, const char *label, const struct pc_list *pcs)
{
    fprintf(stderr, "%s:", label);
    vec_each (pc, pcs) {
        const char *name = dwfl_module_addrname(dwfl_addrmodule(tracee->dwfl, *pc), *pc);
        fprintf(stderr, " %s@%" PRIx64, name ?: "", *pc);
    }
    fputc('\n', stderr);
}

/* `known` has a bit for each register that our unwinder is given. */
static void compare(const char *const *argv, uint64_t cpu_between_stops_ns, uint64_t known)
{
    struct tracee tracee = start(argv);
    run(&tracee, cpu_between_stops_ns * 500); /* Past the dynamic loader, where libdw gives up. */
    size_t different = 0, whole = 0, frames = 0;
    for (unsigned stop = 0; stop < STOPS; stop++) {
        run(&tracee, cpu_between_stops_ns);
        struct pc_list ours = {0}, theirs = {0};
        bool complete = our_stack(&tracee, known, &ours), is_whole = libdw_stack(&tracee, &theirs);
        /* Where libdw gives up, ours must begin with the frames that it did find. */
        bool same = complete && theirs.count &&
                    (is_whole ? ours.count == theirs.count : ours.count >= theirs.count) &&
                    memcmp(ours.items, theirs.items, theirs.count * sizeof *theirs.items) == 0;
        if (!same && !different++) {
            print_stack(&tracee, complete ? "ours" : "ours, cut", &ours);
            print_stack(&tracee, is_whole ? "libdw" : "libdw, cut", &theirs);
        }
        whole += is_whole;
        frames += theirs.count;
        vec_free(&ours);
        vec_free(&theirs);
    }
    finish(&tracee);
    if (different)
        fail_msg("%zu of %d stacks differ from libdw's", different, STOPS);
    assert_true(whole >= STOPS * 95 / 100);
    assert_true(frames >= 7 * whole);
}

TEST(stripped_sqlite3)
{
    static const char *const argv[] = {
        "/usr/bin/sqlite3", ":memory:",

        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
        "SELECT count(*) FROM n WHERE (SELECT max(printf('%d %f', i, i / 3.0), "
        "hex(randomblob(9)), json_array(i, datetime(i, 'unixepoch')))) LIKE '%x%'",
        NULL};
    compare(argv, 200 * MICROSECOND, UINT64_MAX);
}

/* The clock is read in the vdso, and sorting calls back into the interpreter. */
TEST(stripped_python)
{
    static const char *const argv[] = {
        "/usr/bin/python3", "-c",
        "import json, re, time\n"
        "while True:\n"
        "    rows = [{'n': i, 'at': time.monotonic()} for i in range(200)]\n"
        "    sorted(json.loads(json.dumps(rows)), key=lambda row: re.sub('1+', '', str(row)))\n",
        NULL};
    compare(argv, 200 * MICROSECOND, UINT64_MAX);
}

TEST(signal_handlers_and_frames_of_varying_size)
{
    compare((const char *[]){frame_shapes, "signal", NULL}, 0, UINT64_MAX);
    compare((const char *[]){frame_shapes, "alloca", NULL}, 0, UINT64_MAX);
}

/* On aarch64 these two are not enough: a leaf's return address is in a register. */
#if defined(__x86_64__)

/* All that /proc tells of a blocked thread. */
static void compare_from_sp_and_pc(const char *kind)
{
    compare((const char *[]){frame_shapes, kind, NULL}, 0,
            UINT64_C(1) << ARCH_NATIVE->sp | UINT64_C(1) << ARCH_NATIVE->pc);
}

TEST(sp_and_pc_are_enough_for_fixed_frames)
{
    compare_from_sp_and_pc("fixed");
}

TEST(sp_and_pc_are_enough_in_signal_handlers)
{
    compare_from_sp_and_pc("signal");
}

TEST(sp_and_pc_are_enough_for_frames_probed_in_a_loop)
{
    compare_from_sp_and_pc("loop");
}

TEST(sp_and_pc_are_enough_for_frames_probed_page_by_page)
{
    compare_from_sp_and_pc("pages");
}

TEST(sp_and_pc_are_enough_after_alloca)
{
    compare_from_sp_and_pc("alloca");
}

#endif

int main(int argc, char **argv)
{
    frame_shapes = argc > 1 ? argv[1] : "tests/unit/frame_shapes";
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stripped_sqlite3),
        cmocka_unit_test(stripped_python),
        cmocka_unit_test(signal_handlers_and_frames_of_varying_size),
#if defined(__x86_64__)
        cmocka_unit_test(sp_and_pc_are_enough_for_fixed_frames),
        cmocka_unit_test(sp_and_pc_are_enough_in_signal_handlers),
        cmocka_unit_test(sp_and_pc_are_enough_for_frames_probed_in_a_loop),
        cmocka_unit_test(sp_and_pc_are_enough_for_frames_probed_page_by_page),
        cmocka_unit_test(sp_and_pc_are_enough_after_alloca),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
