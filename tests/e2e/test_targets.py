"""Launching and attaching: every thread and child is followed, across exec and dlopen."""

import secrets
import signal
from collections import Counter
from pathlib import Path

import pytest

from harness import as_each_user, as_nobody, as_root, caught, has_calls, retried, retried_from

FAMILY = ("early_thread", "early_child", "late_thread", "late_child")


def unique_name(prefix="rv"):
    """No process but the test's own can have it."""
    return f"{prefix}{secrets.token_hex(6)}"


def check_family(recording, ids):
    for member in FAMILY:
        samples = recording.samples_in(member)
        assert {(sample["pid"], sample["tid"]) for sample in samples} == {tuple(ids[member])}
        assert all(sample["complete"] for sample in samples)
        assert recording.thread(ids[member][1])["name"] == member


@as_each_user
@retried
def test_launch_follows_threads_and_children(rv, seconds):
    recording = rv.record("--", rv.program("family"), seconds)
    check_family(recording, recording.recorder.told)


@as_each_user
@retried
def test_attach_follows_existing_and_later_threads_and_children(rv, seconds):
    family = rv.spawn(rv.program("family"), seconds).wait_for("ready")
    recorder = rv.start_recording("-p", family.pid)
    family.send().wait()
    recording = recorder.finish()
    check_family(recording, family.told)
    assert recording.report["pid"] == family.pid


@as_each_user
@retried
def test_exec_replaces_the_names_and_keeps_the_process(rv, seconds):
    script = f"read cue; exec {rv.program('chain')} {seconds}"
    shell = rv.spawn("sh", "-c", f"echo ready; {script}").wait_for("ready")
    recorder = rv.start_recording("-p", shell.pid)
    shell.send().wait()
    recording = recorder.finish()
    for sample in recording.samples_in("inner"):
        assert (sample["pid"], sample["thread"]) == (shell.pid, "chain")
        assert has_calls(sample, "main", "outer", "middle", "inner")


@as_each_user
@retried
def test_two_libraries_at_one_address_keep_their_own_names(rv, seconds):
    works = ["work_a", "work_b", "work_a"]
    libraries = [rv.library("plugin", f"-DWORK={work}") for work in works]
    recording = rv.record("--", rv.program("plugin_host"), seconds, *libraries)
    loads = list(recording.recorder.told.values())
    assert len({load["address"] for load in loads}) == 1, "the loader did not reuse the address"
    for work, load in zip(works, loads, strict=True):
        during = [
            sample
            for sample in recording.samples_in("run_plugin")
            if load["start"] < sample["time"] < load["end"]
        ]
        named = {name for sample in during for name in sample["stack"] if name in works}
        assert caught(named, f"samples in {work}") == {work}
        assert all(sample["complete"] for sample in during)


@as_each_user
@pytest.mark.parametrize("prefix", ["rv", "longer-than-the-kernel-keeps"])
def test_attach_by_name(rv, prefix):
    name = unique_name("") + prefix
    target = rv.spawn(rv.copy(rv.program("chain"), name), 0, "wait").wait_for("ready")
    assert rv.record("-p", name, "-d", "10ms").report["pid"] == target.pid


def test_a_name_that_a_parent_shares_with_its_child_means_the_parent(rv):
    name = unique_name()
    # The shell's subshell is a second process of the same name.
    parent = rv.spawn(rv.copy("/bin/sh", name), "-c", "(echo ready; read cue); exit")
    parent.wait_for("ready")
    report = rv.record("-p", name, "-d", "10ms").report
    assert report["pid"] == parent.pid
    assert len({thread["pid"] for thread in report["threads"]}) == 2


def test_an_ambiguous_name_lists_the_ids(rv):
    program = rv.copy(rv.program("chain"), unique_name())
    twins = [rv.spawn(program, 0, "wait").wait_for("ready") for _ in range(2)]
    message = rv.run("record", "-p", program.name, "-d", "10ms", status=1).stderr
    assert "2 processes" in message
    assert {str(twin.pid) for twin in twins} <= set(message.split())


def test_a_long_name_is_not_confused_with_one_that_starts_alike(rv):
    stem = unique_name("worker-")
    first, _second = (
        rv.spawn(rv.copy(rv.program("chain"), f"{stem}-{end}"), 0, "wait").wait_for("ready")
        for end in ("one", "two")
    )
    rv.require_perf()
    rv.run("record", "-p", f"{stem}-one", "-d", "10ms")
    assert rv.open("rearview.rv").report["pid"] == first.pid


