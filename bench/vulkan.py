"""What the Vulkan layer adds to vkcube's frame time, on lavapipe and Xvfb.

Setups take turns, in an order that alternates, until a share of the section's time is spent. Each
run is compared with the baseline's of the same round. The peer is Mesa's overlay layer, drawing
nothing and taking two timestamps for each command buffer.
"""

import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median, quantiles

from harness import Bench, BenchError
from table import Row

COST_ALLOWED = 1.03
FEW_FRAMES = 5
START_UP_RUNS = 3
MIN_ROUNDS = 2
IMMEDIATE = "0"
PEER = [
    "env",
    "VK_INSTANCE_LAYERS=VK_LAYER_MESA_overlay",
    "VK_LAYER_MESA_OVERLAY_CONFIG=no_display=1,gpu_timing=1",
]


@dataclass(frozen=True)
class Scene:
    cube: list[str]
    frames: int
    budget_s: float


def frame_times_s(bench: Bench, scene: Scene, setups: list[list[str]]) -> list[list[float]]:
    """A figure for each setup and round. Start-up, the time for a few frames, is taken out."""

    def run_s(setup: list[str], frames: int) -> float:
        return bench.run(setup, [*scene.cube, "--c", str(FEW_FRAMES + frames)]).target_wall_s

    deadline = time.monotonic() + scene.budget_s
    start_ups = [[run_s(setup, 0) for setup in setups] for _ in range(START_UP_RUNS)]
    start_up_s = [median(runs) for runs in zip(*start_ups, strict=True)]
    times: list[list[float]] = [[] for _ in setups]
    order = list(range(len(setups)))
    round_s = 0.0
    while len(times[0]) < MIN_ROUNDS or time.monotonic() + round_s < deadline:
        began = time.monotonic()
        for i in order:
            times[i].append((run_s(setups[i], scene.frames) - start_up_s[i]) / scene.frames)
        order.reverse()
        round_s = time.monotonic() - began
    return times


def costs(baseline: list[float], timed: list[float]) -> list[float]:
    return [ours / plain for plain, ours in zip(baseline, timed, strict=True)]


def spread_row(ratios: list[float]) -> Row:
    low, _, high = quantiles(ratios, method="inclusive")
    return Row(f"  the middle half of {len(ratios)} rounds", f"{low - 1:+.0%} to {high - 1:+.0%}")


def check_passes(scene: Scene, count: int) -> None:
    if count != FEW_FRAMES + scene.frames:
        raise BenchError("the layer did not time each of vkcube's passes")


def measure_layer(bench: Bench, title: str, scene: Scene) -> Iterator[Row]:
    """The layer alone, writing its times to a file."""
    layer = [
        "env",
        f"VK_ADD_LAYER_PATH={Path(bench.rearview).parent / 'runtime/vulkan'}",
        "VK_INSTANCE_LAYERS=VK_LAYER_REARVIEW_timing",
        "REARVIEW_GPU_TRACES=print_csv",
        "REARVIEW_GPU_TRACEFILE=cube.csv",
    ]
    bare, ours, peers = frame_times_s(bench, scene, [["env"], layer, PEER])
    check_passes(scene, (bench.folder / "cube.csv").read_text().count("end_pass"))
    cost = median(costs(bare, ours))
    yield Row(
        title,
        f"{cost - 1:+.1%}",
        f"{median(costs(bare, peers)) - 1:+.1%}",
        target=f"<= {COST_ALLOWED - 1:+.0%}",
        met=cost <= COST_ALLOWED,
    )
    yield spread_row(costs(bare, ours))
    yield Row("  a frame without a layer", f"{median(bare) * 1e3:.2f} ms")


def measure_recorder(bench: Bench, scene: Scene) -> Iterator[Row]:
    """Each thread that a timestamp wakes is then also a switch to record."""
    setups = [bench.recorder("plain.rv"), bench.recorder("cube.rv", "--vulkan")]
    ratios = costs(*frame_times_s(bench, scene, setups))
    rows = bench.report("cube.rv")["gpu"]
    check_passes(scene, sum(row["count"] for row in rows if row["name"].startswith("pass")))
    yield Row("vulkan: --vulkan over a plain recorder", f"{median(ratios) - 1:+.1%}")
    yield spread_row(ratios)


def measure_on(bench: Bench, display: str) -> Iterator[Row]:
    drivers = ":".join(map(str, Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")))
    cube = ["env", f"DISPLAY=:{display}", f"VK_ICD_FILENAMES={drivers}", "vkcube"]
    cube += ["--present_mode", IMMEDIATE]
    small = [*cube, "--width", "500", "--height", "500"]
    full_hd = [*cube, "--width", "1920", "--height", "1080"]
    yield from measure_layer(bench, "vulkan: vkcube's frame time, 500x500", Scene(small, 300, 15))
    yield from measure_layer(
        bench, "vulkan: vkcube's frame time, 1920x1080", Scene(full_hd, 50, 16)
    )
    yield from measure_recorder(bench, Scene(small, 300, 10))


def measure(bench: Bench) -> Iterator[Row]:
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset"]
    command += ["-screen", "0", "1920x1080x24"]
    # It complains of each display that is taken.
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            assert server.stdout
            display = server.stdout.readline().strip()
            if not display:
                raise BenchError("Xvfb did not start")
            yield from measure_on(bench, display)
        finally:
            server.terminate()
