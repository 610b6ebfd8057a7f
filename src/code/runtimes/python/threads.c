#include "code/runtimes/python/threads.h"

#include "base/procfs.h"

#define MOST_INTERPRETERS 64
#define MOST_THREADS 16384
#define MOST_FRAMES 2048
#define NEWEST_THREADS 16
#define REST_PER_LISTING 20

/* struct _gil_runtime_state, which is the same in every version that has a GIL. */
struct gil {
    uint64_t interval_us, last_holder;
    int32_t is_locked;
    uint64_t switch_count;
    struct {
        pthread_cond_t condition;
        pthread_mutex_t mutex;
    } taking, handing_over;
};

/* The newest if `interpreter` is 0. */
static uint64_t next_interpreter(struct python_reader *reader, uint64_t interpreter)
{
    return python_word(reader, interpreter ? interpreter + reader->layout.interpreter_next
                                           : reader->layout.interpreters);
}

static uint32_t id_of(struct python_reader *reader, uint64_t state)
{
    if (reader->details.thread_tid)
        return (uint32_t)python_word(reader, state + reader->details.thread_tid);
    uint64_t pthread = python_word(reader, state + reader->layout.thread_pthread);
    return pthread ? (uint32_t)python_word(reader, pthread + reader->details.pthread_tid) : 0;
}

/* Notes the states that have frames, up to `limit` of them. A thread has one in each interpreter
 * that it has entered, and the newest counts. */
static void list_states(struct python_reader *reader, size_t limit, struct map *states)
{
    const struct python_layout *layout = &reader->layout;
    uint64_t interpreter = 0;
    for (int i = 0; i < MOST_INTERPRETERS && (interpreter = next_interpreter(reader, interpreter));
         i++) {
        for (uint64_t state = python_word(reader, interpreter + layout->interpreter_threads);
             state && limit; state = python_word(reader, state + layout->thread_next), limit--) {
            uint32_t id = id_of(reader, state);
            if (!map_number(states, id) && python_innermost(reader, layout, state))
                map_set_number(states, id, state);
        }
    }
}

/* A new thread is near the head of the list. For any other, all of it is read, but not often. */
static void find_state(struct python_threads *threads, struct python_reader *reader, uint32_t id)
{
    struct map newest = {0};
    list_states(reader, NEWEST_THREADS, &newest);
    uint64_t began_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
    if (map_number(&newest, id) && threads->states.count < MOST_THREADS) {
        map_set_number(&threads->states, id, map_number(&newest, id));
    } else if (clock_now_ns(CLOCK_MONOTONIC) >= threads->rests_until_ns) {
        map_free(&threads->states);
        list_states(reader, MOST_THREADS, &threads->states);
        threads->rests_until_ns =
            clock_now_ns(CLOCK_MONOTONIC) +
            REST_PER_LISTING * (clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns);
    }
    map_free(&newest);
}

static uint32_t inner_id(struct python_threads *threads, pid_t tid)
{
    if (!threads->is_nested)
        return (uint32_t)tid;
    struct procfs_status status;
    if (threads->inner_ids.count > MOST_THREADS)
        map_free(&threads->inner_ids);
    if (!map_number(&threads->inner_ids, (uint32_t)tid) && procfs_status(tid, &status) &&
        procfs_inner_id(&status, "NSpid", NULL))
        map_set_number(&threads->inner_ids, (uint32_t)tid,
                       (uint32_t)procfs_inner_id(&status, "NSpid", NULL));
    return (uint32_t)map_number(&threads->inner_ids, (uint32_t)tid);
}

static uint64_t innermost_frame(struct python_threads *threads, struct python_reader *reader,
                                pid_t tid)
{
    uint32_t id = inner_id(threads, tid);
    uint64_t state = map_number(&threads->states, id);
    return id && state && id_of(reader, state) == id
               ? python_innermost(reader, &reader->layout, state)
               : 0;
}

bool python_threads_read(struct python_threads *threads, struct python_reader *reader, pid_t tid,
                         struct python_frame_list *frames)
{
    uint64_t address = innermost_frame(threads, reader, tid);
    if (!address) {
        map_remove(&threads->inner_ids, (uint32_t)tid); /* It may be another thread's by now. */
        find_state(threads, reader, inner_id(threads, tid));
        address = innermost_frame(threads, reader, tid);
    }
    struct python_frame frame;
    struct python_page page = {0};
    struct python_reader paged = *reader;
    paged.page = reader->layout.minor >= 11 ? &page : NULL; /* Older frames are scattered. */
    frames->count = 0;
    while (address && frames->count < MOST_FRAMES && python_step(&paged, &address, &frame))
        vec_push(frames, frame);
    return frames->count && !address;
}

void python_threads_free(struct python_threads *threads)
{
    map_free(&threads->inner_ids);
    map_free(&threads->states);
}

static bool is_in(struct python_reader *reader, uint64_t start, uint64_t address, uint32_t *holder)
{
    struct gil gil;
    if (address - start >= sizeof gil || !python_fetch(reader, start, &gil, sizeof gil))
        return false;
    *holder = gil.is_locked == 1 ? id_of(reader, gil.last_holder) : 0;
    return true;
}

bool python_is_in_gil(struct python_reader *reader, uint64_t address, uint32_t *holder)
{
    if (reader->details.gil)
        return is_in(reader, reader->details.gil, address, holder);
    uint64_t interpreter = 0;
    for (int i = 0; i < MOST_INTERPRETERS && (interpreter = next_interpreter(reader, interpreter));
         i++) {
        if (is_in(reader, python_word(reader, interpreter + reader->details.interpreter_gil),
                  address, holder))
            return true;
    }
    return false;
}
