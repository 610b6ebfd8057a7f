#include "source/perf/decode/sample_details.h"

#include "source/perf/events/register_names.h"

#define MOST_COUNTS 65536

/* In the flags of struct perf_branch_entry. */
#define BRANCH_MISPREDICTED 1
#define BRANCH_CYCLES_SHIFT 4

/* A tracepoint's field keeps its name, should a register have the same. */
static void add_number(struct arg_list *args, const char *name, uint64_t value)
{
    struct args known = {args->items, (uint32_t)args->count};
    if (name && known.count < MAX_ARGS && !args_find(known, name))
        vec_push(args, (struct arg){.name = name, .value = value});
}

static void add_registers(struct arg_list *args, const struct sample_origin *origin)
{
    const struct sampled_event *sampled = origin->sampled;
    const struct perf_sample *sample = &origin->record->sample;
    bool is_interrupted = sampled->attr.sample_type & PERF_SAMPLE_REGS_INTR;
    struct cursor values = is_interrupted ? sample->interrupted_regs : sample->regs;
    uint64_t mask =
        is_interrupted ? sampled->attr.sample_regs_intr : sampled->attr.sample_regs_user;
    for (; mask && values.left; mask &= mask - 1) {
        unsigned bit = (unsigned)__builtin_ctzll(mask);
        uint64_t value = cursor_u64(&values);
        if (sampled->shown_regs >> bit & 1)
            add_number(args,
                       sampled->reg_names ? sampled->reg_names[bit]
                                          : register_name(origin->arch, bit),
                       value);
    }
}

/* False if the last reading may have been dropped. */
static bool count_since_last(struct sample_details *details, uint64_t key, uint64_t *count)
{
    uint64_t last = map_number(&details->counts, key) ?: map_number(&details->older_counts, key);
    bool is_known = last || !details->has_dropped_counts;
    if (details->counts.count >= MOST_COUNTS) {
        details->has_dropped_counts |= details->older_counts.count > 0;
        map_free(&details->older_counts);
        details->older_counts = details->counts;
        details->counts = (struct map){0};
    }
    map_set_number(&details->counts, key, MAX(*count + 1, 1));
    /* A reading that went down is of a new thread with the same id. */
    if (last && last - 1 <= *count)
        *count -= last - 1;
    return is_known;
}

/* Each thread has counters of its own for each CPU, and the id tells which CPU's these are. */
static void add_counts(struct sample_details *details, const struct sample_origin *origin)
{
    const struct sampled_event *sampled = origin->sampled;
    struct perf_readings readings = perf_record_readings(origin->record, &sampled->attr);
    uint64_t thread = sampled->counts_by_cpu ? 0 : (uint32_t)origin->record->tid;
    uint64_t count = MIN(sampled->counted.count, MAX_ARGS), id, value;
    for (uint64_t i = 0; i < count && perf_readings_next(&readings, &id, &value); i++) {
        uint64_t key = (origin->record->id * MAX_ARGS + i) << 22 | thread; /* PID_MAX_LIMIT */
        if (count_since_last(details, key, &value))
            add_number(&details->args, sampled->counted.items[i], value);
    }
}

static struct branch_end locate(const struct sample_origin *origin, uint64_t address)
{
    const struct mapping *mapping = address_space_find(&origin->task->process->code.space, address);
    if (mapping)
        return (struct branch_end){.module = mapping->module, .address = address - mapping->bias};
    return (struct branch_end){.module = address >> 63 ? origin->kernel : NULL, .address = address};
}

static void add_branches(struct sample_details *details, const struct sample_origin *origin)
{
    struct cursor entries = origin->record->sample.branches;
    struct cursor counters = origin->record->sample.branch_counters;
    while (entries.left && details->branches.count < MAX_BRANCHES) {
        struct branch branch = {.counters = cursor_u64(&counters)};
        branch.from = locate(origin, cursor_u64(&entries));
        branch.to = locate(origin, cursor_u64(&entries));
        uint64_t flags = cursor_u64(&entries);
        branch.mispredicted = flags & BRANCH_MISPREDICTED;
        branch.cycles = (uint16_t)(flags >> BRANCH_CYCLES_SHIFT);
        vec_push(&details->branches, branch);
    }
}

