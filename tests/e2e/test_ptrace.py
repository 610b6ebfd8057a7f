"""The sampler that stops threads, which runs only when it is asked for by name."""

import os
import signal
import time
from pathlib import Path

import pytest

from harness import as_each_user, has_calls, retried, retried_from, wait_until
from test_errors import check_error
from test_real_programs import Redis

PTRACE = ("--sampler", "ptrace")


def status_field(pid, name):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{name}:"))


def check_undisturbed(told):
    assert (told["interrupted"], told["early"]) == (0, 0)
    assert told["received"] == told["sent"]


@retried
def test_threads_and_children_born_before_and_after_the_attach(rv, seconds):
    target = rv.spawn(rv.program("family"), 0.02 + seconds).wait_for("ready")
    recorder = rv.start_recording(*PTRACE, "-p", target.pid)
    members = target.send().wait().told
    recording = recorder.finish()
    assert len(members) == 4
    for name, (pid, tid) in members.items():
        for sample in recording.samples_in(name):
            assert (sample["pid"], sample["tid"]) == (pid, tid)
        assert recording.thread(tid)["name"] == name


@retried
def test_one_thread_alone(rv, seconds):
    target = rv.spawn(rv.program("family"), 0.02 + seconds).wait_for("ready")
    (tid,) = {int(tid) for tid in os.listdir(f"/proc/{target.pid}/task")} - {target.pid}
    recorder = rv.start_recording(*PTRACE, "-t", tid)
    target.send().wait()
    recording = recorder.finish()
    recording.samples_in("early_thread")
    assert [thread["tid"] for thread in recording.report["threads"]] == [tid]


@as_each_user
@retried
def test_the_target_sees_no_eintr_and_the_same_signals(rv, seconds):
    recording = rv.record(*PTRACE, "-F", 5000, "--", rv.program("undisturbed"), 0.5 + seconds)
    check_undisturbed(recording.recorder.told)
    recording.samples_in("waits_briefly", at_least=20)


@retried
def test_an_ignored_signal_does_not_break_another_threads_wait(rv, seconds):
    recording = rv.record(*PTRACE, "-F", 2000, "--", rv.program("bystander"), 0.5)
    told = recording.recorder.told
    assert told["early"] == 0
    recording.samples_in("computes", at_least=50)
    assert told["timeouts"] >= 3
    # A gap of a few microseconds remains at each sample, and a signal falls into it about once in
    # ten runs on a busy machine. Without the sampler's protection, every run has about twenty.
    assert told["interrupted"] <= 3


def test_a_threaded_program_can_exec_at_any_moment(rv):
    recording = rv.record(*PTRACE, "-F", 5000, "--", rv.program("reexec"), 100, status=7)
    assert len(recording.report["notes"]) == 1


def test_the_target_outlives_killed_recorders(rv):
    target = rv.spawn(rv.program("chain"), 600, "wait").wait_for("ready").send()
    for _ in range(5):
        options = ("-F", 5000, "--on-slow", "inner=100s", "-p", target.pid)
        recorder = rv.start_recording(*PTRACE, *options)
        wait_until(lambda: status_field(target.pid, "TracerPid") != "0", "a sample")
        recorder.signal(signal.SIGKILL).wait(-signal.SIGKILL)
        assert status_field(target.pid, "TracerPid") == "0"
        assert status_field(target.pid, "State") == "R"


# The kernel ignores Ctrl-Z in a process group that has no parent in its session.
IN_A_JOB = """
import os, sys
if pid := os.fork():
    print('{"job": %d}' % pid, flush=True)
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
os.setpgid(0, 0)
os.execvp(sys.argv[1], sys.argv[1:])
"""


def test_a_suspended_recorder_holds_nothing(rv):
    target = rv.spawn(rv.program("chain"), 600, "wait").wait_for("ready").send()
    under = ("/usr/bin/python3", "-c", IN_A_JOB)
    recorder = rv.start_recording(*PTRACE, "-F", 5000, "-p", target.pid, under=under)
    job = recorder.wait_for("job").told["job"]
    try:
        for _ in range(10):
            wait_until(lambda: status_field(target.pid, "TracerPid") != "0", "a sample")
            os.kill(job, signal.SIGTSTP)
            wait_until(lambda: status_field(job, "State") == "T", "the recorder to stop")
            assert status_field(target.pid, "TracerPid") == "0"
            os.kill(job, signal.SIGCONT)
    finally:
        os.kill(job, signal.SIGCONT)
        os.kill(job, signal.SIGINT)
    recorder.finish()


def test_the_target_can_be_stopped_and_continued(rv):
    target = rv.spawn(rv.program("chain"), 600, "wait").wait_for("ready").send()
    recorder = rv.start_recording(*PTRACE, "-F", 5000, "-p", target.pid)
    for _ in range(10):
        wait_until(lambda: status_field(target.pid, "TracerPid") != "0", "a sample")
        target.signal(signal.SIGSTOP)
        wait_until(lambda: status_field(target.pid, "State") == "T", "the target to stop")
        time.sleep(0.005)
        assert status_field(target.pid, "State") == "T"
        target.signal(signal.SIGCONT)
    recorder.stop()
    assert status_field(target.pid, "State") == "R"


def test_on_busy_fires_for_a_thread_that_stops_only_for_its_samples(rv):
    recording = rv.record(*PTRACE, "--on-busy", "30ms", "--", rv.program("chain"), 0.2)
    (trigger,) = recording.report["triggers"]
    assert trigger["kind"] == "busy"


@as_each_user
@retried_from(0.2)
def test_a_redis_spike_is_caught_and_it_keeps_serving(rv, seconds):
    redis = Redis(rv)
    server = rv.spawn(*redis.command)
    assert redis.ask("DEBUG POPULATE 100000")[0] == "+OK"
    if rv.uid and os.path.exists("/proc/sys/kernel/yama"):
        pytest.skip("Yama keeps a user from reading a server that is not the recorder's child")
    options = ("--on-slow", "debugCommand=20ms", "-p", server.pid)
    recorder = rv.start_recording(*PTRACE, *options)
    for _ in range(3):
        redis.ask("KEYS *nomatch*")
    redis.ask(f"DEBUG SLEEP {seconds}")
    assert redis.ask("DBSIZE")[0] == ":100000"
    recording = recorder.stop()
    for sample in recording.samples_in("keysCommand"):
        assert sample["complete"] and has_calls(sample, "call", "keysCommand")
    assert "processCommand" in recording.blocks_in("debugCommand")[0]["stack"]
    assert recording.report["triggers"]


def test_a_denial_is_explained(rv):
    env = {"LSAN_OPTIONS": "detect_leaks=0"}  # LeakSanitizer needs ptrace.
    command = ("record", *PTRACE, "--", "touch", "ran")
    check_error(rv.run(*command, under=rv.denying("ptrace"), env=env, status=1), "SYS_PTRACE")
    assert rv.files() == []
