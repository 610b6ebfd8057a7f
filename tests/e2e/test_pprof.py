"""Profiles as go tool pprof reads them, and several recordings merged into one."""

import gzip
import os
import socket
from collections import Counter
from datetime import datetime
from pathlib import Path

import pytest

from harness import SECOND, bombs, caught, pt, retried, rv_file, tool
from harness.elf import build_id
from harness.pprof import Profile, pprof

STORED = Path(__file__).resolve().parents[1] / "data" / "version-1.rv"


def exported(rv, *arguments):
    rv.run("export", "-o", "out.pprof", *arguments)
    return Profile(rv.folder / "out.pprof")


def stack_of(event):
    if "stack" not in event:
        return ("[no stack]",)
    return (*(() if event["complete"] else ("[cut stack]",)), *event["stack"])


def totals(rows):
    """Adds up pairs of a key and (count, cost)."""
    counts, costs = Counter(), Counter()
    for key, (count, cost) in rows:
        counts[key] += count
        costs[key] += cost
    return counts, costs


def by_thread_and_stack(profile):
    return totals(
        ((int(s.labels["pid"]), int(s.labels["tid"]), s.labels["thread"], s.stack), s.values)
        for s in profile.samples
    )


def expected(events, cost):
    return totals(((e["pid"], e["tid"], e["thread"], stack_of(e)), (1, e[cost])) for e in events)


@retried
def test_a_profile_has_the_samples_with_labels_and_build_ids(rv, seconds):
    program = rv.program("chain", "-Wl,--build-id")
    recording = rv.record("--", program, seconds)
    recording.samples_in("inner", at_least=5)
    profile = exported(rv, "out.rv")
    assert profile.types == "samples/count cpu/nanoseconds"
    assert by_thread_and_stack(profile) == expected(recording.samples, "weight")
    assert {(s.labels["host"], s.labels["process"]) for s in profile.samples} == {
        (socket.gethostname(), "chain")
    }
    assert profile.mappings[0] == (str(program), build_id(program))
    (libc,) = [mapping for mapping in profile.mappings if "libc.so" in mapping[0]]
    assert libc[1] == build_id(libc[0])
    assert int(profile.head["Period"]) == pytest.approx(SECOND / 999, rel=0.01)
    day, time, zone, _ = profile.head["Time"].split()
    began = datetime.strptime(f"{day} {time[:8]} {zone}", "%Y-%m-%d %H:%M:%S %z")
    assert began.timestamp() == recording.report["start_unix_ns"] // SECOND

    top = pprof(rv.folder / "out.pprof", "-top", "-tagfocus=process=chain")
    assert "File: chain\n" in top and "Type: cpu\n" in top and " inner\n" in top


@retried
def test_blocked_time(rv, seconds):
    recording = rv.record("--", rv.program("waits"), seconds)
    recording.blocks_in("sleeps")
    blocks = recording.of_type("blocked")
    profile = exported(rv, "out.rv", "--blocked")
    assert profile.types == "contentions/count delay/nanoseconds"
    assert by_thread_and_stack(profile) == expected(blocks, "dur")

    lines = rv.run("export", "out.rv", "--blocked", "--format", "folded").stdout.splitlines()
    _, blocked_ns = totals((";".join(stack_of(block)), (1, block["dur"])) for block in blocks)
    assert sorted(lines) == sorted(f"{s} {(ns + 500) // 1000}" for s, ns in blocked_ns.items())


@retried
def test_names_are_shown_as_they_are(rv, seconds):
    program, name = rv.copy(rv.program("chain")), "Box<a::b>::operator()\x1b[31m\n"
    tool("objcopy", f"--redefine-sym=inner={name}", program)
    rv.record("--", program, seconds).samples_in(name)
    rv.run("export", "out.rv", "-o", "out.pb.gz")
    assert " Box<a::b>::operator()\\x1b[31m\\x0a\n" in pprof(rv.folder / "out.pb.gz", "-top")


