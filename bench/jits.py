"""Java's and JavaScript's stacks and their cost, on javac and tsc, beside JFR and V8's profiler.

Run alone: jits.py REARVIEW ROUNDS [WORD...], for the rows whose names have all those words.
"""

import json
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from harness import ROOT, Bench, BenchError, cpu_s, running
from paired import estimate
from python import installed
from table import Row, print_row

PROGRAMS = ROOT / "tests/programs/languages"
JUDGE = runpy.run_path(str(PROGRAMS / "judge.py"))
TYPESCRIPT = Path("/usr/share/nodejs/typescript")
KNOWN_ROUNDS = "150000"

WHOLE_WANTED = 0.97
WRONG_ALLOWED = 0.005
SLOWDOWN_ALLOWED = 0.03

WARM_UP_SLICES = 8
SLICES_PER_ROUND = 4
START_S = 0.5
COMPARED_FUNCTIONS = 30

Sample = dict[str, Any]


def program(name: str, version: str) -> str:
    """The system's if there is no version, and otherwise conda-forge's."""
    if version:
        return str(installed("nodejs" if name == "node" else "openjdk", version) / "bin" / name)
    if not (path := shutil.which(name)):
        raise BenchError(f"{name} is not installed")
    return path


@cache
def compiler_arguments(language: str, folder: Path) -> list[str]:
    """javac compiles a module of the JDK, and tsc checks Rearview's own page."""
    if language == "node":
        return [str(path) for path in sorted((ROOT / "page/src").rglob("*.ts"))]
    with zipfile.ZipFile(installed("openjdk", "21") / "lib/jvm/lib/src.zip") as archive:
        names = [name for name in archive.namelist() if name.startswith("java.logging/java/")]
        archive.extractall(folder, names)
    sources = [name for name in names if name.endswith(".java")]
    return ["-d", "out", "--patch-module", "java.logging=java.logging", *sources]


def samples_of(bench: Bench, recording: str) -> list[Sample]:
    export = [bench.rearview, "export", recording, "--lines", "--format", "jsonl", "-o", "-"]
    bench.run(export, output="events.jsonl")
    with (bench.folder / "events.jsonl").open() as lines:
        return [event for event in map(json.loads, lines) if event["type"] == "sample"]


def whole(bench: Bench, name: str, language: str, version: str) -> Iterator[Row]:
    """Of every thread's samples, from the exec to the exit."""
    command = [program("javac" if language == "java" else "node", version)]
    if language == "node":
        command += [str(TYPESCRIPT / "lib/tsc.js"), "--noEmit", "--target", "es2020"]
    command += compiler_arguments(language, bench.folder)
    # Whether the sources suit this version of the compiler does not matter.
    bench.run(bench.recorder("whole.rv"), ["sh", "-c", '"$@" 2>&1; true', "sh", *command])
    samples = samples_of(bench, "whole.rv")
    share = sum(map(JUDGE["is_named_and_whole"], samples)) / len(samples)
    yield Row(name, f"{share:.1%} of {len(samples)}", target="97%", met=share >= WHOLE_WANTED)


def wrong(bench: Bench, name: str, language: str, version: str) -> Iterator[Row]:
    """Of the samples in the workload's own functions."""
    source = PROGRAMS / ("Known.java" if language == "java" else "known.js")
    bench.run(bench.recorder("known.rv"), [program(language, version), str(source), KNOWN_ROUNDS])
    samples = [s for s in samples_of(bench, "known.rv") if {"n", "Known.n"} & set(s["stack"])]
    share = Counter(map(JUDGE["verdict"], samples))["wrong"] / len(samples)
    yield Row(name, f"{share:.2%} of {len(samples)}", target="< 0.5%", met=share < WRONG_ALLOWED)


def total_shares(stacks: Iterable[Sequence[str]], root: str) -> dict[str, float]:
    kept = [set(stack) for stack in stacks if root in stack]
    counts = Counter(name for stack in kept for name in stack)
    return {name: count / len(kept) for name, count in counts.most_common()}


