"""perf.data as input: other people's files, and perf's own reading of files that it writes here."""

import json
import os
import random
import shutil
import struct
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import as_root, caught, has_calls, retried, retried_from
from harness.kernel import run_perf, with_tracefs

CHAIN = ("main", "outer", "middle", "inner")
DWARF = ("--call-graph", "dwarf")
USER_CLOCK = ("-e", "cpu-clock:u")

# Samples and branch entries, as perf script counts them, or a plain walk where perf 6.1 cannot.
PUBLISHED = {
    "perf.data.branch-4.14": (13, 416),
    "perf.data.callgraph_and_branch-3.8": (1856, 29696),
    "perf.data.branch_stack_hw_index": (5, 116),
    "perf.data.ctx_switch_namespaces-4.14": (2, 0),
    "perf.data.hybrid_topology": (7, 0),
    "perf.data.i686-3.4": (703, 0),
    "perf.data.piped.header_features_aligned-6.12": (9, 0),
    "sleep.compressed.pipe.data": (8, 0),
    "sleep.data": (7, 0),
    "fibo.compressed2.pipe.data": (547, 0),
}


def published(rv, name):
    if "REARVIEW_TEST_DATA" not in os.environ:
        pytest.skip("REARVIEW_TEST_DATA is not set")
    return rv.copy(Path(os.environ["REARVIEW_TEST_DATA"]) / "perf-data" / name)


def record(rv, *arguments, pipe=False, cache=False, **options):
    """Runs perf record, and gives the path of what it wrote."""
    output = ("-o", "-" if pipe else "perf.data", *(() if cache else ("-N",)))
    perf = run_perf(rv, "record", "-q", "--no-bpf-event", *output, *arguments, **options)
    if pipe:
        (rv.folder / "perf.data").write_bytes(perf.stdout_bytes)
    return rv.folder / "perf.data"


def script(rv, fields):
    """A list of words for each line that perf script prints."""
    perf = run_perf(rv, "script", "-i", "perf.data", "-f", "-G", "--ns", "-F", fields)
    return [line.split() for line in perf.stdout.splitlines()]


def folded(rv, *arguments):
    return rv.run("export", "perf.data", "--format", "folded", *arguments)


def through_a_pipe(rv, path, *arguments):
    return rv.spawn("sh", "-c", 'cat "$0" | "$@" -', path, rv.rearview, *arguments).wait()


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_files_give_their_counts(rv, name):
    recording = rv.open(published(rv, name))
    branches = sum(len(sample.get("branches", [])) for sample in recording.samples)
    assert (len(recording.samples), branches) == PUBLISHED[name]
    times = [event["time"] for event in recording.events]
    assert times == sorted(times)
    assert recording.export("perfetto")
    # None of their binaries is here, though files of the same names are.
    assert all("+0x" in frame for sample in recording.samples for frame in sample["stack"])
    piped = through_a_pipe(rv, recording.path, "export", "--format", "jsonl")
    assert piped.stdout_bytes == recording.export("jsonl")


MODES = {
    "plain": USER_CLOCK,
    "zstd": (*USER_CLOCK, *DWARF, "-z"),
    "several": ("-e", "cpu-clock:u,page-faults/period=3/u", "-g", "-s", "-d", "-W"),
    "group-reads": ("-e", "{cpu-clock,page-faults}:Su", "--no-inherit"),
}


@pytest.mark.parametrize(
    ("mode", "pipe"), [*((mode, False) for mode in MODES), ("several", True), ("zstd", True)]
)
@retried
def test_samples_are_those_that_perf_reads(rv, seconds, mode, pipe):
    path = record(rv, *MODES[mode], "--", rv.program("chain"), seconds, pipe=pipe)
    recording = rv.open(path)
    recording.samples_in("inner")
    theirs = [
        (int(tid), int(time.strip(":").replace(".", "")), int(period), event[:-1])
        for tid, time, period, event in script(rv, "tid,time,period,event")
    ]
    ours = [(s["tid"], s["time"], s["weight"], s["event"]) for s in recording.samples]
    assert Counter(ours) == Counter(theirs)
    assert not recording.of_type("blocked") + recording.of_type("preempted")


