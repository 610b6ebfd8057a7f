"""Stripped Go programs: stacks against their source's marks, and slow calls against their clock."""

import re
import shutil
import time

import pytest

from harness import MS, as_nobody, caught, has_calls, retried, retried_from, tool
from harness.languages import assert_unless_late, catch_up, with_lines
from harness.stage import TESTS
from harness.stopping import stopped

SOURCE = TESTS / "programs" / "server.go"
LINE = {
    mark[1]: number
    for number, text in enumerate(SOURCE.read_text().splitlines(), 1)
    if (mark := re.search(r"// ([A-Z]+)$", text))
}
ROOT = ["runtime.goexit", "runtime.main", "main.main", "main.handle"]


@pytest.fixture(scope="session")
def go(stage):
    """Builds a program once, as releases are built."""

    def build(name):
        if not shutil.which("go"):
            pytest.skip("Go is not installed")
        if not (path := stage.folder / f"go-{name}").exists():
            tool("go", "build", "-ldflags=-s -w", "-o", path, SOURCE.with_stem(name))
        return path

    return build


@retried_from(0.06)
def test_names_inlined_calls_lines_and_switches_of_stack(rv, seconds, go):
    recording = with_lines(rv, rv.record("--", go("server"), seconds))

    for sample in recording.samples_in("main.round", at_least=20):
        if "runtime.sigtramp" not in sample["stack"]:
            assert sample["complete"] and sample["stack"][:4] == ROOT, sample["stack"]
            assert has_calls(sample, "main.compute", "main.round")
    # These frames are larger than the copy of the stack.
    deep = [
        sample
        for sample in recording.samples_in("main.descend")
        if "main.compute" in sample["stack"]
    ]
    assert max(sample["stack"].count("main.descend") for sample in caught(deep, "deep", 5)) == 61

    in_clock = recording.samples_in("time.now", at_least=20)
    assert sum(s["stack"][:5] == [*ROOT, "main.readClock"] for s in in_clock) >= 0.8 * len(in_clock)
    # The second of these callers' C has no frame pointer, so its first few samples are cut.
    in_c = [s["stack"] for s in recording.samples_in("runtime.asmcgocall") if s["complete"]]
    for path in [*ROOT, "main.callC"], [*ROOT[:-1], "main.stayInC"]:
        caught([stack for stack in in_c if stack[: len(path)] == path], path[-1], at_least=20)
    for wait in caught(recording.blocks_in("main.stayInC"), "a wait in C"):
        assert wait["complete"] and has_calls(wait, "runtime.cgocall", "runtime.asmcgocall")
    assert any(has_calls(s, "runtime.cgocall", "runtime.asmcgocall") for s in recording.samples)
    for wait in recording.blocks_in("runtime.sysmon"):
        assert wait["complete"] and wait["stack"][0] == "runtime.mstart", wait["stack"]

    inlined = [sample for sample in recording.samples if sample["stack"][-1:] == ["main.mix"]]
    for sample in caught(inlined, "a sample in mix"):
        assert sample["stack"][-3:] == ["main.compute", "main.round", "main.mix"]
        assert [(p["file"], p["line"], p.get("inlined", False)) for p in sample["lines"][-3:]] == [
            (str(SOURCE), LINE[mark], mark != "COMPUTE") for mark in ("COMPUTE", "ROUND", "MIX")
        ]


def slow_calls(recording):
    """For each of the workload's modes: its call's start and end, and the trigger that it fired. A
    late recorder may not have learnt whose a trigger is."""
    for line in recording.recorder.stdout.splitlines():
        mode, *numbers = line.split()
        goroutine, start, end = map(int, numbers)
        own = [call for call in recording.report["triggers"] if call.get("goroutine") == goroutine]
        yield mode, start, end, max(own, key=length, default=None)


def length(trigger):
    return trigger["end_ns"] - trigger["start_ns"]


