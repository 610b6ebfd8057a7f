calls_sources = files(
    'instrumented.c',
    'loader.c',
    'own_libc.c',
    'plans.c',
    'request.c',
    'restrictions.c',
    'stacks.c',
    'unwinding.c',
    'vector_state.c',
    'writer.c',
)
# Clang would call bcmp(), which own_libc.c does not have.
calls_args = ['-fno-builtin-bcmp']
if host_machine.cpu_family() == 'x86_64'
    calls_sources += files('hooks.S')
    # The hooks save only the general registers, so nothing on their path may use others.
    calls_args += ['-mgeneral-regs-only']
endif

shared_module(
    'rearview-calls',
    calls_sources,
    kwargs: runtime_options,
    c_args: calls_args,
    dependencies: [segment_dep, cc.find_library('dl', required: false)],
    link_args: ['-Wl,-z,initfirst', '-Wl,-z,nodelete', '-Wl,-z,now', '-Wl,-Bsymbolic-functions'],
    install: true,
    install_dir: parts_dir,
)
