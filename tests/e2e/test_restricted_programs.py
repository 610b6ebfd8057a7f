"""Programs that lock their memory, give up the cycle counter, or have many threads and workers."""

import re
import signal
import time
from collections import Counter

import pytest

from harness import MS, as_nobody, as_root
from harness.calls import needs_x86, trace_unchanged
from harness.stage import TESTS

pytestmark = needs_x86

STEPS = "before", "during", "after"
each_way = pytest.mark.parametrize("way", ["calls", "zones"])


def prepare(rv, way):
    """The options and the program."""
    if way == "calls":
        return ["--calls"], rv.program("restricted")
    folder = rv.rearview.parent / "runtime/trace"
    library = f"-I{TESTS.parent / 'include'}", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lrearview"
    return [], rv.program("restricted", "-DZONES", *library)


def steps(recording):
    return Counter(event["name"] for event in recording.of_type("slice") if event["name"] in STEPS)


@as_nobody
@each_way
def test_locking_memory_works_as_it_does_unrecorded(rv, way):
    options, program = prepare(rv, way)
    recording = trace_unchanged(rv, options, "prlimit", f"--memlock={8 << 20}", program, "lock")
    told = {"result": 0, "locked": 1, "fits": 1, "overflows": 1, "too_large": -1}
    assert recording.recorder.told == told
    assert steps(recording) == Counter(STEPS)


@as_nobody
def test_a_sanitizer_keeps_its_own_mlockall(rv):
    program = rv.program("restricted", "-fsanitize=address")
    recording = trace_unchanged(rv, ["--calls"], program, "lock_only")
    assert recording.recorder.told == {"result": 0}


@each_way
@pytest.mark.parametrize(
    ("mode", "seen"), [("no_counter", ["before", "after"]), ("strict", ["before"])]
)
def test_a_thread_may_turn_off_its_cycle_counter(rv, way, mode, seen):
    options, program = prepare(rv, way)
    recording = trace_unchanged(rv, options, program, mode)
    assert steps(recording) == Counter(seen)
    assert any("turned off their cycle" in row["reason"] for row in recording.report["loss"])


def test_threads_that_end_while_the_recorder_is_late_keep_their_calls(rv):
    recorder = rv.start_recording("--calls", "--", rv.program("restricted"), "threads")
    recorder.wait_for("ready").signal(signal.SIGSTOP).send()
    recorder.wait_for("done")
    assert steps(recorder.signal(signal.SIGCONT).finish()) == {"during": 600}


@each_way
def test_the_rings_of_all_workers_share_one_bound(rv, way):
    options, program = prepare(rv, way)
    recorder = rv.start_recording(*options, *rv.named, "--memory", "2M", "--", program, "workers")
    recorder.wait_for("ready")
    rv.control("dump", "-o", "drained.rv")
    recording = recorder.send().finish()
    sizes = [int(size) for size in re.findall(r"KiB (\d+)", recording.recorder.stdout)]
    # Each has a header, too. With a ring of full size for each, they would take 12 and 22 MiB.
    assert len(sizes) == 24 and sum(sizes) < 2 * 2048 + 24 * 100
    assert way == "calls" or not recording.report["loss"]


def test_a_counter_that_was_set_before_the_window_keeps_its_value(rv):
    _, program = prepare(rv, "zones")
    recorder = rv.start_recording("--last", "50ms", *rv.named, "--", program, "old_counter")
    recorder.wait_for("ready")
    rv.control("dump", "-o", "first.rv")  # This ends the block that has the counter.
    time.sleep(0.1)
    rv.control("dump", "-o", "later.rv")
    assert {(e["name"], e["value"]) for e in rv.open("later.rv").of_type("counter")} == {
        ("level", 7)
    }
    recorder.send().finish()


@as_root
def test_gpu_work_in_a_time_namespace_follows_its_submission(rv, stage):
    shifted = "unshare", "--time", "--monotonic", "5000", "--fork"
    if rv.spawn(*shifted, "true").wait(None).status:
        pytest.skip("needs time namespaces")
    recording = rv.record("--", *shifted, stage.build / "examples/gpu_driver", 2)
    submits = {zone["flow_out"]: zone for zone in recording.slices("zone") if "flow_out" in zone}
    work = [event for event in recording.slices("gpu") if "flow_in" in event]
    assert work
    for event in work:
        assert event["dur"] > 0 and event["time"] > submits[event["flow_in"]]["time"] - MS


def test_a_zone_s_arguments_label_its_trigger(rv):
    _, program = prepare(rv, "zones")
    recording = rv.record("--on-slow", "zone:query=1ms", "--", program, "query")
    (trigger,) = recording.report["triggers"]
    assert trigger["labels"] == {"sql": "SELECT 1", "rows": -7}


def test_the_tracer_counts_the_calls_of_a_trigger_that_does_not_fire(rv):
    program = rv.program("restricted")
    recording = rv.record("--calls", "--on-slow", "during=1h", "--", program, "threads")
    assert re.search(r"\b600 calls", recording.recorder.stderr)


def test_a_program_in_a_memfd_is_traced(rv):
    recording = rv.record("--calls", "--", rv.program("restricted"), "from_memfd")
    assert steps(recording) == {"after": 1}
    assert not recording.report["notes"]


def test_a_program_that_does_not_load_the_tracer_is_named(rv):
    recording = rv.record("--calls", "--", "env", "-i", rv.program("restricted"), "plain")
    (note,) = recording.report["notes"]
    assert "the calls in restricted are not traced" in note and "LD_PRELOAD" in note


def test_a_program_starts_while_the_recorder_is_stopped(rv):
    script = f"echo ready; read go; {rv.program('restricted')} plain; echo done"
    recorder = rv.start_recording("--calls=restricted:*", "--", "sh", "-c", script)
    recorder.wait_for("ready").signal(signal.SIGSTOP).send()
    recorder.wait_for("done")
    recording = recorder.signal(signal.SIGCONT).finish()
    assert not steps(recording) and "did not wait for its patches" in recording.text


def test_a_plan_that_has_left_the_cache_is_made_again(rv):
    for number in range(260):
        rv.copy(rv.program("restricted"), f"p{number}")
    script = "for n in $(seq 0 259) 0; do ./p$n plain; done"
    recording = rv.record("--calls=p*:after", "--", "sh", "-c", script)
    assert steps(recording) == {"after": 261}
