"""Prints the compiled programs as a C array."""

import sys
from pathlib import Path

data = Path(sys.argv[1]).read_bytes()
print("#include <stddef.h>")
print(f"_Alignas(8) const unsigned char ebpf_object[] = {{{','.join(map(str, data))}}};")
print("const size_t ebpf_object_size = sizeof ebpf_object;")
