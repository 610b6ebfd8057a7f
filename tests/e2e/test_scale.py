"""What a recording takes of the machine: with many threads, and with an idle target.

Root's recording of many threads hears of mappings on whole CPUs, so it runs in a PID namespace.
"""

import ctypes
import os
import platform
import re
import signal
import struct
import time
from pathlib import Path

import pytest

from harness import MS, as_each_user, as_nobody, as_root, retried, wait_until

ALONE = ("unshare", "--pid", "--fork", "--mount-proc", "--kill-child")
CPUS = os.sysconf("SC_NPROCESSORS_CONF")


def child_of(process):
    return int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())


def attach_alone(rv, threads, *arguments):
    """Returns the pool, the recorder, and the recorder's id outside the namespace."""
    pool = rv.program("pool", "-pthread"), threads, *arguments
    target = rv.spawn("sh", "-c", '"$@"; sleep 60', "-", *pool, under=ALONE).wait_for("ready")
    enter = "nsenter", f"--target={child_of(target)}", "--pid", "--mount", f"--wd={rv.folder}"
    recorder = rv.start_recording("-p", "pool", under=enter)
    return target, recorder, child_of(recorder)


def perf_descriptors(pid):
    return sum("perf_event" in os.path.realpath(fd) for fd in Path(f"/proc/{pid}/fd").iterdir())


def ring_sizes(pid):
    maps = Path(f"/proc/{pid}/maps").read_text()
    return [int(b, 16) - int(a, 16) for a, b in re.findall(r"(\w+)-(\w+) .*anon_inode", maps)]


