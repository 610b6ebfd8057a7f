/* Keeps a server busy over loopback: each connection sends a request as soon as it has the last
 * answer.
 *
 *     load PROTOCOL PORT CONNECTIONS
 *
 * For each line on stdin it prints the number of answers since the line before, and their 99th
 * percentile in nanoseconds. It ends with stdin. */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#define MOST_DESCRIPTORS 1024
#define BUCKET_NS 100
#define BUCKET_COUNT 1000000

struct bytes {
    const char *at;
    size_t size;
};

#define BYTES(text)            \
    {                          \
        text, sizeof(text) - 1 \
    }

/* An answer is complete at its `end`, and is right if it holds `value`. */
static const struct protocol {
    const char *name;
    struct bytes greeting, greeted, request, value, end;
} protocols[] = {
    {"memcached", BYTES("set key 0 0 5\r\nvalue\r\n"), BYTES("STORED\r\n"), BYTES("get key\r\n"),
     BYTES("value"), BYTES("END\r\n")},
    {"redis", BYTES("SET key value\r\n"), BYTES("+OK\r\n"),
     BYTES("*2\r\n$3\r\nGET\r\n$3\r\nkey\r\n"), BYTES("value"), BYTES("value\r\n")},
    {"nginx", BYTES("HEAD /page HTTP/1.1\r\nHost: a\r\n\r\n"), BYTES("\r\n\r\n"),
     BYTES("GET /page HTTP/1.1\r\nHost: a\r\n\r\n"), BYTES("200 OK"), BYTES("</html>")},
    {"postgres", BYTES("\0\0\0\x17\0\3\0\0user\0postgres\0\0"), BYTES("Z\0\0\0\5I"),
     BYTES("Q\0\0\0\x3cSELECT abalance FROM pgbench_accounts WHERE aid = 4242;\0"),
     BYTES("SELECT 1"), BYTES("Z\0\0\0\5I")},
};

static struct connection {
    uint64_t sent_ns;
    size_t size;
    char answer[4096];
} connections[MOST_DESCRIPTORS];

static uint32_t buckets[BUCKET_COUNT];
static uint64_t answer_count, longest_bucket;

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void ask(int fd, struct bytes request)
{
    connections[fd].size = 0;
    connections[fd].sent_ns = now_ns();
    if (write(fd, request.at, request.size) != (ssize_t)request.size)
        err(1, "write");
}

/* Returns whether the answer is complete. */
static int receive(int fd, struct bytes end)
{
    struct connection *from = &connections[fd];
    ssize_t size = read(fd, from->answer + from->size, sizeof from->answer - from->size);
    if (size <= 0)
        errx(1, "the server hung up, after: %.*s", (int)from->size, from->answer);
    from->size += (size_t)size;
    return from->size >= end.size &&
           memcmp(from->answer + from->size - end.size, end.at, end.size) == 0;
}

static void count_answer(const struct connection *from, struct bytes value)
{
    if (!memmem(from->answer, from->size, value.at, value.size))
        errx(1, "a wrong answer: %.*s", (int)from->size, from->answer);
    uint64_t bucket = (now_ns() - from->sent_ns) / BUCKET_NS;
    bucket = bucket < BUCKET_COUNT ? bucket : BUCKET_COUNT - 1;
    longest_bucket = bucket > longest_bucket ? bucket : longest_bucket;
    buckets[bucket]++;
    answer_count++;
}

static void print_counts(void)
{
    uint64_t bucket = 0;
    for (uint64_t below = buckets[0]; below * 100 < answer_count * 99;)
        below += buckets[++bucket];
    printf("%ju %ju\n", (uintmax_t)answer_count, (uintmax_t)(bucket * BUCKET_NS));
    fflush(stdout);
    memset(buckets, 0, (longest_bucket + 1) * sizeof *buckets);
    answer_count = longest_bucket = 0;
}

static int connect_to(const struct protocol *protocol, int port)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd >= MOST_DESCRIPTORS || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        err(1, "connect");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    ask(fd, protocol->greeting);
    while (!receive(fd, protocol->greeted))
        continue;
    return fd;
}

int main(int argc, char **argv)
{
    const struct protocol *protocol = NULL;
    for (size_t i = 0; argc == 4 && i < sizeof protocols / sizeof *protocols; i++)
        protocol = strcmp(argv[1], protocols[i].name) == 0 ? &protocols[i] : protocol;
    if (!protocol)
        errx(2, "usage: load PROTOCOL PORT CONNECTIONS");
    int queue = epoll_create1(0);
    epoll_ctl(queue, EPOLL_CTL_ADD, 0, &(struct epoll_event){EPOLLIN, {.fd = 0}});
    for (int count = atoi(argv[3]); count--;) {
        int fd = connect_to(protocol, atoi(argv[2]));
        epoll_ctl(queue, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}});
        ask(fd, protocol->request);
    }
    for (struct epoll_event ready[64];;) {
        int count = epoll_wait(queue, ready, 64, -1);
        for (int i = 0; i < count; i++) {
            int fd = ready[i].data.fd;
            if (fd == 0 && read(0, &(char){0}, 1) <= 0)
                return 0;
            if (fd == 0) {
                print_counts();
            } else if (receive(fd, protocol->end)) {
                count_answer(&connections[fd], protocol->value);
                ask(fd, protocol->request);
            }
        }
    }
}
