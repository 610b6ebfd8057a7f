"""Tests that depend on catching samples start short, and run longer only after a miss.

There are two ways to miss, and neither can judge a value. `caught` counts what was found, and
`Sandbox.assume` looks at the run before the recording has been read. Every other check is a plain
assertion, which is made once: a wrong value that is retried would pass sooner or later.
"""

import functools
import inspect

import pytest

DURATIONS = (0.01, 0.1, 0.3, 1, 2)


class Missed(AssertionError):
    """The run cannot be judged. Nothing in its recording is known to be wrong."""


class Unsupported(pytest.skip.Exception):
    """This machine does not let this user open the event. The test is skipped."""


def caught(found, what, at_least=1):
    """Returns `found`, a list or set of what sampling may miss. Too few are a miss.

    Choose them by where they were taken, and never by whether they are right.
    """
    __tracebackhide__ = True
    if not isinstance(found, list | set):
        raise TypeError(f"caught() counts a list or a set; assert on this {type(found).__name__}")
    if len(found) < at_least:
        raise Missed(f"caught {len(found)}, and needs {at_least}: {what}")
    return found


def retried_from(shortest):
    """Calls a test with `seconds` set to `shortest`, then to each longer one of DURATIONS, until it
    no longer misses. `shortest` must be long enough for every assertion to hold on a busy machine.

    Only Missed is retried: a failed assertion or a crash fails the test at once. Each attempt
    starts with the test's sandbox emptied, so the log shown on failure is the last attempt's.
    """
    durations = [shortest, *(seconds for seconds in DURATIONS if seconds > shortest)]

    def decorate(test):
        @functools.wraps(test)
        def attempts(rv, **fixtures):
            for seconds in durations:
                rv.reset()
                try:
                    return test(rv=rv, seconds=seconds, **fixtures)
                except Missed:
                    if seconds == durations[-1]:
                        raise
                except Unsupported as refusal:
                    if seconds == shortest:
                        raise
                    raise AssertionError(f"the event opened before, but now: {refusal}") from None

        # pytest would look for a fixture named `seconds`.
        signature = inspect.signature(test)
        attempts.__signature__ = signature.replace(
            parameters=[p for p in signature.parameters.values() if p.name != "seconds"]
        )
        return attempts

    return decorate


retried = retried_from(DURATIONS[0])
