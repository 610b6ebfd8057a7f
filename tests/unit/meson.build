support = static_library('unit_support', 'recording.c', dependencies: [core, cmocka])

# Built as distributions with frame pointers build their programs, whatever this build's options.
frame_shapes = executable(
    'frame_shapes',
    'frame_shapes.c',
    c_args: ['-fno-omit-frame-pointer', '-fno-optimize-sibling-calls', '-fstack-clash-protection'],
    override_options: ['b_sanitize=none', 'b_coverage=false', 'optimization=2'],
)

foreach name : [
    'address_space',
    'arch',
    'channel',
    'cursor',
    'damage',
    'details',
    'digits',
    'dwarf_expression',
    'fde',
    'intern',
    'jit',
    'json',
    'lbr_stacks',
    'map',
    'perf_record',
    'proto',
    'rv',
    'slice_format',
    'slices',
    'spool',
    'store',
    'symbols',
    'text',
    'timeline',
    'tracepoint',
    'units',
    'unwind',
]
    test(
        name,
        executable('test_' + name, 'test_' + name + '.c', link_with: support, dependencies: [core, cmocka]),
        args: name == 'unwind' ? [frame_shapes] : [],
        suite: 'unit',
        timeout: 180,
    )
endforeach
