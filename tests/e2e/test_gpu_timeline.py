"""What <rearview/gpu_trace.h> sends to a recorder."""

import time

import pytest

from harness import MS, as_each_user, gpu, perfetto, wait_until
from harness.gpu import script

SETUP = "context 0 0 0 render; trace 0 0"
LOST = 2**64 - 1


class Driver:
    """In its scripts, @N is N microseconds after the last call to `run`."""

    def __init__(self, process):
        self.process, self.start_ns, self._runs = process, 0, 0

    def run(self, *lines):
        """Returns whether tracepoints are on afterwards."""
        self.start_ns = time.monotonic_ns()
        words = script(*lines).decode().replace("\n", " \n ").split(" ")
        timed = [str(self.start_ns + 1000 * int(w[1:])) if w[:1] == "@" else w for w in words]
        self._runs += 1
        done = f"run {self._runs} is done"
        time.sleep(0.002)  # So that those times are past.
        text = " ".join(timed).replace(" \n ", "\n")
        self.process.send(text.encode() + script(f"finish; say {done}")).wait_for(f"{done}, o")
        return f"{done}, on" in self.process.wait_for(f"{done}, o").stderr

    def timeline(self, recording):
        """Each GPU slice as its track, its name indented by its depth, its start and its end."""
        return sorted(
            (
                (event["time"] - self.start_ns) // 1000,
                (event["time"] + event["dur"] - self.start_ns) // 1000,
                event["track"].removeprefix("GPU").lstrip(" :/"),
                " " * event["depth"] + event["name"],
            )
            for event in gpu_slices(recording)
        )


def gpu_slices(recording):
    return [event for event in recording.of_type("slice") if event["kind"] == "gpu"]


@pytest.fixture
def driver(rv, stage):
    driver = Driver(rv.spawn(gpu.scripted_driver(stage, is_sanitized=False)))
    assert not driver.run(SETUP)
    return driver


def attach(rv, driver, *flags, **options):
    recorder = rv.start_recording("-p", driver.process.pid, *flags, **options)
    wait_until(lambda: driver.run(), "tracepoints to come on")
    return recorder


def test_ranges_nest_across_traces_and_flushes(rv, driver):
    recorder = attach(rv, driver)
    driver.run(
        "end_label @1; begin_label @10 shadows; start_draw @20; dma_on @25; end_draw @30 3 1",
        "flush; trace 1 0; start_draw @40; surface @45 640 RGB; dma_off @47; end_label @50",
        "flush; process; trace 0; end_draw @60 4 1; flush",
        "context 1 0 0 render; trace 2 1; start_draw @15; end_draw @14; flush; finish; trace 0",
    )
    assert driver.timeline(recorder.stop()) == [
        (10, 50, "render", "shadows"),
        (15, 15, "render #2", "draw"),
        (20, 30, "render", " draw"),
        (25, 47, "render: copies", "dma"),
        (40, 50, "render", " draw"),
        (45, 45, "render", "  surface"),
        (50, 60, "render", "draw"),
        (60, 60, "render", " end_draw"),
    ]


def test_what_has_no_time_is_loss(rv, driver):
    recorder = attach(rv, driver)
    driver.run(
        f"begin_label {LOST} hidden; start_draw @10; end_draw @20; end_label @30",
        f"start_draw @40; end_draw {LOST}; start_draw @50; end_draw 0; flush",
        "buffers_fail 1; start_draw @60; flush; lose 5 passes of a kind",
    )
    recording = recorder.stop()
    assert driver.timeline(recording) == [(10, 20, "render", "draw"), (50, 50, "render", "draw")]
    assert {e["reason"]: e["count"] for e in recording.of_type("loss")}.items() >= {
        "GPU timestamps that could not be read": 2,
        "GPU events for which there was no room": 1,
        "passes of a kind": 5,
    }.items()


