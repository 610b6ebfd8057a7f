support = static_library('unit_support', 'recording.c', dependencies: [core, cmocka])

# Built as distributions with frame pointers build their programs, whatever this build's options.
frame_shapes = executable(
    'frame_shapes',
    'frame_shapes.c',
    c_args: ['-fno-omit-frame-pointer', '-fno-optimize-sibling-calls', '-fstack-clash-protection'],
    override_options: ['b_sanitize=none', 'b_coverage=false', 'optimization=2'],
)

# Each test_NAME.c is a program of its own. The patcher's has its own rule below.
list_tests = 'import glob; print(*sorted(p[5:-2] for p in glob.glob("test_*.c") if p != "test_patcher.c"))'
foreach name : run_command(python, '-c', 'import os, sys; os.chdir(sys.argv[1]); ' + list_tests,
                           meson.current_source_dir(), check: true).stdout().split()
    test(
        name,
        executable('test_' + name, 'test_' + name + '.c', link_with: support, dependencies: [core, cmocka]),
        args: name == 'unwind' ? [frame_shapes] : [],
        suite: 'unit',
        timeout: 180,
    )
endforeach

if has_call_patching
    bare = {'override_options': ['b_sanitize=none', 'b_coverage=false', 'b_lto=false']}
    patch_shapes = [
        shared_module('patch_shapes', 'patch_shapes.S', link_args: '-nostdlib', kwargs: bare),
        executable(
            'patch_shapes',
            'patch_shapes.S',
            c_args: '-DFIXED_ADDRESS',
            link_args: ['-nostdlib', '-static', '-Wl,--entry=0'],
            kwargs: bare,
        ),
    ]
    test(
        'patcher',
        executable('test_patcher', 'test_patcher.c', dependencies: [core, cmocka]),
        args: patch_shapes,
        suite: 'unit',
    )
endif
