/* The source of --on-stall's spans. It looks at blocked threads through /proc, to find those that
 * serve requests or events and where they idle, and times their absences from there.
 *
 * Background workers have event loops too. So among the threads of one program, only those count
 * that wait on the highest kind of input that any of them does: sockets, or else pipes.
 *
 * A process that is forked for one connection may stall before it is ever seen idle. Its loop is
 * found among its descriptors instead. */
#include <errno.h>

#include "code/runtimes/runtime.h"
#include "source/stalls/stalls.h"
#include "target/permissions.h"

#define READS_PER_TICK 32

/* A serving thread's wait is read once its absence has lasted this long, or a quarter of the limit.
 */
#define LATEST_READ_NS (10 * MILLISECOND)

/* Other threads are read less often each time that they turn out to wait for no input. */
#define SHORTEST_REST_NS (2 * MILLISECOND)
#define LONGEST_REST_NS (128 * MILLISECOND)

#define LARGEST_WRAPPER_FRAME 128

#define INPUT_RECHECK_NS (500 * MILLISECOND)

/* A forked process is searched for a loop at ages that double, up to this one. */
#define OLDEST_FORK_NS SECOND

extern const struct runtime_type go_runtime;
extern const struct trigger_type on_stall;
extern const struct source_type stalls_source_type;

static void stop_serving(struct stalls *stalls, struct loop_thread *thread, uint64_t time_ns)
{
    absence_cut(&thread->absence, time_ns);
    loop_watch_close(stalls, thread);
    const struct absence *old = &thread->absence;
    thread->absence =
        (struct absence){old->triggers, old->trigger, old->pid, old->tid, .ran_ns = 0};
    thread->is_serving = false;
    map_remove(&stalls->serving, (uint32_t)old->tid);
}

static void take_opening(struct loop_thread *thread, uint64_t until_ns)
{
    if (thread->opening_ns && thread->opening_ns <= until_ns) {
        absence_set_blind(&thread->absence, false, thread->opening_ns);
        thread->opening_ns = 0;
    }
}

static void queue_read(struct stalls *stalls, struct loop_thread *thread)
{
    if (thread->wait_since_ns && !thread->is_queued)
        vec_push(&stalls->unread, thread->absence.tid);
    thread->is_queued |= thread->wait_since_ns != 0;
}

static void take_pass(struct stalls *stalls, struct loop_thread *thread, uint64_t time_ns)
{
    absence_pass(&thread->absence, time_ns);
    thread->passed_ns = time_ns;
    thread->verdict_ns = 0;
    queue_read(stalls, thread);
}

static void take_hits(struct stalls *stalls, struct loop_thread *thread, uint64_t until_ns)
{
    for (struct call_hit hit; call_watch_next(&thread->watch, until_ns, &hit);) {
        take_opening(thread, UINT64_MAX);
        bool is_pass = idle_waits_match(&thread->waits, hit.sp, hit.first_argument);
        thread->has_other_hits |= !is_pass;
        if (is_pass)
            take_pass(stalls, thread, hit.time_ns);
        else if (thread->waits.items[0].class != WAIT_QUEUE)
            thread->absence.other_hit_ns = hit.time_ns;
        if (!thread->watch.hits_left) {
            thread->spent_ns = MAX(hit.time_ns, thread->watched_ns);
            absence_set_blind(&thread->absence, true, hit.time_ns);
            triggers_set_partial(thread->absence.triggers, thread->absence.trigger);
        }
    }
    take_opening(thread, until_ns);
}

static bool is_in_idle_wait(const struct stalls *stalls, const struct loop_thread *thread,
                            const struct event *event)
{
    const struct raw_stack *stack = event->raw_stack;
    const struct task *task = tasks_find(stalls->tasks, event->tid);
    const struct seen_wait *wait = thread->waits.items;
    const struct mapping *mapping =
        task ? address_space_find(&task->process->code.space, wait->pc) : NULL;
    for (uint32_t i = 0; mapping && i < stack->depth; i++) {
        const struct frame *frame = &stack->frames[i];
        if (frame->module == mapping->module && frame->address + mapping->bias == wait->pc)
            return !thread->watch.pc || frame->cfa - wait->sp <= LARGEST_WRAPPER_FRAME;
    }
    return false;
}

