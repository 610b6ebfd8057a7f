/* The programs that run in the kernel. They see every switch and wake on the machine, and send up
 * only what concerns a thread in `threads`. programs.h says what they provide. */
#include "kernel.bpf.h"
#include "records.h"

#define MICROSECOND 1000ULL
#define MILLISECOND 1000000ULL

/* A thread is busy while it leaves the CPU more than once a millisecond, after a first 200 times.
 * It stays so for 50 ms after it has calmed down. */
#define SWITCH_DEBT_NS MILLISECOND
#define ALLOWED_DEBT_NS (200 * MILLISECOND)
#define LARGEST_DEBT_NS (250 * MILLISECOND)

/* Many threads that are each calm can keep a CPU busy too. It takes 500 stacks a second for waits
 * that may prove short, after a first 400. */
#define STACK_DEBT_NS (2 * MILLISECOND)
#define ALLOWED_STACK_DEBT_NS (800 * MILLISECOND)

/* A busy thread's shorter waits get no waker. */
#define SHORTEST_WOKEN_WAIT_NS (100 * MICROSECOND)

/* After a wait this long, the waker's stack is worth its 5 us. */
#define WAKER_STACK_WAIT_NS (10 * MILLISECOND)

#define SHORTEST_TURN_NS (50 * MICROSECOND)
#define TURNS_KEPT_APART 3
#define DEEPEST_CGROUP 16

enum { STATE_UNKNOWN, STATE_RUNNING, STATE_BLOCKED, STATE_RUNNABLE };
enum context { IN_TASK, IN_SOFTIRQ, IN_HARDIRQ, CONTEXT_COUNT };

struct cpu {
    uint64_t running, running_since_ns; /* The address of its task. */
    uint64_t preempt_count;             /* Its address, once that is known. */
    uint64_t paid_at_ns;                /* Each stack adds to a debt that time pays off. */

    /* The running thread's id in the initial PID namespace, and in ours. */
    uint32_t known_pid, known_tid;

    uint64_t in_timer[CONTEXT_COUNT]; /* The task that a timer's function is running on top of. */

    /* A packet that a thread has queued for this CPU's softirq, and one such that the softirq is
     * delivering on top of that same thread. */
    uint64_t sent, sent_device, sender, delivering;

    uint64_t owed_pc, owed_sp; /* Of the thread whose late stack is due. */
    uint32_t owed_tid;

    uint32_t turn_count;
    struct ebpf_turn turns[EBPF_TURNS];
    struct ebpf_resume resume; /* It is too large for the stack. */
    char cache_line_apart[64];
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, EBPF_MOST_THREADS);
    __type(key, uint32_t);
    __type(value, struct ebpf_thread);
} threads SEC(".maps");

/* Not a per-CPU map, since a thread that has moved looks at the CPU that it came from. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, uint32_t);
    __type(value, struct cpu);
} cpus SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, uint32_t);
    __type(value, struct ebpf_switch_log);
} switch_logs SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(uint32_t));
} notices SEC(".maps"), stacks SEC(".maps"), doorbells SEC(".maps"), samples SEC(".maps");

/* No program uses it. It keeps events open, so that the recorder needs no descriptors for them. */
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(uint32_t));
    __uint(max_entries, EBPF_MOST_THREADS);
} kept_events SEC(".maps");

