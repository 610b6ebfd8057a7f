#include "code/runtimes/python/steady.h"

#include "base/procfs.h"
#include "base/units.h"

/* A frame is worth a watch once so many reads in a row have found it. */
#define LEAST_READS 2

/* The end of a watch leaves a batch of samples with no proof. So a frame is brief if its watch has
 * not outlasted this many reads, and then a brief one is tried again only after a rest. */
#define BRIEF_READS 3
#define RESTING_READS 6

#define LEAST_SLEEPLESS_READS 3

/* The frames change under a read, and the next try may be luckier. */
#define TRIES 3

/* Code that is freed could be replaced unnoticed only if all frames below it looked the same. */
#define ALWAYS_IDENTIFIED 4

#define SMALLEST_PAGE_SIZE 4096
#define CHUNK_HEADER_SIZE 64 /* At most. */

#define MOST_HISTORIES 1024
#define MOST_ENTRIES 16384

static bool is_shim(const struct python_frame *frame)
{
    return frame->flags & PYTHON_FRAME_IS_SHIM;
}

/* Gives each frame its identity. False if the frames cannot have been a stack. */
static bool identify(struct python_frame_list *frames, const struct python_history *history,
                     const struct python_process *process)
{
    for (size_t i = 0; i < frames->count; i++) {
        struct python_frame *frame = &frames->items[i];
        size_t depth = frames->count - 1 - i;
        const struct python_frame *last =
            depth < history->stays.count ? &history->stays.items[depth].frame : NULL;
        if (is_shim(frame)) {
            frame->code = 0;
            frame->offset = 0;
        } else if (i >= ALWAYS_IDENTIFIED && last && last->address == frame->address &&
                   last->code == frame->code) {
            frame->identity = last->identity;
        } else {
            const struct python_code *code =
                python_codes_meet(process->codes, process->reader, frame->code);
            if (!code)
                return false;
            frame->identity = code->identity;
        }
    }
    return python_is_root(vec_last(frames));
}

static void note_sighting(struct python_steady *steady, const struct python_frame *frame,
                          const struct python_frame *caller, bool tells_caller)
{
    uint64_t key = python_frame_key(frame->address, frame->code);
    if (steady->sightings.count >= MOST_ENTRIES && !map_pointer(&steady->sightings, key))
        map_free_objects(&steady->sightings);
    struct python_sighting *sighting = map_object(&steady->sightings, key, sizeof *sighting);
    sighting->is_from_c = frame->flags & PYTHON_FRAME_IS_RESUMED;
    /* The first frame in a chunk of the data stack is there wherever its caller ends. */
    bool may_begin_chunk = frame->address % SMALLEST_PAGE_SIZE < CHUNK_HEADER_SIZE;
    if (tells_caller && caller && !may_begin_chunk && !frame->flags &&
        !(caller->flags & PYTHON_FRAME_IS_RESUMED))
        sighting->caller = python_frame_key(caller->address, caller->code);
}

/* Returns whether the thread is at the same instruction as in the last read. */
static bool add_read(struct python_steady *steady, struct python_history *history,
                     const struct python_layout *layout)
{
    const struct python_frame *leaf = steady->frames.items, *caller = NULL;
    const struct python_frame *last =
        history->stays.count ? &vec_last(&history->stays)->frame : leaf;
    bool is_still = last->code == leaf->code && last->offset == leaf->offset;
    uint64_t path = 0;
    for (size_t depth = 0; depth < steady->frames.count; depth++) {
        const struct python_frame *frame = &steady->frames.items[steady->frames.count - 1 - depth];
        path = python_mix(path, caller ? (uint32_t)caller->offset : 0);
        path = python_mix(path, python_frame_key(frame->address, frame->code) ^ frame->identity);
        if (depth < history->stays.count && history->stays.items[depth].path != path)
            history->stays.count = depth;
        if (depth == history->stays.count)
            vec_push(&history->stays, (struct python_stay){.path = path});
        history->stays.items[depth].frame = *frame;
        history->stays.items[depth].reads++;
        if (!is_shim(frame))
            note_sighting(steady, frame, caller, layout->minor == 11);
        caller = frame;
    }
    history->stays.count = steady->frames.count;
    return is_still;
}

/* Comes after the read, so that the frame cannot have been replaced in between. */
static void check_watch(struct python_steady *steady, struct python_history *history,
                        const struct stack_capture *capture)
{
    size_t count = history->watched.count;
    if (!count)
        return;
    if (count <= history->stays.count &&
        history->stays.items[count - 1].path == history->watched_path &&
        write_watch_holds(capture->watches, capture->tid)) {
        history->proved = history->watched;
        history->stride *= history->stride < count ? 2 : 1;
        if (++history->watched_reads == BRIEF_READS)
            map_remove(&steady->brief, history->watched_path);
        return;
    }
    history->watched.count = 0;
    history->stride = 1;
    if (history->watched_reads >= BRIEF_READS)
        return;
    if (steady->brief.count >= MOST_ENTRIES)
        map_free(&steady->brief);
    map_set_number(&steady->brief, history->watched_path, true);
    history->rests = RESTING_READS;
}

