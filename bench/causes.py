"""How often the first cause of a planted stall is the right one, at each level of privilege.

Run alone, it lists each miss: causes.py REARVIEW [LEVEL [PATTERN]]
"""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import ROOT, Bench
from table import Row

PROGRAMS = ROOT / "tests/programs"
PLANTED = PROGRAMS / "planted"
NOBODY = 65534
FLAGS = ["-O2", "-fno-optimize-sibling-calls", "-D_GNU_SOURCE", "-pthread"]
# The recorder looks for a peer among all processes, so it gets a namespace with no others.
ALONE = ["/usr/bin/unshare", "--pid", "--fork", "--mount-proc"]
INNOCENT = {"bystander", "waiter"}

# The least share of right answers at each level, and the most that may name something innocent.
TARGETS = {"root": 0.95, "user": 0.80, "perf denied": 0.55}
INNOCENT_ALLOWED = 0.01

# musl's locks work differently from glibc's. The rest would only repeat the same system calls.
ON_MUSL = {"mutex-running", "convoy", "rwlock-writer", "condition", "semaphore", "join", "sleep"}


@dataclass(frozen=True)
class Outcome:
    stall: str
    is_right: bool
    names_innocent: bool
    summary: str


def build(folder: Path) -> list[tuple[Path, str]]:
    """Returns each program with the name of each of its stalls."""
    sources = sorted(map(str, PLANTED.glob("*.c")))
    commands = {
        "c": ["gcc", *FLAGS, *sources],
        "musl": ["musl-gcc", *FLAGS, *sources],
        "c++": ["g++", *FLAGS, str(PLANTED / "standard.cc")],
        "rust": ["rustc", "-O", "--edition=2021", str(PLANTED / "standard.rs")],
        "deny": ["gcc", *FLAGS, str(PROGRAMS / "deny.c")],
    }
    for name, command in commands.items():
        subprocess.run([*command, "-o", folder / name], check=True)
    return [
        (folder / name, stall)
        for name in commands
        if name != "deny"
        for stall in subprocess.check_output([folder / name], text=True).split()
        if name != "musl" or stall in ON_MUSL
    ]


@contextmanager
def cgroup_with(
    controller: str, version_1: tuple[str, str], version_2: tuple[str, str]
) -> Iterator[Path]:
    """A cgroup with one setting. Gives the file through which anybody can join it."""
    top = Path("/sys/fs/cgroup")
    is_version_1 = (top / controller).exists()
    folder = (top / controller if is_version_1 else top) / f"planted-{secrets.token_hex(2)}"
    folder.mkdir()
    try:
        name, value = version_1 if is_version_1 else version_2
        (folder / name).write_text(value)
        (folder / "cgroup.procs").chmod(0o666)
        yield folder / "cgroup.procs"
    finally:
        folder.rmdir()


def quota(cpus: float = 0.1) -> AbstractContextManager[Path]:
    quota_us = round(cpus * 100000)
    return cgroup_with(
        "cpu", ("cpu.cfs_quota_us", f"{quota_us}"), ("cpu.max", f"{quota_us} 100000")
    )


def is_planted(cause: dict[str, Any], answer: dict[str, Any]) -> bool:
    objects = [cause.get("object", ""), *(link.get("object", "") for link in cause["chain"][:1])]
    return (
        ("deadlock" if cause.get("deadlock") else cause["kind"]) == answer["kind"]
        and cause.get("thread") == answer["thread"]
        and len(cause["chain"]) == answer["hops"]
        and any(answer["object"] in name for name in objects)
        and (not answer["function"] or answer["function"] in cause["stack"])
    )


def names_innocent(trigger: dict[str, Any], answer: dict[str, Any]) -> bool:
    """Whether a cause of a tenth of the time blames a bystander, or the first gives a wrong kind.

    A bystander can really have had the CPU, and any thread can really have waited for one.
    """
    length_ns = trigger["end_ns"] - trigger["start_ns"]
    for cause in trigger["causes"]:
        blamed = [link["thread"] for link in cause["chain"]]
        blamed += [cause.get("thread")] if cause["kind"] != "cpu_contention" else []
        if cause["dur_ns"] >= length_ns / 10 and INNOCENT.intersection(blamed):
            return True
    return trigger["causes"][0]["kind"] not in (answer["kind"], "unknown", "cpu_contention")


