"""A recorded process that dies of a signal is saved, whoever its parent is."""

import fcntl
import platform
import signal
import time
from pathlib import Path

import pytest

from harness import as_each_user, as_root, retried, wait_until
from harness.stopping import stopped

# Before Linux 6.15 it depends on the user, on the container and on how quick the parent is.
KERNEL = tuple(int(part) for part in platform.release().split(".")[:2])
needs_pidfd_status = pytest.mark.skipif(KERNEL < (6, 15), reason="pidfds keep no exit status")


def let_the_recorder_look(rv):
    for _ in range(2):
        rv.control("status")


def end_a_worker(rv, parent, way):
    """Returns its pid."""
    before = parent.stdout.count("ready")
    parent.send(way.encode())
    wait_until(lambda: parent.stdout.count("ready") > before, "the worker")
    let_the_recorder_look(rv)
    time.sleep(0.1 if way == "k" else 0)  # A child that is killed sooner is no crash.
    return parent.send().wait_for(f'"{way}"').told[way]


def crashes(recording):
    return [trigger for trigger in recording.of_type("trigger") if trigger["kind"] == "crash"]


@as_each_user
@needs_pidfd_status
def test_a_workers_crash_is_saved_and_leaves_the_awaited_snapshot(rv):
    parent = rv.spawn(rv.program("mortal")).wait_for("ready")
    recorder = rv.start_recording("-p", parent.pid, "--on-slow", "watched=30ms", *rv.named)
    pids = {way: end_a_worker(rv, parent, way) for way in "ext"}
    recorder.wait_for(f"mortal ({pids['t']}) died of SIGSEGV; wrote out-crash-1.rv")
    (crash,) = crashes(rv.open("out-crash-1.rv"))
    assert (crash["pid"], crash["name"]) == (pids["t"], "SIGSEGV")
    assert crash["args"] == {"signal": signal.SIGSEGV, "out_of_memory": 0}
    if "stack" in crash:  # Only eBPF gives it.
        assert crash["stack"][-1] == "fault" and crash["tid"] != crash["pid"]
    pids |= {way: end_a_worker(rv, parent, way) for way in "ak"}
    parent.send(b"w")
    recording = recorder.finish()
    assert [(crash["pid"], crash["args"]["signal"]) for crash in crashes(recording)] == [
        (pids["t"], signal.SIGSEGV),
        (pids["a"], signal.SIGABRT),
        (pids["k"], signal.SIGKILL),
    ]
    assert recording.of_type("trigger")[-1]["name"] == "watched"
    assert not any(crash["args"]["out_of_memory"] for crash in crashes(recording))


@as_each_user
@pytest.mark.parametrize("is_launched", [True, False], ids=["launched", "attached"])
def test_the_crash_of_the_target_itself_is_in_its_own_file(rv, is_launched):
    if is_launched:
        target = recorder = rv.start_recording("--", rv.program("mortal")).wait_for("ready")
    else:
        target = rv.spawn(rv.program("mortal")).wait_for("ready")
        recorder = rv.start_recording("-p", target.pid)
    target.send(b"S")
    (crash,) = crashes(recorder.finish(128 + signal.SIGSEGV if is_launched else 0))
    assert crash["args"]["signal"] == signal.SIGSEGV and "died of SIGSEGV" in recorder.stderr


@needs_pidfd_status
@retried
def test_a_child_that_is_killed_at_once_is_no_crash(rv, seconds):
    parent = rv.spawn(rv.program("mortal")).wait_for("ready")
    recorder = rv.start_recording("-p", parent.pid, *rv.named)
    began = time.monotonic()
    parent.send(b"k")
    time.sleep(0.02)
    parent.send().wait_for('"k"')
    rv.assume(time.monotonic() - began < 0.1, "the child is short-lived")
    let_the_recorder_look(rv)
    assert not crashes(recorder.stop())


def test_a_crash_is_seen_where_perf_is_denied(rv):
    recorder = rv.start_recording("--", rv.program("mortal"), under=rv.denying("perf_event_open"))
    (crash,) = crashes(recorder.wait_for("ready").send(b"A").finish(128 + signal.SIGABRT))
    assert crash["name"] == "SIGABRT" and "mortal (" in recorder.stderr


@needs_pidfd_status
def test_a_child_that_is_killed_as_its_parent_ends_is_no_crash(rv):
    recorder = rv.start_recording(*rv.named, "--", "sh", "-c", f"{rv.program('mortal')}; read cue")
    recorder.wait_for("ready").send(b"p").wait_for("bound")
    time.sleep(0.15)  # A child that is killed sooner is no crash either.
    recorder.send(b"X")
    rv.await_status(lambda _: not Path(f"/proc/{recorder.told['bound']}/exe").exists())
    let_the_recorder_look(rv)
    assert not crashes(recorder.send().finish())


