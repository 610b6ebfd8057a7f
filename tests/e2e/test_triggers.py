"""Naming functions, --on-call and --on-busy, and what becomes of a trigger's snapshot."""

import json
import os
import platform
import re
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest

from harness import (
    MS,
    as_each_user,
    as_nobody,
    caught,
    has_calls,
    retried,
    retried_from,
    tool,
    wait_until,
)
from harness.requests import STEP_MS, Server
from harness.stage import TESTS

ARGUMENTS = {"x86_64": ("rdi", "rsi", "rdx"), "aarch64": ("x0", "x1", "x2")}[platform.machine()]
SLOW = "--on-slow", "watched=30ms"


def waiting(rv, *arguments):
    return rv.spawn(rv.program("calls"), *arguments).wait_for("ready")


@as_each_user
@pytest.mark.parametrize("scenario", ["thread", "fork"])
def test_a_call_in_a_thread_or_child_born_after_the_attach(rv, scenario):
    target = waiting(rv, scenario, 0)
    recorder = rv.start_recording("-p", target.pid, "--on-call", "with_arguments")
    target.send().wait()
    recording = recorder.finish()
    (trigger,) = recording.of_type("trigger")
    assert (
        trigger["name"] == "with_arguments" and trigger["tid"] == target.told["tid"] != target.pid
    )
    assert [trigger["args"][name] for name in ARGUMENTS] == [11, 22, 0x123456789A]
    assert has_calls(trigger, "in_thread", "with_arguments")
    assert trigger["time"] <= target.told["start"]
    assert "with_arguments was called" in recorder.stderr and "=0x123456789a" in recorder.stderr


@as_each_user
@pytest.mark.parametrize("history", [(), ("--stream",)], ids=["window", "stream"])
def test_a_call_at_the_very_start_of_a_command(rv, history):
    recording = rv.record(*history, "--on-call", "main", "--", rv.program("calls"), "direct", 0)
    assert [trigger["name"] for trigger in recording.report["triggers"]] == ["main"]


@as_nobody
@pytest.mark.parametrize(
    "wrapper",
    [("env", "A=1", "nice"), ("taskset", "0xffff"), ("timeout", 60), ("sh", "-c", '"$@"; :', "sh")],
    ids=lambda words: words[0],
)
def test_the_first_call_of_a_command_behind_a_wrapper(rv, wrapper):
    # The C library has a handle_requests, which is one letter away.
    program = rv.program("calls", "-Dwatched=handle_request")
    options = "--on-call", "handle_request", "--clock", "boot"
    recording = rv.record(*options, "--", *wrapper, program, "at_once", 0)
    assert len(recording.report["triggers"]) == 1
    assert "did you mean" not in recording.recorder.stderr


@as_nobody
@pytest.mark.parametrize("wrapper", [(), ("env",)], ids=["direct", "wrapped"])
def test_a_setuid_command_keeps_its_privileges(rv, wrapper):
    program = rv.copy(shutil.which("id"))
    program.chmod(0o4755)
    unrecorded = rv.spawn(program, "-u").wait().stdout
    recording = rv.record(
        "--on-call", "libc:mkdtemp", "--on-call", "absent", "--", *wrapper, program, "-u"
    )
    assert recording.recorder.stdout == unrecorded
    assert wrapper or "first milliseconds may be missed" in recording.recorder.stderr
    assert "no function named 'absent' was ever loaded" in recording.recorder.stderr


@as_nobody
def test_too_few_descriptors_never_leave_a_trigger_unarmed_in_silence(rv):
    """Some limit between one that is hopeless and one that is ample is only just too low."""

    def fires(limit):
        target = rv.spawn(rv.program("pool", "-pthread"), threads, "sleep").wait_for("ready")
        command = "record", "--on-call", "sleep_after_idling", "-p", target.pid
        run = rv.start(*command, under=("prlimit", f"--nofile={limit}"))
        wait_until(lambda: run.status is not None or "; keeping" in run.stderr, "the start")
        target.send()
        wait_until(lambda: run.status is not None, "the recorder to end")
        assert ("idling was called" if run.status == 0 else "ulimit -n") in run.stderr, run.stderr
        return run.status == 0

    rv.require_perf()
    threads = 24
    low, high = 8, 128 + 4 * threads * os.cpu_count()
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if fires(middle) else (middle, high)
    assert fires(high) and not any(fires(limit) for limit in range(low - 5, low))


