from u_trace import Tracepoint, utrace_generate

# A start_X and an end_X make a slice. It has the fields of both as its arguments.
Tracepoint("start_pass", args=[["str", "label"]], slice_name="label")
Tracepoint("end_pass")

Tracepoint("start_draw", args=[["uint32_t", "vertices"]])
Tracepoint("end_draw")

utrace_generate(
    cpath="toy_tracepoints.c",
    hpath="toy_tracepoints.h",
    ctx_param="struct device *device",
    trace_toggle_name="toy_gpu_tracepoints",
)
