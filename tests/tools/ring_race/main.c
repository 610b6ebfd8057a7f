/* librearview's writers and the recorder's reader in one process, for ThreadSanitizer. Threads come
 * and go, and their rings wrap, fill and are used again. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "event/clock.h"
#include "source/inprocess/attachment.h"
#include "source/inprocess/search.h"
#include "source/inprocess/tracepoints.h"
#include "trace/track.h"

#define WRITERS 3
#define ROUNDS 4
#define LOOPS 4000

static atomic_int writers_left = WRITERS;
static struct ring_readers readers;
static struct attachment *attachment;
static size_t block_bytes;

static void *write_events(void *unused)
{
    struct track track = {.name = "queue"};
    for (int i = 0; i < LOOPS; i++) {
        REARVIEW_ZONE("zone");
        REARVIEW_ZONE_TEXT("a name that takes several units");
        REARVIEW_COUNTER("counter", i);
        REARVIEW_FRAME_END();
        track_begin(&track, clock_now_ns(CLOCK_MONOTONIC), &(struct slice_detail){.name = "work"});
        track_end(&track, clock_now_ns(CLOCK_MONOTONIC));
        if (i % 500 == 0)
            usleep(1000);
    }
    track_close(&track);
    return unused;
}

static void *start_writers(void *unused)
{
    for (int i = 0; i < ROUNDS; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, write_events, NULL);
        pthread_join(thread, NULL);
    }
    writers_left--;
    return unused;
}

static bool keep_block(void *context, const struct raw_block *block)
{
    block_bytes += block->size;
    return true;
}

static void print_note(void *context, const char *text)
{
    puts(text);
}

static void ignore_gpu(void *context)
{
    (void)context;
}

static void ignore_event(void *context, const struct event *event)
{
}

static bool is_attached(void *context, uint64_t inode)
{
    return attachment;
}

static void found(void *context, pid_t pid, int fd)
{
    attachment = attachment_open(&readers, pid, fd);
    /* ThreadSanitizer knows memory by its address, so both sides must use the same mapping. */
    attachment->view.header = segment;
}

static void set_segments(void *context, pid_t pid, const uint64_t *inodes, size_t count)
{
}

int main(void)
{
    struct source_config config = {.clock = CLOCK_MONOTONIC};
    struct source_host host = {.sink = {ignore_event},
                               .notes = {print_note},
                               .keep_block = keep_block,
                               .expect_gpu = ignore_gpu};
    struct timebase timebase;
    timebase_open(&timebase, config.clock);
    readers = (struct ring_readers){.host = {&config, &host, .timebase = &timebase},
                                    .address = {.secret = "not the segment's"},
                                    .count = 1};
    readers.items[0].type = &tracepoint_reader;
    readers.items[0].state = tracepoint_reader.open(&readers.host);
    search_now(&(struct search){.listener = {is_attached, found, set_segments}}, getpid(), 0);
    pthread_t threads[WRITERS];
    for (int i = 0; i < WRITERS; i++)
        pthread_create(&threads[i], NULL, start_writers, NULL);
    for (bool is_last = false; !is_last; usleep(200)) {
        is_last = !writers_left;
        uint64_t now_ns = clock_now_ns(config.clock);
        timebase_update(&timebase);
        attachment_drain(attachment, &(struct ring_drain){now_ns, now_ns, is_last});
    }
    for (int i = 0; i < WRITERS; i++)
        pthread_join(threads[i], NULL);
    printf("{\"block_bytes\": %zu}\n", block_bytes);
    return 0;
}
