"""Resolves what a tool costs a running program to a percent or two, on a noisy machine.

The program stays under load. Each tool attaches in turn, and a short slice just before it is killed
is compared with one just after. A tool's own work comes in bursts, as when it compresses, so its
CPU time is taken over one longer stretch.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from math import sqrt
from pathlib import Path
from statistics import median

from harness import AS_USER, IS_ROOT, ROOT, Bench, BenchError, cpu_s, running
from table import Row, print_row

ALONE = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"] if IS_ROOT else []
RECORD = ["./rearview", "record"]
PERF = ["perf", "record", "-e", "cpu-clock:u", "-F", "999", "--call-graph", "dwarf", "-B", "-N"]
PERF += ["--user-callchains", "--switch-events", "-o", "perf.data"]

SLICE_S = 0.12
CHUNK_S = 3.75  # The recorder compresses this much at a time.
SETTLE_S = 0.08
FLOOR = "./floor"

# A user's recorder begins with a budget for short waits, which a busy server uses up by then.
BURST_S = 2.0

# Thread states take the first, and wakers the other two.
TRACEPOINTS = ["sched_switch", "sched_waking", "netif_rx"]

# A tool has started once it takes less of a CPU than this, or no less than a while before.
STARTED_SHARE = 0.15

# With this many more threads in the target, root's recorder works as it does on over four CPUs.
CROWD = 260


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float  # Half the width of its 95% confidence interval.

    def __str__(self) -> str:
        return f"{self.value:+.1%} ±{100 * self.error:.1f}"


def estimate(values: Sequence[float]) -> Estimate:
    """Hodges and Lehmann's, with the interval from Wilcoxon's signed ranks. Unlike a mean, it is
    not moved by the few slices that something else disturbed."""
    means = sorted((a + b) / 2 for at, a in enumerate(values) for b in values[at:])
    count = len(values)
    spread = 1.96 * sqrt(count * (count + 1) * (2 * count + 1) / 24)
    outside = max(0, int(len(means) / 2 - spread))
    return Estimate(median(means), (means[-1 - outside] - means[outside]) / 2)


def build(name: str, *flags: str) -> None:
    source = ROOT / f"bench/programs/{name}.c"
    subprocess.run(["gcc", "-O2", "-D_GNU_SOURCE", *flags, source, "-o", name], check=True)


def on_cpu(pick: Callable[[set[int]], int]) -> list[str]:
    return ["taskset", "-c", str(pick(os.sched_getaffinity(0)))]


def descriptors(pid: int) -> list[str]:
    found = []
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):  # It was closed meanwhile.
            found.append(os.readlink(path))
    return found


def has_ended(child: int) -> bool:
    return bool(os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT))


@contextmanager
def attached(command: Sequence[str], folder: Path = Path()) -> Iterator[int]:
    with running(command, folder, is_killed=True, settle_s=SETTLE_S) as tool:
        shares = [2.0, 2.0]
        while FLOOR not in command and not has_ended(tool):
            is_open = any("perf_event" in path for path in descriptors(tool))
            before_s = cpu_s(tool)
            time.sleep(SETTLE_S)
            if is_open:
                shares.append((cpu_s(tool) - before_s) / SETTLE_S)
            is_steady = len(shares) > 6 and shares[-5] <= shares[-1] < 1
            if max(shares[-2:]) < STARTED_SHARE or is_steady:
                break
        yield tool
        if has_ended(tool):
            raise BenchError(f"{' '.join(command)[:200]} ended early")
    (folder / "perf.data").unlink(missing_ok=True)


def family(pid: int) -> list[int]:
    return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


def tools_for(pid: int, *options: str) -> dict[str, list[str]]:
    pids = family(pid)
    tids = [task.name for pid in pids for task in Path(f"/proc/{pid}/task").iterdir()]
    ours = [*RECORD, *options, "-p", str(pid)]
    floor = [FLOOR, "cpus", *TRACEPOINTS]
    of_root = {"root": [*ours, "-o", "root.rv"], "root's floor": floor}
    of_root["root's floor on few CPUs"] = [*floor, "mappings", *tids]
    return (of_root if IS_ROOT else {}) | {
        "user": [*AS_USER, *ours, "-o", "user.rv"],
        "perf": [*AS_USER, *PERF, "-p", ",".join(map(str, pids))],
        "user's floor": [*AS_USER, FLOOR, "threads", *tids],
        "mappings' floor": [*AS_USER, FLOOR, "mappings", *tids],
    }


@dataclass(frozen=True)
class Slice:
    each_s: float  # The programs' CPU time for each thing that they did.
    count: int
    p99_ns: int


@dataclass(frozen=True)
class Load:
    """A program that answers each line with a count and a percentile, as programs/load.c does."""

    driver: "subprocess.Popen[bytes]"
    server: int | None

    def counts(self) -> list[int]:
        assert self.driver.stdin
        assert self.driver.stdout
        self.driver.stdin.write(b"\n")
        if line := self.driver.stdout.readline():
            return list(map(int, line.split()))
        raise BenchError("the load has ended")

    def slice(self, length_s: float) -> Slice:
        pids = [self.driver.pid, *(family(self.server) if self.server else [])]
        self.counts()
        before_s = sum(map(cpu_s, pids))
        time.sleep(length_s)
        count, p99_ns = self.counts()
        return Slice((sum(map(cpu_s, pids)) - before_s) / max(count, 1), count, p99_ns or 1)

    def tool_share(self, tool: int, length_s: float) -> float:
        """Its CPU time as a part of the programs'."""
        before_s = cpu_s(tool)
        long = self.slice(length_s)
        return (cpu_s(tool) - before_s) / (long.each_s * long.count)