/* Its size is a multiple of every size of page. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 65536);
} alarm SEC(".maps");

struct ebpf_controls controls SEC(".data.controls");
static struct ebpf_setup setup;
static void *our_namespace;
static uint32_t our_level;
static bool has_wide_preempt_count;

char licence_text[] SEC("license") = "Dual MIT/GPL";

#define send(ctx, map, record, size) \
    (bpf_perf_event_output(ctx, map, BPF_F_CURRENT_CPU, record, size) == 0)

static __always_inline struct upid upid_at(struct pid *pid, uint32_t level)
{
    struct upid upid;
    bpf_probe_read_kernel(&upid, sizeof upid,
                          (char *)pid + bpf_core_field_offset(pid->numbers) + level * sizeof upid);
    return upid;
}

static __noinline uint32_t id_in_our_namespace(struct task_struct *task)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    if (BPF_CORE_READ(pid, level) < our_level)
        return 0;
    struct upid upid = upid_at(pid, our_level);
    return upid.ns == our_namespace ? upid.nr : 0;
}

static __always_inline uint32_t tid_of(struct task_struct *task)
{
    if (!our_level || !task->pid)
        return task->pid;
    struct pid *pid = task->thread_pid;
    if (!pid || pid->level < our_level)
        return 0;
    struct upid upid = upid_at(pid, our_level);
    return upid.ns == our_namespace ? upid.nr : 0;
}

static __always_inline void sound_alarm(void)
{
    uint32_t nothing = 0;
    bpf_ringbuf_output(&alarm, &nothing, sizeof nothing, 0);
}

static __always_inline struct ebpf_thread *find_thread(uint32_t tid)
{
    return tid ? bpf_map_lookup_elem(&threads, &tid) : NULL;
}

static __always_inline struct cpu *find_cpu(uint32_t number)
{
    return bpf_map_lookup_elem(&cpus, &number);
}

static __always_inline struct cpu *this_cpu(void)
{
    return find_cpu(bpf_get_smp_processor_id());
}

static __noinline void identify(struct task_struct *task, struct ebpf_actor *actor)
{
    actor->kind =
        BPF_CORE_READ(task, flags) & PF_KTHREAD ? EBPF_ACTOR_KERNEL_THREAD : EBPF_ACTOR_THREAD;
    actor->tid = id_in_our_namespace(task);
    actor->pid = id_in_our_namespace(BPF_CORE_READ(task, group_leader));
    bpf_core_read(actor->name, sizeof actor->name, &task->comm);
}

SEC("syscall")
int set_up(struct ebpf_setup *argument)
{
    struct task_struct *recorder = (struct task_struct *)bpf_get_current_task();
    struct pid *pid = BPF_CORE_READ(recorder, thread_pid);
    our_level = BPF_CORE_READ(pid, level);
    our_namespace = upid_at(pid, our_level).ns;
    setup.preempt_count_offset = argument->preempt_count_offset;
    setup.follows_children = argument->follows_children;
    setup.stack_size = argument->stack_size;
    setup.logged_cpus = argument->logged_cpus;
    setup.sees_switch_end = argument->sees_switch_end;

    char start[] = "__sched_text_start", end[] = "__sched_text_end";
    bpf_kallsyms_lookup_name(start, sizeof start, 0, &setup.sched_text_start);
    bpf_kallsyms_lookup_name(end, sizeof end, 0, &setup.sched_text_end);
    argument->sched_text_start = setup.sched_text_start;
    argument->sched_text_end = setup.sched_text_end;
    return 0;
}

/* What differs between the processors. */
#ifdef __TARGET_ARCH_x86

#define USER_PC ip
#define THREAD_POINTER thread.fsbase
#define SELF_INTERRUPT "tp_btf/irq_work_entry"
#define USER_CS_64 0x33

/* Few kernels list per-CPU variables among their symbols, but all have their offsets in BTF, and a
 * running task leads to its CPU's run queue, which is one of them. */
static __always_inline uint32_t preempt_count(struct cpu *cpu, struct task_struct *current)
{
    if (!cpu->preempt_count) {
        struct rq *queue = BPF_CORE_READ(current, se.cfs_rq, rq);
        if (queue && BPF_CORE_READ(queue, cpu) == bpf_get_smp_processor_id())
            cpu->preempt_count = (uint64_t)queue + setup.preempt_count_offset;
    }
    uint32_t count;
    return bpf_probe_read_kernel(&count, sizeof count, (void *)cpu->preempt_count) ? 0xff0000
                                                                                   : count;
}

