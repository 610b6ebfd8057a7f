"""--on-slow under --calls."""

import signal

import pytest

from harness import MS, as_each_user, retried
from harness.calls import TAIL_CALLS, calls, needs_x86

pytestmark = needs_x86

SMALL_RINGS = ("--calls", "--memory", "1M")
CLOCK_ERROR = 10_000


def timed(rv, *flags):
    return rv.program("timed", TAIL_CALLS, *flags)


def assume_short_calls(rv, recording):
    rv.assume(recording.recorder.told["runner_up"] < 200 * MS, "no short call is held up")


def slow_call(rv, recording):
    """The one trigger, which must match the call that the program timed itself."""
    assume_short_calls(rv, recording)
    told = recording.recorder.told
    (trigger,) = recording.report["triggers"]
    assert told["start"] - CLOCK_ERROR <= trigger["start_ns"]
    assert trigger["end_ns"] <= told["end"] + CLOCK_ERROR
    return trigger | {"dur_ns": trigger["end_ns"] - trigger["start_ns"] + CLOCK_ERROR}


@as_each_user
@pytest.mark.parametrize("function", ["serve", "hand_on"])
@retried
def test_one_slow_call_among_many_is_timed_exactly(rv, seconds, function):
    recording = rv.record(*SMALL_RINGS, "--on-slow", f"{function}=200ms", "--", timed(rv), "slow")
    assert slow_call(rv, recording)["dur_ns"] >= 250 * MS
    assert "backed off" not in recording.recorder.stderr
    assert "cannot time" not in recording.recorder.stderr


@retried
def test_an_instrumented_program(rv, seconds):
    program = timed(rv, "-finstrument-functions")
    recording = rv.record(*SMALL_RINGS, "--on-slow", "hand_on=200ms", "--", program, "slow")
    assert slow_call(rv, recording)["dur_ns"] >= 250 * MS


@retried
def test_a_limit_far_below_the_time_between_samples(rv, seconds):
    recording = rv.record("--calls=leaf", "--on-slow", "blink=50us", "--", timed(rv), "blink")
    assert slow_call(rv, recording)["dur_ns"] >= 100_000


@retried
def test_the_call_is_not_overwritten_while_the_recorder_is_late(rv, seconds):
    recorder = rv.start_recording(*SMALL_RINGS, "--on-slow", "serve=200ms", "--", timed(rv), "late")
    recorder.wait_for("ready").signal(signal.SIGSTOP).send()
    recorder.wait_for('"end"')
    recording = recorder.signal(signal.SIGCONT).send().finish()
    trigger = slow_call(rv, recording)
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


@retried
def test_a_call_that_a_longjmp_has_left_is_over(rv, seconds):
    recording = rv.record(*SMALL_RINGS, "--on-slow", "serve=200ms", "--", timed(rv), "longjmp")
    assume_short_calls(rv, recording)
    assert "no trigger fired" in recording.recorder.stderr


def test_a_jump_into_untraced_code_is_left_to_the_sampler(rv):
    options = [*SMALL_RINGS, "--on-slow", "sleep_by_jump=100ms"]
    recording = rv.record(*options, "--", timed(rv), "library")
    assert "the tracer cannot time sleep_by_jump" in recording.text
    trigger = recording.report["triggers"][0]
    assert trigger["end_ns"] - trigger["start_ns"] >= 100 * MS
