"""CPU time that got no samples, against the workload's own CPU clocks.

Root samples a target of many short threads with the CPUs' clocks, which do not miss them.
"""

import re

import pytest

from harness import as_nobody, caught, retried_from
from harness.perfetto import query


@as_nobody
@pytest.mark.parametrize("kind, count", [("threads", 2000), ("processes", 500)])
def test_the_time_of_short_threads_is_reported(rv, kind, count):
    # At this rate no child lives for a period, even on a slow machine.
    recording = rv.record("-F", 99, "--", rv.program("brief"), kind, count, 0.0003)
    report, told = recording.report, recording.recorder.told
    short_ns = report["unsampled_ns_by_cause"]["short_threads"]
    assert len(report["threads"]) == count + 1
    # A child reads its clock before it exits, so the truth is somewhat more than it says.
    assert told["children"] / 2 < short_ns + report["sampled_ns"]
    assert 0 < short_ns < 3 * (told["children"] + told["parent"])
    assert "short threads" in recording.text

    losses = [loss for loss in recording.of_type("loss") if loss.get("cause") == "short_threads"]
    assert sum(loss["cpu_ns"] for loss in losses) == short_ns
    times = [event["time"] for event in recording.events]
    assert times == sorted(times)
    rv.run("export", recording.path, "-o", "out.pftrace")
    drawn = "extract_arg(arg_set_id, 'debug.cpu_ns')", "from slice where name glob '*short threads'"
    assert sum(ns for (ns,) in query(rv.folder / "out.pftrace", drawn=drawn)["drawn"]) == short_ns


@as_nobody
def test_threads_that_live_on_are_not_blamed(rv):
    """Each has run for less than a period, so none has a sample. But none has ended."""
    script = (
        "import sys, threading, time\n"
        "go = threading.Event()\n"
        "def work():\n"
        "    go.wait()\n"
        "    while time.thread_time() < 0.004: pass\n"
        "    done.wait(); time.sleep(60)\n"
        "done = threading.Barrier(61)\n"
        "for _ in range(60): threading.Thread(target=work).start()\n"
        "print('ready', flush=True); sys.stdin.read(1); go.set()\n"
        "done.wait(); print('done', flush=True); time.sleep(60)\n"
    )
    target = rv.spawn("python3", "-c", script).wait_for("ready")
    recorder = rv.start_recording("-F", 99, "-p", target.pid)
    target.send()
    target.wait_for("done")
    report = recorder.stop().report
    assert report["unsampled_ns"] > 0 == report["unsampled_ns_by_cause"]["short_threads"]


@retried_from(0.1)
def test_long_threads_are_not_blamed(rv, seconds):
    recording = rv.record("--", rv.program("brief"), "threads", 4, seconds)
    caught(recording.samples, "samples", at_least=100)
    assert recording.report["unsampled_ns_by_cause"]["short_threads"] == 0


KERNEL_AND_NAPS = """
import os, time
while time.process_time() < 0.4:
    os.urandom(1 << 18)
    for nap in [0.00002] * 20 + [0.001]:
        time.sleep(nap)
"""


@as_nobody
@retried_from(1)
def test_waits_with_no_stack_do_not_hide_that_the_rest_was_in_the_kernel(rv, seconds):
    recording = rv.record("--", "python3", "-c", KERNEL_AND_NAPS)
    recording.require_no_loss()
    caught(re.findall(r"Loss: .* ended before", recording.text), "waits with no stack")
    assert recording.report["unsampled_ns_by_cause"]["kernel"] > recording.report["sampled_ns"]
