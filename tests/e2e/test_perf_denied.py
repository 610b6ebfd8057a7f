"""The default where perf_event_open is denied: it harms nothing, and says nothing false."""

import os
import signal
from collections import Counter
from pathlib import Path

import pytest

from harness import MS, as_each_user, as_root, caught, has_calls, retried, retried_from, wait_until
from harness.sandbox import NOBODY
from harness.stage import TESTS
from test_errors import check_error
from test_triggers import check_the_demo


def denied(rv):
    return {"under": rv.denying("perf_event_open")}


def is_near(measured_ns, true_ns):
    return abs(measured_ns - true_ns) < 0.15 * true_ns + 5 * MS


@as_each_user
@retried_from(0.6)
def test_time_is_shared_out_as_the_workload_measured_it(rv, seconds):
    # A thread is sampled only if it has the CPU at a tick, which in a crowd is a matter of chance.
    recorder = rv.start_recording("--", rv.program("shares"), seconds, **denied(rv))
    recording = recorder.favour().finish()
    rv.assume(recorder.told["wall"] < 1.6 * seconds * 1e9, "it has most of a CPU")
    (note,) = recording.report["notes"]
    assert "timer" in note and "seccomp" in note and "--cap-add PERFMON" in note
    assert recording.recorder.stderr.count("sampling with timer") == 1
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
def test_waits_that_end_before_they_are_read_are_counted_as_loss(rv, seconds):
    naps = "import time\nfor _ in range(100): time.sleep(0.0015)"
    rv.record("--", "/usr/bin/python3", "-Sc", naps, **denied(rv)).check_unread_waits()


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


@retried
def test_the_demo_explains_its_spike(rv, seconds):
    (rv.folder / "rearview").symlink_to(rv.rearview)
    examples = TESTS.parent / "examples"
    rv.spawn("mkdir", "examples").wait()
    rv.spawn("gcc", "-O2", examples / "spiky.c", "-o", "examples/spiky").wait()
    said = rv.spawn(examples / "demo", ".", **denied(rv)).wait().stderr
    check_the_demo(rv, said)
    # The caller's loop counter proves it to be one call. Zydis reads that, as it does for --calls.
    assert "or more calls" not in said or b"libZydis" not in Path(rv.rearview).read_bytes()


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
def test_what_needs_perf_is_an_error(rv, option):
    command = (*option.split(), "--", "touch", "ran")
    name = option.split()[0]
    check_error(rv.run("record", "--sampler", "proc", *command, status=2), name)
    check_error(rv.run("record", *command, status=1, **denied(rv)), name, "--cap-add PERFMON")
    assert rv.files() == []


def test_a_misspelt_function_costs_no_run(rv):
    options = ("--on-slow", "larger_shard=1s", "--", rv.program("shares"), 0)
    failed = rv.run("record", *options, status=1, **denied(rv))
    assert "did you mean larger_share" in failed.stderr and failed.stdout == ""


def check_the_same(rv, *command, **options):
    """The command prints the same with and without a recorder."""
    alone = rv.spawn(*command, **denied(rv), **options).wait()
    recording = rv.record("--", *command, **denied(rv), **options)
    assert recording.recorder.stdout == alone.stdout
    assert "LD_PRELOAD" not in recording.recorder.stderr  # The loader has no complaint.
    return recording


@pytest.mark.parametrize("mode", ["transfers", "signals", "fibre", "surroundings"])
@retried
def test_a_sampled_program_cannot_tell(rv, mode, seconds):
    recording = check_the_same(rv, rv.program("touchy"), mode)
    assert recording.recorder.told.get("spoilt", 0) == 0
    recording.samples_in("busy", at_least=5)


@retried
def test_threads_and_forked_children_get_timers_of_their_own(rv, seconds):
    recording = check_the_same(rv, rv.program("touchy"), "family")
    samples = recording.samples_in("busy", at_least=35)
    assert len({sample["tid"] for sample in samples}) == 3
    for sample in samples:
        assert sample["complete"]
        assert has_calls(sample, "family", "busy") or sample["stack"].index("in_thread") == 2


