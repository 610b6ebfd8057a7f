#include "source/goroutines/state.h"

#include "code/runtimes/go/go.h"

/* Between two ticks. */
#define LONGEST_USUAL_GAP_NS (25 * MILLISECOND)

struct goroutine_calls *goroutine_calls_new(const struct source_host *host,
                                            const struct trigger_functions *functions,
                                            struct goroutine_hits hits)
{
    struct goroutine_calls *calls = must_calloc(1, sizeof *calls);
    *calls = (struct goroutine_calls){.host = host, .functions = functions, .hits = hits};
    return calls;
}

void goroutine_calls_free(struct goroutine_calls *calls)
{
    map_each (entry, &calls->processes)
        go_process_free(calls, entry->pointer);
    map_free(&calls->processes);
    free(calls);
}

static void sight(struct subject it, struct sighting sighting)
{
    whereabouts_add(&it.goroutine->where, sighting, margin_ns(it.calls));
    if (!sighting.tid)
        return;
    struct goroutine *last = map_pointer(&it.process->by_thread, (uint32_t)sighting.tid);
    if (last && last != it.goroutine && whereabouts_thread(&last->where) == sighting.tid)
        last->where.left_ns = last->where.left_ns ?: sighting.since_ns;
    map_set_pointer(&it.process->by_thread, (uint32_t)sighting.tid, it.goroutine);
}

static void sight_on_thread(struct subject it, pid_t tid, uint64_t since_ns, uint64_t time_ns)
{
    sight(it, (struct sighting){THREAD_RUNNING, tid, NULL, since_ns, time_ns});
}

/* A sample is known to be a goroutine's by where its stack lies, so what it seemed to show counts
 * only if the stack has not moved since. */
static void take_identity(struct subject it, const struct goroutine_state *state, uint64_t time_ns)
{
    struct goroutine *goroutine = it.goroutine;
    bool has_moved = state->stack_top && state->stack_top != goroutine->state.stack_top;
    vec_each (call, &goroutine->calls) {
        bool is_unread = call->span.goroutine & GOROUTINE_UNREAD;
        if (has_moved && !is_unread)
            call->over_ns = 0;
        if (state->status == GOROUTINE_ENDED ||
            (state->id && !is_unread && call->span.goroutine != state->id))
            call->over_ns = call->over_ns ?: time_ns;
        else if (state->id && !call->span.has_fired)
            call->span.goroutine = state->id;
    }
    calls_end_those_over(it);
    if (!state->status)
        return;
    if (map_pointer(&it.process->by_stack_top, goroutine->state.stack_top) == goroutine)
        map_remove(&it.process->by_stack_top, goroutine->state.stack_top);
    if (state->stack_top)
        map_set_pointer(&it.process->by_stack_top, state->stack_top, goroutine);
    goroutine->state = *state;
}

/* A thread that sleeps in the goroutine's system call has had the goroutine all that while. One
 * that has just woken may have slept in the scheduler. */
static uint64_t on_thread_since_ns(struct subject it, const struct task *task, struct range read)
{
    if (task->since_ns > read.start_ns)
        return read.end_ns;
    return state_is_wait(task->state) ? task->since_ns
                                      : MAX(read.start_ns - margin_ns(it.calls), task->since_ns);
}

static void take_thread(struct subject it, const struct reading *reading)
{
    const struct task *task = tasks_find(it.calls->functions->tasks, reading->tid);
    struct whereabouts *where = &it.goroutine->where;
    if (!task)
        return;
    uint64_t time_ns = reading->time.start_ns;
    uint64_t since_ns = on_thread_since_ns(it, task, reading->time);
    if (where->left_ns >= since_ns)
        where->left_ns = 0;
    sight_on_thread(it, task->tid, since_ns, MAX(since_ns, time_ns));
    vec_each (call, &it.goroutine->calls)
        if (call->function.module && it.calls->hits.seen_since_ns &&
            task->state == THREAD_BLOCKED && task->since_ns < call->live_ns &&
            reading->stack.depth && call_find(call, &reading->stack) >= 0)
            call_prove_live(it, call, time_ns, NULL, true);
}