@retried
def test_recordings_from_several_hosts_merge(rv, seconds):
    """Two builds of one program have the same names and must keep their own ids."""
    programs = [rv.program("chain", f"-Wl,--build-id=0x{digit * 16}") for digit in "12"]
    recordings = [
        rv.record("--", program, seconds, output=f"día {i}.rv")
        for i, program in enumerate(programs)
    ]
    for recording in recordings:
        recording.samples_in("inner")
    recordings.append(rv.open(rv.copy(STORED)))
    paths = [recording.path for recording in recordings]
    profile = exported(rv, *paths)
    assert {(str(p), build_id(p)) for p in programs} <= set(profile.mappings)

    hosts, stacks = Counter(), Counter()
    for recording in recordings:
        samples = [s for s in recording.samples if s["event"] == recording.report["event"]]
        hosts[recording.report["machine"]["host"]] += len(samples)
        stacks.update(stack_of(sample) for sample in samples)
    assert totals((s.labels.get("host"), s.values) for s in profile.samples)[0] == hosts
    assert totals((s.stack, s.values) for s in profile.samples)[0] == stacks
    lines = rv.run("export", *paths, "--format", "folded").stdout.splitlines()
    assert sorted(lines) == sorted(f"{';'.join(stack)} {n}" for stack, n in stacks.items())


@retried
def test_other_events_keep_their_unit_and_do_not_mix(rv, seconds):
    faults = rv.record("-e", "page-faults", "--", "true", output="faults.rv")
    caught(faults.samples, "a page fault")
    profile = exported(rv, "faults.rv")
    assert profile.types == "samples/count page-faults/count"
    assert by_thread_and_stack(profile) == expected(faults.samples, "weight")

    rv.record("--", rv.program("chain"), seconds).samples_in("inner")
    export = rv.run("export", "out.rv", "faults.rv", "-o", "mixed.pprof", status=1)
    assert "faults.rv has samples of page-faults" in export.stderr
    assert "mixed.pprof" not in rv.files()


def test_more_inputs_than_descriptors(rv):
    one, many = (
        rv.run(
            *("export", "--format", "folded", *[rv.copy(STORED)] * copies),
            under=("prlimit", "--nofile=32"),
        ).stdout.splitlines()
        for copies in (1, 50)
    )
    assert one and many == [
        f"{line.rpartition(' ')[0]} {50 * int(line.split()[-1])}" for line in one
    ]


@pytest.mark.parametrize(
    ("line", "status", "complaint"),
    [
        ("a.rv a.rv -o b.pftrace", 2, "several merge into folded, pprof or svg"),
        ("a.rv --blocked -o b.jsonl", 2, "--blocked is for folded, pprof or svg"),
        ("a.rv --blocked --event cycles -o b.svg", 2, "give one of them"),
        ("b.rv a.rv --format pprof -o a.rv", 2, "the recording itself"),
        ("a.rv absent.rv -o b.pprof", 1, "cannot open absent.rv"),
    ],
)
def test_refusals_leave_no_file(rv, line, status, complaint):
    rv.copy(STORED, "a.rv")
    assert complaint in rv.run("export", *line.split(), status=status).stderr
    assert rv.files() == ["a.rv"]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs x86-64 hardware")
def test_a_trace_with_no_samples_gives_the_time_in_its_calls(rv):
    stepped = pt.step(rv, rv.program("flow"), "deep", "tails", options=("--from-trap",))
    recording = rv.open(stepped.bundle())
    stacks, calls, self_ns = [], Counter(), Counter()
    for call in recording.of_type("slice"):
        caller = stacks[call["depth"] - 1] if call["depth"] else ()
        stacks[call["depth"] :] = [stack := (*caller, call["name"])]
        calls[stack] += 1
        self_ns[stack] += call["dur"]
        self_ns[caller] -= call["dur"]
    del self_ns[()]
    assert max(map(len, calls)) > 3

    profile = exported(rv, recording.path)
    assert profile.types == "calls/count wall/nanoseconds"
    assert totals((s.stack, s.values) for s in profile.samples) == (calls, self_ns)
    lines = recording.export("folded").decode().splitlines()
    assert sorted(lines) == sorted(f"{';'.join(stack)} {ns}" for stack, ns in self_ns.items())
    assert b"Time in calls" in recording.export("svg")
    mixed = rv.run("export", rv.copy(STORED), recording.path, "-o", "mixed.svg", status=1)
    assert "has only traced calls" in mixed.stderr


def test_folded_stacks_are_what_the_first_release_gave(rv):
    released = gzip.decompress(STORED.with_suffix(".folded.gz").read_bytes())
    assert rv.open(rv.copy(STORED)).export("folded") == released

    sample = rv_file.row(rv_file.SAMPLE, pid=7, tid=7, name=1, value=1000, duration=1000)
    (rv.folder / "bare.rv").write_bytes(bombs.events(sample, 1))
    assert rv.open("bare.rv").export("folded") == b""
    assert [s.stack for s in exported(rv, "bare.rv").samples] == [("[no stack]",)]