CAUSES = {
    "sleep": {"kind": "sleep", "waited_on": "timer"},
    "channel": {"kind": "unknown", "waited_on": "channel", "object": "channel receive"},
    "mutex": {"kind": "unknown", "waited_on": "sync", "object": "sync.Mutex"},
    "network": {"kind": "network", "waited_on": "network", "object": "network read"},
    "mixed": {"kind": "sleep", "waited_on": "timer"},
    "syscall": {"kind": "sleep"},
    "grow": {"kind": "running"},
}


@pytest.mark.parametrize(
    ("rv", "modes"),
    [
        ("nobody", "channel mutex network"),
        ("nobody", "mixed syscall"),
        ("root", "sleep syscall grow"),
    ],
    indirect=["rv"],
)
@retried_from(0.1)
def test_a_slow_call_is_its_goroutine_s(rv, seconds, go, modes):
    milliseconds = round(seconds * 1000)
    trigger = "--on-slow", f"main.handle={milliseconds // 2}ms", "--after", "1m"
    recording = rv.record(*trigger, "--", go("goroutines"), milliseconds, *modes.split())
    for mode, start, end, call in slow_calls(recording):
        caught([call] if call else [], f"a call in mode {mode}")
        assert start <= call["start_ns"] and call["end_ns"] < end + 5 * MS, mode
        # Only the longest are explained, and short calls that were held up may be longer.
        caught([call] if "causes" in call else [], f"the causes in mode {mode}")
        assert sum(cause["dur_ns"] for cause in call["causes"]) == length(call)
        own = [c for c in call["causes"] if c["kind"] != "cpu_contention" and c.get("stack")]
        # The scheduler may be sampled as the goroutine parks, but its idle wait is no cause.
        waits = [cause for cause in own if cause["kind"] != "running"]
        assert not any("runtime.schedule" in cause["stack"] for cause in waits), mode

        # A recorder that is kept waiting can miss either end or a stretch, and must then say so.
        unseen = [c for c in call["causes"] if c["kind"] == "unknown" and not c.get("stack")]
        is_whole = "open_start" not in call and "open_end" not in call
        is_whole &= sum(cause["dur_ns"] for cause in unseen) < 0.15 * milliseconds * MS
        caught([call] if is_whole else [], f"all of the call in mode {mode}")
        assert length(call) > 0.8 * milliseconds * MS, mode
        if mode == "grow":
            assert call["running_ns"] > sum(cause["dur_ns"] for cause in waits)
        else:
            wait = caught(waits, f"a reading of the goroutine in mode {mode}")[0]
            assert CAUSES[mode].items() <= wait.items() and "main.handle" in wait["stack"]


@as_nobody
def test_a_call_whose_end_was_not_seen_lasts_at_least_so_long(rv, go):
    """The call ends while the recorder is stopped, and this sampler has no breakpoints."""
    options = "--sampler", "proc", "--on-slow", "main.handle=20ms", "--after", "1m", *rv.named
    began_s = time.monotonic()
    recorder = rv.start_recording(*options, "--", go("goroutines"), 0, "once", "cued", "cue")
    rv.await_status(lambda status: status["triggers"])
    with stopped(recorder):
        time.sleep(0.03 + (time.monotonic() - began_s) / 8)
        recorder.send().wait_for("cued ")
    catch_up(rv)
    *_, (_, _, end, call) = slow_calls(recorder.send().finish())
    assert call["open_end"] and call["end_ns"] < end
    assert re.search(r"main.handle, at least \S+ m?s: ", recorder.stderr)


