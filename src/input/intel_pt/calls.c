#include "input/intel_pt/calls.h"

#include <inttypes.h>

#include "code/symbols/demangle.h"
#include "event/call_stack.h"
#include "input/intel_pt/ahead.h"
#include "input/intel_pt/decode.h"

/* A system call that is restarted goes back by its own length. */
#define SYSTEM_CALL_SIZE 2

static const struct {
    const char *slice, *loss;
} gap_names[GAP_REASON_END] = {
    [GAP_LOST] = {"trace lost", "stretches of Intel PT that were lost or written over"},
    [GAP_OVERFLOW] = {"trace overflowed or paused", "times that Intel PT overflowed or was paused"},
    [GAP_MISSING_CODE] = {"missing code", "stretches of Intel PT whose code is missing"},
    [GAP_DECODE_ERROR] = {"decode error", "stretches of Intel PT that could not be decoded"},
};

struct named_place {
    struct branch_target target; /* Its function is 0 until the place is first met. */
    bool is_nameless;            /* There is no telling where its function starts. */
    bool starts_program;
};

/* Where a reading of one thread's branches has got to. */
struct position {
    const struct branch_run *next, *run;
    struct cursor in;
    struct logged_branch branch;
    uint64_t expected; /* Where it should resume. */
    bool is_running;   /* It has begun, and is in no gap. */
    bool has_begun;
    enum gap_reason gap;
    size_t starts;
};

struct thread_feed {
    struct feed feed;
    struct pt_calls *calls;
    const struct branch_run *end;
    struct position at;
    struct buffer spare;
    struct call_stack stack;

    /* The callers that each start turns out to have had, from a first reading. */
    struct function_list callers;
    VEC(size_t) first_callers;

    const char *loss_due;
    bool is_finished;
};

struct pt_calls {
    const struct raw_host *host;
    struct decoded decoded;
    VEC(struct named_place) places;
    VEC(struct thread_feed) threads;
    struct merge merge;
    struct catalog names; /* Only the functions, since the host's may move while the feeds run. */
    bool has_warned_of_unmapped;

    /* The reader's, with the catalog between them and the cache lines that the feeds use. */
    struct ahead *ahead;
    struct event *first;
};

static void name_place(struct pt_calls *calls, uint32_t number)
{
    struct catalog *catalog = calls->host->catalog;
    const struct place *place = code_map_place(calls->decoded.code, number);
    const struct module *module = place->module;
    uint32_t module_id =
        module ? catalog_module(catalog, module->path, module->build_id, module->is_kernel)
               : catalog_module(catalog, "[unknown]", "", false);
    char *name = shown_name(place->name, !module || !module->is_generated);
    uint64_t start = (place->function ?: place->address) - place->bias;
    bool is_entry = place->function == place->address;
    *vec_at(&calls->places, number) = (struct named_place){
        {place->address, catalog_function(catalog, module_id, name, start), is_entry},
        .is_nameless = !place->function,
        .starts_program = is_entry && strcmp(name, "_start") == 0};
    free(name);
}

static inline const struct named_place *place_numbered(struct pt_calls *calls, uint32_t number)
{
    if (number >= calls->places.count || !calls->places.items[number].target.function)
        name_place(calls, number);
    return &calls->places.items[number];
}

static void warn_of_missing_code(struct pt_calls *calls, uint32_t number)
{
    const struct place *place = code_map_place(calls->decoded.code, number);
    if (place->module)
        note_send(calls->host->warnings,
                  "the trace has gaps where it ran in %s, whose code is not at hand",
                  catalog_text(calls->host->catalog, place->module->path));
    else if (!calls->has_warned_of_unmapped)
        note_send(calls->host->warnings,
                  "the trace has gaps where it ran code that is in no known file, first at "
                  "0x%" PRIx64,
                  place->address);
    calls->has_warned_of_unmapped |= !place->module;
}