static void take_reading(struct subject it)
{
    struct goroutine *goroutine = it.goroutine;
    const struct reading *reading = &goroutine->next;
    const struct raw_stack *stack = reading->stack.depth ? &reading->stack : NULL;
    enum goroutine_status status = reading->state.status;
    uint64_t time_ns = reading->time.start_ns;
    bool is_off_thread = status == GOROUTINE_PARKED || status == GOROUTINE_RUNNABLE;
    bool is_still = goroutine_stood_still(&goroutine->state, &reading->state);
    bool is_known = is_still && goroutine->is_unwound;
    take_identity(it, &reading->state, time_ns);
    goroutine->read_ns = time_ns;
    if (!status)
        return;
    goroutine->still_since_ns = is_still ? goroutine->still_since_ns : time_ns;
    goroutine->is_unwound = is_known || (stack && is_off_thread);
    calls_check_watches(it, status == GOROUTINE_PARKED ? -1 : reading->tid, time_ns);
    vec_each (call, &goroutine->calls)
        if (stack && call->function.module && call_find(call, stack) == CALL_IS_OVER)
            call->over_ns = time_ns;
    if (stack && (is_off_thread || it.calls->hits.seen_since_ns))
        calls_discover(it, stack, reading->tid ?: it.process->pid, goroutine->still_since_ns);
    if (!goroutine->calls.count)
        return;

    if (!is_off_thread)
        take_thread(it, reading);
    else if (stack || is_known)
        sight(it, (struct sighting){status == GOROUTINE_PARKED ? THREAD_BLOCKED : THREAD_PREEMPTED,
                                    0, status == GOROUTINE_PARKED ? stack : NULL,
                                    goroutine->still_since_ns, time_ns});
    vec_each (call, &goroutine->calls) {
        if (!call->function.module && !call_saw_hits(it, call, call->function.call_point)) {
            call->over_ns = call->live_ns;
            call->may_go_on = true;
        } else if (!call->function.module || (is_known && call->is_in_last_park) ||
                   (stack && is_still && !call->over_ns &&
                    call->live_ns >= goroutine->still_since_ns)) {
            call_prove_live(it, call, time_ns, NULL, true);
        }
    }
    if (stack)
        calls_check(it, stack, time_ns);
    calls_end_those_over(it);
    vec_each (call, &goroutine->calls)
        call->is_in_last_park = is_off_thread && call->live_ns == time_ns;
}

/* Takes the reading that waits, if it was made before that time. A hit during a reading spoils it.
 */
static void catch_up(struct subject it, uint64_t time_ns, bool is_hit)
{
    struct range *time = &it.goroutine->next.time;
    if (time->end_ns && time->end_ns < time_ns)
        take_reading(it);
    else if (!is_hit || time->start_ns > time_ns)
        return;
    *time = (struct range){0};
    calls_send_stints(it.calls, it.goroutine);
}

static void note_activity(struct go_process *process, uint64_t time_ns)
{
    process->ran_ns = time_ns;
    process->unread_since_ns = process->unread_since_ns ?: time_ns;
}

static struct subject subject_of(struct goroutine_calls *calls, struct goroutine_hit hit)
{
    struct subject it = {calls, go_process_of(calls, hit.task->process), NULL};
    it.goroutine = it.process ? go_process_goroutine(it.process, hit.g) : NULL;
    if (!it.goroutine)
        return it;
    note_activity(it.process, hit.time_ns);
    catch_up(it, hit.time_ns, true);
    calls_check_watches(it, hit.task->tid, hit.time_ns);
    if (!it.goroutine->calls.count)
        whereabouts_clear(&it.goroutine->where);
    sight_on_thread(it, hit.task->tid, hit.time_ns, hit.time_ns);
    it.goroutine->is_unwound = false;
    return it;
}

/* The latest of the trigger's calls that return there; for A..B, to 0. */
static struct goroutine_call *call_to(const struct goroutine *goroutine, size_t trigger,
                                      uint64_t return_address)
{
    vec_each (call, &goroutine->calls)
        if (call->span.trigger == trigger && call->return_address == return_address)
            return call;
    return NULL;
}