/* While the breakpoint is off, a stack at the idle wait's system call is the sign of a pass. */
static void take_stack(struct stalls *stalls, struct loop_thread *thread, const struct event *event)
{
    if (!thread->is_serving || thread->watch.hits_left || !event->raw_stack ||
        !is_in_idle_wait(stalls, thread, event))
        return;
    thread->sighted_ns = event->time_ns;
    if (event->type == EVENT_SAMPLE)
        take_pass(stalls, thread, event->time_ns);
}

static void take_state(struct stalls *stalls, struct loop_thread *thread, const struct event *event)
{
    if (thread->is_serving) {
        take_hits(stalls, thread, event->time_ns);
        if (thread->verdict_ns && thread->verdict_ns <= event->time_ns &&
            thread->absence.wait_since_ns)
            absence_judge(&thread->absence, thread->verdict);
        absence_set_state(&thread->absence, event->state.state, event->time_ns);
    }
    thread->verdict_ns = 0;
    if (thread->wait_since_ns || !thread->woke_ns)
        thread->woke_ns = event->time_ns;
    thread->wait_since_ns = event->state.state == THREAD_BLOCKED ? event->time_ns : 0;
    queue_read(stalls, thread);
}

static void observe(void *context, const struct event *event)
{
    struct stalls *stalls = context;
    if (event->type != EVENT_STATE && event->type != EVENT_SAMPLE)
        return;
    struct loop_thread *thread = map_object(&stalls->threads, (uint32_t)event->tid, sizeof *thread);
    if (!thread->absence.triggers)
        thread->absence = (struct absence){stalls->host->triggers, stalls->trigger, event->pid,
                                           event->tid, .ran_ns = 0};
    if (thread->has_new_program) {
        stop_serving(stalls, thread, event->time_ns);
        *thread = (struct loop_thread){.absence = thread->absence, .is_queued = thread->is_queued};
    }
    take_stack(stalls, thread, event);
    if (event->type == EVENT_SAMPLE)
        return;
    take_state(stalls, thread, event);
    if (event->state.state == THREAD_GONE) {
        stop_serving(stalls, thread, event->time_ns);
        map_remove(&stalls->threads, (uint32_t)event->tid);
        free(thread);
    }
}

static void doubt(struct stalls *stalls, struct loop_thread *thread, struct range stretch)
{
    absence_doubt(&thread->absence, stretch);
    triggers_set_partial(stalls->host->triggers, stalls->trigger);
    thread->verdict_ns = 0;
    queue_read(stalls, thread);
}

static void doubt_waits(void *context, pid_t tid, struct range stretch)
{
    struct stalls *stalls = context;
    struct loop_thread *thread = map_pointer(&stalls->serving, (uint32_t)tid);
    uint64_t limit_ns = triggers_limit_ns(stalls->host->triggers, stalls->trigger);
    if (thread && stretch.end_ns - stretch.start_ns > MAX(limit_ns / 4, LATEST_READ_NS))
        doubt(stalls, thread, stretch);
}

static void forget_closed(struct loop_thread *thread)
{
    for (size_t i = thread->waits.count; i--;)
        if (wait_is_closed(thread->absence.tid, &thread->waits.items[i]))
            idle_waits_forget(&thread->waits, i);
}

static bool should_serve(const struct stalls *stalls, const struct loop_thread *thread)
{
    return idle_waits_are_settled(&thread->waits) &&
           thread->input >= stalls->inputs.items[thread->program];
}

/* Go's threads always take turns, and those of other runtimes may. */
static void find_sharers(struct stalls *stalls, struct loop_thread *thread,
                         const struct process *process)
{
    const struct seen_wait *own = thread->waits.items;
    const struct mapping *mapping = address_space_find(&process->code.space, own->pc);
    thread->shares_loop = mapping && mapping->module->recognised_by == &go_runtime;
    map_each (entry, &stalls->serving) {
        struct loop_thread *other = entry->pointer;
        const struct seen_wait *theirs = other->waits.items;
        if (other->absence.pid == process->pid && own->class == WAIT_QUEUE &&
            theirs->class == WAIT_QUEUE && own->fd == theirs->fd)
            thread->shares_loop = other->shares_loop = true;
    }
}

static void note_input(struct stalls *stalls, struct loop_thread *thread,
                       const struct process *process)
{
    thread->program = intern_text(&stalls->programs, process->name);
    enum input_kind *highest = vec_at(&stalls->inputs, thread->program);
    *highest = MAX(*highest, thread->input);
}

