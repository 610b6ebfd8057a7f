"""What the Vulkan layer adds to vkcube's frame time, on lavapipe and Xvfb."""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from harness import Bench, BenchError
from table import Row

FRAMES = 200
COST_ALLOWED = 1.03
IMMEDIATE = "0"


def frame_time_s(bench: Bench, tool: list[str], display: str) -> float:
    """Start-up is taken out, as the difference from a run of a few frames."""
    drivers = ":".join(map(str, Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")))
    cube = ["env", f"DISPLAY=:{display}", f"VK_ICD_FILENAMES={drivers}", "vkcube"]
    cube += ["--present_mode", IMMEDIATE, "--c"]
    few, many = (bench.run(tool, [*cube, str(count)]).target_wall_s for count in (5, 5 + FRAMES))
    return (many - few) / FRAMES


def measure_on(bench: Bench, display: str) -> Iterator[Row]:
    tools: dict[str, list[str]] = {
        "alone": [],
        "recorded": bench.recorder("plain.rv"),
        "layer": bench.recorder("cube.rv", "--vulkan"),
    }
    rounds = []
    for number in range(2 * bench.repeats):
        order = list(tools)[:: -1 if number % 2 else 1]
        rounds.append({name: frame_time_s(bench, tools[name], display) for name in order})
    report = bench.report("cube.rv")
    if [row["count"] for row in report["gpu"] if row["name"].startswith("pass")] != [5 + FRAMES]:
        raise BenchError("the layer did not time each of vkcube's passes")

    cost = median(each["layer"] / each["recorded"] for each in rounds)
    yield Row(
        "vulkan: vkcube's frame time, with the layer",
        f"{cost - 1:+.1%}",
        target=f"<= {COST_ALLOWED - 1:+.0%}",
        met=cost <= COST_ALLOWED,
    )
    whole = median(each["layer"] / each["alone"] for each in rounds)
    yield Row("  with the layer and sampling together", f"{whole - 1:+.1%}")
    yield Row("  a frame with neither", f"{median(each['alone'] for each in rounds) * 1e3:.2f} ms")


def measure(bench: Bench) -> Iterator[Row]:
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield from measure_on(bench, server.stdout.readline().strip())
        finally:
            server.terminate()
