executable('spiky', 'spiky.c')
executable('game_loop', 'game_loop.c', dependencies: librearview_dep)

toy_tracepoints = custom_target(
    input: 'gpu_driver/tracepoints.py',
    output: ['toy_tracepoints.c', 'toy_tracepoints.h'],
    command: [python, tracegen, '-o', '@OUTDIR@', '@INPUT@'],
)
executable(
    'gpu_driver',
    ['gpu_driver/driver.c', toy_tracepoints],
    dependencies: [librearview_dep, dependency('threads')],
)

install_data('game_loop.c', 'rearview@.service', 'spiky.c', install_dir: doc_dir / 'examples')
install_data(
    'gpu_driver/driver.c',
    'gpu_driver/tracepoints.py',
    install_dir: doc_dir / 'examples' / 'gpu_driver',
)
