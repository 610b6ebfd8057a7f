core_sources += files(
    'export.c',
    'findings_text.c',
    'flame_graph.c',
    'folded.c',
    'frame_tree.c',
    'hardware_text.c',
    'json_parts.c',
    'jsonl.c',
    'loss_text.c',
    'perfetto/flame_chart.c',
    'perfetto/landmarks.c',
    'perfetto/perfetto.c',
    'perfetto/samples.c',
    'perfetto/scheduling.c',
    'perfetto/slices.c',
    'perfetto/trace.c',
    'pprof.c',
    'profile_text.c',
    'report_json.c',
    'report_text.c',
    'samples_json.c',
    'slices_json.c',
    'slices_text.c',
    'stack_text.c',
    'threads_text.c',
    'traced_modules.c',
)

if has_intel_pt
    core_sources += files('lldb/bundle.c', 'lldb/code_file.c')
endif
