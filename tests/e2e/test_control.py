"""dump, status and stop, and the socket that they and mark go through."""

import json
import os
import signal
import socket
import stat

from harness import as_each_user, as_root, retried, wait_until
from harness.perfetto import query
from harness.sandbox import NOBODY

STRANGER = 54321  # A user with no account, and so no recorders.


def idle(rv):
    return rv.spawn(rv.program("laggy"), "helper", 0.05).wait_for("ready")


def attach(rv, *arguments, **options):
    target = idle(rv)
    return target, rv.start_recording("-p", target.pid, *rv.named, *arguments, **options)


def socket_path(rv):
    return rv.runtime / "rearview" / f"{rv.named[1]}.sock"


def connect(rv):
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(60)
    client.connect(str(socket_path(rv)))
    return client


@as_each_user
def test_status_and_stop(rv):
    target, recorder = attach(rv)
    rv.control("mark")
    status = json.loads(rv.control("status", "--json").stdout)
    assert (status["pid"], status["recorder_pid"]) == (target.pid, recorder.pid)
    assert (status["markers"], status["lost"]) == (1, 0)
    assert 0 < status["history_ns"] <= status["elapsed_ns"]
    assert f"recording laggy ({target.pid})" in rv.control("status").stdout
    assert stat.S_IMODE(socket_path(rv).parent.stat().st_mode) == 0o700
    assert "wrote out.rv" in rv.control("stop").stdout
    assert rv.open("out.rv").report["marks"] and not socket_path(rv).exists()
    recorder.wait()
    target.send(b"f").wait_for("phase 1")


def test_stop_leaves_a_launched_command_running(rv):
    recorder = rv.start_recording(*rv.named, "--", "sh", "-c", "read cue; exit 5")
    rv.control("stop")
    assert rv.files() == ["out.rv"]
    assert recorder.send().finish(status=5).report["exit_status"] == 5


def test_stop_fails_if_the_file_cannot_be_written(rv):
    (rv.folder / "gone").mkdir()
    _, recorder = attach(rv, output="gone/out.rv")
    (rv.folder / "gone").rmdir()
    assert "cannot write gone/out-dump-1.rv" in rv.control("dump", status=1).stderr
    assert "cannot write gone/out.rv" in rv.control("stop", status=1).stderr
    recorder.wait(status=1)


@as_each_user
@retried
def test_every_way_to_dump_and_the_recording_goes_on(rv, seconds):
    target, recorder = attach(rv)
    target.send(b"l").wait_for("phase 1")
    assert rv.control("dump").stdout == f"{rv.folder}/out-dump-1.rv\n"
    recorder.signal(signal.SIGUSR2).wait_for("wrote out-dump-2.rv")
    rv.control("dump", "-o", "mine.rv")
    rv.spawn("sh", "-c", '"$@" | cat >piped.rv', "sh", rv.rearview, "dump", *rv.named, "-o-").wait()
    assert "cannot write" in rv.control("dump", "-o", "absent/x.rv", status=1).stderr
    assert "disk is full" in rv.control("dump", "-o", "/dev/full", status=1).stderr
    samples = recorder.stop().samples_in("guilty_blur")
    for name in "out-dump-1.rv", "out-dump-2.rv", "mine.rv", "piped.rv":
        assert rv.open(name).samples_in("guilty_blur") == samples


def test_a_dump_straight_to_perfetto(rv):
    attach(rv)
    rv.control("mark", "here")
    rv.control("dump", "-o", "now.pftrace")
    rows = query(rv.folder / "now.pftrace", marks=("name", "from slice where name glob '1: *'"))
    assert rows["marks"] == [["1: here"]]


def test_several_recorders(rv):
    targets = idle(rv), idle(rv)
    first = rv.start_recording("-p", targets[0].pid, output="first.rv")
    rv.run("mark", "needs no name")
    second = rv.start_recording("-p", targets[1].pid, output="second.rv")
    assert "give --name one of: laggy laggy-2" in rv.run("mark", status=1).stderr
    assert "no recorder is named" in rv.control("mark", status=1).stderr
    listed = [json.loads(line) for line in rv.run("status", "--json").stdout.splitlines()]
    assert [status["pid"] for status in listed] == [target.pid for target in targets]
    rv.run("mark", "--name", "laggy-2", "second")
    taken = rv.run("record", "--name", "laggy", "-p", targets[0].pid, status=1)
    assert "running already" in taken.stderr
    assert [mark["name"] for mark in first.stop().report["marks"]] == ["needs no name"]
    assert [mark["name"] for mark in second.stop().report["marks"]] == ["second"]