/* The innermost frame that is likely to stay. Any call may turn out long, though, so those that
 * have been brief get their turns too, from the outermost on. */
static size_t choose_count(const struct python_steady *steady, struct python_history *history)
{
    const struct python_stay *stays = history->stays.items;
    size_t aged = history->stays.count;
    while (aged && (stays[aged - 1].reads < LEAST_READS || is_shim(&stays[aged - 1].frame)))
        aged--;
    size_t count = aged;
    while (count > history->watched.count &&
           (is_shim(&stays[count - 1].frame) || map_number(&steady->brief, stays[count - 1].path)))
        count--;
    if (history->rests && history->rests--)
        return count;
    if (count == history->watched.count)
        count = MIN(count + MAX(history->stride, 1), aged);
    while (count && is_shim(&stays[count - 1].frame))
        count++;
    return count;
}

/* A thread that switches greenlets leaves its frames, and comes back, without writing to them. */
static bool has_greenlets(struct python_steady *steady, const struct address_space *space)
{
    vec_first (mapping, space, steady->mapping_count == space->count ? 0 : SIZE_MAX)
        steady->has_greenlets |= python_is_greenlet(mapping->module);
    steady->mapping_count = space->count;
    return steady->has_greenlets;
}

static void move_watch(struct python_steady *steady, struct python_history *history,
                       const struct python_process *process, const struct stack_capture *capture)
{
    size_t count = choose_count(steady, history);
    if (count <= history->watched.count)
        return;
    const struct python_stay *stay = &history->stays.items[count - 1];
    bool is_set = write_watch_set(capture->watches, capture->tid,
                                  stay->frame.address + process->reader->layout.frame_previous);
    history->watched =
        (struct python_prefix){is_set ? count : 0, clock_now_ns(process->codes->clock)};
    history->watched_path = stay->path;
    history->watched_reads = 0;
}

static void free_histories(struct python_steady *steady)
{
    map_each (entry, &steady->histories)
        vec_free(&((struct python_history *)entry->pointer)->stays);
    map_free_objects(&steady->histories);
}

const struct python_history *python_steady_read(struct python_steady *steady,
                                                const struct python_process *process,
                                                const struct unwound_stack *stack)
{
    const struct stack_capture *capture = stack->capture;
    pid_t tid = capture->tid;
    if (steady->histories.count > MOST_HISTORIES)
        free_histories(steady);
    struct python_history *history = map_object(&steady->histories, (uint32_t)tid, sizeof *history);
    /* The last read may have been for a sample from before greenlet was imported. */
    bool may_watch = capture->watches && !has_greenlets(steady, stack->space);
    if (!may_watch)
        history->proved.count = 0;
    if (capture->time_ns && history->read_ns >= capture->time_ns)
        return history;
    history->read_ns = clock_now_ns(process->codes->clock);
    history->proved.count = 0;
    history->is_read = false;
    /* A torn read can end at what only looks like a root, so a new root needs two reads. */
    uint64_t root = history->stays.count ? history->stays.items[0].frame.address : 0;
    uint64_t new_root = 0;
    for (int i = 0; i < TRIES && !history->is_read; i++) {
        if (!python_threads_read(process->threads, process->reader, tid, &steady->frames) ||
            !identify(&steady->frames, history, process))
            continue;
        history->is_read = vec_last(&steady->frames)->address == root ||
                           vec_last(&steady->frames)->address == new_root;
        new_root = vec_last(&steady->frames)->address;
    }
    bool is_still = history->is_read && add_read(steady, history, &process->reader->layout);
    if (history->is_read && may_watch) {
        check_watch(steady, history, capture);
        move_watch(steady, history, process, capture);
    }
    long sleeps =
        is_still && capture->watches ? procfs_status_number(tid, "voluntary_ctxt_switches") : -1;
    history->sleepless_reads =
        sleeps >= 0 && sleeps == history->sleeps ? history->sleepless_reads + 1 : 0;
    history->sleeps = sleeps;
    return history;
}

size_t python_steady_count(const struct python_history *history, uint64_t time_ns)
{
    return history->proved.since_ns <= time_ns ? history->proved.count : 0;
}

const struct python_frame *python_steady_leaf(const struct python_history *history,
                                              uint64_t time_ns)
{
    return history->sleepless_reads >= LEAST_SLEEPLESS_READS &&
                   python_steady_count(history, time_ns) == history->stays.count
               ? &vec_last(&history->stays)->frame
               : NULL;
}

void python_steady_free(struct python_steady *steady)
{
    free_histories(steady);
    map_free_objects(&steady->sightings);
    map_free(&steady->brief);
    vec_free(&steady->frames);
}
