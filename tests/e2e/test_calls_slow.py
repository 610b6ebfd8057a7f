"""--on-slow under --calls."""

import signal

import pytest

from harness import MS, as_each_user
from harness.calls import TAIL_CALLS, calls, needs_x86

pytestmark = needs_x86

SMALL_RINGS = ("--calls", "--memory", "1M")


def timed(rv, *flags):
    return rv.program("timed", TAIL_CALLS, *flags)


def slow_call(recording):
    """The trigger of the call that the program timed itself, which that must match."""
    told = recording.recorder.told
    found = [
        t for t in recording.report["triggers"] if told["start"] <= t["start_ns"] < told["end"]
    ]
    assert len(found) == 1, recording.report["triggers"]
    assert found[0]["end_ns"] <= told["end"]
    return found[0] | {"dur_ns": found[0]["end_ns"] - found[0]["start_ns"]}


@as_each_user
@pytest.mark.parametrize("function", ["serve", "hand_on"])
def test_one_slow_call_among_many_is_timed_exactly(rv, function):
    recording = rv.record(*SMALL_RINGS, "--on-slow", f"{function}=200ms", "--", timed(rv), "slow")
    assert slow_call(recording)["dur_ns"] >= 250 * MS
    assert "backed off" not in recording.recorder.stderr
    assert "cannot time" not in recording.recorder.stderr


def test_an_instrumented_program(rv):
    program = timed(rv, "-finstrument-functions")
    recording = rv.record(*SMALL_RINGS, "--on-slow", "hand_on=200ms", "--", program, "slow")
    assert slow_call(recording)["dur_ns"] >= 250 * MS


def test_a_limit_far_below_the_time_between_samples(rv):
    recording = rv.record("--calls=leaf", "--on-slow", "blink=50us", "--", timed(rv), "blink")
    assert slow_call(recording)["dur_ns"] >= 100_000


def test_the_call_is_not_overwritten_while_the_recorder_is_late(rv):
    recorder = rv.start_recording(*SMALL_RINGS, "--on-slow", "serve=200ms", "--", timed(rv), "late")
    recorder.wait_for("ready").signal(signal.SIGSTOP).send()
    recorder.wait_for('"end"')
    recording = recorder.signal(signal.SIGCONT).send().finish()
    trigger = slow_call(recording)
    (culprit,) = [call for call in calls(recording) if call["name"] == "culprit"]
    assert culprit["path"] == ("main", "serve", "culprit")
    assert not culprit.get("open_start")
    assert trigger["start_ns"] <= culprit["time"]
    assert any(call["time"] < trigger["start_ns"] for call in calls(recording)[10:])
    assert any("keep a slow call" in row["reason"] for row in recording.report["loss"])


def test_a_call_that_never_ends(rv):
    options = [*rv.named, *SMALL_RINGS, "--on-slow", "serve=200ms"]
    recorder = rv.start_recording(*options, "--", timed(rv), "hang")
    rv.await_status(lambda status: status["triggers"])
    recording = recorder.signal(signal.SIGTERM).finish(None)
    trigger = recording.report["triggers"][-1]
    assert trigger["end_ns"] - trigger["start_ns"] >= 200 * MS
    assert calls(recording)[-1]["path"] == ("main", "serve")
    assert calls(recording)[-1]["open_end"]


def test_a_call_that_a_longjmp_has_left_is_over(rv):
    recording = rv.record(*SMALL_RINGS, "--on-slow", "serve=200ms", "--", timed(rv), "longjmp")
    assert "no trigger fired" in recording.recorder.stderr


def test_a_jump_into_untraced_code_is_left_to_the_sampler(rv):
    options = [*SMALL_RINGS, "--on-slow", "sleep_by_jump=100ms"]
    recording = rv.record(*options, "--", timed(rv), "library")
    assert "the tracer cannot time sleep_by_jump" in recording.text
    trigger = recording.report["triggers"][0]
    assert trigger["end_ns"] - trigger["start_ns"] >= 100 * MS
