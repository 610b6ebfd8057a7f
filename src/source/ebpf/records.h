/* What the programs in the kernel and the recorder exchange. Both sides include it, after defining
 * the types of <stdint.h>. Each record is the raw data of a perf sample, which supplies the time
 * and, in the ring of stacks, the stack of the thread that was running. Ids are those of the
 * recorder's PID namespace, and 0 outside it. */
#pragma once

/* A wait at least this long always has its stack, and is searched for who had the CPU. It is a
 * little under a millisecond, since perf's records of the same switches may be further apart. */
#define EBPF_LONG_WAIT_NS 980000

/* In the raw data of a record that has a stack, the thread's Python frames may begin here. */
#define EBPF_FRAMES_AT 64
#define EBPF_MOST_THREADS 131072

/* Perf takes room in its ring for the whole of a stack's copy, however little there is to copy. So
 * each CPU has this many events for stacks, each of which copies half as much as the one before. */
#define EBPF_STACK_SIZES 5

/* The argument of the program that runs once, before the others. */
struct ebpf_setup {
    /* From the recorder. */
    uint32_t follows_children;
    uint32_t logged_cpus; /* Switches are logged on the CPUs below this number. */
    uint64_t stack_size;  /* How much the first event for stacks copies. */

    /* From the loader. The offsets lead from a CPU's run queue to others of its variables. */
    uint64_t sees_switch_end;     /* There is a tracepoint just after a switch (Linux 6.16). */
    int64_t preempt_count_offset; /* On x86-64. */
    int64_t softnet_offset;

    /* From the kernel: the scheduler's own code, or zeros if its addresses are hidden. */
    uint64_t sched_text_start, sched_text_end;
};

/* The kernel's state of one recorded thread. The recorder adds it as all zeros. */
struct ebpf_thread {
    uint64_t left_ns, runnable_ns; /* When it left a CPU, and since when it has wanted one. */
    uint64_t arrived_ns, moved_ns; /* When it came to the CPU `moved_from`, and when it left. */
    uint64_t throttled_ns;         /* Its cgroups' total, as of `runnable_ns`. */
    uint64_t paid_at_ns;           /* Each switch adds to a debt that time pays off. */
    uint64_t clock_id;             /* Of the one among its own clocks that counts. */
    uint64_t rival_clock_id;       /* Of the newest other that has ticked since that one; or 0. */
    uint32_t clock_round, moved_from;
    uint8_t state, is_busy, has_stack;
    uint8_t long_waits; /* A bit for each of its last waits that was long; the latest is lowest. */
};

/* What the recorder changes as it goes. */
struct ebpf_controls {
    uint32_t uses_cpu_clocks; /* Their samples count, and those of threads' own clocks do not. */
    uint32_t clock_round;     /* It changes when all the threads' clocks are closed. */
    uint32_t has_birth_alarm; /* The alarm goes off at each birth. */
};

enum ebpf_record_kind {
    EBPF_WAKE,       /* struct ebpf_wake. In the ring of stacks, it has the waker's. */
    EBPF_RESUME,     /* struct ebpf_resume */
    EBPF_SWITCH_OUT, /* struct ebpf_stack: the thread is leaving the CPU. */
    EBPF_BLOCKING,   /* struct ebpf_blocking: the same, with what it takes to know it again. */
    EBPF_LATE_STACK, /* struct ebpf_stack: the stack that an EBPF_RESUME promised. */
    EBPF_CRASH,      /* struct ebpf_stack: a signal is about to kill the thread. */
};

enum ebpf_actor_kind {
    EBPF_ACTOR_THREAD,
    EBPF_ACTOR_KERNEL_THREAD,
    EBPF_ACTOR_INTERRUPT,
    EBPF_ACTOR_TIMER
};

/* Who woke a thread, or had its CPU. Only threads have the other members. */
struct ebpf_actor {
    uint32_t kind, pid, tid;
    char name[16];
};

struct ebpf_wake {
    uint32_t kind, tid;
    struct ebpf_actor waker;
    uint32_t is_by_signal;
};

struct ebpf_stack {
    uint32_t kind, tid;
    uint32_t signal;
};

/* Where a thread blocks, as far as the kernel can tell without unwinding. */
struct ebpf_stack_key {
    uint64_t sp, pc;  /* The user's. */
    uint64_t process; /* The initial namespace's id. */
};

#define EBPF_KERNEL_WORDS 512

struct ebpf_blocking {
    uint32_t kind, tid;
    struct ebpf_stack_key key;
    uint64_t kernel_word_count;
    uint64_t kernel_words[EBPF_KERNEL_WORDS]; /* The kernel's stack. The record ends with that. */
};

#define EBPF_KNOWN_STACKS 4096
#define EBPF_KNOWN_LINKS 92

/* A stack that the recorder has unwound before. A thread has it again if the key is the same, and
 * so are the words that link its frames. The kernel's links come first. */
struct ebpf_known_stack {
    uint32_t id;
    uint16_t kernel_link_count, link_count;
    uint64_t frame_pointer;            /* 0 if that register is no link. */
    uint16_t places[EBPF_KNOWN_LINKS]; /* In words from the top of each stack, in rising order. */
    uint64_t links[EBPF_KNOWN_LINKS];
};

/* Who had the CPU for most of the time that a thread waited for it. */
enum ebpf_crowd {
    EBPF_CROWD_UNKNOWN,
    EBPF_CROWD_OF_PROCESSES,
    EBPF_CROWD_OF_ONE_PROCESS,
    EBPF_CROWD_OF_ONE_THREAD
};

/* A long wait is ending: the thread is about to get a CPU. */
struct ebpf_resume {
    uint32_t kind, tid;
    int64_t syscall; /* -1 outside a system call. */
    uint64_t arguments[6];
    uint64_t inode; /* If the first argument is a descriptor, that of its file. */
    uint64_t runnable_for_ns;
    uint32_t stack_follows; /* It is the next record in this CPU's ring of stacks. */

    /* It is unknown if the thread was runnable only briefly, or its cgroup was throttled. */
    uint32_t crowd;
    struct ebpf_actor blocker; /* Of one process or thread: the last to run. */
};

/* The raw data of a sample that is passed on from a thread's clock, or a CPU's. */
struct ebpf_sample {
    uint32_t unused;
};

/* Switches are too many for a call into perf each, so a program writes them itself: as perf's own
 * PERF_RECORD_SWITCH with TID, TIME and ID, on the monotonic clock, in a ring that is read as
 * perf's are. The record never wraps. */
struct ebpf_switch {
    uint32_t type;
    uint16_t misc, size;
    uint32_t unused, tid;
    uint64_t time_ns;
    uint64_t known_stack; /* The id of the stack that the thread leaves the CPU with; or 0. */
};

#define EBPF_LOGGED_SWITCHES 32768

struct ebpf_switch_log {
    uint64_t lost;
    uint64_t is_alarm_set; /* The recorder is asleep, and the next switch must wake it. */
    uint64_t before_head[126];
    uint64_t head, tail, after_tail[6]; /* Where struct perf_event_mmap_page has them. */
    struct ebpf_switch switches[EBPF_LOGGED_SWITCHES];
};
