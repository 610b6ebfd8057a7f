report_folders = ['explanation']
foreach row : import('fs').read('sections.def').split('\n')
    folder = row.startswith('SECTION(') ? row.split('(')[1].split(',')[0] : report_folders[0]
    report_folders += folder in report_folders ? [] : [folder]
endforeach

core_sources += files('report.c')
printer_sources = files('print.c')
foreach folder : report_folders
    core_sources += files(folder / 'find.c')
    printer_sources += files(folder / 'print.c')
endforeach

# Printers must not analyse. They are compiled against links to these parts of src/ and no others,
# so one that includes an analysis or the input does not build.
printer_root = meson.current_build_dir() / 'for_printers'
foreach part : ['analysis/rows.h', 'base', 'event', 'export/json_parts.h', 'report']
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
