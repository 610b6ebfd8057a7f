"""Python's stacks on a workload whose true stacks are known, and their cost, beside py-spy.

Run alone: python.py REARVIEW ROUNDS [WORD...], for the rows whose names have all those words.
"""

import json
import runpy
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from crossover import attaching, floor_row, slowdown, slowdown_rows, two_of
from harness import AS_USER, ROOT, Bench, BenchError, running
from paired import family
from serving import await_port, free_port, get
from table import Row, print_row

WORKLOAD = ROOT / "tests/programs/known_stacks.py"
KNOWN = runpy.run_path(str(WORKLOAD))
DEBIAN = "/usr/bin/python3"
VERSIONS = [("python", f"3.{minor}") for minor in range(9, 16)]
VERSIONS += [("python-freethreading", "3.14")]
SECONDS = "1.5"
HZ = "999"

WHOLE_WANTED = 0.99
WRONG_ALLOWED = 0.005

# A turn of the workload for each line of input, as deep in the stack as a web framework's views.
TURNS = """
import json, sys, known_stacks
def tell(text, **_):
    told = json.loads(text)
    print((told["ended_ns"] - told["began_ns"]) / told["turns"])
known_stacks.print = tell
def layer_0(): known_stacks.run(0.02, 5)
for i in range(30): exec(f"def layer_{i + 1}(): layer_{i}()")
for _ in sys.stdin: layer_30()
"""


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
            shutil.copytree(
                installed(package, version) / part,
                prefix / part,
                symlinks=True,
                ignore=shutil.ignore_patterns("test", "site-packages", "tcl*", "tk*", "*.a"),
            )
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
    """As root the peer is py-spy as it comes. Otherwise it is py-spy without its stops. It runs
    on Debian's Python only, since its stops make a run several times as long."""
    python = find()
    recorder = [*([] if way == "root" else AS_USER), "./rearview", "record"]
    recorder += ["--sampler", way] if way in ("timer", "proc") else []
    flags = ["-X", "perf"] if way == "-X perf" else []
    peer = None
    if way in ("root", "user") and python == DEBIAN:
        peer = py_spy_verdicts(folder, python, *([] if way == "root" else ["--nonblocking"]))
    ours = our_verdicts(folder, [python, *flags], recorder)
    yield from accuracy(name, ours, peer, must_be_whole=way in ("root", "timer"))


def blocked(folder: Path, name: str) -> Iterator[Row]:
    """Of a user's waits, against the stacks that Python itself gives for them."""
    shutil.copy(ROOT / "tests/programs/waiting.py", folder)
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [*AS_USER, DEBIAN, "waiting.py"], cwd=folder, stdin=pipe, stdout=pipe
    ) as target:
        assert target.stdout
        told = json.loads(target.stdout.readline())["stacks"].values()
        pid = str(family(target.pid)[-1])
        output_of(
            [*AS_USER, "./rearview", "record", "-o", "waits.rv", "--duration", "200ms", "-p", pid],
            folder,
        )
        dump = json.loads(
            output_of([py_spy()[0], "dump", "--nonblocking", "--json", "-p", pid], folder)
        )
        target.communicate(b"\n")
    export = ["./rearview", "export", "waits.rv", "--lines", "--format", "jsonl", "-o", "-"]
    waits = [
        event
        for event in map(json.loads, output_of(export, folder).splitlines())
        if "lines" in event
    ]
    ours = [
        [at.get("line") for at in wait["lines"] if at.get("file", "").endswith(".py")]
        for wait in waits
    ]
    theirs = [[frame["line"] for frame in reversed(thread["frames"])] for thread in dump]
    truths = [[line for _, _, line in stack] for stack in told]
    right, peer = (sum(truth in found for truth in truths) for found in (ours, theirs))
    yield Row(
        name,
        f"{right} of {len(truths)}",
        f"{peer} of {len(truths)}",
        target="all",
        met=right == len(truths),
    )


def cost(bench: Bench, name: str) -> Iterator[Row]:
    """A user's recorder is beside py-spy without its stops, whose stacks are often wrong."""
    with two_of([*AS_USER, DEBIAN, "-uB", "-c", TURNS], bench.folder) as copies:
        for way, user in [("root", [])] * bool(AS_USER) + [("user", AS_USER)]:
            recorder = [*user, "./rearview", "record", "-F", HZ, "-o", f"{way}.rv", "-p"]
            peer = [*py_spy(*([] if way == "root" else ["--nonblocking"])), "-p"]
            both = [
                slowdown(bench, copies, attaching(bench.folder, *tool)) for tool in (recorder, peer)
            ]
            yield from slowdown_rows(f"{name}, {way}", *both, must_win=way == "root")
        yield floor_row(bench, copies)


def stall(bench: Bench, name: str) -> Iterator[Row]:
    """Among quick requests, one keeps the GIL while its pattern backtracks."""
    shutil.copy(ROOT / "bench/programs/shop.py", bench.folder)
    port, is_over = free_port(), threading.Event()

    def shop() -> None:
        while not is_over.wait(0.005):
            get(port, "/price/item-7")

    server = [DEBIAN, "-Bm", "gunicorn", "--threads", "4", "-b", f"127.0.0.1:{port}", "shop:app"]
    with running(server, bench.folder) as pid:
        await_port(port)
        get(port, "/price/item-7")
        clients = [threading.Thread(target=shop) for _ in range(2)]
        options = "--on-stall", "100ms", "--after", "1m", "-p", str(pid)
        with running([bench.rearview, "record", "-o", "stall.rv", *options], bench.folder):
            for client in clients:
                client.start()
            time.sleep(1)
            began_ns = time.monotonic_ns()
            get(port, f"/search?q={'a' * 22}!")
            took_ns = time.monotonic_ns() - began_ns
            is_over.set()
            for client in clients:
                client.join()
    named = [
        cause["dur_ns"]
        for trigger in bench.report("stall.rv")["triggers"]
        for cause in trigger["causes"][:1]
        if [link.get("object") for link in cause["chain"][:1]] == ["the GIL"]
        and "is_plain_words" in cause.get("stack", ())
    ]
    longest_ns = max(named, default=0)
    yield Row(
        name,
        f"{longest_ns / 1e6:.0f} ms",
        target=f"of {took_ns / 1e6:.0f} ms",
        met=longest_ns > took_ns / 2,
    )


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
        inside = replace(bench, rearview=str(folder / "rearview"), folder=folder)
        rows["Blocked Python stacks, user"] = partial(blocked, folder)
        rows["Python's slowdown"] = partial(cost, inside)
        rows["Flask: the GIL's holder is named"] = partial(stall, inside)
        for name, rows_of in rows.items():
            if all(word in name for word in words) and (AS_USER or not name.endswith("root")):
                yield from rows_of(name)


if __name__ == "__main__":
    for row in measure(Bench(sys.argv[1], Path(), {}, int(sys.argv[2])), sys.argv[3:]):
        print_row(row)
