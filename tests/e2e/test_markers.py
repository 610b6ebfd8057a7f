"""Markers, and the ranges between them."""

import contextlib
import json
import signal
import time
from datetime import datetime, timezone
from pathlib import Path

import pytest

from harness import MS, as_each_user, retried, retried_from, wait_until
from harness.perfetto import query


def attach(rv, *options, kind="helper", seconds=0.05):
    target = rv.spawn(rv.program("laggy"), kind, seconds).wait_for("ready")
    return target, rv.start_recording("-p", target.pid, *rv.named, *options)


def two_phases(rv, kind="helper", seconds=0.05):
    """Fine, marker 1, laggy, marker 2, fine.

    Returns the recording, the length of the lag, and the most that the other waits can have grown.
    """
    target, recorder = attach(rv, kind=kind, seconds=seconds)
    edges = []
    for phase, (cue, name) in enumerate([(b"f", "lags"), (b"l", "fine"), (b"f", None)], 1):
        target.send(cue).wait_for(f"phase {phase} is over")
        if name:
            edges.append(time.monotonic_ns())
            rv.control("mark", name)
            edges.append(time.monotonic_ns())
    before, during, after = target.told.values()
    idle_ns = edges[-1] - edges[0] - during["length"]
    vblank_ns = during["vblank"] - min(before["vblank"], after["vblank"])
    return recorder.stop(), during["lag"], max(idle_ns, vblank_ns)


def between(rv, *edges):
    return json.loads(rv.run("report", "--json", "out.rv", "--between", *edges).stdout)


@as_each_user
def test_markers_from_a_shell_and_a_signal(rv):
    _, recorder = attach(rv)
    times = [time.monotonic_ns()]
    answer = rv.control("mark", "now it", "lags").stdout
    times.append(time.monotonic_ns())
    recorder.signal(signal.SIGUSR1).wait_for("marker 2")
    times.append(time.monotonic_ns())
    recording = recorder.stop()
    first, second = recording.of_type("mark")
    assert [(m["number"], m["name"]) for m in (first, second)] == [(1, "now it lags"), (2, "")]
    assert times[0] < first["time"] < times[1] < second["time"] < times[2]
    assert answer == f"marker 1 at {first['wall']}: now it lags\n"
    assert f"{first['wall']}  now it lags" in recording.text


@pytest.mark.parametrize(
    ("name", "clock"), [("mono", time.CLOCK_MONOTONIC), ("mono_raw", time.CLOCK_MONOTONIC_RAW)]
)
@retried
def test_a_markers_wall_clock_agrees_with_a_log(rv, seconds, name, clock):
    _, recorder = attach(rv, "--clock", name)
    before, logged, after = (
        time.clock_gettime_ns(clock),
        time.time_ns(),
        time.clock_gettime_ns(clock),
    )
    rv.assume(after - before < MS / 10, "both clocks are read at once")
    rv.control("mark")
    recorder.stop()
    report = json.loads(rv.run("report", "--json", "out.rv", env={"TZ": "UTC"}).stdout)
    (mark,) = report["marks"]
    assert abs((mark["unix_ns"] - logged) - (mark["time_ns"] - before)) < MS
    shown = datetime.fromisoformat(mark["wall"]).replace(tzinfo=timezone.utc).timestamp()
    assert shown == pytest.approx(mark["unix_ns"] / 1e9, abs=0.00101)


def test_a_marker_is_stamped_when_the_user_acted(rv):
    _, recorder = attach(rv)
    recorder.signal(signal.SIGSTOP)
    client = rv.start("mark", *rv.named)

    def has_socket():
        # Until then, the list of descriptors changes as it is read.
        with contextlib.suppress(FileNotFoundError):
            return any(fd.is_socket() for fd in Path(f"/proc/{client.pid}/fd").iterdir())

    wait_until(has_socket, "the client to connect")
    resumed = time.monotonic_ns()
    recorder.signal(signal.SIGCONT)
    client.wait()
    assert recorder.stop().report["marks"][0]["time_ns"] < resumed


def test_history_is_kept_from_the_first_marker(rv):
    target, recorder = attach(rv, "--last", "100ms", seconds=0.4)
    target.send(b"f").wait_for("phase 1")
    rv.control("mark")
    target.send(b"lf").wait_for("phase 3")
    recording = recorder.stop()
    assert recording.report["start_ns"] == recording.report["marks"][0]["time_ns"]
    assert recording.function("guilty_blur")["total_samples"] > 0


@as_each_user
@pytest.mark.parametrize("kind", ["helper", "saturated", "wait"])
@retried_from(0.5)
def test_the_comparison_puts_the_guilty_first(rv, seconds, kind):
    recording, lag_ns, other_ns = two_phases(rv, kind, seconds)
    rv.assume(lag_ns > 1.5 * other_ns, "nothing grows nearly as much as the lag")
    recording.require_no_loss()
    comparison = between(rv, "lags", "fine")["comparison"]
    text = rv.run("report", "out.rv", "--between", 1, 2).stdout
    first_row = text.partition("What grew")[2].splitlines()[1]
    if kind == "wait":
        recording.blocks_in("guilty_wait")
        assert "guilty_wait" in comparison["waits"][0]["stack"] and "guilty_wait" in first_row
    else:
        assert comparison["functions"][0]["name"] == "guilty_blur" and "guilty_blur" in first_row
        assert comparison["functions"][0]["usual_ns"] == 0
    for rows in comparison["functions"], comparison["waits"]:
        growths = [row["growth_ns"] for row in rows]
        assert growths == sorted(growths, reverse=True)


