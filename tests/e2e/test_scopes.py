"""Threads, several processes, users, cgroups and whole CPUs.

Wide scopes run in a PID namespace of their own and copy no stacks, so they see nobody else's work.
"""

import os
import secrets
import signal
import time
from pathlib import Path

import pytest

from harness import (
    MS,
    as_each_user,
    as_nobody,
    as_root,
    caught,
    has_calls,
    proc_files,
    retried,
    wait_until,
)
from harness.stage import TESTS

ALONE = ("unshare", "--pid", "--fork", "--mount-proc", "--kill-child")
FRAME_POINTERS = ("-fno-omit-frame-pointer",)
FAMILY = ("early_thread", "early_child", "late_thread", "late_child")

# Nearly all of its time is in sqlite3VdbeExec. That of a trivial query is in opening and parsing.
COUNT_TO_10000 = (
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 10000)"
    " select count(*) from n"
)


def record_alone(rv, options, script, under=()):
    """The script is the command, so in a wide scope it sets how long the recording lasts."""
    return rv.record(
        *options, "--stack-size", "0", "--", "sh", "-c", script, under=(*under, *ALONE)
    )


def thread_names(recording):
    return {row["name"] for row in recording.report["threads"]}


def thread_named(pid, name):
    def find():
        names = proc_files(pid, "task/*/comm")
        return [path.parent.name for path, text in names.items() if text.strip() == name]

    return int(wait_until(find, f"the thread {name}")[0])


def unused_uid():
    return 2_000_000 + secrets.randbelow(1_000_000)


@as_each_user
@retried
def test_one_thread_is_recorded_and_no_other(rv, seconds):
    family = rv.spawn(rv.program("family"), seconds).wait_for("ready")
    tid = thread_named(family.pid, "early_thread")
    recorder = rv.start_recording("-t", tid)
    time.sleep(0.03)  # A wait has its stack once it has lasted a few milliseconds.
    family.send()
    recording = recorder.finish()
    assert all(sample["complete"] for sample in recording.samples_in("early_thread"))
    assert {event["tid"] for event in recording.events if "tid" in event} == {tid}
    assert recording.blocks_in("early_thread")[0]["open_start"]


@as_each_user
@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
@retried
def test_a_recording_of_threads_ends_with_them(rv, seconds, sampler):
    script = (
        "import ctypes, sys, threading, time\n"
        "ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1))\n"  # Yama: anyone may trace.
        "def work():\n"
        "    print(threading.get_native_id(), 'ready', flush=True)\n"
        "    sys.stdin.read(1)\n"
        "    import sqlite3\n"
        f"    until = time.thread_time() + {seconds}\n"
        "    while time.thread_time() < until:\n"
        f"        sqlite3.connect(':memory:').execute('{COUNT_TO_10000}')\n"
        "threading.Thread(target=work).start()\n"
        "time.sleep(600)\n"
    )
    python = rv.spawn("/usr/bin/python3", "-c", script).wait_for("ready")
    recorder = rv.start_recording("--sampler", sampler, "-t", python.stdout.split()[0])
    python.send()
    recorder.finish().samples_in("sqlite3VdbeExec")
    assert python.status is None


@as_each_user
@pytest.mark.parametrize("joined", [True, False])
@retried
def test_several_processes_are_recorded_until_the_last_ends(rv, seconds, joined):
    first, second = (rv.spawn(rv.program("chain"), seconds, "wait") for _ in range(2))
    ids = [process.wait_for("ready").pid for process in (first, second)]
    options = ["-p", f"{ids[0]},{ids[1]}"] if joined else ["-p", ids[0], "-p", ids[1]]
    recorder = rv.start_recording(*options)
    first.send().wait()
    second.send().wait()
    sampled = {sample["pid"] for sample in recorder.finish().samples_in("inner")}
    assert caught(sampled, "samples of both", at_least=2) == set(ids)


@as_root
@retried
def test_system_wide_sees_every_process(rv, seconds):
    family = rv.program("family", *FRAME_POINTERS)
    recording = record_alone(rv, ["-a"], f"{family} {seconds} </dev/null")
    for member in FAMILY:
        ids = {(sample["pid"], sample["tid"]) for sample in recording.samples_in(member)}
        assert ids == {tuple(recording.recorder.told[member])}
    assert "rearview" in thread_names(recording)
    # Each thread here is ours, so nothing was kept of those outside the namespace.
    assert max(row["tid"] for row in recording.report["threads"]) < 100


