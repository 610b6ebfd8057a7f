# The viewer of `export -o x.html`, bundled into a header that src/export/html includes.
page_header = custom_target(
    input: 'embed.py',
    output: 'page_code.h',
    depfile: 'page_code.d',
    command: [python, '@INPUT@', find_program('esbuild'), '@OUTPUT@', '@DEPFILE@'],
)
