"""For the tests of --calls."""

import platform
import subprocess
from collections import Counter

import pytest

needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="no x86-64 CPU")

TAIL_CALLS = "-foptimize-sibling-calls"


def calls(recording):
    """The call slices in order, each with `path`: the names of its callers, and then its own."""
    stacks = {}
    found = [event for event in recording.of_type("slice") if event["kind"] == "call"]
    for call in found:
        stack = stacks.setdefault(call["tid"], [])
        stack[call["depth"] :] = [call["name"]]
        call["path"] = tuple(stack)
    return found


def paths(recording, name):
    """How often the function was called by each chain of callers, from main() if that is in it."""
    found = [c["path"] for c in calls(recording) if c["name"] == name and not c.get("open_start")]
    return Counter(" ".join(path[path.index("main") if "main" in path else 0 :]) for path in found)


def counts(recording):
    return Counter(call["name"] for call in calls(recording) if not call.get("open_start"))


def account(recording, name):
    (found,) = [m for m in recording.report["traced_modules"] if name in m["path"].split("/")[-1]]
    return found


def trace_unchanged(rv, options, *command, **how):
    """Records a command, which must print and end just as it does alone."""
    __tracebackhide__ = True
    alone = rv.spawn(*command, stdin=subprocess.DEVNULL, **how).wait()
    recording = rv.record(*options, "--", *command, **how)
    assert recording.recorder.stdout == alone.stdout != ""
    return recording
