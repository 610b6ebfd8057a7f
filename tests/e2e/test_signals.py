"""However a recording ends, the file is written and the command's fate is in it."""

import os
import pty
import signal

import pytest

from harness import as_each_user, has_calls, retried

STOPS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


def check_delivered_once(recorder, number):
    report = recorder.finish(status=7).report
    assert recorder.told == {stop.name: int(stop == number) for stop in STOPS}
    assert report["exit_status"] == 7


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["pid", "group"])
@pytest.mark.parametrize("number", STOPS, ids=lambda number: number.name)
def test_the_command_gets_a_signal_once(rv, number, send):
    recorder = rv.start_recording("--", rv.program("count_signals")).wait_for("ready")
    send(recorder.pid, number)
    check_delivered_once(recorder, number)


@as_each_user
def test_ctrl_c_at_a_terminal_reaches_the_command_once(rv):
    keyboard, terminal = pty.openpty()
    try:
        # A session leader that reads its terminal by name gains it as the controlling one.
        os.fchmod(terminal, 0o666)
        on_terminal = "sh", "-c", f'exec "$@" <{os.ttyname(terminal)}', "sh"
        recorder = rv.start_recording("--", rv.program("count_signals"), under=on_terminal)
        recorder.wait_for("ready")
        os.write(keyboard, b"\x03")
        check_delivered_once(recorder, signal.SIGINT)
    finally:
        os.close(keyboard)
        os.close(terminal)


def test_a_command_in_another_group_still_gets_the_signal(rv):
    recorder = rv.start_recording("--", "setsid", rv.program("count_signals")).wait_for("ready")
    os.killpg(recorder.pid, signal.SIGINT)
    check_delivered_once(recorder, signal.SIGINT)


def test_signals_are_passed_on_after_the_duration(rv):
    recorder = rv.start_recording("-d", "10ms", "--", rv.program("count_signals"))
    recorder.wait_for("ready").wait_for("rearview: wrote").signal(signal.SIGTERM)
    check_delivered_once(recorder, signal.SIGTERM)


def test_a_command_that_ignores_the_signal_is_waited_for(rv):
    recorder = rv.start_recording("--", "sh", "-c", "trap '' INT; echo ready; read cue; exit 3")
    recorder.wait_for("ready").signal(signal.SIGINT).wait_for("waiting for sh")
    assert recorder.send().finish(status=3).report["exit_status"] == 3


def test_nohup_is_respected(rv):
    recorder = rv.start_recording("--", "sh", "-c", "read cue; sleep 0.2", under=("nohup",))
    recording = recorder.signal(signal.SIGHUP).send().finish()
    assert "sleep" in {thread["name"] for thread in recording.report["threads"]}


@as_each_user
@pytest.mark.parametrize("number", STOPS, ids=lambda number: number.name)
def test_an_attached_recorder_saves_and_does_not_pass_the_signal_on(rv, number):
    target = rv.spawn(rv.program("chain"), 0, "wait").wait_for("ready")
    recording = rv.start_recording("-p", target.pid).signal(number).finish()
    assert recording.report["pid"] == target.pid
    target.send().wait(status=0)


@pytest.mark.parametrize("status", [0, 1, 42, 255])
def test_the_commands_exit_status_is_kept(rv, status):
    recording = rv.record("--", "sh", "-c", f"exit {status}", status=status)
    assert recording.report["exit_status"] == status and "signal" not in recording.report
    assert f"exited with status {status}" in recording.text


@pytest.mark.parametrize("name", ["KILL", "SEGV", "TERM"])
def test_a_killed_command_gives_its_signal(rv, name):
    number = signal.Signals[f"SIG{name}"]
    script = f"ulimit -c 0; kill -{name} $$"
    recording = rv.record("--", "sh", "-c", script, status=128 + number)
    assert recording.report["signal"] == number and "exit_status" not in recording.report
    assert f"SIG{name}" in recording.text and f"SIG{name}" in recording.recorder.stderr


@as_each_user
@retried
def test_a_crash_leaves_what_led_up_to_it(rv, seconds):
    command = rv.program("chain"), seconds, "crash"
    recording = rv.record("--", *command, under=("prlimit", "--core=0"), status=None)
    assert recording.report["signal"] in (signal.SIGILL, signal.SIGTRAP)
    assert recording.recorder.status == 128 + recording.report["signal"]
    assert all(has_calls(sample, "middle", "inner") for sample in recording.samples_in("inner"))
