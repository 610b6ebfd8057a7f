"""From perf.data with DWARF stacks to folded stacks, against perf script and samply import.

perf records as it does by default, so it copies the kernel's symbols to its build-id cache. That is
in the home folder, for which the scratch folder stands in.
"""

import os
import shutil
from collections.abc import Iterator
from math import exp, log
from statistics import median
from unittest.mock import patch

from harness import Bench
from paired import estimate
from table import Row, size_text
from workloads import sql_script

HZ = 1000
FILE = "input.data"
FOLDED = "input.folded"
CACHE = ".debug"
SHORT_RUN = ["/usr/bin/sqlite3", ":memory:", sql_script(170_000)]  # About a second.
SHORT_ROUNDS_A_REPEAT = 4
PERF_SCRIPT = ["perf", "script", "--no-inline", "-i", FILE]

# Each with how many times faster than it we must be.
RIVALS = {
    "perf script": (PERF_SCRIPT, 8.0),
    "samply import": (["samply", "import", "--save-only", "-o", "samply.json", FILE], 1.5),
}


def record(bench: Bench, workload: list[str], hz: int) -> None:
    options = f"-F {hz} --call-graph dwarf -o {FILE}"
    bench.run(["perf", "record", *options.split(), "--", *workload])


def export(bench: Bench) -> list[str]:
    return [bench.rearview, "export", FILE, "-o", FOLDED]


def cpu_s(bench: Bench, command: list[str]) -> float:
    return bench.run(command).tool_cpu_s


def our_costs(bench: Bench) -> tuple[float, int, int]:
    """CPU seconds, peak bytes, and samples."""
    bench.run(["time", "-f", "%M", "-o", "peak.txt", *export(bench)])
    peak_bytes = int((bench.folder / "peak.txt").read_text()) * 1024
    lines = (bench.folder / FOLDED).read_bytes().splitlines()
    ours_s = median(cpu_s(bench, export(bench)) for _ in range(bench.repeats))
    return ours_s, peak_bytes, sum(int(line.split()[-1]) for line in lines)


def race(
    bench: Bench, title: str, rival: list[str], rounds: int, times: float | None = None
) -> Iterator[Row]:
    pairs = [(cpu_s(bench, export(bench)), cpu_s(bench, rival)) for _ in range(rounds)]
    ours_s, theirs_s = map(median, zip(*pairs, strict=True))
    lead = estimate([log(theirs / ours) for ours, theirs in pairs])
    yield Row(
        title,
        f"{ours_s:.3f} s",
        f"{theirs_s:.3f} s",
        f"1/{exp(lead.value):.1f} ±{exp(lead.value) * lead.error:.1f}",
        f"<= 1/{times:g}" if times else "",
        exp(lead.value) >= times if times else None,
    )


def rival_rows(bench: Bench, name: str, rounds: int) -> Iterator[Row]:
    for rival, (command, times) in RIVALS.items():
        title = f"{name}: CPU against {rival}"
        if shutil.which(command[0]):
            yield from race(bench, title, command, rounds, times)
        else:
            yield Row(title, "", "not on PATH", target=f"<= 1/{times:g}", met=False)


def measure_short(bench: Bench, hz: int) -> Iterator[Row]:
    rounds = SHORT_ROUNDS_A_REPEAT * bench.repeats
    record(bench, SHORT_RUN, hz)
    yield from rival_rows(bench, f"1 s at {hz // 1000} kHz", rounds)
    shutil.rmtree(bench.folder / CACHE)
    yield from race(bench, "  with no build-id cache", PERF_SCRIPT, bench.repeats)
    floor_s = median(cpu_s(bench, ["cat", "/proc/kallsyms"]) for _ in range(bench.repeats))
    yield Row("    of which, reading /proc/kallsyms", f"{floor_s:.3f} s")
    yield Row("  file", size_text(bench.remove(FILE)))


def measure_long(bench: Bench) -> Iterator[Row]:
    for name, workload in bench.workloads.items():
        record(bench, workload, HZ)
        small_s, small_peak, small_samples = our_costs(bench)
        bench.remove(FILE)
        record(bench, workload, 10 * HZ)
        large_s, large_peak, large_samples = our_costs(bench)
        yield from rival_rows(bench, name, bench.repeats)
        yield Row("  file", size_text(bench.remove(FILE)))

        times = f"{large_samples / small_samples:.1f}x the samples"
        each_s = large_s / large_samples
        for what, text, ratio in (
            ("CPU a sample", f"{each_s * 1e6:.1f} us", each_s / (small_s / small_samples)),
            ("peak memory", size_text(large_peak), large_peak / small_peak),
        ):
            yield Row(f"  {what} at {times}", text, "", f"{ratio:.2f}", "<= 1.25", ratio <= 1.25)


def measure(bench: Bench) -> Iterator[Row]:
    with patch.dict(os.environ, HOME=str(bench.folder)):
        for hz in HZ, 10 * HZ:
            yield from measure_short(bench, hz)
        yield from measure_long(bench)