static __always_inline void publish(uint64_t *head, uint64_t value)
{
    barrier();
    *(volatile uint64_t *)head = value;
}

static __always_inline void read_syscall(struct pt_regs *regs, struct ebpf_resume *resume)
{
    resume->syscall = (uint16_t)BPF_CORE_READ(regs, cs) == USER_CS_64 ? (int)regs->orig_ax : -1;
    resume->arguments[0] = regs->di;
    resume->arguments[1] = regs->si;
    resume->arguments[2] = regs->dx;
    resume->arguments[3] = regs->r10;
    resume->arguments[4] = regs->r8;
    resume->arguments[5] = regs->r9;
}

#else

#define USER_PC pc
#define THREAD_POINTER thread.uw.tp_value
#define SELF_INTERRUPT "tp_btf/ipi_entry"
#define PSR_MODE32_BIT 0x10

static __always_inline uint32_t preempt_count(struct cpu *cpu, struct task_struct *current)
{
    return BPF_CORE_READ(current, thread_info.preempt_count);
}

/* An exchange is the only barrier that eBPF has. */
static __always_inline void publish(uint64_t *head, uint64_t value)
{
    __sync_lock_test_and_set(head, value);
}

static __always_inline void read_syscall(struct pt_regs *regs, struct ebpf_resume *resume)
{
    resume->syscall = BPF_CORE_READ(regs, pstate) & PSR_MODE32_BIT ? -1 : regs->syscallno;
    bpf_core_read(resume->arguments, sizeof resume->arguments, &regs->regs);
    resume->arguments[0] = regs->orig_x0;
}

#endif

/* The index of this CPU's smallest event that copies all of the current thread's stack. The C
 * libraries put a thread's own data just above its stack, and the kernel knows where the main
 * thread's begins. Any other stack is far from both, and gets the largest. */
static __noinline uint64_t choose_stack_event(void)
{
    struct task_struct *current = bpf_get_current_task_btf();
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(current);
    uint64_t sp = BPF_CORE_READ(regs, sp);
    uint64_t to_data = BPF_CORE_READ(current, THREAD_POINTER) - sp;
    uint64_t to_start = BPF_CORE_READ(current, mm, start_stack) - sp;
    uint64_t depth = to_data < to_start ? to_data : to_start, halvings = 0;
    while (halvings < EBPF_STACK_SIZES - 1 && depth < setup.stack_size >> (halvings + 1))
        halvings++;
    return bpf_get_smp_processor_id() * EBPF_STACK_SIZES + halvings;
}

#include "python.bpf.h"

#define send_with_stack(ctx, record) \
    send_with_frames(ctx, &stacks, choose_stack_event() & 0xffffff, record, sizeof *(record), false)

/* Hard interrupts are counted in bits 16 to 23. Later kernels have put another count there, and
 * moved them to bits 24 to 30, which the first timer's interrupt gives away. */
static __always_inline enum context context_of(struct cpu *cpu, struct task_struct *current)
{
    uint32_t count = preempt_count(cpu, current);
    if (count & 0x7f000000) {
        if (!has_wide_preempt_count)
            has_wide_preempt_count = true;
        return IN_HARDIRQ;
    }
    if (count & 0xff0000 && !has_wide_preempt_count)
        return IN_HARDIRQ;
    if (bpf_core_field_exists(current->softirq_disable_cnt))
        count = current->softirq_disable_cnt;
    return count & SOFTIRQ_OFFSET ? IN_SOFTIRQ : IN_TASK;
}

/* How long CPU quotas have held back the task's cgroup and those above it, in all. */
static __always_inline uint64_t throttled_ns(struct task_struct *task)
{
    if (!bpf_core_field_exists(((struct task_group *)0)->cfs_bandwidth.throttled_time))
        return 0;
    uint64_t total_ns = 0;
    struct task_group *group = task->sched_task_group;
    for (int depth = 0; depth < DEEPEST_CGROUP && group; depth++) {
        total_ns += group->cfs_bandwidth.throttled_time;
        group = group->parent;
    }
    return total_ns;
}

