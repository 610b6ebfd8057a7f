"""Wakers and the stacks of waits: what eBPF gives root, and what is counted as lost without it."""

import ctypes
import json
import os
import platform
import signal
import time
from pathlib import Path

import pytest

from harness import (
    MS,
    SECOND,
    Unsupported,
    as_each_user,
    as_nobody,
    as_root,
    caught,
    has_calls,
    proc_files,
    retried,
    wait_until,
)


def ebpf_programs(pid):
    """The ids of the programs that the process holds."""
    lines = "".join(proc_files(pid, "fdinfo/*").values()).splitlines()
    return {int(line.split()[1]) for line in lines if line.startswith("prog_id:")}


def is_loaded(program):
    """By BPF_PROG_GET_FD_BY_ID."""
    number = {"x86_64": 321, "aarch64": 280}[platform.machine()]
    fd = ctypes.CDLL(None).syscall(number, 13, (ctypes.c_uint32 * 3)(program), 12)
    if fd >= 0:
        os.close(fd)
    return fd >= 0


def start_recording(rv, *arguments, **options):
    recorder = rv.start_recording(*arguments, **options)
    if "waits have fewer wakers" in recorder.stderr:
        raise Unsupported(recorder.stderr)
    return recorder


def record_woken(rv, under=()):
    recorder = start_recording(rv, "--", rv.program("woken", "-pthread"), under=under)
    recorder.wait_for("ready")
    time.sleep(0.005)
    recorder.send()
    return recorder.finish()


def wakers(recording, function):
    blocks = recording.blocks_in(function)
    return [
        block.get("woken_by") and (block["woken_by"]["tid"], block["woken_by"]["name"])
        for block in blocks
    ]


@as_root
@pytest.mark.parametrize("under", [(), ("unshare", "--pid", "--fork", "--mount-proc")])
@retried
def test_each_wait_names_its_true_waker_after_many_births(rv, under, seconds):
    recording = record_woken(rv, under)
    recording.require_no_loss()
    told = recording.recorder.told
    for function in "wait_for_sleep", "wait_for_timerfd":
        assert set(wakers(recording, function)) == {(0, "timer")}
    # A busy kernel may leave the packet to ksoftirqd. The bystander is never the answer.
    assert set(wakers(recording, "wait_for_packet")) <= {
        (told["sender"], "sender"),
        (0, "interrupt"),
    }
    caught([waker for waker in wakers(recording, "wait_for_packet") if waker[0]], "the sender")
    test = Path("/proc/self/comm").read_text().strip()
    assert wakers(recording, "wait_for_stranger") == [(0 if under else os.getpid(), test)]

    # The main thread switches far too often for a stack each time.
    waits = [*recording.of_type("blocked"), *recording.of_type("preempted")]
    first_ns = recording.blocks_in("wait_for_sleep")[0]["time"]
    long = [w for w in waits if w["tid"] == told["woken"] and w["time"] > first_ns]
    assert not [w for w in long if w["dur"] > 1.1 * MS and not w.get("complete")]
    for block in recording.blocks_in("pause_in_chatter"):
        assert has_calls(block, "main", "pause_in_chatter")
        assert not [frame for frame in block["stack"] if "bpf" in frame or "irq_work" in frame]
    caught(recording.blocks_in("pause_in_chatter"), "pauses that blocked", at_least=15)
    # Of a thread so busy, a wait that is over within 100 us has no waker.
    pauses = [waker for waker in wakers(recording, "pause_in_chatter") if waker]
    assert set(caught(pauses, "pauses with wakers", at_least=15)) == {(0, "timer")}


@as_root
@pytest.mark.parametrize("flags", [(), ("-DALIGNMENT=64",)], ids=["plain", "realigned"])
@retried
def test_waits_that_look_alike_to_the_kernel_keep_their_own_stacks(rv, seconds, flags):
    recording = start_recording(rv, "--", rv.program("lookalikes", *flags)).finish()
    recording.require_no_loss()
    stacks = {way: [] for way in range(4)}
    blocks = recording.blocks_in("block")
    for wait in map(json.loads, recording.recorder.stdout.splitlines()):
        stacks[wait["way"]] += [
            b["stack"] for b in blocks if wait["start"] < b["time"] < wait["end"]
        ]
    for way, found in stacks.items():
        for stack in caught(found, f"waits of way {way}", at_least=3):
            callers = ["main", "right" if way == 1 else "left", *["nest"] * (2 if way == 2 else 1)]
            assert stack[stack.index("main") : stack.index("block")] == callers
            assert any("timerfd" in frame for frame in stack) == (way != 3)


