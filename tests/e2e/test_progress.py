"""The progress bar and colour: on a terminal, and nowhere else."""

import fcntl
import os
import pty
import re
import select
import struct
import termios
import time
from pathlib import Path

import pytest

from harness import wait_until

STORED = Path(__file__).resolve().parents[1] / "data" / "version-1.rv"
COLOUR = re.compile(r"\x1b\[[\d;]*m")
ERASE = "\r\x1b[K"
COLUMNS = 50


class Screen:
    def __init__(self):
        self._outside, self.device = pty.openpty()
        fcntl.ioctl(self.device, termios.TIOCSWINSZ, struct.pack("4H", 24, COLUMNS, 0, 0))
        self._shown = b""

    @property
    def text(self):
        while select.select([self._outside], [], [], 0)[0]:
            self._shown += os.read(self._outside, 65536)
        return self._shown.decode(errors="replace").replace("\r\n", "\n")

    def run(self, rv, *arguments, status=0, **options):
        process = rv.start(*arguments, stdout=self.device, stderr=self.device, **options)
        wait_until(lambda: self.text is not None and process.status is not None, "the command")
        process.wait(status)
        return self.finished_text()

    def finished_text(self):
        """A terminal passes text on a little later, but in order."""
        os.write(self.device, b"<end>")
        wait_until(lambda: self.text.endswith("<end>"), "the terminal")
        return self.text.removesuffix("<end>")

    def close(self):
        os.close(self._outside)
        os.close(self.device)


@pytest.fixture
def screen():
    screen = Screen()
    yield screen
    screen.close()


def test_colour_adds_nothing_but_colour(rv, screen):
    piped = rv.run("report", rv.copy(STORED))
    shown = screen.run(rv, "report", STORED.name, env={"TERM": "xterm", "NO_COLOR": ""})
    assert re.search(r"\x1b\[1m\nCall tree\x1b\[0m\n", shown)
    assert COLOUR.sub("", shown).rpartition(ERASE)[2] == piped.stdout + piped.stderr
    assert "\x1b" not in piped.stdout + piped.stderr


@pytest.mark.parametrize("env", [{"TERM": "xterm", "NO_COLOR": "1"}, {"TERM": "dumb"}])
def test_colour_can_be_refused(rv, screen, env):
    assert "Call tree" in screen.run(rv, "report", rv.copy(STORED), env=env)
    assert "cannot open" in screen.run(rv, "report", "absent.rv", status=1, env=env)
    assert not COLOUR.search(screen.text)


def test_an_error_is_red_and_json_is_plain(rv, screen):
    assert not COLOUR.search(screen.run(rv, "report", "--json", rv.copy(STORED)))
    assert "\x1b[1;31mrearview:\x1b[0m cannot open" in screen.run(rv, "report", "absent", status=1)


def start_slow_export(rv, **options):
    """It waits for the rest of its input, whose name is too long for the screen."""
    os.symlink("/dev/stdin", rv.folder / ("long-" * 20))
    export = rv.start("export", "long-" * 20, "-o", "out.svg", **options)
    return export.send(STORED.read_bytes()[:100])


def test_long_work_shows_a_line_that_fits_and_is_erased(rv, screen):
    export = start_slow_export(rv, stderr=screen.device)
    wait_until(lambda: screen.text.count("Reading long") > 1, "progress")
    export.send(STORED.read_bytes()[100:] + b"damage" * 10).end_input().wait()
    drawn, _, after = screen.finished_text().rpartition(ERASE + "\x1b[33mrearview:")
    assert "is damaged" in after and "\n" not in drawn
    assert max(len(line.removesuffix("\x1b[K")) for line in drawn.split("\r")) < COLUMNS


def test_the_bar_follows_the_position_in_a_file(rv, screen):
    """What is not a record is searched byte by byte, which takes a while."""
    with open(rv.copy(STORED), "r+b") as file:
        file.truncate(1 << 32)
    rv.start("report", STORED.name, stderr=screen.device)
    bar = r"\rReading version-1.rv \[#*-+\] +(\d+)%"
    wait_until(lambda: len(set(re.findall(bar, screen.text))) > 1, "the bar to move")
    shares = [int(share) for share in re.findall(bar, screen.text)]
    assert shares == sorted(shares)


def test_long_work_is_silent_in_a_pipe_and_on_a_dumb_terminal(rv, screen):
    piped = start_slow_export(rv)
    dumb = rv.start("export", "-", "-o", "b.svg", stderr=screen.device, env={"TERM": "dumb"})
    dumb.send(STORED.read_bytes()[:100])
    time.sleep(1)
    for export in piped, dumb:
        export.send(STORED.read_bytes()[100:]).end_input().wait()
    assert piped.stdout + piped.stderr + screen.finished_text() == ""
