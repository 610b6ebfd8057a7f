"""Many snapshots are grouped by cause, and two recordings are compared."""

import json
import re
import shutil
import signal

import pytest

from harness.recording import MS
from harness.requests import Server
from harness.retry import caught, retried, retried_from
from harness.sandbox import as_root
from harness.stage import TESTS

ANSWERS = TESTS / "data/answers"


@pytest.fixture
def morning(rv):
    """Stored snapshots with three causes, one with no trigger, and two files that are no use."""
    folder = rv.folder / "spikes"
    folder.mkdir()
    kinds = [
        "on-slow-many",
        "ptrace-on-slow",
        "on-slow-many",
        "vulkan-on-frame",
        "on-call",
        "waits",
    ]
    for number, name in enumerate(kinds, 1):
        shutil.copy(ANSWERS / f"{name}.rv", folder / f"s-{number}.rv")
    (folder / "cut\033.rv").write_bytes((ANSWERS / "on-slow-many.rv").read_bytes()[:-30])
    (folder / "notes.txt").write_text("Nothing to see here.\n")
    return folder


def test_a_folder_is_grouped_by_cause(rv, morning):
    result = rv.run("report", "--json", "spikes")
    report = json.loads(result.stdout)
    assert report["snapshots"] == 6
    groups = [(g["kind"], g["count"], g["files"]) for g in report["cause_groups"]]
    assert groups == [
        ("sleep", 3, ["spikes/s-1.rv", "spikes/s-3.rv", "spikes/s-2.rv"]),
        ("gpu", 1, ["spikes/s-4.rv"]),
        ("call", 1, ["spikes/s-5.rv"]),
    ]
    assert report["without_trigger"] == ["spikes/s-6.rv"]
    assert [row["file"] for row in report["skipped"]] == ["spikes/cut\033.rv", "spikes/notes.txt"]
    assert "skipped spikes/notes.txt: not a Rearview recording" in result.stderr
    assert "\033" not in result.stderr

    # Each agrees with the report on its file alone, which reads all of it.
    for spike in (spike for group in report["cause_groups"] for spike in group["spikes"]):
        triggers = rv.open(spike["file"]).report["triggers"]
        longest = max(triggers, key=lambda trigger: trigger["end_ns"] - trigger["start_ns"])
        assert spike["summary"] == longest["summary"]
        assert spike["dur_ns"] == longest["end_ns"] - longest["start_ns"]


def test_the_text_names_the_file_to_open(rv, morning):
    text = rv.run("report", *sorted(morning.glob("s-*"))).stdout
    assert re.match(r"6 snapshots over \S+ s, 3 causes; 1 with no trigger\n", text)
    assert re.search(
        r" 3 +120 ms  sleeping in watched\n(.*\n){2} +rearview report \S+/s-1.rv", text
    )


def test_a_spike_that_several_files_hold_is_counted_once(rv):
    server = Server(rv)
    recorder = server.attach("--snapshots", 9)
    server.call(1)
    recorder.wait_for("wrote out-1.rv")
    rv.control("dump")
    server.process.signal(signal.SIGKILL)
    recorder.wait()
    report = json.loads(rv.run("report", "--json", ".").stdout)
    assert [group["files"] for group in report["cause_groups"]] == [
        ["./out-1.rv"],
        ["./out-crash-1.rv"],
    ]
    assert sorted(report["repeats"]) == ["./out-dump-1.rv", "./out.rv"]


@retried_from(0.1)
def test_a_stall_does_not_hide_the_labels_of_the_call_within_it(rv, seconds):
    limit = f"{round(seconds * 500)}ms"
    triggers = "--on-stall", limit, "--on-slow", f"handle={limit}", "--label", "deed=arg0"
    command = rv.program("event_loop"), "calm", seconds
    told = rv.record(*triggers, "--snapshots", 4, "--", *command).recorder.told
    rv.assume(told["longest_turn"] < seconds * 400 * MS, "no other turn is held up")
    groups = json.loads(rv.run("report", "--json", ".").stdout)["cause_groups"]
    spikes = [spike for group in groups for spike in group["spikes"]]
    # A starved recorder puts two stalls in one snapshot.
    caught(spikes, "a snapshot for each stall", at_least=4)
    assert sorted(spike["labels"]["deed"] for spike in spikes) == [1, 2, 3, 4]
    # Two triggers time each stall. The function that every call is in is still not unusual.
    assert "Unusual: handle" not in rv.run("report", "out-2.rv").stdout


