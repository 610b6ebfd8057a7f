/* laggy KIND SECONDS: draws frames for SECONDS at each cue: fine ones for 'f', laggy ones for 'l'.
 * KIND says what goes wrong: a function that shares a helper with innocent code, the same in a
 * program that never sleeps, or a wait. */
#include "workload.h"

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
}

FRAME void guilty_wait(void)
{
    nap(0.012);
}

FRAME void await_vblank(void)
{
    nap(0.004);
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
        uint64_t until = now_ns(CLOCK_MONOTONIC) + (uint64_t)(atof(argv[argc - 1]) * 1e9);
        while (now_ns(CLOCK_MONOTONIC) < until)
            draw_frame(argv[1], cue == 'l');
        TELL("phase %d is over", phase);
    }
    return 0;
}