def status_number(pid, field):
    return int(re.search(rf"^{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1])


def wakes_within(recorder, seconds):
    before = status_number(recorder.pid, "voluntary_ctxt_switches")
    time.sleep(seconds)
    return status_number(recorder.pid, "voluntary_ctxt_switches") - before


def assert_each_spin_has_its_time(recording):
    recording.require_no_loss()
    for function in "spin_first", "spin_in_child", "spin_last":
        assert recording.function(function)["total_ns"] == pytest.approx(100 * MS, rel=0.25)


@as_root
def test_descriptors_and_locked_memory_do_not_grow_with_threads(rv):
    taken = []
    for threads in 300, 2000:
        target, recorder, pid = attach_alone(rv, threads, "sleep")
        taken.append((perf_descriptors(pid), sum(ring_sizes(pid))))
        target.send()
        assert len(recorder.finish().report["threads"]) == threads
    assert taken[0] == taken[1]


@as_root
@retried
def test_every_thread_of_a_large_pool_is_sampled_as_the_clocks_change_over(rv, seconds):
    target, recorder, _ = attach_alone(rv, 140)
    target.send()
    recording = recorder.finish()
    assert_each_spin_has_its_time(recording)
    # These end within a period, so only a CPU's clock can catch them. It would give 180 samples.
    recording.samples_in("spin_briefly", at_least=40)


@as_nobody
@retried
def test_a_users_many_threads_take_one_descriptor_for_each_cpu(rv, seconds):
    threads = 2 + 512 // CPUS
    target = rv.spawn(rv.program("pool", "-pthread"), threads).wait_for("ready")
    recorder = rv.start_recording("-p", target.pid)
    assert perf_descriptors(recorder.pid) <= (threads + 2) * CPUS + threads
    target.send()
    recording = recorder.finish()
    assert_each_spin_has_its_time(recording)
    assert len(recording.report["threads"]) == threads + 601


@as_nobody
def test_too_few_descriptors_for_the_threads_names_a_limit_that_works(rv):
    threads = 150 + 16 * CPUS
    target = rv.spawn(rv.program("pool", "-pthread"), threads).wait_for("ready")
    limit = 100 + 16 * CPUS
    failed = rv.run("record", "-p", target.pid, under=("prlimit", f"--nofile={limit}"), status=1)
    (needed,) = re.findall(r"ulimit -n (\d+)", failed.stderr)
    recorder = rv.start_recording("-p", target.pid, under=("prlimit", f"--nofile={needed}"))
    used = len(os.listdir(f"/proc/{recorder.pid}/fd"))
    assert used < int(needed) < used + 300
    assert len(recorder.stop().report["threads"]) == threads


@as_each_user
@retried
def test_the_recorder_sleeps_while_its_target_does_and_wakes_with_it(rv, seconds):
    target = rv.spawn(rv.program("pool", "-pthread"), 20, "sleep").wait_for("ready")
    recorder = rv.start_recording("-p", target.pid)
    wait_until(lambda: wakes_within(recorder, 0.2) <= 1, "the recorder to sleep")
    # The target's next wait is much shorter than the recorder's sleep.
    target.send()
    recording = recorder.finish()
    recording.require_no_loss()
    (block,) = recording.blocks_in("sleep_after_idling")
    assert block["syscall"] == "clock_nanosleep"


@as_root
@pytest.mark.parametrize(("mode", "hz"), [("exec", 999), ("births", 50)])
@retried
def test_a_thread_that_gets_a_second_clock_is_sampled_by_just_one(rv, seconds, mode, hz):
    target = rv.spawn(rv.program("late_clocks", "-pthread"), mode).wait_for("ready")
    recorder = rv.start_recording("-p", target.pid, "-F", hz)
    target.send()
    recording = recorder.finish()
    recording.require_no_loss()
    assert recording.function("spin_and_exit")["total_ns"] == pytest.approx(400 * MS, rel=0.16)


SERVER_THAT_HANGS = """
import select, time
print("ready", flush=True)
select.select([0], [], [])
time.sleep(60)
"""


@as_each_user
def test_the_recorder_stays_awake_for_a_stall_of_an_idle_server(rv):
    target = rv.spawn("/usr/bin/python3", "-c", SERVER_THAT_HANGS).wait_for("ready")
    recorder = rv.start_recording("-p", target.pid, "--on-stall", "10s")
    wait_until(lambda: wakes_within(recorder, 0.2) <= 1, "the recorder to sleep")
    target.send()
    time.sleep(0.1)
    assert wakes_within(recorder, 0.5) > 3


def take_breakpoints(pid):
    """Opens breakpoints on the thread until it has none left."""
    number = {"x86_64": 298, "aarch64": 241}[platform.machine()]
    exclude_kernel, execute, length = 1 << 5, 4, 8 if platform.machine() == "x86_64" else 4
    attr = struct.pack("=II32xQ4xIQQ", 5, 72, exclude_kernel, execute, 0x10000, length)
    taken = []
    while (fd := ctypes.CDLL(None).syscall(number, attr, pid, -1, -1, 0)) >= 0:
        taken.append(fd)
    return taken


@as_root
def test_a_stalls_breakpoint_is_opened_once_one_is_free(rv):
    target = rv.spawn("/usr/bin/python3", "-c", SERVER_THAT_HANGS).wait_for("ready")
    taken = take_breakpoints(target.pid)
    if not taken:
        pytest.skip("this machine has no breakpoints")
    recorder = rv.start_recording("-p", target.pid, "--on-stall", "10s")
    wait_until(lambda: wakes_within(recorder, 0.1) <= 1, "the recorder to sleep")
    before = perf_descriptors(recorder.pid)
    for fd in taken:
        os.close(fd)
    wait_until(lambda: perf_descriptors(recorder.pid) > before, "the breakpoint")


@as_nobody
def test_ticks_that_a_clock_misses_at_switches_are_not_put_down_to_a_full_buffer(rv):
    options = "-e", "cpu-clock", "-c", 20000, "--stack-size", 0
    recording = rv.record(*options, "--", rv.program("lookalikes"))
    assert not [loss for loss in recording.report["loss"] if "was full" in loss["reason"]]


CROWD_AND_A_LOCK = """
import threading, time
for _ in range(47):
    threading.Thread(target=time.sleep, args=[60]).start()
print("ready", flush=True)
while True:
    threading.Event().wait(0.3)
"""


@as_nobody
def test_watchpoints_leave_locked_memory_for_a_triggers_breakpoints(rv):
    limit = 4 << 20
    target = rv.spawn("/usr/bin/python3", "-c", CROWD_AND_A_LOCK).wait_for("ready")
    options = "-p", target.pid, "--on-stall", "10s"
    recorder = rv.start_recording(*options, under=("prlimit", f"--memlock={limit}"))
    wait_until(lambda: (68 << 10) in ring_sizes(recorder.pid), "the watchpoints")
    time.sleep(0.4)
    allowed = limit + CPUS * 1024 * int(Path("/proc/sys/kernel/perf_event_mlock_kb").read_text())
    # The recorder holds the spare memory itself for a moment, and its bells are small.
    taken = sum(size for size in ring_sizes(recorder.pid) if size not in (8 << 10, 516 << 10))
    assert taken <= allowed - (512 << 10)


@as_nobody
def test_a_call_whose_long_wait_was_never_read_is_not_called_short(rv):
    target = rv.spawn(rv.program("pool", "-pthread"), 2, "sleep").wait_for("ready")
    recorder = rv.start_recording("-p", target.pid, "--on-slow", "sleep_after_idling=50ms")
    os.kill(recorder.pid, signal.SIGSTOP)
    target.send().wait()
    os.kill(recorder.pid, signal.SIGCONT)
    recorder.wait()
    assert "the longest took" not in recorder.stderr
    assert "a call may have included a long wait" in recorder.stderr