@as_root
def test_no_recorder(rv):
    for command in "mark", "dump", "status", "stop":
        assert "no recorder of yours" in rv.control(command, uid=STRANGER, status=1).stderr


@as_each_user
def test_a_dead_recorders_socket_does_not_block_a_new_one(rv):
    target, recorder = attach(rv)
    recorder.signal(signal.SIGKILL).wait(status=-signal.SIGKILL)
    assert socket_path(rv).exists()
    recorder = rv.start_recording("-p", target.pid, *rv.named)
    rv.control("stop")
    recorder.wait()


def test_a_client_fails_if_the_recorder_dies(rv):
    _, recorder = attach(rv)
    recorder.signal(signal.SIGSTOP)
    client = rv.start("dump", *rv.named, "-o", "never.rv")
    # The connection that waits to be accepted is listed under the listener's path too.
    with open("/proc/net/unix") as table:
        wait_until(
            lambda: not table.seek(0) and table.read().count(socket_path(rv).name) == 2,
            "the client",
        )
    recorder.signal(signal.SIGKILL)
    assert "ended without answering" in client.wait(status=1).stderr and rv.files() == []


def test_a_folder_that_is_not_private_is_not_used(rv):
    socket_path(rv).parent.mkdir(mode=0o755)
    assert "not private" in rv.run("record", *rv.named, "--", "true", status=1).stderr
    assert "will not reach this recorder" in rv.record("--", "true").recorder.stderr
    assert "letters, digits" in rv.run("record", "--name", "../x", "--", "true", status=2).stderr


@as_root
def test_under_sudo_the_caller_has_control_but_only_their_own_rights(rv):
    os.chown(rv.runtime, NOBODY, NOBODY)
    (rv.folder / "theirs").mkdir()
    os.chown(rv.folder / "theirs", NOBODY, NOBODY)
    _, recorder = attach(rv, env={"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)})
    assert socket_path(rv).stat().st_uid == socket_path(rv).parent.stat().st_uid == NOBODY
    rv.control("mark", uid=NOBODY)
    rv.control("dump", "-o", "theirs/dump.rv", uid=NOBODY)
    assert "Permission denied" in rv.control("dump", "-o", "roots.rv", uid=NOBODY, status=1).stderr
    rv.control("stop", uid=NOBODY)
    assert recorder.finish().path.stat().st_uid == NOBODY
    assert rv.files() == ["out.rv", "theirs"] and rv.open("theirs/dump.rv").report["marks"]


ASK_TO_STOP = """
import contextlib, socket, sys
client = socket.socket(socket.AF_UNIX)
client.connect(sys.argv[1])
with contextlib.suppress(BrokenPipeError):
    client.send(b"stop 0 \\0")
print(client.recv(100).decode())
"""


@as_root
def test_another_user_is_refused_even_if_the_socket_is_opened_up(rv):
    _, recorder = attach(rv)
    socket_path(rv).parent.chmod(0o755)
    socket_path(rv).chmod(0o777)
    other = rv.spawn("/usr/bin/python3", "-c", ASK_TO_STOP, socket_path(rv), uid=NOBODY).wait()
    assert other.stdout == "-this recorder belongs to another user\n"
    recorder.signal(signal.SIGUSR1).wait_for("marker 1")


@retried
def test_slow_and_malformed_clients_do_not_stall_the_recording(rv, seconds):
    target, recorder = attach(rv)
    silent = [connect(rv) for _ in range(100)]
    silent[-1].send(b"mark 1")
    for request in b"\0", b"mark\0", b"mark x \0", b"reboot 1 \0", b"mark 1 " + b"x" * 5000:
        with connect(rv) as client:
            client.send(request)
            assert client.recv(100) == b"-the request is malformed"
    reader, writer = os.pipe()
    with connect(rv) as client:
        socket.send_fds(client, [b"dump 1 \0"], [writer, reader])
        assert client.recv(100) == b"-a dump goes only to a regular file"
    with connect(rv) as impatient:
        impatient.send(b"status 1 \0")
    target.send(b"l").wait_for("phase 1")
    assert silent[0].recv(100) == b"-the request was too slow in coming"
    rv.control("stop")
    recording = recorder.finish()
    assert recording.samples_in("guilty_blur") and recording.report["marks"] == []
    for descriptor in reader, writer, *(client.detach() for client in silent):
        os.close(descriptor)