/* Which threads are recorded. */

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child)
{
    uint32_t tid = tid_of(child);
    if (!setup.follows_children || !find_thread(tid_of(parent))) {
        /* The recorder may be late to hear that the last thread with this id has ended. */
        if (find_thread(tid))
            bpf_map_delete_elem(&threads, &tid);
        return 0;
    }
    uint64_t now_ns = bpf_ktime_get_ns();
    struct ebpf_thread thread = {0};
    thread.left_ns = thread.runnable_ns = now_ns;
    thread.throttled_ns = throttled_ns(child);
    thread.state = STATE_RUNNABLE;
    thread.has_stack = true; /* It has yet to have one. */
    bpf_map_update_elem(&threads, &tid, &thread, BPF_ANY);
    if (controls.has_birth_alarm)
        sound_alarm();
    return 0;
}

/* Another thread may take a main thread's id by calling exec, and then takes its entry too. */
static __always_inline void forget_dead(struct task_struct *task, uint32_t tid)
{
    if (task->pid != task->tgid || !BPF_CORE_READ(task, signal, live.counter))
        bpf_map_delete_elem(&threads, &tid);
}

/* A thread that is born while clocks are being opened can inherit one and be given another.
 * Threads trade their copies of an event as they switch, so it is known by the original's id.
 *
 * All have one period, so the chosen clock is gone if another ticks twice without it. The newest is
 * the one to watch, since a clock is closed only when a newer one takes its place. */
static __always_inline bool is_chosen_clock(struct ebpf_thread *thread, struct perf_event *event)
{
    event = BPF_CORE_READ(event, parent) ?: event;
    uint64_t id = BPF_CORE_READ(event, id);
    if (thread->clock_id && thread->clock_round == controls.clock_round && id != thread->clock_id &&
        id != thread->rival_clock_id) {
        if (id > thread->rival_clock_id)
            thread->rival_clock_id = id;
        return false;
    }
    thread->clock_id = id;
    thread->rival_clock_id = 0;
    thread->clock_round = controls.clock_round;
    return true;
}

/* An event that follows a thread to every CPU cannot have a ring if it is inherited, so its samples
 * go to that of the CPU. So do those of a CPU's clock that fall in a recorded thread. Returning 0
 * tells perf to do no more with them. */
SEC("perf_event")
int on_sample(struct bpf_perf_event_data_kern *ctx)
{
    struct perf_event *event = BPF_CORE_READ(ctx, event);
    if ((BPF_CORE_READ(event, cpu) >= 0) != (controls.uses_cpu_clocks != 0))
        return 0;
    struct ebpf_thread *thread = find_thread(tid_of(bpf_get_current_task_btf()));
    struct ebpf_sample sample = {0};
    if (thread ? controls.uses_cpu_clocks || is_chosen_clock(thread, event)
               : !controls.uses_cpu_clocks)
        send_with_frames(ctx, &samples, BPF_F_CURRENT_CPU, &sample, sizeof sample, true);
    return 0;
}

SEC("tp_btf/signal_deliver")
int BPF_PROG(on_signal, int signal, void *info, struct k_sigaction *action)
{
    if (signal >= 32 || !(CRASH_SIGNALS >> signal & 1) || BPF_CORE_READ(action, sa.sa_handler))
        return 0;
    struct ebpf_stack crash = {EBPF_CRASH, tid_of(bpf_get_current_task_btf()), signal};
    if (find_thread(crash.tid) && !send_with_stack(ctx, &crash))
        (void)send(ctx, &notices, &crash, sizeof crash);
    return 0;
}

/* On whose behalf a wake happens. */

static __noinline int note_timer(bool is_running)
{
    struct task_struct *current = bpf_get_current_task_btf();
    struct cpu *cpu = this_cpu();
    if (cpu)
        cpu->in_timer[context_of(cpu, current)] = is_running ? (uint64_t)current : 0;
    return 0;
}