@as_each_user
def test_a_trigger_that_did_not_fire_counts_its_calls(rv):
    recording = rv.record("--on-slow", "work=10s", "--", rv.program("probes"), 0.02)
    found = re.search(
        r"saw 302 calls, and the longest took (?:about )?([\d.]+) ms", recording.recorder.stderr
    )
    # On a busy machine, one of the short calls may be the longest.
    whole = recording.report
    assert found and 20 <= float(found[1]) <= (whole["end_ns"] - whole["start_ns"]) / MS


@as_each_user
@retried_from(0.1)
def test_the_cost_of_a_breakpoint_is_not_its_functions(rv, seconds):
    options = "--on-slow", "watched=10s", "-F", 5000
    recording = rv.record(*options, "--", rv.program("calls"), "hot", seconds)
    trapped = recording.samples_in("[breakpoint]", at_least=20)
    assert any(has_calls(sample, "watched", "[breakpoint]") for sample in trapped)


@as_each_user
@pytest.mark.parametrize("trigger", ["--on-call=libplugin:late_work", "--on-slow=late_work=30ms"])
def test_a_library_that_is_loaded_later_for_an_older_thread(rv, trigger):
    library = rv.library("plugin", "-DWORK=late_work")
    target = rv.spawn(rv.program("late_library"), 0.1, library).wait_for("ready")
    recorder = rv.start_recording("-p", target.pid, trigger, *rv.named)
    target.send().wait_for("loaded")
    rv.control("dump", "-o", "drained.rv")
    target.send().wait()
    (fired,) = recorder.finish().report["triggers"]
    assert fired["tid"] == target.told["tid"] and "is loaded yet" in recorder.stderr


def test_each_generation_of_children_has_all_the_breakpoints(rv):
    (rv.folder / "nest").write_text('sleep 0.02\n[ "$1" = 0 ] || sh nest $(($1 - 1))\ntrue\n')
    recording = rv.record("--on-call", "libc:mkdtemp", "--", "sh", "nest", 6)
    assert not [note for note in recording.report["notes"] if "cannot watch" in note]


# Each run has as many places as a thread has breakpoints.
@pytest.mark.parametrize(
    "calls",
    [
        {"shop::Cart::add": [1, 2], "shop::total": [3], "engine::physics::step": [4]},
        {"Cart::add(int)": [1], "named:shop::Cart::add(long, char const*)": [2], "render": [5]},
        {"_ZN4shop4Cart3addEi": [1], "shop::total<long>": [3]},
    ],
    ids=["whole names", "overloads", "instances"],
)
def test_functions_are_named_as_people_write_them(rv, calls):
    options = [word for name in calls for word in ("--on-call", name)]
    triggers = rv.record(*options, "--after", "1m", "--", rv.program("named")).report["triggers"]
    for name, expected in calls.items():
        assert [t["args"][ARGUMENTS[0]] for t in triggers if name.endswith(t["name"])] == expected


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("with_argumnets", "did you mean with_arguments?"),
        ("calls:wached", "did you mean watched"),
        ("libc:memcpy", "several versions"),
    ],
)
def test_a_name_that_is_surely_wrong_costs_no_run(rv, name, advice):
    rv.require_perf()
    failed = rv.run("record", "--on-call", name, "--", rv.program("calls"), "direct", 0, status=1)
    assert advice in failed.stderr and failed.stdout == "" and rv.files() == []


def test_a_name_that_may_come_later_is_only_a_notice(rv):
    recording = rv.record("--on-call", "wached", "--", rv.program("calls"), "direct", 0)
    assert "did you mean watched" in recording.recorder.stderr
    assert "no function named 'wached' was ever loaded" in recording.report["notes"][-1]


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (("--on-slow", "watched"), "handle_request=20ms"),
        (("--on-slow", "watched=20"), "unit"),
        (("--on-slow", "watched=100us"), "raise -F"),
        (("--on-call", ""), "--on-call"),
        (("--on-call", "libc:"), "needs a function's name"),
        (("--after", "1s"), "need a trigger"),
        (("--on-call", "main", "--keep-slowest", 2), "has a length"),
        (("--on-busy", "1s", "--snapshots", 2, "-o", "/dev/null"), "regular file"),
    ],
)
def test_bad_usage(rv, options, advice):
    assert advice in rv.run("record", *options, "--", "true", status=2).stderr