def own_cgroup_files():
    """This process's count of out-of-memory kills, and the list of those that it counts for."""
    cgroups = dict(row.split(":", 2)[1:] for row in Path("/proc/self/cgroup").read_text().split())
    name = "memory.oom_control" if "memory" in cgroups else "memory.events.local"
    top = "/sys/fs/cgroup/memory" if "memory" in cgroups else "/sys/fs/cgroup"
    own = Path(top + cgroups.get("memory", cgroups.get("", "")))
    if not (own / name).exists():
        pytest.skip("this process has no memory cgroup of its own")
    return own / name, own / "cgroup.procs"


@as_root
def test_an_out_of_memory_kill_is_named_only_if_it_can_be_nobody_else_s(rv):
    """The kernel's part is played: it counts the kill, and then sends the signal."""
    mounts = "mount --bind machine /proc/vmstat && mount --bind own {} && mount --bind list {}"
    under = "unshare", "--mount", "sh", "-c", mounts.format(*own_cgroup_files()) + ' && exec "$@"'
    for case, counted, args, said in (
        ("own", "own", {"out_of_memory": 1}, "was killed for lack of memory;"),
        ("elsewhere", "machine", {"out_of_memory": 0}, "died of SIGKILL;"),
        ("rival", "own", {"out_of_memory": 0, "maybe_out_of_memory": 1}, "perhaps for lack of"),
    ):
        target = rv.spawn(rv.program("mortal")).wait_for("ready")
        victims = [rv.spawn("cat"), target] if case == "rival" else [target]
        (rv.folder / "list").write_text("".join(f"{victim.pid}\n" for victim in victims))
        for name in "machine", "own":
            (rv.folder / name).write_text("oom 1\noom_kill 7\n")
        recorder = rv.start_recording("-p", target.pid, output=f"{case}.rv", under=(*under, "-"))
        # In the kernel, nothing can be read between the count and the signal.
        with stopped(recorder):
            (rv.folder / counted).write_text("oom 1\noom_kill 8\n")
            for victim in victims:
                victim.signal(signal.SIGKILL).wait(-signal.SIGKILL)
        (crash,) = crashes(recorder.finish())
        assert crash["args"] == {"signal": signal.SIGKILL, **args} and said in recorder.stderr
    assert "3 causes" in rv.run("report", "own.rv", "elsewhere.rv", "rival.rv").stdout


def record_deaths(rv, count, *options):
    """Crash files are a second apart, so the recorder gets a fast clock. Returns it, and a function
    that ends one of its targets with a signal."""
    targets = [rv.spawn("prlimit", "--core=0", "cat").send() for _ in range(count + 1)]
    pids = ",".join(str(target.wait_for("\n").pid) for target in targets)
    env = {"LD_PRELOAD": rv.mock("fast_clock")}
    recorder = rv.start_recording("-p", pids, "--sampler", "proc", *options, env=env)
    return recorder, lambda number: targets.pop().signal(number)


def crash_numbers(rv):
    return sorted(int(path.stem.split("-")[-1]) for path in rv.folder.glob("out-crash-*.rv"))


def test_kills_do_not_use_up_the_files_of_crashes(rv):
    recorder, end_one = record_deaths(rv, 12)
    for number in range(1, 11):
        end_one(signal.SIGKILL)
        recorder.wait_for(f"SIGKILL; wrote out-crash-{number}.rv")
    end_one(signal.SIGKILL)
    recorder.wait_for("only the first 10 deaths by SIGKILL")
    end_one(signal.SIGSEGV)
    recorder.wait_for("SIGSEGV; wrote out-crash-11.rv")
    assert crash_numbers(rv) == list(range(1, 12))


def test_a_then_command_that_hangs_does_not_fill_the_disk(rv):
    (rv.folder / "go").touch()
    with (rv.folder / "go").open() as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        options = "--on-busy", "1h", "--keep-slowest", 1, "--then", "flock go true"
        recorder, end_one = record_deaths(rv, 12, *options)
        for number in range(1, 13):
            end_one(signal.SIGSEGV)
            recorder.wait_for(f"wrote out-crash-{number}.rv")
        # Those whose commands are still to run are kept, up to a point.
        wait_until(lambda: 11 not in crash_numbers(rv), "the last removal")
        assert crash_numbers(rv) == [*range(1, 8), 12]
    recorder.stop()
    assert crash_numbers(rv) == [12]
