librearview_sources += files(
    'append.c',
    'batch.c',
    'clock.c',
    'context.c',
    'fields.c',
    'output.c',
    'printer.c',
    'queue.c',
    'settings.c',
    'slices.c',
    'text.c',
)

install_headers('../../include/rearview/gpu_trace.h', subdir: 'rearview')
