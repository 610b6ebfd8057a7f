"""A target's files are the ones that it sees and has mapped, whatever else has their paths."""

import os
import signal

import pytest

from harness import (
    as_each_user,
    as_nobody,
    as_root,
    has_calls,
    retried,
    retried_from,
    tool,
    wait_until,
)
from harness.elf import build_id, nameless, stripped_copy

CHAIN = ("main", "outer", "middle", "inner")
IMPOSTOR = '-DLABEL="impostor"'


def container(rv, script):
    """A command that runs the script in new mount and PID namespaces, where `app` is a tmpfs that
    holds what `image` does. Outside, app/chain is another program."""
    (rv.folder / "app").mkdir()
    rv.copy(rv.program("chain", IMPOSTOR), "app/chain")
    unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
    if rv.uid is not None or os.geteuid() != 0:
        unshare.append("--map-root-user")
    if rv.spawn(*unshare, "mount", "-t", "tmpfs", "none", "app").wait(None).status != 0:
        pytest.skip("this user may not make namespaces")
    return (*unshare, "sh", "-ec", f"mount -t tmpfs none app; cp -r image/. app; {script}")


def in_image(rv, path, name="chain"):
    (rv.folder / "image" / name).parent.mkdir(parents=True, exist_ok=True)
    return rv.copy(path, f"image/{name}")


def attach(rv, target, **options):
    recorder = rv.start_recording("-p", target.wait_for("ready").pid, **options)
    target.send()
    return recorder.finish()


def check_named(recording, calls=CHAIN):
    assert not [sample for sample in recording.samples if "impostor" in sample["stack"]]
    for sample in recording.samples_in(calls[-1]):
        assert has_calls(sample, *calls), sample["stack"]
        assert sample["complete"], sample["stack"]


@as_each_user
@pytest.mark.parametrize("how", ["launched", "attached"])
@retried
def test_the_same_path_holds_another_binary(rv, seconds, how):
    in_image(rv, rv.program("chain"))
    target = container(rv, f"exec app/chain {seconds} wait")
    check_named(rv.record("--", *target) if how == "launched" else attach(rv, rv.spawn(*target)))


@as_each_user
@retried
def test_a_debug_file_that_is_only_inside(rv, seconds):
    program = rv.program("chain")
    identity = build_id(program)
    in_image(rv, stripped_copy(rv, program))
    in_image(rv, program, f"debug/.build-id/{identity[:2]}/{identity[2:]}.debug")
    target = rv.spawn(*container(rv, f"exec app/chain {seconds} wait"))
    check_named(attach(rv, target, env={"REARVIEW_DEBUG_DIRS": rv.folder / "app/debug"}))


@as_each_user
@retried_from(0.15)
def test_a_perf_map_inside_goes_by_the_pid_inside(rv, seconds):
    in_image(rv, rv.program("jit"), "jit")
    script = f"cd app; mount --no-canonicalize --bind . /tmp; exec /tmp/jit {seconds} map"
    target = rv.spawn(*container(rv, script))
    recording = attach(rv, target)
    assert target.told["pid"] == 1
    recording.samples_in("burn")
    assert any(has_calls(sample, "enter", "third", "burn") for sample in recording.samples)


@as_each_user
@retried
def test_a_child_and_its_container_end_before_the_recorder_looks(rv, seconds):
    in_image(rv, rv.program("chain"))
    target = rv.spawn(*container(rv, f"echo ready; read go; app/chain {seconds}; true"))
    recorder = rv.start_recording("-F", "199", "-p", target.wait_for("ready").pid)
    recorder.signal(signal.SIGSTOP)
    wait_until(lambda: "State:\tT" in tool("cat", f"/proc/{recorder.pid}/status"), "it to stop")
    target.send().wait()
    recording = recorder.signal(signal.SIGCONT).finish()
    assert "cannot open" not in recorder.stderr
    check_named(recording)


def library_user(rv, seconds, *flags):
    """Starts a program whose work is all in a library, and gives it and the library's path."""
    library = rv.copy(rv.library("chain", *flags))
    tool("gcc", "-o", rv.folder / "user", library)
    return rv.spawn(rv.folder / "user", seconds, "wait").wait_for("ready"), library


@as_each_user
@pytest.mark.parametrize("when", ["before", "during"])
@retried
def test_a_library_is_replaced(rv, seconds, when):
    target, library = library_user(rv, seconds)
    impostor = rv.copy(rv.library("chain", IMPOSTOR), "new")
    if when == "before":
        os.replace(impostor, library)
    recorder = rv.start_recording("-p", target.pid)
    if when == "during":
        os.replace(impostor, library)
    target.send()
    check_named(recorder.finish())


@as_nobody
@pytest.mark.parametrize("table", ["gnu", "sysv"])
@retried
def test_a_deleted_library_is_unwound_from_memory(rv, seconds, table):
    (script := rv.folder / "exports").write_text("{ local: inner; };")
    flags = f"-Wl,--hash-style={table},--version-script={script}"
    target, library = library_user(rv, seconds, flags)
    hidden = nameless(library, "inner")
    library.unlink()
    recording = attach(rv, target)
    assert "read from memory" in recording.recorder.stderr
    check_named(recording, (*CHAIN[:-1], *hidden))


@as_nobody
@retried
def test_the_memory_of_a_deleted_library_leads_to_its_debug_file(rv, seconds):
    target, library = library_user(rv, seconds, "-Dinner=hidden", "-fvisibility=protected")
    identity = build_id(library)
    debug = rv.folder / ".build-id" / identity[:2] / f"{identity[2:]}.debug"
    debug.parent.mkdir(parents=True)
    tool("objcopy", "--redefine-sym=hidden=inner", library, debug)
    library.unlink()
    check_named(attach(rv, target, env={"REARVIEW_DEBUG_DIRS": rv.folder}))


@as_root
@retried
def test_a_binary_on_an_overlay(rv, seconds):
    in_image(rv, rv.program("chain"), "lower/chain")
    layers = "lowerdir=app/lower,upperdir=app/upper,workdir=app/work"
    script = f"mkdir app/upper app/work; mount -t overlay -o {layers} none app"
    check_named(rv.record("--", *container(rv, f"{script}; app/chain {seconds}; true")))


@as_root
def test_a_shifted_clock_is_refused_and_not_recorded_empty(rv):
    rv.require_perf()
    under = "unshare", "--time", "--monotonic", "1000", "--fork"
    refused = rv.spawn(rv.rearview, "record", "--", "true", under=under).wait(1)
    assert "a time namespace shifts the clock" in refused.stderr
    for remedy in ("--clock", "boot"), ("--sampler", "ptrace"):
        assert rv.record(*remedy, "--", "sleep", 0.05, under=under).report["threads"]