#define TIMER_PROGRAM(tracepoint, is_running) \
    SEC("tp_btf/" #tracepoint)                \
    int on_##tracepoint(void *ctx)            \
    {                                         \
        return note_timer(is_running);        \
    }

TIMER_PROGRAM(hrtimer_expire_entry, true)
TIMER_PROGRAM(hrtimer_expire_exit, false)
TIMER_PROGRAM(timer_expire_entry, true)
TIMER_PROGRAM(timer_expire_exit, false)

/* The loopback device queues a packet here. So does veth, again at each hop. */
SEC("tp_btf/netif_rx")
int BPF_PROG(on_packet_queued, struct sk_buff *packet)
{
    struct task_struct *current = bpf_get_current_task_btf();
    struct cpu *cpu = this_cpu();
    if (cpu && ((uint64_t)packet == cpu->delivering || context_of(cpu, current) == IN_TASK)) {
        cpu->sent = (uint64_t)packet;
        cpu->sent_device = (uint64_t)packet->dev;
        cpu->sender = (uint64_t)current;
    }
    return 0;
}

SEC("tp_btf/netif_receive_skb")
int BPF_PROG(on_packet_delivered, struct sk_buff *packet)
{
    struct cpu *cpu = this_cpu();
    if (!cpu)
        return 0;
    cpu->delivering = 0;
    if (cpu->sent != (uint64_t)packet)
        return 0;
    if (cpu->sent_device == (uint64_t)packet->dev && cpu->sender == bpf_get_current_task())
        cpu->delivering = cpu->sent;
    cpu->sent = 0;
    return 0;
}

SEC("tp_btf/softirq_exit")
int on_softirq_exit(void *ctx)
{
    struct cpu *cpu = this_cpu();
    if (cpu)
        cpu->delivering = 0;
    return 0;
}

/* Waits. */

static __always_inline void make_runnable(struct ebpf_thread *thread, struct task_struct *task,
                                          uint64_t now_ns)
{
    thread->state = STATE_RUNNABLE;
    thread->runnable_ns = now_ns;
    thread->throttled_ns = throttled_ns(task);
}

/* TIF_SIGPENDING would say the same, but its bit differs between kernels. */
static __always_inline bool is_interrupted(struct task_struct *task)
{
    uint64_t own = task->pending.signal.sig[0];
    if (!(task->__state & TASK_INTERRUPTIBLE))
        return task->__state & TASK_WAKEKILL && own >> (SIGKILL - 1) & 1;
    return (own | task->signal->shared_pending.signal.sig[0]) & ~task->blocked.sig[0] ||
           task->jobctl & JOBCTL_INTERRUPTS;
}

SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
    struct ebpf_wake wake = {EBPF_WAKE, tid_of(task)};
    struct ebpf_thread *thread = find_thread(wake.tid);
    if (!thread || (thread->state != STATE_BLOCKED && thread->state != STATE_UNKNOWN))
        return 0;
    uint64_t now_ns = bpf_ktime_get_ns(), waited_ns = now_ns - thread->left_ns;
    make_runnable(thread, task, now_ns);
    struct cpu *cpu;
    if ((thread->is_busy && waited_ns < SHORTEST_WOKEN_WAIT_NS) || !(cpu = this_cpu()))
        return 0;

    struct task_struct *current = bpf_get_current_task_btf();
    enum context context = context_of(cpu, current);
    if (cpu->in_timer[context] == (uint64_t)current)
        wake.waker.kind = EBPF_ACTOR_TIMER;
    else if (current->pid && (context == IN_TASK || (context == IN_SOFTIRQ && cpu->delivering)))
        identify(current, &wake.waker);
    else
        wake.waker.kind = EBPF_ACTOR_INTERRUPT;
    wake.is_by_signal = is_interrupted(task);
    if (waited_ns < WAKER_STACK_WAIT_NS || !find_thread(wake.waker.tid) ||
        !send_with_stack(ctx, &wake))
        (void)send(ctx, &notices, &wake, sizeof wake);
    return 0;
}

