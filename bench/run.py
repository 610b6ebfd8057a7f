"""Measures Rearview against its targets, side by side with other tools.

To add a section, write a module with `measure(bench) -> Iterator[Row]` and list it in SECTIONS.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import calls
import causes
import go
import gpu_trace
import history
import i915
import intel_pt
import jits
import labels
import page
import perf_data
import python
import sampling
import scale
import server_causes
import servers
import table
import tracepoints
import triage
import triggers
import vulkan
from harness import ROOT, Bench, BenchError
from workloads import WORKLOADS

SECTIONS: dict[str, Callable[[Bench], Iterator[table.Row]]] = {
    "stacks": sampling.measure_default_rate,
    "cost": sampling.measure_high_rate,
    "history": history.measure_capacity,
    "growth": history.measure_growth,
    "perf_data": perf_data.measure,
    "intel_pt": intel_pt.measure,
    "triggers": triggers.measure,
    "causes": causes.measure,
    "server_causes": server_causes.measure,
    "labels": labels.measure,
    "triage": triage.measure,
    "servers": servers.measure,
    "scale": scale.measure,
    "go": go.measure,
    "python": python.measure,
    "jits": jits.measure,
    "tracepoints": tracepoints.measure,
    "calls": calls.measure,
    "gpu_trace": gpu_trace.measure,
    "vulkan": vulkan.measure,
    "i915": i915.measure,
    "page": page.measure,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Measure Rearview side by side with other tools.")
    parser.add_argument(
        "-s", "--section", action="append", choices=SECTIONS, help="repeatable; all by default"
    )
    parser.add_argument(
        "-w", "--workload", action="append", choices=WORKLOADS, help="repeatable; all by default"
    )
    parser.add_argument("-r", "--repeats", type=int, default=5, help="rounds of each timing (5)")
    parser.add_argument("--rearview", type=Path, default=ROOT / "build/rearview", help="the binary")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    if not shutil.which(arguments.rearview.resolve()):
        parser.error(f"{arguments.rearview} is not built; run make")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    missed = 0
    table.print_heading()
    with tempfile.TemporaryDirectory(prefix="rearview-bench-") as folder:
        bench = Bench(
            rearview=str(arguments.rearview.resolve()),
            folder=Path(folder),
            workloads={name: WORKLOADS[name]() for name in arguments.workload or WORKLOADS},
            repeats=arguments.repeats,
        )
        try:
            for section in arguments.section or SECTIONS:
                for row in SECTIONS[section](bench):
                    table.print_row(row)
                    missed += row.met is False
        except BenchError as error:
            print(f"bench: {error}", file=sys.stderr)
            return 1
    print(f"\nTargets missed: {missed}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
