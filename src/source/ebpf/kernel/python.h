/* Reads a CPython thread's frames in the kernel, at the instant that its stack is copied. They are
 * on the heap, and a millisecond later most of them are gone. */
#pragma once

#include "processors.h"

#include "../../../code/runtimes/python/walk.h"

#define BPF_MAP_TYPE_PERCPU_ARRAY 6
#define BPF_MAP_TYPE_LRU_HASH 9

#define PYTHON_PROCESSES 16384
#define PYTHON_THREADS 8192
#define PYTHON_SEARCH_STEPS 2048

/* A search that finds nothing is not repeated for this long for each of its steps. */
#define PYTHON_REST_NS 20000

/* A thread's own data is this close below its thread pointer, or begins there. */
#define PYTHON_PTHREAD_SIZE 4096

struct python_thread {
    uint64_t state, rests_until_ns;
};

/* It is too large for the stack. */
struct python_work {
    struct python_layout layout;
    struct python_object object;
    uint64_t thread_pointer, interpreter, state, frame;

    uint64_t window_start, window_last; /* The addresses of frames that the window holds. */
    uint8_t window[PYTHON_WINDOW_SIZE + sizeof(struct python_object)];

    /* What is sent. */
    uint8_t record[EBPF_FRAMES_AT];
    struct python_frames read;
};

/* By pid. The recorder fills it. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, PYTHON_PROCESSES);
    __type(key, uint32_t);
    __type(value, struct python_layout);
} python_layouts SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, PYTHON_THREADS);
    __type(key, uint32_t);
    __type(value, struct python_thread);
} python_threads SEC(".maps");

/* A sample can interrupt the other programs, so it has a slot of its own. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 2);
    __type(key, uint32_t);
    __type(value, struct python_work);
} python_work SEC(".maps");

static __always_inline bool python_fetch(struct python_reader *reader, uint64_t address,
                                         void *bytes, uint32_t size)
{
    return bpf_probe_read_user(bytes, size, (void *)address) == 0;
}

static __always_inline uint64_t python_frame_if_ours(struct python_work *work, uint64_t state)
{
    uint64_t pthread = python_word(NULL, state + work->layout.thread_pthread);
    return work->thread_pointer - pthread < PYTHON_PTHREAD_SIZE
               ? python_innermost(NULL, &work->layout, state)
               : 0;
}

/* The next six are not static, so that each is verified only once. The first two return whether
 * to go on. */

__noinline int python_try_next_state(uint32_t slot)
{
    struct python_work *work = bpf_map_lookup_elem(&python_work, &slot);
    if (!work)
        return false;
    if (work->state)
        work->state = python_word(NULL, work->state + work->layout.thread_next);
    if (!work->state) {
        if (!work->interpreter)
            return false;
        work->state = python_word(NULL, work->interpreter + work->layout.interpreter_threads);
        work->interpreter = python_word(NULL, work->interpreter + work->layout.interpreter_next);
    }
    work->frame = python_frame_if_ours(work, work->state);
    return !work->frame;
}

__noinline int python_add_frame(uint32_t slot)
{
    struct python_work *work = bpf_map_lookup_elem(&python_work, &slot);
    if (!work)
        return false;
    struct python_frame *frame = &work->read.frames[work->read.count % PYTHON_SAMPLED_FRAMES];
    uint64_t address = work->frame & ~7ULL;
    if (address < work->window_start || address > work->window_last) {
        uint64_t below = work->layout.minor >= 11 ? address % PYTHON_WINDOW_SIZE : 0;
        uint64_t size = below + work->layout.frame_size % sizeof(struct python_object);
        work->window_start = address - below;
        work->window_last = address;
        barrier_var(size);
        if (size > sizeof work->window ||
            !python_fetch(NULL, work->window_start, work->window, size))
            return false;
    }
    uint64_t offset = address - work->window_start;
    barrier_var(offset);
    work->frame = python_decode(&work->layout, address,
                                (void *)&work->window[offset & (PYTHON_WINDOW_SIZE - 8)], frame);
    if (!(frame->flags & PYTHON_FRAME_IS_SHIM))
        frame->identity = python_identify(NULL, &work->layout, frame->code, &work->object);
    work->read.count++;
    return work->frame != 0;
}