SEC("tp_btf/sched_migrate_task")
int BPF_PROG(on_migration, struct task_struct *task)
{
    struct ebpf_thread *thread = find_thread(tid_of(task));
    if (thread) {
        thread->arrived_ns = thread->moved_ns;
        thread->moved_ns = bpf_ktime_get_ns();
        thread->moved_from = task->thread_info.cpu;
    }
    return 0;
}

static __noinline void describe_turn(struct ebpf_turn *turn, struct task_struct *task,
                                     uint64_t start_ns, uint64_t end_ns)
{
    turn->start_ns = start_ns;
    turn->end_ns = end_ns;
    turn->process = BPF_CORE_READ(task, tgid);
    turn->thread = BPF_CORE_READ(task, pid);
    identify(task, &turn->actor);
}

/* Linux 6.1 forgets that an index was checked if the compiler has kept a copy on the stack, so the
 * bound is applied again where it is used. */
static __always_inline struct ebpf_turn *turn_at(struct ebpf_turn turns[EBPF_TURNS], uint64_t index)
{
    barrier_var(index);
    return &turns[index % EBPF_TURNS];
}

/* Adds one of a CPU's last turns to this CPU's record, if it overlaps the time. The last index
 * stands for the turn that is under way. It is not static, so that it is verified only once. */
__noinline int add_turn(uint32_t cpu_number, uint32_t index, uint64_t start_ns, uint64_t end_ns)
{
    struct cpu *own = this_cpu(), *cpu = find_cpu(cpu_number);
    if (!own || !cpu)
        return 0;
    uint64_t count = own->resume.turn_count;
    if (count >= EBPF_TURNS)
        return 0;
    struct ebpf_turn *turn = turn_at(own->resume.turns, count);
    if (index < EBPF_TURNS) {
        *turn = *turn_at(cpu->turns, index);
    } else {
        uint64_t since_ns = *(volatile uint64_t *)&cpu->running_since_ns;
        describe_turn(turn, (struct task_struct *)cpu->running, since_ns, end_ns);
        if (since_ns != *(volatile uint64_t *)&cpu->running_since_ns)
            return 0;
    }
    if (turn->start_ns < start_ns)
        turn->start_ns = start_ns;
    if (turn->end_ns > end_ns)
        turn->end_ns = end_ns;
    if (!turn->thread || turn->start_ns >= turn->end_ns)
        return 0;
    /* A crowd of threads would make every record long. */
    struct ebpf_turn *last = turn_at(own->resume.turns, count - 1);
    if (count >= TURNS_KEPT_APART && last->process == turn->process) {
        last->end_ns += turn->end_ns - turn->start_ns;
        if (last->thread != turn->thread)
            last->thread = 0;
    } else {
        own->resume.turn_count++;
    }
    return 0;
}

/* A thread that has moved is judged by whichever of its last two CPUs it waited longer on. */
static __always_inline void add_turns(struct ebpf_thread *thread, uint64_t now_ns)
{
    uint32_t number = bpf_get_smp_processor_id();
    uint64_t start_ns = thread->runnable_ns, end_ns = now_ns;
    if (thread->moved_ns > start_ns + (now_ns - start_ns) / 2) {
        number = thread->moved_from;
        end_ns = thread->moved_ns;
        if (thread->arrived_ns > start_ns)
            start_ns = thread->arrived_ns;
    } else if (thread->moved_ns > start_ns) {
        start_ns = thread->moved_ns;
    }
    for (uint32_t index = 0; index <= EBPF_TURNS; index++)
        add_turn(number, index, start_ns, end_ns);
}

static __noinline uint64_t inode_of(struct task_struct *task, uint32_t fd)
{
    struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    struct file *file = NULL;
    if (fd < BPF_CORE_READ(table, max_fds))
        bpf_probe_read_kernel(&file, sizeof file, BPF_CORE_READ(table, fd) + fd);
    return file ? BPF_CORE_READ(file, f_inode, i_ino) : 0;
}

