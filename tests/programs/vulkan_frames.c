/* Draws 30 frames, of which one is slow on the CPU and one waits for the display. With
 * FAKE_GPU=slow-gpu a third waits for the GPU. There is no window, so the program itself writes
 * the zone and the frame that the layer would write for a present. */
#include <rearview/trace.h>

#include "vulkan_rig.h"
#include "workload.h"

#define SLOW_S 0.06

FRAME void simulate(int frame)
{
    REARVIEW_ZONE("simulate");
    REARVIEW_COUNTER("frame", frame);
    spin(frame == 5 ? SLOW_S : 0.0005);
}

FRAME void draw(void)
{
    VkCommandBuffer commands = primary(0);
    label(commands, "scene");
    fill(commands);
    end_label(commands);
    run(BUFFERS(end(commands)));
}

FRAME void present(int frame)
{
    REARVIEW_BEGIN("vkQueuePresentKHR");
    nap(frame == 10 ? SLOW_S : 0.001);
    REARVIEW_END();
    rearview_frame_end("present");
}

int main(void)
{
    set_up();
    for (int frame = 0; frame < 30; frame++) {
        simulate(frame);
        draw();
        present(frame);
    }
    tear_down();
    return 0;
}