/* For bpf_loop(), since the verifier would follow every turn of an ordinary loop. */
static long try_next_state(uint32_t turn, uint32_t *slot)
{
    return !python_try_next_state(*slot);
}

static long add_frame(uint32_t turn, uint32_t *slot)
{
    return !python_add_frame(*slot);
}

/* New threads are at the head of their interpreter's list, so a search is rarely long. */
__noinline int python_find_thread(uint32_t slot)
{
    struct python_work *work = bpf_map_lookup_elem(&python_work, &slot);
    if (!work)
        return false;
    uint32_t tid = bpf_get_current_pid_tgid();
    struct python_thread *known = bpf_map_lookup_elem(&python_threads, &tid);
    work->state = known ? known->state : 0;
    work->frame = known ? python_frame_if_ours(work, work->state) : 0;
    if (work->frame || (known && bpf_ktime_get_ns() < known->rests_until_ns))
        return work->frame != 0;
    work->interpreter = python_word(NULL, work->layout.interpreters);
    work->state = 0;
    uint32_t steps = bpf_loop(PYTHON_SEARCH_STEPS, try_next_state, &slot, 0);
    struct python_thread found = {work->state};
    if (!work->frame)
        found.rests_until_ns = bpf_ktime_get_ns() + steps * PYTHON_REST_NS;
    bpf_map_update_elem(&python_threads, &tid, &found, BPF_ANY);
    return work->frame != 0;
}

/* Returns whether the frames are sound. */
__noinline int python_add_frames(uint32_t slot)
{
    struct python_work *work = bpf_map_lookup_elem(&python_work, &slot);
    if (!work)
        return false;
    work->read.count = 0;
    work->window_start = ~0ULL;
    bpf_loop(PYTHON_SAMPLED_FRAMES, add_frame, &slot, 0);
    uint32_t last = (work->read.count - 1) % PYTHON_SAMPLED_FRAMES;
    work->read.is_whole = !work->frame && python_is_root(&work->read.frames[last]);
    return work->read.is_whole && work->read.frames[0].identity;
}

__noinline int runs_python(void)
{
    uint32_t pid = tid_of(bpf_get_current_task_btf()->group_leader);
    return bpf_map_lookup_elem(&python_layouts, &pid) != NULL;
}

/* Reads the current thread's frames into the slot. Returns whether it has any. */
__noinline int python_read(uint32_t slot)
{
    struct task_struct *current = bpf_get_current_task_btf();
    uint32_t pid = tid_of(current->group_leader);
    struct python_layout *layout = bpf_map_lookup_elem(&python_layouts, &pid);
    struct python_work *work = bpf_map_lookup_elem(&python_work, &slot);
    if (!layout || !work)
        return false;
    work->layout = *layout;
    work->thread_pointer = BPF_CORE_READ(current, THREAD_POINTER);
    if (!python_find_thread(slot))
        return false;
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(current);
    if (!python_add_frames(slot) && python_may_be_linking(layout, BPF_CORE_READ(regs, USER_PC))) {
        work->frame = python_innermost_before(NULL, layout, work->state);
        python_add_frames(slot);
    }
    return true;
}

/* Sends a record of the current thread, followed by its Python frames if it has any. */
static __always_inline bool send_with_frames(void *ctx, void *map, uint64_t index, void *record,
                                             uint64_t size, uint32_t is_sample)
{
    struct python_work *work;
    if (!python_read(is_sample) || !(work = bpf_map_lookup_elem(&python_work, &is_sample)))
        return bpf_perf_event_output(ctx, map, index, record, size) == 0;
    __builtin_memcpy(work->record, record, size);
    uint64_t whole_size = sizeof work->record + offsetof(struct python_frames, frames) +
                          work->read.count * sizeof(struct python_frame);
    barrier_var(whole_size);
    return whole_size <= sizeof work->record + sizeof work->read &&
           bpf_perf_event_output(ctx, map, index, work->record, whole_size) == 0;
}