/* A stack costs half as much now as at the end of the wait, so a thread whose waits have been long
 * gives one however busy it is. */
static __always_inline void leave(void *ctx, struct cpu *cpu, struct ebpf_thread *thread,
                                  uint32_t tid, uint64_t now_ns)
{
    uint64_t debt_ns =
        (thread->paid_at_ns > now_ns ? thread->paid_at_ns - now_ns : 0) + SWITCH_DEBT_NS;
    thread->paid_at_ns = now_ns + (debt_ns < LARGEST_DEBT_NS ? debt_ns : LARGEST_DEBT_NS);
    thread->is_busy = debt_ns > ALLOWED_DEBT_NS || cpu->paid_at_ns > now_ns + ALLOWED_STACK_DEBT_NS;
    thread->left_ns = now_ns;
    bool is_long_likely = (thread->long_waits & 3) == 3;
    if (!thread->is_busy && !is_long_likely)
        cpu->paid_at_ns = (cpu->paid_at_ns > now_ns ? cpu->paid_at_ns : now_ns) + STACK_DEBT_NS;
    struct ebpf_stack stack = {EBPF_SWITCH_OUT, tid};
    thread->has_stack = (!thread->is_busy || is_long_likely) && send_with_stack(ctx, &stack);
}

/* The thread's stack cannot be copied yet, since the CPU is still in the address space of the one
 * before. So it is copied at the end of the switch. Where that has no tracepoint, a write to the
 * doorbell makes perf interrupt this CPU. Interrupts are off until the switch is complete, so that
 * one arrives in the thread, while it is still inside its wait. */
static __always_inline void end_long_wait(void *ctx, struct cpu *cpu, struct ebpf_thread *thread,
                                          struct task_struct *task, uint32_t tid, uint64_t now_ns)
{
    struct ebpf_resume *resume = &cpu->resume;
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);
    resume->kind = EBPF_RESUME;
    resume->tid = tid;
    read_syscall(regs, resume);
    resume->inode = inode_of(task, resume->arguments[0]);
    resume->stack_follows =
        !thread->has_stack && (setup.sees_switch_end || send(ctx, &doorbells, &tid, sizeof tid));
    if (resume->stack_follows) {
        cpu->owed_tid = tid;
        cpu->owed_pc = BPF_CORE_READ(regs, USER_PC);
        cpu->owed_sp = BPF_CORE_READ(regs, sp);
    }
    resume->runnable_for_ns = thread->state == STATE_RUNNABLE ? now_ns - thread->runnable_ns : 0;
    resume->turn_count = 0;
    if (resume->runnable_for_ns >= EBPF_LONG_WAIT_NS && thread->throttled_ns == throttled_ns(task))
        add_turns(thread, now_ns);
    uint64_t size =
        offsetof(struct ebpf_resume, turns) + resume->turn_count * sizeof *resume->turns;
    barrier_var(size);
    if (size <= sizeof *resume)
        (void)send(ctx, &notices, resume, size);
}

static __always_inline void log_switch(uint32_t tid, uint16_t misc, uint64_t time_ns)
{
    uint32_t number = bpf_get_smp_processor_id();
    struct ebpf_switch_log *log;
    if (number >= setup.logged_cpus || !(log = bpf_map_lookup_elem(&switch_logs, &number)))
        return;
    uint64_t head = log->head;
    if (head - *(volatile uint64_t *)&log->tail >= sizeof log->switches) {
        log->lost++;
        return;
    }
    struct ebpf_switch *entry = &log->switches[head / sizeof *entry % EBPF_LOGGED_SWITCHES];
    entry->type = PERF_RECORD_SWITCH;
    entry->misc = misc;
    entry->size = sizeof *entry;
    entry->tid = tid;
    entry->time_ns = time_ns;
    publish(&log->head, head + sizeof *entry);
    if (log->is_alarm_set || head % (sizeof log->switches / 4) == 0) {
        log->is_alarm_set = false;
        sound_alarm();
    }
}