static void start_serving(struct stalls *stalls, struct loop_thread *thread)
{
    thread->is_serving = stalls->has_served = true;
    map_set_pointer(&stalls->serving, (uint32_t)thread->absence.tid, thread);
    if (thread->wait_since_ns)
        absence_set_state(&thread->absence, THREAD_BLOCKED, thread->wait_since_ns);
}

static void take_idle_wait(struct stalls *stalls, struct loop_thread *thread,
                           const struct process *process, const struct procfs_syscall *call,
                           uint64_t now_ns)
{
    thread->was_alone = process->thread_count == 1;
    thread->has_moved_call = false;
    enum socket_side side;
    if (idle_waits_need_side(&thread->waits) &&
        wait_side(&stalls->sides, thread->absence.tid, call, now_ns, &side,
                  &thread->waits.items[0].has_listener))
        idle_waits_set_side(&thread->waits, side);
    struct seen_wait *latest = thread->waits.items;
    if (latest->class == WAIT_QUEUE && latest->is_part_of_job)
        queue_set_serving(latest,
                          queue_serves(&stalls->sides, thread->absence.tid, latest->fd, now_ns));
    if (!idle_waits_are_settled(&thread->waits))
        return;
    if (thread->input != INPUT_SOCKET &&
        (call->sp != thread->input_sp || now_ns - thread->input_read_ns >= INPUT_RECHECK_NS)) {
        thread->input_sp = call->sp;
        enum input_kind input = wait_input(thread->absence.tid, call);
        thread->input = MAX(thread->input, input);
        thread->input_read_ns = now_ns;
    }
    note_input(stalls, thread, process);
    accepts_learn(thread, call, now_ns);
    if (thread->is_serving || !should_serve(stalls, thread))
        return;
    find_sharers(stalls, thread, process);
    start_serving(stalls, thread);
}

static void take_rest(struct stalls *stalls, struct loop_thread *thread,
                      const struct procfs_syscall *call, uint64_t now_ns)
{
    idle_waits_rest(&thread->waits, call->sp, wait_is_on_futex(call));
    /* A main thread is no pool's worker, and libuv's wait is deeper than many of its handlers. */
    bool may_be_worker = thread->absence.tid != thread->absence.pid && !thread->shares_loop;
    for (size_t i = 0; may_be_worker && i < thread->waits.count; i++) {
        struct seen_wait *wait = &thread->waits.items[i];
        if (queue_may_be_for_jobs(wait, call->sp, wait_is_on_condition(call)))
            queue_set_serving(wait,
                              queue_serves(&stalls->sides, thread->absence.tid, wait->fd, now_ns));
    }
}

static void note_refusal(struct stalls *stalls, pid_t pid, int cause)
{
    stalls->was_refused = true;
    source_note(stalls->host,
                "--on-stall misses some threads, because reading their waits is not permitted: %s",
                diagnosis_text(diagnose_target(pid, cause, TARGET_USE_READ)).text);
}

/* False if it should be tried again. */
static bool read_wait(struct stalls *stalls, struct loop_thread *thread, uint64_t now_ns)
{
    pid_t pid = thread->absence.pid, tid = thread->absence.tid;
    const struct task *task = tasks_find(stalls->tasks, tid);
    struct procfs_syscall call;
    if (!task || !task->process->code.space.count)
        return true;
    if (procfs_syscall(pid, tid, &call) < 0) {
        int cause = errno;
        if (is_denial(cause) && !stalls->was_refused && procfs_has_memory(tid))
            note_refusal(stalls, pid, cause);
        thread->read_at_ns = cause == EAGAIN ? 0 : now_ns + LONGEST_REST_NS;
        return cause != EAGAIN;
    }
    stalls->has_read = true;
    struct seen_wait wait = wait_classify(tid, &call);
    /* A thread that was waiting there before the recording is likely to be at home there. */
    wait.visits += thread->wait_since_ns < stalls->opened_ns && wait.class > WAIT_OTHER ? 2 : 0;
    bool is_idle = idle_waits_take(&thread->waits, wait);
    if (!is_idle && wait.class != WAIT_OTHER) {
        forget_closed(thread);
        is_idle = idle_waits_take(&thread->waits, wait);
    }
    if (is_idle)
        take_idle_wait(stalls, thread, task->process, &call, now_ns);
    else if (wait_is_on_futex(&call) || wait_is_sleep(&call))
        take_rest(stalls, thread, &call, now_ns);
    if (is_idle && !thread->waits.items[0].is_part_of_job) {
        thread->rest_ns = 0;
    } else if (!thread->is_serving) {
        thread->rest_ns = MIN(MAX(2 * thread->rest_ns, SHORTEST_REST_NS), LONGEST_REST_NS);
        thread->read_at_ns = now_ns + thread->rest_ns;
    }
    is_idle |= thread->shares_loop && wait_is_on_futex(&call);
    thread->verdict = is_idle ? VERDICT_IDLE : VERDICT_AWAY;
    thread->verdict_ns = clock_now_ns(stalls->config->clock);
    return true;
}