@pytest.mark.parametrize(
    ("mode", "reason"),
    [
        ("sandbox", "system calls"),
        ("own_signal_stack", "signal stack"),
        ("locks_memory", "limits on memory"),
        ("traces_its_child", "debugger"),
    ],
)
def test_sampling_stops_where_it_could_harm(rv, mode, reason):
    program = rv.program("touchy")
    recording = check_the_same(rv, program, mode, program, "family")
    assert any(reason in note for note in recording.report["notes"])
    assert recording.recorder.told.get("locked", 0) == 0


def test_an_ignored_signal_during_a_sample_interrupts_no_other_thread(rv):
    recording = rv.record("--", rv.program("ignored_signals", "-pthread"), **denied(rv))
    assert recording.recorder.told["interrupted"] == 0


@pytest.mark.parametrize("function", ["sigaction", "signal", "bsd_signal", "sigset"])
def test_a_new_handler_never_runs_on_top_of_a_sample(rv, function):
    recording = rv.record("--", rv.program("new_handlers"), function, **denied(rv))
    assert recording.recorder.told["handled"] and not recording.recorder.told["on_signal_stack"]


def test_a_program_that_may_not_open_the_library_is_not_told_to(rv):
    recording = check_the_same(rv, rv.program("touchy"), "landlock", "/usr/bin/true")
    if recording.recorder.told["landlock"]:
        pytest.skip("the kernel has no Landlock")


def test_a_program_with_a_loader_but_no_c_library_is_only_watched(rv):
    (rv.folder / "bare.c").write_text("void _start(void) { __builtin_trap(); }")
    rv.spawn("gcc", "-nostdlib", "-pie", "-fPIE", "bare.c", "-o", "bare").wait()
    check_error(rv.run("record", "--sampler", "timer", "--", "./bare", status=1), "statically")


def test_the_users_own_preloads_are_kept(rv):
    env = {"LD_PRELOAD": "libm.so.6"}
    check_the_same(rv, "sh", "-c", f"exec {rv.program('touchy')} surroundings", env=env)


@pytest.mark.parametrize("flag", ["-static", "-fsanitize=address"])
def test_a_program_that_cannot_take_the_library_is_only_watched(rv, flag):
    program = rv.program("touchy", flag)
    env = {"ASAN_OPTIONS": "detect_leaks=0"}
    check_the_same(rv, "env", program, "surroundings", env=env)
    recording = check_the_same(rv, program, "surroundings", env=env)
    assert "sampling with proc" in recording.report["notes"][0] and not recording.samples
    assert any("no stacks" in loss["reason"] for loss in recording.of_type("loss"))


@as_root
def test_a_setuid_program_keeps_its_privileges(rv):
    os.chown(rv.folder, NOBODY, NOBODY)
    program = rv.copy("/usr/bin/id")
    os.chown(program, NOBODY - 1, -1)
    program.chmod(0o4755)
    # A seccomp filter would itself rule out new privileges.
    recording = rv.record("--sampler", "timer", "--", "env", program, "-u", uid=NOBODY)
    assert recording.recorder.stdout == rv.spawn(program, "-u", uid=NOBODY).wait().stdout


@retried
def test_attaching_says_what_is_missing(rv, seconds):
    target = rv.spawn(rv.program("chain"), 0.05, "wait").wait_for("ready")
    recorder = rv.start_recording("-p", target.pid, **denied(rv))
    target.send().wait()
    recording = recorder.finish()
    (note,) = recording.report["notes"]
    assert "sampling with proc" in note and "--cap-add PERFMON" in note
    assert not recording.samples
    assert any("no stacks" in loss["reason"] for loss in recording.of_type("loss"))


