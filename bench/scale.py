"""How the cost of recording follows threads, CPUs, births and switches, and what it is when idle.

Run alone: scale.py REARVIEW REPEATS [idle|attach|births|switches|replay...]
"""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import paired
import servers
import workloads
from harness import AS_USER, IS_ROOT, Bench, BenchError, cpu_s, running
from paired import CHUNK_S, CROWD, RECORD
from table import Row, size_text

REPLAYED_CPUS = 128
FLAT_OUT_HZ = 0


def churn(what: str, idle_threads: int) -> list[str]:
    return [*AS_USER, "./churn", what, str(idle_threads)]


def idle(_repeats: int) -> Iterator[Row]:
    with ExitStack() as stack:
        targets = {
            "20 idle threads": stack.enter_context(paired.loaded(churn("nothing", 19))).driver.pid,
            "Redis, which wakes 10 times/s": stack.enter_context(servers.serving("redis"))[1],
        }
        tools = {
            (title, name): stack.enter_context(paired.attached(command))
            for title, pid in targets.items()
            for name, command in paired.tools_for(pid, "--on-stall", "1s").items()
            if name in ("root", "user")
        }
        time.sleep(CHUNK_S)
        before_s = {key: cpu_s(tool) for key, tool in tools.items()}
        time.sleep(2 * CHUNK_S)
        for (title, name), tool in tools.items():
            share = (cpu_s(tool) - before_s[title, name]) / (2 * CHUNK_S)
            target = ("", None) if "wakes" in title else ("<= 0.1%", share <= 0.001)
            yield Row(f"{title}, as {name}", f"{share:.3%}", "", "", *target)


def ring_bytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    ranges = (line.split()[0].split("-") for line in lines if "anon_inode" in line)
    return sum(int(end, 16) - int(start, 16) for start, end in ranges)


def attach(_repeats: int) -> Iterator[Row]:
    taken: dict[str, list[tuple[int, int]]] = {}
    for threads in CROWD, 2000:
        with paired.loaded(churn("nothing", threads - 1)) as load:
            for name, command in paired.tools_for(load.driver.pid).items():
                if name in ("root", "user"):
                    with paired.attached(command) as tool:
                        time.sleep(0.5)
                        counts = len(paired.descriptors(tool)), ring_bytes(tool)
                    taken.setdefault(name, []).append(counts)
    for name, (few, many) in taken.items():
        target = "no growth" if name == "root" else ""
        met = [b <= a if target else None for a, b in zip(few, many, strict=True)]
        title = f"2,000 threads as {name}: descriptors"
        yield Row(title, f"{few[0]} > {many[0]}", "", "", target, met[0])
        yield Row(
            "  locked memory", size_text(many[1]), "", f"{many[1] / few[1]:.2f}", target, met[1]
        )


def churn_costs(what: str, repeats: int, names: list[str]) -> dict[str, paired.Cost]:
    """Each tool gets a program of its own, since one that has had events stays a little slower."""
    found: dict[str, paired.Cost] = {}
    for name in (
        name for name in names if IS_ROOT or name not in ("root", "crowd", "root's floor")
    ):
        with paired.loaded(churn(what, CROWD if name == "crowd" else 0)) as load:
            command = paired.tools_for(load.driver.pid)["root" if name == "crowd" else name]
            rounds = 2 * repeats if what == "births" and name in ("root", "crowd") else repeats
            found |= paired.costs(load, {name: (command, rounds)}, counts_own=what != "births")
    return found


NAMES = {
    "root": "root",
    "crowd": "root on 5+ CPUs",
    "root's floor": "root's floor",
    "user": "a user",
    "user's floor": "a user's floor",
    "mappings' floor": "one idle event a CPU",
}


def births(repeats: int) -> Iterator[Row]:
    names = ["root", "mappings' floor", "crowd", "root's floor", "user", "perf"]
    found = churn_costs("births", repeats, names)
    perf = found.pop("perf")
    for name, cost in found.items():
        title = f"A birth ({cost.alone_s * 1e6:.0f} us), {NAMES[name]}"
        has_target = name in ("root", "crowd")
        target = ("<= +10%", cost.programs.value <= 0.1) if has_target else ("", None)
        yield Row(title, str(cost.programs), str(perf.programs), "", *target)


def switches(repeats: int) -> Iterator[Row]:
    def text(cost: paired.Cost) -> str:
        return f"{cost.programs.value * cost.alone_s * 1e6:.1f}+{cost.own * cost.alone_s * 1e6:.1f}"

    found = churn_costs("switches", repeats, [*list(NAMES)[:-1], "perf"])
    perf = found.pop("perf")
    for name, cost in found.items():
        yield Row(f"A switch, target's+own us, {NAMES[name]}", text(cost), text(perf))


def replay_once(cpus: list[int], hz: int) -> tuple[float, int]:
    """Returns the samples taken in a second, and those lost."""
    settings = {"REPLAY_CPUS": str(REPLAYED_CPUS), "REPLAY_HZ": str(hz), "REPLAY_MS": "1500"}
    with running(workloads.sqlite3(), is_killed=True) as target:
        pinned = ["taskset", "-c", ",".join(map(str, cpus))]
        command = [*pinned, *RECORD, "-p", str(target), "-o", "replay.rv"]
        environment = os.environ | settings | {"LD_PRELOAD": "./many_cpus"}
        done = subprocess.run(command, env=environment, capture_output=True, check=True)
    delivered, lost, seconds = map(float, done.stdout.split())
    report = json.loads(subprocess.check_output([RECORD[0], "report", "--json", "replay.rv"]))
    if report["samples"] < delivered or report["complete_samples"] < 0.99 * report["samples"]:
        raise BenchError("the replayed samples are not all in the recording, and whole")
    return delivered / seconds, int(lost)


def replay(repeats: int) -> Iterator[Row]:
    paired.build("many_cpus", "-shared", "-fPIC")
    two = sorted(os.sched_getaffinity(0))[:2]
    _, lost = replay_once(two, 999)
    yield Row(f"{REPLAYED_CPUS} CPUs' rings at 999 Hz: lost", str(lost), "", "", "0", lost == 0)
    rates = [[replay_once(c, FLAT_OUT_HZ)[0] for c in (two[:1], two)] for _ in range(repeats)]
    cpus, gain = median(one for one, _ in rates) / 999, median(both / one for one, both in rates)
    yield Row("  CPUs that one core keeps up with", f"{cpus:.0f}", "", "", ">= 64", cpus >= 64)
    yield Row("  two cores", f"{cpus * gain:.0f}", "", f"{gain:.2f}", ">= 1.7", gain >= 1.7)


PARTS: list[Callable[[int], Iterator[Row]]] = [idle, attach, births, switches, replay]


def rows(repeats: int, words: set[str]) -> Iterator[Row]:
    for part in PARTS:
        if not words or part.__name__ in words:
            yield from part(repeats)


def measure(bench: Bench) -> Iterator[Row]:
    return paired.measure_apart(__file__, bench)


if __name__ == "__main__":
    paired.main(rows)
