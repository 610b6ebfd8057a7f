"""A snapshot is not lost: to a failed write, to a restart, or for being too long."""

import gzip
import json
import os
import signal
import time

import pytest

from harness import MS, SECOND, as_nobody, retried, wait_until
from harness.requests import Server


def test_a_snapshot_that_cannot_be_written_is_explained_and_kept(rv):
    server, folder = Server(rv), rv.folder / "gone"
    folder.mkdir()
    recorder = server.attach(output="gone/out.rv")
    folder.rmdir()
    call = server.call(2)
    recorder.wait_for("kept in memory")
    assert "create its folder" in recorder.stderr and "nanosleep" in recorder.stderr
    server.call(2)
    wait_until(lambda: recorder.stderr.count("kept in memory") == 2, "the second snapshot")
    folder.mkdir()
    (trigger,) = recorder.finish().report["triggers"]
    assert call["start"] <= trigger["start_ns"] <= call["entered"]
    assert len(rv.open("gone/out-1.rv").report["triggers"]) == 2


def test_a_run_that_catches_nothing_does_not_replace_a_catch(rv):
    rv.record("--on-slow", "nanosleep=10ms", "--", "sleep", 0.1)
    catch = (rv.folder / "out.rv").read_bytes()
    for is_moved in True, False:
        recording = rv.record("--on-slow", "nanosleep=1m", "--", "sleep", 0)
        assert ("is now out-1.rv" in recording.recorder.stderr) == is_moved
        assert rv.files() == ["out-1.rv", "out.rv"] and not recording.report["triggers"]
        assert (rv.folder / "out-1.rv").read_bytes() == catch


def test_a_restart_goes_on_with_the_numbered_files(rv):
    server = Server(rv)
    (rv.folder / "out-1.rv").write_text("not ours")
    for steps, number in (1, 2), (6, 3):
        recorder = server.attach("--keep-slowest", 1)
        server.call(steps)
        recorder.wait_for(f"wrote out-{number}.rv")
        recorder.stop()
    recorder = server.attach("--keep-slowest", 1)
    server.call(1)
    rv.await_status(lambda status: status["triggers"])
    recorder.stop()
    assert rv.files() == ["out-1.rv", "out-3.rv"]


def test_files_that_the_user_takes_away_make_room_and_others_are_not_removed(rv):
    server = Server(rv)
    recorder = server.attach("--keep-slowest", 2)
    for number, steps in enumerate((1, 6), 1):
        server.call(steps)
        recorder.wait_for(f"wrote out-{number}.rv")
    (rv.folder / "out-1.rv").write_text("not ours")
    server.call(6)
    recorder.wait_for("wrote out-3.rv")
    for number in 2, 3:
        (rv.folder / f"out-{number}.rv").unlink()
    server.call(1)
    recorder.wait_for("wrote out-4.rv")
    recorder.stop()
    assert rv.files() == ["out-1.rv", "out-4.rv"]


def test_recorders_that_share_a_name_overwrite_nothing(rv):
    server = Server(rv)
    options = "-p", server.process.pid, "--on-slow", "watched=30ms", "--snapshots", 3
    recorders = [rv.start_recording(*options) for _ in range(2)]
    for count in 1, 2, 3:
        server.call(2)
        wait_until(lambda n=count: all(r.stderr.count("wrote") == n for r in recorders), "both")
    assert rv.files() == [f"out-{number}.rv" for number in range(1, 7)]


def test_the_older_file_goes_only_once_the_newer_is_on_the_disk(rv):
    server, stuck = Server(rv), rv.folder / "stuck"
    env = {"LD_PRELOAD": rv.mock("stuck_disk"), "STUCK": "fsync"}
    recorder = server.attach("--keep-slowest", 1, env=env)
    server.call(1)
    recorder.wait_for("wrote out-1.rv")
    server.call(6)
    wait_until(stuck.is_symlink, "the sync")
    assert stuck.readlink().name == "out-2.rv" and "out-1.rv" in rv.files()
    stuck.unlink()
    recorder.stop()
    assert rv.files() == ["out-2.rv"]


@as_nobody
def test_a_call_past_the_cap_is_saved_early_and_again_if_it_ends(rv):
    """The two share the wait. The second began before the attach, and never returns."""
    server = Server(rv)
    recorder = server.attach("--last", "100ms", "--keep-slowest", 1)
    server.process.send(b"r")
    hung = rv.spawn(rv.program("calls"), "in_progress", 0, "hang").wait_for("ready")
    other = rv.start_recording("-p", hung.pid, "--on-slow", "watched=30ms", output="hung.rv")

    recorder.wait_for("will write it again")
    call = server.call(0)
    wait_until(lambda: recorder.stderr.count("wrote out-1.rv") == 2, "the second write")
    recorder.stop()
    (trigger,) = rv.open("out-1.rv").report["triggers"]
    assert "open_end" not in trigger and "open_start" not in trigger
    assert trigger["start_ns"] <= call["entered"] and trigger["end_ns"] >= call["leaving"] - 2 * MS

    (trigger,) = other.wait_for("will write it again").stop().report["triggers"]
    assert trigger["open_end"] and trigger["end_ns"] - trigger["start_ns"] >= 3 * SECOND
    assert "and not over" in other.stderr and hung.status is None
    assert rv.files() == ["hung.rv", "out-1.rv"]


