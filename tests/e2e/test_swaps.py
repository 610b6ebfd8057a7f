"""--on-frame for OpenGL and Vulkan programs that have none of our code in them."""

import json
import re
import signal
import time

import pytest

from harness import MS, as_nobody, as_root, caught, retried, retried_from, wait_until
from harness.vulkan import Gpu, need

CLOCK_ERROR = 10_000


@pytest.fixture
def gpu(rv):
    with Gpu(rv) as gpu:
        gpu.env |= {"LIBGL_ALWAYS_SOFTWARE": "1", "MESA_SHADER_CACHE_DISABLE": "true"}
        yield gpu


def swapper(rv, api, way):
    return rv.program("swapper", "-lEGL", "-lGL", "-lX11"), api, way


def await_frames(rv, draw=lambda: None):
    """A driver's own function is armed a moment after the recording starts."""

    def has_frames():
        draw()
        rv.control("dump", "-o", "so-far.rv")
        return rv.open("so-far.rv").slices("frame")

    wait_until(has_frames, "a frame")


@as_nobody
@pytest.mark.parametrize(
    ("api", "way"),
    [
        ("glx", "dlsym"),
        ("glx", "glXSwapBuffers"),
        ("egl", "eglSwapBuffers"),
        ("egl", "eglSwapBuffersWithDamageKHR"),
        ("egl", "eglSwapBuffersWithDamageEXT"),
    ],
)
def test_a_slow_frame_is_timed_however_the_function_was_found(rv, gpu, api, way):
    if api == "glx":
        gpu.open_display()
    program = rv.spawn(*swapper(rv, api, way), env=gpu.env).wait_for("ready")
    recorder = rv.start_recording("-p", program.pid, "--on-frame", "1h", *rv.named, env=gpu.env)
    await_frames(rv, program.send)
    program.send(b"s").end_input().wait()
    recording = recorder.finish(None)
    before, start, end, after = program.told["times"]
    *_, slow = (frame for frame in recording.slices("frame") if frame["time"] <= start)
    assert before - CLOCK_ERROR <= slow["time"]
    assert end - CLOCK_ERROR <= slow["time"] + slow["dur"] <= after + CLOCK_ERROR
    # Of the last round's ten swaps, three follow the one that ends the slow frame.
    assert len([frame for frame in recording.slices("frame") if frame["time"] > start]) == 3


@as_nobody
@pytest.mark.parametrize(
    ("command", "series"),
    [("glxgears -geometry 32x32", "swap"), ("vkcube --width 32 --height 32", "present")],
)
def test_a_running_program_s_stall_triggers(rv, gpu, command, series):
    need(command.split()[0])
    gpu.open_display()
    program = rv.spawn(*command.split(), env=gpu.env)
    options = "-F", "50", "--on-frame", "300ms", "--keep-slowest", "1", *rv.named
    recorder = rv.start_recording("-p", program.pid, *options, env=gpu.env)
    await_frames(rv)
    program.signal(signal.SIGSTOP)
    time.sleep(0.35)
    program.signal(signal.SIGCONT)
    recorder.wait_for("a frame ran past 300 ms").signal(signal.SIGINT).wait()
    (name,) = [name for name in rv.files() if name.startswith("out")]
    recording = rv.open(name)
    trigger = recording.report["triggers"][-1]
    (frames,) = recording.report["frames"]
    whole = [frame for frame in recording.slices("frame") if not frame.get("open_end")]
    assert (frames["name"], frames["count"]) == (series, len(whole))
    assert trigger["end_ns"] - trigger["start_ns"] >= 300 * MS
    if "open_start" not in trigger:  # A quick machine makes the breakpoint back off.
        assert frames["longest_ns"] >= trigger["end_ns"] - trigger["start_ns"]


