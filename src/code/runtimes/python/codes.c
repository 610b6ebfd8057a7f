#include "code/runtimes/python/codes.h"

#include <fnmatch.h>

#include "base/buffer.h"
#include "base/units.h"
#include "code/runtimes/places.h"
#include "code/runtimes/python/lines.h"

#define MEMORY_LIMIT (8 * MIB)
#define ENTRY_OVERHEAD 256
#define LONGEST_TEXT 1024
#define LARGEST_LINE_TABLE (256 * KIB)
#define LARGEST_BYTECODE (16 * MIB)

/* --- Strings and bytes. --- */

static void put_utf_8(struct buffer *out, uint32_t point)
{
    /* Python keeps a byte of a file's name that is not UTF-8 as a lone surrogate. */
    if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) {
        vec_push(out, (uint8_t)point);
        return;
    }
    unsigned more = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    vec_push(out, (uint8_t)(0xff80 >> more | point >> 6 * more));
    while (more--)
        vec_push(out, (uint8_t)(0x80 | (point >> 6 * more & 63)));
}

/* A str as UTF-8, or NULL. Its type must be `*type`; or sets that, if it is 0. */
static char *read_text(struct python_reader *reader, uint64_t address, uint64_t *type)
{
    enum { KIND = 7, COMPACT = 8, ASCII = 16 };
    const struct python_details *details = &reader->details;
    struct python_object object = {0};
    if (!python_fetch_object(reader, address, &object, details->text_size))
        return NULL;
    *type = *type ?: python_member(&object, details->object_size - 8);
    uint64_t length = python_member(&object, details->object_size);
    uint64_t state = python_member(&object, details->object_size + 16) >> details->text_kind_bit;
    size_t width = state & KIND;
    if (*type != python_member(&object, details->object_size - 8) || !(state & COMPACT) ||
        (width != 1 && width != 2 && width != 4) || length > INT32_MAX)
        return NULL;

    uint8_t bytes[4 * LONGEST_TEXT];
    struct cursor in = cursor_over(bytes, MIN(length, LONGEST_TEXT) * width);
    size_t more_header = state & ASCII ? 0 : reader->layout.minor < 12 ? 24 : 16;
    if (!runtime_read(reader->runtime, address + details->text_size + more_header, bytes, in.left))
        return NULL;
    struct buffer text = {0};
    while (in.left)
        put_utf_8(&text, (uint32_t)cursor_fixed(&in, width));
    vec_push(&text, '\0');
    return (char *)text.items;
}

/* Where the contents of a bytes object are. They come after its length and its hash. */
static struct code_range find_bytes(struct python_reader *reader, uint64_t address)
{
    uint64_t length = address + reader->details.object_size;
    return (struct code_range){length + 16, python_word(reader, length)};
}

/* --- One code object. --- */

static void free_code(struct python_code *code)
{
    free(code->name);
    free(code->file);
    free(code->lines);
    map_free(&code->places);
    free(code);
}

/* The identity vouches for the plain name alone, and the qualified one ends with that. */
static char *read_name(struct python_reader *reader, const struct python_object *object,
                       uint64_t *type)
{
    uint64_t plain_at = python_member(object, reader->layout.code_name);
    uint64_t qualified_at = python_member(object, reader->details.code_qualified_name);
    char *plain = read_text(reader, plain_at, type);
    char *qualified =
        plain && qualified_at != plain_at ? read_text(reader, qualified_at, type) : NULL;
    const char *dot = qualified ? strrchr(qualified, '.') : NULL;
    bool is_qualified = dot && strcmp(dot + 1, plain) == 0;
    free(is_qualified ? plain : qualified);
    return is_qualified ? qualified : plain;
}

static struct python_code *read_code(struct python_reader *reader, uint64_t address,
                                     uint64_t identity)
{
    const struct python_layout *layout = &reader->layout;
    struct python_object object = {0};
    if (python_identify(reader, layout, address, &object) != identity)
        return NULL;
    struct python_code *code = must_calloc(1, sizeof *code);
    uint64_t text_type = 0, file = python_member(&object, layout->code_file);
    code->address = address;
    code->identity = identity;
    code->name = read_name(reader, &object, &text_type);
    code->file = read_text(reader, file, &text_type);
    code->first_line = (uint32_t)python_member(&object, layout->code_first_line);
    code->is_hidden = layout->minor >= 13 && file == python_member(&object, layout->code_name) &&
                      code->name && strcmp(code->name, "__init__") == 0;
    code->bytecode =
        layout->minor < 11
            ? find_bytes(reader, python_member(&object, reader->details.code_bytecode))
            : (struct code_range){address + layout->code_size,
                                  2 * python_member(&object, reader->details.object_size)};
    struct code_range lines = find_bytes(reader, python_member(&object, layout->code_lines));
    if (code->name && code->file && code->bytecode.size <= LARGEST_BYTECODE) {
        code->lines_size = MIN(lines.size, LARGEST_LINE_TABLE);
        code->lines = must_calloc(code->lines_size + 1, 1);
        if (runtime_read(reader->runtime, lines.start, code->lines, code->lines_size) &&
            python_identify(reader, layout, address, &object) == identity)
            return code;
    }
    free_code(code);
    return NULL;
}

/* --- The table. --- */

