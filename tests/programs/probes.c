/* probes SECONDS: serves 300 quick requests and then a slow one, between USDT probes, and prints
 * the slow one's times. Then one fails before its last probe, and the program idles as long. It
 * waits for its input before and after all that. Its status is the semaphore of `audit`. */
#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

#include "workload.h"

#define SEMAPHORE(name) \
    volatile unsigned short shop_##name##_semaphore __attribute__((section(".probes")))

SEMAPHORE(request__start);
SEMAPHORE(request__done);
SEMAPHORE(audit);

FRAME void work(long id, const char *text, double seconds)
{
    if (seconds > 0)
        nap(seconds);
    __asm__ volatile("" : : "r"(id), "r"(text));
}

FRAME static void serve(int id, const char *text, double seconds)
{
    STAP_PROBE2(shop, request__start, id, text);
    work(id, text, seconds);
    if (shop_audit_semaphore)
        STAP_PROBE1(shop, audit, id);
    if (*text)
        STAP_PROBE(shop, request__done);
}

int main(int argc, char **argv)
{
    double seconds = atof(argv[1]);
    char text[64];
    await_go();
    for (int i = 0; i < 300; i++) {
        snprintf(text, sizeof text, "quick %d", i);
        serve(i, text, 0.0001);
    }
    snprintf(argv[0], strlen(argv[0]) + 1, "%-*s", (int)strlen(argv[0]), "shop: slow -x");
    memset(argv[1], 0, strlen(argv[1]));
    strcpy(text, "slow \033[2J<b>");
    uint64_t start = now_ns(CLOCK_MONOTONIC);
    serve(-argc, text, seconds);
    uint64_t end = now_ns(CLOCK_MONOTONIC);
    strcpy(text, "later");
    serve(0, "", 0);
    nap(seconds);
    TELL("{\"start\": %" PRIu64 ", \"end\": %" PRIu64 "}", start, end);
    (void)!read(STDIN_FILENO, text, 1);
    return shop_audit_semaphore;
}
