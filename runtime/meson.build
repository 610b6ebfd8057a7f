# Code that runs inside other programs. Each folder builds its own library.
public_includes = include_directories('../include')

# The programs that load this code are not built with our sanitizers.
runtime_options = {
    'include_directories': [public_includes, include_directories('.', '../src')],
    'gnu_symbol_visibility': 'hidden',
    'override_options': ['b_sanitize=none'],
}

# The folders before trace/ add to this.
librearview_sources = []

subdir('gpu')
subdir('trace')
subdir('vulkan')
subdir('calls')
subdir('frames')
subdir('timer')
