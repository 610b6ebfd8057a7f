# The wrappers must end in tail calls, or the program's stacks would show them. So this is optimised
# in every build. The signal handler must not read the thread pointer, as a stack protector would.
# After vfork() there is only the stack for arrays of unknown size.
shared_module(
    'rearview-timer',
    files('exec.c', 'handler.c', 'python.c', 'sandbox.c', 'start.c', 'threads.c'),
    kwargs: runtime_options,
    c_args: ['-O2', '-fno-stack-protector', '-Wno-vla'],
    dependencies: [dependency('threads'), cc.find_library('dl', required: false)],
    link_args: ['-Wl,-z,now', '-Wl,-z,nodelete', '-Wl,-e,timer_status'],
    install: true,
    install_dir: parts_dir,
)
