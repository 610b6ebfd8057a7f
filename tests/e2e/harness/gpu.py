"""Programs that use <rearview/gpu_trace.h>."""

import functools
import subprocess

from .stage import TESTS

ROOT = TESTS.parent
PROGRAMS = TESTS / "programs"
INCLUDES = (f"-I{ROOT / 'include'}", f"-I{PROGRAMS}")


def generate(stage, definitions, name):
    """Returns the folder of the generated files."""
    folder = stage.folder / name
    subprocess.run([stage.tracegen, "-o", folder, definitions], check=True)
    return folder


def with_library(stage):
    folder = stage.runtime / "trace"
    return (*INCLUDES, f"-L{folder}", f"-Wl,-rpath,{folder}", "-lrearview")


def with_sanitized_sources(sanitizers):
    """The library itself is never built with a sanitizer, since its hosts are not."""
    runtime = ROOT / "runtime"
    sources = sorted([*runtime.glob("gpu/*.c"), *runtime.glob("trace/*.c")])
    folders = (f"-I{runtime}", f"-I{ROOT / 'src'}")
    return ("-O0", "-g", f"-fsanitize={sanitizers}", *INCLUDES, *folders, *sources)


@functools.cache
def scripted_driver(stage, is_sanitized):
    folder = generate(stage, PROGRAMS / "gpu_tracepoints.py", "gpu_tracepoints")
    library = with_sanitized_sources("address,undefined") if is_sanitized else with_library(stage)
    flags = (f"-I{folder}", folder / "gpu_tracepoints.c", *library)
    return stage.compile(PROGRAMS / "gpu_script.c", flags, "gpu_script")


def script(*lines):
    """Input for the scripted driver. A semicolon also ends a command."""
    return "".join(f"{part.strip()}\n" for line in lines for part in line.split(";")).encode()
