core_sources += files(
    'call_format.c',
    'call_rings.c',
    'calls_source.c',
    'module_kind.c',
    'open_calls.c',
    'options.c',
    'packer.c',
    'pattern.c',
    'plan.c',
    'plan_file.c',
    'planner.c',
    'slow_watch.c',
)

if has_call_patching
    core_sources += files(
        'x86_64/branch_targets.c',
        'x86_64/detours.c',
        'x86_64/disassembly.c',
        'x86_64/function_bounds.c',
        'x86_64/patcher.c',
        'x86_64/trampolines.c',
    )
else
    core_sources += files('no_patcher.c')
endif
