"""For tests of what the recorder reads from a live runtime, for which it can come too late."""

import contextlib
import json
import signal

from .retry import Missed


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


@contextlib.contextmanager
def held_up(recorder):
    recorder.signal(signal.SIGSTOP)
    try:
        yield
    finally:
        recorder.signal(signal.SIGCONT)


def catch_up(rv):
    """Waits until the recorder that was started with `rv.named` has taken in all that has happened."""
    rv.control("dump", "-o", "so-far.rv")


def objects_waited_on(recording, function):
    """In the slow calls, whether or not their waits were followed to another thread."""
    causes = [cause for call in recording.report["triggers"] for cause in call["causes"]]
    waits = [(cause["chain"] or [cause])[0] for cause in causes if cause["chain"] or cause["kind"] not in ("running", "cpu_contention")]
    return [wait.get("object") for wait in waits if function in wait.get("stack", ())]
