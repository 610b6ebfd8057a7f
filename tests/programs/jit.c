/* jit SECONDS STYLE: a JIT that runs three functions in turn, each from main > enter and into burn,
 * and prints when. The first two share an address. The styles:
 *   map      writes a perf map, with CRLF, junk and a half-written last line
 *   rewrite  writes the whole map anew each time
 *   fork     like map, but a child runs `first` only after its parent has replaced it
 *   sysv     like map, with the code in SysV shared memory
 *   file     like map, with the code in a mapped file
 *   dump     writes a jitdump file; the third function is the second one, moved
 *   foreign  dump, with the times on a clock of its own
 *   silent   writes nothing, and waits for the test to put a map in place */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/wait.h>

#include "workload.h"

/* Makes a frame record and calls its argument. */
#if defined(__x86_64__)
static const uint8_t CODE[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
static const uint32_t CODE[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif

static double seconds;
static const char *style;
static int fd;

FRAME void burn(void)
{
    spin(seconds);
}

FRAME void enter(char *code, const char *label)
{
    memcpy(code, CODE, sizeof CODE);
    __builtin___clear_cache(code, code + sizeof CODE);
    uint64_t start = now_ns(CLOCK_MONOTONIC);
    ((void (*)(void (*)(void)))code)(burn);
    TELL("{\"%s\": [%" PRIu64 ", %" PRIu64 "]}", label, start, now_ns(CLOCK_MONOTONIC));
}

static bool is(const char *name)
{
    return strcmp(style, name) == 0;
}

static void put(const void *bytes, size_t size)
{
    if (write(fd, bytes, size) != (ssize_t)size)
        exit(1);
}

static void put_record(uint32_t type, const uint64_t *fields, size_t count, const char *name)
{
    size_t tail = name ? strlen(name) + 1 + sizeof CODE : 0;
    uint64_t time = is("foreign") ? 7 : now_ns(CLOCK_MONOTONIC);
    put((uint32_t[]){type, 24 + count * 8 + tail, time, time >> 32, getpid(), getpid()}, 24);
    put(fields, count * 8);
    if (name) {
        put(name, strlen(name) + 1);
        put(CODE, sizeof CODE);
    }
}

static void announce(const char *code, const char *name)
{
    static uint64_t index;
    uint64_t address = (uintptr_t)code;
    if (is("dump") || is("foreign")) {
        put_record(0, (uint64_t[]){address, address, sizeof CODE, ++index}, 4, name);
    } else if (is("rewrite")) {
        if (ftruncate(fd, 0) == 0)
            dprintf(fd, "0x%016" PRIx64 " 0x%zx %s\n", address, sizeof CODE, name);
    } else if (!is("silent")) {
        dprintf(fd, "not a line\n\n%0100000d\n%" PRIx64 " %zx %.2s", 0, address, sizeof CODE, name);
        nap(0.015);
        dprintf(fd, "%s\r\n", name + 2);
    }
}

static char *make_room(void)
{
    int all = PROT_READ | PROT_WRITE | PROT_EXEC;
    if (is("sysv")) {
        shmctl(shmget(IPC_PRIVATE, 1, 0600), IPC_RMID, NULL); /* The first has the inode 0. */
        int id = shmget(IPC_PRIVATE, 4096, 0700);
        char *code = shmat(id, NULL, SHM_EXEC);
        shmctl(id, IPC_RMID, NULL);
        return code;
    }
    int file = is("file") ? open("precompiled.dll", O_RDWR | O_CREAT, 0600) : -1;
    if (file >= 0 && ftruncate(file, 4096) < 0)
        exit(1);
    return mmap(NULL, 4096, all, MAP_PRIVATE | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
}

int main(int argc, char **argv)
{
    seconds = atof(argv[1]);
    style = argv[2];
    bool dumps = is("dump") || is("foreign");
    char path[40];
    snprintf(path, sizeof path, dumps ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
    fd = is("silent") ? -1 : open(path, O_RDWR | O_CREAT | O_TRUNC | O_APPEND, 0600);
    if (dumps) {
        put((uint32_t[]){0x4A695444, 1, 40, 0, 0, getpid(), 0, 0, is("foreign"), 0}, 40);
        mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    }
    char *code = make_room();
    TELL("{\"pid\": %d, \"code\": %" PRIuPTR "}", getpid(), (uintptr_t)code);
    announce(code, "first");
    await_go();

    enter(code, "first");
    int replaced[2];
    if (is("fork") && pipe(replaced) == 0 && fork() == 0) {
        (void)!read(replaced[0], path, 1);
        enter(code, "child");
        return 0;
    }
    announce(code, "second.cold fn@a.js:1");
    enter(code, "second");
    if (is("fork") && write(replaced[1], "", 1) == 1)
        wait(NULL);

    uint64_t from = (uintptr_t)code, to = from + 64;
    if (dumps)
        put_record(1, (uint64_t[]){to, from, to, sizeof CODE, 2}, 5, NULL);
    else
        announce(code + 64, "third");
    if (is("map"))
        dprintf(fd, "%" PRIx64 " %zx unfinish", to, sizeof CODE);
    enter(code + 64, "third");
    if (!is("silent"))
        unlink(path);
    return 0;
}
