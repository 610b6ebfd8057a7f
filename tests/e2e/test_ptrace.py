"""Recording where perf_event_open is denied, as in a container."""

import os
import signal
import time
from pathlib import Path

import pytest

from harness import MS, as_each_user, has_calls, retried, retried_from, wait_until
from harness.stage import TESTS
from test_errors import check_error
from test_real_programs import Redis
from test_triggers import check_the_demo


def denied(rv):
    return {"under": rv.denying("perf_event_open")}


def status_field(pid, name):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{name}:"))


def is_near(measured_ns, true_ns):
    return abs(measured_ns - true_ns) < 0.15 * true_ns + 5 * MS


@as_each_user
@retried_from(0.6)
def test_time_is_shared_out_as_the_workload_measured_it(rv, seconds):
    recording = rv.record("--", rv.program("shares"), seconds, **denied(rv))
    (note,) = recording.report["notes"]
    assert "ptrace" in note and "seccomp" in note and "--cap-add PERFMON" in note
    assert recording.recorder.stderr.count("sampling with ptrace") == 1
    for name in ("larger_share", "smaller_share"):
        for sample in recording.samples_in(name):
            assert sample["complete"] and has_calls(sample, "main", name)
        true_ns = recording.recorder.told[name]
        assert is_near(recording.function(name)["total_ns"], true_ns), name


@as_each_user
@retried_from(0.2)
def test_waits_have_their_stacks_and_lengths(rv, seconds):
    recording = rv.record("--", rv.program("waits"), seconds, **denied(rv))
    for site in ("sleeps", "locks"):
        start, end = recording.recorder.told[site]
        block = max(recording.blocks_in(site), key=lambda block: block["dur"])
        assert has_calls(block, "main", "timed", site)
        assert start < block["time"] + block["dur"] and block["time"] < end
        # The workload's own times also take in its wait for a CPU after the wake.
        assert is_near(block["dur"], end - start) or seconds * 1e9 < block["dur"] < end - start


@retried
def test_threads_and_children_born_before_and_after_the_attach(rv, seconds):
    target = rv.spawn(rv.program("family"), 0.02 + seconds).wait_for("ready")
    recorder = rv.start_recording("-p", target.pid, **denied(rv))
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
    recorder = rv.start_recording("-t", tid, **denied(rv))
    target.send().wait()
    recording = recorder.finish()
    recording.samples_in("early_thread")
    assert [thread["tid"] for thread in recording.report["threads"]] == [tid]


@retried
def test_exec_and_dlopen_are_followed(rv, seconds):
    command = f"{rv.program('plugin_host')} {0.02 + seconds} {rv.library('plugin')}"
    script = f"i=0; while [ $i -lt 10000 ]; do i=$((i + 1)); done; exec {command}"
    recording = rv.record("--", "sh", "-c", script, **denied(rv))
    assert any(sample["complete"] for sample in recording.samples_in("run_plugin", at_least=5))
    assert recording.thread(recording.report["pid"])["name"] == "plugin_host"


@pytest.mark.parametrize(("script", "status"), [("exit 42", 42), ("kill -TERM $$", 143)])
def test_the_commands_status_is_kept(rv, script, status):
    busy = "i=0; while [ $i -lt 10000 ]; do i=$((i + 1)); done"
    rv.record("-F", 5000, "--", "sh", "-c", f"{busy}; {script}", status=status, **denied(rv))


def test_ctrl_c_reaches_the_command_once(rv):
    recorder = rv.start_recording("--", rv.program("count_signals"), **denied(rv)).wait_for("ready")
    os.killpg(recorder.pid, signal.SIGINT)
    assert recorder.finish(7).recorder.told["SIGINT"] == 1


def check_undisturbed(told):
    assert (told["interrupted"], told["early"]) == (0, 0)
    assert told["received"] == told["sent"]


@as_each_user
@retried
def test_the_target_sees_no_eintr_and_the_same_signals(rv, seconds):
    recording = rv.record("-F", 5000, "--", rv.program("undisturbed"), 0.5 + seconds, **denied(rv))
    check_undisturbed(recording.recorder.told)
    recording.samples_in("waits_briefly", at_least=20)


@retried
def test_an_ignored_signal_does_not_break_another_threads_wait(rv, seconds):
    recording = rv.record("-F", 2000, "--", rv.program("bystander"), 0.5, **denied(rv))
    told = recording.recorder.told
    assert told["early"] == 0
    recording.samples_in("computes", at_least=50)
    assert told["timeouts"] >= 3
    # A gap of a few microseconds remains at each sample, and a signal falls into it about once in
    # ten runs on a busy machine. Without the sampler's protection, every run has about twenty.
    assert told["interrupted"] <= 3


def test_a_threaded_program_can_exec_at_any_moment(rv):
    recording = rv.record("-F", 5000, "--", rv.program("reexec"), 100, status=7, **denied(rv))
    assert len(recording.report["notes"]) == 1


