/* hot SECONDS SLOW_MS FILE: calls handle() 100,000 times a second. About five calls a second last
 * SLOW_MS instead, running and sleeping by turns. FILE gets the CPU time of a short call, and the
 * start and end of each call that took half of SLOW_MS or more, with 1 if it was meant to. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define SHORT_NS 10000

static int64_t now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void work(int64_t steps)
{
    for (uint64_t value = 1; steps--; value *= value + 2)
        __asm__ volatile("" : "+r"(value));
}

__attribute__((noinline)) void handle(int64_t steps, int64_t spin_ns, int64_t sleep_ns)
{
    work(steps);
    for (int64_t end_ns = spin_ns ? now_ns(CLOCK_MONOTONIC) + spin_ns : 0;
         end_ns && now_ns(CLOCK_MONOTONIC) < end_ns;)
        work(steps);
    if (sleep_ns)
        nanosleep(&(struct timespec){.tv_nsec = sleep_ns}, NULL);
    __asm__ volatile("");
}

/* All runs must do the same work, so the answer is kept beside the program. */
static int64_t steps_per_call(void)
{
    enum { TRIAL_STEPS = 20000000 };
    int64_t steps = 0;
    FILE *file = fopen("hot.steps", "a+");
    if (!file)
        exit(1);
    char line[32];
    if (fgets(line, sizeof line, file)) {
        steps = atoll(line);
    } else {
        int64_t start_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);
        work(TRIAL_STEPS);
        steps = (int64_t)TRIAL_STEPS * SHORT_NS / (now_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
        fprintf(file, "%" PRId64 "\n", steps);
    }
    fclose(file);
    return steps;
}

int main(int argc, char **argv)
{
    FILE *out = argc == 4 ? fopen(argv[3], "w") : NULL;
    if (!out)
        return 2;
    int64_t steps = steps_per_call(), slow_ns = atoll(argv[2]) * 1000000;
    int64_t short_calls = 0, short_cpu_ns = 0;
    const char *comma = "";
    fputs("{\"slow\": [", out);
    for (int round = 0; round < atof(argv[1]) * 5; round++) {
        int count = 15000 + round * 7919 % 6000;
        int64_t cpu_ns = now_ns(CLOCK_THREAD_CPUTIME_ID), start_ns = now_ns(CLOCK_MONOTONIC);
        for (int i = 0; i <= count; i++) {
            if (i == count)
                short_cpu_ns += now_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
            int64_t length_ns = i == count ? slow_ns : 0;
            handle(steps, round % 3 ? length_ns : 0, round % 3 ? 0 : length_ns);
            int64_t end_ns = now_ns(CLOCK_MONOTONIC);
            if (end_ns - start_ns >= slow_ns / 2) {
                fprintf(out, "%s[%" PRId64 ", %" PRId64 ", %d]", comma, start_ns, end_ns,
                        i == count);
                comma = ", ";
            }
            start_ns = end_ns;
        }
        short_calls += count;
    }
    fprintf(out, "], \"cpu_ns_per_call\": %" PRId64 "}\n", short_cpu_ns / short_calls);
    return fclose(out) != 0;
}
