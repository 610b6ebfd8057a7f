"""A process that a test started, in a session of its own and with its output in files."""

import contextlib
import glob
import json
import os
import select
import shlex
import signal
import subprocess
import tempfile
import time
from pathlib import Path

# Only a hang reaches this, however busy the machine is.
PATIENCE_S = 60


def wait_until(condition, what):
    """Returns the first true result of `condition()`."""
    __tracebackhide__ = True
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.003)
    return result


def proc_files(pid, pattern):
    """The texts of a process's files, by path. Threads and descriptors may go as they are read."""
    texts = {}
    for path in map(Path, glob.glob(f"/proc/{pid}/{pattern}")):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            texts[path] = path.read_text()
    return texts


def _contents(file):
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)


class Process:
    def __init__(self, command, **options):
        self.command = [str(word) for word in command]
        self._files = [tempfile.TemporaryFile("a+b") for _ in range(2)]  # noqa: SIM115
        streams = {"stdin": subprocess.PIPE, "stdout": self._files[0], "stderr": self._files[1]}
        self._popen = subprocess.Popen(self.command, start_new_session=True, **streams | options)
        self.pid = self._popen.pid

    @property
    def stdout_bytes(self):
        return _contents(self._files[0])

    @property
    def stderr_bytes(self):
        return _contents(self._files[1])

    @property
    def stdout(self):
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self):
        return self.stderr_bytes.decode(errors="replace")

    @property
    def told(self):
        """The JSON objects that a workload printed, merged."""
        lines = [line for line in self.stdout.splitlines() if line.startswith("{")]
        return {key: value for line in lines for key, value in json.loads(line).items()}

    @property
    def status(self):
        """None while it runs; minus the signal's number if one killed it."""
        # It stays a zombie until close(), so that its id cannot become another group's.
        state = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if state is None:
            return None
        return state.si_status if state.si_code == os.CLD_EXITED else -state.si_status

    def wait_until_asleep(self):
        """Waits until each of its threads is blocked."""

        def is_asleep():
            stats = proc_files(self.pid, "task/*/stat").values()
            return {stat.rpartition(")")[2].split()[0] for stat in stats} == {"S"}

        wait_until(is_asleep, f"process {self.pid} to sleep")
        return self

    def wait(self, status=0):
        """Waits for the end, and checks the status unless that is given as None."""
        __tracebackhide__ = True
        with open(os.pidfd_open(self.pid), "rb") as process, select.epoll() as poll:
            poll.register(process, select.EPOLLIN)
            assert poll.poll(PATIENCE_S), f"timed out waiting for process {self.pid} to end"
        assert status in (None, self.status), f"status {self.status}, not {status}: {self.stderr}"
        return self

    def wait_for(self, text):
        """Waits until it has printed `text` to either stream."""
        __tracebackhide__ = True

        def printed():
            ended = self.status is not None
            found = text in self.stdout or text in self.stderr
            assert found or not ended, f"it ended without printing {text!r}: {self.stderr}"
            return found

        wait_until(printed, repr(text))
        return self

    def send(self, data=b"\n"):
        """Writes to its stdin. A workload that said "ready" takes any byte as its cue."""
        self._popen.stdin.write(data)
        self._popen.stdin.flush()
        return self

    def end_input(self):
        self._popen.stdin.close()
        return self

    def signal(self, number):
        os.kill(self.pid, number)
        return self

    def favour(self):
        """Puts it and its children ahead of other tests for the CPU, if the tests run as root."""
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PGRP, self.pid, -15)
            Path(f"/proc/{self.pid}/autogroup").write_text("-15")
        return self

    def describe(self):
        state = "still running" if self.status is None else f"status {self.status}"
        return f"$ {shlex.join(self.command)}  [{state}]\n{self.stdout[:1500]}{self.stderr[:5000]}"

    def close(self):
        """Kills what is left of its process group."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._popen.wait()
        for file in filter(None, (self._popen.stdin, *self._files)):
            with contextlib.suppress(BrokenPipeError):
                file.close()