def test_the_target_outlives_killed_recorders(rv):
    target = rv.spawn(rv.program("chain"), 600, "wait").wait_for("ready").send()
    for _ in range(5):
        options = ("-F", 5000, "--on-slow", "inner=100s", "-p", target.pid)
        recorder = rv.start_recording(*options, **denied(rv))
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
    under = ("/usr/bin/python3", "-c", IN_A_JOB, *rv.denying("perf_event_open"))
    recorder = rv.start_recording("-F", 5000, "-p", target.pid, under=under)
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
    recorder = rv.start_recording("-F", 5000, "-p", target.pid, **denied(rv))
    for _ in range(10):
        wait_until(lambda: status_field(target.pid, "TracerPid") != "0", "a sample")
        target.signal(signal.SIGSTOP)
        wait_until(lambda: status_field(target.pid, "State") == "T", "the target to stop")
        time.sleep(0.005)
        assert status_field(target.pid, "State") == "T"
        target.signal(signal.SIGCONT)
    recorder.stop()
    assert status_field(target.pid, "State") == "R"


@retried
def test_many_short_calls_are_not_one_slow_call(rv, seconds):
    program = rv.program("requests_in_a_row")
    recording = rv.record(
        "--on-slow", "serve=100ms", "--after", "60s", "--", program, 0.2 + seconds, **denied(rv)
    )
    told = recording.recorder.told
    rv.assume(told["longest_other"] < 100 * MS, "the short calls are short")
    (trigger,) = recording.report["triggers"]
    start, end = told["long"]
    assert trigger["start_ns"] > start - 5 * MS
    assert is_near(trigger["end_ns"] - trigger["start_ns"], end - start)


def test_on_busy_fires_for_a_thread_that_stops_only_for_its_samples(rv):
    recording = rv.record("--on-busy", "30ms", "--", rv.program("chain"), 0.2, **denied(rv))
    (trigger,) = recording.report["triggers"]
    assert trigger["kind"] == "busy"


@retried
def test_the_demo_explains_its_spike(rv, seconds):
    (rv.folder / "rearview").symlink_to(rv.rearview)
    examples = TESTS.parent / "examples"
    rv.spawn("mkdir", "examples").wait()
    rv.spawn("gcc", "-O2", examples / "spiky.c", "-o", "examples/spiky").wait()
    check_the_demo(rv, rv.spawn(examples / "demo", ".", **denied(rv)).wait().stderr)


@as_each_user
@retried_from(0.2)
def test_a_redis_spike_is_caught_and_it_keeps_serving(rv, seconds):
    redis = Redis(rv)
    server = rv.spawn(*redis.command)
    assert redis.ask("DEBUG POPULATE 100000")[0] == "+OK"
    if rv.uid and os.path.exists("/proc/sys/kernel/yama"):
        pytest.skip("Yama keeps a user from reading a server that is not the recorder's child")
    options = ("--on-slow", "debugCommand=20ms", "-p", server.pid)
    recorder = rv.start_recording(*options, **denied(rv))
    for _ in range(3):
        redis.ask("KEYS *nomatch*")
    redis.ask(f"DEBUG SLEEP {seconds}")
    assert redis.ask("DBSIZE")[0] == ":100000"
    recording = recorder.stop()
    for sample in recording.samples_in("keysCommand"):
        assert sample["complete"] and has_calls(sample, "call", "keysCommand")
    assert "processCommand" in recording.blocks_in("debugCommand")[0]["stack"]
    assert recording.report["triggers"]


def test_cpu_time_in_short_processes_is_reported(rv):
    script = "for i in $(seq 800); do /bin/true; done; sleep 0.25"
    recording = rv.record("-F", 100, "--", "sh", "-c", script, **denied(rv))
    assert any("short-lived" in loss["reason"] for loss in recording.of_type("loss"))


@pytest.mark.parametrize(
    "option",
    [
        "-e page-faults",
        "-c 1000",
        "--regs di",
        "--branches any",
        "--on-call main",
        "-a",
        "--per-thread",
        "--buffer-size 1M",
    ],
)
def test_what_ptrace_cannot_do_is_an_error(rv, option):
    command = (*option.split(), "--", "touch", "ran")
    name = option.split()[0]
    check_error(rv.run("record", "--sampler", "ptrace", *command, status=2), name)
    check_error(rv.run("record", *command, status=1, **denied(rv)), name, "--cap-add PERFMON")
    assert rv.files() == []


def test_a_misspelt_function_costs_no_run(rv):
    options = ("--on-slow", "larger_shard=1s", "--", rv.program("shares"), 0)
    failed = rv.run("record", *options, status=1, **denied(rv))
    assert "did you mean larger_share" in failed.stderr and failed.stdout == ""


def test_with_ptrace_denied_too_both_are_explained(rv):
    under = (*rv.denying("perf_event_open"), *rv.denying("ptrace"))
    env = {"LSAN_OPTIONS": "detect_leaks=0"}  # LeakSanitizer needs ptrace.
    failed = rv.run("record", "--", "touch", "ran", under=under, env=env, status=1)
    check_error(failed, "--cap-add SYS_PTRACE", "--cap-add PERFMON")
    assert rv.files() == []