static size_t memory_of(const struct python_code *code)
{
    return ENTRY_OVERHEAD + strlen(code->name) + strlen(code->file) + code->lines_size +
           code->places.count * 2 * sizeof(struct map_entry);
}

static void forget(struct python_codes *codes, struct python_code *code)
{
    size_t rank = vec_rank(&codes->by_bytecode, start, code->bytecode.start);
    while (codes->by_bytecode.items[rank - 1].code != code)
        rank--;
    vec_remove(&codes->by_bytecode, rank - 1, 1);
    map_remove(&codes->by_address, code->address);
    codes->memory -= memory_of(code);
    free_code(code);
}

static void add(struct python_codes *codes, struct python_code *code)
{
    struct python_code *old = map_pointer(&codes->by_address, code->address);
    if (old)
        forget(codes, old);
    map_set_pointer(&codes->by_address, code->address, code);
    codes->memory += memory_of(code);

    size_t rank = vec_rank(&codes->by_bytecode, start, code->bytecode.start);
    vec_reserve(&codes->by_bytecode, codes->by_bytecode.count + 1);
    struct python_bytecode *slot = codes->by_bytecode.items + rank;
    memmove(slot + 1, slot, (codes->by_bytecode.count++ - rank) * sizeof *slot);
    *slot = (struct python_bytecode){code->bytecode.start, code};
}

struct python_code *python_codes_find(struct python_codes *codes, struct python_reader *reader,
                                      uint64_t address, uint64_t identity)
{
    if (codes->memory > MEMORY_LIMIT)
        python_codes_free(codes);
    struct python_code *code = map_pointer(&codes->by_address, address);
    if (code && code->identity == identity)
        return code;
    code = identity ? read_code(reader, address, identity) : NULL;
    if (code) {
        code->first_seen_ns = code->last_seen_ns = clock_now_ns(codes->clock);
        add(codes, code);
    }
    return code;
}

/* A type's name comes after its length. */
static bool is_code_type(struct python_codes *codes, struct python_reader *reader, uint64_t type)
{
    char name[sizeof "code"];
    if (!codes->type &&
        runtime_read_text(reader->runtime,
                          python_word(reader, type + reader->details.object_size + 8), name,
                          sizeof name) &&
        strcmp(name, "code") == 0)
        codes->type = type;
    return type && type == codes->type;
}

struct python_code *python_codes_meet(struct python_codes *codes, struct python_reader *reader,
                                      uint64_t address)
{
    struct python_object object = {0};
    uint64_t identity = python_identify(reader, &reader->layout, address, &object);
    return identity && is_code_type(codes, reader,
                                    python_member(&object, reader->details.object_size - 8))
               ? python_codes_find(codes, reader, address, identity)
               : NULL;
}

struct python_code *python_codes_at(struct python_codes *codes, struct python_reader *reader,
                                    uint64_t address, uint64_t time_ns)
{
    struct python_code *code = map_pointer(&codes->by_address, address);
    if (code && code->last_seen_ns < time_ns) {
        code->last_seen_ns = clock_now_ns(codes->clock);
        if (python_identify(reader, &reader->layout, address, &(struct python_object){0}) !=
            code->identity) {
            forget(codes, code);
            return NULL;
        }
    }
    return code && code->first_seen_ns <= time_ns ? code : NULL;
}

uint64_t python_codes_around(const struct python_codes *codes, uint64_t pointer)
{
    size_t rank = vec_rank(&codes->by_bytecode, start, pointer);
    const struct python_code *code = rank ? codes->by_bytecode.items[rank - 1].code : NULL;
    return code && python_code_has(code, pointer) ? code->address : 0;
}

static enum place_kind kind_of(const char *file)
{
    if (strstr(file, "/site-packages/") || strstr(file, "/dist-packages/"))
        return KIND_LIBRARY;
    return fnmatch("<frozen *", file, 0) == 0 || fnmatch("*/lib*/python3.[0-9]*/*", file, 0) == 0
               ? KIND_STANDARD
               : KIND_PROGRAM;
}

uint64_t python_place(struct runtime *runtime, const char *name, const char *file, uint32_t line)
{
    return runtime_place(runtime, &(struct place){.name = name,
                                                  .file = file,
                                                  .line = line,
                                                  .kind = kind_of(file),
                                                  .file_is_module = true});
}

uint64_t python_code_place(struct python_codes *codes, struct python_reader *reader,
                           struct python_code *code, int32_t offset)
{
    /* A free-threaded build runs copies of the bytecode, which are elsewhere. */
    if (offset < -2 || offset > (int64_t)code->bytecode.size)
        offset = PYTHON_NO_OFFSET;
    uint64_t place = map_number(&code->places, (uint32_t)offset);
    if (place)
        return place;
    uint32_t line =
        offset == PYTHON_NO_OFFSET
            ? 0
            : python_line(reader->layout.minor, cursor_over(code->lines, code->lines_size),
                          code->first_line, offset);
    place = python_place(reader->runtime, code->name, code->file, line);
    codes->memory -= memory_of(code);
    map_set_number(&code->places, (uint32_t)offset, place);
    codes->memory += memory_of(code);
    return place;
}

void python_codes_free(struct python_codes *codes)
{
    vec_each (bytecode, &codes->by_bytecode)
        free_code(bytecode->code);
    vec_free(&codes->by_bytecode);
    map_free(&codes->by_address);
    codes->memory = 0;
}
