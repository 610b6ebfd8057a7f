"""CPython's own functions in stacks, against workloads' known stacks and Python's tracebacks."""

import os
import re
import runpy
import shutil
import struct
from collections import Counter
from pathlib import Path

import pytest

from harness import MS, as_nobody, as_root, caught, retried_from, tool
from harness.languages import catch_up, objects_waited_on, overwrite_constant, with_lines
from harness.stage import TESTS
from harness.stopping import stopped

PROGRAMS = TESTS / "programs"
KNOWN = runpy.run_path(PROGRAMS / "known_stacks.py")
UNKNOWN = "[unknown]"
DEBIAN = Path("/usr/bin/python3")


def link_or_copy(source, destination):
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy(source, destination)


@pytest.fixture(scope="session")
def python(stage):
    """Gives Debian's Python, or a version of conda-forge's where every user can run it."""

    def find(version):
        if version == "debian":
            return DEBIAN
        prefix = stage.folder / f"python-{version}"
        if not shutil.which("micromamba"):
            pytest.skip("installing other versions of Python needs micromamba")
        if not prefix.exists():
            installed = Path(tool(TESTS / "tools/conda-env", "python", version).strip())
            for part in "bin", "lib":
                shutil.copytree(
                    installed / part,
                    prefix / part,
                    symlinks=True,
                    ignore=shutil.ignore_patterns("test", "site-packages", "tcl*", "tk*"),
                    copy_function=link_or_copy,
                )
        return prefix / "bin/python3"

    return find


def judged(rv, recording, told, at_least=100):
    """The samples of known_stacks.py's turns, and the share of them that has each verdict."""
    samples = [
        s
        for s in with_lines(rv, recording).samples
        if told["began_ns"] < s["time"] < told["ended_ns"]
    ]
    verdicts = Counter(map(KNOWN["judge_sample"], caught(samples, "samples", at_least)))
    return samples, Counter({verdict: count / len(samples) for verdict, count in verdicts.items()})


def require_ebpf(recording):
    if "waits have fewer wakers" in recording.recorder.stderr:
        pytest.skip("no eBPF here")


def record_known_stacks(rv, seconds, *command, options=()):
    script = rv.copy(PROGRAMS / "known_stacks.py")
    return rv.record(*options, "--", *command, script, seconds)


@as_root
@pytest.mark.parametrize("version", ["3.9", "3.14"])
@retried_from(0.15)
def test_the_kernel_reads_whole_stacks_of_busy_code(rv, seconds, python, version):
    recording = record_known_stacks(rv, seconds, python(version))
    require_ebpf(recording)
    _, shares = judged(rv, recording, recording.recorder.told)
    assert shares["whole"] >= 0.98 and not shares["wrong"], shares
    assert recording.function("shared")["module"].endswith("known_stacks.py")
    tree = recording.text.partition("Call tree")[2]
    assert re.search(r"\brun\b", tree) and "_PyEval_EvalFrameDefault >" not in tree, tree


@as_nobody
@pytest.mark.parametrize(
    ("version", "flags", "least_whole"),
    [("debian", (), 0), ("3.9", (), 0.5), ("3.14", ("-X", "perf"), 0.9)],
)
@retried_from(0.5)
def test_a_late_read_gives_what_it_can_show(rv, seconds, python, version, flags, least_whole):
    recording = record_known_stacks(rv, seconds, python(version), *flags)
    Path(f"/tmp/perf-{recording.samples[0]['pid']}.map").unlink(missing_ok=True)
    samples, shares = judged(rv, recording, recording.recorder.told, at_least=400)
    assert not shares["wrong"] and shares["whole"] >= least_whole, shares
    leaves = Counter(s["stack"][KNOWN["python_frames"](s)[-1]] for s in samples if s["complete"])
    assert leaves[UNKNOWN] < len(samples) / 2 and leaves["run_a_leaf"] and leaves["run_b_leaf"]
    assert not [name for s in samples for name in s["stack"] if name.startswith("py::")]


@as_nobody
@retried_from(0.2)
def test_without_perf_or_a_stop_running_threads_have_python_frames(rv, seconds):
    recording = record_known_stacks(rv, seconds, DEBIAN, options=("--sampler", "proc"))
    _, shares = judged(rv, recording, recording.recorder.told)
    assert shares["wrong"] <= 0.02 and shares["whole"] >= 0.1, shares


