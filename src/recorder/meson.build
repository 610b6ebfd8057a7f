core_sources += files(
    'history.c',
    'recorder.c',
    'requests.c',
    'rv_file.c',
    'saver.c',
    'series.c',
    'signals.c',
    'start.c',
    'terminal.c',
    'then.c',
)
