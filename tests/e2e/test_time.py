"""Running, preempted and blocked time, against the workloads' own clocks."""

import itertools
import signal
import time

import pytest

from harness import (
    MS,
    as_each_user,
    as_nobody,
    caught,
    has_calls,
    retried,
    retried_from,
)

BUILDS = ["-O2", "-O2 -fno-omit-frame-pointer", "-O0 -fno-omit-frame-pointer", "-O2 -static"]


@as_each_user
@retried_from(0.3)
def test_shares_of_time_match_the_workloads_clock(rv, seconds):
    recording = rv.record("--", rv.program("shares"), seconds)
    recording.samples_in("smaller_share", at_least=60)
    recording.require_no_loss()
    own = recording.recorder.told
    for name in "larger_share", "smaller_share":
        assert recording.function(name)["total_ns"] == pytest.approx(own[name], rel=0.2)
    busiest = [row["name"] for row in recording.report["functions"][:2]]
    assert busiest == ["larger_share", "smaller_share"]


@as_each_user
@retried_from(0.1)
def test_every_threads_time_adds_up(rv, seconds):
    recording = rv.record("--", rv.program("crowd"), seconds)
    recording.require_no_loss()
    own = recording.recorder.told
    start = own.pop("start")
    assert len(own) == 3
    for tid, clocks in own.items():
        row = recording.thread(int(tid))
        waits = [e for e in recording.events if e.get("tid") == int(tid) and "dur" in e]
        for state in "preempted", "blocked":
            assert row[f"{state}_ns"] == sum(e["dur"] for e in waits if e["type"] == state)
        for earlier, later in itertools.pairwise(waits):
            assert earlier["time"] + earlier["dur"] <= later["time"]

        # Time stolen by a hypervisor counts as running here, but not on the thread's clock.
        assert 0.95 * clocks["cpu"] <= row["running_ns"] <= 1.5 * clocks["cpu"]
        assert row["blocked_ns"] >= 0.99 * seconds * 1e9
        assert row["preempted_ns"] >= 0.5 * seconds * 1e9
        if clocks["queued"]:
            assert row["preempted_ns"] + row["blocked_ns"] >= clocks["queued"] + 0.9 * seconds * 1e9

        born = min(e["time"] for e in recording.events if e.get("tid") == int(tid))
        total = row["running_ns"] + row["preempted_ns"] + row["blocked_ns"]
        assert start < born
        assert clocks["end"] - born - MS <= total <= recording.report["end_ns"] - start


@as_each_user
@pytest.mark.parametrize("flags", BUILDS)
@retried_from(0.05)
def test_sleeps_and_a_mutex_have_their_call_sites(rv, seconds, flags):
    recording = rv.record("--", rv.program("waits", *flags.split()), seconds)
    sites, pid = recording.recorder.told, recording.report["pid"]
    assert len(sites) == 4
    for site, (start, end) in sites.items():
        during = [e for e in recording.events if e.get("tid") == pid and start < e["time"] < end]
        blocks = [event for event in during if event["type"] == "blocked"]
        block = max(caught(blocks, f"a block in {site}"), key=lambda block: block["dur"])
        # The mutex is held for `seconds`, however late a busy machine lets this thread ask for it.
        preempted_ns = sum(event["dur"] for event in during if event["type"] == "preempted")
        assert block["dur"] + preempted_ns > 0.8 * min(seconds * 1e9, end - start)
        caught(block.get("stack", []), f"the stack of {site}")
        assert block["time"] + block["dur"] <= end
        assert has_calls(block, "main", "timed", site), block["stack"]
        assert block["complete"] and "litter" not in block["stack"]
        assert any(site in row["stack"] for row in recording.report["blocked"])


@as_each_user
@retried
def test_a_long_block_among_thousands_of_short_ones_has_its_stack(rv, seconds):
    recording = rv.record("--", rv.program("chatter"), seconds)
    recording.require_no_loss()
    block = max(recording.blocks_in("long_wait"), key=lambda block: block["dur"])
    assert has_calls(block, "main", "long_wait") and block["complete"]
    assert block["dur"] >= 0.9 * seconds * 1e9
    # Either kind of switch may be a preemption on a busy machine, so the two are counted together.
    switches = len(recording.of_type("blocked")) + len(recording.of_type("preempted"))
    assert switches == pytest.approx(recording.recorder.told["switches"], rel=0.05)