static void take_gap(struct thread_feed *thread, uint64_t time_ns)
{
    struct position *at = &thread->at;
    enum gap_reason reason = at->branch.detail;
    bool is_same = at->has_begun && !at->is_running && at->gap == reason;
    if (is_same || (reason == GAP_LOST && !at->is_running)) {
        thread->stack.time_ns = at->has_begun ? MAX(thread->stack.time_ns, time_ns) : 0;
        return;
    }
    if (reason == GAP_MISSING_CODE && thread->stack.found_callers)
        warn_of_missing_code(thread->calls, at->branch.place);
    call_stack_gap(&thread->stack, time_ns, gap_names[reason].slice);
    thread->loss_due = gap_names[reason].loss;
    at->gap = reason;
    at->has_begun = true;
    at->is_running = false;
}

static void start(struct thread_feed *thread, uint64_t time_ns, uint32_t function)
{
    size_t index = thread->at.starts++;
    thread->at.is_running = thread->at.has_begun = true;
    if (thread->stack.found_callers) {
        vec_push(&thread->first_callers, thread->callers.count);
        call_stack_start(&thread->stack, time_ns, function, NULL, 0);
        return;
    }
    const size_t *first = &thread->first_callers.items[index];
    call_stack_start(&thread->stack, time_ns, function, thread->callers.items + first[0],
                     first[1] - first[0]);
}

/* A device's interrupt lands in the middle of a table of stubs. Otherwise the thread has been
 * switched out and in: its trace stopped in one function of the scheduler and goes on in another,
 * above the same callers. */
static void resume_in_kernel(struct thread_feed *thread, uint64_t time_ns, struct branch_target to)
{
    bool is_interrupt = thread->at.branch.detail;
    to.is_entry |= is_interrupt;
    if (is_interrupt)
        call_stack_divert(&thread->stack, time_ns, thread->at.expected, to);
    else
        call_stack_jump(&thread->stack, time_ns, to);
}

static void take_resume(struct thread_feed *thread, uint64_t time_ns, const struct named_place *to)
{
    struct position *at = &thread->at;
    bool goes_on = at->is_running && at->expected - to->target.address <= SYSTEM_CALL_SIZE;
    if (goes_on)
        thread->stack.time_ns = MAX(thread->stack.time_ns, time_ns);
    else if (at->is_running && address_is_kernel(to->target.address))
        resume_in_kernel(thread, time_ns, to->target);
    else if (!at->is_running || to->starts_program || to->is_nameless)
        start(thread, time_ns, to->target.function);
    else
        call_stack_divert(&thread->stack, time_ns, at->expected, to->target);
}

static uint64_t time_of(const struct thread_feed *thread)
{
    const struct branch_run *run = thread->at.run;
    uint64_t time_ns = thread->at.branch.time_ns;
    if (run->is_timed)
        return time_ns;
    double pace = thread->calls->decoded.paces.items[run->trace];
    return run->start_ns + (uint64_t)((double)(time_ns - run->start_ns) * pace);
}

static inline void take_branch(struct thread_feed *thread)
{
    struct position *at = &thread->at;
    struct call_stack *stack = &thread->stack;
    branch_read_next(&at->in, &at->branch);
    uint64_t time_ns = time_of(thread);
    enum branch_kind kind = at->branch.kind;
    if (kind == BRANCH_GAP) {
        take_gap(thread, time_ns);
        return;
    }
    if (kind == BRANCH_LEAVE) {
        call_stack_end_to(stack, time_ns, 0);
        at->expected = 0;
        return;
    }
    const struct named_place *to = place_numbered(thread->calls, at->branch.place);
    if (kind == BRANCH_RESUME) {
        take_resume(thread, time_ns, to);
    } else if (!at->is_running) {
        return;
    } else if (kind == BRANCH_CALL) {
        uint32_t function = to->target.function; /* Naming another place may move this one. */
        call_stack_call(stack, time_ns, function,
                        place_numbered(thread->calls, at->branch.detail)->target.address);
    } else if (kind == BRANCH_RETURN && to->starts_program) {
        start(thread, time_ns, to->target.function); /* The kernel's way out of an exec. */
    } else if (kind == BRANCH_RETURN) {
        call_stack_return(stack, time_ns, to->target);
    } else if (kind == BRANCH_JUMP) {
        call_stack_jump(stack, time_ns, to->target);
    } else if (kind == BRANCH_UNWIND) {
        call_stack_unwind(stack, time_ns, to->target);
    } else {
        at->expected = to->target.address;
        stack->time_ns = MAX(stack->time_ns, time_ns);
    }
}

