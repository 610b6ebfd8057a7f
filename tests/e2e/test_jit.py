"""Generated code has the name that its JIT had given it at the time, between native frames."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness import as_nobody, as_root, caught, has_calls, perf_pipe, retried, retried_from, tool
from harness.languages import overwrite_constant
from harness.sandbox import NOBODY

# A native symbol would lose its ".cold".
SECOND_NAME = "second.cold fn@a.js:1"


@pytest.fixture
def perf_map():
    """Gives the path of a process's map, and removes the file afterwards."""
    paths = []

    def path_of(pid):
        paths.append(Path(f"/tmp/perf-{pid}.map"))
        return paths[-1]

    yield path_of
    for path in paths:
        path.unlink(missing_ok=True)


def generated_frames(recording, told, phase):
    """The names between enter and burn, while the workload says that it ran that function."""
    start, end = told[phase]
    samples = [s for s in recording.samples_in("burn") if start <= s["time"] <= end]
    names = {sample["stack"][sample["stack"].index("burn") - 1] for sample in samples}
    for sample in samples:
        assert sample["complete"], sample["stack"]
        assert any(has_calls(sample, "main", "enter", name, "burn") for name in names)
    return caught(names, f"a sample of {phase}")


def named(names):
    return {name for name in names if not name.startswith("[anonymous]+0x")}


def check_phases(recording, told, **expected):
    """A name is given only between two reads of the map that agree, and those are 10 ms apart."""
    for phase, name in expected.items():
        names = named(generated_frames(recording, told, phase))
        assert caught(names, f"a name in the phase {phase}") == {name}, phase


def attach(rv, target, *options):
    recorder = rv.start_recording("-p", target.pid, *options)
    target.send()
    return recorder.finish()


@pytest.mark.parametrize("style", ["sysv", "file"])
@retried_from(0.05)
def test_code_in_shared_memory_or_a_mapped_file(rv, seconds, style):
    recording = rv.record("--", rv.program("jit"), seconds, style)
    check_phases(recording, recording.recorder.told, first="first", third="third")
    assert "cannot open" not in recording.recorder.stderr


@pytest.mark.parametrize(("rv", "style"), [("nobody", "map"), ("root", "rewrite")], indirect=["rv"])
@retried_from(0.1)
def test_a_perf_map_that_grows_and_reuses_an_address(rv, seconds, style):
    target = rv.spawn(rv.program("jit"), seconds, style).wait_for("ready")
    recording = attach(rv, target)
    check_phases(recording, target.told, first="first", second=SECOND_NAME, third="third")


@retried_from(0.1)
def test_a_forked_child_keeps_the_names_that_it_inherited(rv, seconds):
    target = rv.spawn(rv.program("jit"), seconds, "fork").wait_for("ready")
    check_phases(attach(rv, target), target.told, second=SECOND_NAME, child="first")


@as_nobody
@retried
def test_jitdump_times_each_load_and_move_exactly(rv, seconds):
    target = rv.spawn(rv.program("jit"), seconds, "dump").wait_for("ready")
    recording = attach(rv, target)
    for phase, name in ("first", "first"), ("second", SECOND_NAME), ("third", SECOND_NAME):
        assert generated_frames(recording, target.told, phase) == {name}


@retried_from(0.1)
def test_jitdump_on_a_clock_of_its_own(rv, seconds):
    target = rv.spawn(rv.program("jit"), seconds, "foreign").wait_for("ready")
    recording = attach(rv, target)
    check_phases(recording, target.told, first="first", second=SECOND_NAME, third=SECOND_NAME)


@as_nobody
@retried_from(0.1)
def test_the_ptrace_sampler_names_generated_code_too(rv, seconds):
    target = rv.spawn(rv.program("jit"), seconds, "map").wait_for("ready")
    recording = attach(rv, target, "--sampler", "ptrace")
    check_phases(recording, target.told, first="first", second=SECOND_NAME)


def link_to(path):
    os.symlink(shutil.move(path, f"{path}.real"), path)


PLANTED = {
    "its own": lambda path: None,
    "another user's": lambda path: os.chown(path, NOBODY - 1, NOBODY - 1),
    "private to root": lambda path: (os.chown(path, 0, 0), path.chmod(0o600)),
    "a link": link_to,
    "left over": lambda path: os.utime(path, (1e9, 1e9)),
    "a fifo": lambda path: (path.unlink(), os.mkfifo(path)),
}


