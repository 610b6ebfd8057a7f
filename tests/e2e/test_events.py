"""-e and --regs on what any machine has: software events, tracepoints and VM exits."""

import platform
from collections import Counter
from pathlib import Path

import pytest

from harness import as_each_user, as_nobody, as_root, has_calls, retried, retried_from
from harness.kernel import TRACEFS, run_perf, with_files, with_tracefs

SMALL_STACKS = ("--stack-size", "2K")


def happenings(rv, mode, argument):
    return "--", rv.program("happenings"), mode, argument


def of_event(recording, name):
    return [sample for sample in recording.samples if sample["event"] == name]


@as_each_user
@pytest.mark.parametrize(
    ("options", "name", "period"),
    [
        (("-e", "page-faults", "-c", 1), "page-faults", 1),
        (("-e", "faults:u", "-c", 10), "faults:u", 10),
        (("-e", "software/config=0x2,period=20,name=touch/u", "-c", 3), "touch", 20),
        (("-e", "PERF_COUNT_SW_PAGE_FAULTS", "-c", 5), "PERF_COUNT_SW_PAGE_FAULTS", 5),
    ],
)
@retried
def test_a_period_counts_page_faults(rv, seconds, options, name, period):
    recording = rv.record(*options, *SMALL_STACKS, *happenings(rv, "faults", 200))
    recording.require_no_loss()
    samples = [sample for sample in recording.samples if sample["stack"][-1:] == ["touch_pages"]]
    assert {(sample["event"], sample["weight"]) for sample in samples} == {(name, period)}
    # Each CPU counts towards a period of its own.
    cpus = len({sample["cpu"] for sample in recording.samples})
    assert abs(len(samples) - 200 // period) <= cpus + 1
    assert all(has_calls(sample, "main", "touch_pages") for sample in samples)


@as_each_user
@retried_from(0.2)
def test_of_several_events_one_accounts_for_time(rv, seconds):
    events = "-e", "faults/period=1/,cpu-clock", "-e", "task-clock/freq=500/"
    recording = rv.record(*events, *SMALL_STACKS, "--", rv.program("shares"), seconds)
    samples = recording.samples_in("larger_share", at_least=150)
    recording.require_no_loss()
    own_ns = recording.recorder.told["larger_share"]
    for name, period in ("cpu-clock", 1e9 / 999), ("task-clock/freq=500/", 2e6):
        weights = [sample["weight"] for sample in samples if sample["event"] == name]
        assert set(weights) == {int(period)}
        assert sum(weights) == pytest.approx(own_ns, rel=0.2), name
    assert of_event(recording, "faults/period=1/")
    assert recording.function("larger_share")["total_ns"] == pytest.approx(own_ns, rel=0.2)


@as_each_user
@retried
def test_a_group_samples_on_each_member(rv, seconds):
    events = "-e", "{page-faults,minor-faults}:u", "-c", 1
    recording = rv.record(*events, *SMALL_STACKS, *happenings(rv, "faults", 100))
    recording.require_no_loss()
    counts = Counter(s["event"] for s in recording.samples if s["stack"][-1:] == ["touch_pages"])
    assert counts == {"page-faults": 100, "minor-faults": 100}


@retried
def test_a_leader_reads_its_group(rv, seconds):
    rv.require_perf()
    command = *SMALL_STACKS, *happenings(rv, "faults", 400)
    options = "-e", "{page-faults,minor-faults}:uS", "-c", 10, *command
    attempt = rv.run("record", "-o", "out.rv", *options, status=None)
    if "before Linux 6.12" in attempt.stderr:
        assert tuple(map(int, platform.release().split(".")[:2])) < (6, 12)
        return
    recording = rv.open("out.rv")
    recording.require_no_loss()
    assert {sample["event"] for sample in recording.samples} == {"page-faults"}
    counts = [sample["args"] for sample in recording.samples_in("touch_pages", at_least=35)]
    assert {count["page-faults"] for count in counts} == {10}
    assert sum(count["minor-faults"] for count in counts) == pytest.approx(400, abs=30)


@as_each_user
@pytest.mark.parametrize("stack_size", ["0", "8K"])
@retried
def test_registers(rv, seconds, stack_size):
    first, second = ("di", "RSI") if platform.machine() == "x86_64" else ("x0", "X1")
    options = "--regs", f"{first},{second}", "--stack-size", stack_size
    recording = rv.record(*options, *happenings(rv, "registers", seconds))
    for sample in recording.samples_in("hold_registers"):
        assert sample["args"] == {first: 0x1111, second: 0x2222}
        assert stack_size == "0" or has_calls(sample, "main", "hold_registers")


@as_root
@retried
def test_tracepoints_have_every_hit_and_their_fields(rv, seconds):
    mounts = Path("/proc/self/mounts").read_text().count("tracefs")
    events = "syscalls:sys_*_lseek,syscalls:sys_exit_lseek,task:task_rename,raw_syscalls:sys_enter"
    recording = rv.record("-e", events, *SMALL_STACKS, *happenings(rv, "seeks", 50))
    recording.require_no_loss()
    assert Path("/proc/self/mounts").read_text().count("tracefs") == mounts

    def fields(name):
        samples = of_event(recording, name)
        return [s["args"] for s in samples if has_calls(s, "main", "seek_nowhere")]

    entries = fields("syscalls:sys_enter_lseek")
    assert [(a["offset"], a["whence"]) for a in entries] == [(1000 + i, 1) for i in range(50)]
    assert [args["ret"] for args in fields("syscalls:sys_exit_lseek")] == [-9] * 50  # EBADF
    (rename,) = fields("task:task_rename")
    assert (rename["oldcomm"], rename["newcomm"]) == ("happenings", 'new "name"')
    assert fields("raw_syscalls:sys_enter")[0]["args"].startswith(f"[{2**64 - 7}, 1000, 1, ")


@as_root
@retried
def test_perf_counts_as_many_hits(rv, seconds):
    names = "syscalls:sys_enter_openat", "syscalls:sys_enter_mmap"
    command = "-e", ",".join(names), "--", "sqlite3", ":memory:", "select 1"
    lines = run_perf(rv, "stat", "-x,", *command, under=with_tracefs(rv)).stderr.splitlines()
    counted = {row[2]: int(row[0]) for line in lines if len(row := line.split(",")) > 2}
    recording = rv.record(*SMALL_STACKS, *command, under=with_tracefs(rv))
    recording.require_no_loss()
    assert Counter(sample["event"] for sample in recording.samples) == counted


KVM_EXIT = """name: kvm_exit
ID: {id}
format:
{common}
\tfield:unsigned int exit_reason;\toffset:24;\tsize:4;\tsigned:0;
\tfield:u32 isa;\toffset:32;\tsize:4;\tsigned:0;

print fmt: "reason %s", (REC->isa == 1) ? __print_symbolic(REC->exit_reason & 0xffff, \
{{ 1, "EXTERNAL_INTERRUPT" }}, {{ 12, "HLT" }}) : __print_symbolic(REC->exit_reason, \
{{ 0x00c, "read_cr12" }}, {{ 0x040 + 14, "PF excp" }}, {{ -1, "invalid_guest_state" }})"""

KVM_ENTRY = """name: kvm_entry
ID: {id}
format:
{common}
\tfield:unsigned int vcpu_id;\toffset:16;\tsize:4;\tsigned:0;

print fmt: "vcpu %u", REC->vcpu_id"""


def with_kvm(rv):
    """For `under`: a mock of tracefs passes off lseek as an exit, and close as an entry."""
    files = {}
    for name, text, call in ("kvm_exit", KVM_EXIT, "lseek"), ("kvm_entry", KVM_ENTRY, "close"):
        path = f"{TRACEFS}/events/syscalls/sys_enter_{call}/format"
        lines = rv.spawn("cat", path, under=with_tracefs(rv)).wait(0).stdout.splitlines()
        common = "".join(f"{line}\n" for line in lines if " common_" in line)
        files[f"events/kvm/{name}/id"] = id = lines[1].split()[1]
        files[f"events/kvm/{name}/format"] = text.format(id=id, common=common)
    return with_files(rv, TRACEFS, files)


@as_root
@retried
def test_vm_exits_of_intel_and_amd(rv, seconds):
    recording = rv.record("-e", "kvm:*", *happenings(rv, "exits", 5), under=with_kvm(rv))
    recording.require_no_loss()
    reasons = [sample["args"]["reason"] for sample in of_event(recording, "kvm:kvm_exit")]
    assert reasons == ["HLT"] * 5 + ["PF excp"] * 5
    assert "HLT" in recording.text and "PF excp" in recording.text
    exits = {row["reason"]: row["count"] for row in recording.report["vm_exits"]}
    assert exits == {"HLT": 5, "PF excp": 5}


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (("-e", "page-fautls"), 2, "did you mean page-faults?"),
        (("-e", "cpu-clock:z"), 2, "unknown modifier 'z'"),
        (("-e", "{cpu-clock}:uz"), 2, "unknown modifier 'z'"),
        (("-e", "cycles:pppp"), 2, "the most is :ppp"),
        (("-e", "{cpu-clock,faults"), 2, "needs a closing }"),
        (("-e", "cpu-clock}"), 2, "stray '}'"),
        (("-e", "cpu-clock,"), 2, "name is missing"),
        (("-e", "faults/period=1"), 2, "need a closing /"),
        (("-e", "faults/period=ten/"), 2, "not 'ten'"),
        (("-e", "faults/period=0/"), 2, "above 0"),
        (("-e", "faults/umask=1/"), 2, "unknown term 'umask'"),
        (("-e", "sofware/config=1/"), 2, "did you mean software?"),
        (("-e", "faults,faults"), 2, "two events are called faults"),
        (("-e", "cpu-clock", "-c", "100"), 2, "in nanoseconds"),
        (("-e", "cpu-clock/freq=99999999/"), 1, "perf_event_max_sample_rate"),
        (("--regs", "sp,zz"), 2, "unknown register 'zz'"),
        (("--branches", "all"), 2, "any, call or stack"),
        (("--branches", "any", "-e", "cpu-clock"), 2, "needs a hardware event"),
    ],
)
def test_a_bad_option_stops_the_command_from_running(rv, options, status, message):
    rv.require_perf()
    assert message in rv.run("record", *options, "--", "touch", "ran", status=status).stderr
    assert rv.files() == []


@as_root
def test_a_misspelt_tracepoint(rv):
    refusal = rv.run("record", "-e", "sched:sched_swich", "--", "true", status=2)
    assert "did you mean sched:sched_switch?" in refusal.stderr


@as_nobody
@pytest.mark.parametrize("event", ["sched:sched_switch", "context-switches", "cpu-clock:k"])
def test_what_only_root_may_sample(rv, event):
    rv.require_perf()
    attempt = rv.run("record", "-e", event, "--", "true", status=None)
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) >= 2:
        assert attempt.status == 1
        assert "no permission" in attempt.stderr and "run as root" in attempt.stderr
