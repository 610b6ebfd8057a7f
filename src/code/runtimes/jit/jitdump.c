#include "code/runtimes/jit/jitdump.h"

#include <ctype.h>
#include <unistd.h>

#include "base/cursor.h"
#include "base/file.h"
#include "code/symbols/symbols.h"

#define JITDUMP_MAGIC 0x4A695444
#define JITDUMP_FLAGS_ARCH_TIMESTAMP 1
#define FILE_HEADER_SIZE 40
#define RECORD_HEADER_SIZE JITDUMP_RECORD_HEADER_SIZE
#define BLOCK_SIZE 16384

enum { JIT_CODE_LOAD = 0, JIT_CODE_MOVE = 1 };

bool jitdump_is_marker(const char *path)
{
    const char *name = path_base(path);
    if (strncmp(name, "jit-", 4) != 0 || !isdigit((unsigned char)name[4]))
        return false;
    return path_has_suffix(name, ".dump") || path_has_suffix(name, ".dump (deleted)");
}

static void take_file_header(struct cursor bytes, struct jitdump_position *position)
{
    uint32_t magic = cursor_u32(&bytes);
    cursor_u32(&bytes); /* The version. */
    uint32_t size = cursor_u32(&bytes);
    cursor_take(&bytes, 20); /* The machine, padding, the pid and the time. */
    uint64_t flags = cursor_u64(&bytes);
    if (!bytes.failed && magic == JITDUMP_MAGIC && size >= FILE_HEADER_SIZE)
        *position = (struct jitdump_position){
            .offset = size, .has_foreign_clock = flags & JITDUMP_FLAGS_ARCH_TIMESTAMP};
}

/* The format only recommends CLOCK_MONOTONIC, and a time namespace shifts even that. */
static struct jit_moment moment_of(uint64_t stamp, const struct jitdump_position *position,
                                   const struct jitdump_times *times)
{
    uint64_t time_ns = clock_to_other(times->monotonic, stamp);
    bool is_credible = !position->has_foreign_clock && time_ns >= times->born_ns &&
                       stamp <= times->monotonic.time_ns;
    return is_credible ? (struct jit_moment){time_ns, time_ns} : times->unknown;
}

/* Both return whether there was enough of the record. */
static bool take_load(struct cursor body, struct jit_table *table, struct jit_moment moment)
{
    cursor_take(&body, 16); /* The pid, the tid and the vma. */
    uint64_t start = cursor_u64(&body), size = cursor_u64(&body);
    cursor_u64(&body); /* The index. */
    size_t name_size = body.left ? strnlen((const char *)body.at, body.left) : 0;
    if (name_size == body.left && name_size < MAX_NAME_SIZE)
        return false;
    jit_table_add(table, start, size, (const char *)body.at, name_size, moment);
    return true;
}

static bool take_move(struct cursor body, struct jit_table *table, struct jit_moment moment)
{
    cursor_take(&body, 16);
    uint64_t from = cursor_u64(&body), to = cursor_u64(&body);
    if (!body.failed)
        jit_table_move(table, from, to, moment);
    return !body.failed;
}

/* A function counts once its name is there: the code after it may sit in the JIT's buffer. */
static void take_records(struct cursor bytes, struct jitdump_position *position,
                         struct jit_table *table, const struct jitdump_times *times)
{
    for (;;) {
        const uint8_t *header = bytes.at;
        uint32_t type = cursor_u32(&bytes), size = cursor_u32(&bytes);
        struct jit_moment moment = moment_of(cursor_u64(&bytes), position, times);
        if (bytes.failed || size < RECORD_HEADER_SIZE)
            return;
        bool is_whole = size - RECORD_HEADER_SIZE <= bytes.left;
        struct cursor body = cursor_take(&bytes, MIN(size - RECORD_HEADER_SIZE, bytes.left));
        bool is_taken = type == JIT_CODE_LOAD   ? take_load(body, table, moment)
                        : type == JIT_CODE_MOVE ? take_move(body, table, moment)
                                                : true;
        if (!is_taken && !is_whole)
            return;
        memcpy(position->last_header, header, RECORD_HEADER_SIZE);
        position->last_offset = position->offset;
        position->offset += size;
    }
}

static bool was_rewritten(int fd, const struct jitdump_position *position)
{
    uint8_t now[RECORD_HEADER_SIZE];
    return position->last_offset &&
           (pread(fd, now, sizeof now, (off_t)position->last_offset) != sizeof now ||
            memcmp(now, position->last_header, sizeof now) != 0);
}

void jitdump_read(int fd, uint64_t size, struct jitdump_position *position, struct jit_table *table,
                  const struct jitdump_times *times)
{
    if (was_rewritten(fd, position))
        *position = (struct jitdump_position){0};
    uint8_t block[BLOCK_SIZE];
    for (uint64_t last = UINT64_MAX; position->offset < size && position->offset != last;) {
        last = position->offset;
        ssize_t got = pread(fd, block, MIN(sizeof block, size - last), (off_t)last);
        struct cursor bytes = cursor_over(block, (size_t)MAX(got, 0));
        if (last)
            take_records(bytes, position, table, times);
        else
            take_file_header(bytes, position);
    }
}