@pytest.mark.parametrize(
    ("output", "command"),
    [("job", "./job"), ("link", "job"), ("job", "env job"), ("plain", "sh plain")],
)
def test_the_output_must_not_be_the_program(rv, output, command):
    files = {"job": "#!/bin/sh\ntouch ran\n", "plain": "touch ran\n"}
    for name, text in files.items():
        (rv.folder / name).write_text(text)
    (rv.folder / "job").chmod(0o755)
    (rv.folder / "link").symlink_to("job")
    path = {"PATH": f"{rv.folder}:{os.defpath}"}
    failed = rv.run("record", "-o", output, "--", *command.split(), env=path, status=2)
    assert "would destroy" in failed.stderr and "ran" not in rv.files()
    assert {name: (rv.folder / name).read_text() for name in files} == files


def test_the_output_must_not_be_a_running_script(rv):
    (rv.folder / "plain").write_text("echo ready; read cue\n")
    shell = rv.spawn("sh", "plain").wait_for("ready")
    assert "would destroy" in rv.run("record", "-p", shell.pid, "-o", "plain", status=2).stderr


def test_files_for_sharing_have_no_arguments(rv):
    recording = rv.record("--", rv.program("chain"), 0.02, "--password=hunter2")
    svg = recording.export("svg")
    assert b": chain<" in svg and b"hunter2" not in svg
    assert b"hunter2" not in gzip.decompress(recording.export("pprof"))


def test_a_suspend_is_reported_as_loss(rv):
    target = rv.spawn("cat")
    env = {"LD_PRELOAD": rv.mock("suspend"), "SUSPENDED": "suspended"}
    recorder = rv.start_recording("-p", target.pid, env=env)
    (rv.folder / "suspended").touch()
    (loss,) = [loss for loss in recorder.stop().of_type("loss") if "suspend" in loss["reason"]]
    assert loss["count"] == 1 and ("1 h" in loss["reason"] or "60 min" in loss["reason"])


def test_status_shows_what_is_usual(rv):
    server = Server(rv)
    recorder = server.attach("--after", "1m")
    calls = [server.call(steps) for steps in (1, 1, 2)]
    rv.await_status(lambda status: status["watched"][0].get("usual", {}).get("count") == 3)
    (watched,) = json.loads(rv.control("status", "--json").stdout)["watched"]
    usual = watched["usual"]
    longest_ns = max(call["end"] - call["start"] for call in calls)
    assert 35 * MS < usual["p50_ns"] <= usual["p99_ns"] < 1.1 * longest_ns + 5 * MS
    *_, seen, line = rv.control("status").stdout.splitlines()
    assert seen == "  watched: 3 seen; 3 past 30 ms" and "(median of 3)" in line
    # The next to fire is shown with the same figures.
    server.call(3)
    recording = recorder.stop()
    assert recording.report["triggers"][-1]["usual"] == usual
    assert line.strip() in recording.text


@retried
def test_a_frequent_cause_does_not_push_out_a_rare_one(rv, seconds):
    target = rv.spawn(rv.program("two_causes")).wait_for("ready")
    options = "--on-slow", "serve=20ms", "--keep-slowest", 2, *rv.named
    recorder = rv.start_recording("-p", target.pid, *options)
    for count, request in enumerate("FFrF", 1):
        target.send(f"{request}{count}".encode()).wait_for(f'"{count}"')
        asked_ms = 60 + 20 * count if request == "F" else 40
        rv.assume(target.told[str(count)] < (asked_ms + 15) * MS, "no call is held up")
        recorder.wait_for(f"wrote out-{count}.rv")
    recorder.stop()
    assert rv.files() == ["out-3.rv", "out-4.rv"]


@retried
def test_what_snapshots_share_is_merged_once(rv, seconds):
    """At this rate a snapshot often ends on a sample."""
    recorder = rv.start_recording("-F", 5000, *rv.named, "--", rv.program("chain"), 30)
    dumps = [f"{number}.rv" for number in range(4)]
    time.sleep(seconds)
    for name in dumps:
        rv.control("dump", "-o", name)
    whole = recorder.signal(signal.SIGTERM).finish(None)
    rv.open(dumps[0]).samples_in("inner")
    expected = sorted(whole.export("folded").splitlines())
    for names in (*dumps, "out.rv"), (*dumps[2:], "out.rv", *dumps[:2]):
        merged = rv.run("export", *names, "--format", "folded", "-o", "-").stdout_bytes
        assert sorted(merged.splitlines()) == expected
