"""Python's stacks on a workload whose true stacks are known, and their cost, beside py-spy.

Run alone: python.py REARVIEW ROUNDS [WORD...], for the rows whose names have all those words.
"""

import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from harness import AS_USER, ROOT, Bench, BenchError, cpu_s, running
from paired import Estimate, estimate
from table import Row, print_row

WORKLOAD = ROOT / "tests/programs/known_stacks.py"
KNOWN = runpy.run_path(str(WORKLOAD))
DEBIAN = "/usr/bin/python3"
VERSIONS = [("python", f"3.{minor}") for minor in range(9, 16)]
VERSIONS += [("python-freethreading", "3.14")]
SECONDS = "3"
HZ = "999"

WHOLE_WANTED = 0.99
WRONG_ALLOWED = 0.005
SLOWDOWN_ALLOWED = 0.03

# A slice of the workload for each line of input, as deep in the stack as a web framework's views.
SLICES = """
import sys, known_stacks
def layer_0(): known_stacks.run(0.1, 5)
for i in range(30): exec(f"def layer_{i + 1}(): layer_{i}()")
for _ in sys.stdin: layer_30()
"""
SLICES_PER_ROUND = 6
START_S = 0.5


def installed(package: str, version: str) -> Path:
    command = [str(ROOT / "tests/tools/conda-env"), package, version]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchError(f"{package} {version} could not be installed: {done.stderr}")
    return Path(done.stdout.strip())


def for_any_user(folder: Path, package: str, version: str) -> str:
    """A copy of one of conda-forge's Pythons, since a home folder may be closed."""
    prefix = folder / f"{package}-{version}"
    for part in "bin", "lib":
        if not (prefix / part).exists():
            shutil.copytree(installed(package, version) / part, prefix / part, symlinks=True)
    return str(prefix / "bin/python3")


def output_of(command: Sequence[str], folder: Path) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchError(f"{' '.join(command)} failed: {done.stderr}")
    return done.stdout


def our_verdicts(folder: Path, python: Sequence[str], recorder: Sequence[str]) -> Counter[str]:
    (folder / "out.rv").unlink(missing_ok=True)
    command = [*recorder, "-o", "out.rv", "--", *python, WORKLOAD.name, SECONDS]
    told = json.loads(output_of(command, folder))
    export = ["./rearview", "export", "out.rv", "--lines", "--format", "jsonl", "-o", "-"]
    events = map(json.loads, output_of(export, folder).splitlines())
    samples = [
        event
        for event in events
        if event["type"] == "sample" and told["began_ns"] < event["time"] < told["ended_ns"]
    ]
    Path(f"/tmp/perf-{samples[0]['pid']}.map").unlink(missing_ok=True)
    return Counter(map(KNOWN["judge_sample"], samples))


def py_spy(*options: str) -> list[str]:
    program = installed("py-spy", "0.4") / "bin/py-spy"
    return [str(program), "record", "-r", HZ, "-f", "raw", "-o", "spy.txt", *options]


def py_spy_verdicts(folder: Path, python: str, *options: str) -> Counter[str]:
    """Its samples have no times, so those that lack all of the turns' functions are left out.

    They have no native frames either, so a stale stack passes as right."""
    (folder / "spy.txt").unlink(missing_ok=True)
    command = [*py_spy(*options), "--", python, WORKLOAD.name, SECONDS]
    subprocess.run(command, cwd=folder, capture_output=True, check=False)
    verdicts: Counter[str] = Counter()
    for line in (
        (folder / "spy.txt").read_text().splitlines() if (folder / "spy.txt").exists() else []
    ):
        stack, _, count = line.rpartition(" ")
        names = [frame.partition(" (")[0] for frame in stack.split(";")]
        if any(name.startswith(("run", "shared")) and name in KNOWN["OWN"] for name in names):
            verdicts[KNOWN["judge"](names)] += int(count)
    return verdicts


def accuracy(
    name: str, ours: Counter[str], peer: Counter[str] | None, *, must_be_whole: bool
) -> Iterator[Row]:
    def share(verdicts: Counter[str], verdict: str) -> float:
        return verdicts[verdict] / verdicts.total()

    whole, wrong = share(ours, "whole"), share(ours, "wrong")
    yield Row(
        f"{name}: whole",
        f"{whole:.1%}",
        f"{share(peer, 'whole'):.1%}" if peer else "",
        target=f">= {WHOLE_WANTED:.0%}" if must_be_whole else "",
        met=whole >= WHOLE_WANTED if must_be_whole else None,
    )
    yield Row(
        f"{name}: wrong",
        f"{wrong:.2%}",
        f"{share(peer, 'wrong'):.2%}" if peer else "",
        target=f"< {WRONG_ALLOWED:.1%}",
        met=wrong < WRONG_ALLOWED,
    )