@pytest.mark.parametrize(
    ("flags", "options", "pipe"),
    [
        ((), DWARF, False),
        ((), (*DWARF, "-z"), True),
        (("-O0", "-fno-omit-frame-pointer"), ["-g"], False),
    ],
)
@retried
def test_stacks_are_unwound_in_a_child(rv, seconds, flags, options, pipe):
    command = ("sh", "-c", '"$0" "$1"; true', rv.program("chain", *flags), seconds)
    path = record(rv, *USER_CLOCK, *options, "--", *command, pipe=pipe)
    for sample in rv.open(path).samples_in("middle", at_least=3):
        assert has_calls(sample, *CHAIN[:3]) or sample["stack"][-1] == "middle"
        assert sample["complete"] or "-g" in options
        assert sample["thread"] == "chain"
    # A range makes it read the file twice.
    report = through_a_pipe(rv, path, "report", "--json", "--between", "start", "end")
    assert json.loads(report.stdout)["samples"] == len(script(rv, "tid"))


@pytest.mark.parametrize("is_attached", [False, True], ids=["launched", "attached"])
@retried_from(0.03)
def test_shared_files_are_named_after_the_program_and_not_perf(rv, seconds, is_attached):
    if is_attached:
        target = rv.spawn(rv.program("chain"), 60, "wait").wait_for("ready").send()
        path = record(rv, *USER_CLOCK, "-p", target.pid, "--", "sleep", seconds)
    else:
        path = record(rv, *USER_CLOCK, "env", rv.program("chain"), seconds)
    recording = rv.open(path)
    recording.samples_in("inner")
    assert b": chain<" in recording.export("svg")


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs x86-64")
@retried
def test_a_32_bit_program_is_unwound(rv, seconds):
    rounds = f"-DROUNDS={int(seconds * 1e9)}"
    program = rv.program("narrow", "-m32", "-nostdlib", "-static", "-fno-pie", rounds)
    path = record(rv, *USER_CLOCK, *DWARF, "--", program)
    for sample in rv.open(path).samples_in("inner"):
        assert sample["stack"] == ["_start", "outer", "inner"]
        assert sample["complete"]


@retried
def test_samples_without_times_are_spaced_and_say_so(rv, seconds):
    options = ("--per-thread", "--no-timestamp")
    recording = rv.open(record(rv, *USER_CLOCK, *options, "--", rv.program("chain"), seconds))
    recording.samples_in("inner")
    assert len({sample["time"] for sample in recording.samples}) == len(script(rv, "tid"))
    assert "no times" in recording.text


@as_root
def test_tracepoints_and_switches_give_a_wait_its_stack(rv):
    events = ("-e", "sched:sched_switch", "--switch-events", *DWARF)
    recording = rv.open(record(rv, *events, "--", "sleep", "0.2", under=with_tracefs(rv)))
    assert len(recording.samples) == len(script(rv, "tid"))
    last = recording.samples[-1]
    assert (last["args"]["prev_comm"], last["args"]["prev_pid"]) == ("sleep", last["tid"])
    (sleep,) = recording.blocks_in("clock_nanosleep")
    assert "schedule" in sleep["stack"]


def test_lost_records_are_counted_once(rv):
    # The ring is smaller than a sample, so all of them are lost.
    options = ("-e", "page-faults:u", "-c", "1", "-m", "1", *DWARF)
    recording = rv.open(record(rv, *options, "--", "true"))
    stats = (
        run_perf(rv, "report", "-i", "perf.data", "-f", "--stats")
        .stdout.split("page-faults:u stats:")[-1]
        .split()
    )
    if "LOST_SAMPLES" in stats:
        total = int(stats[stats.index("LOST_SAMPLES") + 2])
        assert sum(loss["count"] for loss in recording.of_type("loss")) == total
    assert recording.of_type("loss")


@retried
def test_binaries_are_found_by_build_id_and_never_mistaken(rv, seconds):
    program = rv.copy(rv.program("chain"))
    rv.open(record(rv, *USER_CLOCK, *DWARF, "--", program, seconds, cache=True)).samples_in("inner")
    assert ";".join(CHAIN) in folded(rv).stdout
    symfs = rv.folder / "root"
    (symfs / program.parent.relative_to("/")).mkdir(parents=True)
    program.rename(symfs / program.relative_to("/"))
    assert ";".join(CHAIN) in folded(rv).stdout, "perf's cache has it"

    shutil.rmtree(rv.folder / ".debug")
    missing = folded(rv)
    assert "chain+0x" in missing.stdout and f"cannot find {program}" in missing.stderr

    rv.copy(rv.program("chain", '-DLABEL="impostor"'))
    replaced = folded(rv)
    assert "chain+0x" in replaced.stdout and "impostor" not in replaced.stdout
    assert "build id" in replaced.stderr and str(program) in replaced.stderr

    found = folded(rv, "--symfs", symfs)
    assert ";".join(CHAIN) in found.stdout and str(program) not in found.stderr


