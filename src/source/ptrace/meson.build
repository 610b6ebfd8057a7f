core_sources += files(
    'bystanders.c',
    'caller_regs.c',
    'census.c',
    'hold.c',
    'holders.c',
    'mappings.c',
    'ptrace_source.c',
    'sampled_calls.c',
    'schedule.c',
    'thread_stats.c',
)
