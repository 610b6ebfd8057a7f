core_sources += files(
    'export.c',
    'flame_graph.c',
    'folded.c',
    'frame_tree.c',
    'json_parts.c',
    'jsonl.c',
    'perfetto/flame_chart.c',
    'perfetto/landmarks.c',
    'perfetto/perfetto.c',
    'perfetto/samples.c',
    'perfetto/scheduling.c',
    'perfetto/slices.c',
    'perfetto/trace.c',
    'pprof.c',
)

if has_intel_pt
    core_sources += files('lldb/bundle.c', 'lldb/code_file.c')
endif
