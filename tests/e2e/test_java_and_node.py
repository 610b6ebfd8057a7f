"""Java's and JavaScript's own functions in stacks, against workloads whose stacks are known."""

import contextlib
import re
import runpy
import shutil
from collections import Counter
from pathlib import Path

import pytest

from harness import MS, as_nobody, as_root, caught, has_calls, retried, retried_from, tool
from harness.languages import assert_unless_late, catch_up, objects_waited_on, with_lines
from harness.stage import TESTS
from harness.stopping import stopped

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


def contained(rv, runtime, *arguments):
    """The command in new namespaces, where the runtime has a path that it has nowhere else."""
    container = "unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"
    if rv.spawn(*container, "true").wait(None).status != 0:
        pytest.skip("this user may not make namespaces")
    (rv.folder / "app").mkdir()
    runtime = runtime.resolve()
    script = 'mount --rbind "$0" app; exec "$@"'
    return (
        *container,
        "sh",
        "-ec",
        script,
        runtime.parents[1],
        f"app/bin/{runtime.name}",
        *arguments,
    )


def check_known(rv, recording, language, at_least=120):
    """Returns the samples of the thread that does the work, from its first round to its last."""
    prefix = PREFIXES[language]
    inside = with_lines(rv, recording).samples_in(f"{prefix}n", at_least)
    first, last = inside[0], inside[-1]
    samples = [
        sample
        for sample in recording.samples
        if sample["tid"] == first["tid"] and first["time"] <= sample["time"] <= last["time"]
    ]
    counts = Counter(map(verdict, samples))
    odd = [sample["stack"][-8:] for sample in samples if verdict(sample) != "whole"]
    assert counts["wrong"] <= 1, (counts, odd[:5])
    assert_unless_late(recording, counts["whole"] >= 0.94 * len(samples), (counts, odd[:5]))
    waits = [
        wait for wait in recording.blocks_in(f"{prefix}n51") if "[unknown]" not in wait["stack"]
    ]
    for wait in caught(waits, "a wait that was read in time"):
        assert wait["complete"] and has_calls(wait, *(prefix + name for name in ("n", "n5", "n51")))
    return samples


@pytest.mark.parametrize(
    ("rv", "language", "version"),
    [
        ("nobody", "java", ""),
        (None, "java", "25"),
        ("nobody", "node", ""),
        (None, "node", "24"),
        (None, "node", "26"),
    ],
    indirect=["rv"],
)
@retried_from(0.3)
def test_stacks_are_whole_and_right(rv, seconds, command, language, version):
    """The system's runtimes are attached to in a container, and the others launched."""
    workload = command(language, "known", int(seconds * ROUNDS_PER_SECOND), version=version)
    if version:
        recording = rv.record("--", *workload)
    else:
        target = rv.spawn(*contained(rv, *workload)).wait_for("ready")
        inside = Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text().strip()
        recorder = rv.start_recording("-p", inside)
        target.send()
        recording = recorder.finish()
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
def test_in_a_container_with_perf_denied(rv, seconds, command, language):
    workload = contained(rv, *command(language, "known", int(seconds * ROUNDS_PER_SECOND)))
    recording = rv.record("--", *workload, under=rv.denying("perf_event_open"))
    check_known(rv, recording, language, at_least=30)


@pytest.mark.parametrize(
    ("language", "version"), [("java", ""), ("node", ""), ("node", "24"), ("node", "26")]
)
@retried_from(0.1)
def test_code_that_is_freed_does_not_lend_its_name(rv, seconds, command, language, version):
    """The recorder is stopped for the first and the last of three runs of turns. Each release of V8
    counts its collections in another place."""
    flag = {"java": "-XX:+UseSerialGC", "node": "--expose-gc"}[language]
    workload = command(language, "unloaded", int(seconds * 20) * 2, version=version, flags=[flag])
    recorder = rv.start_recording(*rv.named, "--", *workload).wait_for("ready")
    for part in range(3):
        with contextlib.nullcontext() if part == 1 else stopped(recorder):
            recorder.send().wait_for(f"done {part}")
        catch_up(rv)
    samples = (
        recorder.end_input().finish().samples_in({"java": "Unloaded.n", "node": "n"}[language], 30)
    )
    assert not [sample["stack"][-6:] for sample in samples if verdict(sample) == "wrong"]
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


def slow_calls(rv, name, count, workload):
    """The trigger of each of the workload's calls. The recorder is not behind when one begins."""
    options = "--on-slow", f"{name}=5ms", "--after", "1m", *rv.named
    recorder = rv.start_recording(*options, "--", *workload).wait_for("ready")
    for number in range(count):
        catch_up(rv)
        recorder.send().wait_for(f'"{number}"')
    catch_up(rv)
    recording = recorder.send().finish()
    rv.assume(all(end - start > 10 * MS for start, end in recorder.told.values()), "long pauses")
    for start, end in recorder.told.values():
        during = [
            call
            for call in recording.report["triggers"]
            if start < call["end_ns"] and call["start_ns"] < end
        ]
        call = max(
            caught(during, "the slow call"), key=lambda call: call["end_ns"] - call["start_ns"]
        )
        assert start - 2 * MS < call["start_ns"] and call["end_ns"] < end + 5 * MS
        yield call


@as_nobody
@retried
def test_a_pause_of_the_jvm_is_the_cause(rv, seconds, command):
    calls = slow_calls(rv, "Paused.handle", 2, command("java", "paused"))
    for call, reason in zip(
        calls, ("a garbage collection", "a safepoint (ThreadDump)"), strict=True
    ):
        stops = [
            cause
            for cause in call["causes"]
            if cause["kind"] == "stopped" and cause["dur_ns"] > 5 * MS
        ]
        cause = caught(stops, f"a pause among {call['causes']}")[0]
        # The operation is known only from a sample of it.
        caught([] if cause["object"] == "a safepoint" else [cause], "the operation")
        assert (
            cause["doing"] == f"stopped for {reason}, in Paused.handle"
            and cause["object"] == reason
        )


@retried
def test_a_collection_in_node_is_the_cause(rv, seconds, command):
    """On a busy machine the thread may mostly wait for its helpers."""
    (call,) = slow_calls(rv, "handle", 1, command("node", "paused"))
    own = [c for c in call["causes"] if c["kind"] in ("running", "stopped") and c.get("stack")]
    cause = caught([cause for cause in own if cause["dur_ns"] > 5 * MS], "the collection")[0]
    assert re.fullmatch("(running|stopped for) a garbage collection, in handle", cause["doing"])


@as_nobody
@retried_from(0.1)
def test_a_wait_for_a_lock_is_named_in_java_s_terms(rv, seconds, command):
    workload = command("java", "locked", round(seconds * 1000))
    recording = rv.record("--on-slow", "Locked.handle=50ms", "--after", "1m", "--", *workload)
    objects = objects_waited_on(recording, "Locked.handle")
    assert "a condition variable" not in recording.text
    for lock in "a synchronized block", "a ReentrantLock":
        caught([found for found in objects if found == lock], lock)
