#include "code/runtimes/python/steady.h"

#include "base/procfs.h"
#include "base/units.h"

#define LEAST_READS 4

/* So many more, for a sample in calls that no read has found under the frame. */
#define READS_FOR_STRANGERS 8

/* A frame that is back within this many reads is taken to be a series of calls. */
#define LONGEST_FLICKER 2

/* If the calls of a series fill a stay by chance, then one of this many times the usual length has
 * a chance of e^-5. */
#define USUAL_STAYS_NEEDED 5

/* While the recorder is later than this, a call can end and another like it begin, unseen. */
#define USUAL_LATENESS_NS (12 * MILLISECOND)
#define AGE_PER_LATENESS 32

/* The frames change under a read, and the next try may be luckier. */
#define TRIES 3

/* Code that is freed could be replaced unnoticed only if all frames below it looked the same. */
#define ALWAYS_IDENTIFIED 4

#define MOST_HISTORIES 1024
#define MOST_ENTRIES 16384

struct absence {
    uint64_t since_read;
    uint32_t last_stay;
    float usual_stay; /* Of those that ended in a flicker; 0 if none has. */
};

/* Forgetting costs only a few samples, until the reads have shown the same again. */
static void *entry_of(struct map *map, uint64_t key, size_t size)
{
    if (map->count >= MOST_ENTRIES && !map_pointer(map, key))
        map_free_objects(map);
    return map_object(map, key, size);
}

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

static uint32_t reads_needed(struct python_steady *steady, const struct python_history *history,
                             uint64_t path)
{
    struct absence *absence = map_pointer(&steady->absences, path);
    if (!absence)
        return LEAST_READS;
    if (history->read_count - absence->since_read <= LONGEST_FLICKER)
        absence->usual_stay = absence->usual_stay
                                  ? (7 * absence->usual_stay + (float)absence->last_stay) / 8
                                  : (float)absence->last_stay;
    return LEAST_READS + (uint32_t)(USUAL_STAYS_NEEDED * absence->usual_stay);
}

static void end_stays(struct python_steady *steady, struct python_history *history, size_t depth)
{
    for (; history->stays.count > depth; history->stays.count--) {
        const struct python_stay *stay = vec_last(&history->stays);
        struct absence *absence = entry_of(&steady->absences, stay->path, sizeof *absence);
        absence->since_read = history->read_count;
        absence->last_stay = stay->reads;
    }
}

static void note_sighting(struct python_steady *steady, const struct python_frame *frame,
                          const struct python_frame *caller, uint64_t now_ns)
{
    struct python_sighting *sighting = entry_of(
        &steady->sightings, python_frame_key(frame->address, frame->code), sizeof *sighting);
    uint64_t key = !caller || is_shim(caller) || frame->flags & PYTHON_FRAME_IS_ENTRY
                       ? 0
                       : python_frame_key(caller->address, caller->code);
    sighting->has_many_callers |= sighting->last_ns && sighting->caller != key;
    sighting->caller = key;
    sighting->last_ns = now_ns;
}

static void add_read(struct python_steady *steady, struct python_history *history, uint64_t now_ns)
{
    const struct python_frame *leaf = steady->frames.items, *caller = NULL;
    const struct python_frame *last =
        history->stays.count ? &vec_last(&history->stays)->frame : leaf;
    history->is_under_way = last->code != leaf->code || last->offset != leaf->offset;
    history->read_count++;
    uint64_t path = 0;
    for (size_t depth = 0; depth < steady->frames.count; depth++) {
        const struct python_frame *frame = &steady->frames.items[steady->frames.count - 1 - depth];
        path = python_mix(path, caller ? (uint32_t)caller->offset : 0);
        path = python_mix(path, python_frame_key(frame->address, frame->code) ^ frame->identity);
        if (depth < history->stays.count && history->stays.items[depth].path != path)
            end_stays(steady, history, depth);
        if (depth == history->stays.count)
            vec_push(&history->stays,
                     (struct python_stay){.path = path,
                                          .since_ns = now_ns,
                                          .reads_needed = reads_needed(steady, history, path)});
        history->stays.items[depth].frame = *frame;
        history->stays.items[depth].reads++;
        if (!is_shim(frame))
            note_sighting(steady, frame, caller, now_ns);
        caller = frame;
    }
    end_stays(steady, history, steady->frames.count);
}

static void free_histories(struct python_steady *steady)
{
    map_each (entry, &steady->histories)
        vec_free(&((struct python_history *)entry->pointer)->stays);
    map_free_objects(&steady->histories);
}

const struct python_history *python_steady_read(struct python_steady *steady,
                                                const struct python_process *process, pid_t tid,
                                                uint64_t time_ns)
{
    if (steady->histories.count > MOST_HISTORIES)
        free_histories(steady);
    struct python_history *history = map_object(&steady->histories, (uint32_t)tid, sizeof *history);
    if (history->read_ns >= time_ns)
        return history;
    history->read_ns = clock_now_ns(process->codes->clock);
    history->late_ns = minus(history->read_ns, time_ns);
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
    if (history->is_read)
        add_read(steady, history, clock_now_ns(process->codes->clock));
    long sleeps = history->is_read && !history->is_under_way && time_ns != UINT64_MAX
                      ? procfs_status_number(tid, "voluntary_ctxt_switches")
                      : -1;
    history->sleepless_reads =
        sleeps >= 0 && sleeps == history->sleeps ? history->sleepless_reads + 1 : 0;
    history->sleeps = sleeps;
    return history;
}

size_t python_steady_count(const struct python_history *history, uint64_t time_ns,
                           uint64_t sighted_ns)
{
    if (history->late_ns > USUAL_LATENESS_NS)
        time_ns = minus(time_ns, AGE_PER_LATENESS * history->late_ns);
    /* A frame vouches for its callers. */
    size_t count = history->is_read ? history->stays.count : 0;
    for (; count; count--) {
        const struct python_stay *stay = &history->stays.items[count - 1];
        if (!is_shim(&stay->frame) && stay->since_ns <= time_ns &&
            stay->reads >=
                stay->reads_needed + (sighted_ns < stay->since_ns ? READS_FOR_STRANGERS : 0))
            break;
    }
    return count;
}

const struct python_frame *python_steady_leaf(const struct python_history *history,
                                              uint64_t time_ns)
{
    return history->sleepless_reads >= LEAST_READS - 1 &&
                   python_steady_count(history, time_ns, UINT64_MAX) == history->stays.count
               ? &vec_last(&history->stays)->frame
               : NULL;
}

void python_steady_free(struct python_steady *steady)
{
    free_histories(steady);
    map_free_objects(&steady->sightings);
    map_free_objects(&steady->absences);
    vec_free(&steady->frames);
}
