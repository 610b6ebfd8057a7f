"""A trigger names the cause that a workload planted. bench/causes.py scores the whole suite."""

import json
import platform
import re

import pytest

from harness.perfetto import query
from harness.retry import caught, retried
from harness.sandbox import as_each_user, as_nobody, as_root
from harness.stage import TESTS


def record_stall(rv, name, *wrapper, **options):
    program = rv.tool(sorted((TESTS / "programs/planted").glob("*.c")))
    recording = rv.record("--on-slow", "request=20ms", "--", *wrapper, program, name, **options)
    recording.require_no_loss()
    return recording


def planted_cause(recording):
    """Checks what holds for every stall, and returns the cause that should be the planted one."""
    answer = json.loads(recording.recorder.stdout)
    (trigger,) = caught(recording.report["triggers"], "the trigger")
    length_ns = trigger["end_ns"] - trigger["start_ns"]
    assert sum(cause["dur_ns"] for cause in trigger["causes"]) == length_ns
    # On a busy machine, any thread may really wait for a CPU for longer than the stall lasts.
    causes = [c for c in trigger["causes"] if "waiting for a CPU" not in c["doing"]]
    for cause in causes:
        if cause["dur_ns"] > length_ns / 4:
            named = {cause.get("thread"), *(link["thread"] for link in cause["chain"])}
            assert not named & {"bystander", "waiter"}, trigger["summary"]
    # A recorder that gets no CPU reads no evidence, and then says so.
    known = [c for c in causes[:1] if c["kind"] != "unknown" or c.get("deadlock")]
    (cause,) = caught(known, f"evidence, in: {trigger['summary']}")
    assert ("deadlock" if cause.get("deadlock") else cause["kind"]) == answer["kind"]
    assert (cause["thread"], len(cause["chain"])) == (answer["thread"], answer["hops"])
    assert not answer["function"] or answer["function"] in cause["stack"]
    assert answer["object"] in json.dumps([cause.get("object"), cause["chain"][:1]])
    return cause


@as_each_user
@pytest.mark.parametrize(
    "stall",
    [
        "convoy",
        "semaphore",
        "five-hops",
        "busy-server",
        "flock",
        "last-latch",
        "deadlock",
        "mutex-timeout",
        "shared-condition",
        "reactor-and-worker",
    ],
)
@retried
def test_the_planted_cause_is_named(rv, stall, seconds):
    planted_cause(record_stall(rv, stall))


AMONG_NAPS = """
import subprocess, sys, time
def nap(): time.sleep(0.00002)
for _ in range(2000): nap()
with subprocess.Popen(sys.argv[1:]) as child:
    while child.poll() is None: nap()
"""


@as_nobody
@pytest.mark.parametrize("stall", ["semaphore", "five-hops"])
@retried
def test_a_target_that_switches_all_the_time_still_has_a_triggers_waits_watched(rv, stall, seconds):
    planted_cause(record_stall(rv, stall, "/usr/bin/python3", "-c", AMONG_NAPS))


@as_nobody
@pytest.mark.parametrize("stall", ["mutex-running", "pipe-process", "session"])
@retried
def test_with_perf_denied_owners_and_peers_still_name_it(rv, stall, seconds):
    recording = record_stall(rv, stall, under=rv.denying("perf_event_open"))
    cause = planted_cause(recording)
    assert {link["evidence"] for link in cause["chain"]} <= {"owner", "peer"}
    assert ("for its client culprit" in recording.report["triggers"][0]["summary"]) == (
        stall == "session"
    )


@as_nobody
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the proof needs a decoder")
@retried
def test_with_perf_denied_a_call_that_is_followed_by_exit_is_one_call(rv, seconds):
    planted_cause(record_stall(rv, "compute", under=rv.denying("perf_event_open")))


@as_nobody
@retried
def test_brief_waits_of_other_threads_are_a_loss_only_in_the_full_report(rv, seconds):
    recording = rv.record("--on-slow", "request=100ms", "--", rv.program("nappers"))
    caught(recording.report["triggers"], "the trigger")
    caught(re.findall(r"Loss: .* ended before", recording.text), "such a loss")
    assert "Cause:" in recording.recorder.stderr and "ended before" not in recording.recorder.stderr


@as_nobody
def test_the_timer_samples_a_program_whose_trigger_is_not_loaded_at_the_start(rv):
    options = "--sampler", "timer", "--on-slow", "request=1s"
    assert rv.record(*options, "--", "env", rv.program("wavering"), 1).samples_in("descend")


@as_nobody
@retried
def test_a_client_is_not_blamed_if_its_server_may_be_waiting_for_something_else(rv, seconds):
    recording = record_stall(rv, "session-with-helper", under=rv.denying("perf_event_open"))
    (trigger,) = caught(recording.report["triggers"], "the trigger")
    caught([cause for cause in trigger["causes"] if cause["chain"]], "the session")
    assert not re.search("bystander|its client", json.dumps(trigger["causes"]))


@as_root
@pytest.mark.parametrize("evidence", ["wake", "peer"])
@retried
def test_a_peer_that_is_not_recorded_is_named_with_the_way_to_record_it(rv, evidence, seconds):
    """Without wake events the recorder searches other processes, so there must be none but ours."""
    alone = "unshare", "--pid", "--fork", "--kill-child", "--mount-proc"
    piped = "sh", "-c", f'sleep {0.5 + seconds} | "$@"', "sh"
    denied = rv.denying("perf_event_open") if evidence == "peer" else ()
    recording = rv.record("--on-slow", "libc:read=20ms", "--", "cat", under=alone + piped + denied)
    causes = [cause for trigger in recording.report["triggers"] for cause in trigger["causes"]]
    (cause,) = caught([cause for cause in causes if cause["chain"]], "the other side")
    assert (cause["kind"], cause["thread"]) == ("network", "sleep")
    assert [(link["waited_on"], link["evidence"]) for link in cause["chain"]] == [
        ("pipe", evidence)
    ]
    assert cause["advice"].endswith(f"-p {cause['chain'][0]['pid']},{cause['pid']}")


@as_root
@retried
def test_the_terminal_the_report_and_perfetto_tell_the_same_chain(rv, seconds):
    recording = record_stall(rv, "lock-then-socket")
    cause = planted_cause(recording)
    assert [link["waited_on"] for link in cause["chain"]] == ["futex", "socket"]
    summary = recording.report["triggers"][0]["summary"]
    for text in recording.recorder.stderr, recording.text:
        assert f"Cause: {summary}" in re.sub(r"\s+", " ", text)
        assert re.search(r"waiting for culprit .*\n.*receive_under_lock > read\n", text)
    rv.run("export", recording.path, "-o", "chain.pftrace")
    ends = "from flow join slice a on a.id = slice_out join slice b on b.id = slice_in"
    arrows = query(rv.folder / "chain.pftrace", arrows=("a.name, b.name", ends))["arrows"]
    middle = f"waiting for culprit ({cause['tid']})"
    assert [summary, middle] in arrows
    assert {start for start, _ in arrows} == {summary, middle}
