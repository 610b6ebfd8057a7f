#include "trigger/spec.h"

static char *describe(const struct trigger_spec *spec, pid_t tid)
{
    return must_format("a frame ran past %s in thread %d", trigger_limit_text(spec).text, tid);
}

const struct trigger_type on_frame = {
    .option = "on-frame",
    .help = "Save when a frame takes that long (OpenGL, Vulkan, REARVIEW_FRAME_END)",
    .subject = SUBJECT_FRAME,
    .describe = describe,
    .never_seen =
        "no frame was seen, so --on-frame could not fire; it needs OpenGL or Vulkan swaps and "
        "hardware breakpoints, or --vulkan, or REARVIEW_FRAME_END() in the program",
};
