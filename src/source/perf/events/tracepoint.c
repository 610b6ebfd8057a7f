#include "source/perf/events/tracepoint.h"

#include <event-parse.h>
#include <inttypes.h>
#include <regex.h>
#include <stdio.h>

#include "source/perf/events/exit_reasons.h"

#define LARGEST_FORMAT (1 << 20)
#define LONGEST_LINE 512
#define LONGEST_ARRAY 64

#define WORD "[A-Za-z_][A-Za-z_0-9]*"
#define NUMBER "[0-9]{1,9}"
#define NAME_AND_ID "^name: [A-Za-z_0-9][A-Za-z_0-9-]*\nID: " NUMBER "\nformat:\n"
#define FIELD_LINE                                                                             \
    "^\tfield:(__(data|rel)_loc " WORD "( " WORD ")*(\\[\\])?|" WORD "( " WORD                 \
    "| ?\\*(const)?)*) " WORD "(\\[[A-Za-z_0-9 +*()]*\\])?;\toffset:" NUMBER ";\tsize:" NUMBER \
    ";(\tsigned:[01];)?$"

enum field_shape { FIELD_NUMBER, FIELD_TEXT, FIELD_ARRAY };

struct field {
    char *name;
    enum field_shape shape;
    uint32_t offset, size, item_size;
    bool is_signed, is_common;
    bool is_dynamic;  /* It holds where its bytes are, and how many. */
    bool is_relative; /* That place counts from the end of the field. */
};

struct tracepoint {
    uint64_t id;
    char *name;
    VEC(struct field) fields;
    struct exit_reasons *exit_reasons;
};

static bool is_number_size(uint32_t size)
{
    return size == 1 || size == 2 || size == 4 || size == 8;
}

static void add_field(struct tracepoint *tracepoint, const struct tep_format_field *parsed,
                      bool is_common)
{
    if (!parsed->name || !parsed->type || parsed->offset < 0 || parsed->size < 0)
        return;
    struct field field = {
        .name = must_strdup(parsed->name),
        .offset = (uint32_t)parsed->offset,
        .size = (uint32_t)parsed->size,
        .item_size = is_number_size(parsed->elementsize) ? parsed->elementsize : 1,
        .is_signed = parsed->flags & TEP_FIELD_IS_SIGNED,
        .is_common = is_common,
        .is_dynamic = parsed->flags & TEP_FIELD_IS_DYNAMIC,
        .is_relative = parsed->flags & TEP_FIELD_IS_RELATIVE,
    };
    if (parsed->flags & TEP_FIELD_IS_ARRAY || field.is_dynamic || !is_number_size(field.size)) {
        bool is_text = strstr(parsed->type, "char") && !strstr(parsed->type, "unsigned");
        field.shape = is_text ? FIELD_TEXT : FIELD_ARRAY;
    } else if (strcmp(parsed->type, "int") == 0 || strcmp(parsed->type, "pid_t") == 0) {
        /* A system call's arguments are all described as unsigned words, whatever their type. */
        field.size = MIN(field.size, 4);
        field.is_signed = true;
    }
    vec_push(&tracepoint->fields, field);
}

/* Kernels built by clang write types like: char __attribute__((user)) * */
static void drop_attribute(char *line)
{
    char *start = strstr(line, " __attribute__(("), *end = start ? strstr(start, ")) ") : NULL;
    if (end)
        memmove(start, end + 2, strlen(end + 2) + 1);
}

/* libtraceevent crashes on damaged text, and rejects the C in many a later kernel's print format.
 * So it is given only the fields, and only those that are well formed. NULL if it has no head. */
static char *safe_layout(const char *text)
{
    static regex_t head, field;
    static bool is_compiled;
    is_compiled = is_compiled || (regcomp(&head, NAME_AND_ID, REG_EXTENDED) == 0 &&
                                  regcomp(&field, FIELD_LINE, REG_EXTENDED | REG_NOSUB) == 0);
    regmatch_t match;
    if (!is_compiled || regexec(&head, text, 1, &match, 0) != 0)
        return NULL;
    struct buffer layout = {0};
    buffer_bytes(&layout, text, (size_t)match.rm_eo);
    char *lines = must_strdup(text + match.rm_eo), *rest = lines;
    /* The common fields, then the tracepoint's own. A blank line ends each. */
    for (int block = 0; block < 2; block++) {
        for (char *line; (line = strsep(&rest, "\n")) && *line;) {
            drop_attribute(line);
            if (strlen(line) <= LONGEST_LINE && regexec(&field, line, 0, NULL, 0) == 0) {
                buffer_bytes(&layout, line, strlen(line));
                buffer_bytes(&layout, "\n", 1);
            }
        }
        buffer_bytes(&layout, "\n", 1);
    }
    buffer_string(&layout, "print fmt: \"\"\n");
    free(lines);
    return (char *)layout.items;
}

struct tracepoint *tracepoint_parse(const char *system, const char *format, size_t size)
{
    if (!size || size > LARGEST_FORMAT)
        return NULL;
    char *text = must_format("%.*s", (int)size, format), *layout = safe_layout(text);

