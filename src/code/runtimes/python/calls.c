#include "code/runtimes/python/calls.h"

#include "code/runtimes/places.h"

/* The native frame that holds this address, from `index` outwards; or their count. */
static size_t frame_around(const struct frame_list *natives, size_t index, uint64_t address)
{
    for (; index < natives->count; index++) {
        uint64_t end = natives->items[index].cfa, start = index ? natives->items[index - 1].cfa : 0;
        if (address < end && address >= start)
            break;
    }
    return index;
}

void python_pair(const struct unwound_stack *stack, const struct python_loops *loops,
                 const struct python_frame_list *frames, bool is_whole, size_t *indexes)
{
    size_t entries = 0;
    vec_each (frame, frames)
        entries += frame->flags & PYTHON_FRAME_IS_ENTRY;
    /* As the loop starts and as it returns, it has a native frame and no Python one. */
    size_t loop = is_whole && stack->complete && loops->count == entries + 1;
    size_t index = 0, first = 0;
    for (size_t i = 0; i < frames->count; i++) {
        const struct python_frame *frame = &frames->items[i];
        if (frame->flags & PYTHON_FRAME_IS_SHIM) {
            index = frame_around(stack->frames, index, frame->address);
        } else if (frame->flags & PYTHON_FRAME_IS_ENTRY || i + 1 == frames->count) {
            while (loop < loops->count && first && loops->items[loop].index <= index)
                loop++;
            index = loop < loops->count ? loops->items[loop].index : stack->frames->count;
        } else {
            continue;
        }
        while (first <= i)
            indexes[first++] = index;
    }
}

void python_add_call(struct python_calls *calls, const struct python_process *process,
                     const struct unwound_stack *stack, size_t index, struct python_code *code,
                     uint64_t address, int32_t offset)
{
    struct python_reader *reader = process->reader;
    if (code && code->is_hidden)
        return;
    struct python_call call = {index, PLACE_UNKNOWN, 0};
    if (code)
        call.place = python_code_place(process->codes, reader, code, offset);
    /* Each new call writes the word below its CFA: a return address, or the link to its caller. */
    bool has_trampoline =
        index + 1 < stack->frames->count && stack->frames->items[index + 1].module->runtime;
    if (has_trampoline || (reader->layout.minor < 11 && index < stack->frames->count))
        call.cfa = stack->frames->items[index].cfa;
    else if (reader->layout.minor >= 11 && address)
        call.cfa = address + reader->layout.frame_previous + sizeof(uint64_t);
    vec_push(calls, call);
}

void python_splice(struct unwound_stack *stack, struct module *module,
                   const struct python_loops *loops, const struct python_calls *calls)
{
    struct frame_list *frames = stack->frames, spliced = {0};
    bool was_too_deep = !stack->complete && vec_last(frames)->cfa;
    size_t call = 0, loop = 0;
    vec_reserve(&spliced, frames->count + calls->count);
    for (size_t index = 0; index <= frames->count; index++) {
        for (; call < calls->count && calls->items[call].index <= index; call++)
            vec_push(&spliced,
                     (struct frame){module, calls->items[call].place, calls->items[call].cfa});
        while (loop < loops->count && loops->items[loop].index + 1 < index)
            loop++;
        bool is_trampoline = loop < loops->count && loops->items[loop].index + 1 == index &&
                             loops->items[loop].has_trampoline;
        if (index < frames->count && !is_trampoline)
            vec_push(&spliced, frames->items[index]);
    }
    /* The last frame's CFA says whether a larger copy would have helped. */
    if (!stack->complete)
        vec_last(&spliced)->cfa =
            was_too_deep ? vec_last(&spliced)->cfa ?: vec_last(frames)->cfa : 0;
    stack->unwound_count += spliced.count - frames->count;
    vec_free(frames);
    *frames = spliced;
}