@as_root
@pytest.mark.parametrize("kind", PLANTED)
@retried
def test_only_the_process_own_map_is_believed(rv, seconds, kind, perf_map):
    target = rv.spawn(rv.program("jit"), seconds, "silent", uid=NOBODY).wait_for("ready")
    path = perf_map(target.pid)
    path.write_text(f"{target.told['code']:x} 1000 planted\n")
    os.chown(path, NOBODY, NOBODY)
    PLANTED[kind](path)
    recording = attach(rv, target)
    Path(f"{path}.real").unlink(missing_ok=True)
    names = named(generated_frames(recording, target.told, "first"))
    assert names == ({"planted"} if kind == "its own" else set())
    assert ("not using" in recording.recorder.stderr) == (kind in list(PLANTED)[1:3])


SCRIPT = """
const fs = require("fs"), crypto = require("crypto");
const block = Buffer.alloc(1 << 16);
function innerWork() { return crypto.createHash("sha256").update(block).digest()[0]; }
function outerWork(seconds) {
    const start = process.cpuUsage();
    while (process.cpuUsage(start).user < seconds * 1e6) innerWork();
}
console.log(JSON.stringify({pid: process.pid}) + "\\nready");
fs.readSync(0, Buffer.alloc(1));
outerWork(Number(process.argv[2]));
for (const path of [`/tmp/perf-${process.pid}.map`, `jit-${process.pid}.dump`])
    fs.rmSync(path, {force: true});
"""


@pytest.fixture(scope="module")
def unknown_node(stage):
    """Node, made to say that its pointers are compressed. V8 itself never reads that constant."""
    node = Path(shutil.which("node")).resolve()
    libraries = re.findall(r"=> (\S+/libnode\S+)", tool("ldd", node))
    folder = stage.folder / "unknown-node"
    folder.mkdir()
    copies = [Path(shutil.copy(path, folder)) for path in (node, *libraries)]
    overwrite_constant(copies[-1], "v8dbg_SmiShiftSize", bytes(4))
    return "env", f"LD_LIBRARY_PATH={folder}", copies[0]


@pytest.mark.parametrize(
    ("flag", "how"), [("--perf-basic-prof", "attached"), ("--perf-prof", "launched")]
)
@retried
def test_a_node_that_is_not_known_is_named_by_its_files(
    rv, seconds, flag, how, perf_map, unknown_node
):
    (rv.folder / "work.js").write_text(SCRIPT)
    node = *unknown_node, flag, "--interpreted-frames-native-stack", "work.js", seconds
    if how == "launched":
        target = rv.start_recording("--", *node).wait_for("ready")
        recording = target.send().finish()
    else:
        target = rv.spawn(*node).wait_for("ready")
        recording = attach(rv, target)
    assert not perf_map(target.told["pid"]).exists()

    def position(stack, text):
        return next((i for i, name in enumerate(stack) if text in name), None)

    hashing = [s for s in recording.samples if position(s["stack"], "Hash::HashUpdate")]
    stacks = [s["stack"] for s in hashing if s["complete"] and position(s["stack"], "outerWork")]
    for stack in caught(stacks, "a whole stack from native code through JavaScript and back"):
        order = [position(stack, text) for text in ("node::Start", "outerWork", "HashUpdate")]
        assert order == sorted(order), stack
    modules = {row["module"] for row in recording.report["functions"] if "Work " in row["name"]}
    assert modules == {"[jit]"}
    assert recording.recorder.stderr.count("JavaScript functions have no names") == 1


def test_a_perf_map_as_an_editor_saves_it(rv):
    folder = rv.folder / "à moi" / "tmp"
    folder.mkdir(parents=True)
    text = "\ufeff1000 10 première ligne\n1010 10 second\n"
    (folder / "perf-7.map").write_text(text, newline="\r\n")
    records = (
        perf_pipe.mapping(7, 0x1000, "//anon"),
        *(perf_pipe.sample(7, at) for at in (0x1008, 0x1018)),
    )
    (folder / "prise 1.data").write_bytes(perf_pipe.whole(b"".join(records)))
    folded = rv.run("export", folder / "prise 1.data", "--symfs", "à moi", "--format", "folded")
    leaves = {line.rpartition(" ")[0].split(";")[-1] for line in folded.stdout.splitlines()}
    assert leaves == {"première ligne", "second"}