static uint64_t patience_ns(const struct stalls *stalls)
{
    return MIN(triggers_limit_ns(stalls->host->triggers, stalls->trigger) / 4, LATEST_READ_NS);
}

static bool is_due(const struct stalls *stalls, const struct loop_thread *thread, uint64_t now_ns)
{
    return now_ns >= thread->read_at_ns &&
           (!thread->is_serving || thread->has_moved_call ||
            minus(now_ns, thread->absence.start_ns) >= patience_ns(stalls));
}

/* Serving threads do not wait their turn behind others. */
static void read_waits(struct stalls *stalls, uint64_t now_ns)
{
    size_t kept = 0, read_counts[2] = {0};
    vec_each (tid, &stalls->unread) {
        struct loop_thread *thread = map_pointer(&stalls->threads, (uint32_t)*tid);
        if (!thread || !thread->is_queued)
            continue;
        if (!thread->wait_since_ns ||
            (is_due(stalls, thread, now_ns) && read_counts[thread->is_serving]++ < READS_PER_TICK &&
             read_wait(stalls, thread, now_ns)))
            thread->is_queued = false;
        else
            stalls->unread.items[kept++] = *tid;
    }
    stalls->unread.count = kept;
}

/* Until the thread is seen in that loop, any other counts as within it. */
static void adopt_queue(struct stalls *stalls, struct loop_thread *thread,
                        const struct process *process, int queue)
{
    stop_serving(stalls, thread, thread->woke_ns);
    thread->waits = (struct idle_waits){0};
    idle_waits_take(&thread->waits, (struct seen_wait){WAIT_QUEUE, queue, UINT64_MAX, .visits = 1});
    thread->input = INPUT_SOCKET;
    note_input(stalls, thread, process);
    absence_begin(&thread->absence, thread->woke_ns);
    start_serving(stalls, thread);
    thread->read_at_ns = thread->verdict_ns = 0;
    queue_read(stalls, thread);
}

/* Returns whether to search it again later. */
static bool search_fork(struct stalls *stalls, struct fork *fork, uint64_t now_ns)
{
    uint64_t age_ns = minus(now_ns, fork->born_ns);
    if (age_ns < MAX(patience_ns(stalls), 2 * minus(fork->searched_ns, fork->born_ns)))
        return true;
    const struct task *task = tasks_find(stalls->tasks, fork->pid);
    struct loop_thread *thread = map_pointer(&stalls->threads, (uint32_t)fork->pid);
    if (!task || task->process->thread_count > 1 ||
        (thread && thread->is_serving && thread->input == INPUT_SOCKET))
        return false;
    fork->searched_ns = now_ns;
    int queue = thread ? find_handed_queue(&stalls->sides, fork->pid, now_ns) : -1;
    if (queue >= 0)
        adopt_queue(stalls, thread, task->process, queue);
    return queue < 0 && age_ns < OLDEST_FORK_NS;
}

static void search_forks(struct stalls *stalls, uint64_t now_ns)
{
    size_t kept = 0;
    vec_each (fork, &stalls->forks)
        if (search_fork(stalls, fork, now_ns))
            stalls->forks.items[kept++] = *fork;
    stalls->forks.count = kept;
}

/* Returns whether the thread still serves. */
static bool tick_thread(struct stalls *stalls, struct loop_thread *thread, uint64_t now_ns)
{
    struct absence *absence = &thread->absence;
    take_hits(stalls, thread, now_ns);
    if (thread->verdict_ns && thread->verdict_ns <= now_ns) {
        if (absence->wait_since_ns)
            absence_judge(absence, thread->verdict);
        thread->verdict_ns = 0;
    }
    /* A program that has closed its loop, or its connection, is not stalling it. */
    if (absence_is_under_way(absence) && absence->start_ns != thread->checked_start_ns &&
        minus(now_ns, absence->start_ns) >= 2 * patience_ns(stalls)) {
        thread->checked_start_ns = absence->start_ns;
        forget_closed(thread);
    }
    if (!should_serve(stalls, thread) || thread->has_new_program)
        return false;
    loop_watch_update(stalls, thread, now_ns);
    struct range accepted;
    if (accepts_find(stalls, thread, minus(now_ns, absence->start_ns) >= patience_ns(stalls),
                     &accepted))
        doubt(stalls, thread, accepted);
    absence_tick(absence, now_ns);
    return true;
}

