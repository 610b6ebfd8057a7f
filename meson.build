project(
    'rearview',
    'c',
    version: '0.2.0',
    license: 'MIT',
    meson_version: '>= 0.61',
    default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
python = find_program('python3')
relative_path = [python, '-c', 'import os.path, sys; print(os.path.relpath(*sys.argv[1:]), end="")']

# What runs inside other programs, and is not for linking, is installed here. The program looks
# for it from its own folder, so an installation can be moved.
parts_dir = get_option('libdir') / 'rearview'
from_bindir = run_command(
    relative_path,
    [get_option('prefix') / parts_dir, get_option('prefix') / get_option('bindir')],
    check: true,
).stdout()
add_project_arguments(
    '-D_GNU_SOURCE',
    '-DREARVIEW_PARTS_FROM_BINDIR="@0@"'.format(from_bindir),
    '-DREARVIEW_VERSION="@0@"'.format(meson.project_version()),
    cc.get_supported_arguments('-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla'),
    language: 'c',
)

libraries = [
    dependency('expat'),
    dependency('libdw'),
    dependency('libelf'),
    dependency('libdeflate'),
    dependency('liblzma'),
    dependency('libtraceevent'),
    dependency('libzstd'),
    dependency('threads'),
    cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
    cc.find_library('pfm', has_headers: 'perfmon/pfmlib_perf_event.h'),
]
cc.has_header('libdrm/i915_drm.h', required: true)

is_x86_64 = host_machine.cpu_family() == 'x86_64'
zydis = cc.find_library('Zydis', required: false)
has_zydis_4 = zydis.found() and cc.has_header_symbol('Zydis/Zydis.h', 'ZydisDecoderDecodeInstruction')

intel_pt = get_option('intel_pt').require(
    is_x86_64 and has_zydis_4,
    error_message: 'Intel PT needs x86-64 and Zydis 4 (libzydis-dev)',
)
libipt = cc.find_library('ipt', has_headers: 'intel-pt.h', required: intel_pt)
json_c = dependency('json-c', required: intel_pt)
has_intel_pt = libipt.found() and json_c.found()
if has_intel_pt
    libraries += [libipt, json_c, zydis]
    add_project_arguments('-DHAVE_INTEL_PT', language: 'c')
endif

# The layer needs only Vulkan's headers, since the loader hands it every function.
vulkan_feature = get_option('vulkan').require(
    cc.sizeof('void *') == 8,
    error_message: 'the Vulkan layer needs a 64-bit machine',
)
vulkan = dependency('vulkan', version: '>= 1.3.213', required: vulkan_feature)
if vulkan.found()
    add_project_arguments('-DHAVE_VULKAN', language: 'c')
endif

has_call_patching = get_option('call_patching').require(
    is_x86_64 and has_zydis_4,
    error_message: 'patching calls needs x86-64 and Zydis 4 (libzydis-dev)',
).allowed()
if has_call_patching
    libraries += [zydis]
    add_project_arguments('-DHAVE_ZYDIS', language: 'c')
endif

subdir('src/source/ebpf')

summary(
    {'call_patching': has_call_patching, 'ebpf': has_ebpf, 'intel_pt': has_intel_pt, 'vulkan': vulkan.found()},
    section: 'Optional features',
    bool_yn: true,
)

subdir('page')
subdir('src')
subdir('runtime')
subdir('tools')

executable('rearview', 'src/cli/main.c', dependencies: cli, install: true)
tracegen = custom_target(
    output: 'rearview-tracegen',
    command: [python, tracegen_packer, '@OUTPUT@'],
    depend_files: tracegen_sources,
    install: true,
    install_dir: get_option('bindir'),
)

# IGT's own programs have these names, so the links are for those who put their folder on PATH.
links_dir = get_option('prefix') / get_option('libexecdir') / 'rearview'
program_from_links = run_command(
    relative_path,
    [get_option('prefix') / get_option('bindir') / 'rearview', links_dir],
    check: true,
).stdout()
foreach name : ['i915-perf-control', 'i915-perf-reader', 'i915-perf-recorder']
    install_symlink(name, install_dir: links_dir, pointing_to: program_from_links)
endforeach

doc_dir = get_option('datadir') / 'doc' / 'rearview'
install_data('README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', install_dir: doc_dir)
install_subdir('docs', install_dir: doc_dir)

subdir('man')
subdir('examples')
if get_option('tests')
    subdir('tests')
endif
