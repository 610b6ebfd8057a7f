core_sources += files('capture.c', 'options.c')

if has_intel_pt
    core_sources += files(
        'aux_buffer.c',
        'births.c',
        'collector.c',
        'encode.c',
        'follow.c',
        'live_code.c',
        'packets.c',
        'pmu.c',
        'pt_source.c',
        'snapshot.c',
        'spaces.c',
        'switches.c',
        'tsc_clock.c',
    )
endif