@as_nobody
def test_a_call_that_a_late_recorder_misses_leaves_a_note(rv, go):
    options = "--on-slow", "main.handle=20ms", "--after", "1m"
    recorder = rv.start_recording(*options, "--", go("goroutines"), 60, "once", "cue", "sleep")
    with stopped(recorder.wait_for("once ")):
        recorder.send().wait_for("sleep ")
    recording = recorder.finish()
    *_, (_, start, end, _) = slow_calls(recording)
    # Breakpoints may have timed it. Its goroutine was gone before it could be read.
    calls = [call for call in recording.report["triggers"] if start < call["end_ns"]]
    assert calls or "a slow call of main.handle may have been missed" in recorder.stderr
    for call in calls:
        assert start <= call["start_ns"] and call["end_ns"] < end + 5 * MS
        assert "goroutine" not in call and " in a goroutine of " in recording.text


@as_nobody
@retried
def test_an_inlined_call_that_parks_in_an_idle_program(rv, seconds, go):
    """No breakpoint reports it, and no thread runs while it lasts. A longer one would outlast the
    sleep of a recorder that took the program for idle."""
    trigger = "--on-slow", "main.await=160ms", "--after", "1m"
    recording = rv.record(*trigger, "--", go("goroutines"), 300, "once", "rest", "channel")
    *_, (_, start, end, call) = slow_calls(recording)
    assert_unless_late(recording, call, "the call")
    assert "could not fire" not in recording.recorder.stderr
    assert start <= call["start_ns"] and call["end_ns"] < end + 5 * MS
    caught([cause for cause in call["causes"] if cause.get("waited_on") == "channel"], "its wait")


@as_nobody
@retried_from(0.1)
def test_slow_calls_of_a_function_that_is_backed_off(rv, seconds, go):
    milliseconds = round(seconds * 1000)
    trigger = "--on-slow", f"main.handle={milliseconds // 3}ms", "--after", "1m"
    modes = "once", "hot", "sleep", "compute"
    recording = rv.record(*trigger, "--", go("goroutines"), milliseconds, *modes)
    caught([note for note in recording.report["notes"] if "backed off" in note], "a back-off")
    for mode, start, end, call in list(slow_calls(recording))[1:]:
        caught([call] if call else [], f"a call in mode {mode}")
        assert start - MS < call["start_ns"] and call["end_ns"] < end + 5 * MS, mode
        caught([call] if "open_start" in call else [], "a call that began while it was backed off")


@as_nobody
@retried_from(0.1)
def test_a_call_counts_once_though_its_stack_grows_or_it_is_preempted(rv, seconds, go):
    options = "--on-call", "main.handle", "--after", "1m", "--stack-size", "256"
    recording = rv.record(*options, "--", go("goroutines"), 150, "once", "once", "preempted")
    calls = [call["stack"][-1] for call in recording.of_type("trigger")]
    assert len(calls) <= 152 and set(calls) == {"main.handle"}
    caught(calls, "every call", at_least=152)


@as_nobody
@pytest.mark.parametrize(("sampler", "function"), [("perf", "main.handle"), ("proc", "main.await")])
def test_a_call_that_is_parked_at_the_attach(rv, go, sampler, function):
    """The second function is inlined. Other goroutines call the first all the while."""
    program = rv.spawn(go("goroutines"), 60_000, "announced")
    program.wait_for("announced")
    options = "--sampler", sampler, "--on-slow", f"{function}=150ms", *rv.named
    recorder = rv.start_recording("-p", program.pid, *options)
    rv.await_status(lambda status: status["triggers"])
    (call,) = recorder.stop().report["triggers"]
    assert call["open_start"] and call["open_end"] and call["stack"][-1] == function
    assert call["causes"][0]["waited_on"] == "channel"


@as_nobody
def test_short_calls_in_a_crowd_are_not_taken_for_one_long_park(rv, go):
    """Among so many, each goroutine is read rarely, and a busy one often looks as it did before."""
    options = "--sampler", "proc", "--on-slow", "main.handle=100ms", "--after", "1m"
    recording = rv.record(*options, "--", go("idle_crowd"), 700)
    longest_ns = int(recording.recorder.stdout.split()[-1])
    assert all(length(call) < longest_ns + 20 * MS for call in recording.report["triggers"])
