"""Completeness, cost and file size of sampling, against perf with DWARF stacks."""

import re
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from harness import Bench, Timing
from table import Row, fraction_text, size_text

DEFAULT_HZ = 999
HIGH_HZ = 10_000

OURS = "sampled.rv"
THEIRS = "perf.data"
PERF_SCRIPT = ["perf", "script", "--no-inline", "-i", THEIRS]

# A stripped program's entry point has no name, so the C library's start-up code stands for it.
ROOT_FRAME = re.compile(rb" (_start|__libc_start_main\S*|_dl_start_user|(__)?clone3?)\+0x")


def perf_record(hz: int) -> list[str]:
    options = f"-F {hz} --call-graph dwarf,32768 --no-buildid-cache -o {THEIRS}"
    return ["perf", "record", *options.split(), "--"]


def perf_complete_share(listing: Path) -> float:
    samples = [text for text in listing.read_bytes().split(b"\n\n") if text.strip()]
    return sum(bool(ROOT_FRAME.search(text)) for text in samples) / len(samples)


def size_row(measure: str, ours: int, theirs: int) -> Row:
    ratio = fraction_text(ours, theirs)
    return Row(
        measure, size_text(ours), size_text(theirs), ratio, "<= 1/1000", ours * 1000 <= theirs
    )


def measure_default_rate(bench: Bench) -> Iterator[Row]:
    for name, workload in bench.workloads.items():
        # Started directly: after a second exec, perf often stops one frame short of the root.
        bench.run(bench.recorder(OURS) + workload)
        report = bench.report(OURS)
        ours = report["complete_samples"] / report["samples"]
        bench.run(perf_record(DEFAULT_HZ) + workload)
        bench.run(PERF_SCRIPT, output="perf.txt")
        theirs = perf_complete_share(bench.folder / "perf.txt")
        yield Row(
            f"{name}: stacks that reach the root",
            f"{ours:.2%}",
            f"{theirs:.2%}",
            target=">= 99.5%",
            met=ours >= 0.995,
        )
        yield size_row(f"{name}: file at {DEFAULT_HZ} Hz", bench.remove(OURS), bench.remove(THEIRS))


def interleave(bench: Bench, workload: list[str]) -> dict[str, list[Timing]]:
    """Times the workload alone and under each tool. The last round's files are left."""
    tools: dict[str, list[str]] = {
        "alone": [],
        "ours": bench.recorder(OURS, "-F", str(HIGH_HZ)),
        "perf": perf_record(HIGH_HZ),
    }
    timings: dict[str, list[Timing]] = {name: [] for name in tools}
    for repeat in range(bench.repeats):
        # perf goes last and its file goes at once, so that no other run pays for writing it back.
        (bench.folder / THEIRS).unlink(missing_ok=True)
        for name in ("ours", "alone", "perf") if repeat % 2 else ("alone", "ours", "perf"):
            timings[name].append(bench.run(tools[name], workload))
    return timings


def cost_rows(bench: Bench, name: str, workload: list[str]) -> Iterator[Row]:
    timings = interleave(bench, workload)
    wall_s = {tool: median(run.target_wall_s for run in runs) for tool, runs in timings.items()}
    cpu_s = {tool: median(run.tool_cpu_s for run in runs) for tool, runs in timings.items()}
    export_s = bench.run([bench.rearview, "export", OURS, "-o", "sampled.pftrace"]).tool_cpu_s
    script_s = bench.run(PERF_SCRIPT).tool_cpu_s

    ours, theirs = cpu_s["ours"] + export_s, cpu_s["perf"] + script_s
    yield Row(
        f"{name}: CPU at 10 kHz",
        f"{ours:.2f} s",
        f"{theirs:.2f} s",
        fraction_text(ours, theirs),
        "<= 1/5",
        ours * 5 <= theirs,
    )
    yield Row("  to record", f"{cpu_s['ours']:.2f} s", f"{cpu_s['perf']:.2f} s")
    yield Row("  to export", f"{export_s:.2f} s", f"{script_s:.2f} s")

    # A recorder that loses samples would look cheap.
    report = bench.report(OURS)
    running_ns = sum(thread["running_ns"] for thread in report["threads"])
    yield Row("  samples a second of running time", f"{report['samples'] / running_ns * 1e9:.0f}")

    ratio = wall_s["ours"] / wall_s["perf"]
    yield Row(
        f"{name}: slowdown at 10 kHz, of {wall_s['alone']:.1f} s",
        f"{wall_s['ours'] / wall_s['alone']:.2f}x",
        f"{wall_s['perf'] / wall_s['alone']:.2f}x",
        f"{ratio:.2f}",
        "<= 1.05",
        ratio <= 1.05,
    )
    yield size_row(f"{name}: file at 10 kHz", bench.remove(OURS), bench.remove(THEIRS))


def measure_high_rate(bench: Bench) -> Iterator[Row]:
    for name, workload in bench.workloads.items():
        yield from cost_rows(bench, name, workload)
