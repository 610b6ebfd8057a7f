if has_intel_pt
    core_sources += files(
        'endpoint.c',
        'packets.c',
        'proxy.c',
        'replies.c',
        'requests.c',
        'session.c',
        'tracing.c',
    )
endif
