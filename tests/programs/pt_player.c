/* Plays the CPU's part for tests/mocks/intel_pt.c. `pt_player step SCENE` runs a scene for pt_step
 * to encode. Otherwise the arguments are a script:
 *
 *   play=FILE    hands that trace to the mock as this thread's, with the present time
 *   on, off      spins until this thread's or its CPU's trace runs, or does not
 *   until=FILE   spins until that exists
 *   wait         prints "waiting N" and reads a byte
 *   trigger      calls trigger()
 *   slow ... end     runs those words inside slow()
 *   thread ... end   runs them in a new thread, and waits for it
 *   idler        starts a thread that does nothing
 *   pin=CPU, jit=FILE (maps that code at JIT_ADDRESS), say=KEY (prints the tid and the time)
 *   exec=PROGRAM (with the rest of the script)
 *
 * It must not be position-independent, so that a trace fits every run. */
#include <fcntl.h>
#include <intel-pt.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#define APART __attribute__((noipa))
#define JIT_ADDRESS ((void *)0x20000000)

static volatile unsigned sink;

APART void leaf(void)
{
    sink++;
}

APART void twig(void)
{
    leaf();
    leaf();
}

APART void first(void)
{
    for (int i = 0; i < 3; i++)
        twig();
}

APART void second(void)
{
    twig();
}

APART void third(void)
{
    leaf();
}

/* Indirect calls take the most room in a trace. */
APART void lengthy(void)
{
    void (*volatile call)(void) = leaf;
    first();
    for (int i = 0; i < 2500; i++)
        call();
    second();
}

APART void tell_time(void)
{
    clock_getres(CLOCK_MONOTONIC, &(struct timespec){0});
}

static _Noreturn APART void step(const char *name)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenes[] = {{"first", first},
                  {"second", second},
                  {"third", third},
                  {"lengthy", lengthy},
                  {"tell_time", tell_time}};
    size_t index = 0;
    while (strcmp(scenes[index].name, name) != 0)
        index++;
    tell_time(); /* The loader binds it now. */
    __asm__ volatile("int3");
    scenes[index].run();
    __asm__ volatile("syscall" : : "a"(231), "D"(0));
    abort();
}

/* -1 while nothing traces this thread. */
static int open_feed(void)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/thread-%d", getenv("MOCK_PT"), gettid());
    int fd = open(path, O_WRONLY | O_APPEND);
    snprintf(path, sizeof path, "%s/cpu-%d", getenv("MOCK_PT"), sched_getcpu());
    return fd >= 0 ? fd : open(path, O_WRONLY | O_APPEND);
}

static bool is_traced(void)
{
    int fd = open_feed();
    return fd >= 0 && close(fd) == 0;
}

static uint8_t *load(const char *path, void *address, int protection, size_t *size)
{
    struct stat status;
    int fd = open(path, O_RDONLY);
    if (fstat(fd, &status) < 0)
        abort();
    *size = (size_t)status.st_size;
    uint8_t *bytes = mmap(address, *size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (read(fd, bytes, *size) != status.st_size)
        abort();
    close(fd);
    return bytes;
}

static void play(const char *path)
{
    size_t size;
    struct pt_config config;
    pt_config_init(&config);
    config.begin = load(path, NULL, PROT_READ | PROT_WRITE, &size);
    config.end = config.begin + size;
    struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);
    pt_pkt_sync_set(decoder, 0);
    uint64_t end;
    for (struct pt_packet packet; pt_pkt_next(decoder, &packet, sizeof packet) >= 0;)
        if (packet.type == ppt_tsc && pt_pkt_get_offset(decoder, &end) == 0)
            memcpy(config.begin + end - 7, &(uint64_t){__rdtsc()}, 7);
    pt_pkt_free_decoder(decoder);
    int fd = open_feed();
    if (fd >= 0 && (write(fd, config.begin, size) != (ssize_t)size || close(fd) < 0))
        abort();
}

APART void trigger(void)
{
    sink++;
}

static void *run(void *words);

APART void *slow(void *words)
{
    void *rest = run(words);
    sink++;
    return rest;
}

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void say(const char *key)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("{\"%s\": %d, \"%s_ns\": %ld}\n", key, gettid(), key,
           now.tv_sec * 1000000000 + now.tv_nsec);
}

/* Returns where it met `end`. */
static void *run(void *words)
{
    static int waits;
    char **word = words;
    for (; *word && strcmp(*word, "end") != 0; word++) {
        char *value = strchr(*word, '=') ? strchr(*word, '=') + 1 : NULL;
        pthread_t thread;
        if (strncmp(*word, "play=", 5) == 0) {
            play(value);
        } else if (strcmp(*word, "on") == 0 || strcmp(*word, "off") == 0) {
            while (is_traced() != (strcmp(*word, "on") == 0))
                continue;
        } else if (strncmp(*word, "until=", 6) == 0) {
            while (access(value, F_OK) < 0)
                continue;
        } else if (strcmp(*word, "wait") == 0) {
            printf("waiting %d\n", ++waits);
            getchar();
        } else if (strcmp(*word, "trigger") == 0) {
            trigger();
        } else if (strcmp(*word, "slow") == 0) {
            word = slow(word + 1);
        } else if (strcmp(*word, "thread") == 0) {
            void *rest;
            pthread_create(&thread, NULL, run, word + 1);
            pthread_join(thread, &rest);
            word = rest;
        } else if (strcmp(*word, "idler") == 0) {
            pthread_create(&thread, NULL, idle, NULL);
        } else if (strncmp(*word, "pin=", 4) == 0) {
            cpu_set_t cpus = {0};
            CPU_SET(atoi(value), &cpus);
            sched_setaffinity(0, sizeof cpus, &cpus);
        } else if (strncmp(*word, "jit=", 4) == 0) {
            load(value, JIT_ADDRESS, PROT_READ | PROT_WRITE | PROT_EXEC, &(size_t){0});
        } else if (strncmp(*word, "say=", 4) == 0) {
            say(value);
        } else if (strncmp(*word, "exec=", 5) == 0) {
            *word = value;
            execv(value, word);
        } else {
            abort();
        }
    }
    return word;
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc == 3 && strcmp(argv[1], "step") == 0)
        step(argv[2]);
    run(argv + 1);
    return 0;
}
