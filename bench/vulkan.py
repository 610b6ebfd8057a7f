"""What the Vulkan layer adds to vkcube's frame time, on lavapipe and Xvfb.

Setups take turns, in an order that rotates, until a share of the section's time is spent. Each run
is compared with the baseline's of the same round. The peer is Mesa's overlay layer, drawing nothing
and taking two timestamps for each command buffer. The floor is two timestamps and no layer.
"""

import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from harness import ROOT, Bench, BenchError
from paired import Estimate, estimate
from table import Row

COST_ALLOWED = 0.05
SECONDS_A_REPEAT = 20  # For the whole section.
MIN_ROUNDS = 2
IMMEDIATE = "0"
FLOOR = ["env", "BARE_TIMESTAMPS=1"]
PEER = [
    "env",
    "VK_INSTANCE_LAYERS=VK_LAYER_MESA_overlay",
    "VK_LAYER_MESA_OVERLAY_CONFIG=no_display=1,gpu_timing=1",
]


@dataclass(frozen=True)
class Scene:
    cube: list[str]
    frames: int
    share: float  # Of the section's time.


def frame_times_ns(bench: Bench, scene: Scene, setups: list[list[str]]) -> list[list[float]]:
    """A figure for each setup and round."""
    deadline = time.monotonic() + scene.share * SECONDS_A_REPEAT * bench.repeats
    times: list[list[float]] = [[] for _ in setups]
    order = list(range(len(setups)))
    while len(times[0]) < MIN_ROUNDS or time.monotonic() < deadline:
        for i in order:
            bench.run([*setups[i], *scene.cube, "--c", str(scene.frames)])
            times[i].append(float((bench.folder / "frame_ns.txt").read_text()))
            bench.remove("frame_ns.txt")
        order.append(order.pop(0))
    return times


def cost(baseline: list[float], timed: list[float]) -> Estimate:
    return estimate([ours / plain - 1 for plain, ours in zip(baseline, timed, strict=True)])


def check_passes(scene: Scene, count: int) -> None:
    if count != scene.frames:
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
    bare, ours, floors, peers = frame_times_ns(bench, scene, [[], layer, FLOOR, PEER])
    check_passes(scene, (bench.folder / "cube.csv").read_text().count("end_pass"))
    added = cost(bare, ours)
    target, met = f"<= {COST_ALLOWED:+.0%}", added.value <= COST_ALLOWED
    yield Row(title, str(added), str(cost(bare, peers)), target=target, met=met)
    yield Row("  two timestamps and no layer", str(cost(bare, floors)))
    yield Row(f"  a frame with neither, in {len(bare)} rounds", f"{median(bare) / 1e6:.2f} ms")


def measure_recorder(bench: Bench, scene: Scene) -> Iterator[Row]:
    """Each thread that a timestamp wakes is then also a switch to record."""
    setups = [bench.recorder("plain.rv"), bench.recorder("cube.rv", "--vulkan")]
    added = cost(*frame_times_ns(bench, scene, setups))
    rows = bench.report("cube.rv")["gpu"]
    check_passes(scene, sum(row["count"] for row in rows if row["name"].startswith("pass")))
    yield Row("vulkan: --vulkan over a plain recorder", str(added))


def measure_on(bench: Bench, display: str) -> Iterator[Row]:
    source = str(ROOT / "bench/programs/frame_clock.c")
    bench.run(["gcc", "-O2", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", "frame_clock.so"])
    drivers = ":".join(map(str, Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")))
    cube = ["env", f"DISPLAY=:{display}", f"VK_ICD_FILENAMES={drivers}"]
    cube += ["LD_PRELOAD=./frame_clock.so", "vkcube", "--present_mode", IMMEDIATE]
    small = [*cube, "--width", "500", "--height", "500"]
    full_hd = [*cube, "--width", "1920", "--height", "1080"]
    title = "vulkan: vkcube's frame time"
    yield from measure_layer(bench, f"{title}, 500x500", Scene(small, 160, 0.6))
    yield from measure_layer(bench, f"{title}, 1920x1080", Scene(full_hd, 35, 0.3))
    yield from measure_recorder(bench, Scene(small, 160, 0.1))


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
