"""Times and causes are right with each privilege, against what the workloads say of themselves."""

import json
import re

import pytest
from machines import ARM, X86, on, with_privileges

from harness import MS, has_calls

STALL_NS = 80 * MS  # In tests/programs/planted.


def after_settling(command):
    """The first sleep's stack makes the recorder read the kernel's symbols, on the only CPU."""
    return f"sh -c 'sleep 0.01; sleep 0.4; exec {command}'"


def check_planted_cause(guest, user, stall, preparation=""):
    command = after_settling(f"{guest.program('planted')} {stall}")
    script = f"{preparation}\nrearview record -o out.rv --on-slow request=20ms -- {command}"
    run = guest.run(script, user)
    answer = run.told
    (trigger,) = run.open().report["triggers"]
    causes = trigger["causes"]
    assert sum(cause["dur_ns"] for cause in causes) == trigger["end_ns"] - trigger["start_ns"]
    if answer["kind"] == "running":  # The culprit really waits for the CPU as well.
        causes = [cause for cause in causes if cause["kind"] != "cpu_contention"]
        assert causes[0]["dur_ns"] == pytest.approx(STALL_NS, rel=0.1), trigger["summary"]
    found = causes[0]["kind"], causes[0].get("thread"), len(causes[0]["chain"])
    assert found == (answer["kind"], answer["thread"], answer["hops"]), trigger["summary"]
    assert not answer["function"] or answer["function"] in causes[0]["stack"]
    assert answer["object"] in json.dumps([causes[0].get("object"), causes[0]["chain"][:1]])


@on(X86 + ARM, short=X86[:1])
@with_privileges("root", "perf", "denied")
def test_a_locks_holder_is_named(guest, user):
    check_planted_cause(guest, user, "mutex-running")


@on(X86)
@pytest.mark.parametrize("stall", ["lock-then-socket", "contention"])
def test_causes_that_the_scheduler_shows(guest, stall):
    check_planted_cause(guest, "root", stall)


@on(X86)
def test_a_cpu_quota_is_named(guest):
    quota = """
        echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
        mkdir -p /sys/fs/cgroup/planted
        echo 10000 100000 >/sys/fs/cgroup/planted/cpu.max
        export PLANTED_CGROUP=/sys/fs/cgroup/planted/cgroup.procs
    """
    check_planted_cause(guest, "root", "throttled", quota)


@on([X86[1], ARM[0]])
@with_privileges("root", "perf", "denied")
def test_the_readmes_example_agrees_with_its_own_clock(guest, user):
    command = f"rearview record -o out.rv --on-slow handle_request=20ms -- {guest.program('spiky')}"
    run = guest.run(command, user)
    recording = run.open()
    (trigger,) = recording.report["triggers"]
    own_ns = float(re.search(r"took ([\d.]+) ms", run.stdout)[1]) * MS
    # An end that comes from a sample is off by up to its period, and the timer's is a tick.
    period_ns = 1000 * MS / recording.report["sample_hz"]
    assert trigger["end_ns"] - trigger["start_ns"] == pytest.approx(own_ns, abs=2 * period_ns)
    assert "evict_old_sessions" in trigger["causes"][0]["stack"]
    assert trigger["causes"][0]["kind"] == "running"


def check_shares(recording):
    for name in "larger_share", "smaller_share":
        own_ns = recording.recorder.told[name]
        assert recording.function(name)["total_ns"] == pytest.approx(own_ns, rel=0.1)
        assert all(has_calls(sample, "main", name) for sample in recording.samples_in(name))


@on(ARM)
@pytest.mark.parametrize(("options", "event"), [("", "cpu-clock"), ("-e cycles", "cycles")])
def test_with_a_cycle_counter_the_clock_is_the_default_and_both_are_right(guest, options, event):
    run = guest.run(f"rearview record -o out.rv {options} -- {guest.program('shares')} 0.2")
    recording = run.open()
    assert {sample["event"] for sample in recording.samples} == {event}
    check_shares(recording)


@on(X86)
def test_the_whole_system(guest):
    command = after_settling(f"{guest.program('shares')} 0.2")
    recording = guest.run(f"rearview record -o out.rv -a -- {command}").open()
    check_shares(recording)
    assert {"shares", "rearview", "init", "kthreadd"} <= {
        thread["process"] for thread in recording.report["threads"]
    }
    assert recording.report["complete_samples"] >= 0.95 * recording.report["samples"]
    assert recording.report["loss"] == []


@on(X86[1:], short=X86)
@with_privileges("root", "perf")
def test_a_low_limit_on_the_sample_rate_changes_no_time(guest, user):
    guest.run("sysctl kernel.perf_event_max_sample_rate=500")
    run = guest.run(f"rearview record -o out.rv -- {guest.program('shares')} 0.4", user)
    recording = run.open()
    assert "perf_event_max_sample_rate" in run.stderr and recording.report["sample_hz"] <= 500
    assert recording.report["loss"] == []
    check_shares(recording)
