"""How long the report on a folder of 1,000 snapshots takes, and how much memory it needs.

The snapshots are of a busy asyncio loop that stalls once a second, and hold up to 20 s of history.
Run as a script, it takes the binary to measure.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, BenchError
from table import Row, fraction_text, print_row, size_text

FEW, MANY = 100, 1000
STALLS = 20
MOST_SECONDS = 10
MOST_GROWTH = 1.25

LOOP = f"""
import asyncio, json, time
def work(seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        json.loads(json.dumps(list(range(500))))
async def serve():
    for stall in range({STALLS}):
        for turn in range(50):
            work(0.01)
            await asyncio.sleep(0.005)
        (work, time.sleep)[stall % 2](0.25)
    await asyncio.sleep(0.1)
asyncio.run(serve())
"""


def report(rearview: str, path: Path) -> tuple[float, int, bytes]:
    """Gives the seconds that it took, its peak memory, and what it printed."""
    with tempfile.NamedTemporaryFile("r") as peak:
        # A child of this process would start out with this process's peak.
        command = ["/usr/bin/time", "-f%M", "-o", peak.name, rearview, "report", "--json"]
        began = time.monotonic()
        output = subprocess.check_output([*command, path])
        return time.monotonic() - began, int(peak.read()) * 1024, output


def report_on_links(rearview: str, snapshots: list[Path], count: int) -> tuple[float, int]:
    folder = snapshots[0].with_name(str(count))
    folder.mkdir()
    for number in range(count):
        os.link(snapshots[number % len(snapshots)], folder / f"{number}.rv")
    seconds, peak_bytes, output = report(rearview, folder)
    if sum(group["count"] for group in json.loads(output)["cause_groups"]) != count:
        raise BenchError("the report on the folder left out some snapshots")
    return seconds, peak_bytes


def measure_with(rearview: str) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        command = [rearview, "record", "--on-stall", "200ms", "--snapshots", str(STALLS)]
        command += ["-o", f"{name}/spike.rv", "--", sys.executable, "-c", LOOP]
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        snapshots = sorted(Path(name).glob("spike-*.rv"))
        if not snapshots:
            raise BenchError("no stall was caught")
        singly_s = sum(report(rearview, path)[0] for path in snapshots) * MANY / len(snapshots)
        _, few_bytes = report_on_links(rearview, snapshots, FEW)
        seconds, many_bytes = report_on_links(rearview, snapshots, MANY)
    yield Row(
        f"triage: {MANY:,} snapshots, vs one by one",
        f"{seconds:.1f} s",
        f"{singly_s:.1f} s",
        fraction_text(seconds, singly_s),
        f"< {MOST_SECONDS} s",
        seconds < MOST_SECONDS,
    )
    yield Row(
        f"  peak memory, vs {FEW} snapshots",
        size_text(many_bytes),
        size_text(few_bytes),
        f"{many_bytes / few_bytes:.2f}",
        f"<= {MOST_GROWTH}",
        many_bytes <= MOST_GROWTH * few_bytes,
    )


def measure(bench: Bench) -> Iterator[Row]:
    return measure_with(bench.rearview)


if __name__ == "__main__":
    for row in measure_with(sys.argv[1]):
        print_row(row)
