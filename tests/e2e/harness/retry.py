"""Tests that depend on catching samples start short, and run longer only after a miss."""

import functools
import inspect

import pytest

DURATIONS = (0.01, 0.1, 0.3, 1, 2)


class Missed(AssertionError):
    """The recording holds too little to judge. Nothing in it is known to be wrong."""


class Unsupported(pytest.skip.Exception):
    """This machine does not let this user open the event. The test is skipped."""


def caught(found, what):
    """Returns `found`, or misses if it is empty or false."""
    __tracebackhide__ = True
    if not found:
        raise Missed(f"did not catch {what}")
    return found


def retried(test):
    """Calls a test with `seconds` set to each of DURATIONS until it no longer misses.

    Only Missed is retried: a failed assertion or a crash fails the test at once. Each attempt
    starts with the test's sandbox emptied, so the log shown on failure is the last attempt's.
    """

    @functools.wraps(test)
    def attempts(rv, **fixtures):
        for seconds in DURATIONS:
            rv.reset()
            try:
                return test(rv=rv, seconds=seconds, **fixtures)
            except Missed:
                if seconds == DURATIONS[-1]:
                    raise
            except Unsupported as refusal:
                if seconds == DURATIONS[0]:
                    raise
                raise AssertionError(f"the event opened before, but now: {refusal}") from None

    # pytest would look for a fixture named `seconds`.
    signature = inspect.signature(test)
    attempts.__signature__ = signature.replace(
        parameters=[p for p in signature.parameters.values() if p.name != "seconds"]
    )
    return attempts
