if not vulkan.found()
    subdir_done()
endif

shared_module(
    'VkLayer_rearview',
    files(
        'command_buffer.c',
        'command_log.c',
        'device.c',
        'formats.c',
        'instance.c',
        'labels.c',
        'layer.c',
        'objects.c',
        'other_commands.c',
        'passes.c',
        'plan.c',
        'queries.c',
        'queue.c',
        'readback.c',
        'registry.c',
        'slices.c',
        'submission.c',
        'submit.c',
        'table.c',
        'waits.c',
        'work.c',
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