@as_root
@retried
def test_a_thread_that_was_running_at_the_start_is_there_from_the_start(rv, seconds):
    chain = rv.program("chain", *FRAME_POINTERS)
    record = f"{rv.rearview} record -a --stack-size 0 -d {seconds}s -o out.rv"
    rv.spawn("sh", "-c", f"{chain} 60 & sleep 0.1; {record}", under=ALONE).wait()
    recording = rv.open("out.rv")
    sample = recording.samples_in("inner")[0]
    assert has_calls(sample, "main", "outer", "middle", "inner")
    thread, report = recording.thread(sample["tid"]), recording.report
    accounted = thread["running_ns"] + thread["preempted_ns"] + thread["blocked_ns"]
    assert accounted == report["end_ns"] - report["start_ns"]


@as_root
@retried
def test_only_the_chosen_cpu_is_recorded(rv, seconds):
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("this needs a second CPU")
    chain, shares = (rv.program(name, *FRAME_POINTERS) for name in ("chain", "shares"))
    script = f"{shares} {seconds} & taskset -c {cpus[1]} {chain} {seconds}; wait"
    recording = record_alone(rv, ["-C", cpus[1]], script, under=("taskset", "-c", cpus[0]))
    recording.samples_in("inner")
    assert {sample["cpu"] for sample in recording.samples} == {cpus[1]}
    assert "shares" not in thread_names(recording)


@as_root
@retried
def test_a_cgroup_has_those_that_join_it_and_those_below(rv, seconds, cgroup):
    name, folder = cgroup
    chain, shares, family = (rv.program(n, *FRAME_POINTERS) for n in ("chain", "shares", "family"))

    def inside(place, program):
        return f"sh -c 'echo $$ >{place}/cgroup.procs; exec {program} {seconds}' </dev/null"

    script = f"{inside(folder, chain)}; {inside(folder / 'below', shares)}; {family} {seconds}"
    recording = record_alone(rv, ["--cgroup", name], script)
    assert {sample["cgroup"] for sample in recording.samples_in("inner")} == {name}
    assert {s["cgroup"] for s in recording.samples_in("larger_share")} == {f"{name}/below"}
    assert not thread_names(recording) & {"family", *FAMILY}


@as_root
def test_a_thread_that_leaves_a_cgroup_soon_stops_counting(rv, cgroup):
    name, folder = cgroup
    (folder / "other").mkdir()
    enter, leave = (f"echo $$ >{folder}/{place}/cgroup.procs" for place in ("below", "other"))
    script = f"date +%s%N; sh -c '{enter}; sleep 0.05; {leave}; date +%s%N; exec sleep 0.6'"
    try:
        recording = record_alone(rv, ["--cgroup", f"{name}/below"], script)
    finally:
        (folder / "other").rmdir()
    entered, left = map(int, recording.recorder.stdout.split())
    rows = recording.report["threads"]
    stay_ns = max(row["running_ns"] + row["preempted_ns"] + row["blocked_ns"] for row in rows)
    assert stay_ns < left - entered + 250 * MS


@as_each_user
@retried
def test_samples_know_their_cgroup(rv, seconds):
    recording = rv.record("--", rv.program("chain"), seconds)
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    (own, *_) = [path for _, kinds, path in lines if "perf_event" in kinds] or [lines[-1][2]]
    assert {sample["cgroup"] for sample in recording.samples_in("inner")} == {own}


@as_root
@retried
def test_a_users_processes_are_recorded_and_later_ones_found(rv, seconds):
    uid = unused_uid()
    become = f"setpriv --reuid {uid} --regid {uid} --clear-groups"
    chain, shares, family = (rv.program(n, *FRAME_POINTERS) for n in ("chain", "shares", "family"))
    record = f"{rv.rearview} record --uid {uid} --stack-size 0 -o out.rv"
    later = f"{become} sh -c 'sleep 1.3; {shares} {seconds}' & {family} {seconds}; wait"
    script = f'{become} {chain} 60 & sleep 0.1; {record} -- sh -c "{later}"'
    rv.spawn("sh", "-c", script, under=ALONE).send().wait()
    recording = rv.open("out.rv")
    recording.samples_in("inner")
    recording.samples_in("larger_share")
    assert not thread_names(recording) & {"family", "rearview", *FAMILY}


