/* fuzz_replay TARGET MUTANTS FILE...: runs the files through a target with no need of libFuzzer,
 * and then that many mutants of them, the same ones each time. The input in hand is in the file
 * "last-input". With no target, it lists them. */
#include "targets.h"

#include <fcntl.h>
#include <unistd.h>

#define PATIENCE_S 30

static uint32_t below(size_t limit)
{
    static unsigned short state[3];
    return (uint32_t)((size_t)nrand48(state) % limit);
}

static void mutate(struct buffer *bytes)
{
    static const uint8_t edges[] = {0, 1, 0x7f, 0x80, 0xff};
    size_t at = below(bytes->count), size = 1u << below(5);
    size = MIN(size, bytes->count - at);
    switch (below(8)) {
    case 0:
        memset(bytes->items + at, edges[below(COUNT_OF(edges))], size);
        break;
    case 1:
        memmove(bytes->items + at, bytes->items + below(bytes->count - size + 1), size);
        break;
    case 2:
        vec_remove(bytes, at, size);
        break;
    case 3:
        vec_reserve(bytes, bytes->count + size);
        memmove(bytes->items + at + size, bytes->items + at, bytes->count - at);
        bytes->count += size;
        break;
    case 4:
        bytes->items[at] = (uint8_t)below(256);
        break;
    default:
        bytes->items[at] ^= 1 << below(8);
    }
}

/* A copy of the exact size lets a sanitizer see a read past its end. */
static void try(fuzz_function *run, int last, const struct buffer *bytes)
{
    require(pwrite(last, bytes->items, bytes->count, 0) == (ssize_t)bytes->count &&
            ftruncate(last, (off_t)bytes->count) == 0);
    void *copy = memcpy(must_calloc(bytes->count, 1), bytes->items, bytes->count);
    alarm(PATIENCE_S);
    run(cursor_over(copy, bytes->count));
    free(copy);
}

static void load(const char *path, struct buffer *bytes)
{
    FILE *file = fopen(path, "r");
    require(file);
    bytes->count = 0;
    char block[65536];
    for (size_t size = 1; size;) {
        size = fread(block, 1, sizeof block, file);
        buffer_bytes(bytes, block, size);
    }
    fclose(file);
}

int main(int argc, char **argv)
{
    fuzz_function *run = fuzz_choose(argc > 3 ? argv[1] : "");
    int count = argc - 3, last = open("last-input", O_WRONLY | O_CREAT, 0666);
    struct buffer bytes = {0};
    for (int turn = 0; turn < count + atoi(argv[2]); turn++) {
        load(argv[3 + turn % count], &bytes);
        for (uint32_t changes = turn < count ? 0 : 1 + below(4); changes && bytes.count; changes--)
            mutate(&bytes);
        try(run, last, &bytes);
    }
    vec_free(&bytes);
    return 0;
}
