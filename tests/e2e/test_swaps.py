"""--on-frame for OpenGL and Vulkan programs that have none of our code in them."""

import signal
import time

import pytest

from harness import MS, as_nobody, wait_until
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
    assert frames["longest_ns"] >= trigger["end_ns"] - trigger["start_ns"] >= 300 * MS
