/* Reads the interrupted thread's Python frames, which are on the heap and are mostly gone before
 * the recorder could read them. It runs in the signal handler. The thread may be half way through
 * linking a frame, so all is read through the kernel, which fails where we would crash. */
#include <stddef.h>
#include <sys/syscall.h>

#include "timer/timer.h"

#include "code/runtimes/python/walk.h"

#define MOST_SEARCH_STEPS 2048

/* A search that finds nothing is not repeated for a sample for each so many of its steps. */
#define STEPS_PER_REST 8

static bool python_fetch(struct python_reader *reader, uint64_t address, void *bytes, uint32_t size)
{
    struct iovec to = {bytes, size}, from = {(void *)address, size};
    return raw_syscall(SYS_process_vm_readv, reader->tid, (long)&to, 1, (long)&from, 1, 0) == size;
}

static uint64_t frame_if_ours(struct python_reader *reader, const struct python_layout *layout)
{
    return python_word(reader, reader->state + layout->thread_pthread) == reader->pthread
               ? python_innermost(reader, layout, reader->state)
               : 0;
}

/* New threads are at the head of their interpreter's list, so a search is rarely long. */
static uint64_t find_innermost(struct python_reader *reader, const struct python_layout *layout)
{
    uint64_t frame = reader->state ? frame_if_ours(reader, layout) : 0;
    if (frame || (reader->rests && reader->rests--))
        return frame;
    uint64_t interpreter = python_word(reader, layout->interpreters);
    uint32_t steps = 0;
    for (reader->state = 0; steps < MOST_SEARCH_STEPS; steps++) {
        if (reader->state)
            reader->state = python_word(reader, reader->state + layout->thread_next);
        if (!reader->state && !interpreter)
            break;
        if (!reader->state) {
            reader->state = python_word(reader, interpreter + layout->interpreter_threads);
            interpreter = python_word(reader, interpreter + layout->interpreter_next);
        }
        if ((frame = frame_if_ours(reader, layout)))
            return frame;
    }
    reader->rests = steps / STEPS_PER_REST;
    return 0;
}

/* NULL on failure. */
static const struct python_object *fetch_frame(struct python_reader *reader,
                                               const struct python_layout *layout, uint64_t address)
{
    if (address < reader->window_start || address > reader->window_last) {
        uint64_t below = layout->minor >= 11 ? address % PYTHON_WINDOW_SIZE : 0;
        reader->window_start = address - below;
        reader->window_last = address;
        if (!python_fetch(reader, reader->window_start, reader->bytes,
                          (uint32_t)below + layout->frame_size % sizeof(struct python_object)))
            return NULL;
    }
    return (const void *)&reader->bytes[address - reader->window_start];
}

/* Reads the first `count` of `reader->parts`, end to end. Returns how many it could. */
static size_t fetch_parts(struct python_reader *reader, size_t count, void *bytes, size_t each)
{
    struct iovec to = {bytes, count * each};
    long size = raw_syscall(SYS_process_vm_readv, reader->tid, (long)&to, 1, (long)reader->parts,
                            (long)count, 0);
    return size > 0 ? (size_t)size / each : 0;
}

/* Does python_identify() for a batch of frames from `first` on, in two system calls. Returns the
 * frame after them. */
static struct python_frame *identify(struct python_reader *reader,
                                     const struct python_layout *layout, struct python_frame *first)
{
    size_t size = layout->code_size % sizeof(struct python_object), count = 0;
    struct python_frame *end = first;
    for (; end < &reader->read.frames[reader->read.count] && count < PYTHON_BATCH; end++)
        if (!(end->flags & PYTHON_FRAME_IS_SHIM))
            reader->parts[count++] = (struct iovec){(void *)end->code, size};
    count = fetch_parts(reader, count, reader->bytes, size);
    for (size_t i = 0; i < count; i++) {
        uint64_t name = python_member((const void *)&reader->bytes[i * size], layout->code_name);
        reader->parts[i] = (struct iovec){(void *)(name + layout->text_hash), sizeof(uint64_t)};
    }
    count = fetch_parts(reader, count, reader->hashes, sizeof(uint64_t));
    for (size_t i = 0; i < count; first++) {
        if (first->flags & PYTHON_FRAME_IS_SHIM)
            continue;
        first->identity =
            python_identity(layout, (const void *)&reader->bytes[i * size], reader->hashes[i]);
        i++;
    }
    return end;
}

/* Returns whether the frames are sound. */
static bool add_frames(struct python_reader *reader, const struct python_layout *layout,
                       uint64_t address)
{
    struct python_frames *read = &reader->read;
    const struct python_object *object;
    reader->window_last = read->count = 0;
    while (address && read->count < PYTHON_SAMPLED_FRAMES &&
           (object = fetch_frame(reader, layout, address & ~(uint64_t)7)))
        address = python_decode(layout, address, object, &read->frames[read->count++]);
    for (struct python_frame *frame = read->frames; frame < &read->frames[read->count];)
        frame = identify(reader, layout, frame);
    read->is_whole = !address && read->count && python_is_root(&read->frames[read->count - 1]);
    return read->is_whole && read->frames[0].identity;
}

size_t python_read(struct python_reader *reader, uint64_t pc)
{
    const struct python_layout *layout = &timer_status.python;
    uint64_t innermost = timer_status.has_python ? find_innermost(reader, layout) : 0;
    if (!innermost)
        return 0;
    if (!add_frames(reader, layout, innermost) && python_may_be_linking(layout, pc))
        add_frames(reader, layout, python_innermost_before(reader, layout, reader->state));
    return offsetof(struct python_frames, frames) +
           reader->read.count * sizeof(struct python_frame);
}