    tep_set_loglevel(TEP_LOG_NONE);
    struct tep_handle *parser = layout ? tep_alloc() : NULL;
    struct tep_event *event = NULL;
    struct tracepoint *tracepoint = NULL;
    if (parser)
        tep_set_long_size(parser, sizeof(long));
    if (parser && tep_parse_format(parser, &event, layout, strlen(layout), "") == 0 && event) {
        tracepoint = must_calloc(1, sizeof *tracepoint);
        tracepoint->id = (uint32_t)event->id;
        tracepoint->name = must_format("%s:%s", system, event->name);
        for (struct tep_format_field *at = event->format.common_fields; at; at = at->next)
            add_field(tracepoint, at, true);
        for (struct tep_format_field *at = event->format.fields; at; at = at->next)
            add_field(tracepoint, at, false);
        if (strcmp(tracepoint->name, "kvm:kvm_exit") == 0)
            tracepoint->exit_reasons = exit_reasons_parse(text);
    }
    tep_free(parser);
    free(layout);
    free(text);
    return tracepoint;
}

void tracepoint_free(struct tracepoint *tracepoint)
{
    if (!tracepoint)
        return;
    vec_each (field, &tracepoint->fields)
        free(field->name);
    vec_free(&tracepoint->fields);
    exit_reasons_free(tracepoint->exit_reasons);
    free(tracepoint->name);
    free(tracepoint);
}

uint64_t tracepoint_id(const struct tracepoint *tracepoint)
{
    return tracepoint->id;
}

const char *tracepoint_name(const struct tracepoint *tracepoint)
{
    return tracepoint->name;
}

static struct cursor bytes_at(struct cursor raw, uint64_t offset, uint64_t size)
{
    cursor_take(&raw, offset);
    return cursor_take(&raw, size);
}

static struct cursor bytes_of(const struct field *field, struct cursor raw)
{
    /* An array of no size runs to the end of the data. */
    struct cursor bytes = bytes_at(raw, field->offset, field->size ?: raw.left - field->offset);
    if (!field->is_dynamic)
        return bytes;
    uint64_t offset = cursor_u16(&bytes), size = cursor_u16(&bytes);
    if (field->is_relative)
        offset += (uint64_t)field->offset + field->size;
    return bytes.failed ? bytes : bytes_at(raw, offset, size);
}

static uint64_t take_number(struct cursor *bytes, uint32_t size, bool is_signed)
{
    uint64_t value = cursor_fixed(bytes, size), sign = UINT64_C(1) << (8 * size - 1) % 64;
    return is_signed ? (value ^ sign) - sign : value;
}

bool tracepoint_number(const struct tracepoint *tracepoint, const char *name, struct cursor raw,
                       uint64_t *value)
{
    vec_each (field, &tracepoint->fields) {
        if (field->shape == FIELD_NUMBER && strcmp(field->name, name) == 0) {
            struct cursor bytes = bytes_of(field, raw);
            *value = take_number(&bytes, field->size, field->is_signed);
            return !bytes.failed;
        }
    }
    return false;
}

static void write_array(struct buffer *texts, const struct field *field, struct cursor bytes)
{
    buffer_bytes(texts, "[", 1);
    for (unsigned i = 0; bytes.left >= field->item_size && i < LONGEST_ARRAY; i++) {
        char item[32];
        int size = snprintf(item, sizeof item, field->is_signed ? "%s%" PRId64 : "%s%" PRIu64,
                            i ? ", " : "", take_number(&bytes, field->item_size, field->is_signed));
        buffer_bytes(texts, item, (size_t)size);
    }
    buffer_string(texts, bytes.left >= field->item_size ? ", ...]" : "]");
}

static void write_text(struct buffer *texts, struct cursor bytes)
{
    if (bytes.left)
        buffer_bytes(texts, bytes.at, strnlen((const char *)bytes.at, bytes.left));
    buffer_string(texts, "");
}

void tracepoint_decode(const struct tracepoint *tracepoint, struct cursor raw,
                       struct arg_list *args, struct buffer *texts)
{
    size_t first = args->count;
    texts->count = 0;
    /* The buffer moves as it grows, so a text's `value` is its offset until all are written. */
    if (tracepoint->exit_reasons && args->count < MAX_ARGS &&
        exit_reasons_write(tracepoint->exit_reasons, tracepoint, raw, texts))
        vec_push(args, (struct arg){.name = "reason", .kind = ARG_TEXT});
    vec_each (field, &tracepoint->fields) {
        struct cursor bytes = bytes_of(field, raw);
        if (field->is_common || bytes.failed || args->count >= MAX_ARGS)
            continue;
        struct arg arg = {.name = field->name, .value = texts->count, .kind = ARG_TEXT};
        if (field->shape == FIELD_TEXT) {
            write_text(texts, bytes);
        } else if (field->shape == FIELD_ARRAY) {
            write_array(texts, field, bytes);
        } else {
            arg.kind = field->is_signed ? ARG_SIGNED : ARG_UNSIGNED;
            arg.value = take_number(&bytes, field->size, field->is_signed);
        }
        vec_push(args, arg);
    }
    for (size_t i = first; i < args->count; i++) {
        struct arg *arg = &args->items[i];
        if (arg->kind == ARG_TEXT) {
            arg->text = (const char *)texts->items + arg->value;
            arg->value = 0;
        }
    }
}