@as_nobody
@pytest.mark.parametrize(("wait", "is_pause"), [(b"e", True), (b"p", False)])
def test_only_a_wait_in_the_event_loop_is_a_pause(rv, gpu, wait, is_pause):
    program = swapper(rv, "egl", "dlsym")
    recorder = rv.start_recording("--on-frame", "1h", *rv.named, "--", *program, env=gpu.env)
    recorder.wait_for("ready")
    await_frames(rv, recorder.send)
    recording = recorder.send(wait).end_input().finish()
    _, start, end, _ = recorder.told["times"]
    middle = (start + end) // 2
    frames = recording.slices("frame")
    assert any(0 < middle - frame["time"] < frame["dur"] for frame in frames) != is_pause
    assert len([frame for frame in frames if frame["time"] > middle]) == 3 + is_pause
    assert f"it saw {recording.report['frames'][0]['count']} frames" in recorder.stderr
    count, rate = re.search(r"Frame times\n +(\d+) +(\S+)", recording.text).groups()
    assert float(rate) < int(count) / 0.29


@as_nobody
@retried
def test_a_render_thread_is_idle_only_while_it_waits_for_the_event_loop(rv, gpu, seconds):
    program = rv.spawn(*swapper(rv, "egl", "dlsym"), env=gpu.env).wait_for("ready")
    recorder = rv.start_recording("-p", program.pid, "--on-frame", "1h", env=gpu.env)
    program.send(b"h").wait()
    recording = recorder.finish()
    blocks = recording.of_type("blocked")
    during = [b for b in blocks if 0 < program.told["idle"] - b["time"] < b["dur"]]
    read = [b for b in during if {"handoff", "render"} & {*b.get("stack", [])}]
    caught(read, "the stacks of both waits", at_least=2)
    frames = recording.slices("frame")
    for wait, is_frame in ("idle", False), ("loading", True):
        assert any(0 < program.told[wait] - f["time"] < f["dur"] for f in frames) == is_frame


def test_a_toolkit_s_idle_time_fires_nothing(rv, gpu):
    gpu.open_display()
    program = rv.program("on_demand", "-lglut")
    recording = rv.record("--on-frame", "300ms", "--", program, env=gpu.env)
    (trigger,) = recording.report["triggers"]
    assert 0 <= recording.recorder.told["slow_ns"] - trigger["start_ns"] < 250 * MS


@as_root
def test_root_takes_no_driver_from_a_home_folder(rv, gpu):
    source = "#include <stdlib.h>\n__attribute__((constructor)) void f(void) { exit(9); }"
    (rv.folder / "driver.c").write_text(source)
    rv.spawn("cc", "-shared", "-fPIC", "driver.c", "-o", "driver.so").wait()
    folder = rv.folder / ".local/share/vulkan/icd.d"
    folder.mkdir(parents=True)
    driver = {"library_path": str(rv.folder / "driver.so"), "api_version": "1.3.0"}
    (folder / "own.json").write_text(json.dumps({"file_format_version": "1.0.0", "ICD": driver}))
    query = rv.rearview.parent / "runtime/frames/rearview-find-swaps"
    assert "lvp" in rv.spawn(query, "vulkan", env={"HOME": rv.folder}).wait().stdout


@as_nobody
@retried_from(0.3)
def test_the_cost_of_the_breakpoint_is_not_the_swap_function_s(rv, gpu, seconds):
    need("glxgears")
    gpu.open_display()
    program = rv.spawn("glxgears", "-geometry", "32x32", env=gpu.env)
    options = "-F", 10000, "--on-frame", "1h", *rv.named
    recorder = rv.start_recording("-p", program.pid, *options, env=gpu.env)
    await_frames(rv)
    time.sleep(seconds)
    recording = recorder.stop()
    trapped = recording.samples_in("[breakpoint]", at_least=20)
    assert all(sample["stack"][-2] == "glXSwapBuffers" for sample in trapped)
    own = [sample for sample in recording.samples if sample["stack"][-1:] == ["glXSwapBuffers"]]
    assert len(own) < len(trapped) / 4
