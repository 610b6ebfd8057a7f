"""How much history fits in memory, and whether the recorder grows over a long run."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import Bench
from table import Row, size_text
from workloads import PYTHON, sql_script, two_busy_threads

RECORDING = "history.rv"
HISTORY_S = 60
WINDOW_S = 3
WINDOWS = 10
GROWTH_ALLOWED = 1.10

TWO_THREADS = two_busy_threads(HISTORY_S)

# Each copy of the shell is a new file, which the recorder has to open and later let go of.
CHURN = f"""
import os, shutil, subprocess, time
end = time.monotonic() + {WINDOW_S * WINDOWS}
while time.monotonic() < end:
    subprocess.run(["/usr/bin/sqlite3", ":memory:", {sql_script(3000)!r}], check=True)
    subprocess.run([{PYTHON!r}, "-c", "import json, decimal"], check=True)
    shutil.copy("/bin/sh", "shell")
    subprocess.run(["./shell", "-c", "i=0; while [ $i -lt 3000 ]; do i=$((i+1)); done"], check=True)
    os.unlink("shell")
"""


@dataclass(frozen=True)
class Usage:
    time_s: float
    rss_bytes: int
    descriptors: int


def usage_of(pid: int) -> Usage:
    status = Path(f"/proc/{pid}/status").read_text()
    rss_kib = int(status.partition("VmRSS:")[2].split()[0]) if "VmRSS:" in status else 0
    return Usage(time.monotonic(), rss_kib << 10, len(list(Path(f"/proc/{pid}/fd").iterdir())))


def record_watched(bench: Bench, script: str, *options: str) -> list[Usage]:
    usages: list[Usage] = []
    bench.run(
        bench.recorder(RECORDING, *options),
        [PYTHON, "-c", script],
        watch=lambda pid: usages.append(usage_of(pid)),
    )
    return usages


def measure_capacity(bench: Bench) -> Iterator[Row]:
    usages = record_watched(bench, TWO_THREADS, "--last", f"{2 * HISTORY_S}s", "--memory", "16M")
    report = bench.report(RECORDING)
    kept_s = (report["end_ns"] - report["start_ns"]) / 1e9
    is_whole = not report["history_dropped_by"] and not report["unsampled_ns"]
    yield Row(
        "history: two busy threads in --memory 16M",
        f"{kept_s:.1f} s",
        target=f"all {HISTORY_S} s",
        met=kept_s >= HISTORY_S and is_whole,
    )
    yield Row("  samples", str(report["samples"]))
    yield Row("  size of the history", size_text(bench.remove(RECORDING)))
    yield Row("  recorder's peak RSS", size_text(max(usage.rss_bytes for usage in usages)))


def growth_row(measure: str, early: float, late: float, text: str) -> Row:
    ratio = late / early
    return Row(
        measure, text, "", f"{ratio:.2f}", f"<= {GROWTH_ALLOWED:.2f}", ratio <= GROWTH_ALLOWED
    )


def measure_growth(bench: Bench) -> Iterator[Row]:
    """Compares the peaks of windows 3 to 5, by when the history is full, with those of 8 to 10."""
    usages = record_watched(bench, CHURN, "--last", f"{WINDOW_S}s")

    def peaks(first_window: int) -> tuple[int, int]:
        start_s = usages[0].time_s + (first_window - 1) * WINDOW_S
        span = [usage for usage in usages if 0 <= usage.time_s - start_s < 3 * WINDOW_S]
        return max(usage.rss_bytes for usage in span), max(usage.descriptors for usage in span)

    (early_rss, early_fds), (late_rss, late_fds) = peaks(3), peaks(WINDOWS - 2)
    rss_text = f"{early_rss / (1 << 20):.1f}>{size_text(late_rss)}"
    yield growth_row("growth: RSS over ten windows", early_rss, late_rss, rss_text)
    yield growth_row("growth: descriptors", early_fds, late_fds, f"{early_fds}>{late_fds}")
    processes = {thread["pid"] for thread in bench.report(RECORDING)["threads"]}
    yield Row("  processes in the last window", str(len(processes)))
