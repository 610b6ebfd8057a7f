# Every .c file below this folder is built, so a new one needs no entry here. When files have come
# or gone, make touches this file so that Meson runs again. Before ninja alone, touch it yourself.
list_sources = ['sh', '-c', 'cd "$0" && find * -name "*.c" | LC_ALL=C sort', meson.current_source_dir()]
core_sources = ebpf_sources
cli_sources = []
printer_sources = []
foreach path : run_command(list_sources, check: true).stdout().split()
    needs_intel_pt = path not in ['source/intel_pt/capture.c', 'source/intel_pt/options.c'] and (
        path.contains('intel_pt/')
        or path.startswith('gdb_remote/')
        or path.startswith('export/lldb/')
        or path == 'input/perf_data/pt_traces.c'
    )
    needs_patching = path.startswith('source/calls/x86_64/')
    if path.startswith('source/ebpf/')
        continue
    elif (needs_intel_pt and not has_intel_pt) or (needs_patching and not has_call_patching)
        continue
    elif path.startswith('cli/')
        cli_sources += path
    elif path.startswith('report/') and path.endswith('/print.c')
        printer_sources += path
    else
        core_sources += path
    endif
endforeach

# Printers must not analyse. They are compiled against links to these parts of src/ and no others,
# so one that includes an analysis or the input does not build.
printer_root = meson.current_build_dir() / 'for_printers'
foreach part : ['analysis/rows.h', 'analysis/causes/rows.h', 'base', 'event', 'export/json_parts.h', 'report']
    link = printer_root / part
    run_command('mkdir', '-p', import('fs').parent(link), check: true)
    run_command('ln', '-sfn', meson.project_source_root() / 'src' / part, link, check: true)
endforeach
printers = static_library(
    'printers',
    printer_sources,
    c_args: '-I' + printer_root,
    implicit_include_directories: false,
)

# The flame graph's script, as a C string.
script = import('fs').read('export/flame_graph.js')
script = script.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')
configure_file(output: 'flame_graph_js.h', configuration: {'FLAME_GRAPH_JS': '"' + script + '"'})

# Everything but the command line, so that unit tests link the same code.
core = declare_dependency(
    link_with: static_library('core', core_sources, page_header, link_whole: printers, dependencies: libraries),
    include_directories: include_directories('.'),
    dependencies: libraries,
)

# The commands without main(), so that the manual can be made from their tables.
cli = declare_dependency(
    link_with: static_library('cli', cli_sources, dependencies: core),
    dependencies: core,
)
