core_sources += files(
    'i915.c',
    'input.c',
    'lines.c',
    'perf_data/binaries.c',
    'perf_data/build_ids.c',
    'perf_data/events.c',
    'perf_data/features.c',
    'perf_data/header.c',
    'perf_data/kernel.c',
    'perf_data/naming.c',
    'perf_data/order.c',
    'perf_data/perf_data.c',
    'perf_data/replay.c',
    'perf_data/stream.c',
    'perf_data/threads.c',
    'raw_streams.c',
    'rv.c',
)

if has_intel_pt
    core_sources += files(
        'intel_pt/blocks.c',
        'intel_pt/branch_log.c',
        'intel_pt/bundle.c',
        'intel_pt/bundle_json.c',
        'intel_pt/calls.c',
        'intel_pt/code_map.c',
        'intel_pt/decode.c',
        'intel_pt/flow.c',
        'intel_pt/flow_steps.c',
        'intel_pt/plan.c',
        'intel_pt/stored_format.c',
        'perf_data/pt_traces.c',
    )
endif
