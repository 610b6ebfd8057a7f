#include "code/runtimes/python/late.h"

#include "code/runtimes/places.h"
#include "code/runtimes/python/trampolines.h"

/* The call that one native frame of the loop was running. */
struct python_innermost {
    struct python_testimony testimony;
    uint64_t address; /* Of its Python frame; 0 if no read has found its code there. */
    struct python_sighting sighting;
    size_t first, end; /* The steady frames that the loop runs, among the stays. */
};

struct search {
    struct python_late *late;
    const struct python_process *process;
    const struct unwound_stack *stack;
    const struct python_loops *loops;
    const struct python_history *history; /* NULL if each loop runs one call. */
};

static struct python_innermost find_innermost(const struct search *search,
                                              const struct python_loop *loop)
{
    struct python_innermost found = {.testimony =
                                         python_witness(&search->late->witnesses, search->process,
                                                        search->stack, search->loops, loop)};
    /* Across some calls, a build keeps its pointer into the bytecode nowhere that we can trust. */
    const struct python_frame *leaf =
        search->history && !found.testimony.code && loop == search->loops->items
            ? python_steady_leaf(search->history, search->stack->capture->time_ns)
            : NULL;
    if (leaf)
        found.testimony = (struct python_testimony){leaf->code, leaf->offset};

    /* Some builds have the frame's address only in the native frame. */
    const struct stack_capture *capture = search->stack->capture;
    uint64_t registers = python_loop_registers(loop), sp = loop->regs.value[capture->arch->sp];
    uint64_t cfa = search->stack->frames->items[loop->index].cfa;
    size_t count = search->history && found.testimony.code ? MAX_REGS + PYTHON_LOOP_WORDS : 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t address = i < MAX_REGS ? loop->regs.value[i] : 0, at = sp + 8 * (i - MAX_REGS);
        if (i < MAX_REGS ? !(registers >> i & 1)
                         : at >= cfa || !stack_copy_read(capture->copy, at, &address))
            continue;
        const struct python_sighting *sighting = map_pointer(
            &search->late->steady.sightings, python_frame_key(address, found.testimony.code));
        /* A word may be left from an earlier call, so two addresses are as good as none. */
        if (sighting && found.address && found.address != address)
            return (struct python_innermost){.testimony = leaf ? (struct python_testimony){0}
                                                               : found.testimony};
        if (sighting) {
            found.address = address;
            found.sighting = *sighting;
        }
    }
    return leaf && found.address != leaf->address ? (struct python_innermost){0} : found;
}

static bool holds_shim(const struct search *search, size_t loop, const struct python_frame *shim)
{
    const struct python_loop *native = &search->loops->items[loop];
    return shim->address >= native->regs.value[search->stack->capture->arch->sp] &&
           shim->address < search->stack->frames->items[native->index].cfa;
}

/* Shares the steady frames out among the loops, from the root, up to the first that the sample
 * contradicts. */
static void share_out(const struct search *search, size_t count)
{
    size_t loop = search->loops->count;
    struct python_innermost *innermost = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct python_frame *frame = &search->history->stays.items[i].frame;
        bool is_shim = frame->flags & PYTHON_FRAME_IS_SHIM;
        if (frame->flags) {
            if (is_shim && i + 1 < count &&
                frame[0].flags == search->history->stays.items[i + 1].frame.flags)
                continue; /* From 3.15, a thread's root is a shim of no loop. */
            uint64_t last_code = i ? search->history->stays.items[i - 1].frame.code : 0;
            if (!loop-- || (is_shim && !holds_shim(search, loop, frame)) ||
                (innermost && innermost->testimony.code && innermost->testimony.code != last_code))
                return;
            if (innermost && innermost->end > innermost->first) {
                const struct python_frame *last = &search->history->stays.items[i - 1].frame;
                innermost->testimony = (struct python_testimony){last->code, last->offset};
                innermost->address = last->address;
            }
            innermost = &search->late->innermost.items[loop];
            innermost->first = innermost->end = i + is_shim;
        }
        if (is_shim)
            continue;
        if (!innermost)
            return;
        bool is_in_its_place = frame->address == innermost->address;
        if (is_in_its_place && frame->code != innermost->testimony.code)
            return;
        /* It may be the innermost call itself, or an outer one of the same function. */
        if (!is_in_its_place && frame->code == innermost->testimony.code)
            return;
        innermost->end = i + 1;
        if (is_in_its_place && (i + 1 == count || !search->history->stays.items[i + 1].frame.flags))
            return;
    }
}