static __always_inline void arrive(void *ctx, struct cpu *cpu, struct task_struct *task,
                                   uint64_t now_ns)
{
    uint32_t tid = tid_of(task);
    cpu->running = (uint64_t)task;
    cpu->known_pid = task->pid;
    cpu->known_tid = tid;
    struct ebpf_thread *thread = find_thread(tid);
    if (!thread)
        return;
    bool is_long = now_ns - thread->left_ns >= EBPF_LONG_WAIT_NS;
    thread->long_waits = thread->long_waits << 1 | is_long;
    if (is_long) {
        end_long_wait(ctx, cpu, thread, task, tid, now_ns);
        now_ns = bpf_ktime_get_ns();
    }
    thread->state = STATE_RUNNING;
    log_switch(tid, 0, now_ns);
}

/* A switch is logged with a later time than the records that tell of it. */
SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool is_preempted, struct task_struct *prev, struct task_struct *next)
{
    struct cpu *cpu = this_cpu();
    if (!cpu)
        return 0;
    uint64_t now_ns = bpf_ktime_get_ns(), since_ns = cpu->running_since_ns;
    if (prev->pid && cpu->running == (uint64_t)prev && now_ns - since_ns >= SHORTEST_TURN_NS)
        describe_turn(&cpu->turns[cpu->turn_count++ % EBPF_TURNS], prev, since_ns, now_ns);
    cpu->running_since_ns = now_ns;
    cpu->owed_tid = 0;

    /* A thread that has ended may have lost its id in the namespace already. */
    uint32_t tid = our_level && cpu->known_pid == prev->pid ? cpu->known_tid : tid_of(prev);
    struct ebpf_thread *thread = find_thread(tid);
    if (thread && prev->__state == TASK_DEAD) {
        forget_dead(prev, tid);
    } else if (thread) {
        uint16_t misc = PERF_RECORD_MISC_SWITCH_OUT;
        if (is_preempted || !prev->__state) {
            misc |= PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
            make_runnable(thread, prev, now_ns);
        } else if (prev->__state & TASK_WAKING) {
            make_runnable(thread, prev, now_ns);
        } else {
            thread->state = STATE_BLOCKED;
        }
        leave(ctx, cpu, thread, tid, now_ns);
        if (thread->has_stack)
            now_ns = bpf_ktime_get_ns();
        log_switch(tid, misc, now_ns);
    }
    arrive(ctx, cpu, next, now_ns);
    return 0;
}

static __always_inline void send_late_stack(void *ctx, struct cpu *cpu)
{
    struct ebpf_stack stack = {EBPF_LATE_STACK, cpu->owed_tid};
    cpu->owed_tid = 0;
    /* If an interrupt is late, the thread may have left its wait. */
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
    if (BPF_CORE_READ(regs, USER_PC) == cpu->owed_pc && BPF_CORE_READ(regs, sp) == cpu->owed_sp)
        (void)send_with_stack(ctx, &stack);
}

/* Only one of these two is loaded. The first also makes up for a switch that on_switch() was not
 * run for, which would leave a running thread in its wait. */
SEC("tp_btf/sched_exit_tp")
int on_switch_end(void *ctx)
{
    struct task_struct *current = bpf_get_current_task_btf();
    struct cpu *cpu = this_cpu();
    if (cpu && cpu->running != (uint64_t)current) {
        cpu->running_since_ns = bpf_ktime_get_ns();
        arrive(ctx, cpu, current, cpu->running_since_ns);
    }
    if (cpu && cpu->owed_tid)
        send_late_stack(ctx, cpu);
    return 0;
}

SEC(SELF_INTERRUPT)
int on_self_interrupt(void *ctx)
{
    struct cpu *cpu = this_cpu();
    if (cpu && cpu->owed_tid)
        send_late_stack(ctx, cpu);
    return 0;
}
