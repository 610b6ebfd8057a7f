"""Traces as Perfetto's own trace processor sees them. Every query also runs its health check."""

import collections

import pytest

from harness import MS, as_each_user, as_root, caught, retried, retried_from
from harness.perfetto import query

SLICES = (
    "s.name, s.ts, s.dur, s.depth, s.category, t.name",
    "from slice s join track t on t.id = s.track_id",
)
SAMPLES = "tid, ts, callsite_id", "from perf_sample join thread using (utid)"
CALLSITES = (
    "c.id, c.parent_id, f.name",
    "from stack_profile_callsite c join stack_profile_frame f on f.id = c.frame_id",
)
STATES = "tid, state, dur", "from thread_state join thread using (utid) where dur > 0"


def exported(rv, recording):
    rv.run("export", recording.path, "-o", "out.pftrace")
    return rv.folder / "out.pftrace"


def stack_of(callsite, callsites):
    stack = []
    while callsite is not None:
        callsite, name = callsites[callsite]
        stack.insert(0, name)
    return stack


@as_each_user
@retried
def test_processes_threads_and_samples(rv, seconds):
    recording = rv.record("--", rv.program("family"), seconds)
    ids = recording.recorder.told
    for member in ids:
        recording.samples_in(member)
    found = query(
        exported(rv, recording),
        threads=("t.name, pid, tid, p.name", "from thread t join process p using (upid)"),
        samples=SAMPLES,
        callsites=CALLSITES,
    )
    threads = {name: ([pid, tid], process) for name, pid, tid, process in found["threads"]}
    for member in ids:
        assert threads[member][0] == ids[member]
        assert threads[member][1] in ("family", member if "child" in member else "family")

    callsites = {id: (parent, name) for id, parent, name in found["callsites"]}
    stacks = {(tid, ts): stack_of(site, callsites) for tid, ts, site in found["samples"]}
    assert len(found["samples"]) == len(recording.samples)
    for sample in recording.samples:
        if sample["complete"]:
            assert stacks[sample["tid"], sample["time"]] == sample["stack"]


@retried
def test_thread_states_match_the_report(rv, seconds):
    recording = rv.record("--", rv.program("crowd"), seconds)
    recording.require_no_loss()
    totals = collections.Counter()
    # "R" is the end of a wait, from its wake on.
    names = {"Running": "running", "S": "blocked", "R": "blocked", "R+": "preempted"}
    for tid, state, dur in query(exported(rv, recording), states=STATES)["states"]:
        totals[tid, names.get(state, "preempted")] += dur
    assert len(recording.report["threads"]) == 4
    for row in recording.report["threads"]:
        for state in "running", "preempted", "blocked":
            assert totals[row["tid"], state] == pytest.approx(row[f"{state}_ns"], abs=MS / 10)


@retried_from(0.1)
def test_the_flame_chart_nests_and_is_labelled_as_sampled(rv, seconds):
    recording = rv.record("--", rv.program("shares"), seconds)
    recording.samples_in("smaller_share", at_least=20)
    recording.require_no_loss()
    slices = query(exported(rv, recording), slices=SLICES)["slices"]
    by_name = collections.defaultdict(list)
    for name, ts, dur, depth, category, track in slices:
        assert dur >= 0 and category == "sampled" and "sampled" in track
        by_name[name].append((ts, ts + dur, depth))
    own = recording.recorder.told
    for name in "larger_share", "smaller_share":
        drawn_ns = sum(end - start for start, end, _ in by_name[name])
        assert 0.8 * own[name] <= drawn_ns <= own["wall"]
        for start, end, depth in by_name[name]:
            assert any(a <= start and end <= b and d == depth - 1 for a, b, d in by_name["main"])
    assert max(by_name["larger_share"])[1] <= min(by_name["smaller_share"])[0]


@retried
def test_a_wrapped_window_keeps_its_names_and_open_waits(rv, seconds):
    recording = rv.record("--last", "50ms", "--", rv.program("phases"), 0.3, seconds)
    recording.samples_in("late_phase")
    (block,) = recording.blocks_in("parked")
    assert block["open_start"]
    found = query(exported(rv, recording), slices=SLICES, states=STATES)
    waited = [dur for tid, state, dur in found["states"] if tid == block["tid"]]
    assert block["dur"] in (waited[0], sum(waited[:2]))  # A wake splits it in two.
    drawn = [(ts, dur, track) for name, ts, dur, _, _, track in found["slices"] if name == "parked"]
    assert drawn[0][0] == block["time"] and drawn[0][1] >= block["dur"]
    assert "parked-thread" in drawn[0][2]


@retried
def test_record_writes_a_trace_directly(rv, seconds):
    trace = rv.record("--", rv.program("chain"), max(seconds, 0.05), output="direct.pftrace").path
    assert rv.files() == ["direct.pftrace"]
    found = query(trace, samples=SAMPLES, slices=SLICES)
    caught(found["samples"], "any sample")
    assert {"main", "outer", "middle", "inner"} <= {name for name, *_ in found["slices"]}
    assert "rearview view" in rv.run("report", trace, status=1).stderr


def test_loss_is_on_the_timeline(rv):
    # The command stops the recorder, its parent, until the rings have overflowed.
    script = f"kill -STOP $PPID; {rv.program('chain')} 0.5; kill -CONT $PPID"
    recorder = rv.start_recording("-F", 4000, "--", "sh", "-c", f"read cue; {script}")
    recording = recorder.send().finish()
    found = query(exported(rv, recording), slices=SLICES, samples=SAMPLES)
    assert recording.of_type("loss")
    assert [name for name, *_ in found["slices"] if "samples lost" in name]
    assert len(found["samples"]) == len(recording.samples)


@as_root
@retried
def test_a_woken_thread_shows_its_waker(rv, seconds):
    recording = rv.record("--", rv.program("happenings"), "wakes", seconds)
    caught([b for b in recording.blocks_in("wait_for_alarm") if "woken_by" in b], "a wake")
    wakers = "tid, name", "from thread_state s join thread t on t.utid = s.waker_utid"
    found = query(exported(rv, recording), wakers=wakers)
    assert [recording.recorder.told["alarm"], "alarm"] in found["wakers"]


@as_root
@retried
def test_tracepoints_are_instants_and_stay_out_of_the_flame_graph(rv, seconds):
    events = "cpu-clock,syscalls:sys_exit_lseek"
    workload = rv.program("happenings"), "seeks", 20
    recording = rv.record("-e", events, "--stack-size", "2K", "--", *workload)
    recording.require_no_loss()
    seeks = (
        "tid, dur, extract_arg(s.arg_set_id, 'debug.ret')",
        "from slice s join thread_track t on t.id = s.track_id join thread using (utid)"
        " where s.name = 'syscalls:sys_exit_lseek'",
    )
    found = query(exported(rv, recording), seeks=seeks, samples=SAMPLES)
    assert found["seeks"] == [[recording.report["pid"], 0, -9]] * 20  # EBADF
    assert len(found["samples"]) == len(recording.samples) - 20
