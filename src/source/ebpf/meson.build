# Sets has_ebpf and ebpf_sources, and adds libbpf to the libraries.
libbpf = dependency('libbpf', version: '>= 1.1', required: get_option('ebpf'))
clang = find_program('clang', native: true, required: get_option('ebpf'))
has_ebpf = libbpf.found() and clang.found()
ebpf_sources = []
