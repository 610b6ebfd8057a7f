"""Resolves what a tool that stays attached costs a program, to about a percent.

Two copies of the program take short turns on one CPU, so the machine's moods reach both alike. The
tool runs on another CPU, and is on the first copy, then on the second, and then on the first again.
That cancels any difference between the copies, and any steady drift in it.
"""

import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from math import exp, hypot, log
from pathlib import Path
from statistics import median
from typing import Protocol, TypeVar

from harness import ROOT, Bench, BenchError, cpu_s, running
from paired import Estimate, estimate, on_cpu
from table import Row

SLOWDOWN_ALLOWED = 0.03
SECONDS_PER_REPEAT = 1.2
OUTLIER_DEVIATIONS = 4
WARM_UP_S = 0.6  # A tool reads symbols, and meets the program's code.


class Program(Protocol):
    @property
    def pid(self) -> int: ...

    def turn(self) -> float:
        """Works for a few tens of milliseconds, and gives the time that each unit of work took."""


AnyProgram = TypeVar("AnyProgram", bound=Program)

# It gives its pid, unless it works inside the program.
Tool = Callable[[AnyProgram], AbstractContextManager[int | None]]


@dataclass(frozen=True)
class Asked:
    """A program that answers each line with a number, and takes a turn for an empty one."""

    process: "subprocess.Popen[bytes]"

    @property
    def pid(self) -> int:
        return self.process.pid

    def tell(self, word: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(f"{word}\n".encode())

    def answer(self) -> float:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return float(line)
        raise BenchError(f"process {self.pid} ended early")

    def ask(self, word: str) -> float:
        self.tell(word)
        return self.answer()

    def turn(self) -> float:
        return self.ask("")


@contextmanager
def two_of(command: Sequence[str], folder: Path) -> Iterator[list[Asked]]:
    """Each is first told to warm up, with a CPU to itself."""
    pipe = subprocess.PIPE
    with ExitStack() as stack:
        copies = []
        for pick in min, max:
            words = [*on_cpu(pick), *command]
            process = subprocess.Popen(words, cwd=folder, stdin=pipe, stdout=pipe, bufsize=0)
            copies.append(Asked(stack.enter_context(process)))
            copies[-1].tell("warm")
        for copy in copies:
            copy.answer()
            for tid in threads(copy.pid):
                with suppress(ProcessLookupError):
                    os.sched_setaffinity(int(tid), {min(os.sched_getaffinity(0))})
        yield copies


def threads(pid: int) -> list[str]:
    return [task.name for task in Path(f"/proc/{pid}/task").iterdir()]


def attaching(folder: Path, *command: str) -> Tool[Program]:
    """The command is given the pid last."""
    words = [*on_cpu(max), *command]
    return lambda program: running([*words, str(program.pid)], folder, is_killed=True)


@dataclass(frozen=True)
class Slowdown:
    added: Estimate
    own_share: float  # The tool's CPU time, as a part of the program's.


def undisturbed(values: Sequence[float]) -> list[float]:
    """Leaves out the pairs in which one copy met a collection or the like."""
    middle = median(values)
    usual = median(abs(value - middle) for value in values)
    return [value for value in values if abs(value - middle) <= OUTLIER_DEVIATIONS * usual]


def slowdown(bench: Bench, copies: Sequence[AnyProgram], tool: Tool[AnyProgram]) -> Slowdown:
    ratios: list[list[float]] = [[], []]
    tool_s = program_s = 0.0

    def turns(which: int, length_s: float) -> list[float]:
        end, found = time.monotonic() + length_s, []
        while time.monotonic() < end:
            found.append(log(copies[which].turn() / copies[1 - which].turn()))
        return found

    for which, part in (0, 0.25), (1, 0.5), (0, 0.25):
        with tool(copies[which]) as pid:
            turns(which, WARM_UP_S)
            before = cpu_s(pid) if pid else 0, cpu_s(copies[which].pid)
            ratios[which] += turns(which, part * bench.repeats * SECONDS_PER_REPEAT)
            tool_s += cpu_s(pid) - before[0] if pid else 0
            program_s += cpu_s(copies[which].pid) - before[1]
    first, second = (estimate(undisturbed(each)) for each in ratios)
    ratio = exp((first.value + second.value) / 2)
    error = ratio * hypot(first.error, second.error) / 2
    return Slowdown(Estimate(ratio - 1, error), tool_s / program_s)


def floor_row(bench: Bench, copies: Sequence[Program]) -> Row:
    bench.run(["gcc", "-O2", "-D_GNU_SOURCE", str(ROOT / "bench/programs/floor.c"), "-o", "floor"])

    def clocks(program: Program) -> AbstractContextManager[int]:
        return running(["./floor", "threads", *threads(program.pid)], bench.folder, is_killed=True)

    return Row("  a bare clock at 999 Hz", str(slowdown(bench, copies, clocks).added))


def slowdown_rows(name: str, ours: Slowdown, peer: Slowdown, *, must_win: bool) -> Iterator[Row]:
    is_met = ours.added.value <= SLOWDOWN_ALLOWED
    is_met &= not must_win or ours.added.value < peer.added.value
    target = f"<= {SLOWDOWN_ALLOWED:.0%}" + (", peer" if must_win else "")
    yield Row(name, str(ours.added), str(peer.added), target=target, met=is_met)
    peer_share = f"{peer.own_share:.1%}" if peer.own_share else ""
    yield Row("  the tool's own CPU time", f"{ours.own_share:.1%}", peer_share)
