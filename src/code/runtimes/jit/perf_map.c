#include "code/runtimes/jit/perf_map.h"

#include <ctype.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

#define BLOCK_SIZE 65536

/* Takes a number and the blanks after it. */
static bool take_hex(const char **text, uint64_t *number)
{
    char *end;
    if (!isxdigit((unsigned char)**text))
        return false;
    *number = strtoull(*text, &end, 16);
    *text = end + strspn(end, " \t");
    return *text > end;
}

static void add_line(struct jit_table *table, const char *line, struct jit_moment moment)
{
    uint64_t start, size;
    line = text_after_byte_order_mark(line);
    if (!take_hex(&line, &start) || !take_hex(&line, &size))
        return;
    size_t name_size = strlen(line);
    if (name_size && line[name_size - 1] == '\r')
        name_size--;
    jit_table_add(table, start, size, line, name_size, moment);
}

static bool was_rewritten(int fd, const struct perf_map_position *position)
{
    uint8_t now[sizeof position->last];
    size_t size = position->last_size;
    return pread(fd, now, size, (off_t)(position->offset - size)) != (ssize_t)size ||
           memcmp(now, position->last, size) != 0;
}

/* Reads one block's whole lines. Returns whether there were any. */
static bool read_block(int fd, uint64_t size, char *block, struct perf_map_position *position,
                       struct jit_table *table, struct jit_moment moment)
{
    ssize_t got =
        pread(fd, block, MIN(BLOCK_SIZE, size - position->offset), (off_t)position->offset);
    /* A NUL is the start of a hole, which has yet to be written and may be endless. */
    size_t text_size = got > 0 ? strnlen(block, (size_t)got) : 0;
    const char *last_newline = memrchr(block, '\n', text_size);
    if (!last_newline && text_size < BLOCK_SIZE)
        return false;
    size_t used = last_newline ? (size_t)(last_newline - block) + 1 : text_size;
    position->offset += used;
    position->last_size = MIN(used, sizeof position->last);
    memcpy(position->last, block + used - position->last_size, position->last_size);

    block[used] = '\0';
    for (char *rest = block, *line; (line = strsep(&rest, "\n")) && (rest || *line);) {
        if (!position->is_in_long_line)
            add_line(table, line, moment);
        position->is_in_long_line = !rest;
    }
    return true;
}

void perf_map_read(int fd, uint64_t size, struct perf_map_position *position,
                   struct jit_table *table, struct jit_moment moment)
{
    if (was_rewritten(fd, position))
        *position = (struct perf_map_position){0};
    char *block = position->offset < size ? must_calloc(BLOCK_SIZE + 1, 1) : NULL;
    while (block && position->offset < size &&
           read_block(fd, size, block, position, table, moment)) {
    }
    free(block);
}

bool jit_file_is_trusted(int fd, uid_t user)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return false;
    /* A daemon may have begun its file as root. A second name may be somebody's hard link. */
    return status.st_uid == user ||
           (status.st_uid == 0 && status.st_mode & S_IROTH && status.st_nlink <= 1);
}

struct module *perf_map_module(const char *path)
{
    int fd = root_folder_open(NULL, path, LINK_REFUSE);
    if (fd < 0)
        return NULL;
    struct stat status;
    struct module *module = NULL;
    if (fstat(fd, &status) == 0 &&
        (jit_file_is_trusted(fd, geteuid()) || (geteuid() == 0 && status.st_nlink <= 1))) {
        struct jit_table table = {0};
        perf_map_read(fd, (uint64_t)status.st_size, &(struct perf_map_position){0}, &table,
                      (struct jit_moment){0});
        jit_table_flatten(&table);
        module = module_new_generated(JIT_PATH);
        vec_each (slot, &table.slots)
            symbols_add(module->symbols, slot->function->name, strlen(slot->function->name),
                        slot->start, slot->function->size, 0);
        symbols_finish(module->symbols);
        jit_table_free(&table);
    }
    close(fd);
    return module;
}
