core_sources += files(
    'attachment.c',
    'frames.c',
    'reception.c',
    'requests.c',
    'runtime_source.c',
    'search.c',
    'segment_names.c',
    'slice_format.c',
    'slice_stream.c',
    'timebase.c',
    'tracepoints.c',
)
