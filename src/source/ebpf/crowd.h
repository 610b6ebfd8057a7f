/* Decides who crowded a thread out, from the last turns that others took on its CPU. It runs in the
 * kernel, and is plain C so that it can be tested outside. Include it after records.h. */
#pragma once

#define EBPF_TURNS 32

/* A stretch of time for which one thread had a CPU. */
struct ebpf_turn {
    uint64_t start_ns, end_ns;
    uint32_t process, thread; /* The initial namespace's ids, which tell all threads apart. */
    struct ebpf_actor actor;
};

struct ebpf_turns {
    uint64_t count; /* Of all time. */
    struct ebpf_turn last[EBPF_TURNS];
};

/* One who has most of the time is left in the lead when unlike turns have cancelled each other out.
 * Whether the leader has that much takes a second count. */
struct crowd_leader {
    uint64_t id, lead_ns, total_ns;
    struct ebpf_actor actor;
};

/* The caller sets the time that the thread waited on this CPU, and zeros the rest. */
struct crowd_count {
    uint64_t start_ns, end_ns, total_ns, is_second;
    struct crowd_leader thread, process;
};

static inline __attribute__((always_inline)) void crowd_vote(struct crowd_leader *leader,
                                                             uint64_t id, uint64_t dur_ns)
{
    if (id == leader->id) {
        leader->lead_ns += dur_ns;
    } else if (dur_ns > leader->lead_ns) {
        leader->id = id;
        leader->lead_ns = dur_ns - leader->lead_ns;
    } else {
        leader->lead_ns -= dur_ns;
    }
}

static inline __attribute__((always_inline)) void
crowd_add(struct crowd_leader *leader, const struct ebpf_turn *turn, uint64_t dur_ns)
{
    if (!leader->total_ns)
        leader->actor = turn->actor;
    leader->total_ns += dur_ns;
}

/* Turns come newest first. Returns whether older ones may count too. It is not static, so that the
 * kernel verifies it only once. */
int crowd_count_turn(struct crowd_count *count, const struct ebpf_turn *turn);
__attribute__((noinline)) int crowd_count_turn(struct crowd_count *count,
                                               const struct ebpf_turn *turn)
{
    if (!count || !turn)
        return false;
    uint64_t start_ns = turn->start_ns > count->start_ns ? turn->start_ns : count->start_ns;
    uint64_t end_ns = turn->end_ns < count->end_ns ? turn->end_ns : count->end_ns;
    if (turn->thread && start_ns < end_ns && !count->is_second) {
        count->total_ns += end_ns - start_ns;
        crowd_vote(&count->thread, turn->thread, end_ns - start_ns);
        crowd_vote(&count->process, turn->process, end_ns - start_ns);
    } else if (turn->thread && start_ns < end_ns && turn->process == count->process.id) {
        crowd_add(&count->process, turn, end_ns - start_ns);
        if (turn->thread == count->thread.id)
            crowd_add(&count->thread, turn, end_ns - start_ns);
    }
    return turn->start_ns > count->start_ns;
}

static inline __attribute__((always_inline)) void
crowd_count_turns(struct crowd_count *count, const struct ebpf_turns *turns,
                  const struct ebpf_turn *under_way)
{
    crowd_count_turn(count, under_way);
    uint64_t next = turns->count;
    for (uint64_t age = 1; age <= EBPF_TURNS; age++)
        if (!crowd_count_turn(count, &turns->last[(next - age) % EBPF_TURNS]))
            break;
}

/* Sets the record's crowd and blocker, by its `runnable_for_ns`. */
static inline __attribute__((always_inline)) void crowd_judge(struct ebpf_resume *resume,
                                                              struct crowd_count *count,
                                                              const struct ebpf_turns *turns,
                                                              const struct ebpf_turn *under_way)
{
    uint64_t half_ns = resume->runnable_for_ns / 2;
    crowd_count_turns(count, turns, under_way);
    count->is_second = true;
    if (count->total_ns > half_ns)
        crowd_count_turns(count, turns, under_way);
    resume->crowd = count->thread.total_ns > half_ns    ? EBPF_CROWD_OF_ONE_THREAD
                    : count->process.total_ns > half_ns ? EBPF_CROWD_OF_ONE_PROCESS
                    : count->total_ns > half_ns         ? EBPF_CROWD_OF_PROCESSES
                                                        : EBPF_CROWD_UNKNOWN;
    if (resume->crowd == EBPF_CROWD_OF_ONE_THREAD)
        resume->blocker = count->thread.actor;
    else if (resume->crowd == EBPF_CROWD_OF_ONE_PROCESS)
        resume->blocker = count->process.actor;
}
