"""From perf.data with DWARF stacks to folded stacks, against perf script and samply import."""

import shutil
from collections.abc import Iterator
from statistics import median

from harness import Bench
from table import Row, fraction_text, size_text

HZ = 1000
FILE = "input.data"
FOLDED = "input.folded"

# Each with how many times faster than it we must be.
RIVALS = {
    "perf script": (["perf", "script", "--no-inline", "-i", FILE], 5.0),
    "samply import": (["samply", "import", "--save-only", "-o", "samply.json", FILE], 1.5),
}


def record(bench: Bench, workload: list[str], hz: int) -> None:
    options = f"-F {hz} --call-graph dwarf --no-buildid-cache -o {FILE}"
    bench.run(["perf", "record", *options.split(), "--", *workload])


def export(bench: Bench) -> list[str]:
    return [bench.rearview, "export", FILE, "-o", FOLDED]


def cpu_s(bench: Bench, command: list[str]) -> float:
    return median(bench.run(command).tool_cpu_s for _ in range(bench.repeats))


def our_costs(bench: Bench) -> tuple[float, int, int]:
    """CPU seconds, peak bytes, and samples."""
    bench.run(["time", "-f", "%M", "-o", "peak.txt", *export(bench)])
    peak_bytes = int((bench.folder / "peak.txt").read_text()) * 1024
    lines = (bench.folder / FOLDED).read_bytes().splitlines()
    return cpu_s(bench, export(bench)), peak_bytes, sum(int(line.split()[-1]) for line in lines)


def rival_rows(bench: Bench, name: str, ours_s: float) -> Iterator[Row]:
    for rival, (command, times) in RIVALS.items():
        measure, ours, target = f"{name}: CPU against {rival}", f"{ours_s:.3f} s", f"<= 1/{times:g}"
        if not shutil.which(command[0]):
            yield Row(measure, ours, "not on PATH", target=target, met=False)
            continue
        theirs_s = cpu_s(bench, command)
        ratio = fraction_text(ours_s, theirs_s)
        yield Row(measure, ours, f"{theirs_s:.3f} s", ratio, target, ours_s * times <= theirs_s)


def measure(bench: Bench) -> Iterator[Row]:
    for name, workload in bench.workloads.items():
        record(bench, workload, HZ)
        small_s, small_peak, small_samples = our_costs(bench)
        bench.remove(FILE)
        record(bench, workload, 10 * HZ)
        large_s, large_peak, large_samples = our_costs(bench)
        yield from rival_rows(bench, name, large_s)
        yield Row("  file", size_text(bench.remove(FILE)))

        times = f"{large_samples / small_samples:.1f}x the samples"
        each_s = large_s / large_samples
        for what, text, ratio in (
            ("CPU a sample", f"{each_s * 1e6:.1f} us", each_s / (small_s / small_samples)),
            ("peak memory", size_text(large_peak), large_peak / small_peak),
        ):
            yield Row(f"  {what} at {times}", text, "", f"{ratio:.2f}", "<= 1.25", ratio <= 1.25)