def run_stall(rearview: Path, level: str, program: Path, stall: str, cgroup: Path) -> Outcome:
    name = f"{program.name} {stall}"
    deny = [str(program.with_name("deny")), "perf_event_open"] if level == "perf denied" else []
    uid = 0 if level == "root" else NOBODY
    become = ["/usr/bin/setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
    with tempfile.TemporaryDirectory(dir=program.parent) as folder:
        os.chown(folder, uid, uid)
        record = [str(rearview), "record", "--on-slow", "request=20ms", "--", str(program), stall]
        told = subprocess.run(
            [*ALONE, *become, *deny, *record],
            cwd=folder,
            env={"PLANTED_CGROUP": str(cgroup), "XDG_RUNTIME_DIR": folder},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=True,
        )
        answer = json.loads(told.stdout)
        command = [str(rearview), "report", "--json", f"{folder}/rearview.rv"]
        report = json.loads(subprocess.check_output(command))
    if not report["triggers"]:
        return Outcome(name, False, False, "The trigger did not fire.")
    trigger = report["triggers"][0]
    is_right = is_planted(trigger["causes"][0], answer)
    return Outcome(name, is_right, names_innocent(trigger, answer), trigger["summary"])


@contextmanager
def suite(rearview: str) -> Iterator[tuple[Path, list[tuple[Path, str]], Path]]:
    """Puts the recorder and the programs where an ordinary user can run them."""
    with tempfile.TemporaryDirectory(prefix="rearview-planted-", dir="/var/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        shutil.copy(rearview, folder)
        if (parts := Path(rearview).with_name("runtime")).exists():
            shutil.copytree(parts, folder / "runtime", ignore=shutil.ignore_patterns("*.p"))
        with quota() as cgroup:
            yield folder / "rearview", build(folder), cgroup


def report_time_s(bench: Bench, slow_s: int) -> float:
    """For 30 s of 200 threads that queue for locks, with a trigger of about that length or none."""
    trigger = ["--on-slow", "request=500ms"] if slow_s else []
    bench.run(bench.recorder("convoys.rv", *trigger), ["./convoys", "200", "30", str(slow_s)])
    report = [bench.rearview, "report", "convoys.rv"]
    time_s = min(bench.run(report).tool_cpu_s for _ in range(bench.repeats))
    bench.remove("convoys.rv")
    return time_s


def measure_explaining(bench: Bench) -> Iterator[Row]:
    """The peer is the report of the same workload with nothing to explain."""
    bench.run(["gcc", *FLAGS, str(ROOT / "bench/programs/convoys.c"), "-o", "convoys"])
    peer_s = report_time_s(bench, 0)
    for slow_s in 1, 30:
        ours_s = report_time_s(bench, slow_s)
        yield Row(
            f"explain {slow_s} s of 30 s of 200 threads",
            f"{1000 * ours_s:.0f} ms",
            f"{1000 * peer_s:.0f} ms",
            f"{ours_s / peer_s:.2f}",
            target="<= 2",
            met=ours_s <= 2 * peer_s,
        )


def measure(bench: Bench) -> Iterator[Row]:
    yield from measure_explaining(bench)
    if os.geteuid():
        yield Row("causes: needs root", "not run", met=False)
        return
    with suite(bench.rearview) as (rearview, stalls, cgroup):
        for level, wanted in TARGETS.items():
            outcomes = [
                run_stall(rearview, level, program, stall, cgroup)
                for program, stall in stalls * bench.repeats
            ]
            right = sum(outcome.is_right for outcome in outcomes) / len(outcomes)
            wrong = sum(outcome.names_innocent for outcome in outcomes)
            measured = f"{level}: right cause, of {len(stalls)} stalls"
            yield Row(measured, f"{right:.1%}", target=f">= {wanted:.0%}", met=right >= wanted)
            yield Row(
                f"{level}: names something innocent",
                f"{wrong} of {len(outcomes)}",
                target=f"< {INNOCENT_ALLOWED:.0%}",
                met=wrong / len(outcomes) < INNOCENT_ALLOWED,
            )


def list_misses(binary: str, levels: str = "", pattern: str = "") -> None:
    with suite(binary) as (rearview, stalls, cgroup):
        chosen = [(p, stall) for p, stall in stalls if re.search(pattern, f"{p.name} {stall}")]
        for level in (level for level in TARGETS if re.search(levels, level)):
            right = 0
            for program, stall in chosen:
                outcome = run_stall(rearview, level, program, stall, cgroup)
                right += outcome.is_right
                if outcome.names_innocent or not outcome.is_right:
                    verdict = "WRONG" if outcome.names_innocent else "miss"
                    print(f"{verdict:5} {outcome.stall}: {outcome.summary}", flush=True)
            print(f"{level}: {right} of {len(chosen)} right", flush=True)


if __name__ == "__main__":
    list_misses(*sys.argv[1:])