@retried
def test_a_replaced_binary_is_not_believed_without_a_build_id(rv, seconds):
    program = rv.copy(rv.program("chain"))
    rv.open(record(rv, *USER_CLOCK, "--", program, seconds, pipe=True)).samples_in("inner")
    rv.copy(rv.program("chain", '-DLABEL="impostor"'), "next").rename(program)
    later = (rv.folder / "perf.data").stat().st_mtime + 1
    os.utime(program, (later, later))
    replaced = folded(rv)
    assert "impostor" not in replaced.stdout and "no build id" in replaced.stderr


def pipe_form(*records):
    """A recording of one event whose samples have only an address and a time."""
    attr = struct.pack("<IIQQQ", 1, 64, 0, 1000, 0b101).ljust(64, b"\0")
    return b"PERFILE2" + struct.pack("<Q", 16) + packed(64, attr) + b"".join(records)


def packed(kind, body=b""):
    return struct.pack("<IHH", kind, 2, 8 + len(body)) + body


def sample_at(time):
    return packed(9, struct.pack("<QQ", 0x1000, time))


def test_rounds_are_merged_and_hardware_traces_skipped(rv):
    trace = packed(71, struct.pack("<Q", 24 * 20000).ljust(40, b"\0")) + sample_at(7) * 20000
    first, second = sample_at(30) + sample_at(10), sample_at(20) + sample_at(50)
    data = pipe_form(first, packed(68), trace, second, packed(68), sample_at(40))
    (rv.folder / "perf.data").write_bytes(data)
    recording = rv.open("perf.data")
    assert [sample["time"] for sample in recording.samples] == [10, 20, 30, 40, 50]
    assert recording.samples[0]["event"] == "cpu-clock"


def test_what_cannot_be_read_is_explained(rv):
    path = rv.folder / "perf.data"
    path.write_bytes(b"2ELIFREP" + bytes(200))
    assert "big-endian" in rv.run("report", path, status=1).stderr
    path.write_bytes(pipe_form(sample_at(1), sample_at(2))[:-3])
    assert "cut off" in rv.run("report", path).stderr
    assert len(rv.open(path).samples) == 1
    path.write_bytes(pipe_form(sample_at(1), b"a program's own output\n"))
    assert "damaged" in rv.run("report", path).stderr
    assert "--symfs" in rv.run("report", path, "--symfs", "nowhere", status=2).stderr


@pytest.mark.parametrize(
    "name",
    ["perf.data.branch-4.14", "perf.data.ctx_switch_namespaces-4.14", "fibo.compressed2.pipe.data"],
)
def test_mutated_files_never_crash_it(rv, name):
    original = published(rv, name).read_bytes()
    commands = (["report"], ["export", "--format", "jsonl"], ["export", "--format", "perfetto"])
    for seed in range(int(os.environ.get("REARVIEW_MUTATIONS", "30"))):
        chance, data = random.Random(seed), bytearray(original)
        for _ in range(chance.choice((1, 4, 40))):
            at = chance.randrange(8, chance.choice((400, len(data))))
            data[at : at + 4] = chance.choice((bytes(4), b"\xff" * 4, chance.randbytes(4)))
        (rv.folder / "mutant").write_bytes(data[: chance.randrange(len(data) * 4)])
        process = rv.start(*commands[seed % 3], "mutant", stdout=subprocess.DEVNULL).wait(None)
        assert process.status in (0, 1), f"seed {seed}"


@as_root
@retried
def test_the_cache_s_kernel_symbols_from_an_earlier_boot_give_the_same_names(rv, seconds):
    count = f"count={int(seconds * 2_000_000)}"
    workload = ("dd", "if=/dev/zero", "of=/dev/null", count)
    record(rv, "-e", "cpu-clock:k", "-F", 10_000, "-g", "--", *workload, cache=True)
    leaves = Counter(words[1] for words in script(rv, "ip,sym"))
    caught(list(leaves), "kernel functions", at_least=5)
    (copy,) = (rv.folder / ".debug").glob("*/*/kallsyms")
    lines = copy.read_text().splitlines()
    copy.unlink()
    whole = folded(rv).stdout
    caught([line for line in whole.splitlines() if ";vfs_" in line], "stacks with vfs_*")
    ours = {line.rsplit(" ", 1)[0].rsplit(";", 1)[1] for line in whole.splitlines()}
    assert len(ours & leaves.keys()) > len(leaves) / 2  # perf may choose other aliases.

    moved = "".join(f"{max(int(line[:16], 16) - 0x200000, 0):016x}{line[16:]}\n" for line in lines)
    copy.write_text(moved)
    assert folded(rv).stdout == whole
    copy.write_text(moved.replace(" vfs_", " old_"))
    assert folded(rv).stdout.count(";old_") == whole.count(";vfs_")