static void open_run(struct thread_feed *thread)
{
    struct position *at = &thread->at;
    at->run = at->next++;
    at->in = branch_run_read(&thread->calls->decoded.store, at->run, &thread->spare);
    at->branch.time_ns = at->run->start_ns;
}

static void find_callers(struct thread_feed *thread)
{
    const struct position beginning = thread->at;
    const struct call_stack empty = thread->stack;
    thread->stack.found_callers = &thread->callers;
    vec_reserve(&thread->callers, 1);
    while (thread->at.next < thread->end)
        for (open_run(thread); thread->at.in.left;)
            take_branch(thread);
    vec_push(&thread->first_callers, thread->callers.count);
    call_stack_free(&thread->stack);
    vec_free(&thread->spare);
    thread->stack = empty;
    thread->at = beginning;
    thread->loss_due = NULL;
}

static bool give(struct thread_feed *thread, struct event event)
{
    event.time_ns = thread->stack.time_ns;
    event.pid = thread->stack.pid;
    event.tid = thread->stack.tid;
    thread->feed.head = event;
    return true;
}

static bool next_event(struct feed *feed)
{
    struct thread_feed *thread = (struct thread_feed *)feed;
    struct position *at = &thread->at;
    while (!call_stack_next(&thread->stack, &feed->head)) {
        if (thread->loss_due) {
            const char *reason = thread->loss_due;
            thread->loss_due = NULL;
            return give(thread,
                        (struct event){.type = EVENT_LOSS, .loss = {.reason = reason, .count = 1}});
        }
        if (at->in.left) {
            take_branch(thread);
        } else if (at->run) {
            uint64_t instructions = at->run->instructions;
            at->run = NULL;
            if (instructions)
                return give(thread, (struct event){.type = EVENT_INSTRUCTIONS,
                                                   .instructions.count = instructions});
        } else if (at->next < thread->end) {
            open_run(thread);
        } else if (!thread->is_finished) {
            call_stack_finish(&thread->stack, 0);
            thread->is_finished = true;
            vec_free(&thread->spare);
        } else {
            return false;
        }
    }
    return true;
}

struct pt_calls *pt_calls_new(struct pt_capture *capture, const struct raw_host *host)
{
    struct pt_calls *calls = must_calloc(1, sizeof *calls);
    calls->host = host;
    if (host->tap.take) {
        host->tap.take(host->tap.context, capture);
        return calls;
    }
    decode_capture(&calls->decoded, capture, host);
    vec_each (run, &calls->decoded.runs) {
        const struct thread_feed *last = calls->threads.count ? vec_last(&calls->threads) : NULL;
        if (!last || last->stack.tid != run->tid || last->stack.pid != run->pid)
            vec_push(&calls->threads,
                     (struct thread_feed){.feed = {next_event, calls->threads.count},
                                          .calls = calls,
                                          .at.next = run,
                                          .stack = {&calls->names, run->pid, run->tid}});
        vec_last(&calls->threads)->end = run + 1;
    }
    /* This also names every place, so the feeds have no more use for the host. */
    vec_each (thread, &calls->threads)
        find_callers(thread);
    vec_each (place, &calls->places)
        *vec_at(&calls->names.functions, place->target.function) =
            host->catalog->functions.items[place->target.function];
    vec_each (thread, &calls->threads)
        merge_add(&calls->merge, &thread->feed);
    calls->ahead = ahead_new(&calls->merge, host->catalog);
    pt_calls_advance(calls);
    return calls;
}

void pt_calls_free(struct pt_calls *calls)
{
    if (!calls)
        return;
    ahead_free(calls->ahead);
    vec_each (thread, &calls->threads) {
        call_stack_free(&thread->stack);
        vec_free(&thread->spare);
        vec_free(&thread->callers);
        vec_free(&thread->first_callers);
    }
    vec_free(&calls->threads);
    vec_free(&calls->places);
    vec_free(&calls->names.functions);
    merge_free(&calls->merge);
    if (calls->decoded.code)
        decoded_free(&calls->decoded);
    free(calls);
}

struct event *pt_calls_first(const struct pt_calls *calls)
{
    return calls->first;
}

void pt_calls_advance(struct pt_calls *calls)
{
    calls->first = ahead_next(calls->ahead);
}