def test_a_range_cuts_every_kind_of_event(rv):
    whole, _, _ = two_phases(rv)
    start, end = (mark["time_ns"] for mark in whole.report["marks"])
    export = "export", "out.rv", "--between", "lags", 2, "-o", "-", "--format"
    events = [json.loads(line) for line in rv.run(*export, "jsonl").stdout.splitlines()]
    assert all(start <= e["time"] <= e["time"] + e.get("dur", 0) <= end for e in events)
    samples = [event for event in events if event["type"] == "sample"]
    assert samples == [sample for sample in whole.samples if start <= sample["time"] <= end]

    def overlap(event):
        return max(0, min(event["time"] + event["dur"], end) - max(event["time"], start))

    blocks = [event for event in events if event["type"] == "blocked"]
    assert sum(block["dur"] for block in blocks) == sum(map(overlap, whole.of_type("blocked")))
    assert any(event.get("open_start") for event in events)
    report = between(rv, 1, "fine")
    assert (report["start_ns"], report["end_ns"], report["samples"]) == (start, end, len(samples))
    assert "guilty_blur" in rv.run(*export, "folded").stdout
    assert "guilty_blur" not in json.dumps(between(rv, "start", 1)["functions"])
    offset = between(rv, "10ms", "end")
    assert offset["start_ns"] == whole.report["start_ns"] + 10 * MS
    assert offset["end_ns"] == whole.report["end_ns"]


def test_a_range_cuts_a_triggers_span(rv):
    command = rv.program("calls"), "at_once", 0.4, "sleep"
    whole = rv.record("--on-slow", "watched=200ms", "--", *command).report
    (trigger,) = whole["triggers"]
    edges = [trigger["time_ns"] - 50 * MS, trigger["time_ns"] + 50 * MS]
    (cut,) = between(rv, *(f"{edge - whole['start_ns']}ns" for edge in edges))["triggers"]
    assert [cut["start_ns"], cut["end_ns"]] == edges and cut["open_start"] and cut["open_end"]
    assert cut["running_ns"] + cut["preempted_ns"] + cut["blocked_ns"] == 100 * MS


def test_a_range_that_cannot_be_found(rv):
    _, recorder = attach(rv)
    for name in "again", "once", "again":
        rv.control("mark", name)
    recorder.stop()
    for edges, advice in [
        (("again", "end"), "give one of their numbers: 1, 3"),
        (("start", "twice"), "1 'again', 2 'once', 3 'again'"),
        ((1, 4), "there is no marker 4"),
        ((2, 1), "give the earlier one first"),
        (("1h", "2h"), "past the end"),
    ]:
        for command in ["report"], ["export", "-o", "cut.pftrace"], ["view", "--no-browser"]:
            assert advice in rv.run(*command, "out.rv", "--between", *edges, status=1).stderr
    assert "--between" in rv.run("report", "out.rv", "--between", 1, status=2).stderr
    assert rv.files() == ["out.rv"]


def test_markers_and_triggers_in_perfetto(rv):
    target = rv.spawn(rv.program("calls"), "on_request", 0.1).wait_for("ready").send()
    trigger = "--on-slow", "watched=30ms", "--after", "1m"
    recorder = rv.start_recording("-p", target.pid, *rv.named, *trigger)
    rv.control("mark", "fine")
    target.send(b"2").wait_for("tid")
    rv.control("mark")
    rv.control("mark", b"\x1b[2J\xff".decode(errors="surrogateescape"))
    report = recorder.stop().report
    rv.run("export", "out.rv", "-o", "out.pftrace")
    on = "from slice s join track t on s.track_id = t.id where t.name glob"
    rows = query(
        rv.folder / "out.pftrace",
        markers=("s.ts, s.dur, s.name", f"{on} 'Markers' or t.name = 'Spans between markers'"),
        triggers=("s.ts, s.name", f"{on} 'Trace Triggers'"),
        spans=("s.ts, s.ts + s.dur", f"{on} '*(trigger)'"),
    )
    one, two, three = (mark["time_ns"] for mark in report["marks"])
    assert sorted(rows["markers"]) == [
        [one, 0, "1: fine"],
        [one, two - one, "1: fine → Marker 2"],
        [two, 0, "Marker 2"],
        [two, three - two, "Marker 2 → 3: \x1b[2J\ufffd"],
        [three, 0, "3: \x1b[2J\ufffd"],
    ]
    (fired,) = report["triggers"]
    assert rows["triggers"] == [[fired["time_ns"], "--on-slow watched"]]
    assert rows["spans"] == [[fired["start_ns"], fired["end_ns"]]]


def test_hostile_names_are_harmless_in_every_output(rv):
    hostile = [b"\x1b]0;x\x07\r\n\xc2\x9b", b'"\\%s%n\xff', "\u202egnp".encode(), b"w" * 1000]
    _, recorder = attach(rv)
    outputs = [rv.control("mark", name.decode(errors="surrogateescape")) for name in hostile]
    assert "at most 1000 bytes" in rv.control("mark", "w" * 1001, status=2).stderr
    recording = recorder.stop()
    outputs += [recorder, rv.run("report", "out.rv"), rv.run("report", "out.rv", "--between", 1, 3)]
    outputs.append(rv.run("report", "out.rv", "--between", "absent", "end", status=1))
    for output in outputs:
        text = (output.stdout_bytes + output.stderr_bytes).decode()
        assert text.replace("\n", "").isprintable(), text
    expected = [name.decode(errors="replace") for name in hostile]
    assert [mark["name"] for mark in recording.report["marks"]] == expected
    assert [mark["name"] for mark in recording.of_type("mark")] == expected
