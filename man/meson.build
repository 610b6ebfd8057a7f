# These have the prose. Synopses, options and examples come from the commands' tables.
prose = files(
    'rearview-diff.md',
    'rearview-doctor.md',
    'rearview-dump.md',
    'rearview-export.md',
    'rearview-gdb-remote.md',
    'rearview-i915-control.md',
    'rearview-i915-read.md',
    'rearview-i915-record.md',
    'rearview-mark.md',
    'rearview-points.md',
    'rearview-record.md',
    'rearview-report.md',
    'rearview-status.md',
    'rearview-stop.md',
    'rearview-tracegen.md',
    'rearview-view.md',
    'rearview.md',
)

if not meson.can_run_host_binaries()
    warning('no man pages or completion: making them needs an exe_wrapper in the cross file')
    subdir_done()
endif

listing = custom_target(output: 'commands.json', command: list_commands, capture: true)
completions_dir = get_option('datadir') / 'bash-completion' / 'completions'
custom_target(
    output: ['man1', 'rearview'],
    command: [python, '-B', manual_generator, meson.project_version(), listing, '@OUTPUT@', prose],
    depend_files: [manual_sources, tracegen_sources],
    install: true,
    install_dir: [get_option('mandir'), completions_dir],
)
install_symlink('rearview-tracegen', install_dir: completions_dir, pointing_to: 'rearview')
