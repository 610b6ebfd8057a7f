"""Tracepoints for gpu_script.c, in both of u_trace's styles."""

from u_trace import Header, HeaderScope, Tracepoint, utrace_generate
from u_trace import TracepointArg as Arg
from u_trace import TracepointArgStruct as ArgStruct

Header("gpu_script.h")
Header("stdlib.h", scope=HeaderScope.SOURCE)

Tracepoint("start_draw")
Tracepoint("end_draw", args=[["uint32_t", "count"], ["uint32_t", "inst"]], tp_perfetto="on_draw")

Tracepoint("begin_label", args=[["str", "text"]], slice_name="text")
Tracepoint("end_label")

Tracepoint("dma_on", begins="dma", lane="copies", tp_flags=["FLAG_COPY"], need_cs_param=True)
Tracepoint("dma_off", ends="dma")

Tracepoint(
    "surface",
    args=[["const struct surface *", "surface"]],
    tp_struct=[
        ["uint16_t", "width", "surface->width"],
        ["const char *", "format", "surface->format"],
    ],
    tp_print=['%u wide, "%s"', "__entry->width", "__entry->format"],
    tp_hook="on_surface",
)

Tracepoint(
    "types",
    args=[
        ["int8_t", "small"],
        ["const uint64_t", "big"],
        ["offset_t", "offset"],
        ["float", "scale"],
        ["bool", "is_set"],
        ["enum tiling", "tiling"],
        Arg("uint64_t", "address", c_format='0x%" PRIx64 "'),
        Arg("int", "depth", c_format="%d", to_prim_type="abs({})"),
        Arg("unsigned", "len"),
        Arg("str", "part", length_arg="len", copy_func="strncpy"),
        Arg("str", "brief", length_arg="3"),
    ],
    tp_markers="on_marker",
)

Tracepoint(
    "dispatch",
    args=[
        ArgStruct("struct grid", "grid", c_format="%ux%u", fields=["x", "y"], is_indirect=True),
        Arg("uint32_t", "shader", c_format="%u"),
        Arg("uint32_t", "count", c_format="%u", is_indirect=True),
    ],
)

Tracepoint("stall", toggle_name="stalls")

utrace_generate(
    cpath="gpu_tracepoints.c",
    hpath="gpu_tracepoints.h",
    ctx_param="struct device *device",
    trace_toggle_name="test_tracepoints",
    trace_toggle_defaults=[],
)
