#include "input/intel_pt/bundle_json.h"

#include <ctype.h>
#include <errno.h>
#include <json-c/json_tokener.h>

#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"

#define MAX_JSON_SIZE (16 * MIB)
#define MAX_OBJECTS 250000 /* json-c takes most of a kilobyte for each. */

static struct json_object *parse(const struct input *input, const char *text, size_t size,
                                 struct error *err)
{
    struct json_tokener *tokener = json_tokener_new();
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    struct json_object *root = json_tokener_parse_ex(tokener, text, (int)size + 1);
    if (!root) {
        size_t line = 1, end = MIN(json_tokener_get_parse_end(tokener), size);
        for (size_t i = 0; i < end; i++)
            line += text[i] == '\n';
        error_fill(err, false,
                   "%s is not a Rearview recording, nor the JSON of an LLDB trace bundle: %s in "
                   "line %zu",
                   input->name, json_tokener_error_desc(json_tokener_get_error(tokener)), line);
    }
    json_tokener_free(tokener);
    return root;
}

struct json_object *json_load(struct input *input, struct error *err)
{
    struct buffer text = {0};
    buffer_bytes(&text, input->magic, input->magic_size);
    char block[65536];
    for (size_t size;
         text.count <= MAX_JSON_SIZE && (size = fread(block, 1, sizeof block, input->file));)
        buffer_bytes(&text, block, size);
    size_t size = text.count;
    buffer_string(&text, "");
    const char *start = (const char *)text.items;
    size_t skipped = (size_t)(text_after_byte_order_mark(start) - start);
    size_t objects = 0;
    for (const char *at = start; (at = strpbrk(at, "{[")); at++)
        objects++;
    struct json_object *root = NULL;
    if (ferror(input->file))
        error_fill(err, false, "cannot read %s: %m", input->name);
    else if (size > MAX_JSON_SIZE)
        error_fill(err, false,
                   "%s is not a Rearview recording, and is larger than the 16 MiB that an LLDB "
                   "trace bundle's JSON may be",
                   input->name);
    else if (objects > MAX_OBJECTS)
        error_fill(err, false,
                   "%s is not a Rearview recording, and has more than the 250,000 objects and "
                   "lists that an LLDB trace bundle's JSON may have",
                   input->name);
    else
        root = parse(input, start + skipped, size - skipped, err);
    vec_free(&text);
    return root;
}

void field_fault(const struct json_field *field, const char *problem)
{
    struct json_reader *reader = field->reader;
    if (!reader->failed)
        error_fill(reader->err, false, "%s is not a valid LLDB trace bundle: %s %s",
                   reader->file_name, *field->path ? field->path : "it", problem);
    reader->failed = true;
}

static bool is_a(const struct json_field *field, enum json_type type, const char *problem)
{
    if (field->value && !json_object_is_type(field->value, type))
        field_fault(field, problem);
    return field->value && !field->reader->failed;
}

struct json_field field_optional(const struct json_field *object, const char *key)
{
    struct json_field field = {.reader = object->reader};
    snprintf(field.path, sizeof field.path, "%.64s%s%s", object->path, *object->path ? "." : "",
             key);
    if (is_a(object, json_type_object, "must be an object"))
        field.value = json_object_object_get(object->value, key);
    return field;
}

struct json_field field_required(const struct json_field *object, const char *key)
{
    struct json_field field = field_optional(object, key);
    if (object->value && !field.value)
        field_fault(&field, "is missing");
    return field;
}

size_t field_count(const struct json_field *array)
{
    return is_a(array, json_type_array, "must be an array") ? json_object_array_length(array->value)
                                                            : 0;
}

struct json_field field_item(const struct json_field *array, size_t index)
{
    struct json_field field = {array->reader, json_object_array_get_idx(array->value, index), ""};
    snprintf(field.path, sizeof field.path, "%.64s[%zu]", array->path, index);
    if (!field.value)
        field_fault(&field, "must not be null");
    return field;
}

uint64_t field_number(struct json_field field, uint64_t most)
{
    if (!is_a(&field, json_type_int, "must be a whole number"))
        return 0;
    uint64_t number = json_object_get_uint64(field.value);
    if (json_object_get_int64(field.value) >= 0 && number <= most)
        return number;
    field_fault(&field, "is out of range");
    return 0;
}

const char *field_text(struct json_field field)
{
    return is_a(&field, json_type_string, "must be a string") ? json_object_get_string(field.value)
                                                              : "";
}

uint64_t field_wide_number(struct json_field field)
{
    if (!json_object_is_type(field.value, json_type_string))
        return field_number(field, UINT64_MAX);
    const char *text = json_object_get_string(field.value);
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)*text) || *end || errno)
        field_fault(&field, "must be a number, in decimal or hex");
    return number;
}
