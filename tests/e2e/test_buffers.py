"""Buffers for each core or each thread, their sizes and limits, and the threads that read them."""

import os
import re
import signal
from pathlib import Path

import pytest

from harness import as_each_user, caught, has_calls, proc_files, retried, retried_from, wait_until

FAMILY = ("early_thread", "early_child", "late_thread", "late_child")
PAGE = os.sysconf("SC_PAGE_SIZE")


def buffers_of(recorder, size):
    """How many rings of that size the kernel says the recorder has mapped."""
    lines = Path(f"/proc/{recorder.pid}/maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in lines if "[perf_event]" in line]
    return sum(int(end, 16) - int(start, 16) == size + PAGE for start, end in spans)


@as_each_user
@pytest.mark.parametrize("launch", [True, False])
@retried
def test_per_thread_buffers_follow_threads_and_children(rv, seconds, launch):
    command = (rv.program("family"), seconds)
    if launch:
        recording = rv.record("--per-thread", "--", *command)
        family = recording.recorder
    else:
        family = rv.spawn(*command).wait_for("ready")
        recorder = rv.start_recording("--per-thread", "-p", family.pid)
        family.send().wait()
        recording = recorder.finish()
    for member in FAMILY:
        samples = recording.samples_in(member)
        assert {(s["pid"], s["tid"]) for s in samples} == {tuple(family.told[member])}
        assert all(sample["complete"] for sample in samples)


@as_each_user
@pytest.mark.parametrize("mode", ["--per-core", "--per-thread"])
@retried
def test_a_busy_thread_crowds_out_a_rare_one_only_in_a_shared_buffer(rv, seconds, mode):
    rare = rv.spawn(rv.program("rare"), seconds).wait_for("ready")
    recorder = rv.start_recording(mode, "--buffer-size", "256K", "-p", rare.pid)
    recorder.signal(signal.SIGSTOP)
    rare.send().wait()
    recording = recorder.signal(signal.SIGCONT).finish()
    assert recording.report["loss"]
    if mode == "--per-thread":
        recording.samples_in("rare_work")
    else:
        assert not [sample for sample in recording.samples if "rare_work" in sample["stack"]]


@as_each_user
def test_buffers_have_the_size_and_number_asked_for(rv):
    rare = rv.spawn(rv.program("rare"), 0).wait_for("ready")
    for mode, count in (("--per-core", os.cpu_count()), ("--per-thread", 2)):
        options = ("--stack-size", "4K", "--buffer-size", "16K")
        recorder = rv.start_recording(mode, *options, "-p", rare.pid)
        assert buffers_of(recorder, 16 << 10) == count
        recorder.stop()


@as_each_user
def test_a_threads_buffer_is_given_back_when_it_ends(rv):
    script = "read cue; for i in 1 2 3 4 5 6; do sleep 0.05; done; echo done; read cue"
    shell = rv.spawn("sh", "-c", f"echo ready; {script}").wait_for("ready")
    sizes = ("--stack-size", "4K", "--buffer-size", "16K", "--total-size-limit", "32K")
    recorder = rv.start_recording("--per-thread", *sizes, "-p", shell.pid)
    shell.send().wait_for("done")
    wait_until(lambda: buffers_of(recorder, 16 << 10) == 1, "only the shell's buffer to be left")
    assert not [loss for loss in recorder.stop().report["loss"] if "buffer" in loss["reason"]]


@as_each_user
@retried
def test_a_thread_past_the_limit_is_reported_by_id(rv, seconds):
    rare = rv.spawn(rv.program("rare"), seconds).wait_for("ready")
    (other,) = {int(name) for name in os.listdir(f"/proc/{rare.pid}/task")} - {rare.pid}
    sizes = ("--buffer-size", "1M", "--total-size-limit", "1M")
    recorder = rv.start_recording("--per-thread", *sizes, "-p", rare.pid)
    rare.send().wait()
    recording = recorder.finish()
    for text in (recorder.stderr, recording.text):
        (tid,) = map(int, re.findall(r"thread (\d+) .* is untraced.*--total-size-limit", text))
        assert tid == max(other, rare.pid)
    assert tid not in {sample["tid"] for sample in caught(recording.samples, "a sample")}
    assert recording.thread(tid)["running_ns"] > 0


def test_per_core_buffers_that_pass_the_limit_fail_at_the_start(rv):
    limit = f"{os.cpu_count() * 256 - 1}K"
    options = ("--buffer-size", "256K", "--total-size-limit", limit)
    rv.require_perf()
    refused = rv.run("record", *options, "--", "touch", "ran", status=1)
    assert "--total-size-limit" in refused.stderr
    assert rv.files() == []
    rv.record("--buffer-size", "256K", "--total-size-limit", f"{os.cpu_count() * 256}K", "true")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--buffer-size 300K -- true", "'300K'"),
        ("--buffer-size 1000001 -- true", "'1000001'"),
        ("--buffer-size 64K -- true", "'64K'"),
        ("--buffer-size 0 -- true", "'0'"),
        ("--buffer-size lots -- true", "'lots'"),
        ("--per-core -t 1", "-t"),
        ("--per-core --per-thread -- true", "not both"),
        ("--per-thread -a", "by CPU"),
        ("--threads 0 -- true", "'0'"),
        ("--threads socket -- true", "cpu, package"),
    ],
)
def test_wrong_buffer_options_are_usage_errors(rv, line, cause):
    assert cause in rv.run("record", *line.split(), status=2).stderr