@as_root
@retried_from(0.15)
def test_the_kernel_reads_a_process_that_was_running_already(rv, seconds):
    rv.copy(PROGRAMS / "known_stacks.py")
    code = f"import known_stacks; print('ready'); input(); known_stacks.run({seconds}, 5); input()"
    target = rv.spawn(DEBIAN, "-uB", "-c", code).wait_for("ready")
    recorder = rv.start_recording("-p", target.pid)
    target.send().wait_for("turns")
    require_ebpf(recording := recorder.stop())
    _, shares = judged(rv, recording, target.told)
    assert shares["whole"] >= 0.98 and not shares["wrong"], shares


@as_nobody
@pytest.mark.parametrize("version", ["debian", "3.14"])
@retried_from(0.5)
def test_the_timer_reads_whole_stacks_of_busy_code(rv, seconds, python, version):
    recording = record_known_stacks(rv, seconds, python(version), options=("--sampler", "timer"))
    samples, shares = judged(rv, recording, recording.recorder.told, at_least=60)
    assert not shares["wrong"], shares
    # The first ones may come before the recorder has told the library of the interpreter.
    late = Counter(map(KNOWN["judge_sample"], samples[-50:]))
    assert late["whole"] >= 48, late


@as_nobody
@pytest.mark.parametrize(("longest_ms", "least_named"), [(3, 0), (100, 0.4)])
@retried_from(0.5)
def test_a_late_read_does_not_take_one_caller_for_its_twin(rv, seconds, longest_ms, least_named):
    recording = rv.record("--", DEBIAN, rv.copy(PROGRAMS / "twins.py"), seconds, longest_ms)
    turns, samples = recording.recorder.told["turns"], recording.samples_in("helper", 200)
    callers = [
        (name, twin)
        for sample in samples
        for began_ns, ended_ns, twin in turns
        if began_ns < sample["time"] < ended_ns
        for name in {"first", "second"} & {*sample["stack"]}
    ]
    assert not [pair for pair in callers if pair[0] != pair[1]]
    caught(callers, "callers that were proved", at_least=least_named * len(samples))


# `large` does not fit in what is left of a chunk of the data stack, so it has one address in both.
NEW_CHUNK = """
import sys, time
variables = "=".join(f"v{i}" for i in range(1500))
exec(f"def large(end):\\n if not end: {variables} = 0\\n while time.monotonic_ns() < end: pass")
def via(end): large(end)
def main():
    while time.process_time() < float(sys.argv[1]):
        large(time.monotonic_ns() + 2e6)
        began = time.monotonic_ns()
        via(began + 1e6)
        print(began, time.monotonic_ns())
def down(depth): down(depth - 1) if depth else main()
down(80)
"""


@as_nobody
@retried_from(0.4)
def test_a_frame_that_begins_a_chunk_does_not_tell_its_caller(rv, seconds):
    recording = rv.record("--", DEBIAN, "-c", NEW_CHUNK, seconds)
    turns = [range(*map(int, line.split())) for line in recording.recorder.stdout.splitlines()]
    stacks = [
        sample["stack"]
        for sample in recording.samples_in("large")
        if "main" in sample["stack"] and any(sample["time"] in turn for turn in turns)
    ]
    for stack in caught(stacks, "samples through via, with main proved", 30):
        assert stack[stack.index("large") - 1] in ("via", UNKNOWN)


EXECS = """
import os, sys, time
def spin():
    end = time.thread_time() + float(sys.argv[1])
    while time.thread_time() < end: sum(range(500))
def before(): spin()
def after(): spin()
if sys.argv[2:]: after()
else: before(); os.execv(sys.executable, [*sys.orig_argv, "again"])
"""


@as_nobody
@pytest.mark.parametrize("sampler", ["timer", "proc"])
@retried_from(0.15)
def test_without_perf_an_interpreter_that_replaces_another_is_read(rv, seconds, sampler):
    recording = rv.record("--sampler", sampler, "--", DEBIAN, "-c", EXECS, seconds)
    assert recording.samples_in("before")[-1]["time"] < recording.samples_in("after", 10)[0]["time"]


GENERATORS = """
import sys, time
def count():
    for i in range(10**9): yield i
def relay(): yield from count()
def work():
    for i in relay():
        if not i & 0xfff and time.thread_time() > float(sys.argv[1]): return
work()
"""


@as_nobody
@retried_from(1)
def test_generators_do_not_hide_the_call_that_drives_them(rv, seconds):
    samples = rv.record("--", DEBIAN, "-c", GENERATORS, seconds).samples_in("relay", 50)
    driven = [sample for sample in samples if "<module>" in sample["stack"]]
    caught(driven, "samples that were read in time", at_least=0.6 * len(samples))