@contextmanager
def loaded(command: Sequence[str], server: int | None = None) -> Iterator[Load]:
    pipe = subprocess.PIPE
    with subprocess.Popen([*on_cpu(max), *command], stdin=pipe, stdout=pipe, bufsize=0) as driver:
        load = Load(driver, server)
        load.counts()
        time.sleep(SETTLE_S)
        yield load


@dataclass(frozen=True)
class Cost:
    """Each is a part of `alone_s`, or of the percentile with no tool."""

    alone_s: float
    programs: Estimate
    own: float
    p99: Estimate

    @property
    def total(self) -> Estimate:
        return Estimate(self.programs.value + self.own, self.programs.error)


def own_share(load: Load, command: Sequence[str], tool: int) -> float:
    if FLOOR in command:
        return 0
    if RECORD[0] in command:
        time.sleep(BURST_S if not IS_ROOT or AS_USER[0] in command else 0)
        return load.tool_share(tool, CHUNK_S)
    before = Path("perf.data").stat().st_size
    share = load.tool_share(tool, 1)
    if Path("perf.data").stat().st_size == before:
        raise BenchError("perf is not recording")
    return share


def costs(
    load: Load,
    tools: Mapping[str, tuple[Sequence[str], int]],
    examine: Callable[[str, int], None] = lambda _name, _tool: None,
    counts_own: bool = True,
) -> dict[str, Cost]:
    """Each tool comes with its command and its number of rounds. `examine` is given each once, when
    it has been running for a while."""
    pairs: dict[str, list[tuple[Slice, Slice]]] = {name: [] for name in tools}
    shares = dict.fromkeys(tools, 0.0)
    for turn in range(max(rounds for _, rounds in tools.values())):
        for name, (command, rounds) in tools.items():
            if turn >= rounds:
                continue
            with attached(command) as tool:
                if turn == 0 and counts_own:
                    shares[name] = own_share(load, command, tool)
                    examine(name, tool)
                recorded = load.slice(SLICE_S)
            load.slice(SLICE_S / 4)  # The kernel is still clearing up.
            pairs[name].append((recorded, load.slice(SLICE_S)))

    def cost(name: str) -> Cost:
        added = estimate([a.each_s / b.each_s - 1 for a, b in pairs[name]])
        p99 = estimate([a.p99_ns / b.p99_ns - 1 for a, b in pairs[name]])
        alone_s = median(b.each_s for _, b in pairs[name])
        return Cost(alone_s, added, shares[name] * (1 + added.value), p99)

    return {name: cost(name) for name in tools}


def measure_apart(script: str, bench: Bench) -> Iterator[Row]:
    """Runs a script that calls main(), and passes on its rows."""
    command = [sys.executable, script, "--json", bench.rearview, str(bench.repeats)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        for line in process.stdout or ():
            yield Row(**json.loads(line))
    if process.returncode:
        raise BenchError(f"{script} failed")


def main(rows: Callable[[int, set[str]], Iterator[Row]]) -> None:
    """Takes [--json] REARVIEW REPEATS [WORD...], and gives `rows` the last two in a scratch folder.

    Root's recorder may hear of mappings on whole CPUs, so root gets a PID namespace of its own.
    """
    if ALONE and os.getpid() != 1:
        os.execvp(ALONE[0], [*ALONE, sys.executable, *sys.argv])
    rearview, repeats, *words = (word for word in sys.argv[1:] if word != "--json")
    with tempfile.TemporaryDirectory(prefix="rearview-") as folder:
        shutil.copy(rearview, f"{folder}/rearview")
        os.chdir(folder)
        os.chmod(folder, 0o777)
        os.environ["XDG_RUNTIME_DIR"] = folder
        build("floor")
        build("churn", "-pthread")
        for row in rows(int(repeats), set(words)):
            print(json.dumps(asdict(row)), flush=True) if "--json" in sys.argv else print_row(row)
