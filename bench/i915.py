"""Records a million OA reports from the kernel's mock, and reads them against IGT's reader."""

import os
import re
import runpy
import shutil
from collections.abc import Iterator
from statistics import median

from harness import ROOT, Bench
from table import Row, fraction_text, size_text

# The nearest that the GPU has is 10.7 us, so this gives a little over a million reports.
PERIOD, SECONDS = "10us", 11
EVERYTHING = ["-c", "all", "-r"]


def mock(bench: Bench) -> list[str]:
    """The words that put a command on a machine with a Kaby Lake GPU."""
    library = bench.folder / "i915.so"
    flags = ["-O2", "-D_GNU_SOURCE", "-shared", "-fPIC"]
    bench.run(["gcc", *flags, str(ROOT / "tests/mocks/i915.c"), "-o", str(library)])
    make_machine = runpy.run_path(str(ROOT / "tests/e2e/harness/i915_machine.py"))["make_machine"]
    variables = make_machine(bench.folder / "machine", "kbl")
    variables |= {"LD_PRELOAD": library, "MOCK_I915_NOISE": 1}
    return ["env", *(f"{name}={value}" for name, value in variables.items())]


def summary(bench: Bench, path: str) -> tuple[int, bool]:
    """How many reports it has, and whether any were lost."""
    bench.run([bench.rearview, "i915", "read", path], output="summary.txt")
    text = (bench.folder / "summary.txt").read_text()
    return int(re.findall(r"Reports: (\d+)", text)[0]), "Lost:" in text


def peak_bytes(bench: Bench, command: list[str]) -> int:
    bench.run(["time", "-f", "%M", "-o", "peak.txt", *command])
    return int((bench.folder / "peak.txt").read_text()) * 1024


def recording_rows(bench: Bench, on_gpu: list[str]) -> Iterator[Row]:
    igts = [bench.rearview, "i915", "record", "-m", "RenderBasic", "-p", PERIOD, "-o", "large"]
    stop = ["timeout", "--preserve-status", str(SECONDS)]
    ours = [bench.rearview, "record", "--i915", "RenderBasic", "--i915-period", PERIOD]
    for name, path, command in (
        ("i915 record", "large", [*stop, *on_gpu, *igts]),
        ("record --i915", "gpu.rv", [*on_gpu, *ours, "--stream", "-d", "4s", "-o", "gpu.rv"]),
    ):
        bench.run(command)
        reports, has_loss = summary(bench, path)
        loss = "some lost" if has_loss else "none lost"
        yield Row(f"{name} at 10 us: {reports:,} reports", loss, "", "", "no loss", not has_loss)
    bench.remove("gpu.rv")


def measure(bench: Bench) -> Iterator[Row]:
    if data := os.environ.get("REARVIEW_TEST_DATA"):
        os.environ.setdefault("REARVIEW_OA_METRICS", os.path.abspath(f"{data}/i915/oa-xml"))
    on_gpu = mock(bench)
    bench.run([*on_gpu, bench.rearview, "doctor"], output="doctor.txt")
    if not re.search(r"^yes +i915", (bench.folder / "doctor.txt").read_text(), re.MULTILINE):
        yield Row("i915: needs oa-kblgt2.xml (docs/reference/i915.md)", "not found", met=False)
        return
    yield from recording_rows(bench, on_gpu)

    read = [bench.rearview, "i915", "read", *EVERYTHING]
    ours_s = median(bench.run([*read, "large"]).tool_cpu_s for _ in range(bench.repeats))
    name, ours = "every counter: CPU against IGT's reader", f"{ours_s:.2f} s"
    if shutil.which("i915-perf-reader"):
        theirs_s = bench.run(["i915-perf-reader", *EVERYTHING, "large"]).tool_cpu_s
        ratio = fraction_text(ours_s, theirs_s)
        yield Row(name, ours, f"{theirs_s:.2f} s", ratio, "<= 1/5", ours_s * 5 <= theirs_s)
    else:
        yield Row(name, ours, "not on PATH", target="<= 1/5", met=False)

    large_peak = peak_bytes(bench, [*read, "large"])
    os.truncate(bench.folder / "large", (bench.folder / "large").stat().st_size // 10)
    growth = large_peak / peak_bytes(bench, [*read, "large"])
    name = "  peak memory at 10x the reports"
    yield Row(name, size_text(large_peak), "", f"{growth:.2f}", "<= 1.25", growth <= 1.25)
    bench.remove("large")
