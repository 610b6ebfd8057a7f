# The end-to-end tests compile their own workloads and mocks.
executable('replay_stacks', 'tools/replay_stacks.c', dependencies: core)
subdir('fuzz')

# A cross build has no cmocka. tools/run_tests.py fails if there are no unit tests to run.
cmocka = dependency('cmocka', required: false)
if cmocka.found()
    subdir('unit')
endif