@pytest.mark.parametrize("signal_number", [signal.SIGSTOP, signal.SIGKILL])
def test_the_program_does_not_need_its_recorder(rv, signal_number):
    command = (rv.program("chain"), 0.1, "wait")
    recorder = rv.start_recording(
        "--", "sh", "-c", '"$@" && echo survived', "sh", *command, **denied(rv)
    )
    recorder.wait_for("ready").signal(signal_number).send()
    wait_until(lambda: "survived" in recorder.stdout, "the program to end")
    recorder.signal(signal.SIGKILL).wait(-signal.SIGKILL)


SERIES = ("--on-slow", "handle=100ms", "--after", "60s")


@pytest.mark.parametrize("mode", ["short_runs", "short_waits", "backlog"])
@retried
def test_calls_that_look_alike_are_not_joined(rv, mode, seconds):
    recording = rv.record(*SERIES, "--", rv.program("hard_calls"), mode, **denied(rv))
    rv.assume(recording.recorder.told["long_calls"] == 0, "the short calls are short")
    assert recording.report["triggers"] == []


def test_a_backlog_of_identical_calls_is_not_called_one(rv):
    options = ("--on-slow", "twin=40ms", "--", rv.program("hard_calls"), "twins")
    recording = rv.record(*options, **denied(rv))
    # Only the recorder's luck with the earlier sleeps decides whether it fires.
    said = recording.recorder.stderr
    if not recording.report["triggers"]:
        assert "cannot tell whether that was one call or many" in said
        return
    assert "rearview: one or more calls of twin ran past" in said
    assert "\nOne or more calls of twin, " in said


@pytest.mark.parametrize("mode", ["alone", "crowd"])
@retried
def test_slow_calls_under_a_large_frame_are_caught(rv, mode, seconds):
    recording = rv.record(*SERIES, "--", rv.program("hard_calls"), mode, **denied(rv))
    told = recording.recorder.told
    rv.assume(told["long_calls"] == 2, "only the long calls are long")
    recording.samples_in("handle", at_least=30)
    assert len(recording.report["triggers"]) == 2
    for trigger in recording.report["triggers"]:
        assert 100 * MS < trigger["end_ns"] - trigger["start_ns"] < told["longest"] + 50 * MS


@retried
def test_a_crowded_cpu_makes_no_length_false(rv, seconds):
    options = ("--on-slow", "crowded_out=50ms", "--", rv.program("hard_calls"), "rivals")
    recording = rv.record(*options, **denied(rv))
    (trigger,) = recording.report["triggers"]
    late_ns = trigger["start_ns"] - recording.recorder.told["start"]
    assert trigger.get("open_start") or late_ns < 40 * MS
    # The rivals end between two polls. They do not count as running until the second.
    running_ns = sum(thread["running_ns"] for thread in recording.report["threads"])
    assert running_ns < 1.5 * recording.recorder.told["cpu"]


@retried
def test_samples_that_are_read_too_late_are_lost_and_not_misdated(rv, seconds):
    program = rv.program("held_in_sample", f"-I{TESTS.parent / 'src'}")
    recording = rv.record("--", program, **denied(rv))
    caught([loss for loss in recording.of_type("loss") if "wrote one" in loss["reason"]], "loss")
    # They may be 4 ms late, and come at most every millisecond.
    assert max(Counter(s["time"] for s in recording.samples_in("main")).values()) <= 6


@as_root
@retried_from(0.3)
def test_the_timer_keeps_samples_whose_clock_is_behind(rv, seconds):
    behind = "unshare", "--time", "--monotonic=-10", "--fork"
    if rv.spawn(*behind, "true").wait(None).status:
        pytest.skip("needs time namespaces")
    command = *behind, rv.program("stacks"), seconds, "signal"
    rv.record("--", *command, **denied(rv)).samples_in("leaf", at_least=round(50 * seconds))


@retried
def test_short_bursts_get_their_share(rv, seconds):
    recording = rv.record("--", rv.program("hard_calls"), "bursts", **denied(rv))
    recording.samples_in("in_bursts", at_least=10)
    bursts_ns, rest_ns = (recording.function(f)["total_ns"] for f in ("in_bursts", "in_one_go"))
    assert 0.4 < bursts_ns / (bursts_ns + rest_ns) < 0.6
