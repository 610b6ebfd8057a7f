"""How much is kept: --last, --memory, --stream and --duration."""

import signal
import time

import pytest

from harness import MS, SECOND, as_each_user, has_calls, retried, retried_from, wait_until


def length_ns(recording):
    return recording.report["end_ns"] - recording.report["start_ns"]


@as_each_user
@retried
def test_last_keeps_the_end_with_its_names_after_ten_wraps(rv, seconds):
    window_ms = round(seconds * 100) + 50
    early, late = 10 * window_ms / 1000, 2 * window_ms / 1000
    recording = rv.record("--last", f"{window_ms}ms", "--", rv.program("phases"), early, late)
    report = recording.report
    assert length_ns(recording) == window_ms * MS
    assert report["end_ns"] >= recording.recorder.told["end"]
    assert all(report["start_ns"] <= e["time"] <= report["end_ns"] for e in recording.events)
    assert not [sample for sample in recording.samples if "early_phase" in sample["stack"]]
    for sample in recording.samples_in("late_phase"):
        assert has_calls(sample, "main", "late_phase") and sample["thread"] == "phases"
    assert {thread["name"] for thread in report["threads"]} == {"phases", "parked-thread"}
    assert report["history_dropped_by"] == "last"
    for text in recording.text, recording.recorder.stderr:
        assert "Older history was dropped" in text and "--last" in text


@retried
def test_a_run_that_fits_drops_nothing(rv, seconds):
    recording = rv.record("--", rv.program("phases"), seconds, seconds)
    assert recording.report["history_dropped_by"] is None
    assert recording.report["start_ns"] == recording.report["began_ns"]
    assert "dropped" not in recording.text
    early, late = recording.samples_in("early_phase"), recording.samples_in("late_phase")
    assert early[-1]["time"] < late[0]["time"]


@retried_from(0.4)
def test_memory_drops_the_oldest_and_says_so(rv, seconds):
    options = "--memory", "64K", "-F", 4000, "--stack-size", "16K"
    recording = rv.record(*options, "--", rv.program("maze"), seconds)
    report = recording.report
    assert report["history_dropped_by"] == "memory"
    assert report["start_ns"] > report["began_ns"]
    assert recording.path.stat().st_size < 2 * 64 * 1024
    assert "--memory" in recording.text
    assert all(sample["complete"] for sample in recording.samples_in("north"))


@as_each_user
@retried
def test_stream_keeps_everything(rv, seconds):
    recording = rv.record("--stream", "--", rv.program("phases"), seconds, seconds)
    report = recording.report
    assert (report["history_dropped_by"], report["warnings"]) == (None, [])
    assert report["start_ns"] == report["began_ns"]
    assert report["exit_status"] == 0
    recording.samples_in("early_phase")
    recording.samples_in("late_phase")


@as_each_user
def test_killing_a_streaming_recorder_loses_at_most_a_second(rv):
    target = rv.spawn(rv.program("chain"), 1000, "wait").wait_for("ready")
    recorder = rv.start_recording("--stream", "-p", target.pid)
    target.send()
    time.sleep(1.8)
    killed_ns = time.monotonic_ns()
    recording = recorder.signal(signal.SIGKILL).finish(-signal.SIGKILL)
    assert target.status is None
    target.signal(signal.SIGKILL)
    assert killed_ns - recording.report["end_ns"] <= SECOND
    assert recording.samples_in("inner")[-1]["time"] > killed_ns - 1.2 * SECOND
    assert "cut off" in recording.report["warnings"][0]


@pytest.mark.parametrize("options", [(), ("--stream",)], ids=["window", "stream"])
def test_a_launched_command_survives_a_killed_recorder(rv, options):
    recorder = rv.start_recording(*options, "--", "sh", "-c", "read cue; echo survived")
    recorder.signal(signal.SIGKILL).wait(-signal.SIGKILL).send()
    wait_until(lambda: "survived" in recorder.stdout, "the command to go on")
    assert rv.files() == (["out.rv"] if options else [])


@as_each_user
def test_duration_ends_the_recording_of_an_idle_process(rv):
    target = rv.spawn(rv.program("chain"), 0, "wait").wait_for("ready")
    recording = rv.record("-p", target.pid, "--duration", "200ms")
    assert 200 * MS <= length_ns(recording) < 2 * SECOND
    assert target.status is None


@pytest.mark.parametrize("options", [(), ("--stream",)], ids=["window", "stream"])
def test_duration_saves_and_then_waits_for_a_launched_command(rv, options):
    recorder = rv.start_recording(*options, "-d", "50ms", "--", "sh", "-c", "read cue; exit 5")
    recorder.wait_for("waiting for sh")
    early = rv.open("out.rv").report
    assert "exit_status" not in early and not early["warnings"]
    final = recorder.send().finish(status=5).report
    assert final["exit_status"] == 5
    assert (final["end_ns"], final["warnings"]) == (early["end_ns"], [])
