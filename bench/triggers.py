"""What a trigger costs while it waits, and how quick and how whole its snapshots are."""

import json
from collections.abc import Iterator
from statistics import median
from typing import Any

from harness import ROOT, Bench, BenchError
from table import Row, fraction_text, size_text
from workloads import PYTHON, two_busy_threads

WINDOW_S = 30
EDGE_ERROR_ALLOWED_MS = 1.0
SAMPLES_WANTED = 0.97  # A spike has some 80, so the first and the last are 2.5% of them.
NOISE_ALLOWED = 1.02
HOT_COST_ALLOWED = 1.05
HOT_LIMIT_MS = 10
HOT_SECONDS = 4  # Long enough for the breakpoint to be tried again after it has backed off.

# The first snapshot is being written while the second spike runs.
TWO_SPIKES = """
import ctypes, json, os, time
compress = ctypes.CDLL("libz.so.1").compress
data, room = os.urandom(3 << 20), ctypes.create_string_buffer(4 << 20)
while time.process_time() < 3:
    sorted(range(1000), key=str)
spikes = []
for _ in range(2):
    size = ctypes.byref(ctypes.c_ulong(len(room)))
    cpu, start = time.thread_time_ns(), time.monotonic_ns()
    compress(room, size, data, len(data))
    spikes.append((start, time.monotonic_ns(), time.thread_time_ns() - cpu))
    time.sleep(0.02)
with open("spikes.json", "w") as file:
    json.dump(spikes, file)
"""

# The threads stay busy while the file is written.
FULL_WINDOW = f"""
import os
{two_busy_threads(WINDOW_S + 2)}
time.sleep({WINDOW_S + 1})
os.getloadavg()
"""


def measure_two_spikes(bench: Bench) -> Iterator[Row]:
    options = "--on-slow", "libz:compress=20ms", "--snapshots", "2"
    bench.run(bench.recorder("spike.rv", *options), [PYTHON, "-c", TWO_SPIKES])
    spikes = json.loads((bench.folder / "spikes.json").read_text())
    for number, (start_ns, end_ns, cpu_ns) in enumerate(spikes, 1):
        if not (bench.folder / f"spike-{number}.rv").exists():
            raise BenchError(f"spike {number} got no snapshot of its own")
        report = bench.report(f"spike-{number}.rv")
        trigger = report["triggers"][-1]
        share = trigger["call_tree"][0]["total_ns"] / cpu_ns
        error_ms = max(abs(trigger["start_ns"] - start_ns), abs(trigger["end_ns"] - end_ns)) / 1e6
        yield Row(
            f"triggers: spike {number} of 2, CPU time sampled",
            f"{share:.1%}",
            target=f">= {SAMPLES_WANTED:.0%}",
            met=share >= SAMPLES_WANTED and not report["loss"],
        )
        yield Row(
            "  error of its start or end",
            f"{error_ms:.2f} ms",
            target=f"<= {EDGE_ERROR_ALLOWED_MS:.0f} ms",
            met=error_ms <= EDGE_ERROR_ALLOWED_MS,
        )


def measure_time_to_file(bench: Bench) -> Iterator[Row]:
    options = "--on-call", "libc:getloadavg", "--last", f"{WINDOW_S}s", "--snapshots", "1"
    bench.run(bench.recorder("window.rv", *options), [PYTHON, "-c", FULL_WINDOW])
    report = bench.report("window-1.rv")
    fired_unix_ns = report["start_unix_ns"] + report["triggers"][0]["time_ns"] - report["start_ns"]
    # The rename that finishes the file sets its change time.
    took_s = ((bench.folder / "window-1.rv").stat().st_ctime_ns - fired_unix_ns) / 1e9
    window_s = (report["end_ns"] - report["start_ns"]) / 1e9
    yield Row(
        f"triggers: to the file, {WINDOW_S} s of two threads",
        f"{took_s * 1e3:.0f} ms",
        ratio=fraction_text(max(took_s, 0.001), window_s),
        target="< 1/100",
        met=window_s >= WINDOW_S and took_s < window_s / 100,
    )
    yield Row("  size of the file", size_text(bench.remove("window-1.rv")))


def measure_armed_cost(bench: Bench) -> Iterator[Row]:
    plain = bench.recorder("armed.rv")
    armed = bench.recorder("armed.rv", "--on-slow", "libc:getloadavg=20ms")
    for name, workload in bench.workloads.items():
        ratio = median(
            bench.run(armed, workload).target_wall_s / bench.run(plain, workload).target_wall_s
            for _ in range(bench.repeats)
        )
        yield Row(
            f"triggers: {name}, armed against unarmed",
            f"{ratio - 1:+.1%}",
            target=f"<= {NOISE_ALLOWED - 1:+.0%}",
            met=ratio <= NOISE_ALLOWED,
        )


def run_hot(bench: Bench, tool: list[str]) -> dict[str, Any]:
    bench.run(tool, ["./hot", str(HOT_SECONDS), str(2 * HOT_LIMIT_MS), "hot.json"])
    told: dict[str, Any] = json.loads((bench.folder / "hot.json").read_text())
    return told


def measure_hot_function(bench: Bench) -> Iterator[Row]:
    """The cost is in the target's CPU time, against a recording with no trigger."""
    bench.run(["cc", "-O2", "-o", "hot", str(ROOT / "bench/programs/hot.c")])
    armed = bench.recorder("hot.rv", "--on-slow", f"handle={HOT_LIMIT_MS}ms", "--after", "1m")
    ratios, planted, caught, false = [], 0, 0, 0
    for _ in range(bench.repeats):
        plain = run_hot(bench, bench.recorder("plain.rv"))
        told = run_hot(bench, armed)
        ratios.append(told["cpu_ns_per_call"] / plain["cpu_ns_per_call"])
        bench.run([bench.rearview, "export", "hot.rv", "--format", "jsonl"], output="hot.jsonl")
        events = map(json.loads, (bench.folder / "hot.jsonl").read_text().splitlines())
        fired = [(e["start"] + e["end"]) / 2 for e in events if e["type"] == "trigger"]
        slow = [(start, end) for start, end, is_planted in told["slow"] if is_planted]
        planted += len(slow)
        caught += sum(any(start < time < end for time in fired) for start, end in slow)
        false += sum(
            not any(start < time < end for start, end, _ in told["slow"]) for time in fired
        )
    yield Row(
        "triggers: 100,000 calls a second, cost",
        f"{median(ratios) - 1:+.1%}",
        target=f"<= {HOT_COST_ALLOWED - 1:+.0%}",
        met=median(ratios) <= HOT_COST_ALLOWED,
    )
    yield Row(
        "  calls of twice the limit caught",
        f"{caught} of {planted}",
        target="all",
        met=0 < caught == planted,
    )
    yield Row("  fired for no slow call", str(false), target="0", met=not false)


def measure(bench: Bench) -> Iterator[Row]:
    yield from measure_two_spikes(bench)
    yield from measure_time_to_file(bench)
    yield from measure_armed_cost(bench)
    yield from measure_hot_function(bench)
