core_sources += files(
    'functions.c',
    'on_busy.c',
    'on_call.c',
    'on_frame.c',
    'on_slow.c',
    'pending.c',
    'spec.c',
    'triggers.c',
)
