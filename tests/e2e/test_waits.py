"""The evidence that is gathered about waits: what they are on, and who is on the other side."""

import time
from pathlib import Path

import pytest

from harness import as_nobody, as_root, caught, retried_from

NESTED = "unshare", "--pid", "--fork", "--kill-child"


def check_waiters(rv, seconds, options=(), under=()):
    program = rv.spawn(rv.program("waiters"), under=under).wait_for("ready")
    time.sleep(0.02)  # Each thread says that it is ready just before it blocks.
    pid = program.pid
    if under:
        pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
    recording = rv.record("-p", pid, "-d", f"{seconds}s", *options)
    waits = {wait["thread"]: wait for wait in recording.of_type("blocked") if "waited_on" in wait}
    caught(waits.keys() & program.told.keys(), "waits", at_least=len(program.told))
    for thread, (syscall, kind, ending, other) in program.told.items():
        wait = waits[thread]
        if kind == "socket":  # Its address may be looked up later.
            caught([wait] if wait["waited_on"] != "unknown" else [], "addresses")
        assert (wait.get("syscall"), wait["waited_on"]) == (syscall, kind), wait
        assert wait.get("object", "").endswith(ending), wait
        assert wait.get("blocked_by", {}).get("name", other) == other, wait
    named = [t for t, (*_, other) in program.told.items() if other]
    caught([t for t in named if "blocked_by" in waits[t]], "blockers", at_least=len(named))


@pytest.mark.parametrize(
    ("rv", "sampler"), [("root", "perf"), ("nobody", "perf"), ("nobody", "proc")], indirect=["rv"]
)
@retried_from(0.1)
def test_waits_that_began_before_the_attach_get_objects_and_blockers(rv, sampler, seconds):
    check_waiters(rv, seconds, options=("--sampler", sampler))


@as_root
@retried_from(0.1)
def test_owners_in_a_container_are_named_by_our_ids(rv, seconds):
    check_waiters(rv, seconds, under=NESTED)


@as_nobody
@retried_from(0.04)
def test_the_releaser_is_named_and_a_fellow_waiter_is_not(rv, seconds):
    recording = rv.record("--", rv.program("released"), seconds)
    waits = [wait for wait in recording.of_type("blocked") if "woken_by" in wait]
    assert {wait["woken_by"]["name"] for wait in waits} <= {"releaser"}
    assert not [wait for wait in recording.blocks_in("in_vain") if "woken_by" in wait]
    for function in "on_semaphore", "on_condition", "on_word", "on_poll", "on_signal":
        caught([wait for wait in recording.blocks_in(function) if "woken_by" in wait], function)