def disagreement(ours: dict[str, float], theirs: dict[str, float]) -> float:
    """The mean difference in share of total time, over the peer's largest functions that take no
    more than nine tenths. Above that, all agree."""
    names = [name for name, share in theirs.items() if name and "$$" not in name and share < 0.9]
    differences = [abs(ours.get(name, 0) - theirs[name]) for name in names[:COMPARED_FUNCTIONS]]
    return sum(differences) / len(differences)


def cost(bench: Bench, name: str, language: str, version: str) -> Iterator[Row]:
    """A warm compiler runs again and again: alone, recorded, and under its own profiler."""
    command = [program(language, version)]
    if language == "java":
        command += ["-XX:FlightRecorderOptions=stackdepth=2048"]
        command += [str(ROOT / "bench/programs/CompileLoop.java")]
    else:
        command += [str(ROOT / "bench/programs/compile_loop.js"), str(TYPESCRIPT)]
    command += compiler_arguments(language, bench.folder)
    pipe, root = subprocess.PIPE, "CompileLoop.compile" if language == "java" else "compile"
    with subprocess.Popen(command, cwd=bench.folder, stdin=pipe, stdout=pipe, bufsize=0) as target:

        def run_slice(word: str = "") -> int:
            assert target.stdin and target.stdout
            target.stdin.write(f"{word}\n".encode())
            if not (took := target.stdout.readline()):
                raise BenchError(f"{command[0]} ended early")
            return int(took)

        for _ in range(WARM_UP_SLICES):
            run_slice()
        run_slice("peer")
        ours, theirs, recorder_s, recorded_s = [], [], 0.0, 0.0
        own_stacks: list[list[str]] = []
        peer_stacks: list[list[str]] = []
        record = [bench.rearview, "record", "-o", "loop.rv", "-p", str(target.pid)]
        for _ in range(bench.repeats * SLICES_PER_ROUND):
            before = run_slice()
            with running(record, bench.folder) as recorder:
                time.sleep(START_S)
                run_slice()  # The recorder reads its symbols.
                recorder_s -= cpu_s(recorder)
                recorded = run_slice()
                recorder_s += cpu_s(recorder)
            recorded_s += recorded / 1e9
            between, profiled, after = run_slice(), run_slice("peer"), run_slice()
            ours.append(2 * recorded / (before + between) - 1)
            theirs.append(2 * profiled / (between + after) - 1)
            own_stacks += [sample["stack"] for sample in samples_of(bench, "loop.rv")]
            folded = (bench.folder / "peer.folded").read_text().splitlines()
            peer_stacks += [line.split(";") for line in folded]
    slowdown = estimate(ours)
    is_met = slowdown.value <= SLOWDOWN_ALLOWED
    yield Row(name, str(slowdown), str(estimate(theirs)), target="3%", met=is_met)
    yield Row("  the recorder's CPU meanwhile", f"{recorder_s / recorded_s:.1%}")
    apart = disagreement(total_shares(own_stacks, root), total_shares(peer_stacks, root))
    yield Row("  functions' shares differ from the peer's by", f"{100 * apart:.1f} points")


def measure(bench: Bench, words: Sequence[str] = ()) -> Iterator[Row]:
    rows: dict[str, Callable[[Bench, str], Iterator[Row]]] = {}
    for language, compiler, versions, timed in (
        ("java", "javac", ("", "21", "25"), "21"),
        ("node", "tsc", ("", "22", "24", "26"), "24"),
    ):
        for version in versions:
            which = f"{language} {version}" if version else f"the system's {language}"
            arguments = {"language": language, "version": version}
            rows[f"Named and whole: {compiler}, {which}"] = partial(whole, **arguments)
            rows[f"Wrong stacks: {which}"] = partial(wrong, **arguments)
        rows[f"Slowdown: {compiler}"] = partial(cost, language=language, version=timed)
    for name, rows_of in rows.items():
        if all(word in name for word in words):
            yield from rows_of(bench, name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rearview = str(Path(sys.argv[1]).resolve())
        for row in measure(Bench(rearview, Path(scratch), {}, int(sys.argv[2])), sys.argv[3:]):
            print_row(row)
