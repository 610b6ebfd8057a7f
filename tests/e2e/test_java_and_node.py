"""Java's and JavaScript's own functions in stacks, against workloads whose stacks are known."""

import json
import runpy
import shutil
from collections import Counter
from pathlib import Path

import pytest

from harness import MS, as_nobody, as_root, caught, has_calls, retried_from, tool
from harness.stage import TESTS

PROGRAMS = TESTS / "programs/languages"
verdict = runpy.run_path(PROGRAMS / "judge.py")["verdict"]
ROUNDS_PER_SECOND = 50_000
PREFIXES = {"java": "Known.", "node": ""}


def program(language, version):
    """The system's, or conda-forge's, which only the user who runs the tests can reach."""
    if not shutil.which("micromamba" if version else language):
        pytest.skip(f"needs {'micromamba' if version else language}")
    if not version:
        return Path(shutil.which(language))
    package = {"java": "openjdk", "node": "nodejs"}[language]
    return Path(tool(TESTS / "tools/conda-env", package, version).strip()) / "bin" / language


@pytest.fixture(scope="session")
def classes(stage):
    folder = stage.folder / "classes"
    javac = program("java", "").resolve().with_name("javac")
    tool(javac, "-J-XX:TieredStopAtLevel=1", "-d", folder, *PROGRAMS.glob("*.java"))
    return folder


@pytest.fixture
def command(rv, request):
    """Gives the command that runs a workload."""

    def make(language, name, *arguments, version="", flags=()):
        if language == "node":
            return program(language, version), *flags, rv.copy(PROGRAMS / f"{name}.js"), *arguments
        path = "-XX:-UsePerfData", "-cp", request.getfixturevalue("classes")
        return program(language, version), *flags, *path, name.title(), *arguments

    return make


def with_lines(rv, kind):
    text = rv.run("export", "out.rv", "--lines", "--format", "jsonl").stdout
    return [event for event in map(json.loads, text.splitlines()) if event["type"] == kind]


def check_known(rv, recording, language, at_least=120):
    """Returns the samples of the thread that does the work, from its first round to its last."""
    prefix = PREFIXES[language]
    inside = recording.samples_in(f"{prefix}n", at_least)
    first, last = inside[0], inside[-1]
    samples = [
        sample
        for sample in with_lines(rv, "sample")
        if sample["tid"] == first["tid"] and first["time"] <= sample["time"] <= last["time"]
    ]
    counts = Counter(map(verdict, samples))
    odd = [sample["stack"][-8:] for sample in samples if verdict(sample) != "whole"]
    assert counts["wrong"] <= 1 and counts["whole"] >= 0.94 * len(samples), (counts, odd[:5])
    for wait in recording.blocks_in(f"{prefix}n51"):
        assert wait["complete"] and has_calls(wait, *(prefix + name for name in ("n", "n5", "n51")))
    return samples


@pytest.mark.parametrize(
    ("language", "version"),
    [("java", ""), ("java", "25"), ("node", ""), ("node", "24"), ("node", "26")],
)
@retried_from(0.3)
def test_stacks_are_whole_and_right(rv, seconds, command, language, version):
    rounds = int(seconds * ROUNDS_PER_SECOND)
    recording = rv.record("--", *command(language, "known", rounds, version=version))
    frames = [
        frame
        for sample in check_known(rv, recording, language)
        for frame in zip(sample["stack"], sample.get("lines", ()), strict=False)
    ]
    inner = PREFIXES[language] + "n11"
    caught([name for name, place in frames if name == inner and place.get("inlined")], "inlining")
    tree = recording.text.partition("Call tree")[2].partition("Where threads")[0]
    assert not [name for name in ("JavaCalls::", "call stub", "Builtins_JSEntry") if name in tree]


@as_nobody
@pytest.mark.parametrize("language", PREFIXES)
@retried_from(0.3)
def test_a_user_attaches(rv, seconds, command, language):
    target = rv.spawn(*command(language, "known", int(seconds * ROUNDS_PER_SECOND)))
    recorder = rv.start_recording("-p", target.wait_for("ready").pid)
    target.send()
    check_known(rv, recorder.finish(), language)