@as_each_user
def test_an_attached_process_outlives_the_recorder(rv):
    target = rv.spawn(rv.program("chain"), 0.01, "wait").wait_for("ready")
    report = rv.start_recording("-p", target.pid).stop().report
    assert "exit_status" not in report
    assert "done" in target.send().wait().stdout


@as_each_user
def test_killing_an_attached_process_saves_and_ends(rv):
    target = rv.spawn(rv.program("chain"), 0, "wait").wait_for("ready")
    recorder = rv.start_recording("-p", target.pid)
    target.signal(signal.SIGKILL)
    assert recorder.finish().thread(target.pid)["name"] == "chain"


def test_a_command_keeps_its_arguments_environment_and_streams(rv):
    script = 'read line; echo "$line|$1|$2|$COLOUR"; echo aside >&2'
    recorder = rv.start_recording(
        "--", "sh", "-c", script, "sh", "two words", "--help", env={"COLOUR": "red"}
    )
    recorder.send(b"typed\n").finish()
    assert recorder.stdout == "typed|two words|--help|red\n"
    assert "aside\n" in recorder.stderr


def test_a_command_inherits_nothing_from_the_recorder(rv):
    script = "ls /proc/self/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -n"
    limit = ("prlimit", "--nofile=200:")
    alone = rv.spawn("sh", "-c", script, under=limit).wait()
    assert rv.record("--", "sh", "-c", script, under=limit).recorder.stdout == alone.stdout


@as_each_user
def test_short_lived_children_are_all_listed(rv):
    recording = rv.record(
        "--", "sh", "-c", "for i in $(seq 100); do /bin/true & echo $!; wait; done"
    )
    children = {int(pid) for pid in recording.recorder.stdout.split()}
    assert len(children) == 100
    assert children == {row["pid"] for row in recording.report["threads"] if row["name"] == "true"}


@as_root
@retried
def test_root_gets_kernel_frames_under_the_users(rv, seconds):
    recording = rv.record("--", *read_zeros(seconds))
    caught(recording.samples, "any sample")
    report = recording.report
    assert report["kernel_sampled"]
    kernel = {row["name"] for row in report["functions"] if row["module"] == "[kernel]"}
    kernel -= {row["name"] for row in report["functions"] if row["module"] != "[kernel]"}
    reads = recording.samples_in("vfs_read", at_least=5)
    for sample in reads:
        if sample["thread"] == "cat" and sample["complete"]:
            in_kernel = [name in kernel for name in sample["stack"]]
            assert not in_kernel[0] and in_kernel == sorted(in_kernel), sample["stack"]
    assert any(sample["complete"] for sample in reads)


@as_root
@retried_from(0.1)
def test_ebpf_names_the_kernel_s_functions_as_kallsyms_does(rv, seconds):
    lines = Path("/proc/kallsyms").read_text().splitlines()
    addresses = {line.split()[2]: line[:16] for line in lines}  # A function may have aliases.

    def way_in(**options):
        recording = rv.record("--", *read_zeros(seconds), **options)
        stacks = (sample["stack"] for sample in recording.samples_in("vfs_read", at_least=5))
        ways = Counter(tuple(s[s.index("vfs_read") - 3 : s.index("vfs_read")]) for s in stacks)
        return [addresses[name] for name in ways.most_common(1)[0][0]]

    assert way_in() == way_in(under=rv.denying("bpf"))


@as_nobody
@retried_from(0.3)
def test_a_user_is_told_of_kernel_time_that_could_not_be_sampled(rv, seconds):
    recording = rv.record("--", *read_zeros(seconds))
    report = recording.report
    if report["kernel_sampled"]:
        pytest.skip("this machine lets users sample the kernel")
    running_ns = sum(thread["running_ns"] for thread in report["threads"])
    caught([t for t in report["threads"] if t["running_ns"] > 200e6], "a thread that ran 200 ms")
    assert not [row for row in report["functions"] if row["module"] == "[kernel]"]
    assert report["unsampled_ns"] > running_ns / 2
    assert "has no samples" in recording.text


def read_zeros(seconds):
    return "sh", "-c", f"timeout --foreground {seconds} cat /dev/zero >/dev/null; true"


@as_each_user
@pytest.mark.parametrize("handover", ["exit", "exec"])
@retried
def test_a_thread_that_takes_over_from_the_main_one(rv, seconds, handover):
    successor = (rv.program("chain"), seconds) if handover == "exec" else ()
    recording = rv.record("--", rv.program("handover"), seconds, *successor)
    assert recording.report["exit_status"] == 0
    for sample in recording.samples_in("inner" if successor else "carry_on"):
        assert sample["complete"] and sample["pid"] == recording.report["pid"]
        # The thread that calls exec takes the process's id.
        assert (sample["tid"] == sample["pid"]) == bool(successor)
