/* span_flood SECONDS [lone]: passes two probes as fast as it can. Among those spans are two of
 * SECONDS, which sleep and compute, and two gaps as long, which are no spans. With "lone", the
 * second probe also comes without the first, as it does after each gap. It prints each span that
 * took over a quarter of SECONDS, with 1 if it was meant to. */
#include <sys/sdt.h>

#include "workload.h"

static double slow_s;

FRAME static void done(void)
{
    STAP_PROBE(flood, done);
}

FRAME static void serve(double sleep_s, double spin_s)
{
    uint64_t start_ns = now_ns(CLOCK_MONOTONIC);
    STAP_PROBE(flood, start);
    if (sleep_s > 0)
        nap(sleep_s);
    if (spin_s > 0)
        spin(spin_s);
    done();
    uint64_t end_ns = now_ns(CLOCK_MONOTONIC);
    if ((double)(end_ns - start_ns) > slow_s * 1e9 / 4)
        TELL("[%" PRIu64 ", %" PRIu64 ", %d]", start_ns, end_ns, sleep_s + spin_s > 0);
}

int main(int argc, char **argv)
{
    bool has_lone_ends = argc > 2;
    slow_s = atof(argv[1]);
    serve(0, 0);
    if (has_lone_ends)
        done();
    FOR_CPU_SECONDS(2 * slow_s) serve(0, 0);
    for (int i = 0; i < 2; i++) {
        serve(i ? 0 : slow_s, i ? slow_s : 0);
        FOR_CPU_SECONDS(slow_s / 4) serve(0, 0);
        i ? spin(slow_s) : nap(slow_s);
        if (has_lone_ends)
            done();
        FOR_CPU_SECONDS(slow_s / 4) serve(0, 0);
    }
}
