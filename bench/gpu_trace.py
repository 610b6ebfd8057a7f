"""What a GPU tracepoint costs the thread that records commands, beside a clock_gettime call."""

import json
import statistics
from collections.abc import Iterator
from pathlib import Path

from harness import ROOT, Bench
from table import Row

TARGETS = {1000: 0.4, 10: 1.0}
DEFINITIONS = """
Tracepoint("start_draw")
Tracepoint("end_draw", args=[["uint32_t", "count"], ["uint32_t", "instances"]])
utrace_generate("bench_tracepoints.c", "bench_tracepoints.h")
"""


def build_program(bench: Bench) -> str:
    build = Path(bench.rearview).parent
    library = build / "runtime/trace"
    (bench.folder / "definitions.py").write_text(DEFINITIONS)
    bench.run([str(build / "rearview-tracegen"), "definitions.py"])
    sources = [str(ROOT / "bench/programs/gpu_append.c"), "bench_tracepoints.c"]
    linking = [f"-L{library}", f"-Wl,-rpath,{library}", "-lrearview"]
    bench.run(["cc", "-O2", "-I.", f"-I{ROOT / 'include'}", *sources, *linking, "-o", "gpu_append"])
    return "./gpu_append"


def measure(bench: Bench) -> Iterator[Row]:
    program = build_program(bench)
    runs: list[dict[str, float]] = []
    for _ in range(bench.repeats):
        bench.run([program], output="gpu_append.json")
        runs.append(json.loads((bench.folder / "gpu_append.json").read_text()))

    def time_of(key: str) -> str:
        return f"{statistics.median(run[key] for run in runs):.1f} ns"

    yield Row("GPU tracepoint that is off", time_of("off"))
    for size, target in TARGETS.items():
        ratio = statistics.median(run[str(size)] / run["clock"] for run in runs)
        name = f"GPU append, {size} a batch : clock_gettime"
        times = time_of(str(size)), time_of("clock")
        yield Row(name, *times, f"{ratio:.2f}", f"<= {target}", ratio <= target)
