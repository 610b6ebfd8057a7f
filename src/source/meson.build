core_sources += files('buffer_budget.c', 'sampler.c', 'source.c')
core_sources += files('vulkan/vulkan_source.c')

subdir('calls')
subdir('i915')
subdir('inprocess')
subdir('intel_pt')
subdir('perf')
subdir('ptrace')
