"""A stock kernel under qemu, with software emulation and no network, that runs shell scripts.

Only recording happens in the guest. Its files come back, and are read on this machine.
"""

import io
import json
import os
import re
import select
import shutil
import signal
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness import tool
from harness.stage import FLAGS, TESTS

HERE = TESTS / "kernels"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "rearview"
BUILDS = {
    "amd64": Path(os.environ.get("REARVIEW_BUILD", TESTS.parent / "build")).resolve(),
    "arm64": TESTS.parent / "build-aarch64",
}
TRIPLES = {"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}
# On later x86 processors the kernel copies with `rep movsb`, which qemu does a byte at a time.
EMULATORS = {
    "amd64": ("qemu-system-x86_64 -M q35 -cpu Nehalem", "console=ttyS0 tsc=reliable"),
    "arm64": ("qemu-system-aarch64 -M virt -cpu cortex-a72", "console=ttyAMA0"),
}
PACKAGES = (
    "busybox coreutils dash diffutils dpkg findutils grep libc-bin libcap2-bin mount procps "
    "python3-minimal sed sudo systemd tar util-linux"
)
NOT_NEEDED = "^./usr/(share|include)/|/gconv/|/lib[^/]*\\.a$|/perl"

# Only a hang reaches this, however busy the machine is.
PATIENCE_S = 900


@dataclass(frozen=True, order=True)
class Machine:
    kernel: str
    arch: str = "amd64"
    cpus: int = 1
    has_systemd: bool = False

    @property
    def counts_instructions(self):
        """Its clocks then follow its own instructions, so this machine's load changes no time.

        With many CPUs that is too slow to boot.
        """
        return self.cpus <= 2

    def __str__(self):
        return f"{self.kernel}-{self.arch}-{self.cpus}cpu" + "-systemd" * self.has_systemd


def _archive(folder, command="find ."):
    script = f"{command} | cpio --create --format=newc --owner=0:0 --quiet"
    return subprocess.run(script, shell=True, cwd=folder, stdout=subprocess.PIPE, check=True).stdout


@cache
def _root_archive(arch):
    """The libraries and tools of this machine's distribution, which the build was linked with."""
    list_build = "env", f"REARVIEW_ARCH={TRIPLES[arch].split('-')[0]}"
    needed = tool(*list_build, TESTS.parent / "tools/install-packages", "--list", "build").split()
    libraries = [name for name in needed if name.endswith("-dev")]
    root = CACHE / f"guest-{arch}"
    tool(TESTS.parent / "tools/unpack-packages", arch, root, *PACKAGES.split(), *libraries)
    return _archive(root, f"find . | grep -vE '{NOT_NEEDED}'")


def _as(user):
    return f"setpriv --reuid {user} --regid {user} --clear-groups"


def with_capabilities(names):
    """Words with which root runs a command as the user, with these capabilities."""
    added = ",".join(f"+{name}" for name in names.split())
    return f"{_as('user')} --inh-caps {added} --ambient-caps {added}"


class Run:
    """What a script left. `told` has the JSON that its workloads printed."""

    def __init__(self, rv, folder):
        self._rv, self.folder = rv, folder
        self.status = int(self.read("status"))
        self.stdout = self.read("stdout") + self.read("target.out")
        self.stderr = self.read("stderr") + self.read("recorder.out")
        lines = [line for line in self.stdout.splitlines() if line.startswith('{"')]
        self.told = {key: value for line in lines for key, value in json.loads(line).items()}

    def read(self, name):
        path = self.folder / name
        return path.read_text(errors="replace") if path.exists() else ""

    def open(self, name="out.rv"):
        recording = self._rv.open(self.folder / name)
        recording.recorder = self
        return recording


class Guest:
    """`rv` is the current test's sandbox on this machine. With systemd, `disk` is its /dev/vda."""

    def __init__(self, machine):
        self.machine, self.rv = machine, None
        self.folder = Path(tempfile.mkdtemp(prefix="rearview-guest-"))
        self.disk = self.folder / "disk"
        if machine.has_systemd:
            tool("mke2fs", "-q", "-t", "ext4", self.disk, "64M")
        self._outbox, self._programs, self._console_read = [], set(), 0
        self._qemu = subprocess.Popen(
            self._command(), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        try:
            assert self._receive_line() == b"ready\n"
        except BaseException:
            self.close()
            raise
        if not machine.has_systemd:
            self._send_build(BUILDS[machine.arch])

    def _command(self):
        machine = self.machine
        kernel = Path(tool(HERE / "fetch-kernel", machine.kernel, machine.arch).strip())
        shutil.copytree(kernel / "modules", self.folder / "own/modules")
        shutil.copy(HERE / "init", self.folder / "own")
        (self.folder / "own").chmod(0o755)
        initrd = self.folder / "initrd"
        initrd.write_bytes(_root_archive(machine.arch) + _archive(self.folder / "own"))
        emulator, arguments = EMULATORS[machine.arch]
        # These only save time. qemu translates code again for each new address that it is at.
        arguments += " quiet panic=-1 mitigations=off cryptomgr.notests init_on_alloc=0 norandmaps"
        # With a thread for each CPU, qemu can run stale code while the kernel patches itself.
        return [
            *emulator.split(),
            *(
                "-accel",
                "tcg,thread=single",
                "-smp",
                str(machine.cpus),
                "-m",
                "1G" if machine.cpus < 32 else "2G",
            ),
            *("-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"),
            *("-icount", "shift=0,sleep=off") * machine.counts_instructions,
            *("-serial", f"file:{self.folder}/console", "-chardev", "stdio,id=host,signal=off"),
            *("-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=host"),
            *("-drive", f"file={self.disk},format=raw,if=virtio,cache=unsafe")
            * machine.has_systemd,
            *("-kernel", kernel / "vmlinuz", "-initrd", initrd),
            *("-append", arguments + " with_systemd=1" * machine.has_systemd),
        ]

    def _send_build(self, build):
        stripped = self.folder / "rearview"
        tool(f"{TRIPLES[self.machine.arch]}-strip", "-g", "-o", stripped, build / "rearview")
        self.put(stripped, "/usr/local/bin/rearview")
        for library in build.glob("runtime/*/*.so"):
            self.put(library, f"/usr/local/bin/{library.relative_to(build)}")

    def put(self, path, place):
        """The file goes with the next script."""
        self._outbox.append((path, place))

    def program(self, name):
        """Compiles a file or a folder in tests/programs or examples, and puts it on the PATH."""
        if name not in self._programs:
            patterns = (
                f"tests/programs/{name}.c",
                f"tests/programs/{name}/*.c",
                f"examples/{name}.c",
            )
            sources = sorted(path for pattern in patterns for path in TESTS.parent.glob(pattern))
            tool(f"{TRIPLES[self.machine.arch]}-gcc", *FLAGS, *sources, "-o", self.folder / name)
            self.put(self.folder / name, f"/usr/local/bin/{name}")
            self._programs.add(name)
        return name

    def run(self, script, user="root", status=0):
        """Runs a script in a new folder, after prelude.sh, and checks its status unless that is
        None. What it started is then killed."""
        __tracebackhide__ = True
        self._send(script, user)
        answer = self._receive(int(self._receive_line()))
        if self.machine.counts_instructions:  # Its time would race ahead while it is idle.
            self._qemu.send_signal(signal.SIGSTOP)
        folder = Path(tempfile.mkdtemp(dir=self.rv.folder))
        subprocess.run(["tar", "-xmo", "-C", folder], input=answer, check=True)
        run = Run(self.rv, folder)
        print(f"{user}$ {script.strip()}\n{run.stdout[:6000]}{run.stderr[:6000]}")
        assert status in (None, run.status), f"status {run.status}: {run.stderr}"
        return run

    def cut_power_after(self, script):
        """Ends the guest with nothing synced, and returns its CLOCK_MONOTONIC at that moment."""
        self._send(f"{script}\ncat /proc/uptime >/dev/console\necho b >/proc/sysrq-trigger", "root")
        self._qemu.wait(PATIENCE_S)
        return int(float(re.search(r"(?m)^([\d.]+) [\d.]+$", self.new_messages())[1]) * 1e9)

    def _send(self, script, user):
        limit_s = 30 if self.machine.counts_instructions else PATIENCE_S // 2
        files = {
            "/script": (HERE / "prelude.sh").read_text() + script,
            "/job": f"exec timeout --foreground {limit_s} {_as(user)} sh /script",
        }
        request = io.BytesIO()
        with tarfile.open(fileobj=request, mode="w") as tar:
            for place, text in files.items():
                self.put(self.folder / place[1:], place)
                (self.folder / place[1:]).write_text(text)
            while self._outbox:
                tar.add(*self._outbox.pop(), filter=_as_roots)
        self._qemu.send_signal(signal.SIGCONT)
        self._qemu.stdin.write(b"%d\n" % request.tell() + request.getvalue())

    def new_messages(self):
        """What the kernel has printed on the console since this was last asked."""
        text = (self.folder / "console").read_text(errors="replace")
        new, self._console_read = text[self._console_read :], len(text)
        return new

    def _receive(self, size):
        data = b""
        while len(data) < size:
            is_ready = select.select([self._qemu.stdout], [], [], PATIENCE_S)[0]
            part = self._qemu.stdout.read(size - len(data)) if is_ready else b""
            if not part:
                self._qemu.kill()
                raise AssertionError(f"the guest has hung or ended: {self.new_messages()}")
            data += part
        return data

    def _receive_line(self):
        line = b""
        while not line.endswith(b"\n"):
            line += self._receive(1)
        return line

    def close(self):
        self._qemu.kill()
        self._qemu.communicate()
        shutil.rmtree(self.folder)


def _as_roots(member):
    member.uid, member.gid, member.uname, member.gname, member.mtime = 0, 0, "", "", 0
    return member
