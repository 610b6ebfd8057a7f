tracegen_packer = files('tracegen/pack.py')
tracegen_sources = files(
    'tracegen/__init__.py',
    'tracegen/c_code.py',
    'tracegen/command.py',
    'tracegen/definitions.py',
)

manual_generator = files('make_manual.py')
manual_sources = files(
    'manual/__init__.py',
    'manual/completion.bash',
    'manual/completion.py',
    'manual/man_page.py',
    'manual/tables.py',
)
list_commands = executable('list_commands', 'manual/list_commands.c', dependencies: cli)

executable(
    'soak_server',
    'soak/server.c',
    dependencies: [librearview_dep, dependency('threads')],
    override_options: ['b_sanitize=none'],
    build_by_default: false,
)
