"""Files of Intel PT: LLDB's and perf's from real hardware, and our own bundles."""

import json
import os
import re
import shutil
from itertools import pairwise
from pathlib import Path

import pytest

from harness import pt, tool
from harness.pt_machine import PtMachine, needs_x86
from harness.stage import TESTS

pytestmark = needs_x86

MULTI_CORE = {3497496: 19521, 3497497: 61825}


@pytest.fixture(scope="session")
def data():
    if "REARVIEW_TEST_DATA" not in os.environ:
        pytest.skip("needs REARVIEW_TEST_DATA")
    return Path(os.environ["REARVIEW_TEST_DATA"]) / "intel-pt"


@pytest.fixture(scope="session")
def programs(data):
    return Path(tool(TESTS / "tools/lldb-traces").strip())


@pytest.fixture
def bundles(rv, data, programs):
    """LLDB's bundles, with their programs beside them."""
    folder = shutil.copytree(programs, rv.folder / "LLDB's bündles")
    for path in (data / "lldb").glob("*/**/*"):
        if path.is_file():
            shutil.copyfile(path, folder / path.relative_to(data / "lldb"))
    return folder


def instructions(recording):
    threads = recording.report["threads"]
    return {row["tid"]: row["instructions"] for row in threads if row.get("instructions")}


def lldb(rv, bundle, *commands):
    if not shutil.which("lldb-22"):
        pytest.skip("needs lldb-22")
    words = [word for command in commands for word in ("-o", command)]
    return rv.spawn("lldb-22", "-x", "-b", "-o", f'trace load "{bundle}"', *words).wait().stdout


def lldb_addresses(rv, bundle, thread_count):
    """For each thread, the address of every instruction that LLDB decodes."""
    dump = "thread trace dump instructions {} --forwards --all --raw"
    text = lldb(rv, bundle, *(dump.format(i + 1) for i in range(thread_count)))
    parts = re.split(r"^thread #\d+: tid = (\d+)$", text, flags=re.M)[1:]
    return {
        int(tid): [int(a, 16) for a in re.findall(r"^ +\d+: (0x[0-9a-f]+)", listing, flags=re.M)]
        for tid, listing in zip(parts[::2], parts[1::2], strict=True)
    }


def test_lldbs_recordings_give_their_known_figures(rv, bundles):
    for name, expected in {
        "intelpt-trace/trace.json": {3842849: 21},
        "intelpt-trace": {3842849: 21},
        "intelpt-trace/trace_2threads.json": {3842849: 21, 3842850: 21},
        "intelpt-trace/trace_wrong_cpu.json": {3842849: 21},
        "intelpt-multi-core-trace/trace.json": MULTI_CORE,
        "intelpt-multi-core-trace/trace_missing_threads.json": MULTI_CORE,
        "intelpt-multi-core-trace/trace_with_string_numbers.json": MULTI_CORE,
    }.items():
        recording = rv.open(bundles / name)
        assert instructions(recording) == expected and not recording.report["loss"]
    kernel = rv.open(bundles / "intelpt-kernel-trace/trace_with_loadAddress.json")
    assert instructions(kernel) == MULTI_CORE


def test_a_recording_without_its_loader_has_a_gap_there(rv, bundles):
    recording = rv.open(bundles / "intelpt-trace-multi-file/multi-file-no-ld.json")
    assert instructions(recording) == {815455: 45}
    timeline = [("  " * e["depth"] + e["name"]) for e in recording.of_type("slice")]
    assert timeline == [
        "main",
        "  foo@plt",
        "  a.out+0x400510",
        "missing code",
        "main",
        "  foo@plt",
        "  foo",
        "    bar@plt",
        "    bar",
    ]


def test_threads_of_real_cores_have_lldbs_times(rv, bundles):
    path = bundles / "intelpt-multi-core-trace/trace.json"
    conversion = json.loads(path.read_text())["tscPerfZeroConversion"]

    def to_ns(tsc):
        scaled = tsc * conversion["timeMult"] >> conversion["timeShift"]
        return (conversion["timeZero"] + scaled) % 2**64

    # The clock tick before each thread's first instruction, and its switch out, as LLDB gives them.
    foo, bar = rv.open(path).of_type("slice")
    for found, name, tid, first_tsc, last_tsc in (
        (foo, "foo", 3497496, 40450075477657246, 40450075477704372),
        (bar, "bar", 3497497, 40450075477755094, 40450075477820383),
    ):
        assert (found["name"], found["tid"], found["time"]) == (name, tid, to_ns(first_tsc))
        assert 0.5 < found["dur"] / (to_ns(last_tsc) - found["time"]) <= 1
    assert bar["time"] - foo["time"] == 19701717 - 19652678


