#include "input/perf_data/build_ids.h"

#include <linux/perf_event.h>
#include <stdio.h>

#define MD5_SIZE 16
#define FAST_HASH_SIZE 8

void build_ids_free(struct build_ids *ids)
{
    intern_free(&ids->paths);
    vec_free(&ids->by_path);
}

struct build_id build_id_from(struct cursor bytes)
{
    struct build_id id = {0};
    for (size_t i = 0; i < PERF_BUILD_ID_SIZE && bytes.left; i++)
        snprintf(id.text + 2 * i, 3, "%02x", cursor_u8(&bytes));
    return id;
}

bool build_id_matches(const struct build_id *id, const char *text)
{
    return strncmp(id->text, text, sizeof id->text - 1) == 0;
}

/* Before 5.11 perf gave no size, and padded the linkers' shorter kinds of id with zeros. */
static size_t unpadded_size(struct cursor padded)
{
    size_t size = padded.left;
    while (size && !padded.at[size - 1])
        size--;
    return !size                    ? 0
           : size <= FAST_HASH_SIZE ? FAST_HASH_SIZE
           : size <= MD5_SIZE       ? MD5_SIZE
                                    : PERF_BUILD_ID_SIZE;
}

void build_ids_read(struct build_ids *ids, struct cursor *in)
{
    cursor_u32(in);
    uint16_t misc = cursor_u16(in);
    struct cursor body = cursor_take(in, (uint64_t)cursor_u16(in) - PERF_RECORD_HEADER_SIZE);
    cursor_u32(&body); /* The pid of a guest. */
    struct cursor bytes = cursor_take(&body, PERF_BUILD_ID_SIZE);
    uint8_t size = (uint8_t)cursor_u32(&body);
    const char *path = cursor_string(&body);
    unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (body.failed || mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
        return;
    if (mode == PERF_RECORD_MISC_KERNEL && strstr(path, "vmlinux") && !strstr(path, ".ko"))
        path = KERNEL_PATH; /* perf names it after the image, where it has found one. */
    struct build_id id = build_id_from(
        cursor_take(&bytes, misc & PERF_RECORD_MISC_BUILD_ID_SIZE ? size : unpadded_size(bytes)));
    struct listed_build *listed = vec_at(&ids->by_path, intern_text(&ids->paths, path));
    if (!listed->id.text[0])
        listed->id = id;
    listed->is_ambiguous |= id.text[0] && !build_id_matches(&listed->id, id.text);
}

struct listed_build build_ids_find(struct build_ids *ids, const char *path)
{
    return *vec_at(&ids->by_path, intern_text(&ids->paths, path));
}