static void tick(void *context, uint64_t now_ns)
{
    struct stalls *stalls = context;
    VEC(struct loop_thread *) done = {0};
    search_forks(stalls, now_ns);
    read_waits(stalls, now_ns);
    map_each (entry, &stalls->serving)
        if (!tick_thread(stalls, entry->pointer, now_ns))
            vec_push(&done, entry->pointer);
    vec_each (thread, &done)
        stop_serving(stalls, *thread, now_ns);
    vec_free(&done);
    stalls->ticked_ns = now_ns;
}

static bool is_wanted(const struct stalls *stalls)
{
    return stalls->trigger < stalls->config->triggers.count;
}

static void stalls_follow(struct source *source, const struct task_change *change)
{
    struct stalls *stalls = (struct stalls *)source;
    pid_t tid = change->task->tid;
    /* A sampler that polls sees no births, and finds new processes instead. */
    bool is_new = change->has_new_space && (stalls->opened_ns || stalls->config->command);
    if (is_wanted(stalls) && is_new)
        vec_push(&stalls->forks, (struct fork){tid, .born_ns = change->time_ns});
    if (change->kind != TASK_EXEC)
        return;
    struct loop_thread *thread = map_pointer(&stalls->threads, (uint32_t)tid);
    if (thread)
        thread->has_new_program = true;
    for (size_t i = stalls->forks.count; i--;)
        if (stalls->forks.items[i].pid == tid)
            vec_remove(&stalls->forks, i, 1);
}

static struct source *stalls_open(const struct source_config *config,
                                  const struct source_host *host, struct error *err)
{
    (void)err;
    struct stalls *stalls = must_calloc(1, sizeof *stalls);
    *stalls = (struct stalls){.source = {.type = &stalls_source_type, .fd = -1},
                              .config = config,
                              .host = host,
                              .tasks = target_tasks(host->target)};
    while (is_wanted(stalls) && config->triggers.items[stalls->trigger].type != &on_stall)
        stalls->trigger++;
    if (is_wanted(stalls)) {
        triggers_set_listener(host->triggers,
                              (struct trigger_listener){observe, tick, doubt_waits, stalls});
        triggers_claim_breakpoints(host->triggers, 1);
    }
    return &stalls->source;
}

static int stalls_check(struct source *source, struct error *err)
{
    struct stalls *stalls = (struct stalls *)source;
    pid_t pid = stalls->config->pid;
    if (!is_wanted(stalls) || stalls->config->command)
        return 0;
    stalls->opened_ns = clock_now_ns(stalls->config->clock);
    int cause = pid && procfs_syscall(pid, pid, &(struct procfs_syscall){0}) < 0 ? errno : 0;
    if (!is_denial(cause) || !procfs_has_memory(pid))
        return 0;
    return error_set(err,
                     "--on-stall must read what process %d waits on, and that is not permitted: %s",
                     pid, diagnosis_text(diagnose_target(pid, cause, TARGET_USE_READ)).text);
}

static void stalls_close(struct source *source)
{
    struct stalls *stalls = (struct stalls *)source;
    struct triggers *triggers = stalls->host->triggers;
    if (is_wanted(stalls)) {
        triggers_set_listener(triggers, (struct trigger_listener){0});
        if (!stalls->has_served)
            triggers_set_hint(triggers, stalls->trigger,
                              "no thread was seen to wait for events or requests; for a program "
                              "that is no server, use --on-busy or --on-slow");
        if (stalls->was_refused && !stalls->has_read)
            triggers_set_failed(triggers, stalls->trigger);
    }
    map_each (entry, &stalls->threads)
        call_watch_close(&((struct loop_thread *)entry->pointer)->watch);
    map_free_objects(&stalls->threads);
    map_free(&stalls->serving);
    vec_free(&stalls->unread);
    vec_free(&stalls->forks);
    vec_free(&stalls->inputs);
    intern_free(&stalls->programs);
    sockets_free(&stalls->sides.sockets);
    free(stalls);
}

const struct source_type stalls_source_type = {
    .open = stalls_open,
    .check = stalls_check,
    .follow = stalls_follow,
    .close = stalls_close,
};