/* The calls that began after it were inside it. */
static void end_with_later_calls(struct subject it, const struct goroutine_call *call,
                                 uint64_t time_ns)
{
    size_t first = (size_t)(call - it.goroutine->calls.items), trigger = call->function.trigger;
    calls_send_stints(it.calls, it.goroutine);
    for (size_t i = it.goroutine->calls.count; i-- > first;)
        if (it.goroutine->calls.items[i].function.trigger == trigger)
            call_end(it.calls, it.goroutine, i, time_ns);
}

void goroutine_calls_enter(struct goroutine_calls *calls, struct goroutine_hit hit, uint64_t cfa,
                           uint64_t return_address)
{
    struct subject it = subject_of(calls, hit);
    const struct timed_function *function = NULL;
    if (!it.goroutine)
        return;
    vec_each (known, &it.process->functions)
        if (known->trigger == hit.trigger && known->call_point == hit.address)
            function = known;
    if (!function)
        return;
    struct goroutine_call *earlier = call_to(it.goroutine, hit.trigger, return_address);
    if (earlier) {
        earlier->span.is_whole &= call_saw_hits(it, earlier, hit.address);
        end_with_later_calls(it, earlier, hit.time_ns);
    }
    struct span span = span_begin_sampled(calls->host->triggers, hit.trigger, it.process->pid,
                                          hit.task->tid, hit.time_ns, hit.time_ns);
    /* A short call that parks shows in no sample, so only its return gives its length. */
    span.is_whole = seen_since_ns(calls, it.process, hit.trigger, return_address) <= hit.time_ns;
    span.is_open_at_start = false;
    struct goroutine_call *call = call_push(it, *function, span, return_address);
    call->entry_cfa = cfa;
    if (!frame_is_of_function(&call->caller, function))
        it.process->wants[hit.trigger].latest_return = return_address;
}

/* A direct call can have reached nothing else, so it does not matter when its return was first
 * watched. */
static bool is_direct(const struct goroutine_call *call)
{
    uint64_t target;
    return call->caller.module &&
           module_call_before(call->caller.module, ARCH_NATIVE, call->caller.address + 1,
                              &target) == CALL_DIRECT &&
           target == call->function.code.start;
}

void goroutine_calls_return(struct goroutine_calls *calls, struct goroutine_hit hit)
{
    struct subject it = subject_of(calls, hit);
    struct goroutine_call *call =
        it.goroutine ? call_to(it.goroutine, hit.trigger, hit.address) : NULL;
    if (!call)
        return;
    if (call_saw_hits(it, call, hit.address) ||
        (call_saw_hits(it, call, call->function.call_point) && is_direct(call)))
        call_prove_live(it, call, hit.time_ns, NULL, call->is_in_last_park);
    end_with_later_calls(it, call, hit.time_ns);
}

void goroutine_calls_pass(struct goroutine_calls *calls, struct goroutine_hit hit, bool ends,
                          bool begins)
{
    struct subject it = subject_of(calls, hit);
    if (!it.goroutine)
        return;
    struct goroutine_call *open = call_to(it.goroutine, hit.trigger, 0);
    if (open && ends && call_saw_hits(it, open, open->function.call_point)) {
        open->span.is_whole = true;
        call_prove_live(it, open, hit.time_ns, NULL, true);
    }
    if (open)
        end_with_later_calls(it, open, hit.time_ns);
    if (!begins)
        return;
    struct span span =
        span_begin(calls->host->triggers, hit.trigger, it.process->pid, hit.task->tid, hit.time_ns);
    span.is_whole = false;
    call_push(it, (struct timed_function){.trigger = hit.trigger, .call_point = hit.address}, span,
              0);
}

/* The address of the outermost frame that was unwound. In a whole stack, that is the top. */
static uint64_t position_of(const struct raw_stack *stack)
{
    uint32_t at = stack->depth;
    while (at && !stack->frames[at - 1].cfa)
        at--;
    return at ? stack->frames[at - 1].cfa : 0;
}

/* Until it has been read, a goroutine's stack is known only by the frames of its calls. */
static bool has_stack(const struct goroutine *goroutine, const struct raw_stack *stack)
{
    vec_each (call, &goroutine->calls)
        for (uint32_t i = 0; call->span.goroutine & GOROUTINE_UNREAD && i < stack->depth; i++)
            if (call->entry_cfa && stack->frames[i].cfa == call->entry_cfa)
                return true;
    uint64_t position = position_of(stack);
    return goroutine->read_ns && position > goroutine->state.stack_low &&
           position <= goroutine->state.stack_top;
}

