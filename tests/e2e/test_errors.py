"""Each failure names its cause and its remedy, in one line."""

import os
from pathlib import Path

import pytest

from harness import as_each_user, as_root, retried
from harness.sandbox import NOBODY


def check_error(process, *phrases):
    assert process.stdout == ""
    assert process.stderr.startswith("rearview: ") and process.stderr.count("\n") == 1
    for phrase in phrases:
        assert phrase in process.stderr


@pytest.mark.parametrize("target", ["4194305", "99999999999999999999", "no-such-name-9f3c1e"])
def test_no_such_process(rv, target):
    check_error(rv.run("record", "-p", target, status=1), "no such process", target, "ps")
    assert rv.files() == []


def test_a_process_that_has_exited(rv):
    rv.require_perf()
    zombie = rv.spawn("true").wait()
    check_error(rv.run("record", "-p", zombie.pid, status=1), str(zombie.pid), "exited")


@pytest.mark.parametrize(
    ("contents", "mode", "phrases"),
    [
        (None, 0, ["command not found", "spelling"]),
        ("#!/bin/sh\n", 0o644, ["Permission denied", "chmod +x"]),
        ("#!/no/such/shell\n", 0o755, ["interpreter", "#!"]),
    ],
    ids=["absent", "not-executable", "no-interpreter"],
)
def test_a_command_that_cannot_run(rv, contents, mode, phrases):
    rv.require_perf()
    if contents:
        (rv.folder / "job").write_text(contents)
        (rv.folder / "job").chmod(mode)
    check_error(rv.run("record", "--", "./job", status=1), "./job", *phrases)
    assert "rearview.rv" not in rv.files()


def test_a_process_id_given_as_a_command(rv):
    rv.require_perf()
    check_error(rv.run("record", "4120", status=1), "use -p 4120")


@as_root
def test_another_users_process(rv):
    os.chown(rv.folder, NOBODY, NOBODY)
    rv.record("--", "true", uid=NOBODY)
    target = rv.spawn(rv.program("chain"), 0, "wait").wait_for("ready")
    failed = rv.run("record", "-p", target.pid, uid=NOBODY, status=1)
    check_error(failed, "no permission", "belongs to user 0", "sudo")


@as_each_user
def test_perf_event_open_denied_by_seccomp(rv):
    rv.require_perf()
    denied = rv.denying("perf_event_open")
    failed = rv.run("record", "--sampler=perf", "--", "touch", "ran", under=denied, status=1)
    check_error(failed, "perf_event_open", "seccomp", "--cap-add PERFMON")
    assert rv.files() == []


def test_a_frequency_above_the_kernels_limit(rv):
    rv.require_perf()
    failed = rv.run("record", "-F", 10**9, "--", "true", status=1)
    check_error(failed, "perf_event_max_sample_rate", "-F")


def test_too_few_descriptors(rv):
    rv.require_perf()
    target = rv.spawn(rv.program("family"), 0).wait_for("ready")
    for limit in range(4, 65, 4):
        under = "prlimit", f"--nofile={limit}"
        failed = rv.run("record", "-p", target.pid, under=under, status=1)
        check_error(failed, "open files", f"limit of {limit} ", "ulimit -n")


def as_a_user_without_memlock(rv):
    """The kernel's allowance for rings is per user, so this one is not shared with other tests."""
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 0:
        pytest.skip("this machine does not limit locked memory for perf")
    uid = 40000 + os.getpid() % 20000
    os.chown(rv.folder, uid, uid)
    return {"uid": uid, "under": ("prlimit", "--memlock=0")}


@as_root
@retried
def test_a_low_memlock_limit_shrinks_the_rings_and_says_so(rv, seconds):
    recording = rv.record("--", rv.program("chain"), seconds, **as_a_user_without_memlock(rv))
    (note,) = recording.report["notes"]
    assert "memlock" in note and "ulimit -l" in note
    assert recording.recorder.stderr.count("memlock") == 1
    assert recording.samples_in("inner")[0]["complete"]


@as_root
@retried
def test_a_low_memlock_limit_shrinks_a_threads_own_buffer(rv, seconds):
    command = ("--per-thread", "--", rv.program("chain"), seconds)
    recording = rv.record(*command, **as_a_user_without_memlock(rv))
    # The kernel's allowance grows with the CPUs, and from three on it has room for the usual size.
    assert "shrank each thread's buffer" in recording.recorder.stderr or os.cpu_count() > 2
    assert recording.samples_in("inner")[0]["complete"]


@as_root
def test_no_locked_memory_left(rv):
    user = as_a_user_without_memlock(rv)
    # Each recorder takes what it can of the allowance, until one finds too little.
    for _ in range(8):
        recorder = rv.start("record", "--", "cat", **user)
        if "shrank" not in recorder.wait_for("memlock").stderr:
            break
        recorder.wait_for("recording cat")
    check_error(recorder.wait(status=1), "memlock", "ulimit -l")


USAGE = [
    ("frobnicate", "unknown command 'frobnicate'"),
    ("record", "say what to record"),
    ("record -p no-such-name-9f3c1e -- true", "not both"),
    ("record --frobnicate -- true", "unknown option '--frobnicate'"),
    ("record -o", "needs a value"),
    ("record -o a.rv -o b.rv -- true", "twice"),
    ("record --last 5 -- true", "'5' is not a duration"),
    ("record --last=-1s -- true", "'-1s' is not a duration"),
    ("record -d 0s -- true", "more than zero"),
    ("record --memory lots -- true", "'lots' is not a size"),
    ("record --memory 1K -- true", "at least 64K"),
    ("record -F 1.5 -- true", "'1.5' is not a whole number"),
    ("record -F 0 -- true", "more than zero"),
    ("record --stack-size 1M -- true", "64K"),
    ("record --clock wall -- true", "mono, mono_raw or boot"),
    ("record --stream --last 1s -- true", "--stream keeps everything"),
    ("record --stream -o a.pftrace -- true", "only .rv"),
    ("report", "needs a FILE"),
    ("diff a.rv b.rv c.rv", "unexpected argument 'c.rv'"),
    ("export a.rv --format gif", "'gif' is not a format"),
    ("export a.rv -o a.gif", "--format"),
    ("view", "needs a FILE"),
]


@pytest.mark.parametrize(("line", "cause"), USAGE, ids=[line for line, _ in USAGE])
def test_bad_usage(rv, line, cause):
    check_error(rv.run(*line.split(), status=2), cause, "--help")
    assert rv.files() == []


@pytest.mark.parametrize("line", ["record -o - -- true", "export a.rv --format perfetto"])
def test_binary_output_is_kept_off_a_terminal(rv, line):
    keyboard, terminal = os.openpty()
    failed = rv.run(*line.split(), stdout=terminal, status=2)
    os.close(terminal)
    os.close(keyboard)
    check_error(failed, "binary")


@pytest.mark.parametrize(
    "options", ["--last 1.5s --memory 1mib", "--last 2m --memory 1G", "-d 500us --memory 512kb"]
)
def test_units(rv, options):
    assert rv.record(*options.split(), "--", "true").report["exit_status"] == 0
