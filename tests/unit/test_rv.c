/* Files from a later version, and files that are cut or damaged on the outside. */
#include "input/rv.h"

#include "recording.h"
#include "unit.h"

#define WHOLE                \
    "0-600.. main running\n" \
    "10 main sample ma\n"    \
    "210 main sample mb\n"   \
    "410 main sample m?\n"

/* Three chunks, with one sample in each. */
static struct buffer example(void)
{
    struct script script = script_new(1600 * MILLISECOND, 64 * MIB);
    script_thread(&script, 0, 1, "main");
    script_state(&script, 0, 1, THREAD_RUNNING, NULL);
    script_sample(&script, 10, 1, "ma");
    script_sample(&script, 210, 1, "mb");
    script_sample(&script, 410, 1, "m?");
    struct buffer file = script_save(&script, 600);
    script_free(&script);
    return file;
}

static void assert_reads_as(struct buffer file, const char *expected, const char *warning)
{
    struct input *input = input_of(&file);
    assert_owned_equal(timeline_text(input, RANGE_ALL), expected);
    assert_int_equal(input->warnings.count, warning != NULL);
    if (warning)
        assert_non_null(strstr(input->warnings.items[0], warning));
    input_close(input);
    vec_free(&file);
}

static void assert_rewritten_reads_as(struct rewrite rewrite, const char *expected)
{
    struct buffer file = example();
    assert_reads_as(file_rewritten(&file, rewrite), expected, NULL);
    vec_free(&file);
}

TEST(unknown_records_and_sections_are_skipped)
{
    assert_rewritten_reads_as((struct rewrite){.add_unknown = true}, WHOLE);
}

static void add_info_keys(void *context, uint32_t type, struct buffer *payload)
{
    (void)context;
    if (type == RV_INFO)
        buffer_bytes(payload, BYTES("new_key\0\1\2x\0start_ns\0\77\1x"));
}

TEST(unknown_keys_and_kinds_of_information_are_skipped)
{
    assert_rewritten_reads_as((struct rewrite){.record = add_info_keys}, WHOLE);
}

/* Gives each row one more field, and the first sample a type that no version has. */
static void edit_rows(void *context, uint64_t tag, struct buffer *bytes)
{
    bool *has_retyped = context;
    if (tag != RV_ROWS)
        return;
    struct buffer rows = {0}, edited = {0};
    for (struct cursor in = cursor_over(bytes->items, bytes->count); in.left; edited.count = 0) {
        uint64_t type = cursor_varint(&in);
        struct cursor row = cursor_sized(&in);
        buffer_varint(&edited, cursor_varint(&row) | UINT64_C(1) << 50);
        buffer_bytes(&edited, row.at, row.left);
        buffer_varint(&edited, 123456);
        buffer_varint(&rows, type == EVENT_SAMPLE && !*has_retyped ? 1000 : type);
        buffer_sized(&rows, edited.items, edited.count);
        *has_retyped |= type == EVENT_SAMPLE;
    }
    vec_free(&edited);
    vec_free(bytes);
    *bytes = rows;
}

TEST(unknown_fields_and_event_types_are_skipped)
{
    assert_rewritten_reads_as((struct rewrite){.section = edit_rows, .context = &(bool){false}},
                              "0-600.. main running\n"
                              "210 main sample mb\n"
                              "410 main sample m?\n");
}

/* Where the record of a chunk begins and ends in the file. */
static void find_chunk(const struct buffer *file, unsigned index, size_t *start, size_t *end)
{
    struct cursor in = cursor_over(file->items, file->count);
    cursor_take(&in, RV_MAGIC_SIZE + 4);
    for (unsigned seen = 0; seen <= index;) {
        *start = file->count - in.left;
        assert_int_equal(cursor_u32(&in), RV_RECORD_SYNC);
        seen += cursor_u32(&in) == RV_CHUNK;
        cursor_take(&in, cursor_u32(&in) + UINT64_C(8));
        *end = file->count - in.left;
    }
}

TEST(a_flipped_bit_loses_only_its_chunk_and_says_so)
{
    struct buffer file = example();
    size_t start, end;
    find_chunk(&file, 1, &start, &end);
    for (size_t at = start; at < end; at++) {
        struct buffer copy = {0};
        buffer_bytes(&copy, file.items, file.count);
        copy.items[at] ^= (uint8_t)(1 << at % 8);
        assert_reads_as(copy,
                        "0-210.. main running\n"
                        "10 main sample ma\n"
                        "210 main unknown\n"
                        "210 loss\n"
                        "..410-600.. main running\n"
                        "410 main sample m?\n",
                        "damaged");
    }
    vec_free(&file);
}

TEST(a_cut_file_reads_up_to_its_last_whole_chunk)
{
    struct buffer file = example();
    size_t start, first_end, second_end;
    find_chunk(&file, 0, &start, &first_end);
    find_chunk(&file, 1, &start, &second_end);
    for (size_t size = RV_MAGIC_SIZE; size < second_end; size++) {
        struct buffer copy = {0};
        buffer_bytes(&copy, file.items, size);
        if (size >= first_end) {
            assert_reads_as(copy, "0-210.. main running\n10 main sample ma\n", "cut off");
            continue;
        }
        struct input *input = input_of(&copy);
        struct error err;
        assert_int_equal(input_read(input, event_list_sink(&(struct event_list){0}), &err), -1);
        assert_non_null(strstr(err.text, "cut off"));
        input_close(input);
        vec_free(&copy);
    }
    vec_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unknown_records_and_sections_are_skipped),
        cmocka_unit_test(unknown_keys_and_kinds_of_information_are_skipped),
        cmocka_unit_test(unknown_fields_and_event_types_are_skipped),
        cmocka_unit_test(a_flipped_bit_loses_only_its_chunk_and_says_so),
        cmocka_unit_test(a_cut_file_reads_up_to_its_last_whole_chunk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
