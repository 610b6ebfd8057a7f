fuzz_targets = files('channels.c', 'goroutines.c', 'jit.c', 'kallsyms.c', 'metrics.c', 'pclntab.c', 'points.c', 'python.c', 'recordings.c', 'rings.c', 'targets.c', 'timer_samples.c', 'virtual_machines.c')

# run.py sets up a build with this argument.
if '-fsanitize=fuzzer-no-link' in get_option('c_args')
    executable('fuzzer', 'libfuzzer.c', fuzz_targets, dependencies: core, link_args: '-fsanitize=fuzzer')
else
    executable('fuzz_replay', 'replay.c', fuzz_targets, dependencies: core)
endif
