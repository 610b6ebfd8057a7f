"""--spool: the window survives the recorder. tests/unit/test_disk_spool.c tests its limits."""

import json
import signal
import time

from harness import as_root, wait_until
from harness.requests import Server


def test_the_spool_survives_a_kill_and_a_restart(rv):
    server = Server(rv)
    target, options = server.process, ("--spool", "spool")
    recorder = server.attach(*options, "--after", "1m")
    rival = rv.run("record", "-p", target.pid, "--spool", "spool", status=1)
    assert "another recorder is spooling" in rival.stderr
    server.call(1)

    def has_the_call():
        time.sleep(0.05)
        events = rv.run("export", "spool", "--format", "jsonl", "-o", "-", status=None).stdout
        whole = [line for line in events.splitlines() if "watched" in line and "open_" not in line]
        return {"trigger", "blocked"} <= {json.loads(line)["type"] for line in whole}

    wait_until(has_the_call, "the spool")
    recorder.signal(signal.SIGKILL).wait(-signal.SIGKILL)
    before = rv.open("spool")
    assert before.of_type("trigger") and before.blocks_in("watched")
    assert before.report["pid"] == target.pid
    assert "spool was cut off, or is still running" in before.report["warnings"][0]

    for _ in range(2):
        server.attach(*options).stop()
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


def test_a_snapshot_is_synced_and_the_next_does_not_wait_for_that(rv):
    server, stuck = Server(rv), rv.folder / "stuck"
    env = {"LD_PRELOAD": rv.mock("stuck_disk"), "STUCK": "fsync"}
    recorder = server.attach("--spool", "spool", "--keep-slowest", 2, env=env)
    server.call(1)
    wait_until(stuck.is_symlink, "the sync")
    assert stuck.readlink().name == "out-1.rv"
    server.call(2)
    recorder.wait_for("wrote out-2.rv")
    stuck.unlink()
    recorder.stop()


def test_a_stuck_disk_does_not_hold_up_a_snapshot(rv):
    server, env = Server(rv), {"LD_PRELOAD": rv.mock("stuck_disk"), "STUCK": "fdatasync"}
    recorder = server.attach("--spool", "spool", "--last", "1s", env=env)
    wait_until((rv.folder / "stuck").is_symlink, "the first sync")
    server.call(1)
    recorder.wait_for("wrote out.rv")
    (rv.folder / "stuck").unlink()
    assert recorder.finish().of_type("trigger") == rv.open("spool").of_type("trigger") != []