@as_nobody
@retried
def test_threads_with_no_user_stack_do_not_crowd_out_the_others(rv, seconds):
    recording = rv.record("--", rv.program("uring_workers"), seconds)
    assert all(block["complete"] for block in recording.blocks_in("wait_here"))


@as_each_user
@pytest.mark.parametrize("flags", BUILDS[:3])
@retried
def test_threads_blocked_since_before_the_attach(rv, seconds, flags):
    target = rv.spawn(rv.program("phases", *flags.split()), 0, 0).wait_for("ready")
    target.wait_until_asleep()
    recording = rv.record("-p", target.pid, "--duration", f"{seconds}s")
    report = recording.report
    for function in "parked", "main":
        (block,) = recording.blocks_in(function)
        assert block["open_start"] and block["open_end"] and block["complete"]
        assert (block["time"], block["time"] + block["dur"]) == (
            report["start_ns"],
            report["end_ns"],
        )
    assert report["samples"] == 0


@as_each_user
@retried
def test_a_thread_blocked_since_before_the_window(rv, seconds):
    recording = rv.record("--last", "50ms", "--", rv.program("phases"), seconds, 0.1)
    (block,) = recording.blocks_in("parked")
    assert block["thread"] == "parked-thread"
    assert block["open_start"] and block["time"] == recording.report["start_ns"]
    assert block["complete"]


@as_nobody
def test_forbidden_reads_are_explained_once_and_the_time_still_counts(rv):
    target = rv.spawn(rv.program("phases"), 0, 0).wait_for("ready")
    target.wait_until_asleep()
    sandboxed = rv.denying("process_vm_readv")
    recording = rv.record("-p", target.pid, "-d", "200ms", under=sandboxed)
    (note,) = recording.report["notes"]
    assert "not permitted" in note and "seccomp" in note and "SYS_PTRACE" in note
    assert recording.recorder.stderr.count("not permitted") == 1
    assert "not permitted" in recording.text
    blocks = recording.of_type("blocked")
    assert len(blocks) == 2
    assert all(block["dur"] >= 200 * MS and "stack" not in block for block in blocks)


@as_each_user
def test_samples_lost_while_the_recorder_is_stopped_are_counted(rv):
    target = rv.spawn(rv.program("chain"), 1, "wait").wait_for("ready")
    recorder = rv.start_recording("-p", target.pid).signal(signal.SIGSTOP)
    target.send().wait()
    recording = recorder.signal(signal.SIGCONT).finish()
    losses = [loss for loss in recording.of_type("loss") if loss["reason"].startswith("samples")]
    lost = sum(loss["count"] for loss in losses)
    assert lost > 400
    assert lost + len(recording.samples) == pytest.approx(999, rel=0.2)
    assert "samples lost" in recording.text and "samples lost" in recorder.stderr


@pytest.mark.parametrize("hz", [200, 4000])
@retried_from(0.3)
def test_frequency(rv, seconds, hz):
    recording = rv.record("-F", hz, "--stack-size", "8K", "--", rv.program("shares"), seconds)
    samples = recording.samples_in("larger_share", at_least=40)
    recording.require_no_loss()
    assert recording.report["sample_hz"] == hz
    # A cycle counter's period takes a while to settle, so only the clock's rate is exact.
    tolerance = 0.2 if recording.report["event"] == "cpu-clock" else 1
    own_s = recording.recorder.told["larger_share"] / 1e9
    assert len(samples) == pytest.approx(own_s * hz, rel=tolerance)


@pytest.mark.parametrize("clock", [None, "mono", "mono_raw", "boot"])
def test_times_are_on_the_chosen_clock_and_match_the_wall_clock(rv, clock):
    recording = rv.record(*(("--clock", clock) if clock else ()), "--", rv.program("clocks"))
    report, own, clock = recording.report, recording.recorder.told, clock or "mono"
    assert report["clock"] == clock
    sleep = max(
        (block for block in recording.of_type("blocked") if block["time"] > own["before"][clock]),
        key=lambda block: block["dur"],
    )
    assert sleep["time"] + sleep["dur"] <= own["after"][clock]
    assert sleep["time"] + sleep["dur"] >= own["before"][clock] + 99 * MS

    # The workload may be preempted between two clocks, but hardly both times.
    offset_ns = min(own[when]["wall"] - own[when][clock] for when in own)
    assert report["start_unix_ns"] - report["start_ns"] == pytest.approx(offset_ns, abs=MS)
    assert report["start_unix_ns"] < time.time_ns()