static void replace_stack(struct sample_details *details, bool complete, struct event *event)
{
    uint32_t depth = (uint32_t)MIN(details->frames.count, MAX_STACK_DEPTH);
    details->stack = (struct raw_stack){details->frames.items, depth,
                                        complete && depth == details->frames.count};
    event->raw_stack = &details->stack;
}

static bool add_frame(struct frame_list *frames, const struct sample_origin *origin,
                      uint64_t address)
{
    struct branch_end end = locate(origin, address);
    if (end.module)
        vec_push(frames, (struct frame){end.module, end.address, 0});
    return end.module;
}

/* The kernel's frames and the function that was running come from the stack that there is. */
static void use_lbr_stack(struct sample_details *details, const struct sample_origin *origin,
                          struct event *event)
{
    const struct lbr_stack *lbr = lbr_stacks_add(
        &details->lbr_stacks, origin->record, &origin->sampled->attr, origin->sampled->lbr_depth);
    if (!lbr->calls.count)
        return;
    struct frame_list *frames = &details->frames;
    bool has_leaf = false;
    for (uint32_t i = 0; event->raw_stack && i < event->raw_stack->depth && !has_leaf; i++) {
        vec_push(frames, event->raw_stack->frames[i]);
        has_leaf = !vec_last(frames)->module->is_kernel;
    }
    if (!has_leaf)
        add_frame(frames, origin, vec_last(&lbr->calls)->to);
    bool complete = false;
    for (size_t i = lbr->calls.count;
         i-- && !complete && add_frame(frames, origin, lbr->calls.items[i].from);)
        complete =
            !vec_last(frames)->module->is_kernel && frame_is_root(origin->arch, vec_last(frames));
    replace_stack(details, complete, event);
}

/* The guest's addresses would find the host's symbols. Only a copy of the user stack is known to
 * be the host's: it shows how the thread came to run the guest. */
static void use_guest_stack(struct sample_details *details, const struct sample_origin *origin,
                            struct event *event)
{
    details->guest = details->guest ?: module_new("[guest]", -1);
    vec_push(&details->frames, (struct frame){details->guest, 0, 0});
    const struct raw_stack *host = origin->record->sample.stack.left ? event->raw_stack : NULL;
    for (uint32_t i = 0; host && i < host->depth; i++)
        if (!host->frames[i].module->is_kernel)
            vec_push(&details->frames, host->frames[i]);
    replace_stack(details, host && host->complete, event);
}

void sample_details_add(struct sample_details *details, const struct sample_origin *origin,
                        struct event *event)
{
    const struct sampled_event *sampled = origin->sampled;
    const struct perf_sample *sample = &origin->record->sample;
    details->args.count = details->branches.count = details->frames.count = 0;
    if (sampled->tracepoint)
        tracepoint_decode(sampled->tracepoint, sample->raw, &details->args, &details->texts);
    if (sampled->shown_regs)
        add_registers(&details->args, origin);
    if (sampled->counted.count)
        add_counts(details, origin);

    unsigned mode = origin->record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER) {
        event->sample.in_guest = true;
        use_guest_stack(details, origin, event);
    } else if (sampled->attr.sample_type & PERF_SAMPLE_BRANCH_STACK) {
        add_branches(details, origin);
        if (sampled->attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK && !sample->stack.left)
            use_lbr_stack(details, origin, event);
    }
    event->sample.args.items = details->args.items;
    event->sample.args.count = (uint32_t)details->args.count;
    event->sample.branches = details->branches.items;
    event->sample.branch_count = (uint32_t)details->branches.count;
}

void sample_details_free(struct sample_details *details)
{
    vec_free(&details->args);
    vec_free(&details->texts);
    vec_free(&details->branches);
    vec_free(&details->frames);
    cycle_speeds_free(&details->cycle_speeds);
    lbr_stacks_free(&details->lbr_stacks);
    map_free(&details->counts);
    map_free(&details->older_counts);
    module_release(details->guest);
}