/* A stack that is not known to be the goroutine's may yet be, if it has moved or is the thread's.
 */
static bool may_have_stack(const struct goroutine *goroutine, const struct event *event)
{
    const struct raw_stack *stack = event->raw_stack;
    if (!stack->complete || !stack->depth)
        return true;
    vec_each (call, &goroutine->calls)
        if (call->function.module && call_find(call, stack) != CALL_IS_OVER)
            return true;
    return event->type == EVENT_SAMPLE && !go_is_goroutine_root(&stack->frames[stack->depth - 1]);
}

static void observe_stack(struct subject it, const struct task *task, const struct event *event)
{
    const struct raw_stack *stack = event->raw_stack;
    uint64_t time_ns = event->type == EVENT_WAIT_STACK ? task->since_ns : event->time_ns;
    struct goroutine *last = it.goroutine;
    if (!last || !has_stack(last, stack))
        it.goroutine = map_pointer(&it.process->by_stack_top, position_of(stack));
    if (last && last != it.goroutine) {
        if (it.goroutine || !may_have_stack(last, event))
            last->where.left_ns = last->where.left_ns ?: time_ns;
        else if (last->where.left_ns == time_ns)
            last->where.left_ns = 0;
    }
    if (!it.goroutine)
        return;
    catch_up(it, time_ns, false);
    if (!it.goroutine->calls.count)
        whereabouts_clear(&it.goroutine->where);
    calls_check_watches(it, task->tid, time_ns);
    calls_check(it, stack, time_ns);
    calls_discover(it, stack, task->tid, time_ns);
    if (it.goroutine->where.left_ns == time_ns)
        it.goroutine->where.left_ns = 0;
    sight_on_thread(it, task->tid, MAX(time_ns - margin_ns(it.calls), task->since_ns), time_ns);
    it.goroutine->is_unwound = false;
    vec_each (call, &it.goroutine->calls)
        call->is_in_last_park = false;
    calls_send_stints(it.calls, it.goroutine);
}

void goroutine_calls_observe(struct goroutine_calls *calls, const struct event *event)
{
    struct subject it = {calls, map_pointer(&calls->processes, (uint32_t)event->pid), NULL};
    const struct task *task = it.process ? tasks_find(calls->functions->tasks, event->tid) : NULL;
    if (!task)
        return;
    it.process->process = task->process;
    note_activity(it.process, event->time_ns);
    it.goroutine = map_pointer(&it.process->by_thread, (uint32_t)event->tid);
    if (it.goroutine)
        catch_up(it, event->time_ns, false);
    if (it.goroutine && whereabouts_thread(&it.goroutine->where) != event->tid)
        it.goroutine = NULL;
    if (event->type == EVENT_STATE && event->state.state == THREAD_BLOCKED && it.goroutine)
        it.goroutine->where.left_ns = it.goroutine->where.left_ns ?: event->time_ns;
    if (event->type == EVENT_STATE && event->state.state == THREAD_GONE)
        map_remove(&it.process->by_thread, (uint32_t)event->tid);
    else if (event->raw_stack)
        observe_stack(it, task, event);
}

static void add_wants(struct subject it, uint64_t now_ns, uint64_t oldest_ns[MAX_TRIGGERS])
{
    vec_each (call, &it.goroutine->calls) {
        size_t trigger = call->function.trigger;
        struct goroutine_wants *wants = &it.process->wants[trigger];
        uint64_t age_ns = call->live_ns - call->first_ns;
        if (!call->function.code.size || call->over_ns || call_is_nested(it.goroutine, call))
            continue;
        if (age_ns > oldest_ns[trigger] &&
            minus(now_ns, call->span.sure_ns) >=
                triggers_limit_ns(it.calls->host->triggers, trigger) / 4) {
            oldest_ns[trigger] = age_ns;
            wants->slow_return = call->return_address;
        }
        bool has_stood_still = call->is_in_last_park &&
                               minus(call->live_ns, it.goroutine->still_since_ns) > age_ns / 2;
        if (age_ns > wants->unsure_ns && call->needs_entries && !has_stood_still) {
            wants->unsure_ns = age_ns;
            wants->unsure_entry = call->function.call_point;
        }
    }
}

