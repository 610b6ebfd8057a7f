"""Where the recording goes, and what happens when it cannot."""

import json
import os
import stat

import pytest

from harness import as_each_user, as_nobody, as_root, retried
from harness.sandbox import NOBODY

MODES = pytest.mark.parametrize("mode", [(), ("--stream",)], ids=["window", "stream"])


def test_the_default_name_and_the_summary_on_stderr(rv):
    rv.require_perf()
    recorder = rv.run("record", "--", "echo", "hello")
    assert rv.files() == ["rearview.rv"]
    assert recorder.stdout == "hello\n"
    assert "wrote rearview.rv" in recorder.stderr
    assert "rearview view rearview.rv" in recorder.stderr
    assert len(recorder.stderr.splitlines()) <= 16


@MODES
@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("absent/out.rv", "create its folder"),
        (".", "Is a directory"),
        ("absent/", "cannot write"),
        ("x" * 300, "too long"),
    ],
    ids=["no-folder", "folder", "trailing-slash", "long"],
)
def test_a_bad_path_fails_before_the_command_runs(rv, mode, path, cause):
    failed = rv.run("record", *mode, "-o", path, "--", "touch", "ran", status=1)
    assert cause in failed.stderr and "-o" in failed.stderr
    assert rv.files() == []


@as_nobody
def test_a_closed_folder_fails_before_the_command_runs(rv):
    (rv.folder / "closed").mkdir(mode=0o555)
    failed = rv.run("record", "-o", "closed/out.rv", "--", "touch", "ran", status=1)
    assert "closed/out.rv: Permission denied" in failed.stderr
    assert rv.files() == ["closed"]


@as_each_user
def test_an_old_file_is_replaced_atomically(rv):
    path = rv.folder / "out.rv"
    path.write_text("old")
    with open(path) as reader:
        recorder = rv.start_recording("--", "sh", "-c", "read cue")
        assert path.read_text() == "old"
        recording = recorder.send().finish()
        assert reader.read() == "old"
    assert recording.report["warnings"] == []
    assert rv.files() == ["out.rv"]


@MODES
def test_a_failed_start_leaves_the_old_file(rv, mode):
    (rv.folder / "out.rv").write_text("old")
    rv.run("record", *mode, "-o", "out.rv", "--", "./absent", status=1)
    assert (rv.folder / "out.rv").read_text() == "old"
    assert rv.files() == ["out.rv"]


@as_each_user
@MODES
def test_only_the_owner_can_read_it(rv, mode):
    status = rv.record(*mode, "--", "true", umask=0).path.stat()
    assert stat.S_IMODE(status.st_mode) == 0o600
    assert status.st_uid == (rv.uid or os.geteuid())


@as_root
@MODES
def test_under_sudo_it_belongs_to_the_caller(rv, mode):
    caller = {"SUDO_UID": str(NOBODY), "SUDO_GID": "4321"}
    status = rv.record(*mode, "--", "true", env=caller).path.stat()
    assert (status.st_uid, status.st_gid) == (NOBODY, 4321)
    rv.run("report", "out.rv", uid=NOBODY)


def test_a_link_is_followed(rv):
    (rv.folder / "real.rv").write_text("old")
    (rv.folder / "out.rv").symlink_to("real.rv")
    assert rv.record("--", "true").path.is_symlink()
    assert rv.open("real.rv").report["exit_status"] == 0


def test_dev_stdout_appends_where_the_shell_does(rv):
    rv.record("--", "sleep", 0.01)
    export = f"{rv.rearview} export out.rv --format jsonl -o /dev/stdout"
    rv.spawn("sh", "-c", f"echo old >log; {export} >>log").wait()
    assert (rv.folder / "log").read_text().startswith("old\n{")


@pytest.mark.parametrize("closed", ["2>&-", ">&- 2>&-", "<&- >&- 2>&-"])
def test_messages_stay_out_of_the_file_when_stderr_is_closed(rv, closed):
    rv.require_perf()
    target = rv.spawn(rv.program("phases"), 0, 0).wait_for("ready")
    record = f"{rv.rearview} record --stream -o out.rv -d 50ms -p {target.pid}"
    rv.spawn("sh", "-c", f"exec {record} {closed}").wait()
    assert b"rearview: " not in (rv.folder / "out.rv").read_bytes()
    assert rv.open("out.rv").report["warnings"] == []