TURNS = """
import select, time
def helper(word, waits):
    print(word, time.monotonic_ns(), flush=True)
    end = time.thread_time() + 0.04
    while time.thread_time() < end or waits and not select.select([0], [], [], 0)[0]:
        sum(range(500))
    if waits: open(0, "rb", 0, closefd=False).read(1)
def first(*arguments): helper(*arguments)
def second(*arguments): helper(*arguments)
for twin, word in (first, "warm"), (first, "before"), (second, "during"), (first, "after"):
    twin(word, word in ("before", "after"))
"""


@as_nobody
@retried_from(0.3)
def test_a_caller_is_not_carried_across_a_stop_of_the_recorder(rv, seconds):
    recorder = rv.start_recording(*rv.named, "--", DEBIAN, "-c", TURNS).wait_for("before")
    with stopped(recorder):
        recorder.send().wait_for("after")
    catch_up(rv)
    recording = recorder.send().finish()
    warm, _, during, after = (int(line.split()[1]) for line in recorder.stdout.splitlines())
    rv.assume(during - warm < 1000 * MS, "a first caller that is young")
    samples = [s for s in recording.samples_in("helper") if during < s["time"] < after - 2 * MS]
    assert not [s for s in caught(samples, "samples of the second")[:-1] if "first" in s["stack"]]


@as_root
@retried_from(0.12)
def test_code_that_is_freed_does_not_lend_its_name(rv, seconds):
    recording = rv.record("--", DEBIAN, rv.copy(PROGRAMS / "generated.py"), seconds)
    spans = recording.recorder.told["spans"]
    named = [
        (sample["time"], spans[int(name.removeprefix("made_"))])
        for sample in recording.samples
        for name in sample["stack"]
        if name.startswith("made_")
    ]
    for time_ns, (began_ns, ended_ns) in caught(named, "samples in made functions", 10):
        assert began_ns <= time_ns <= ended_ns


def check_waits(recording, told):
    waits = recording.of_type("blocked")
    for function, expected in told["stacks"].items():
        wait = caught([w for w in waits if function in w.get("stack", [])], function)[-1]
        frames = zip(wait["stack"], wait["lines"], strict=True)
        found = [[name, line.get("file"), line.get("line")] for name, line in frames]
        assert [frame for frame in found if frame[1] and frame[1].endswith(".py")] == expected
        assert wait["complete"] and UNKNOWN not in wait["stack"]


def attach_to_waiting(rv, *command, **how):
    target = rv.spawn(*command, rv.copy(PROGRAMS / "waiting.py")).wait_for("stacks")
    recorder = rv.start_recording("-p", target.pid, **how)
    check_waits(with_lines(rv, recorder.stop()), target.told)


@as_nobody
@pytest.mark.parametrize("version", ["debian", "3.9", "3.14"])
def test_blocked_threads_are_as_python_says(rv, python, version):
    attach_to_waiting(rv, python(version), under=rv.denying("perf_event_open"))


@as_root
def test_a_stripped_libpython_in_a_pid_namespace(rv, python):
    prefix = python("3.9").parents[1]
    library = rv.copy(prefix / "lib/libpython3.9.so.1.0")
    tool("strip", library)
    contained = ("unshare", "--pid", "--fork", "--mount-proc", "env", f"PYTHONHOME={prefix}")
    attach_to_waiting(rv, *contained, rv.program("embeds_python"), library)


@pytest.mark.parametrize(
    ("rv", "way", "function"),
    [("root", "python", "compute"), ("nobody", "native", "hog")],
    indirect=["rv"],
)
@retried_from(0.12)
def test_a_wait_for_the_gil_names_its_holder(rv, seconds, way, function):
    rv.copy(rv.library("spin_in_c"))
    command = (DEBIAN, rv.copy(PROGRAMS / "gil.py"), way, seconds)
    recording = rv.record("--on-slow", "respond=50ms", "--", *command)
    trigger = caught(recording.report["triggers"], "the trigger")[0]
    on_gil = [
        c for c in trigger["causes"] if c["chain"] and c["chain"][0].get("object") == "the GIL"
    ]
    holder = recording.recorder.told["holder"]
    running = caught([c for c in on_gil if c["kind"] == "running"], "the holder's running")[0]
    assert running["tid"] == holder and running["chain"][0]["tid"] == trigger["tid"]
    assert "respond" in running["chain"][0]["stack"] and function in running["stack"]
    assert way == "python" or "spin_in_c" in running["stack"]
    caught([running] if running["dur_ns"] > 50 * MS else [], "most of the holder's running")
    assert re.search(rf"on the GIL for \S+ \({holder}\)", trigger["summary"])
    assert "held the lock" not in recording.text


