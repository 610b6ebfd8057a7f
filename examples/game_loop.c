/* A loop of frames with tracepoints, in which one frame stalls.
 *
 *     rearview record --on-frame 30ms -- build/examples/game_loop */
#include <rearview/trace.h>
#include <time.h>

#define FRAMES 120
#define SLOW_FRAME 90

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void work(double ms)
{
    for (double until = now_ms() + ms; now_ms() < until;)
        continue;
}

static void load_level(void)
{
    REARVIEW_ZONE("load level");
    REARVIEW_MARK("level 2");
    work(45);
}

static void update(int frame)
{
    REARVIEW_ZONE("update");
    int enemies = 10 + frame % 30;
    REARVIEW_COUNTER("enemies", enemies);
    work(enemies * 0.05);
    if (frame == SLOW_FRAME)
        load_level();
}

static void draw(void)
{
    REARVIEW_ZONE("draw");
    work(2);
}

int main(void)
{
    const struct timespec display_wait = {0, 4000000};
    for (int frame = 0; frame < FRAMES; frame++) {
        update(frame);
        draw();
        REARVIEW_BEGIN("wait for the display");
        nanosleep(&display_wait, NULL);
        REARVIEW_END();
        REARVIEW_FRAME_END();
    }
    return 0;
}
