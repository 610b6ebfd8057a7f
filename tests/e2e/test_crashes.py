"""A recorded process that dies of a signal is saved, whoever its parent is."""

import platform
import signal
import time
from pathlib import Path

import pytest

from harness import as_each_user, as_root, retried, wait_until

# Before Linux 6.15 it depends on the user, on the container and on how quick the parent is.
KERNEL = tuple(int(part) for part in platform.release().split(".")[:2])
needs_pidfd_status = pytest.mark.skipif(KERNEL < (6, 15), reason="pidfds keep no exit status")


def let_the_recorder_look(rv):
    for _ in range(2):
        rv.control("status")


def end_a_worker(rv, parent, way):
    """Returns its pid."""
    before = parent.stdout.count("ready")
    parent.send(way.encode())
    wait_until(lambda: parent.stdout.count("ready") > before, "the worker")
    let_the_recorder_look(rv)
    time.sleep(0.1 if way == "k" else 0)  # A child that is killed sooner is no crash.
    return parent.send().wait_for(f'"{way}"').told[way]


def crashes(recording):
    return [trigger for trigger in recording.of_type("trigger") if trigger["kind"] == "crash"]


@as_each_user
@needs_pidfd_status
def test_a_workers_crash_is_saved_and_leaves_the_awaited_snapshot(rv):
    parent = rv.spawn(rv.program("mortal")).wait_for("ready")
    recorder = rv.start_recording("-p", parent.pid, "--on-slow", "watched=30ms", *rv.named)
    pids = {way: end_a_worker(rv, parent, way) for way in "ext"}
    recorder.wait_for(f"mortal ({pids['t']}) died of SIGSEGV; wrote out-crash-1.rv")
    (crash,) = crashes(rv.open("out-crash-1.rv"))
    assert (crash["pid"], crash["name"]) == (pids["t"], "SIGSEGV")
    assert crash["args"] == {"signal": signal.SIGSEGV, "out_of_memory": 0}
    if "stack" in crash:  # Only eBPF gives it.
        assert crash["stack"][-1] == "fault" and crash["tid"] != crash["pid"]
    pids |= {way: end_a_worker(rv, parent, way) for way in "ak"}
    parent.send(b"w")
    recording = recorder.finish()
    assert [(crash["pid"], crash["args"]["signal"]) for crash in crashes(recording)] == [
        (pids["t"], signal.SIGSEGV),
        (pids["a"], signal.SIGABRT),
        (pids["k"], signal.SIGKILL),
    ]
    assert recording.of_type("trigger")[-1]["name"] == "watched"
    assert not any(crash["args"]["out_of_memory"] for crash in crashes(recording))


@as_each_user
@pytest.mark.parametrize("is_launched", [True, False], ids=["launched", "attached"])
def test_the_crash_of_the_target_itself_is_in_its_own_file(rv, is_launched):
    if is_launched:
        target = recorder = rv.start_recording("--", rv.program("mortal")).wait_for("ready")
    else:
        target = rv.spawn(rv.program("mortal")).wait_for("ready")
        recorder = rv.start_recording("-p", target.pid)
    target.send(b"S")
    (crash,) = crashes(recorder.finish(128 + signal.SIGSEGV if is_launched else 0))
    assert crash["args"]["signal"] == signal.SIGSEGV and "died of SIGSEGV" in recorder.stderr


@needs_pidfd_status
@retried
def test_a_child_that_is_killed_at_once_is_no_crash(rv, seconds):
    parent = rv.spawn(rv.program("mortal")).wait_for("ready")
    recorder = rv.start_recording("-p", parent.pid, *rv.named)
    began = time.monotonic()
    parent.send(b"k")
    time.sleep(0.02)
    parent.send().wait_for('"k"')
    rv.assume(time.monotonic() - began < 0.1, "the child is short-lived")
    let_the_recorder_look(rv)
    assert not crashes(recorder.stop())


def test_a_crash_is_seen_where_perf_is_denied(rv):
    recorder = rv.start_recording("--", rv.program("mortal"), under=rv.denying("perf_event_open"))
    (crash,) = crashes(recorder.wait_for("ready").send(b"A").finish(128 + signal.SIGABRT))
    assert crash["name"] == "SIGABRT" and "mortal (" in recorder.stderr


@needs_pidfd_status
def test_a_child_that_is_killed_as_its_parent_ends_is_no_crash(rv):
    recorder = rv.start_recording(*rv.named, "--", "sh", "-c", f"{rv.program('mortal')}; sleep 0.3")
    recorder.wait_for("ready").send(b"p").wait_for("bound")
    time.sleep(0.15)  # A child that is killed sooner is no crash either.
    recorder.send(b"X")
    assert not crashes(recorder.finish())


def own_count_of_kills():
    """The file in which the kernel counts out-of-memory kills for this process."""
    cgroups = dict(row.split(":", 2)[1:] for row in Path("/proc/self/cgroup").read_text().split())
    name = "memory.oom_control" if "memory" in cgroups else "memory.events.local"
    top = "/sys/fs/cgroup/memory" if "memory" in cgroups else "/sys/fs/cgroup"
    own = Path(top + cgroups.get("memory", cgroups.get("", "")))
    files = [folder / name for folder in (own, *own.parents) if (folder / name).exists()]
    return files[0] if files else Path("/proc/vmstat")


@as_root
def test_an_out_of_memory_kill_is_named_and_that_of_another_cgroup_is_not(rv):
    """The kernel's part is played: it counts the kill, and then sends the signal."""
    own = own_count_of_kills()
    mounts = f'mount --bind machine /proc/vmstat && mount --bind own {own} && exec "$@"'
    under = "unshare", "--mount", "sh", "-c", mounts, "-"
    for output, counted in ("out.rv", ["machine", "own"]), ("plain.rv", ["machine"]):
        for name in "machine", "own":
            (rv.folder / name).write_text("oom 1\noom_kill 7\n")
        target = rv.spawn(rv.program("mortal")).wait_for("ready")
        recorder = rv.start_recording("-p", target.pid, output=output, under=under)
        for name in counted:
            (rv.folder / name).write_text("oom 1\noom_kill 8\n")
        target.signal(signal.SIGKILL)
        (crash,) = crashes(recorder.finish())
        assert crash["args"] == {"signal": signal.SIGKILL, "out_of_memory": "own" in counted}
        assert ("killed for lack of memory" in recorder.stderr) == ("own" in counted)
    assert "2 causes" in rv.run("report", "out.rv", "plain.rv").stdout