def test_work_that_is_too_late_for_a_stream_is_not_taken_for_whole(rv, driver):
    recorder = attach(rv, driver, "--stream")
    began_ns = time.monotonic_ns()
    time.sleep(6.5)
    driver.run(f"start_draw {began_ns}; end_draw @1; flush")
    recording = recorder.stop()
    (draw,) = gpu_slices(recording)
    assert draw["open_start"]
    assert "came too late" in recording.report["warnings"][0]


@as_each_user
def test_recorders_come_and_go(rv, driver):
    for name in "first", "second":
        driver.run("begin_label @1 unseen; flush")
        recorder = attach(rv, driver, output=f"{name}.rv")
        driver.run("end_label @1; flush", f"begin_label @10 {name}; end_label @20; flush")
        assert driver.timeline(recorder.stop()) == [(10, 20, "render", name)]
        wait_until(lambda: not driver.run(), "tracepoints to go off")
    driver.process.send(script("exit")).wait()


def test_a_trace_that_has_begun_stays_on_until_its_flush(rv, driver):
    recorder = attach(rv, driver)
    driver.run("start_draw @1")
    recorder.stop()
    wait_until(lambda: not driver.run("trace 1 0"), "tracepoints to go off")
    assert driver.run("trace 0")
    assert not driver.run("flush")


def test_a_drifting_clock_that_wraps(rv, driver):
    recorder = attach(rv, driver)
    start_ns, hertz, bits = time.monotonic_ns(), 19_200_000, 16

    def ticks(ms):
        return round(12345 + ms * hertz / 1000 * 1.01) % 2**bits

    time.sleep(0.05)
    driver.run(
        f"clock {hertz} {bits}",
        *(f"pair {ticks(ms)} {start_ns + ms * MS}" for ms in range(0, 51, 10)),
        *(
            f"start_draw {ticks(ms)}; end_draw {ticks(ms + 1)}; flush {start_ns + ms * MS}"
            for ms in range(0, 50, 2)
        ),
    )
    slices = gpu_slices(recorder.stop())
    starts = [event["time"] - start_ns for event in slices]
    assert starts == pytest.approx([ms * MS for ms in range(0, 50, 2)], abs=200)
    assert [event["dur"] for event in slices] == pytest.approx([MS] * 25, abs=200)


def test_payloads_and_the_arrow_reach_perfetto(rv, driver):
    recorder = attach(rv, driver)
    driver.run("submit")
    driver.run("start_draw @10; types @15; end_draw @20 3 2; flush")
    trace = rv.folder / "out.pftrace"
    trace.write_bytes(recorder.stop().export("perfetto"))
    found = perfetto.query(
        trace,
        args=(
            "slice.name || '.' || substr(key, 7), coalesce(int_value, real_value, string_value)",
            "from slice join args using (arg_set_id) where key glob 'debug.*'",
        ),
        flows=(
            "a.name, b.name",
            "from flow, slice a, slice b where a.id = slice_out and b.id = slice_in",
        ),
    )
    assert (
        dict(found["args"]).items()
        >= {
            "draw.count": 3,
            "draw.inst": 2,
            "types.small": -5,
            "types.scale": 0.5,
            "types.address": "0xabc",
            "types.part": "part",
        }.items()
    )
    assert found["flows"] == [["submit", "draw"]]


def test_the_example_drivers_work_follows_its_submits(rv, stage):
    folder = gpu.generate(stage, gpu.ROOT / "examples/gpu_driver/tracepoints.py", "example")
    flags = f"-I{folder}", folder / "toy_tracepoints.c", *gpu.with_library(stage)
    example = stage.compile(gpu.ROOT / "examples/gpu_driver/driver.c", flags, "gpu_driver")
    recording = rv.record("--", example, 10)
    passes = [event for event in gpu_slices(recording) if event["depth"] == 0]
    assert [event["name"] for event in passes] == ["shadows", "scene"] * 10
    submits = [event for event in recording.of_type("slice") if event["name"] == "submit"]
    for submit, work in zip(submits, passes[::2], strict=True):
        assert work["time"] > submit["time"] - 20_000
        assert work["dur"] > MS
