#include "store/record.h"

#include <libdeflate.h>
#include <zstd.h>

#include "base/file.h"
#include "base/text.h"

enum { INFO_NUMBER, INFO_TEXT, INFO_TRACED_MODULE };

static uint32_t checksum(const void *bytes, size_t size)
{
    return libdeflate_crc32(0, bytes, size);
}

void record_put_file_header(struct buffer *out)
{
    buffer_bytes(out, RV_MAGIC, RV_MAGIC_SIZE);
    buffer_u32(out, RV_VERSION);
}

void record_put(struct buffer *out, enum rv_record type, const void *payload, size_t size)
{
    size_t start = out->count;
    buffer_u32(out, RV_RECORD_SYNC);
    buffer_u32(out, type);
    buffer_u32(out, (uint32_t)size);
    buffer_u32(out, checksum(payload, size));
    buffer_u32(out, checksum(out->items + start, out->count - start));
    buffer_bytes(out, payload, size);
}

static void put_entry(struct buffer *payload, const char *key, unsigned kind, const void *value,
                      size_t size)
{
    buffer_string(payload, key);
    buffer_varint(payload, kind);
    buffer_sized(payload, value, size);
}

static void put_traced_module(struct buffer *payload, const struct traced_module *module)
{
    struct buffer value = {0};
    buffer_string(&value, module->path);
    buffer_string(&value, module->method);
    buffer_string(&value, module->refusal);
    for (unsigned i = 0; i < VERDICT_END; i++)
        buffer_varint(&value, module->counts[i]);
    put_entry(payload, "traced_module", INFO_TRACED_MODULE, value.items, value.count);
    vec_free(&value);
}

static void get_traced_module(struct cursor value, struct recording_info *info)
{
    struct traced_module module;
    module.path = text_valid(cursor_string(&value));
    module.method = text_valid(cursor_string(&value));
    module.refusal = text_valid(cursor_string(&value));
    for (unsigned i = 0; i < VERDICT_END; i++)
        module.counts[i] = cursor_index(&value, UINT32_MAX);
    info_set_traced_module(info, &module);
    free(module.path);
    free(module.method);
    free(module.refusal);
}

struct buffer record_info_payload(const struct recording_info *info)
{
    struct buffer payload = {0};
    for (const struct info_field *field = info_fields; field->key; field++) {
        const char *text = field->is_text ? *info_text(info, field) : NULL;
        uint64_t number = field->is_text ? 0 : htole64(*info_number(info, field));
        if (text)
            put_entry(&payload, field->key, INFO_TEXT, text, strlen(text) + 1);
        else if (number)
            put_entry(&payload, field->key, INFO_NUMBER, &number, sizeof number);
    }
    vec_each (note, &info->notes)
        put_entry(&payload, "note", INFO_TEXT, *note, strlen(*note) + 1);
    vec_each (module, &info->traced_modules)
        put_traced_module(&payload, module);
    return payload;
}

void record_put_info(struct buffer *out, const struct recording_info *info)
{
    struct buffer payload = record_info_payload(info);
    record_put(out, RV_INFO, payload.items, payload.count);
    vec_free(&payload);
}

void record_put_horizon(struct buffer *out, uint64_t time_ns)
{
    uint64_t little = htole64(time_ns);
    record_put(out, RV_HORIZON, &little, sizeof little);
}

void record_get_info(struct cursor payload, struct recording_info *info)
{
    while (payload.left) {
        const char *key = cursor_string(&payload);
        uint64_t kind = cursor_varint(&payload);
        struct cursor value = cursor_sized(&payload);
        const struct info_field *field = info_fields;
        while (field->key && strcmp(field->key, key) != 0)
            field++;
        if (kind == INFO_NUMBER && field->key && !field->is_text) {
            *info_number(info, field) = cursor_u64(&value);
        } else if (kind == INFO_TEXT && field->is_text) {
            free(*info_text(info, field));
            *info_text(info, field) = text_valid(cursor_string(&value));
        } else if (kind == INFO_TEXT && strcmp(key, "note") == 0) {
            char *note = text_valid(cursor_string(&value));
            info_add_note(info, note);
            free(note);
        } else if (kind == INFO_TRACED_MODULE) {
            get_traced_module(value, info);
        }
    }
}

bool record_unpack(struct cursor packed, size_t limit, struct buffer *plain, struct quota *quota)
{
    size_t size = cursor_index(&packed, limit + 1);
    plain->count = 0;
    if (!quota_take(quota, QUOTA_UNPACKED_BYTES, size))
        return false;
    vec_reserve(plain, size);
    plain->count = size;
    return !packed.failed && ZSTD_decompress(plain->items, size, packed.at, packed.left) == size;
}

/* Slides along a byte at a time until it stands on a header whose own checksum holds. */
static bool find_header(struct record_reader *reader, uint32_t *type, uint32_t *size, uint32_t *sum)
{
    uint8_t bytes[RV_RECORD_HEADER_SIZE];
    if (fread(bytes, sizeof bytes, 1, reader->file) != 1)
        return false;
    for (;;) {
        struct cursor header = cursor_over(bytes, sizeof bytes);
        uint32_t sync = cursor_u32(&header);
        *type = cursor_u32(&header);
        *size = cursor_u32(&header);
        *sum = cursor_u32(&header);
        if (sync == RV_RECORD_SYNC && *size <= RV_MAX_RECORD_SIZE &&
            cursor_u32(&header) == checksum(bytes, sizeof bytes - 4))
            return true;
        reader->damaged_bytes++;
        int next = getc_unlocked(reader->file);
        if (next == EOF)
            return false;
        memmove(bytes, bytes + 1, sizeof bytes - 1);
        bytes[sizeof bytes - 1] = (uint8_t)next;
    }
}

bool record_next(struct record_reader *reader, uint32_t *type, struct cursor *payload)
{
    uint32_t size, sum;
    while (!reader->quota->is_exceeded && find_header(reader, type, &size, &sum)) {
        vec_reserve(&reader->payload, size);
        if (fread(reader->payload.items, 1, size, reader->file) != size)
            return false;
        quota_earn(reader->quota, RV_RECORD_HEADER_SIZE + size);
        *payload = cursor_over(reader->payload.items, size);
        if (checksum(payload->at, size) == sum)
            return true;
        reader->damaged_bytes += RV_RECORD_HEADER_SIZE + size;
    }
    return false;
}

FILE *record_open(int fd)
{
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    char header[RV_MAGIC_SIZE + sizeof(uint32_t)];
    if (!file || (fread(header, sizeof header, 1, file) == 1 &&
                  memcmp(header, RV_MAGIC, RV_MAGIC_SIZE) == 0))
        return file;
    fclose(file);
    return NULL;
}

bool record_read_first_info(const char *path, struct recording_info *info)
{
    struct record_reader reader = {record_open(file_open_regular(path)),
                                   .quota = &(struct quota){0}};
    if (!reader.file)
        return false;
    uint32_t type;
    struct cursor payload;
    if (record_next(&reader, &type, &payload) && type == RV_INFO)
        record_get_info(payload, info);
    vec_free(&reader.payload);
    fclose(reader.file);
    return true;
}