@as_each_user
def test_on_busy_finds_a_stall_in_a_stripped_program(rv):
    program = rv.program("calls", "-s")
    recording = rv.record("--on-busy", "50ms", "--after", "1m", "--", program, "twice", 0.1)
    stall, after = map(json.loads, recording.recorder.stdout.splitlines()[1:])
    # On a busy machine, starting and ending can be stalls of their own.
    (trigger,) = [
        t for t in recording.report["triggers"] if t["start_ns"] <= stall["start"] < t["end_ns"]
    ]
    # It ends with a sleep of 20 ms, which comes between the two calls.
    assert trigger["kind"] == "busy"
    assert stall["end"] <= trigger["end_ns"] < after["start"] - 19 * MS
    assert "went 50 ms without sleeping" in recording.recorder.stderr


@retried
def test_on_busy_ignores_a_thread_that_sleeps_often(rv, seconds):
    target = waiting(rv, "short", 0.3, "sleep")
    recorder = rv.start_recording("-p", target.pid, "--on-busy", "100ms")
    longest = target.send().wait().told
    # A stretch without sleep takes in the end of one call and the start of the next.
    rv.assume(longest["end"] - longest["start"] < 45 * MS, "no call is held up")
    assert not recorder.finish().report["triggers"]


@as_each_user
def test_an_attached_recorder_explains_one_snapshot_and_leaves(rv):
    server = Server(rv)
    recorder = server.attach()
    server.call(4)
    said = recorder.finish().recorder.stderr
    assert re.search(r"watched ran past 30 ms in thread \d+; wrote out.rv \(", said)
    assert re.search(r"\nwatched, .* running, .* waiting for a CPU, .* blocked\n", said)
    assert "nanosleep" in said and "Timeline: rearview view out.rv" in said
    server.call(0)


def test_a_launched_command_runs_on_after_its_snapshot(rv):
    recorder = rv.start_recording(*SLOW, "--", rv.program("calls"), "on_request", 0.04)
    recorder.send(b"\n1").wait_for("waiting for calls")
    assert rv.open("out.rv").report["triggers"]
    assert recorder.send(b"q").finish().report["exit_status"] == 0


def test_after_records_past_the_trigger(rv):
    server = Server(rv)
    recorder = server.attach("--after", "100ms")
    server.call(1)
    report = recorder.finish().report
    assert report["end_ns"] >= report["triggers"][0]["end_ns"] + 100 * MS


def test_triggers_join_a_pending_snapshot(rv):
    server = Server(rv)
    recorder = server.attach("--after", "1m", "--snapshots", 5)
    server.call(1), server.call(1)
    rv.control("stop")
    assert rv.files() == ["out-1.rv"] and len(rv.open("out-1.rv").report["triggers"]) == 2
    assert "1 more trigger followed" in recorder.wait().stderr


def test_a_call_longer_than_the_window_is_whole(rv):
    server = Server(rv)
    recorder = server.attach("--last", "50ms")
    server.call(4)
    (trigger,) = recorder.finish().report["triggers"]
    assert trigger["blocked_ns"] > (4 * STEP_MS - 10) * MS and "open_start" not in trigger


@retried
def test_keep_slowest(rv, seconds):
    server = Server(rv)
    recorder = server.attach("--keep-slowest", 2)
    for count, steps in enumerate((2, 6, 4, 1), 1):
        call = server.call(steps)
        rv.assume(
            call["end"] - call["start"] < (steps + 0.9) * STEP_MS * MS, "the call is not held up"
        )
        rv.await_status(lambda status, count=count: status["triggers"] == count)
        if steps > 1:
            recorder.wait_for(f"wrote out-{count}.rv")
    rv.control("stop")
    assert "more trigger" not in recorder.wait().stderr
    assert rv.files() == ["out-2.rv", "out-3.rv"]


@as_nobody
def test_then_runs_for_each_file_and_its_failure_is_told(rv):
    hook = 'wc -c <"$REARVIEW_SNAPSHOT" >>sizes; echo "$REARVIEW_SNAPSHOT"; exit 3'
    server = Server(rv)
    recorder = server.attach("--snapshots", 2, "--then", hook)
    paths = [rv.folder / f"out-{number}.rv" for number in (1, 2)]
    for path in paths:
        server.call(4)  # Without root, a wait must last until its stack is read.
        recorder.wait_for(str(path))
    assert recorder.wait().stdout.split() == [str(path) for path in paths]
    assert (rv.folder / "sizes").read_text().split() == [str(p.stat().st_size) for p in paths]
    assert recorder.stderr.count("with status 3") == 2


def test_a_slow_then_command_does_not_hold_up_the_next_snapshot(rv):
    server = Server(rv)
    recorder = server.attach("--snapshots", 2, "--then", "until [ -e go ]; do sleep 0.02; done")
    for number in 1, 2:
        server.call(1)
        recorder.wait_for(f"wrote out-{number}.rv")
    assert recorder.status is None
    (rv.folder / "go").touch()
    recorder.wait()


