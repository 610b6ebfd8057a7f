"""Runs a definitions file, with a `u_trace` module of ours for it to import."""

import argparse
import re
import sys
import traceback
import types
from collections.abc import Sequence
from pathlib import Path

from . import c_code, definitions
from .definitions import DEFINED, DefinitionError, Place, identifier, listed, text

MAX_TOGGLES = 64
CLASSES = (
    "ForwardDecl",
    "Header",
    "HeaderScope",
    "Tracepoint",
    "TracepointArg",
    "TracepointArgStruct",
)
EXAMPLES = """\
  rearview-tracegen tracepoints.py
  rearview-tracegen -o generated tracepoints.py
"""


def driver_type(ctx_param: object) -> str:
    match = re.fullmatch(
        r"\s*(\w[\w\s:]*\*+|(?!struct\b)\w+\b)\s*\w*\s*", text(ctx_param, "ctx_param")
    )
    if not match:
        raise DefinitionError(f"ctx_param must be like 'struct device *device', not {ctx_param!r}")
    return match[1]


def plan_toggles(variable: str | None, defaults: object, header: str) -> c_code.Toggles | None:
    """A tracepoint with no toggle_name has a toggle that is on, named after its range or itself."""
    points = DEFINED.tracepoints.values()
    if not points or (variable is None and not any(point.toggle_name for point in points)):
        return None
    wanted = listed(defaults, "trace_toggle_defaults")
    is_on: dict[str, bool] = {}
    for point in points:
        name = point.toggle_name or point.range
        if not re.fullmatch(r"\w+", name, re.ASCII):
            raise DefinitionError(f"the range {name!r} needs a toggle_name", point.where)
        is_on.setdefault(name, defaults is None or not point.toggle_name or name in wanted)
        if len(is_on) > MAX_TOGGLES:
            message = f"there are over {MAX_TOGGLES} toggles; let tracepoints share a toggle_name"
            raise DefinitionError(message, point.where)
    for default in wanted:
        if default not in is_on:
            raise DefinitionError(f"trace_toggle_defaults has {default!r}, which is no toggle")
    variable = variable or re.sub(r"\W|^(?=\d)", "_", Path(header).stem, flags=re.ASCII)
    return c_code.Toggles(identifier(variable, "trace_toggle_name"), is_on)


class Generator:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: dict[Path, str] = {}  # Written only once the definitions have all passed.

    def utrace_generate(
        self,
        cpath: str | Path | None = None,
        hpath: str | Path | None = None,
        ctx_param: str = "void *driver",
        trace_toggle_name: str | None = None,
        trace_toggle_defaults: Sequence[str] | None = None,
        need_cs_param: bool = False,
    ) -> None:
        if not cpath and not hpath:
            raise DefinitionError("utrace_generate needs cpath, hpath or both")
        header = Path(hpath or Path(cpath or "").with_suffix(".h")).name
        DEFINED.pair_ranges()
        for point in DEFINED.tracepoints.values():
            if point.need_cs_param is None:
                point.need_cs_param = need_cs_param
            for arg in point.args:
                if arg.var == "ut" or (arg.var == "cs" and point.need_cs_param):
                    raise DefinitionError(f"the parameter name {arg.var!r} is taken", point.where)
        toggles = plan_toggles(trace_toggle_name, trace_toggle_defaults, header)
        unit = c_code.Unit(DEFINED, header, driver_type(ctx_param), toggles)
        if cpath:
            self.files[self.folder / cpath] = c_code.source(unit)
        if hpath:
            self.files[self.folder / hpath] = c_code.header(unit)

    def utrace_generate_perfetto_utils(self, hpath: str | None, basename: str = "") -> None:
        """A Mesa build expects the file, though payloads reach Perfetto without its helpers."""
        if hpath:
            self.files[self.folder / hpath] = c_code.NOTICE + "\n"


def run_definitions(path: str, arguments: list[str], generator: Generator) -> None:
    names = {name: getattr(definitions, name) for name in CLASSES}
    names["utrace_generate"] = generator.utrace_generate
    names["utrace_generate_perfetto_utils"] = generator.utrace_generate_perfetto_utils
    module = sys.modules["u_trace"] = types.ModuleType("u_trace")
    vars(module).update(names)
    sys.argv = [path, *arguments]
    sys.path.insert(0, str(Path(path).parent))
    script = Path(path).read_bytes()
    try:
        exec(compile(script, path, "exec"), {"__name__": "__main__", "__file__": path, **names})
    except DefinitionError:
        raise
    except SystemExit as request:
        if request.code:
            raise
    except SyntaxError as error:
        raise DefinitionError(
            error.msg, Place(error.filename or path, error.lineno or 1)
        ) from error
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        where = definitions.place(frames) or Place(path, 1)
        message = re.sub(r"^Generator\.|\.__init__", "", str(error)) or type(error).__name__
        raise DefinitionError(message, where) from error
    if not generator.files:
        where = Place(path, len(script.splitlines()) or 1)
        raise DefinitionError("end with a call to utrace_generate(cpath, hpath, ctx_param)", where)


def argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="rearview-tracegen",
        description="Turn GPU tracepoint definitions, in the style of Mesa's u_trace,\n"
        "into a header and a source file for <rearview/gpu_trace.h>.",
        epilog=f"examples:\n{EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "-o", "--output", type=Path, default=Path(), metavar="FOLDER", help="where the files go"
    )
    parser.add_argument("definitions", help="a Python file, which is run")
    rest = parser.add_argument("arguments", nargs=argparse.REMAINDER, help="its sys.argv")
    rest.required = False
    return parser


def main() -> int:
    options = argument_parser().parse_args()
    generator = Generator(options.output)
    try:
        run_definitions(options.definitions, options.arguments, generator)
        for path, code in generator.files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(code, encoding="utf-8", errors="surrogateescape")
    except DefinitionError as error:
        print(error, file=sys.stderr)
        return 1
    except OSError as error:
        print(f"rearview-tracegen: {error.filename}: {error.strerror}", file=sys.stderr)
        return 1
    return 0