@as_root
@pytest.mark.parametrize("scope", ["-a", "--uid", "--cgroup"])
def test_tracepoints_are_found_in_a_wide_scope(rv, stage, scope, request):
    folder = stage.runtime / "trace"
    flags = f"-I{TESTS.parent / 'include'}", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lrearview"
    heir = f"{rv.program('zones', *flags)} heir"  # It waits for a recorder, and writes zones.
    value, enter = "", "exec"
    if scope == "--uid":
        value = unused_uid()
        enter = f"exec setpriv --reuid {value} --regid {value} --clear-groups"
    elif scope == "--cgroup":
        value, place = request.getfixturevalue("cgroup")
        enter = f"echo $$ >{place}/cgroup.procs; exec"
    (rv.folder / "member").write_text(f"{enter} {heir}")
    record = f"{rv.rearview} record {scope} {value} --stack-size 0 -o out.rv"
    ends = "[ -e member.done -a -e other.done ]" if scope == "-a" else "[ -e member.done ]"
    earlier = f"({heir}; touch other.done) & (sh member; touch member.done) & sleep 0.1"
    script = f"{earlier}; {record} -- sh -c 'sh member; until {ends}; do sleep 0.05; done'"
    rv.spawn("sh", "-c", script, under=ALONE).send().wait()
    zones = [zone for zone in rv.open("out.rv").of_type("slice") if zone["name"] == "heir"]
    assert len({zone["pid"] for zone in zones}) == (3 if scope == "-a" else 2)


@as_root
@retried
def test_users_record_their_own_processes_without_root(rv, seconds):
    uid = unused_uid()
    rv.folder.chmod(0o777)
    chain = rv.spawn(rv.program("chain"), seconds, "wait", uid=uid).wait_for("ready")
    recorder = rv.start_recording(
        "--uid", uid, uid=uid, env={"XDG_RUNTIME_DIR": runtime_folder(rv, uid)}
    )
    chain.send().wait()
    recorder.signal(signal.SIGINT).wait()
    assert {sample["pid"] for sample in rv.open("out.rv").samples_in("inner")} == {chain.pid}


def runtime_folder(rv, uid):
    folder = rv.folder / "runtime"
    folder.mkdir()
    os.chown(folder, uid, uid)
    return folder


@as_root
def test_a_trigger_works_system_wide(rv):
    script = f"{rv.program('chain')} 0.1 idle"
    recording = record_alone(rv, ["-a", "--on-busy", "40ms", "--after", "1m"], script)
    assert ("busy", "chain") in [(t["kind"], t["thread"]) for t in recording.of_type("trigger")]


@as_nobody
@pytest.mark.parametrize("scope", [["-a"], ["-C", "0"]])
def test_whole_cpus_need_privilege(rv, scope):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) <= 0:
        pytest.skip("users may record whole CPUs here")
    rv.require_perf()
    refused = rv.run("record", *scope, "--stack-size", "0", "-d", "10ms", status=1)
    assert "CAP_PERFMON" in refused.stderr
    assert "-p" in refused.stderr


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("-t 999999999", 1, "no such thread: 999999999"),
        ("-t worker", 1, "no such thread: worker"),
        ("--uid no-such-user-here", 1, "no such user"),
        ("--cgroup /no/such/group", 1, "no such cgroup"),
        ("-C 8000 --stack-size 0", 1, "no CPU 8000"),
        ("-C 3-1", 2, "not a list of CPUs"),
        ("-C one", 2, "not a list of CPUs"),
        ("-a -p 1", 2, "only one of"),
        ("-t 1 -- true", 2, "not both"),
        ("-t , -- true", 2, "not both"),
    ],
)
def test_a_wrong_scope_is_named(rv, line, status, cause):
    assert cause in rv.run("record", *line.split(), status=status).stderr
    assert rv.files() == []
