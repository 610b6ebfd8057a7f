core_sources += files(
    'call_stack.c',
    'catalog.c',
    'clock.c',
    'clock_map.c',
    'info.c',
    'merge.c',
    'notes.c',
    'quota.c',
)
