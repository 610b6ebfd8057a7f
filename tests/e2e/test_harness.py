"""The harness retries a miss, and never a wrong value."""

import pytest

from harness import caught, retried_from
from harness.retry import Missed


def test_a_miss_is_retried_for_longer_and_a_failure_is_not(rv):
    attempts = []

    @retried_from(0.2)
    def scenario(rv, seconds):
        attempts.append(seconds)
        caught(attempts, "attempts", at_least=3)
        raise AssertionError("a wrong value")

    with pytest.raises(AssertionError, match="a wrong value"):
        scenario(rv)
    assert attempts == [0.2, 0.3, 1]


def test_a_test_that_always_misses_fails(rv):
    with pytest.raises(Missed):
        retried_from(1)(lambda rv, seconds: rv.assume(False, "a quiet machine"))(rv)


@pytest.mark.parametrize("verdict", [True, False, 3, "text", None])
def test_a_verdict_cannot_be_caught(verdict):
    with pytest.raises(TypeError):
        caught(verdict, "a value that is right")


def test_nothing_can_be_assumed_once_a_recording_has_been_read(rv):
    recording = rv.record("--", "true")
    rv.assume(True, "a quiet machine")
    with pytest.raises(RuntimeError):
        rv.assume(recording.report["exit_status"] == 0, "a value that is right")