def stacks(folder: Path, name: str, way: str, find: Callable[[], str]) -> Iterator[Row]:
    """As root the peer is py-spy as it comes. Otherwise it is py-spy without its stops."""
    python = find()
    recorder = [*([] if way == "root" else AS_USER), "./rearview", "record"]
    recorder += ["--sampler", way] if way in ("timer", "proc") else []
    flags = ["-X", "perf"] if way == "-X perf" else []
    peer = None
    if way in ("root", "user"):
        peer = py_spy_verdicts(folder, python, *([] if way == "root" else ["--nonblocking"]))
    ours = our_verdicts(folder, [python, *flags], recorder)
    yield from accuracy(name, ours, peer, must_be_whole=way == "root")


def slowdown(folder: Path, tool: Callable[[str], list[str]], rounds: int) -> tuple[Estimate, float]:
    """With the tool attached, against just after it has gone. Also gives its own share of a CPU."""
    cpus = sorted(os.sched_getaffinity(0))
    command = ["taskset", "-c", str(cpus[0]), *AS_USER, DEBIAN, "-u", "-c", SLICES]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, bufsize=0) as target:

        def turn_ns() -> float:
            assert target.stdin
            assert target.stdout
            target.stdin.write(b"\n")
            told: dict[str, Any] = json.loads(target.stdout.readline())
            return float((told["ended_ns"] - told["began_ns"]) / told["turns"])

        turn_ns()
        ratios, shares = [], []
        for _ in range(rounds * SLICES_PER_ROUND):
            attached = ["taskset", "-c", str(cpus[-1]), *tool(str(target.pid))]
            with running(attached, folder, is_killed=True) as pid:
                time.sleep(START_S)
                turn_ns()
                before = cpu_s(pid), time.monotonic()
                with_tool = turn_ns()
                shares.append((cpu_s(pid) - before[0]) / (time.monotonic() - before[1]))
            ratios.append(with_tool / turn_ns() - 1)
    return estimate(ratios), estimate(shares).value


def cost(folder: Path, name: str, user: Sequence[str], rounds: int) -> Iterator[Row]:
    (folder / "out.rv").unlink(missing_ok=True)
    recorder = [*user, "./rearview", "record", "-F", HZ, "-o", "out.rv", "-p"]
    options = ["--nonblocking"] if user else []
    ours, our_cpu = slowdown(folder, lambda pid: [*recorder, pid], rounds)
    peer, peer_cpu = slowdown(folder, lambda pid: [*py_spy(*options), "-p", pid], rounds)
    is_met = ours.value <= SLOWDOWN_ALLOWED and (bool(user) or ours.value < peer.value)
    target = f"<= {SLOWDOWN_ALLOWED:.0%}" + ("" if user else ", peer")
    yield Row(name, str(ours), str(peer), target=target, met=is_met)
    yield Row("  the tool's own share of a CPU", f"{our_cpu:.1%}", f"{peer_cpu:.1%}")


def measure(bench: Bench, words: Sequence[str] = ()) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(prefix="rearview-python-") as path:
        folder = Path(path)
        folder.chmod(0o777)
        shutil.copy(WORKLOAD, folder)
        shutil.copy(bench.rearview, folder / "rearview")
        if (libraries := Path(bench.rearview).parent / "runtime").exists():
            shutil.copytree(libraries, folder / "runtime", ignore=shutil.ignore_patterns("*.p"))

        pythons: dict[str, Callable[[], str]] = {"Debian's Python": lambda: DEBIAN}
        for package, version in VERSIONS:
            name = f"Python {version}{'' if package == 'python' else 't'}"
            pythons[name] = partial(for_any_user, folder, package, version)
        ways = [(name, way) for name in pythons for way in ("root", "user")]
        ways += [
            ("Python 3.14", "-X perf"),
            ("Debian's Python", "timer"),
            ("Debian's Python", "proc"),
        ]
        rows: dict[str, Callable[[str], Iterator[Row]]] = {
            f"{name}, {way}": partial(stacks, folder, way=way, find=pythons[name])
            for name, way in ways
        }
        for way, user in ("root", []), ("user", AS_USER):
            rows[f"Python's slowdown, {way}"] = partial(
                cost, folder, user=user, rounds=bench.repeats
            )
        for name, rows_of in rows.items():
            if all(word in name for word in words) and (AS_USER or not name.endswith("root")):
                yield from rows_of(name)


if __name__ == "__main__":
    for row in measure(Bench(sys.argv[1], Path(), {}, int(sys.argv[2])), sys.argv[3:]):
        print_row(row)
