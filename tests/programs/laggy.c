/* laggy KIND SECONDS: draws frames for SECONDS at each cue: fine ones for 'f', laggy ones for 'l'.
 * KIND says what goes wrong: a function that shares a helper with innocent code, the same in a
 * program that never sleeps, or a wait. After each phase it prints its length, how much of that
 * was lag, and how much was waiting for the display. */
#include "workload.h"

static uint64_t lag_ns, vblank_ns;

FRAME void shared_helper(double seconds)
{
    spin(seconds);
}

FRAME void innocent_layout(void)
{
    shared_helper(0.002);
}

FRAME void guilty_blur(void)
{
    shared_helper(0.004);
    lag_ns += 4000000;
}

FRAME void guilty_wait(void)
{
    nap(0.012);
    lag_ns += 12000000;
}

FRAME void await_vblank(void)
{
    uint64_t start = now_ns(CLOCK_MONOTONIC);
    nap(0.004);
    vblank_ns += now_ns(CLOCK_MONOTONIC) - start;
}

FRAME void draw_frame(const char *kind, bool lags)
{
    innocent_layout();
    if (lags)
        (strcmp(kind, "wait") == 0 ? guilty_wait : guilty_blur)();
    if (strcmp(kind, "saturated") != 0)
        await_vblank();
}

int main(int argc, char **argv)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    TELL("ready");
    char cue;
    for (int phase = 1; read(STDIN_FILENO, &cue, 1) == 1; phase++) {
        lag_ns = vblank_ns = 0;
        uint64_t start = now_ns(CLOCK_MONOTONIC),
                 until = start + (uint64_t)(atof(argv[argc - 1]) * 1e9);
        while (now_ns(CLOCK_MONOTONIC) < until)
            draw_frame(argv[1], cue == 'l');
        TELL("{\"%d\": {\"length\": %" PRIu64 ", \"lag\": %" PRIu64 ", \"vblank\": %" PRIu64 "}}",
             phase, now_ns(CLOCK_MONOTONIC) - start, lag_ns, vblank_ns);
        TELL("phase %d is over", phase);
    }
    return 0;
}
