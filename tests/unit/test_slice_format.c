#include <stdio.h>

#include "event/catalog.h"
#include "source/inprocess/slice_stream.h"
#include "unit.h"

#define BLOCKS 3

struct kept {
    struct buffer bytes[BLOCKS + 1];
    struct range spans[BLOCKS + 1];
    size_t count;
};

static bool keep(void *context, const struct raw_block *block)
{
    struct kept *kept = context;
    buffer_bytes(&kept->bytes[kept->count], block->bytes, block->size);
    kept->spans[kept->count++] = block->span;
    return true;
}

static void flush(struct slice_stream *stream, uint64_t now_ns)
{
    slice_stream_tick(stream, &(struct ring_drain){.now_ns = now_ns, .is_flush = true});
}

/* "a" lasts throughout. "b" ends, and "c" begins, in the second of three blocks. */
static void write_blocks(struct kept *kept)
{
    static const char args[] = "\3path\0/tmp";
    struct slice_name a = {"a", 0, 0}, b = {"b", 1, 0};
    struct source_host host = {.keep_block = keep, .context = kept};
    struct slice_stream stream = {.host = &host, .pid = 1, .tid = 2};
    slice_stream_begin(&stream, 10, &a);
    slice_stream_begin(&stream, 11, &b);
    flush(&stream, 20);
    slice_stream_end(&stream, 21, false);
    slice_stream_begin_detail(&stream, 22, "c", (struct ring_detail){.arg_count = 1},
                              cursor_over(args, sizeof args));
    slice_stream_count(&stream, 23, &b, NULL, 0);
    slice_stream_loss(&stream, 24, 1, "lost");
    flush(&stream, 30);
    slice_stream_end(&stream, 31, false);
    slice_stream_end(&stream, 32, false);
    slice_stream_close(&stream);
    assert_int_equal(kept->count, BLOCKS);
}

static void ignore(void *context, const char *text)
{
    (void)context, (void)text;
}

/* Reads the blocks whose bits are set. Whatever they hold, slices nest and times stay in bounds. */
static const char *read_blocks(const struct kept *kept, unsigned which)
{
    static char story[4096];
    FILE *out = fmemopen(story, sizeof story, "w");
    struct raw_host host = {.catalog = catalog_new(), .warnings.accept = ignore};
    void *stream = slice_format.open_stream(&host, 1);
    int depth = 0;
    for (size_t i = 0; i < BLOCKS; i++) {
        if (!(which >> i & 1))
            continue;
        slice_format.feed(stream, kept->spans[i],
                          cursor_over(kept->bytes[i].items, kept->bytes[i].count));
        for (struct event event; slice_format.next(stream, &event);) {
            depth += (event.type == EVENT_BEGIN) - (event.type == EVENT_END);
            assert_true(depth >= 0);
            assert_in_range(event.time_ns, kept->spans[i].start_ns, kept->spans[i].end_ns);
            const char *name = event.type == EVENT_BEGIN  ? event.slice.name
                               : event.type == EVENT_LOSS ? event.loss.reason
                               : event.type == EVENT_COUNTER
                                   ? host.catalog->tracks.items[event.counter.track].name
                                   : "end";
            fprintf(out, "%s%s@%d ", name, event.open_start || event.open_end ? "?" : "",
                    (int)event.time_ns);
        }
    }
    fclose(out);
    slice_format.close_stream(stream);
    catalog_free(host.catalog);
    return story;
}

static void free_blocks(struct kept *kept)
{
    for (size_t i = 0; i < BLOCKS; i++)
        vec_free(&kept->bytes[i]);
}

static void missing_blocks_cut_slices(void **state)
{
    (void)state;
    struct kept kept = {0};
    write_blocks(&kept);
    assert_string_equal(read_blocks(&kept, 7), "a@10 b@11 end@21 c@22 b@23 lost@24 end@31 end@32 ");
    assert_string_equal(read_blocks(&kept, 4), "a?@30 c?@30 end@31 end@32 ");
    assert_string_equal(read_blocks(&kept, 5),
                        "a@10 b@11 end?@30 end?@30 a?@30 c?@30 end@31 end@32 ");
    free_blocks(&kept);
}

static void any_byte_may_be_damaged(void **state)
{
    (void)state;
    struct kept kept = {0};
    write_blocks(&kept);
    for (size_t i = 0; i < BLOCKS; i++) {
        vec_each (byte, &kept.bytes[i]) {
            for (int change = 0; change < 256; change++) {
                ++*byte;
                read_blocks(&kept, 7);
            }
        }
    }
    free_blocks(&kept);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(missing_blocks_cut_slices),
        cmocka_unit_test(any_byte_may_be_damaged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
