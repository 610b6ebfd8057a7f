/* As much of the kernel's own declarations as the programs use. libbpf finds each member in the
 * running kernel by its name (CO-RE), so their order and the members left out do not matter. */
#pragma once

typedef unsigned char __u8, uint8_t;
typedef unsigned short __u16, __be16, uint16_t;
typedef unsigned int __u32, __be32, __wsum, uint32_t;
typedef unsigned long long __u64, uint64_t;
typedef int __s32, int32_t;
typedef long long __s64, int64_t;
typedef _Bool bool;
enum { false, true };

#include <bpf/bpf_helpers.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_tracing.h>

/* From <linux/bpf.h>, which would need the C library's headers for the machine. */
#define BPF_MAP_TYPE_HASH 1
#define BPF_MAP_TYPE_ARRAY 2
#define BPF_MAP_TYPE_PERF_EVENT_ARRAY 4
#define BPF_MAP_TYPE_RINGBUF 27
#define BPF_ANY 0
#define BPF_F_NO_PREALLOC 1
#define BPF_F_MMAPABLE 1024
#define BPF_F_CURRENT_CPU 0xffffffffULL

#define PERF_RECORD_SWITCH 14
#define PERF_RECORD_MISC_SWITCH_OUT (1 << 13)
#define PERF_RECORD_MISC_SWITCH_OUT_PREEMPT (1 << 14)

#define TASK_INTERRUPTIBLE 0x1
#define TASK_DEAD 0x80
#define TASK_WAKEKILL 0x100
#define TASK_WAKING 0x200
#define SIGKILL 9

/* A stop, a tracer's interrupt or notice, or the cgroup freezer is pending. */
#define JOBCTL_INTERRUPTS (1 << 17 | 1 << 19 | 1 << 20 | 1 << 23)

#define PF_KTHREAD 0x00200000
#define SOFTIRQ_OFFSET 0x100

/* The signals whose default action dumps core, apart from SIGQUIT, which users send on purpose:
 * ILL, TRAP, ABRT, BUS, FPE, SEGV, XCPU, XFSZ and SYS. */
#define CRASH_SIGNALS (0x1f << 4 | 1 << 11 | 3 << 24 | 1u << 31)

/* This one has never changed, and is indexed by hand. */
struct upid {
    int nr;
    void *ns;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct rq {
    int cpu;
};

struct cfs_rq {
    struct rq *rq;
};

struct sched_entity {
    struct cfs_rq *cfs_rq;
};

struct cfs_bandwidth {
    uint64_t throttled_time;
};

struct task_group {
    struct task_group *parent;
    struct cfs_bandwidth cfs_bandwidth;
};

struct thread_info {
    uint64_t preempt_count; /* arm64 */
    uint32_t cpu;
};

struct inode {
    unsigned long i_ino;
};

struct file {
    struct inode *f_inode;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

typedef struct {
    unsigned long sig[1];
} sigset_t;

struct sigpending {
    sigset_t signal;
};

struct signal_struct {
    struct sigpending shared_pending;
    struct {
        int counter;
    } live;
};

struct perf_event {
    struct perf_event *parent;
    int cpu;
    uint64_t id;
};

struct bpf_perf_event_data_kern {
    struct perf_event *event;
};

struct thread_struct {
#ifdef __TARGET_ARCH_x86
    unsigned long fsbase;
#else
    struct {
        unsigned long tp_value;
    } uw;
#endif
};

struct mm_struct {
    unsigned long start_stack;
};

struct task_struct {
    struct thread_struct thread;
    struct mm_struct *mm;
    struct thread_info thread_info;
    unsigned int __state, flags;
    int pid, tgid;
    char comm[16];
    struct pid *thread_pid;
    struct task_struct *group_leader;
    struct files_struct *files;
    struct signal_struct *signal;
    struct sigpending pending;
    sigset_t blocked;
    unsigned long jobctl;
    struct sched_entity se;
    struct task_group *sched_task_group;
    int softirq_disable_cnt; /* PREEMPT_RT */
};

struct sigaction {
    void *sa_handler;
};

struct k_sigaction {
    struct sigaction sa;
};

struct netdev_rx_queue {
    void *rps_map, *rps_flow_table;
};

/* Later kernels keep the table's size in the pointer's low bits. */
struct netdev_rx_queue___tagged {
    unsigned long rps_flow_table;
};

struct net_device {
    struct netdev_rx_queue *_rx;
};

struct sk_buff {
    struct net_device *dev;
};

struct sk_buff_head {
    uint32_t qlen;
};

struct list_head {
    struct list_head *next;
};

struct napi_struct {
    struct list_head poll_list;
    unsigned long state;
};

struct softnet_data {
    struct sk_buff_head process_queue, input_pkt_queue;
    unsigned int input_queue_tail; /* With CONFIG_RPS. */
    struct napi_struct backlog;
};

struct pt_regs {
#ifdef __TARGET_ARCH_x86
    unsigned long di, si, dx, r10, r8, r9, orig_ax, ip, sp, bp;
    unsigned short cs;
#else
    uint64_t regs[31], sp, pc, pstate, orig_x0;
    int syscallno;
#endif
};

#pragma clang attribute pop
