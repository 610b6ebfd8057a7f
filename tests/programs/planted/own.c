/* Stalls that no wait for another thread explains. */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "planted.h"

static int journal;
static pid_t victim;

static void dirty_journal(void)
{
    journal = write_journal();
}

static void cold_journal(void)
{
    dirty_journal();
    flush();
    CHECK(posix_fadvise(journal, 0, 0, POSIX_FADV_DONTNEED) == 0);
}

FRAME static void load(void)
{
    size_t size = (size_t)lseek(journal, 0, SEEK_END);
    char *buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int fd = open("journal", O_RDONLY | O_DIRECT);
    for (uint64_t until = now_ns(CLOCK_MONOTONIC) + STALL_S * 2e9; now_ns(CLOCK_MONOTONIC) < until;)
        CHECK(pread(fd, buffer, size / 4, 0) > 0);
}

FRAME static void poll_in_vain(void)
{
    int ends[2];
    CHECK(pipe(ends) == 0);
    poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, (int)(STALL_S * 1000));
}

static void hog(void)
{
    announce();
    spin(STALL_S * 4);
}

/* The victim yields to a process on its CPU. */
static void crowded_cpu(void)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
    start_process("culprit", hog);
    await_announcement();
    setpriority(PRIO_PROCESS, 0, 8);
}

static void compute_a_little(void)
{
    spin(STALL_S / 4);
}

/* Whoever runs this makes a cgroup with a quota of a tenth of a CPU, and names its cgroup.procs. */
static void join_cgroup(void)
{
    FILE *members = fopen(getenv("PLANTED_CGROUP") ?: "", "w");
    CHECK(members && fprintf(members, "%d", getpid()) > 0 && fclose(members) == 0);
    nap(0.1);
}

static void stop_for_a_while(void)
{
    announce();
    nap(0.002);
    kill(victim, SIGSTOP);
    doze();
    kill(victim, SIGCONT);
    pause();
}

static void stopper(void)
{
    victim = getpid();
    start_process("middle", stop_for_a_while);
    await_announcement();
}

const struct stall own_stalls[] = {
    {"compute", NULL, crunch, "running", "victim", "crunch"},
    {"sleep", NULL, doze, "sleep", "victim", "doze"},
    {"poll-timeout", NULL, poll_in_vain, "sleep", "victim", "poll_in_vain"},
    {"fsync", dirty_journal, flush, "disk", "victim", "flush", 0, "journal"},
    {"direct-read", cold_journal, load, "disk", "victim", "load", 0, "journal"},
    {"contention", crowded_cpu, compute_a_little, "cpu_contention", "culprit"},
    {"throttled", join_cgroup, compute_a_little, "throttled", "victim", NULL, 0, "planted"},
    {"stopped", stopper, compute_a_little, "stopped", "victim"},
    {0},
};
