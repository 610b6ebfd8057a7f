core_sources += files(
    'attachment.c',
    'frames.c',
    'inprocess_source.c',
    'requests.c',
    'search.c',
    'segment_names.c',
    'slice_format.c',
    'slice_stream.c',
    'timebase.c',
    'tracepoints.c',
)
