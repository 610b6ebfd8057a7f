"""Runs tools and their targets, and tells their costs apart."""

import json
import os
import select
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
WATCH_INTERVAL_S = 0.1
SETTLE_S = 0.3

IS_ROOT = os.getuid() == 0
AS_USER = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if IS_ROOT else []

# The target announces its start and its pid, so its time leaves out the tool's set-up and saving.
ANNOUNCE = ["/bin/sh", "-c", 'echo $$; exec "$@" >/dev/null', "sh"]


class BenchError(Exception):
    """Something could not be measured."""


@dataclass(frozen=True)
class Timing:
    tool_cpu_s: float  # All its threads, but none of its children.
    target_wall_s: float


def cpu_s(pid: int) -> float:
    # What clock_getcpuclockid() gives, which Python does not wrap.
    return time.clock_gettime(~pid << 3 | 2)


def own_cpu_s(pid: int) -> float:
    """Waits for a child to end and reads its CPU clock, leaving it to be reaped."""
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    return cpu_s(pid)


@contextmanager
def running(
    command: Sequence[str],
    folder: Path = Path(),
    *,
    is_killed: bool = False,
    settle_s: float = SETTLE_S,
) -> Iterator[int]:
    """Gives a program a moment to start, and ends it as Ctrl-C does unless it is to be killed."""
    quiet = subprocess.DEVNULL
    environment = os.environ | {"XDG_RUNTIME_DIR": str(folder.resolve())}
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdin=quiet, stdout=quiet, stderr=quiet
    ) as process:
        try:
            time.sleep(settle_s)
            if process.poll() is not None:
                raise BenchError(f"{shlex.join(command)[:200]} ended at once")
            yield process.pid
        finally:
            process.send_signal(signal.SIGKILL if is_killed else signal.SIGINT)


def time_target(announcement: bytes, watch: Callable[[], None]) -> float:
    if not announcement:
        return 0
    start = time.monotonic()
    try:
        pidfd = os.pidfd_open(int(announcement))
    except ProcessLookupError:
        return 0
    while not select.select([pidfd], [], [], WATCH_INTERVAL_S)[0]:
        watch()
    os.close(pidfd)
    return time.monotonic() - start


@dataclass(frozen=True)
class Bench:
    rearview: str
    folder: Path  # Scratch space, and the working folder of all that is run.
    workloads: dict[str, list[str]]
    repeats: int

    def run(
        self,
        tool: Sequence[str],
        target: Sequence[str] = (),
        output: str = os.devnull,
        watch: Callable[[int], None] = lambda _pid: None,
    ) -> Timing:
        """Runs a tool that launches a target, or either alone.

        `output` takes the stdout of a tool with no target. `watch` is given the tool's pid at
        intervals while the target runs.
        """
        command = [*tool, *ANNOUNCE, *target] if target else list(tool)
        with tempfile.TemporaryFile() as errors, (self.folder / output).open("wb") as out:
            try:
                process = subprocess.Popen(
                    command,
                    cwd=self.folder,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE if target else out,
                    stderr=errors,
                )
            except FileNotFoundError as error:
                raise BenchError(f"{command[0]} is not installed") from error
            with process:
                announcement = process.stdout.readline() if process.stdout else b""
                wall_s = time_target(announcement, lambda: watch(process.pid))
                cpu_s = own_cpu_s(process.pid)
            if process.returncode:
                errors.seek(0)
                said = errors.read().decode(errors="replace")
                raise BenchError(f"{shlex.join(command)[:200]} failed:\n{said}")
        return Timing(cpu_s, wall_s)

    def recorder(self, output: str, *options: str) -> list[str]:
        return [self.rearview, "record", "-o", output, *options, "--"]

    def report(self, recording: str) -> dict[str, Any]:
        self.run([self.rearview, "report", "--json", recording], output="report.json")
        report: dict[str, Any] = json.loads((self.folder / "report.json").read_text())
        return report

    def remove(self, name: str) -> int:
        """Deletes a scratch file, and returns the size that it had."""
        path = self.folder / name
        size_bytes = path.stat().st_size
        path.unlink()
        return size_bytes
