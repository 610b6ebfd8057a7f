"""The unwinder on real aarch64 code under qemu-user, against glibc's backtrace() in that process.

With $REARVIEW_SYSROOT set, the build under test is itself for aarch64, and is emulated too.
"""

import os
import re
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import tool
from harness.stage import FLAGS, TESTS

QEMU = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")
SP_AND_PC = 3 << 31

BUILDS = {
    "no frame pointers": (),
    "frame pointers": ("-fno-omit-frame-pointer",),
    "signed return addresses": ("-mbranch-protection=standard",),
}


def replay(lines):
    command = [
        Path(os.environ.get("REARVIEW_BUILD", TESTS.parent / "build")) / "tests/replay_stacks"
    ]
    if sysroot := os.environ.get("REARVIEW_SYSROOT"):
        command = ["qemu-aarch64", "-L", sysroot, *command]
    text = "\n".join(lines)
    done = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout.splitlines()


def compile_for_arm(output, *flags):
    tool("aarch64-linux-gnu-gcc", *FLAGS, TESTS / "programs/arm_stacks.c", *flags, "-o", output)
    return output


@dataclass
class Stop:
    label: str
    glibc: list  # Both as each module's file counts, and rounded to the instruction.
    ours: list
    names: list
    complete: bool


def stops_of(program, known=None):
    lines = tool(*QEMU, program).splitlines()
    if known:
        lines = [re.sub(r"^stack \w+", f"stack {known:x}", line) for line in lines]
    modules = [[int(n, 16) for n in x.split()[1:4]] for x in lines if x.startswith("module ")]
    answers = [line.split()[1:] for line in lines if line.startswith("backtrace ")]

    def in_file(pc):
        return pc - next(bias for start, end, bias in modules if start <= pc < end)

    stops = []
    for (label, *pcs), found in zip(answers, replay(lines), strict=True):
        state, *frames = found.split()
        addresses, names = zip(*(frame.split(":") for frame in frames), strict=True)
        # A caller's address is the last byte of its call.
        ours = [(int(address, 16) + 3) & ~3 for address in addresses]
        glibc = [in_file(int(pc, 16)) for pc in pcs]
        stops.append(Stop(label, glibc, ours, list(names), state == "complete"))
    return stops


@pytest.fixture(scope="module", params=BUILDS)
def programs(request, tmp_path_factory):
    """One stripped with CFI throughout, and one whose assembly has none."""
    folder, flags = tmp_path_factory.mktemp("arm"), BUILDS[request.param]
    return (
        compile_for_arm(folder / "described", *flags, "-s", "-DWITH_CFI"),
        compile_for_arm(folder / "bare", *flags),
    )


def by_label(stops):
    return {stop.label: stop for stop in stops}


def test_stripped_code_leaves_and_signal_frames(programs):
    stops = stops_of(programs[0])
    assert len(stops) == 116
    for stop in stops:
        assert stop.complete, stop
        # backtrace() ends at a PLT entry, which has no CFI.
        ends_early = any(name.endswith("@plt") for name in stop.names)
        assert stop.ours[: len(stop.glibc) if ends_early else None] == stop.glibc, stop


def test_code_with_no_cfi(programs):
    described, bare = (by_label(stops_of(program)) for program in programs)
    for label in "bridge", "bare-leaf":
        assert len(bare[label].glibc) < len(described[label].glibc)
        assert (bare[label].ours, bare[label].complete) == (described[label].glibc, True)
    assert bare["plt"].names[:4] == ["getppid@plt", "in_plt", "scenes", "main"]
    assert bare["plt"].complete


def test_a_blocked_thread_gives_only_sp_and_pc(programs):
    stops = by_label(stops_of(programs[0], SP_AND_PC))
    for label in "saver", "alloca", "saver-from-handler", "leaf":
        assert (stops[label].ours, stops[label].complete) == (stops[label].glibc, True)
    # Its return address is only in x30, and no call names its caller.
    callback = stops["through-libc"]
    assert (callback.ours, callback.complete) == (callback.glibc[:1], False)


def test_signatures_reach_down_to_the_kernels_size_of_addresses(tmp_path):
    """With 39 bits, as on Android and Raspberry Pi OS, a signature has bits 39 to 54."""
    lines = tool(*QEMU, compile_for_arm(tmp_path / "program", "-DWITH_CFI")).splitlines()
    at = lines.index(next(line for line in lines if line.startswith("backtrace saver ")))
    returns = [int(pc, 16) for pc in lines[at].split()[3:]]
    modules = [line for line in lines[:at] if line.startswith("module ")]
    assert max(int(line.split()[2], 16) for line in modules) < 1 << 39
    signed = lines[at - 1]
    for pc in returns:
        signed = signed.replace(
            struct.pack("<Q", pc).hex(), struct.pack("<Q", pc | 0x5555 << 39).hex()
        )
    plain, found = replay([*modules, lines[at - 1], signed])
    assert signed != lines[at - 1] and plain.startswith("complete") and found == plain


@pytest.mark.parametrize("flags", [(), ("-no-pie", "-Wl,-z,force-bti,-z,pac-plt")])
def test_plt_names(tmp_path, flags):
    program = compile_for_arm(tmp_path / "program", *flags)
    listing = tool("aarch64-linux-gnu-objdump", "-d", "-j.plt", program)
    entries = re.findall(r"^(\w+) <(\w+@plt)>:", listing, re.MULTILINE)
    assert len(entries) > 10
    questions = [f"name {int(address, 16) + step:x}" for address, _ in entries for step in (0, 12)]
    expected = [name for _, name in entries for _ in range(2)]
    assert replay([f"module 0 ffffffff 0 {program}", *questions]) == expected