@as_root
def test_nothing_stays_in_the_kernel_after_the_recorder_is_killed(rv):
    target = rv.spawn(rv.program("woken", "-pthread"))
    target.wait_for("ready")
    recorder = start_recording(rv, "-p", target.pid)
    programs = ebpf_programs(recorder.pid)
    assert programs
    assert all(map(is_loaded, programs))
    recorder.signal(signal.SIGKILL).wait(-signal.SIGKILL)
    wait_until(lambda: not any(map(is_loaded, programs)), "the programs to be unloaded")


@as_nobody
@retried
def test_long_waits_that_get_no_stack_are_counted_as_loss(rv, seconds):
    recording = record_woken(rv)
    recording.require_no_loss()
    recording.check_unread_waits()


@as_nobody
@retried
def test_a_busy_servers_unread_waits_are_loss_but_a_timed_calls_are_read(rv, seconds):
    recording = rv.record("--on-slow", "request=10s", "--", rv.program("nappers"))
    recording.require_no_loss()
    blocks = [b for b in recording.of_type("blocked") if b["dur"] >= MS and not b.get("open_end")]
    recording.check_unread_waits()
    caught(recording.blocks_in("request"), "the call's 20 waits", at_least=12)

    # There are 2,000 reads at first and 1,000 a second, and each thread has ten a second more.
    read = [b for b in blocks if b.get("stack") and b["dur"] < 20 * MS]
    lasted = (max(b["time"] + b["dur"] for b in blocks) - min(b["time"] for b in blocks)) / SECOND
    assert len(read) <= 2000 + 1000 * lasted + 61 * (10 * lasted + 2) + 20


@as_nobody
@retried
def test_a_busy_servers_slow_calls_fire_while_their_function_is_backed_off(rv, seconds):
    options = "--on-slow", "request=6ms", "--after", "10s"
    recording = rv.record(*options, "--", rv.program("nappers"), "hot")
    assert "backed off" in recording.recorder.stderr
    triggers = recording.report["triggers"]
    calls = map(json.loads, recording.recorder.stdout.splitlines())
    found = [
        call
        for call in calls
        if any(t["start_ns"] < call["end"] and call["start"] < t["end_ns"] for t in triggers)
    ]
    caught(found, "the 8 slow calls", at_least=5)


@as_each_user
def test_switches_that_find_no_room_are_loss_and_leave_states_unknown(rv):
    target = rv.spawn(rv.program("woken", "-pthread"), "chatter").wait_for("ready")
    recorder = start_recording(rv, "-p", target.pid)
    recorder.signal(signal.SIGSTOP)
    target.send().wait_for("done")
    time.sleep(0.05)
    stopped_ns = time.monotonic_ns()
    recording = recorder.signal(signal.SIGCONT).stop()
    # Each round is two switches, of two records each, and a CPU has room for at most 32,768.
    lost = [loss["count"] for loss in recording.report["loss"] if "scheduling" in loss["reason"]]
    assert sum(lost) >= 40000 - 32768
    states = [s for type in ("running", "preempted", "blocked") for s in recording.of_type(type)]
    assert len(states) > 1000
    assert not [s for s in states if s["time"] < stopped_ns < s["time"] + s["dur"]]


@as_root
@retried
def test_a_thread_that_calls_exec_keeps_its_states(rv, seconds):
    recording = start_recording(rv, "--", rv.program("woken", "-pthread"), "exec").finish()
    recording.require_no_loss()
    caught(recording.blocks_in("wait_for_sleep"), "the sleeps just after the exec", at_least=5)
    assert set(wakers(recording, "wait_for_sleep")) == {(0, "timer")}


@as_root
@retried
def test_samples_keep_their_rate_as_the_target_gets_busy_and_calms_down(rv, seconds):
    recording = start_recording(rv, "--", rv.program("woken", "-pthread"), "phases").finish()
    recording.require_no_loss()
    for function in "spin_when_busy", "spin_when_calm":
        assert recording.function(function)["total_ns"] == pytest.approx(200 * MS, rel=0.25)


@as_root
@retried
def test_threads_that_take_turns_on_a_cpu_keep_their_samples(rv, seconds):
    recording = start_recording(rv, "--", rv.program("woken", "-pthread"), "turns").finish()
    recording.require_no_loss()
    assert recording.function("spin_in_turn")["total_ns"] == pytest.approx(200 * MS, rel=0.2)


@as_root
@retried
def test_without_ebpf_perf_gives_the_same_times_and_stacks(rv, seconds):
    under = "unshare", "--pid", "--fork", "--mount-proc", *rv.denying("bpf")
    turns = rv.record("--", rv.program("woken", "-pthread"), "turns", under=under)
    assert "waits have fewer wakers" in turns.recorder.stderr
    turns.require_no_loss()
    assert turns.function("spin_in_turn")["total_ns"] == pytest.approx(200 * MS, rel=0.2)
    for block in turns.blocks_in("do_something_else"):
        assert block["complete"] and "schedule" in block["stack"]
