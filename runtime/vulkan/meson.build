if not vulkan.found()
    subdir_done()
endif

shared_module(
    'VkLayer_rearview',
    files(
        'device.c',
        'instance.c',
        'layer.c',
        'queries.c',
        'registry.c',
        'table.c',
        'commands/command_buffer.c',
        'commands/command_log.c',
        'commands/formats.c',
        'commands/labels.c',
        'commands/objects.c',
        'commands/other_commands.c',
        'commands/passes.c',
        'commands/work.c',
        'queues/plan.c',
        'queues/queue.c',
        'queues/readback.c',
        'queues/slices.c',
        'queues/submission.c',
        'queues/submit.c',
        'queues/waits.c',
    ),
    kwargs: runtime_options,
    link_with: channel_client,
    dependencies: [librearview_dep, vulkan.partial_dependency(compile_args: true), dependency('threads')],
    # The loader unloads a layer with each instance, but zones' names and exit handlers are in it.
    link_args: ['-Wl,-z,nodelete', '-Wl,-z,defs'],
    install: true,
    install_dir: parts_dir,
    install_rpath: '$ORIGIN/..',
)

configure_file(
    input: 'VkLayer_rearview.json.in',
    output: 'VkLayer_rearview.json',
    configuration: {'VERSION': meson.project_version()},
    install_dir: parts_dir,
)