/* Whether the innermost call is known to come straight from the last steady frame, or from C. */
static bool has_no_gap(const struct python_innermost *innermost, const struct python_frame *last)
{
    return last ? innermost->sighting.caller == python_frame_key(last->address, last->code)
                : innermost->sighting.is_from_c;
}

static void add_calls(const struct search *search, size_t loop, struct python_calls *calls)
{
    const struct python_process *process = search->process;
    const struct python_innermost *innermost = &search->late->innermost.items[loop];
    const struct python_stay *stays = search->history ? search->history->stays.items : NULL;
    const struct python_loop *native = &search->loops->items[loop];
    size_t index = native->index, end = innermost->end;
    const struct python_frame *last =
        stays && end > innermost->first ? &stays[end - 1].frame : NULL;
    bool is_steady = last && last->address == innermost->address;

    struct python_code *code = map_pointer(&process->codes->by_address, innermost->testimony.code);
    python_add_call(calls, process, search->stack, index, code, innermost->address,
                    innermost->testimony.offset);
    if (!code && native->has_trampoline)
        vec_last(calls)->place = python_trampoline_place(process->reader->runtime,
                                                         &search->stack->frames->items[index + 1],
                                                         search->stack->capture->time_ns);
    if (code && stays && !is_steady && !has_no_gap(innermost, last))
        python_add_call(calls, process, search->stack, index, NULL, 0, 0);

    /* The last steady frame may have been anywhere in its code. */
    for (size_t i = end - is_steady; last && i-- > innermost->first;) {
        const struct python_frame *frame = &stays[i].frame;
        python_add_call(
            calls, process, search->stack, index,
            python_codes_find(process->codes, process->reader, frame->code, frame->identity),
            frame->address, frame == last ? PYTHON_NO_OFFSET : frame->offset);
    }
}

bool python_late_find(struct python_late *late, const struct python_process *process,
                      const struct unwound_stack *stack, const struct python_loops *loops,
                      struct python_calls *calls)
{
    struct search search = {late, process, stack, loops, NULL};
    bool has_direct_calls = process->reader->layout.minor >= 11 && !loops->items[0].has_trampoline;
    if (has_direct_calls)
        search.history = python_steady_read(&late->steady, process, stack);
    late->innermost.count = 0;
    vec_each (loop, loops)
        vec_push(&late->innermost, find_innermost(&search, loop));
    if (search.history && stack->complete)
        share_out(&search, python_steady_count(search.history, stack->capture->time_ns));
    for (size_t loop = 0; loop < loops->count; loop++)
        add_calls(&search, loop, calls);
    vec_each (call, calls)
        if (call->place == PLACE_UNKNOWN)
            return false;
    return true;
}

void python_late_peek(struct python_late *late, const struct python_process *process,
                      const struct unwound_stack *stack, struct python_calls *calls)
{
    if (!python_steady_read(&late->steady, process, stack)->is_read)
        return;
    const struct python_history *history = python_steady_read(&late->steady, process, stack);
    for (size_t i = history->is_read ? history->stays.count : 0; i--;) {
        const struct python_stay *stay = &history->stays.items[i];
        const struct python_frame *frame = &stay->frame;
        bool has_moved = i + 1 < history->stays.count && stay[1].reads < 2;
        if (stay->reads < 2 && !calls->count)
            python_add_call(calls, process, stack, 0, NULL, 0, 0);
        else if (stay->reads >= 2 && !(frame->flags & PYTHON_FRAME_IS_SHIM))
            python_add_call(
                calls, process, stack, 0,
                python_codes_find(process->codes, process->reader, frame->code, frame->identity),
                frame->address, has_moved ? PYTHON_NO_OFFSET : frame->offset);
    }
}

void python_late_free(struct python_late *late)
{
    python_steady_free(&late->steady);
    vec_free(&late->innermost);
}