def test_a_fifo_is_written_in_place(rv):
    os.mkfifo(rv.folder / "out.rv")
    reader = rv.spawn("sh", "-c", "cat out.rv >copy.rv")
    assert rv.record("--", "true").path.is_fifo()
    reader.wait()
    assert rv.open("copy.rv").report["warnings"] == []


@pytest.mark.parametrize("mode", ["", "--last 5s"], ids=["stream", "window"])
@retried
def test_stdout_can_be_piped_into_report(rv, seconds, mode):
    rv.require_perf()
    record = f"{rv.rearview} record {mode} -o - -- {rv.program('chain')} {seconds}"
    pipeline = f"{record} | tee copy.rv | {rv.rearview} report --json -"
    shell = rv.spawn("bash", "-o", "pipefail", "-c", pipeline).wait()
    report = json.loads(shell.stdout)
    assert (report["warnings"], report["exit_status"]) == ([], 0)
    assert "done\n" in shell.stderr, "the command's own output moves to stderr"
    assert report["samples"] == len(rv.open("copy.rv").samples)
    rv.open("copy.rv").samples_in("inner")


def test_a_closed_pipe_is_an_error_that_the_command_survives(rv):
    rv.require_perf()
    reader, writer = os.pipe()
    os.close(reader)
    script = "sleep 0.1; touch survived"
    failed = rv.run("record", "-o", "-", "--", "sh", "-c", script, stdout=writer, status=1)
    os.close(writer)
    assert "Broken pipe" in failed.stderr
    assert rv.files() == ["survived"]


def on_a_small_disk(prepare):
    """For `under`: the folder `disk` holds 16 KiB, in a mount namespace of the command's own."""
    script = f'mkdir disk && mount -t tmpfs -o size=16k small disk && {prepare}; "$@"; s=$?'
    return "unshare", "--mount", "sh", "-c", f"{script}; ls -A disk >left; exit $s", "sh"


FILL_DISK = "cat /dev/zero >disk/filler 2>/dev/null"


@as_root
@MODES
def test_a_full_disk_fails_before_the_command_runs(rv, mode):
    arguments = "record", *mode, "-o", "disk/out.rv", "--", "touch", "ran"
    failed = rv.run(*arguments, under=on_a_small_disk(FILL_DISK), status=1)
    assert "the disk is full" in failed.stderr
    assert "ran" not in rv.files()


@as_root
def test_a_disk_that_fills_up_keeps_the_old_file(rv):
    arguments = "record", "-o", "disk/out.rv", "--", "sh", "-c", f"{FILL_DISK}; true"
    check = "sh", "-c", '"$@"; s=$?; cp disk/out.rv kept; exit $s', "sh"
    under = *on_a_small_disk("echo old >disk/out.rv"), *check
    failed = rv.run(*arguments, under=under, env={"TMPDIR": rv.folder}, status=1)
    assert "the disk is full" in failed.stderr
    (rescued,) = rv.folder.glob("rearview-*.rv")
    assert f"wrote {rescued} in place of disk/out.rv" in failed.stderr
    assert rv.open(rescued).report["exit_status"] == 0
    assert (rv.folder / "kept").read_text() == "old\n"
    assert (rv.folder / "left").read_text().split() == ["filler", "out.rv"]


@as_root
def test_the_command_survives_a_stream_that_fills_the_disk(rv):
    script = f"{rv.program('maze')} 0.5; read cue; echo survived"
    recorder = rv.start_recording(
        "--stream", "--", "sh", "-c", script, output="disk/out.rv", under=on_a_small_disk("true")
    )
    recorder.wait_for("the disk is full").send().wait(status=1)
    assert "survived" in recorder.stdout
    assert recorder.stderr.count("the disk is full") == 1


@MODES
def test_a_limit_on_file_size_is_an_error_and_not_a_crash(rv, mode):
    limit = "prlimit", "--fsize=4096"
    recording = rv.record(*mode, "--", rv.program("maze"), 0.3, under=limit, status=1)
    assert "File too large" in recording.recorder.stderr
    assert recording.recorder.stdout == "done\n"


@pytest.mark.parametrize(
    "command", ["report", "export --format folded", "export --format perfetto"]
)
def test_a_failed_write_to_stdout_is_an_error(rv, command):
    recording = rv.record("--", rv.program("chain"), 0.05)
    with open("/dev/full", "wb") as full:
        failed = rv.run(*command.split(), recording.path, stdout=full, status=1)
    assert "No space left" in failed.stderr
