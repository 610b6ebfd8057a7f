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
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from statistics import mean
from typing import Any

from crossover import Asked, floor_row, slowdown, slowdown_rows, two_of
from harness import ROOT, Bench, BenchError, running
from paired import on_cpu
from python import installed
from table import Row, print_row

PROGRAMS = ROOT / "tests/programs/languages"
JUDGE = runpy.run_path(str(PROGRAMS / "judge.py"))
TYPESCRIPT = Path("/usr/share/nodejs/typescript")
KNOWN_ROUNDS = "60000"

WHOLE_WANTED = 0.97
WRONG_ALLOWED = 0.005

# These versions are run beside their own profilers.
TIMED = {"java": "21", "node": "24"}
COMPILERS = {"java": "javac", "node": "tsc"}
STALL_LIMIT = "100ms"
LONGEST_START_S = 20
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


def samples_of(bench: Bench, recording: str, *options: str) -> list[Sample]:
    export = [bench.rearview, "export", recording, *options, "--format", "jsonl", "-o", "-"]
    bench.run(export, output="events.jsonl")
    with (bench.folder / "events.jsonl").open() as lines:
        return [event for event in map(json.loads, lines) if event["type"] == "sample"]


def compile_once(
    bench: Bench, tool: Sequence[str], language: str, version: str, *flags: str
) -> None:
    command = [program("javac" if language == "java" else "node", version), *flags]
    if language == "node":
        command += [
            str(TYPESCRIPT / "lib/tsc.js"),
            "--noEmit",
            "--skipLibCheck",
            "--target",
            "es2020",
        ]
    command += compiler_arguments(language, bench.folder)
    # Whether the sources suit this version of the compiler does not matter.
    bench.run(tool, ["sh", "-c", '"$@" 2>&1; true', "sh", *command])


def whole_by_peer(bench: Bench, language: str, version: str) -> float:
    """JFR cuts a stack at 64 frames unless it is told otherwise, and leaves out the samples that it
    cannot walk. V8 gives no stack for its collector, or for code that it cannot place."""
    if language == "java":
        flag = "-J-XX:StartFlightRecording=filename=once.jfr,settings=none"
        flag += ",+jdk.ExecutionSample#enabled=true,+jdk.ExecutionSample#period=1ms"
        compile_once(bench, [], language, version, flag)
        printer = [program("jfr", version), "print", "--json", "--stack-depth", "1", "once.jfr"]
        bench.run(printer, output="once.json")
        events = json.loads((bench.folder / "once.json").read_text())["recording"]["events"]
        return mean(not event["values"]["stackTrace"]["truncated"] for event in events)
    compile_once(bench, [], language, version, "--cpu-prof", "--cpu-prof-name=once.json")
    profile = json.loads((bench.folder / "once.json").read_text())
    names = {node["id"]: node["callFrame"]["functionName"] for node in profile["nodes"]}
    busy = [names[leaf] for leaf in profile["samples"] if names[leaf] != "(idle)"]
    return mean(name not in ("(program)", "(garbage collector)") for name in busy)


def whole(bench: Bench, name: str, language: str, version: str) -> Iterator[Row]:
    """Of every thread's samples, from the exec to the exit."""
    compile_once(bench, bench.recorder("whole.rv"), language, version)
    samples = samples_of(bench, "whole.rv")
    share = sum(map(JUDGE["is_named_and_whole"], samples)) / len(samples)
    peer = f"{whole_by_peer(bench, language, version):.1%}" if version == TIMED[language] else ""
    yield Row(name, f"{share:.1%} of {len(samples)}", peer, target="97%", met=share >= WHOLE_WANTED)


def wrong(bench: Bench, name: str, language: str, version: str) -> Iterator[Row]:
    """Of the samples in the workload's own functions."""
    source = PROGRAMS / ("Known.java" if language == "java" else "known.js")
    bench.run(bench.recorder("known.rv"), [program(language, version), str(source), KNOWN_ROUNDS])
    samples = [
        s for s in samples_of(bench, "known.rv", "--lines") if {"n", "Known.n"} & set(s["stack"])
    ]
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


