"""Stripped Go programs: stacks against their source's marks, and slow calls against their clock."""

import json
import re
import shutil
import signal
import time

import pytest

from harness import MS, as_each_user, as_nobody, caught, has_calls, retried_from, tool
from harness.stage import TESTS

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
    recording = rv.record("--", go("server"), seconds)

    for sample in recording.samples_in("main.round", at_least=20):
        if "runtime.sigtramp" not in sample["stack"]:
            assert sample["complete"] and sample["stack"][:4] == ROOT, sample["stack"]
            assert has_calls(sample, "main.compute", "main.round")
    # These frames are larger than the copy of the stack.
    assert 61 in {sample["stack"].count("main.descend") for sample in recording.samples}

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

    text = rv.run("export", "out.rv", "--lines", "--format", "jsonl").stdout
    events = [json.loads(line) for line in text.splitlines()]
    inlined = [e for e in events if e["type"] == "sample" and e["stack"][-1:] == ["main.mix"]]
    for sample in caught(inlined, "a sample in mix"):
        assert sample["stack"][-3:] == ["main.compute", "main.round", "main.mix"]
        assert [(p["file"], p["line"], p.get("inlined", False)) for p in sample["lines"][-3:]] == [
            (str(SOURCE), LINE[mark], mark != "COMPUTE") for mark in ("COMPUTE", "ROUND", "MIX")
        ]


def slow_calls(recording):
    """For each of the workload's modes: its call's start and end, and the trigger that it fired."""
    for line in recording.recorder.stdout.splitlines():
        mode, start, end = line.split()
        during = [
            trigger
            for trigger in recording.report["triggers"]
            if int(start) <= trigger["start_ns"] < int(end)
            and "main.main.func1" not in trigger["stack"]  # A short call that was held up.
        ]
        yield mode, int(start), int(end), max(during, key=length, default=None)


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


@as_each_user
@pytest.mark.parametrize("modes", ["sleep channel mutex network", "mixed syscall grow"])
@retried_from(0.15)
def test_a_slow_call_is_its_goroutine_s(rv, seconds, go, modes):
    milliseconds = round(seconds * 1000)
    trigger = "--on-slow", f"main.handle={milliseconds // 2}ms", "--after", "1m"
    recording = rv.record(*trigger, "--", go("goroutines"), milliseconds, *modes.split())
    for mode, start, end, call in slow_calls(recording):
        caught([call] if call else [], f"a call in mode {mode}")
        assert call["goroutine"] and call["end_ns"] < end + 5 * MS, mode
        # A recorder that is kept waiting can miss either end, and must then say so.
        is_whole = "open_start" not in call and "open_end" not in call
        caught([call] if is_whole else [], f"both ends of the call in mode {mode}")
        assert length(call) > 0.8 * milliseconds * MS, mode
        assert sum(cause["dur_ns"] for cause in call["causes"]) == length(call)
        own = [c for c in call["causes"] if c["kind"] != "cpu_contention" and c.get("stack")]
        # The scheduler may be sampled as the goroutine parks, but its idle wait is no cause.
        waits = [cause for cause in own if cause["kind"] != "running"]
        assert not any("runtime.schedule" in cause["stack"] for cause in waits), mode
        if mode != "grow":
            caught(own, f"a reading of the goroutine in mode {mode}")
            assert CAUSES[mode].items() <= own[0].items() and "main.handle" in own[0]["stack"]
        else:
            assert call["running_ns"] > call["blocked_ns"] and call["start_ns"] >= start


@as_nobody
@retried_from(0.5)
def test_a_call_whose_end_was_not_seen_lasts_at_least_so_long(rv, seconds, go):
    """The call ends while the recorder is stopped, and this sampler has no breakpoints."""
    options = "--sampler", "proc", "--on-slow", "main.handle=20ms", "--after", "1m", *rv.named
    program = go("goroutines"), round(seconds * 1000), "once", "sleep", "hot"
    recorder = rv.start_recording(*options, "--", *program)
    rv.await_status(lambda status: status["triggers"])
    recorder.signal(signal.SIGSTOP)
    stopped_ns = time.monotonic_ns()
    try:
        recorder.wait_for("sleep ")
    finally:
        recorder.signal(signal.SIGCONT)
    recording = recorder.finish()
    _, _, end, _ = list(slow_calls(recording))[1]
    caught([end] if stopped_ns < end - 0.3 * seconds * 1000 * MS else [], "a stop in good time")
    (call,) = recording.report["triggers"]
    assert call["open_end"] and call["end_ns"] < end
    assert re.search(r"main.handle, at least \S+ m?s: ", recorder.stderr)


@as_nobody
@retried_from(0.15)
def test_slow_calls_of_a_function_that_is_backed_off(rv, seconds, go):
    milliseconds = round(seconds * 1000)
    trigger = "--on-slow", f"main.handle={milliseconds // 3}ms", "--after", "1m"
    modes = "once", "hot", "sleep", "compute"
    recording = rv.record(*trigger, "--", go("goroutines"), milliseconds, *modes)
    caught([note for note in recording.report["notes"] if "backed off" in note], "a back-off")
    for mode, _, end, call in list(slow_calls(recording))[1:]:
        assert call and call["open_start"] and call["end_ns"] < end + 5 * MS, mode


@as_nobody
def test_a_call_whose_stack_must_grow_counts_once(rv, go):
    trigger = "--on-call", "main.handle", "--after", "1m"
    recording = rv.record(*trigger, "--", go("goroutines"), 1, "once", "once", "once")
    assert [call["stack"][-1] for call in recording.report["triggers"]] == ["main.handle"] * 3


@as_nobody
@pytest.mark.parametrize("sampler", ["perf", "proc"])
@pytest.mark.parametrize("function", ["main.handle", "main.await"])
def test_a_call_that_is_parked_at_the_attach(rv, go, sampler, function):
    """The second function is inlined. Other goroutines call the first all the while."""
    program = rv.spawn(go("goroutines"), 60_000, "announce", "channel")
    program.wait_for("announce")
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
    recording = rv.record(*options, "--", go("idle_crowd"), 1500)
    longest_ns = int(recording.recorder.stdout.split()[-1])
    assert all(length(call) < longest_ns + 20 * MS for call in recording.report["triggers"])
