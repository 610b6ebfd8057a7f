"""What the end-to-end tests are written with.

A test takes the `rv` fixture, a Sandbox: a folder of its own and a user to run things as.

    @as_each_user
    @retried
    def test_something(rv, seconds):
        recording = rv.record("--", rv.program("chain"), seconds)
        for sample in recording.samples_in("inner"):  # A miss if there are none.
            assert has_calls(sample, "main", "outer", "middle", "inner")
"""

from .process import Process, proc_files, wait_until
from .recording import MS, SECOND, Recording, has_calls
from .retry import Unsupported, caught, retried, retried_from
from .sandbox import Recorder, Sandbox, as_each_user, as_nobody, as_root, tool

__all__ = [
    "MS",
    "SECOND",
    "Process",
    "Recorder",
    "Recording",
    "Sandbox",
    "Unsupported",
    "as_each_user",
    "as_nobody",
    "as_root",
    "caught",
    "has_calls",
    "proc_files",
    "retried",
    "retried_from",
    "tool",
    "wait_until",
]