def loop_command(language: str) -> list[str]:
    """Each checks one small file, so that a turn is short. Their last tiers would go on compiling
    for minutes, so Java does without that one, and Node stops once it is warm."""
    runtime, programs = program(language, TIMED[language]), ROOT / "bench/programs"
    if language == "java":
        flags = "-XX:FlightRecorderOptions=stackdepth=2048 -XX:+UseSerialGC -XX:TieredStopAtLevel=1"
        files = [programs / "CompileLoop.java", PROGRAMS / "Locked.java"]
    else:
        flags = "--expose-gc --single-threaded-gc --min-semi-space-size=64 --max-semi-space-size=64"
        files = [programs / "compile_loop.js", TYPESCRIPT, ROOT / "page/src/state.ts"]
    return [runtime, *flags.split(), *map(str, files)]


def await_recorder(bench: Bench) -> None:
    """It reads the runtime's symbols before it starts, and answers only afterwards."""
    command = ["env", f"XDG_RUNTIME_DIR={bench.folder.resolve()}", bench.rearview, "status"]
    deadline = time.monotonic() + LONGEST_START_S
    while subprocess.run(command, capture_output=True, check=False).returncode:
        if time.monotonic() > deadline:
            raise BenchError("the recorder did not start")
        time.sleep(0.05)


def stall(bench: Bench, language: str, copy: Asked, root: str) -> Row:
    """One compilation among many meets a full collection."""
    copy.ask("ballast")
    options = "--on-slow", f"{root}={STALL_LIMIT}", "--after", "1m", "-p", str(copy.pid)
    with running(
        [*on_cpu(max), bench.rearview, "record", "-o", "stall.rv", *options], bench.folder
    ):
        await_recorder(bench)
        for _ in range(20):
            copy.turn()
        began_ns = time.monotonic_ns()
        took_ns = copy.ask("stall")
        copy.turn()
    calls = [call for call in bench.report("stall.rv")["triggers"] if call["end_ns"] > began_ns]
    cause = calls[0]["causes"][0] if calls else {"dur_ns": 0}
    is_named = cause.get("object") == "a garbage collection" and cause["dur_ns"] > took_ns / 2
    return Row(f"A collection is named: {COMPILERS[language]}", f"{cause['dur_ns'] / 1e6:.0f} ms",
               target=f"of {took_ns / 1e6:.0f} ms", met=is_named)  # fmt: skip


def cost(bench: Bench, name: str, language: str) -> Iterator[Row]:
    """A warm compiler runs again and again: recorded, and under its own profiler."""
    root = "CompileLoop.compile" if language == "java" else "compile"
    own_stacks: list[list[str]] = []

    @contextmanager
    def recorder(copy: Asked) -> Iterator[int]:
        command = [*on_cpu(max), bench.rearview, "record", "-o", "loop.rv", "-p", str(copy.pid)]
        with running(command, bench.folder) as pid:
            yield pid
        own_stacks.extend(sample["stack"] for sample in samples_of(bench, "loop.rv"))

    @contextmanager
    def profiler(copy: Asked) -> Iterator[None]:
        copy.ask("start")
        yield
        copy.ask("stop")

    (bench.folder / "peer.folded").write_text("")
    with two_of(loop_command(language), bench.folder) as copies:
        floor = floor_row(bench, copies)
        ours, peer = slowdown(bench, copies, recorder), slowdown(bench, copies, profiler)
        yield from slowdown_rows(name, ours, peer, must_win=False)
        yield floor
        folded = (bench.folder / "peer.folded").read_text().splitlines()
        theirs = total_shares((line.split(";") for line in folded), root)
        apart = disagreement(total_shares(own_stacks, root), theirs)
        yield Row("  functions' shares differ from the peer's by", f"{100 * apart:.1f} points")
        yield stall(bench, language, copies[0], root)


def measure(bench: Bench, words: Sequence[str] = ()) -> Iterator[Row]:
    rows: dict[str, Callable[[Bench, str], Iterator[Row]]] = {}
    for language, versions in ("java", ("", "21", "25")), ("node", ("", "22", "24", "26")):
        compiler = COMPILERS[language]
        for version in versions:
            which = f"{language} {version}" if version else f"the system's {language}"
            arguments = {"language": language, "version": version}
            rows[f"Named and whole: {compiler}, {which}"] = partial(whole, **arguments)
            rows[f"Wrong stacks: {which}"] = partial(wrong, **arguments)
        rows[f"Slowdown: {compiler}"] = partial(cost, language=language)
    for name, rows_of in rows.items():
        if all(word in name for word in words):
            yield from rows_of(bench, name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rearview = str(Path(sys.argv[1]).resolve())
        for row in measure(Bench(rearview, Path(scratch), {}, int(sys.argv[2])), sys.argv[3:]):
            print_row(row)
