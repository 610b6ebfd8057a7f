/* Recordings of every kind, through to the report and the exports. An input's first byte chooses
 * among those. */
#include "targets.h"

#include "base/units.h"
#include "export/export.h"
#include "i915_tools/printer.h"
#include "input/lines.h"
#include "report/report.h"
#include "store/record.h"

enum { WANTS_OUTPUT = 7, WANTS_RANGE = 8, WANTS_MARKS = 16, WANTS_BLOCKED = 32, WANTS_LINES = 64 };

static struct between between_for(uint8_t choice)
{
    return !(choice & WANTS_RANGE) ? (struct between){0}
           : choice & WANTS_MARKS  ? (struct between){{"1", "2"}}
                                   : (struct between){{"100us", "end"}};
}

static int report(struct input *input, uint8_t choice, struct error *err)
{
    struct report_options options = {choice & 1 ? REPORT_JSON : REPORT_TEXT, between_for(choice),
                                     .by = (choice >> 4) % GROUPING_END};
    FILE *out = text_sink();
    int result = report_write(input, options, out, err);
    fclose(out);
    return result;
}

static int export(struct input *input, const char *name, uint8_t choice, struct error *err)
{
    const struct export_format *format = export_format_named(name);
    if (format->write_folder)
        return format->write_folder(input, scratch_path("exported"), err);
    struct range range = RANGE_ALL;
    if (choice & WANTS_RANGE && between_find(between_for(choice), input, &range, NULL, err) < 0)
        return -1;
    FILE *out = format->is_binary ? binary_sink() : text_sink();
    int result;
    if (format->write_merged && choice & WANTS_BLOCKED) {
        struct merged *merged =
            merged_new((struct merge_options){true, .with_rest = format->compares});
        if ((result = merged_add(merged, input, range, err)) == 0)
            format->write_merged(merged, out);
        merged_free(merged);
    } else {
        result = export_write(format, input, range, out, err);
    }
    fclose(out);
    return result;
}

static struct input *reopen(void *input, const char *path, struct error *err)
{
    (void)path;
    return input_rewind(input, err) < 0 ? NULL : input;
}

static void keep_open(struct input *input)
{
    (void)input;
}

static int export_page(struct input *input, uint8_t choice, struct error *err)
{
    struct export_inputs inputs = {(char *[]){"", NULL}, between_for(choice), reopen, keep_open,
                                   input};
    FILE *out = text_sink();
    int result = export_html(&inputs, out, err);
    fclose(out);
    return result;
}

static int list_counters(struct input *input, uint8_t choice, struct error *err)
{
    struct oa_recording recording;
    struct oa_print_options options = {choice & 32 ? "list" : "all", choice & 8, choice & 16};
    int result = oa_recording_open(&recording, input, err);
    FILE *out = text_sink();
    if (result == 0)
        result = oa_print(&recording, &options, out, err);
    fclose(out);
    oa_recording_close(&recording);
    return result;
}

/* Closes the input. */
static void read_input(struct input *input, uint8_t choice)
{
    static const char *const formats[] = {"perfetto", "jsonl", "folded", "pprof", "svg", "lldb"};
    if (!input)
        return;
    if (choice & WANTS_LINES)
        input_want_lines(input);
    struct error err = {0};
    unsigned output = choice & WANTS_OUTPUT;
    int result = output < 2 ? report(input, choice, &err)
                 : output == WANTS_OUTPUT && choice & 0x80
                     ? list_counters(input, choice, &err)
                     : export(input, formats[output - 2], choice, &err);
    if (result == 0 && output == 1) /* The page holds the JSON report. */
        result = export_page(input, choice, &err);
    require(result == 0 || *err.text);
    input_close(input);
}

void read_recording(struct cursor bytes, uint8_t choice)
{
    read_input(input_open_fd(memory_file(bytes), "input", &(struct error){0}), choice);
}

void fuzz_recording(struct cursor input)
{
    uint8_t choice = cursor_u8(&input);
    read_recording(input, choice);
}

/* The description, then the files that it may name. */
void fuzz_bundle(struct cursor input)
{
    uint8_t choice = cursor_u8(&input);
    struct cursor description = take_part(&input);
    scratch_file("trace-0", take_part(&input));
    scratch_file("switches-0", take_part(&input));
    scratch_file("trace-1", take_part(&input));
    scratch_file("switches-1", input);
    read_input(input_open(scratch_file("trace.json", description), true, &(struct error){0}),
               choice);
}

void put_stored(struct buffer *out, struct cursor bytes)
{
    buffer_varint(out, bytes.left);
    buffer_bytes(out, "\x28\xb5\x2f\xfd\xa0", 5); /* A single segment, with a 32-bit size. */
    buffer_u32(out, (uint32_t)bytes.left);
    do {
        struct cursor block = cursor_take(&bytes, MIN(bytes.left, 128 * KIB));
        uint32_t header = htole32((uint32_t)block.left << 3 | !bytes.left);
        buffer_bytes(out, &header, 3);
        buffer_bytes(out, block.at, block.left);
    } while (bytes.left);
}

/* Mutations would never get past sizes, compression and checksums, so an unsealed file has none.
 * After ESCAPE, a byte opens sized bytes, packed bytes or a record, or closes the innermost. Any
 * other stands for ESCAPE itself. A record's first byte is its type. */
enum { ESCAPE = 0xfe, SIZED = '(', PACKED = '[', RECORD = '{', CLOSE = ')', DEEPEST = 8 };

static void seal(struct cursor *input, struct buffer *out, unsigned depth)
{
    while (input->left) {
        const uint8_t *escape = memchr(input->at, ESCAPE, input->left);
        struct cursor plain =
            cursor_take(input, escape ? (size_t)(escape - input->at) : input->left);
        buffer_bytes(out, plain.at, plain.left);
        if (!escape)
            return;
        uint8_t code = (uint8_t)(cursor_u16(input) >> 8);
        if (code == CLOSE && depth)
            return;
        if ((code != SIZED && code != PACKED && code != RECORD) || depth == DEEPEST) {
            vec_push(out, ESCAPE);
            continue;
        }
        uint8_t type = code == RECORD ? cursor_u8(input) : 0;
        struct buffer inner = {0};
        seal(input, &inner, depth + 1);
        if (code == SIZED)
            buffer_sized(out, inner.items, inner.count);
        else if (code == PACKED)
            put_stored(out, cursor_over(inner.items, inner.count));
        else
            record_put(out, type, inner.items, inner.count);
        vec_free(&inner);
    }
}

void fuzz_unsealed(struct cursor input)
{
    uint8_t choice = cursor_u8(&input);
    struct buffer file = {0};
    record_put_file_header(&file);
    seal(&input, &file, 0);
    read_recording(cursor_over(file.items, file.count), choice);
    vec_free(&file);
}