/* A call whose entry was not seen is found once two scans have seen its goroutine parked. */
static bool may_hide_call(const struct goroutine_calls *calls, const struct go_process *process)
{
    vec_each (function, &process->functions)
        if (triggers_takes_samples(calls->host->triggers, function->trigger) &&
            seen_since_ns(calls, process, function->trigger, function->call_point) == UINT64_MAX)
            return !calls->hits.seen_since_ns || process->scanned_before_ns <= process->ran_ns;
    return false;
}

static void tick_process(struct goroutine_calls *calls, struct go_process *process, uint64_t now_ns)
{
    uint64_t oldest_ns[MAX_TRIGGERS] = {0};
    for (size_t i = 0; i < MAX_TRIGGERS; i++)
        process->wants[i] =
            (struct goroutine_wants){.latest_return = process->wants[i].latest_return};
    size_t kept = 0;
    for (size_t i = 0; i < process->busy.count; i++) {
        struct subject it = {calls, process, process->busy.items[i]};
        catch_up(it, now_ns, false);
        calls_check_watches(it, 0, now_ns);
        calls_set_watches(it, now_ns);
        add_wants(it, now_ns, oldest_ns);
        it.goroutine->is_busy = it.goroutine->calls.count || it.goroutine->next.time.end_ns ||
                                it.goroutine->doubt.reads_left;
        if (it.goroutine->is_busy) {
            process->busy.items[kept++] = it.goroutine;
        } else {
            whereabouts_clear(&it.goroutine->where);
            vec_free(&it.goroutine->next.frames);
            vec_free(&it.goroutine->calls);
        }
    }
    process->busy.count = kept;
    process->unread_since_ns = kept || may_hide_call(calls, process) ? now_ns : 0;
    readings_take(calls, process, now_ns);
}

/* A call that parks leaves no samples, so nothing shows how long it lasted between two ticks. */
static void note_lateness(const struct goroutine_calls *calls, const struct go_process *process,
                          uint64_t now_ns)
{
    /* Before the recording begins, the command is held while its names are checked. */
    uint64_t since_ns = MAX(process->unread_since_ns ?: now_ns, calls->host->info->began_ns);
    uint64_t gap_ns = minus(now_ns, since_ns);
    if (gap_ns <= LONGEST_USUAL_GAP_NS)
        return;
    struct triggers *triggers = calls->host->triggers;
    vec_each (function, &process->functions) {
        size_t trigger = function->trigger;
        bool may_have_calls = process->busy.count || seen_since_ns(calls, process, trigger,
                                                                   function->call_point) > since_ns;
        if (may_have_calls && gap_ns > triggers_limit_ns(triggers, trigger) / 4 &&
            triggers_takes_samples(triggers, trigger))
            source_note(calls->host,
                        "the recorder was kept from reading goroutines for a while, so a slow call "
                        "of %s may have been missed",
                        calls->functions->list->items[trigger].name);
    }
}

void goroutine_calls_tick(struct goroutine_calls *calls, uint64_t now_ns)
{
    if (trigger_list_find(calls->functions->list, SUBJECT_CALL) < 0)
        return;
    map_each (entry, &calls->processes)
        note_lateness(calls, entry->pointer, now_ns);
    go_processes_update(calls);
    map_each (entry, &calls->processes)
        tick_process(calls, entry->pointer, now_ns);
}

bool goroutine_calls_are_at_rest(const struct goroutine_calls *calls)
{
    map_each (entry, &calls->processes)
        if (((const struct go_process *)entry->pointer)->unread_since_ns)
            return false;
    return true;
}

struct goroutine_wants goroutine_calls_wants(const struct goroutine_calls *calls, pid_t pid,
                                             size_t trigger)
{
    const struct go_process *process = map_pointer(&calls->processes, (uint32_t)pid);
    return process ? process->wants[trigger] : (struct goroutine_wants){0};
}