@as_nobody
@pytest.mark.parametrize("language", PREFIXES)
@retried_from(0.3)
def test_in_a_container_with_perf_denied(rv, seconds, command, language):
    container = "unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"
    if rv.spawn(*container, "true").wait(None).status != 0:
        pytest.skip("this user may not make namespaces")
    workload = command(language, "known", int(seconds * ROUNDS_PER_SECOND))
    recording = rv.record("--", *container, *workload, under=rv.denying("perf_event_open"))
    check_known(rv, recording, language, at_least=50)


@pytest.mark.parametrize(
    ("language", "flag"), [("java", "-XX:+UseSerialGC"), ("node", "--expose-gc")]
)
@retried_from(0.3)
def test_code_that_is_freed_does_not_lend_its_name(rv, seconds, command, language, flag):
    """Names that were simply kept would be wrong in a tenth to a quarter of these samples."""
    workload = command(language, "unloaded", int(seconds * 80), flags=[flag])
    recorder = rv.start_recording(*rv.named, "--", *workload).wait_for("ready")
    # A first reading must not be later than the code's life, so let the recorder catch up.
    rv.control("dump", "-o", "start.rv")
    recorder.send()
    recording = recorder.finish()
    samples = recording.samples_in({"java": "Unloaded.n", "node": "n"}[language], at_least=80)
    assert [verdict(sample) for sample in samples].count("wrong") <= 0.03 * len(samples)
    for leaf in "n11", "n21":
        caught([s for s in samples if any(name.endswith(leaf) for name in s["stack"])], leaf)


@as_root
@retried_from(0.1)
def test_a_jvm_that_may_not_be_read_gives_one_line_and_no_false_whole(rv, seconds, command):
    """Perf's capability does not give the right to read another user's memory."""
    target = rv.spawn(*command("java", "known", int(seconds * ROUNDS_PER_SECOND))).wait_for("ready")
    user = "setpriv", "--reuid=65534", "--inh-caps=+perfmon", "--ambient-caps=+perfmon"
    rv.folder.chmod(0o777)
    recorder = rv.start_recording("-p", target.pid, under=user)
    target.send()
    recording = recorder.finish()
    assert recorder.stderr.count("Java functions have no names") == 1
    generated = [s for s in recording.samples if any("[anonymous]" in name for name in s["stack"])]
    assert not [sample for sample in caught(generated, "Java's frames", 20) if sample["complete"]]


def slow_call(rv, name, *workload):
    recording = rv.record("--on-slow", f"{name}=5ms", "--", *workload)
    slow_ns = recording.recorder.told["slow_ns"]
    rv.assume(slow_ns > 10 * MS, "a pause of some length")
    trigger = caught(recording.report["triggers"], "the slow call")[0]
    # Samples that were lost while the runtime started do not matter.
    if any(loss["time"] >= trigger["start_ns"] for loss in recording.of_type("loss")):
        recording.require_no_loss()
    assert trigger["end_ns"] - trigger["start_ns"] <= slow_ns + 5 * MS
    return trigger


@as_nobody
@pytest.mark.parametrize(
    ("how", "reason"), [("other", "a garbage collection"), ("dump", "a safepoint (ThreadDump)")]
)
@retried_from(0.3)
def test_a_pause_of_the_jvm_is_the_cause(rv, seconds, command, how, reason):
    trigger = slow_call(rv, "Paused.handle", *command("java", "paused", how))
    stops = [cause for cause in trigger["causes"] if cause["kind"] == "stopped"]
    cause = caught(stops, f"a pause among {trigger['causes']}")[0]
    assert cause["object"] == reason and cause["doing"] == f"stopped for {reason}, in Paused.handle"


@retried_from(0.3)
def test_a_collection_in_node_is_the_cause(rv, seconds, command):
    trigger = slow_call(rv, "handle", *command("node", "paused"))
    running = [cause for cause in trigger["causes"] if cause["kind"] == "running"]
    assert caught(running, "running")[0]["doing"] == "running a garbage collection, in handle"
