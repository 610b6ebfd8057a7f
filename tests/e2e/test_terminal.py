"""Keys and the status line, and that the terminal is always put back."""

import os
import pty
import re
import select
import signal
import termios
import time

import pytest

from harness import wait_until

WHOLE_SCREEN_SCROLLS = "\x1b[r"


class Terminal:
    """An interactive shell, with job control, on a terminal of its own."""

    def __init__(self, rv):
        self._keyboard, self._device = pty.openpty()
        self._shown = b""
        self.original = self.modes
        # A session leader that opens a terminal by name gains it as the controlling one. Unlike
        # bash, dash does not repair the modes that a job leaves.
        script = f"exec dash -i <>{os.ttyname(self._device)} >&0 2>&0"
        rv.spawn("sh", "-c", script, env={"TERM": "xterm", "PS1": "prompt> "})
        self.expect("prompt> ")

    @property
    def modes(self):
        return termios.tcgetattr(self._device)

    def type(self, keys):
        os.write(self._keyboard, keys.encode())
        return self

    def expect(self, pattern):
        """Returns what was shown since the last call, up to the end of the pattern."""

        def found():
            while select.select([self._keyboard], [], [], 0)[0]:
                self._shown += os.read(self._keyboard, 65536)
            return re.search(pattern.encode(), self._shown)

        end = wait_until(found, repr(pattern)).end()
        passed, self._shown = self._shown[:end], self._shown[end:]
        return passed.decode()

    def close(self):
        os.close(self._keyboard)
        os.close(self._device)


@pytest.fixture
def terminal(rv):
    rv.require_perf()
    terminal = Terminal(rv)
    yield terminal
    terminal.close()


def attach(rv, terminal):
    target = rv.spawn(rv.program("laggy"), "helper", 0).wait_for("ready")
    terminal.type(f"{rv.rearview} record -o out.rv -p {target.pid} {' '.join(rv.named)}\n")
    terminal.expect("any key sets a marker")
    assert terminal.modes != terminal.original
    return target


def test_keys_set_markers_and_the_status_line_counts_them(rv, terminal):
    attach(rv, terminal)
    before = time.monotonic_ns()
    terminal.type(" ").expect("marker 1 at")
    after = time.monotonic_ns()
    terminal.type("\x1b[A").expect(r"elapsed, [^\x1b]* of history [^\x1b]*, 2 markers, 0 lost")
    assert WHOLE_SCREEN_SCROLLS in terminal.type("\x03").expect("prompt> ")
    assert terminal.modes == terminal.original
    first, _ = rv.open("out.rv").report["marks"]
    assert before < first["time_ns"] < after


def test_the_terminal_is_restored_when_the_target_ends(rv, terminal):
    attach(rv, terminal).signal(signal.SIGKILL)
    assert WHOLE_SCREEN_SCROLLS in terminal.expect("prompt> ")
    assert terminal.modes == terminal.original


def test_the_terminal_is_restored_after_kill_9(rv, terminal):
    attach(rv, terminal)
    pid = re.search(r'"recorder_pid": ?(\d+)', rv.control("status", "--json").stdout)[1]
    os.kill(int(pid), signal.SIGKILL)
    terminal.expect(re.escape(WHOLE_SCREEN_SCROLLS))
    assert terminal.modes == terminal.original


def test_ctrl_z_bg_and_fg(rv, terminal):
    attach(rv, terminal)
    assert WHOLE_SCREEN_SCROLLS in terminal.type("\x1a").expect("prompt> ")
    assert terminal.modes == terminal.original
    terminal.type("bg\n").expect("prompt> ")
    rv.await_status(lambda status: status["elapsed_ns"] > 6e8)
    assert "elapsed" not in terminal.type("echo $((6 * 7))nd\n").expect("42nd")
    assert terminal.modes == terminal.original
    terminal.type("fg\n").expect("0 markers")
    terminal.type("m").expect("marker 1 at")
    terminal.type("\x03").expect("(?s)wrote out.rv.*prompt> ")
    assert terminal.modes == terminal.original


def test_a_launched_command_keeps_the_keyboard(rv, terminal):
    terminal.type(f"{rv.rearview} record -o out.rv -- sed 's/a/b/;q'\n").expect("elapsed")
    assert terminal.modes == terminal.original
    terminal.type("aaa\n").expect("(?s)baa.*prompt> ")
    assert rv.open("out.rv").report["marks"] == []
