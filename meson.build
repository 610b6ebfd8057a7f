project(
    'rearview',
    'c',
    version: '0.1.0',
    license: 'MIT',
    meson_version: '>= 0.61',
    default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
# What runs inside other programs, and is not for linking, is installed here.
parts_dir = get_option('libdir') / 'rearview'
add_project_arguments(
    '-D_GNU_SOURCE',
    '-DREARVIEW_PARTS_FROM_BINDIR="../@0@"'.format(parts_dir),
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

intel_pt = get_option('intel_pt').require(
    host_machine.cpu_family() == 'x86_64',
    error_message: 'Intel PT needs x86-64',
)
libipt = cc.find_library('ipt', has_headers: 'intel-pt.h', required: intel_pt)
json_c = dependency('json-c', required: intel_pt)
libzydis = cc.find_library('Zydis', has_headers: 'Zydis/Zydis.h', required: intel_pt)
has_intel_pt = libipt.found() and json_c.found() and libzydis.found()
if has_intel_pt and not cc.has_function('ZydisDecoderDecodeInstruction', dependencies: libzydis)
    intel_pt.require(false, error_message: 'Intel PT needs Zydis 4')
    has_intel_pt = false
endif
if has_intel_pt
    libraries += [libipt, json_c, libzydis]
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

call_patching = get_option('call_patching').require(
    host_machine.cpu_family() == 'x86_64',
    error_message: 'patching calls needs x86-64',
)
zydis = cc.find_library('Zydis', has_headers: 'Zydis/Zydis.h', required: call_patching)
# Before version 4, it could not leave out the operands.
has_call_patching = zydis.found() and cc.has_header_symbol(
    'Zydis/Zydis.h',
    'ZydisDecoderDecodeInstruction',
    required: call_patching,
)
if has_call_patching
    libraries += [zydis]
    add_project_arguments('-DHAVE_ZYDIS', language: 'c')
endif

subdir('src')
subdir('runtime')

rearview = executable('rearview', cli_sources, dependencies: core, install: true)

cmocka = dependency('cmocka', required: false)
if cmocka.found()
    subdir('tests/unit')
endif

executable('replay_stacks', 'tests/tools/replay_stacks.c', dependencies: core)
executable('spiky', 'examples/spiky.c')
executable('game_loop', 'examples/game_loop.c', dependencies: librearview_dep)

python = find_program('python3')
tracegen = custom_target(
    output: 'rearview-tracegen',
    command: [python, files('tools/tracegen/pack.py'), '@OUTPUT@'],
    depend_files: files(
        'tools/tracegen/__init__.py',
        'tools/tracegen/c_code.py',
        'tools/tracegen/command.py',
        'tools/tracegen/definitions.py',
    ),
    install: true,
    install_dir: get_option('bindir'),
)
toy_tracepoints = custom_target(
    input: 'examples/gpu_driver/tracepoints.py',
    output: ['toy_tracepoints.c', 'toy_tracepoints.h'],
    command: [python, tracegen, '-o', '@OUTDIR@', '@INPUT@'],
)
executable(
    'gpu_driver',
    ['examples/gpu_driver/driver.c', toy_tracepoints],
    dependencies: [librearview_dep, dependency('threads')],
)
executable(
    'soak_server',
    'tools/soak/server.c',
    dependencies: [librearview_dep, dependency('threads')],
    override_options: ['b_sanitize=none'],
    build_by_default: false,
)
