# Sets has_ebpf and ebpf_sources, and adds libbpf to the libraries.
libbpf = dependency('libbpf', version: '>= 1.1', required: get_option('ebpf'))
clang = find_program('clang', native: true, required: get_option('ebpf'))
has_ebpf = libbpf.found() and clang.found()
ebpf_sources = files('actors.c', has_ebpf ? ['kernel_types.c', 'programs.c'] : 'programs_absent.c')
if not has_ebpf
    subdir_done()
endif
libraries += libbpf

# The types that CO-RE matches with the running kernel's come from -g.
ebpf_object = custom_target(
    input: 'kernel/programs.bpf.c',
    output: 'programs.bpf.o',
    depfile: 'programs.bpf.d',
    command: [
        clang,
        ['-target', 'bpf', '-mcpu=v3', '-O2', '-g', '-Wall', get_option('werror') ? '-Werror' : []],
        ['-fdebug-compilation-dir=.', '-idirafter', libbpf.get_variable('includedir')],
        '-D__TARGET_ARCH_' + (is_x86_64 ? 'x86' : 'arm64'),
        ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
    ],
)
ebpf_sources += custom_target(
    input: ebpf_object,
    output: 'ebpf_object.c',
    command: [python, files('embed.py'), '@INPUT@'],
    capture: true,
)
