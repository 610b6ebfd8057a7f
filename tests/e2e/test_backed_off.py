"""Slow spans and frames are caught while their breakpoints are backed off, and no others."""

import json

from harness import as_each_user, as_nobody, caught, retried_from

SPAN = "usdt:flood:start..done"


def limit(seconds):
    return f"{round(seconds * 500)}ms"


def slow_ones_caught(recording, workload=None):
    """Each trigger must lie within something that the workload found slow."""
    lines = (workload or recording.recorder).stdout.splitlines()
    slow = [json.loads(line) for line in lines if line.startswith("[")]
    planted = []
    for trigger in recording.of_type("trigger"):
        around = [
            flag for start, end, flag in slow if start <= trigger["start"] < trigger["end"] <= end
        ]
        assert around, trigger
        planted += [trigger] * any(around)
    return planted


def check_both_are_lower_bounds(recording, workload=None):
    planted = slow_ones_caught(recording, workload)
    caught([t for t in planted if t.get("open_start")], "both, once backed off", at_least=2)
    assert "backed off" in recording.recorder.stderr and "at least" in recording.text


@as_each_user
@retried_from(0.04)
def test_a_slow_span_among_a_flood(rv, seconds):
    options = "--on-slow", f"{SPAN}={limit(seconds)}", "--after", "1m"
    check_both_are_lower_bounds(rv.record(*options, "--", rv.program("span_flood"), seconds))


@retried_from(0.04)
def test_an_end_that_can_come_alone_proves_no_span(rv, seconds):
    options = "--on-slow", f"{SPAN}={limit(seconds)}", "--after", "1m"
    recording = rv.record(*options, "--", rv.program("span_flood"), seconds, "lone")
    slow_ones_caught(recording)
    caught([note for note in recording.report["notes"] if "backed off" in note], "a back-off")


@as_nobody
@retried_from(0.04)
def test_a_slow_frame_among_a_flood(rv, seconds):
    """With GLX and EGL both loaded, the swap functions take all four debug registers."""
    program = rv.program("swapper", "-lEGL", "-lGL", "-lX11"), "egl", "dlsym", seconds
    env = {"LIBGL_ALWAYS_SOFTWARE": "1", "MESA_SHADER_CACHE_DISABLE": "true"}
    target = rv.spawn(*program, env=env).wait_for("ready")
    options = "--on-frame", limit(seconds), "--after", "1m"
    recorder = rv.start_recording("-p", target.pid, *options, env=env)
    target.send(b"f").end_input().wait()
    check_both_are_lower_bounds(recorder.finish(), target)