@as_root
@retried
def test_running_that_goes_a_little_more_or_less_into_a_callee_is_one_cause(rv, seconds):
    program = rv.program("wavering")
    for share in 0.8, 0.58, 0.1:
        command = "--on-slow", "request=30ms", "--", program, share
        took_ns = rv.record(*command, output=f"{share}.rv").recorder.told["took_ns"]
        rv.assume(took_ns <= 75 * MS, "it is hardly held up, as the host of a guest can do")
    for share in 0.8, 0.58, 0.1:
        rv.open(f"{share}.rv").samples_in("plan", at_least=55)
    for other, count in ("0.58.rv", 1), ("0.1.rv", 2):
        report = json.loads(rv.run("report", "--json", "0.8.rv", other).stdout)
        assert len(report["cause_groups"]) == count


def test_what_cannot_be_grouped_is_refused(rv, morning):
    (rv.folder / "empty").mkdir()
    assert "has no files" in rv.run("report", "empty", status=1).stderr
    assert "one recording" in rv.run("report", "spikes", "--lines", status=2).stderr
    assert "two recordings" in rv.run("diff", "spikes", "spikes", status=2).stderr
    notes = morning / "notes.txt"
    assert "none of those" in rv.run("report", notes, notes, status=1).stderr


@retried_from(0.1)
def test_diff_finds_what_grew_from_one_build_to_the_next(rv, seconds):
    runs = {}
    for name, flags, requests in ("a", (), 10), ("b", ("-DREGRESSED",), 5):
        program = rv.program("regression", *flags)
        runs[name] = rv.record("--", program, requests, seconds / 10, output=f"{name}.rv")
        runs[name].require_no_loss()
    runs["b"].samples_in("validate", at_least=60)
    runs["b"].blocks_in("back_off")
    own = runs["b"].recorder.told

    diff = json.loads(rv.run("diff", "a.rv", "b.rv", "--per", "10,5", "--json").stdout)
    assert diff["scale"] == 0.5
    first, *others = diff["functions"]
    assert first["name"] == "validate"
    assert first["growth_ns"] == pytest.approx(own["validate_ns"], rel=0.25)
    # The second build also starts a thread and sleeps, which costs it a little in the system.
    assert not {"main", "handle", "parse"} & {row["name"] for row in others}
    assert sum(row["growth_ns"] for row in others) < first["growth_ns"] / 4
    assert any("await_job" in row["stack"] for row in diff["idle_waits"])
    assert not [row for row in diff["waits"] if {"idle", "await_job"} & {*row["stack"]}]
    (wait,) = [row for row in diff["waits"] if "back_off" in row["stack"]]
    assert (wait["a_ns"], wait["b_ns"] >= 10 * MS) == (0, True)

    text = rv.run("diff", "a.rv", "b.rv", "-o", "grew.svg").stdout
    assert "scaled to B's length" in text and "validate, from handle" in text
    assert text.index("back_off") < text.index("Waits for work") < text.rindex("blocked in")
    assert "await_job" not in text[: text.index("Waits for work")]
    assert "Red grew" in (rv.folder / "grew.svg").read_text()
    assert "--per N,M" in rv.run("diff", "a.rv", "b.rv", "--per", "query", status=1).stderr


def test_diff_counts_requests_by_their_zones(rv):
    path = ANSWERS / "on-slow-zone.rv"
    (zone,) = [row for row in rv.open(path).report["zones"] if row["name"] == "request"]
    diff = json.loads(rv.run("diff", path, path, "--per", "request", "--json").stdout)
    assert diff["a"]["requests"] == diff["b"]["requests"] == zone["count"]
    assert diff["functions"] == diff["waits"] == []
