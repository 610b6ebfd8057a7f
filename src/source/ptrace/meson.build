core_sources += files(
    'caller_regs.c',
    'discovery.c',
    'mappings.c',
    'ptrace_source.c',
    'sampled_calls.c',
    'schedule.c',
    'siblings.c',
    'stop.c',
    'thread_stats.c',
    'tracers.c',
)
