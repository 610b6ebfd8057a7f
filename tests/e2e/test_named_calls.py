"""--on-slow for a function that only its runtime names, against the workload's own clock."""

import shutil
import time

import pytest

from harness import MS, as_each_user, as_nobody, as_root, caught, retried_from, tool
from harness.stage import TESTS
from harness.stopping import stopped


def record(rv, seconds, name, *options, python=("/usr/bin/python3",)):
    """Its loop of short calls lasts twice the limit, and so does each of its two long calls."""
    script = rv.copy(TESTS / "programs" / "slow_calls.py")
    trigger = "--on-slow", f"{name}={round(seconds * 500)}ms", "--after", "1m"
    recording = rv.record(*trigger, *options, "--", *python, script, seconds)
    rv.assume(len(recording.recorder.told["slow"]) == 2, "no short call is held up")
    return recording, recording.recorder.told["slow"]


def check(recording, calls, name="Server.handle", at_least=None):
    """Each trigger lies within one of the calls. A late recorder may miss one, or split it."""
    found = []
    for trigger in recording.report["triggers"]:
        slack = 5 * trigger["args"]["resolution_ns"]
        around = [
            (start, end)
            for start, end in calls
            if start - slack < trigger["start_ns"] and trigger["end_ns"] < end + slack
        ]
        assert around and trigger["stack"][-1] == name and "calls" not in trigger["args"], trigger
        found += around
    caught(set(found), "each slow call", at_least=at_least or len(calls))


@as_each_user
@retried_from(0.15)
def test_long_calls_fire_and_a_loop_of_short_ones_does_not(rv, seconds):
    recording, slow = record(rv, seconds, "slow_calls.py:handle")
    check(recording, slow)
    assert "Timed from samples, to about 1 ms" in recording.text
    assert recording.recorder.stderr.count("samples, 1 ms apart") == 1


@pytest.mark.parametrize(
    ("version", "flags", "name"), [("3.9", (), "handle"), ("3.14", ("-Xperf",), "Server.handle")]
)
@retried_from(0.15)
def test_where_each_python_call_has_a_native_frame(rv, seconds, version, flags, name):
    """Without eBPF, which --per-thread leaves out, that frame is all that a sample shows."""
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba")
    folder = tool(TESTS / "tools" / "conda-env", "python", version).strip()
    python = f"{folder}/bin/python3", *flags
    recording, slow = record(rv, seconds, name, "--per-thread", python=python)
    check(recording, slow, name)


@retried_from(0.15)
def test_an_inlined_call_fires_only_if_it_is_one(rv, seconds):
    if not shutil.which("node"):
        pytest.skip("needs node")
    script = rv.copy(TESTS / "programs" / "languages" / "inlined.js")
    trigger = "--on-slow", f"step={round(seconds * 400)}ms", "--after", "1m"
    recording = rv.record(*trigger, "--", "node", script, seconds * 1000)
    start, end = recording.recorder.told["slow"]
    for call in recording.report["triggers"]:
        # A short call can be held up for want of a CPU.
        assert "calls" not in call["args"]
        assert call["start_ns"] > start - 5 * MS or call["running_ns"] < 10 * MS
    caught([c for c in recording.report["triggers"] if start < c["end_ns"] < end + 5 * MS], "it")


@as_nobody
@pytest.mark.parametrize("sampler", ["timer", "proc"])
@retried_from(0.15)
def test_without_breakpoints_only_what_is_sure_fires(rv, seconds, sampler):
    recording, (_, sleeping) = record(rv, seconds, "Server.handle", "--sampler", sampler)
    check(recording, [sleeping])
    assert recording.report["triggers"][0]["blocked_ns"] > seconds * 500 * MS


def start_steps(rv, seconds, *options, steps):
    script = rv.copy(TESTS / "programs" / "slow_calls.py")
    trigger = "--on-slow", f"Server.handle={round(seconds * 500)}ms", "--after", "1m"
    command = "/usr/bin/python3", script, seconds, *steps.split()
    return rv.start_recording(*trigger, *options, *rv.named, "--", *command)


@as_nobody
@pytest.mark.parametrize("sampler", ["timer", "proc"])
def test_short_waits_that_a_late_poll_finds_lengthen_no_call(rv, sampler):
    """A long call ends, many short ones sleep, and another long one begins, between two polls."""
    recorder = start_steps(rv, 0.08, "--sampler", sampler, steps="cued naps cued")
    rv.await_status(lambda status: status["triggers"])
    with stopped(recorder):
        recorder.send().wait_for("step 2")
    rv.await_status(lambda status: status["triggers"] > 1)
    recording = recorder.send().finish()
    check(recording, recorder.told["slow"], at_least=2)
    first, second = recording.report["triggers"]
    assert first["open_end"] and second["open_start"]


@as_root
@retried_from(0.15)
def test_short_calls_before_a_late_watch_are_not_part_of_the_long_one(rv, seconds):
    recorder = start_steps(rv, seconds, steps="cue spins compute").wait_for("step 0")
    with stopped(recorder):
        recorder.send().wait_for("step 2")
        time.sleep(seconds / 6)
    check(recorder.finish(), recorder.told["slow"], at_least=1)


@as_nobody
@retried_from(0.1)
def test_two_calls_of_generated_code_in_a_row_stay_two(rv, seconds):
    name = "second.cold fn@a.js:1"
    trigger = "--on-slow", f"{name}={round(seconds * 300)}ms", "--after", "1m"
    recording = rv.record(*trigger, "--", rv.program("jit"), seconds, "dump")
    check(recording, [recording.recorder.told[phase] for phase in ("second", "third")], name)
