"""--on-slow for a function that only its runtime names, against the workload's own clock."""

import pytest

from harness import MS, as_each_user, as_nobody, caught, retried_from
from harness.stage import TESTS


def record(rv, seconds, name, *options):
    """Its loop of short calls lasts twice the limit, and so does each of its two long calls."""
    script = rv.copy(TESTS / "programs" / "slow_calls.py")
    trigger = "--on-slow", f"{name}={round(seconds * 500)}ms", "--after", "1m"
    recording = rv.record(*trigger, *options, "--", "/usr/bin/python3", script, seconds)
    rv.assume(len(recording.recorder.told["slow"]) == 2, "no short call is held up")
    return recording, recording.recorder.told["slow"]


def check(trigger, call):
    start, end = call
    slack = 5 * trigger["args"]["resolution_ns"]
    assert start - slack < trigger["start_ns"] < trigger["end_ns"] < end + slack
    assert trigger["stack"][-1] == "Server.handle" and "calls" not in trigger["args"]


@as_each_user
@retried_from(0.15)
def test_long_calls_fire_and_a_loop_of_short_ones_does_not(rv, seconds):
    recording, slow = record(rv, seconds, "slow_calls.py:handle")
    for trigger, call in zip(recording.report["triggers"], slow, strict=True):
        check(trigger, call)
    assert "Timed from samples, to about 1 ms" in recording.text
    assert recording.recorder.stderr.count("samples, 1 ms apart") == 1


@as_nobody
@pytest.mark.parametrize("sampler", ["timer", "proc"])
@retried_from(0.15)
def test_without_breakpoints_only_what_is_sure_fires(rv, seconds, sampler):
    recording, (_, sleeping) = record(rv, seconds, "Server.handle", "--sampler", sampler)
    (trigger,) = recording.report["triggers"]
    check(trigger, sleeping)
    assert trigger["blocked_ns"] > seconds * 500 * MS


@as_nobody
@retried_from(0.15)
def test_two_calls_of_generated_code_in_a_row_stay_two(rv, seconds):
    name = "second.cold fn@a.js:1"
    trigger = "--on-slow", f"{name}={round(seconds * 300)}ms", "--after", "1m"
    recording = rv.record(*trigger, "--", rv.program("jit"), seconds, "dump")
    calls = [recording.recorder.told[phase] for phase in ("second", "third")]
    # A name is known only once the JIT's file has been read, in the background.
    triggers = caught(recording.report["triggers"], "both calls", at_least=2)
    for trigger, (start, end) in zip(triggers, calls, strict=True):
        assert start - 5 * MS < trigger["start_ns"] < trigger["end_ns"] < end + 5 * MS
        assert trigger["stack"][-1] == name
