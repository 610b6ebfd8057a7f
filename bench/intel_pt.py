"""From a call-heavy Intel PT trace to slices, against perf's own decoder on the same bytes."""

import filecmp
import os
import platform
import sys
import time
from collections.abc import Iterator
from statistics import median

from harness import ROOT, Bench
from paired import estimate
from table import Row, fraction_text, size_text

TRACE_SIZE = 16 << 20
FILE = "stepped/perf.data"
PERF = ["perf", "script", "-f", "-i", FILE, "--itrace=cr"]
ROUNDS_A_REPEAT = 2
SECOND_CORE_ADDS = 0.6

# Cycle-accurate, as magic-trace records, and a sync point every 16 KiB, as perf does.
STEP_OPTIONS = f"--fill {TRACE_SIZE} --timing cyc --sync-period 16384 --turn 1000000"


def make_trace(bench: Bench) -> None:
    sources = [str(path) for path in (ROOT / "tests/tools/pt_step").glob("*.c")]
    bench.run(["gcc", "-O2", "-D_GNU_SOURCE", *sources, "-lipt", "-lZydis", "-o", "pt_step"])
    flow = str(ROOT / "tests/programs/flow.cc")
    bench.run(["g++", "-O2", "-pthread", "-Wl,-z,now", flow, "-o", "flow"])
    (bench.folder / "stepped").mkdir()
    bench.run(["./pt_step", *STEP_OPTIONS.split(), "stepped", "./flow", "twice", "sorting"])
    wrap = (
        "import pathlib, runpy, sys; runpy.run_path(sys.argv[1])['Stepped']"
        "(pathlib.Path('stepped').resolve(), sys.argv[2:]).perf_data()"
    )
    harness = str(ROOT / "tests/e2e/harness/pt.py")
    bench.run([sys.executable, "-c", wrap, harness, *STEP_OPTIONS.split()])


def wall_s(bench: Bench, cores: int, command: list[str], output: str = os.devnull) -> float:
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    start = time.monotonic()
    bench.run(["taskset", "-c", cpus, *command], output=output)
    return time.monotonic() - start


def core_rows(bench: Bench, name: str, command: list[str], perf_s: float) -> Iterator[Row]:
    walls_s: dict[int, list[float]] = {1: [], 2: []}
    for turn in range(ROUNDS_A_REPEAT * bench.repeats):
        for cores in sorted(walls_s, reverse=bool(turn % 2)):
            walls_s[cores].append(wall_s(bench, cores, command))
    for cores, times in (1, 1.5), (2, 3.0):
        ours_s = median(walls_s[cores])
        yield Row(
            f"  to {name} on {cores} of the cores",
            f"{ours_s:.2f} s",
            f"{perf_s:.2f} s",
            fraction_text(ours_s, perf_s),
            f"<= 1/{times:g}",
            ours_s * times <= perf_s,
        )
    gain = estimate([one / two - 1 for one, two in zip(walls_s[1], walls_s[2], strict=True)])
    target, met = f">= {SECOND_CORE_ADDS:+.0%}", gain.value >= SECOND_CORE_ADDS
    yield Row("    speed that the second core adds", str(gain), target=target, met=met)


def measure(bench: Bench) -> Iterator[Row]:
    if platform.machine() != "x86_64":
        return
    make_trace(bench)
    perf_s = wall_s(bench, 1, PERF)
    calls = sum(row["count"] for row in bench.report(FILE)["calls"])
    yield Row(f"Intel PT: {size_text(TRACE_SIZE)} of trace", f"{calls:,} calls")
    export = [bench.rearview, "export", FILE, "-o", "-", "--format"]
    for name, command in (
        ("report", [bench.rearview, "report", FILE]),
        ("jsonl", [*export, "jsonl"]),
    ):
        yield from core_rows(bench, name, command, perf_s)
    peak = ["time", "-f", "%M", "-o", "peak.txt"]
    for cores in 1, 2:
        wall_s(bench, cores, [*peak, *export, "perfetto"], output=f"{cores}.pftrace")
    is_same = filecmp.cmp(bench.folder / "1.pftrace", bench.folder / "2.pftrace", shallow=False)
    yield Row("  timeline on 1 and 2", "same" if is_same else "differs", "", "", "same", is_same)
    yield Row("  peak memory", size_text(int((bench.folder / "peak.txt").read_text()) * 1024))
    for name in "1.pftrace", "2.pftrace", FILE:
        bench.remove(name)
