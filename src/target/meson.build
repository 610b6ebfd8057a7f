core_sources += files(
    'cgroups.c',
    'channel.c',
    'launch_environment.c',
    'loader_stop.c',
    'permissions.c',
    'roots.c',
    'target.c',
    'tasks.c',
    'wait_stacks.c',
)
