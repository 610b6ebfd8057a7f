"""--spool: the window survives the recorder. tests/unit/test_disk_spool.c tests its limits."""

import signal
import time

from harness import SECOND, as_root, wait_until


def test_the_spool_survives_a_kill_and_a_restart(rv):
    target = rv.spawn(rv.program("calls"), "on_request", 0.05).wait_for("ready").send()
    options = "-p", target.pid, "--spool", "spool", *rv.named
    recorder = rv.start_recording(*options, "--on-slow", "watched=30ms", "--after", "1m")
    rival = rv.run("record", "-p", target.pid, "--spool", "spool", status=1)
    assert "another recorder is spooling" in rival.stderr
    target.send(b"1")
    rv.await_status(lambda status: status["triggers"])
    fired_ns = time.monotonic_ns()

    def has_trigger():
        return "watched" in rv.run("report", "spool", status=None).stdout

    wait_until(lambda: has_trigger() and time.monotonic_ns() > fired_ns + SECOND // 2, "the spool")
    recorder.signal(signal.SIGKILL).wait(-signal.SIGKILL)
    before = rv.open("spool")
    assert before.of_type("trigger") and before.blocks_in("watched")
    assert before.report["pid"] == target.pid
    assert "spool was cut off, or is still running" in before.report["warnings"][0]

    for _ in range(2):
        rv.start_recording(*options).stop()
    assert rv.open("spool/interrupted-1").events == before.events
    assert rv.open("spool").report["warnings"] == []
    assert rv.open("spool/ended").report["end_ns"] < rv.open("spool").report["start_ns"]
    assert (rv.folder / "spool").stat().st_mode & 0o777 == 0o700


def test_files_that_are_not_a_spools_are_left_alone(rv):
    (rv.folder / "segment-1").write_text("a film")
    refusal = rv.run("record", "--spool", ".", "--", "true", status=1)
    assert "give --spool a new folder" in refusal.stderr and rv.files() == ["segment-1"]
    rv.record("--spool", "both", "--", "true", output="out.rv").path.rename(rv.folder / "both/a.rv")
    assert "rearview report both/*.rv" in rv.run("report", "both").stderr


@as_root
def test_a_full_disk_does_not_stop_the_recording(rv):
    disk = "mkdir disk && mount -t tmpfs -o size=4k small disk && head -c 4096 /dev/zero >disk/full"
    under = "unshare", "--mount", "sh", "-c", f'{disk} && exec "$@"', "-"
    target = rv.spawn("cat")
    recorder = rv.start_recording("-p", target.pid, "--spool", "disk", "--last", "1s", under=under)
    recorder.wait_for("No space left on device; recording goes on")
    assert recorder.stop().report["threads"]


def test_a_stuck_disk_does_not_hold_up_a_snapshot(rv):
    target = rv.spawn(rv.program("calls"), "on_request", 0.05).wait_for("ready").send()
    options = "-p", target.pid, "--spool", "spool", "--last", "1s", "--on-slow", "watched=30ms"
    recorder = rv.start_recording(*options, env={"LD_PRELOAD": rv.mock("stuck_disk")})
    wait_until((rv.folder / "stuck").exists, "the first sync")
    target.send(b"1")
    recorder.wait_for("wrote out.rv")
    (rv.folder / "stuck").unlink()
    assert recorder.finish().of_type("trigger") == rv.open("spool").of_type("trigger") != []
