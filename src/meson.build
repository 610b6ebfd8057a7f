core_sources = []
subdir('analysis')
subdir('base')
subdir('cli')
subdir('code')
subdir('control')
subdir('doctor')
subdir('event')
subdir('export')
subdir('gdb_remote')
subdir('i915_tools')
subdir('input')
subdir('recorder')
subdir('report')
subdir('source')
subdir('store')
subdir('target')
subdir('trigger')
subdir('viewer')

# The flame graph's script, as a C string.
script = import('fs').read('export/flame_graph.js')
script = script.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')
configure_file(output: 'flame_graph_js.h', configuration: {'FLAME_GRAPH_JS': '"' + script + '"'})

# Everything but the command line, so that unit tests link the same code.
core = declare_dependency(
    link_with: static_library('core', core_sources, link_whole: printers, dependencies: libraries),
    include_directories: include_directories('.'),
    dependencies: libraries,
)

# The commands without main(), so that the manual can be made from their tables.
cli = declare_dependency(
    link_with: static_library('cli', cli_sources, dependencies: core),
    dependencies: core,
)
