"""For tests of what the recorder reads from a live runtime, for which it can come too late."""

import json
import re

from .retry import Missed
from .sandbox import tool


def with_lines(rv, recording):
    """Gives the recording's events their files and lines."""
    text = rv.run("export", recording.path, "--lines", "--format", "jsonl").stdout
    recording.events = [json.loads(line) for line in text.splitlines()]
    return recording


def assert_unless_late(recording, is_all_there, what):
    """For what must be there, unless the recording itself says that it was missed."""
    __tracebackhide__ = True
    if not is_all_there:
        recording.require_no_loss()
        if late := [note for note in recording.report["notes"] if "the recorder " in note]:
            raise Missed(f"{what}: {late}")
    assert is_all_there, what


def catch_up(rv):
    """Waits until the recorder that was started with `rv.named` has taken in all so far."""
    rv.control("dump", "-o", "so-far.rv")


def objects_waited_on(recording, function):
    """In the slow calls, whether or not their waits were followed to another thread."""
    causes = [cause for call in recording.report["triggers"] for cause in call["causes"]]
    waits = [
        (cause["chain"] or [cause])[0]
        for cause in causes
        if cause["chain"] or cause["kind"] not in ("running", "cpu_contention")
    ]
    return [wait.get("object") for wait in waits if function in wait.get("stack", ())]


def overwrite_constant(path, symbol, content):
    """Changes what a copy of a runtime's file exports, so that it seems to be another build."""
    exports = tool("nm", "--dynamic", "--no-sort", "--defined-only", path)
    address = int(exports.partition(f" {symbol}\n")[0].rpartition("\n")[2].split()[0], 16)
    segments = re.findall(r"LOAD +(\w+) (\w+)", tool("readelf", "--wide", "--segments", path))
    loads = [[int(number, 16) for number in load] for load in segments]
    offset, start = max(load for load in loads if load[1] <= address)
    with path.open("r+b") as file:
        file.seek(address - start + offset)
        file.write(content)
