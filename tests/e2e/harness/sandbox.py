"""One test's folder, user and processes."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from .process import Process, wait_until
from .recording import Recording
from .retry import Missed, Unsupported
from .stage import TESTS

NOBODY = 65534

# Without one of these a test runs as whoever runs pytest. If that is not root, it stands in for
# nobody, and the tests for root are skipped.
as_each_user = pytest.mark.parametrize("rv", ["root", "nobody"], indirect=True)
as_root = pytest.mark.parametrize("rv", ["root"], indirect=True)
as_nobody = pytest.mark.parametrize("rv", ["nobody"], indirect=True)

# Nothing else is inherited, so that SUDO_UID, BROWSER and the like cannot change a result.
ENVIRONMENT = {
    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
    "LC_ALL": "C.UTF-8",
    # A status of their own keeps a sanitizer's finding from passing as an expected failure.
    "ASAN_OPTIONS": "exitcode=99:verify_asan_link_order=0",
    "UBSAN_OPTIONS": "exitcode=99:halt_on_error=1:print_stacktrace=1",
}


def tool(*command):
    """Runs a tool that is not under test, and returns what it printed."""
    words = [os.fsdecode(word) for word in command]
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout


class Recorder(Process):
    """A `rearview record` that runs in the background."""

    def __init__(self, sandbox, output, command, **options):
        super().__init__(command, **options)
        self._sandbox, self._output = sandbox, output

    def started(self):
        def announced():
            ended = self.status is not None
            return "rearview: recording " in self.stderr or ended

        wait_until(announced, "the recording to start")
        is_denied_by_test = "perf_event_open" in self.command
        if "no permission for perf_event_open" in self.stderr and not is_denied_by_test:
            raise Unsupported(self.stderr.strip())
        return self.wait_for("rearview: recording ")

    def finish(self, status=0):
        """Waits for it to end by itself."""
        __tracebackhide__ = True
        return Recording(self._sandbox, self._output, self.wait(status))

    def stop(self, status=0):
        """Ends it as Ctrl-C does."""
        __tracebackhide__ = True
        return self.signal(signal.SIGINT).finish(status)


class Sandbox:
    """Commands run in `folder` as `uid`, which is None for whoever runs the tests.

    They all take `env` (added variables), `under` (words to put first, such as a prlimit command),
    `uid`, and the options of subprocess.Popen.
    """

    def __init__(self, stage, uid):
        self.uid = uid
        self.rearview = stage.rearview
        self._stage = stage
        self._processes = []
        self._has_read = False
        self.folder = Path(tempfile.mkdtemp(prefix="test-", dir=stage.folder))
        # For control sockets, so that tests do not see each other's recorders.
        self.runtime = self.folder.with_name(f"{self.folder.name}-run")
        self._make_folder()

    def program(self, name, *flags):
        """Compiles a workload from tests/programs. Others share the result: change only a copy."""
        (source,) = (TESTS / "programs").glob(f"{name}.c*")
        return self._stage.compile(source, flags, name)

    def library(self, name, *flags):
        source = TESTS / "programs" / f"{name}.c"
        return self._stage.compile(source, ("-shared", "-fPIC", *flags), f"lib{name}.so")

    def mock(self, name):
        """Compiles a library from tests/mocks, for LD_PRELOAD."""
        return self._stage.compile(TESTS / "mocks" / f"{name}.c", ("-shared", "-fPIC"), name)

    def tool(self, sources, *flags):
        """Compiles a program of several files, which is called after their folder."""
        return self._stage.compile(sources[0], (*sources[1:], *flags), sources[0].parent.name)

    def copy(self, path, name=None):
        return Path(shutil.copy(path, self.folder / (name or Path(path).name)))

    def denying(self, system_call):
        """For `under`: makes a system call fail with EPERM."""
        return (self.program("deny"), system_call)

    def spawn(self, *command, **options):
        """Starts any program."""
        return self._start(Process, command, **options)

    def start(self, *arguments, **options):
        """Starts rearview."""
        self._has_read |= arguments[:1] in (("report",), ("export",))
        return self.spawn(self.rearview, *arguments, **options)

    def run(self, *arguments, status=0, **options):
        """Runs rearview to its end and checks its status."""
        __tracebackhide__ = True
        return self.start(*arguments, **{"stdin": subprocess.DEVNULL} | options).wait(status)

    def start_recording(self, *arguments, output="out.rv", **options):
        """Starts `rearview record` and returns once it is recording."""
        return self._start(
            lambda command, **popen: Recorder(self, output, command, **popen),
            (self.rearview, "record", "-o", output, *arguments),
            **options,
        ).started()

    def record(self, *arguments, status=0, **options):
        """Runs `rearview record` to its end. A workload finds stdin empty, and so does not wait."""
        __tracebackhide__ = True
        options = {"stdin": subprocess.DEVNULL} | options
        return self.start_recording(*arguments, **options).finish(status)

    @property
    def named(self):
        """The option that gives a recorder, and those who talk to it, a name unique to the test."""
        return "--name", self.folder.name

    def control(self, command, *arguments, **options):
        """Runs mark, dump, status or stop for the recorder that was started with `named`."""
        __tracebackhide__ = True
        return self.run(command, *self.named, *arguments, **options)

    def await_status(self, condition):
        wait_until(
            lambda: condition(json.loads(self.control("status", "--json").stdout)), "a status"
        )

    def open(self, path):
        return Recording(self, path)

    def require_perf(self):
        """Skips if this user may not record. For tests of failures that come after that check."""
        self.record("--", "true").path.unlink()

    def assume(self, condition, what):
        """Misses if a busy machine kept the workload from doing what the test is about.

        The condition is on the workload's own clock, or the test's. So that it cannot be on
        Rearview's answer, this must come before the first report or export.
        """
        __tracebackhide__ = True
        if self._has_read:
            raise RuntimeError("assume() must come before a recording is read; assert instead")
        if not condition:
            raise Missed(f"the run was not as assumed: {what}")

    def files(self):
        return sorted(path.name for path in self.folder.iterdir())

    def log(self):
        return "\n".join(process.describe() for process in self._processes[-8:])

    def reset(self):
        self.close()
        self._make_folder()
        self._has_read = False

    def close(self):
        findings = [p.stderr for p in self._processes if _has_sanitizer_finding(p.stderr)]
        while self._processes:
            self._processes.pop().close()
        shutil.rmtree(self.folder)
        shutil.rmtree(self.runtime)
        assert not findings, findings[0]

    def _make_folder(self):
        for folder in self.folder, self.runtime:
            folder.mkdir(exist_ok=True)
            folder.chmod(0o755)
            if self.uid is not None:
                os.chown(folder, self.uid, self.uid)

    def _start(self, make, command, env=None, under=(), uid=None, **options):
        uid = self.uid if uid is None else uid
        if uid is not None:
            options |= {"user": uid, "group": uid, "extra_groups": []}
        variables = ENVIRONMENT | {"HOME": self.folder, "XDG_RUNTIME_DIR": self.runtime}
        variables |= env or {}
        # A shell leaves these ignored in a background job, and nohup does the same for SIGHUP.
        defaults = ("env", "--default-signal=INT,QUIT,HUP")
        process = make((*defaults, *under, *command), cwd=self.folder, env=variables, **options)
        self._processes.append(process)
        return process


def _has_sanitizer_finding(text):
    return "Sanitizer" in text or ": runtime error: " in text
