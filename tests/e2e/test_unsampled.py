"""CPU time that got no samples, against the workload's own CPU clocks."""

import pytest

from harness import caught, retried_from
from harness.perfetto import query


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


@retried_from(0.1)
def test_long_threads_are_not_blamed(rv, seconds):
    recording = rv.record("--", rv.program("brief"), "threads", 4, seconds)
    caught(recording.samples, "samples", at_least=100)
    assert recording.report["unsampled_ns_by_cause"]["short_threads"] == 0
