/* The events of a program's own threads. */
#include "rearview/trace.h"

#include <pthread.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "trace/counter_access.h"
#include "trace/memory_lock.h"
#include "trace/writer.h"

/* A signal handler that interrupts a write takes the next level, which has a ring of its own. */
#define LEVELS 3

/* A thread that finds no ring asks again after so many events. */
#define EVENTS_PER_RETRY 65536

/* A site's id when the segment has no room for its name. */
#define NO_ID UINT32_MAX

struct level {
    struct writer writer;
    atomic_bool is_busy;
    bool uses_counter;
    uint32_t events_to_retry;
};

/* Any other model would call into the loader, which may allocate. */
static _Thread_local struct level levels[LEVELS] __attribute__((tls_model("initial-exec")));

static const uint32_t off;
const uint32_t *rearview_switch_ = &off;

static pthread_key_t thread_key;

static inline void set_busy(struct level *level, bool is_busy)
{
    atomic_signal_fence(memory_order_seq_cst);
    atomic_store_explicit(&level->is_busy, is_busy, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
}

static inline bool is_busy(const struct level *level)
{
    return atomic_load_explicit(&level->is_busy, memory_order_relaxed);
}

static uint64_t read_ticks(const struct level *level)
{
    if (level->uses_counter)
        return read_counter();
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* If a later destructor writes an event, the thread takes a ring again and comes back here. */
static void end_thread(void *unused)
{
    (void)unused;
    for (struct level *level = levels; level < levels + LEVELS; level++) {
        set_busy(level, true);
        if (level->writer.ring.header && segment_is_on())
            writer_put(&level->writer,
                       (struct ring_record){RING_RECORD_THREAD_END, 0, 0, read_ticks(level)}, NULL);
        writer_close(&level->writer);
        level->uses_counter = false;
        set_busy(level, false);
    }
}

static void forget_rings(void)
{
    memset(levels, 0, sizeof levels);
}

__attribute__((constructor(101))) static void start(void)
{
    writer_configure();
    if (pthread_key_create(&thread_key, end_thread) == 0 && segment_open(forget_rings))
        rearview_switch_ = (const uint32_t *)&segment->is_on;
}

/* These two stand in for the C library's, so that being recorded cannot make them harmful. */

__attribute__((visibility("default"))) int mlockall(int flags)
{
    return memory_lock_all(flags, 0, 0);
}

__attribute__((visibility("default"))) int prctl(int option, ...)
{
    unsigned long words[4];
    va_list arguments;
    va_start(arguments, option);
    for (int i = 0; i < 4; i++)
        words[i] = va_arg(arguments, unsigned long);
    va_end(arguments);
    if (counter_access_before(option, words[0]))
        end_thread(NULL);
    long result = syscall(SYS_prctl, option, words[0], words[1], words[2], words[3]);
    counter_access_after(option, words[0], result < 0);
    return (int)result;
}

static void take_ring(struct level *level)
{
    if (level->events_to_retry) {
        level->events_to_retry--;
        return;
    }
    enum ring_clock clock = segment_clock();
    if (!writer_open(&level->writer, (struct ring_request){.kind = RING_THREAD, .clock = clock})) {
        level->events_to_retry = EVENTS_PER_RETRY;
        return;
    }
    level->uses_counter = clock == RING_CLOCK_COUNTER;
    pthread_setspecific(thread_key, levels);
}

__attribute__((noinline)) static void put(enum ring_record_type type, uint32_t name,
                                          const struct payload *payload)
{
    if (!segment_is_on() || !counter_access_check())
        return;
    struct level *level = levels;
    while (is_busy(level)) {
        if (++level == levels + LEVELS) {
            atomic_fetch_add_explicit(&segment->lost_without_ring, 1, memory_order_relaxed);
            return;
        }
    }
    set_busy(level, true);
    if (!level->writer.ring.header)
        take_ring(level);
    writer_put(&level->writer, (struct ring_record){type, 0, name, read_ticks(level)}, payload);
    set_busy(level, false);
}

/* The usual case, with no call in it. With `value`, the record is a counter's. */
static inline bool put_quickly(enum ring_record_type type, uint32_t name, const double *value)
{
    struct level *level = levels;
    size_t size = (value ? 2 : 1) * sizeof(struct ring_record);
    if (__builtin_expect(is_busy(level) || !segment_is_on(), false))
        return false;
    set_busy(level, true);
    bool fits = level->uses_counter && writer_has_room(&level->writer, size);
    if (__builtin_expect(fits, true)) {
        struct ring_record *record = writer_next(&level->writer);
        *record = (struct ring_record){type, value != NULL, name, read_counter()};
        if (value)
            memcpy(record + 1, value, sizeof *value);
        writer_commit(&level->writer, size);
    }
    set_busy(level, false);
    return fits;
}

static inline bool is_id(uint32_t id)
{
    return id && id != NO_ID;
}

static uint32_t site_id(struct rearview_site *site)
{
    uint32_t id = __atomic_load_n(&site->id, __ATOMIC_ACQUIRE);
    if (!id && segment_is_on() && counter_access_is_allowed()) {
        id = segment_name(site->name) ?: NO_ID;
        __atomic_store_n(&site->id, id, __ATOMIC_RELEASE);
    }
    return id;
}

__attribute__((noinline)) static void begin_slowly(struct rearview_site *site)
{
    uint32_t id = site_id(site);
    if (is_id(id))
        put(RING_RECORD_BEGIN, id, NULL);
    else
        rearview_begin_with(site->name, NULL, 0, 0);
}

void rearview_begin(struct rearview_site *site)
{
    uint32_t id = __atomic_load_n(&site->id, __ATOMIC_ACQUIRE);
    if (__builtin_expect(!is_id(id) || !put_quickly(RING_RECORD_BEGIN, id, NULL), false))
        begin_slowly(site);
}

void rearview_end(void)
{
    if (!put_quickly(RING_RECORD_END, 0, NULL))
        put(RING_RECORD_END, 0, NULL);
}

void rearview_begin_with(const char *name, const struct rearview_arg *args, size_t arg_count,
                         uint64_t flow)
{
    struct slice_detail detail = {
        .name = name, .args = args, .arg_count = arg_count, .flow_out = flow};
    put(RING_RECORD_BEGIN_DETAIL, 0, &(struct payload){.detail = &detail});
}

uint64_t rearview_new_flow(void)
{
    static _Atomic uint64_t last;
    return atomic_fetch_add_explicit(&last, 1, memory_order_relaxed) + 1;
}

__attribute__((noinline)) static void count_slowly(struct rearview_site *site, double value)
{
    uint32_t id = site_id(site);
    if (is_id(id))
        put(RING_RECORD_COUNTER, id, &(struct payload){.bytes = &value, .size = sizeof value});
    else
        rearview_count_text(site->name, value);
}

void rearview_count(struct rearview_site *site, double value)
{
    uint32_t id = __atomic_load_n(&site->id, __ATOMIC_ACQUIRE);
    if (__builtin_expect(!is_id(id) || !put_quickly(RING_RECORD_COUNTER, id, &value), false))
        count_slowly(site, value);
}

void rearview_count_text(const char *name, double value)
{
    put(RING_RECORD_COUNTER, 0,
        &(struct payload){.bytes = &value, .size = sizeof value, .text = name ?: ""});
}

void rearview_frame_end(const char *series)
{
    put(RING_RECORD_FRAME_END, 0, &(struct payload){.text = series ?: "frame"});
}

void rearview_frames_stop(const char *series)
{
    put(RING_RECORD_FRAMES_STOP, 0, &(struct payload){.text = series ?: "frame"});
}

void rearview_mark(const char *text)
{
    put(RING_RECORD_MARK, 0, &(struct payload){.text = text ?: ""});
}

void rearview_snapshot(void)
{
    put(RING_RECORD_SNAPSHOT, 0, NULL);
}