def test_a_marker_after_the_last_snapshot_of_a_series_is_saved(rv):
    server = Server(rv)
    recorder = server.attach("--snapshots", 5)
    server.call(1)
    recorder.wait_for("wrote out-1.rv")
    rv.control("mark", "it lagged again")
    assert recorder.stop().report["marks"][0]["name"] == "it lagged again"


def test_a_stream_holds_triggers_and_markers_in_order(rv):
    server = Server(rv)
    recorder = server.attach("--stream", "--snapshots", 3)
    for number in 1, 2:
        rv.control("mark")
        server.call(1)
        recorder.wait_for(f"wrote out-{number}.rv")
    events = recorder.signal(signal.SIGTERM).finish().events
    landmarks = [event["type"] for event in events if event["type"] in ("mark", "trigger")]
    assert landmarks == ["mark", "trigger"] * 2
    assert [event["time"] for event in events] == sorted(event["time"] for event in events)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def names(trigger):
    return {row["name"]: row["total_ns"] for row in trigger["call_tree"]}


@as_nobody
@pytest.mark.parametrize("options", [("--snapshots", 2), ("--after", "1s")], ids=lambda o: o[0])
@retried
def test_one_command_explains_both_redis_spikes(rv, seconds, options):
    port = free_port()
    major = int(re.search(r"v=(\d+)", tool("redis-server", "--version"))[1])
    debug = ("--enable-debug-command", "local") if major >= 7 else ()
    server = rv.spawn("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", *debug)
    server.wait_for("Ready to accept connections")
    with socket.create_connection(("127.0.0.1", port)) as client:

        def ask(line):
            start = time.monotonic_ns()
            client.sendall(f"{line}\r\n".encode())
            client.recv(4096)
            return range(start, time.monotonic_ns() + MS)

        ask(f"DEBUG POPULATE {int(500_000 * (1 + seconds))}")
        rv.spawn("redis-benchmark", "-p", port, "-t", "get", "-c", 1, "-n", 10**9, "-q")
        recorder = rv.start_recording(
            "-p", server.pid, "--on-slow", "processCommand=20ms", *options
        )
        time.sleep(0.2)
        busy = ask("KEYS *nomatch*")
        time.sleep(0.02)
        asleep = ask("DEBUG SLEEP 0.08")
        time.sleep(0.02)
        # The function is called so often that only a call of twice the limit is sure to be seen.
        rv.assume(len(busy) > 45 * MS, "KEYS is slow")
        recorder.signal(signal.SIGINT).wait()
        ask("PING")
    recording = rv.open(rv.files()[-1])
    # Another command that a busy machine holds up fires too, and may end the recording early.
    recording.samples_in("keysCommand")
    blocks = recording.of_type("blocked")
    caught([b for b in blocks if b["time"] in asleep and b["dur"] > 79 * MS], "the whole sleep")
    triggers = [trigger for trigger in recording.report["triggers"] if "call_tree" in trigger]
    first, second = (
        caught([t for t in triggers if t["time_ns"] in spike], "a spike, while backed off")[-1]
        for spike in (busy, asleep)
    )
    assert names(first)["keysCommand"] > first["running_ns"] / 2
    if Path("/proc/sys/kernel/yama").exists() and "not permitted" in recorder.stderr:
        pytest.skip("Yama keeps a user from reading a server that is not the recorder's child")
    recording.blocks_in("debugCommand")
    assert names(second)["debugCommand"] > 79 * MS
    assert any("nanosleep" in name for name in names(second))
    assert "keysCommand" in recorder.stderr and "debugCommand" in recorder.stderr


def check_the_demo(rv, said):
    assert "handle_request ran past 20 ms" in said
    # An ordinary request that a busy machine holds up takes the one snapshot before the spike.
    recording = rv.open("demo.rv")
    recording.samples_in("evict_old_sessions")
    recording.blocks_in("write_audit_log")
    assert "evict_old_sessions" in said and "write_audit_log" in said


@retried
def test_the_demo_shows_a_triggered_catch(rv, seconds):
    examples = TESTS.parent / "examples"
    (rv.folder / "examples").mkdir()
    tool("gcc", "-O2", examples / "spiky.c", "-o", rv.folder / "examples/spiky")
    shutil.copy(rv.rearview, rv.folder)
    rv.require_perf()
    check_the_demo(rv, rv.spawn(examples / "demo", rv.folder).wait().stderr)
