channel_client = static_library('channel_client', 'channel_client.c', kwargs: runtime_options, pic: true)

segment = static_library(
    'segment',
    files('counter_access.c', 'memory_lock.c', 'segment.c'),
    kwargs: runtime_options,
    pic: true,
)

# Each library that takes this has a segment of its own.
segment_dep = declare_dependency(
    link_with: [segment, channel_client],
    dependencies: dependency('threads'),
)

librearview = shared_library(
    'rearview',
    librearview_sources + files('trace.c', 'track.c', 'writer.c'),
    kwargs: runtime_options,
    dependencies: segment_dep,
    # Threads' destructors and fork handlers point into it, so dlclose() must leave it loaded.
    link_args: [
        '-Wl,-z,nodelete',
        '-Wl,-z,now',
        '-Wl,-Bsymbolic-functions',
        '-Wl,--version-script=' + meson.current_source_dir() / 'librearview.map',
    ],
    link_depends: 'librearview.map',
    version: '0.1.0',
    soversion: 0,
    install: true,
)
librearview_dep = declare_dependency(link_with: librearview, include_directories: public_includes)

install_headers('../../include/rearview/trace.h', subdir: 'rearview')

# The loader may not search any other prefix, or not until someone runs ldconfig.
run_path = get_option('prefix') == '/usr' ? [] : ['-Wl,-rpath,${libdir}']
import('pkgconfig').generate(
    name: 'rearview',
    description: 'CPU and GPU tracepoints for the Rearview flight recorder',
    libraries: ['-L${libdir}', run_path, '-lrearview'],
)
