"""What the Vulkan layer adds to vkcube's frame time, on lavapipe and Xvfb."""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from harness import Bench, BenchError
from table import Row

COST_ALLOWED = 1.03
FEW_FRAMES = 5
IMMEDIATE = "0"
DEFAULT_SIZE = ["--width", "500", "--height", "500"]
FULL_HD = ["--width", "1920", "--height", "1080"]


def frame_time_s(bench: Bench, tool: list[str], cube: list[str], frames: int) -> float:
    """Start-up is taken out, as the difference from a run of a few frames."""
    few, many = (
        bench.run(tool, [*cube, "--c", str(count)]).target_wall_s
        for count in (FEW_FRAMES, FEW_FRAMES + frames)
    )
    return (many - few) / frames


def compare(bench: Bench, cube: list[str], frames: int, rounds: int) -> tuple[float, float]:
    """The frame time under a plain recorder, and how many times that it is with the layer."""
    tools = [bench.recorder("plain.rv"), bench.recorder("cube.rv", "--vulkan")]
    times: list[list[float]] = [[], []]
    for number in range(rounds):
        for which in (1, 0) if number % 2 else (0, 1):
            times[which].append(frame_time_s(bench, tools[which], cube, frames))
    passes = [row for row in bench.report("cube.rv")["gpu"] if row["name"].startswith("pass")]
    if [row["count"] for row in passes] != [FEW_FRAMES + frames]:
        raise BenchError("the layer did not time each of vkcube's passes")
    return median(times[0]), median(timed / plain for plain, timed in zip(*times, strict=True))


def measure_on(bench: Bench, display: str) -> Iterator[Row]:
    drivers = ":".join(map(str, Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")))
    cube = ["env", f"DISPLAY=:{display}", f"VK_ICD_FILENAMES={drivers}", "vkcube"]
    cube += ["--present_mode", IMMEDIATE]
    for title, size, frames, rounds in (
        ("vulkan: vkcube's frame time, 500x500", DEFAULT_SIZE, 400, 2 * bench.repeats),
        ("vulkan: vkcube's frame time, 1920x1080", FULL_HD, 80, bench.repeats),
    ):
        plain_s, cost = compare(bench, cube + size, frames, rounds)
        yield Row(
            title,
            f"{cost - 1:+.1%}",
            target=f"<= {COST_ALLOWED - 1:+.0%}",
            met=cost <= COST_ALLOWED,
        )
        yield Row("  a frame without the layer", f"{plain_s * 1e3:.2f} ms")


def measure(bench: Bench) -> Iterator[Row]:
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset"]
    command += ["-screen", "0", "1920x1080x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield from measure_on(bench, server.stdout.readline().strip())
        finally:
            server.terminate()