@as_each_user
@pytest.mark.parametrize("readers", ["cpu", "package", "3"])
@retried
def test_reader_threads_give_the_same_stacks(rv, seconds, readers):
    chain = rv.program("chain")
    script = f"{chain} {seconds} & {rv.program('family')} {seconds}; wait; exec {chain} {seconds}"
    recording = rv.record("--threads", readers, "-F", "4000", "--", "sh", "-c", script)
    for sample in recording.samples_in("inner"):
        assert sample["complete"]
        assert has_calls(sample, "main", "outer", "middle", "inner")
    for member in FAMILY:
        tids = {sample["tid"] for sample in recording.samples_in(member)}
        assert tids == {recording.recorder.told[member][1]}
    times = [sample["time"] for sample in recording.samples]
    assert times == sorted(times)


def test_reader_threads_do_the_reading(rv):
    recorder = rv.start_recording("--threads", "cpu", "--", rv.program("chain"), 60)

    def wakeups():
        names = proc_files(recorder.pid, "task/*/comm")
        readers = [path.parent for path, name in names.items() if name == "rearview-read\n"]
        assert len(readers) == os.cpu_count()
        return sum(int((task / "schedstat").read_text().split()[2]) for task in readers)

    wait_until(lambda: wakeups() > 50, "the readers to be given work")
    recorder.stop(status=128 + signal.SIGINT)


@as_each_user
@retried_from(0.1)
def test_a_stream_pipes_into_a_report(rv, seconds):
    line = f"{rv.rearview} record -o - -- {rv.program('chain')} {seconds} | {rv.rearview} report -"
    report = rv.spawn("bash", "-o", "pipefail", "-c", line).wait().stdout
    # A sample in printf gives main a second callee, and so a row of its own.
    assert re.search(r"main( > |\n.*% +)outer > middle > inner", report)
    assert "exited with status 0" in report


EXEC_FROM_A_THREAD = (
    "import os, sys, threading, time\n"
    "def work():\n"
    "    print('ready', flush=True)\n"
    "    sys.stdin.read(1)\n"
    "    os.execv(sys.argv[1], sys.argv[1:])\n"
    "threading.Thread(target=work).start()\n"
    "time.sleep(600)\n"
)


def exec_unobserved(rv, seconds, *scope):
    """The recorder learns in one go that the main thread has ended and another has its id."""
    successor = ("/bin/sh", "-c", f'echo replaced; read cue; exec "$0" {seconds}')
    python = rv.spawn("/usr/bin/python3", "-c", EXEC_FROM_A_THREAD, *successor, rv.program("chain"))
    recorder = rv.start_recording(*scope, python.wait_for("ready").pid)
    recorder.signal(signal.SIGSTOP)
    python.send().wait_for("replaced")
    return python, recorder.signal(signal.SIGCONT)


@as_each_user
@retried
def test_a_thread_that_takes_the_main_ones_id_gets_a_buffer(rv, seconds):
    python, recorder = exec_unobserved(rv, seconds, "--per-thread", "-p")
    rv.run("status")  # Twice, so that it has drained in between.
    rv.run("status")
    python.send().wait()
    recorder.finish().samples_in("inner")


@as_each_user
def test_a_chosen_thread_is_not_confused_with_the_heir_to_its_id(rv):
    python, recorder = exec_unobserved(rv, 0, "-t")
    assert [row["name"] for row in recorder.finish().report["threads"]] == ["python3"]
    assert python.status is None


@as_each_user
def test_every_thread_that_is_untraced_from_the_start_is_in_the_file(rv):
    script = (
        "import threading, time\n"
        "for _ in range(12):\n"
        "    threading.Thread(target=time.sleep, args=(600,)).start()\n"
        "print('ready', flush=True)\n"
    )
    python = rv.spawn("/usr/bin/python3", "-c", script).wait_for("ready")
    sizes = ("--buffer-size", "128K", "--total-size-limit", "128K")
    recording = rv.record("--per-thread", *sizes, "-d", "20ms", "-p", python.pid)
    tids = {int(task.name) for task in Path(f"/proc/{python.pid}/task").iterdir()}
    assert {loss["tid"] for loss in recording.of_type("loss")} == tids - {python.pid}
    assert "12 threads untraced" in recording.text
