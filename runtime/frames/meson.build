executable(
    'rearview-find-swaps',
    'find_swaps.c',
    kwargs: runtime_options,
    c_args: vulkan.found() ? ['-DHAVE_VULKAN_HEADERS'] : [],
    dependencies: [vulkan.partial_dependency(compile_args: true), cc.find_library('dl', required: false)],
    install: true,
    install_dir: parts_dir,
)