def test_lldbs_malformed_bundles_get_clear_errors(rv, bundles):
    for name, problem in {
        "intelpt-trace/trace_bad.json": "processes[0] must be an object",
        "intelpt-trace/trace_bad2.json": "cpuInfo.family must be a whole number",
        "intelpt-trace/trace_bad3.json": "processes[1].pid is missing",
        "intelpt-trace/trace_bad4.json": "cpuInfo.family is missing",
        "intelpt-trace/trace_bad5.json": "processes[1].pid is missing",
        "intelpt-kernel-trace/trace_kernel_wo_cpus.json": "cpus is required",
        "intelpt-kernel-trace/trace_kernel_with_process.json": "processes must be empty",
    }.items():
        assert problem in rv.run("report", bundles / name, status=1).stderr
    misplaced = rv.run("report", bundles / "intelpt-trace/trace_bad_image.json")
    assert "first at 0x400511" in misplaced.stderr and "missing code" in misplaced.stdout


def test_a_bundle_as_people_leave_it(rv, bundles):
    folder = bundles / "intelpt-trace"
    path, text = folder / "typed.json", (folder / "trace.json").read_text()
    for start in "\ufeff", "\n  ":
        path.write_text(start + text, newline="\r\n")
        assert instructions(rv.open(path)) == {3842849: 21}
    path.write_text(text[:100])
    assert "in line " in rv.run("report", path, status=1).stderr
    shutil.copyfile(bundles / "intelpt-trace-multi-file/a.out", folder / "a.out")
    assert "another build" in rv.run("report", folder).stderr
    (folder / "a.out").unlink()
    assert "a.out is left out: No such file" in rv.run("report", folder).stderr
    (folder / "3842849.trace").unlink()
    assert "threads[0].iptTrace: No such file" in rv.run("report", folder, status=1).stderr


@pytest.mark.parametrize("name", ["perf.data.intel_pt-4.14", "perf.data.piped.intel_pt-4.14"])
def test_real_perf_data_without_its_programs_says_what_is_missing(rv, data, name):
    with (data / "perf" / name).open("rb") as file:
        process = rv.run("export", "-", "--format", "jsonl", stdin=file)
    events = [json.loads(line) for line in process.stdout.splitlines()]
    assert {e["name"] for e in events if e["type"] == "slice"} == {"missing code"}
    assert "where it ran in /lib64/ld-2.23.so" in process.stderr
    assert "the kernel's code is not in the recording" in process.stderr
    assert [e["time"] for e in events] == sorted(e["time"] for e in events)


@pytest.mark.parametrize("options", [(), ("--cores", 2)], ids=["per thread", "per core"])
def test_lldb_steps_through_our_bundle(rv, options):
    program = rv.program("flow")
    stepped = pt.step(rv, program, "threads", "library", options=("--from-trap", *options))
    rv.run("export", stepped.perf_data(), "--format", "lldb", "-o", "a bundle")
    (stepped.folder / "vdso").unlink()
    decoded = lldb_addresses(rv, rv.folder / "a bundle/trace.json", 3)
    assert {tid: len(found) for tid, found in decoded.items()} == stepped.instructions
    for tid, addresses in decoded.items():
        steps = set(pairwise(addresses))
        assert all(
            (b.source, b.target) in steps for b in stepped.branches if b.tid == tid and b.target
        )
    assert instructions(rv.open("a bundle")) == stepped.instructions


def test_lldb_steps_through_a_snapshot_whose_program_is_gone(rv):
    machine = PtMachine(rv)
    player = rv.copy(machine.player)
    recording = rv.record("--intel-pt", "--", player, machine.play("first"), under=machine.under)
    player.unlink()
    rv.run("export", recording.path, "--format", "lldb", "-o", "bundle")
    decoded = lldb_addresses(rv, "bundle/trace.json", 1)
    assert {tid: len(found) for tid, found in decoded.items()} == instructions(recording)
    assert "`twig" in lldb(rv, "bundle/trace.json", "thread trace dump function-calls")
    assert instructions(rv.open("bundle")) == instructions(recording)


def test_a_bundle_replaces_only_a_bundle(rv):
    stepped = pt.step(rv, rv.program("flow"), "tails", options=["--from-trap"])
    export = ("export", stepped.bundle(cpu=pt.CPU | {"model": 254}), "--format", "lldb")
    assert "is a folder" in rv.run(*export, status=2).stderr
    for _ in range(2):
        assert "the bundle names model 85" in rv.run(*export, "-o", "out/").stderr
    assert "second_tail" in lldb(rv, "out/trace.json", "thread trace dump function-calls")
    (rv.folder / "out/notes.txt").touch()
    assert "other files" in rv.run(*export, "-o", "out", status=1).stderr
    plain = rv.record("--", "true").path
    refusal = rv.run("export", plain, "--format", "lldb", "-o", "none", status=1)
    assert "has no Intel PT" in refusal.stderr
    assert rv.files() == ["out", "out.rv", "stepped"]
