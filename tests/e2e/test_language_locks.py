"""A wait for a language's lock is named in its own terms, and not by the futex underneath."""

import shutil

import pytest

from harness import as_nobody, caught, retried_from, tool
from harness.stage import TESTS

PYTHON = """
import sys, threading
lock = threading.Lock()
def handle():
    lock.acquire()
lock.acquire()
threading.Timer(float(sys.argv[1]), lock.release).start()
handle()
"""


def objects_in(recording, function):
    """What the function's waits were on, whether or not they were followed to another thread."""
    trigger = caught(recording.report["triggers"], "the slow call")[0]
    waits = [(cause["chain"] or [cause])[0] for cause in trigger["causes"]]
    return [wait.get("object") for wait in waits if function in wait.get("stack", ())]


@as_nobody
@retried_from(0.15)
def test_python(rv, seconds):
    command = "/usr/bin/python3", "-c", PYTHON, seconds
    recording = rv.record("--on-slow", "handle=50ms", "--", *command)
    assert objects_in(recording, "handle")[0] == "a Python lock"


@as_nobody
@retried_from(0.15)
def test_java(rv, seconds):
    if not shutil.which("javac"):
        pytest.skip("needs java")
    source = TESTS / "programs" / "languages" / "Locked.java"
    tool("javac", "-J-XX:TieredStopAtLevel=1", "-d", rv.folder, source)
    command = "java", "-XX:-UsePerfData", "Locked", round(seconds * 1000)
    recording = rv.record("--on-slow", "Locked.handle=50ms", "--after", "1m", "--", *command)
    objects = objects_in(recording, "Locked.handle")
    assert "a condition variable" not in recording.text
    for lock in "a synchronized block", "a ReentrantLock":
        caught([found for found in objects if found == lock], lock)