LOCKED = """
import sys, threading
lock = threading.Lock()
def handle():
    lock.acquire()
lock.acquire()
threading.Timer(float(sys.argv[1]), lock.release).start()
handle()
"""


@as_nobody
@retried_from(0.1)
def test_a_wait_for_a_lock_is_named_in_python_s_terms(rv, seconds):
    recording = rv.record("--on-slow", "handle=50ms", "--", DEBIAN, "-c", LOCKED, seconds)
    objects = [found for found in objects_waited_on(recording, "handle") if found]
    assert caught(objects, "the wait's object")[0] == "a Python lock"


GREENLETS = """
import sys, time, greenlet
def burn():
    end = time.thread_time() + float(sys.argv[1])
    while time.thread_time() < end:
        sum(range(100))
def task(): burn()
def spawn(): greenlet.greenlet(task).switch()
list(map(lambda _: spawn(), [1]))
"""


@as_nobody
@pytest.mark.parametrize(("sampler", "outermost"), [("perf", "burn"), ("timer", "task")])
@retried_from(0.1)
def test_a_greenlet_is_a_root(rv, seconds, sampler, outermost):
    recording = rv.record("--sampler", sampler, "--", DEBIAN, "-c", GREENLETS, seconds)
    recording.samples_in(outermost)
    for sample in recording.samples_in("burn"):
        assert sample["complete"] and not {"<module>", "<lambda>", "spawn"} & {*sample["stack"]}


LATE_GREENLETS = """
import sys, time
def spin(parts):
    end = time.thread_time() + float(sys.argv[1]) / parts
    while time.thread_time() < end: sum(range(100))
def task(main):
    for _ in range(200): spin(200); main.switch()
def spawn():
    for _ in range(200): spin(200)
    import greenlet
    other = greenlet.greenlet(task)
    for _ in range(200):
        began = time.monotonic_ns()
        other.switch(greenlet.getcurrent())
        print(began, time.monotonic_ns())
        spin(200)
spawn()
"""


@as_nobody
@retried_from(0.15)
def test_a_watch_does_not_outlive_the_import_of_greenlet(rv, seconds):
    recording = rv.record("--", DEBIAN, "-c", LATE_GREENLETS, seconds)
    turns = [range(*map(int, line.split())) for line in recording.recorder.stdout.splitlines()]
    samples = [s for s in recording.samples_in("spin") if any(s["time"] in t for t in turns)]
    assert not [s for s in caught(samples, "samples in the greenlet", 50) if "spawn" in s["stack"]]


SUBINTERPRETER = """
import sys, _xxsubinterpreters as interpreters
def outer(): interpreters.run_string(interpreters.create(), f'''
import time
def inner():
    end = time.thread_time() + {sys.argv[1]}
    print(time.monotonic_ns(), flush=True)
    while time.thread_time() < end: sum(range(100))
    print(time.monotonic_ns(), flush=True)
inner()
''')
outer()
"""


@pytest.mark.parametrize(
    ("rv", "sampler"), [("root", "perf"), ("nobody", "timer")], indirect=["rv"]
)
@retried_from(0.15)
def test_a_subinterpreter_s_time_is_not_given_to_its_caller(rv, seconds, sampler):
    recording = rv.record("--sampler", sampler, "--", DEBIAN, "-c", SUBINTERPRETER, seconds)
    began_ns, ended_ns = map(int, recording.recorder.stdout.split())
    samples = [s for s in recording.samples if began_ns < s["time"] < ended_ns]
    for sample in caught(samples, "samples in the subinterpreter", 20):
        assert "outer" not in sample["stack"] or {"inner", UNKNOWN} & {*sample["stack"]}


def test_an_unknown_version_gives_native_frames_and_one_line(rv):
    future = rv.copy(DEBIAN.resolve(), "python3")
    overwrite_constant(future, "Py_Version", struct.pack("<I", 0x036300F0))
    recording = rv.record("--", future, "-c", "sum(i for i in range(1000000))")
    assert recording.recorder.stderr.count("only native frames for Python 3.99;") == 1
    names = {name for sample in recording.samples for name in sample["stack"]}
    assert "_PyEval_EvalFrameDefault" in names and not names & {"<module>", UNKNOWN}
