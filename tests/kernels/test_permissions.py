"""What a user gets on a stock kernel, and that each suggested fix works as printed."""

import json
import re

import pytest
from guest import with_capabilities
from machines import ARM, X86, on

from harness import has_calls

YAMA = "sudo sysctl -q kernel.yama.ptrace_scope=1"  # As on Ubuntu.
LOW_RATE = "sudo sysctl -q kernel.perf_event_max_sample_rate=250"


def examine(guest, preparation="", user="user"):
    run = guest.run(f"{preparation}\nrearview doctor --json >doctor.json", user)
    return checks_of(run)


def checks_of(run):
    return {check["name"]: check for check in json.loads(run.read("doctor.json"))["checks"]}


def command_after(fix, arguments):
    """A fix either is the command to record with, or comes before it."""
    if "rearview record" in fix:
        return f"{fix.removesuffix('...')} -o out.rv {arguments}"
    return f"{fix} >&2\nrearview record -o out.rv {arguments}"


def fix_in(message):
    return re.search(r"(?:allow it|with): (sudo .*)", message)[1]


def has_kernel_names(recording):
    return any("do_nanosleep" in block["stack"] for block in recording.blocks_in("wait_for_sleep"))


def has_strangers(recording):
    return "kthreadd" in {thread["name"] for thread in recording.report["threads"]}


def has_tracepoints(recording):
    return "sched:sched_switch" in {sample["event"] for sample in recording.samples}


# By check: what to record to see what it promises, and whether a recording has that.
PROMISES = {
    "breakpoints": ("--on-call wait_for_sleep", lambda recording: recording.report["triggers"]),
    "kernel-frames": ("", lambda recording: recording.report["kernel_sampled"]),
    "kernel-symbols": ("", has_kernel_names),
    "system-wide": ("-a", has_strangers),
    "cgroups": ("--cgroup /", has_strangers),
    "tracepoints": ("-e sched:sched_switch", has_tracepoints),
}


@on(X86 + ARM, short=X86[:1])
def test_a_user_is_denied_perf_and_still_gets_stacks(guest):
    checks = examine(guest)
    assert checks["sampling"]["cause"] == "paranoid" and "is 3" in checks["sampling"]["why"]
    assert checks["timer"]["works"]
    assert (checks["cycles"]["cause"] == "paranoid") == (guest.machine.arch == "arm64")
    run = guest.run(f"rearview record -o out.rv -- {guest.program('shares')} 0.8", "user")
    assert "sampling with timer" in run.stderr and checks["sampling"]["fix"] in run.stderr
    larger_ns = run.open().function("larger_share")["total_ns"]
    assert larger_ns == pytest.approx(run.told["larger_share"], rel=0.1)


@on(X86[:1], short=X86)
@pytest.mark.parametrize("name", PROMISES)
def test_the_doctors_fix_unlocks_what_it_promises(guest, name):
    before = examine(guest)
    fix = before[name]["fix"]
    options, has_it = PROMISES[name]
    script = command_after(fix, f"{options} -- {guest.program('woken')} sleep")
    assert has_it(guest.run(script, "user").open())
    if "sysctl" in fix:
        after = examine(guest)
        assert all(after[name]["works"] for name in before if before[name].get("fix") == fix)


@on(X86[:1], short=X86)
@pytest.mark.parametrize("name", ["breakpoints", "system-wide", "tracepoints"])
def test_an_errors_fix_unlocks_what_was_refused(guest, name):
    options, has_it = PROMISES[name]
    arguments = f"{options} -- {guest.program('woken')} sleep"
    refusal = guest.run(f"rearview record {arguments}", "user", status=1).stderr
    assert has_it(guest.run(command_after(fix_in(refusal), arguments), "user").open())


@on(X86[:1], short=X86)
@pytest.mark.parametrize(
    ("name", "user", "breakage"),
    [
        ("kernel-symbols", "root", "sysctl -q kernel.kptr_restrict=2"),
        ("sample-rate", "user", LOW_RATE),
        (
            "sample-rate",
            "user",
            f"{LOW_RATE} kernel.perf_cpu_time_max_percent=0",
        ),
        ("cgroups", "user", "sudo umount /sys/fs/cgroup"),
        ("control-folder", "user", "export XDG_RUNTIME_DIR=$PWD; mkdir -m 755 rearview"),
    ],
    ids=["kptr", "rate", "fixed-rate", "no-cgroups", "open-folder"],
)
def test_the_doctors_fix_mends_a_setting(guest, name, user, breakage):
    fix = examine(guest, breakage, user)[name]["fix"]
    assert examine(guest, fix, user)[name]["works"]


@on(ARM)
def test_the_doctors_fix_unlocks_the_cycle_counter(guest):
    fix = examine(guest)["cycles"]["fix"]
    run = guest.run(command_after(fix, f"-e cycles -- {guest.program('chain')} 0.02"), "user")
    assert {sample["event"] for sample in run.open().samples_in("inner")} == {"cycles"}


@on(X86, short=X86[:1])
def test_the_capability_is_suggested_only_at_a_level_where_it_helps(guest):
    capable = with_capabilities("perfmon")
    checks = checks_of(guest.run(f"{capable} rearview doctor --json >doctor.json"))
    assert "not to CAP_PERFMON" in checks["sampling"]["why"]
    guest.run("sysctl kernel.perf_event_paranoid=2")
    command = "rearview record -o out.rv -a -d 50ms"
    assert "or CAP_PERFMON" in guest.run(command, "user", status=1).stderr
    assert has_strangers(guest.run(f"{capable} {command}").open())


@on(X86[:1], short=X86)
def test_the_paranoid_level_and_a_seccomp_filter_are_told_apart(guest):
    def examine_denied(call):
        command = f"{guest.program('deny')} {call} rearview doctor --json >doctor.json"
        return checks_of(guest.run(command, "user"))

    checks = examine_denied("process_vm_readv")
    assert (checks["sampling"]["cause"], checks["timer"]["cause"]) == ("paranoid", "seccomp")
    fix = examine_denied("perf_event_open")["sampling"]["fix"]
    assert "perf_event_paranoid=2" in fix and "--cap-add PERFMON" in fix


@on(X86[:1], short=X86)
@pytest.mark.parametrize("options", ["-e cycles", "-e cpu/event=1/", "--branches=any"])
def test_a_machine_with_no_pmu_says_so(guest, options):
    refusal = guest.run(f"rearview record {options} -- true", status=1).stderr
    assert "no PMU" in refusal and "-e cpu-clock" in refusal


def attach_to_sleep(guest, preparation):
    """`sleep` is no descendant of the recorder, and has not asked Yama to allow tracers."""
    return guest.run(
        f"""
        {preparation}
        sleep 100 &
        sleep 0.1
        rearview doctor --json -p $! >doctor.json
        rearview record -o out.rv -d 50ms -p $!
        """,
        "user",
    )


@on(X86, short=X86[:1])
def test_yama_leaves_only_the_states_of_a_running_process_until_its_fix(guest):
    run = attach_to_sleep(guest, YAMA)
    checks = checks_of(run)
    assert checks["ptrace-launch"]["works"] and checks["timer"]["works"]
    for name in "ptrace-attach", "outside-reads", "target-ptrace", "target-reads":
        assert checks[name]["cause"] == "yama"
    (block,) = run.open().of_type("blocked")
    assert not block.get("stack") and checks["target-reads"]["fix"] in run.stderr
    refusal = guest.run("sleep 100 & rearview record --on-slow read=1s -p $!", "user", status=1)
    assert all(checks[name]["fix"] in refusal.stderr for name in ("target-reads", "sampling"))

    run = attach_to_sleep(guest, checks["target-reads"]["fix"])
    assert checks_of(run)["target-reads"]["works"] and run.open().blocks_in("clock_nanosleep")


@on(X86[:1], short=X86)
def test_yama_allows_a_command_and_its_children(guest):
    command = (
        f"rearview record -o out.rv -- sh -c '{guest.program('chain')} 0.05; sleep 0.05; true'"
    )
    recording = guest.run(f"{YAMA}\n{command}", "user").open()
    for sample in recording.samples_in("inner"):
        assert has_calls(sample, "main", "outer", "middle", "inner")
    assert recording.blocks_in("clock_nanosleep")


@on(X86[:1], short=X86)
def test_another_users_process_takes_sudo(guest):
    fix = fix_in(guest.run("rearview record -p 1", "user", status=1).stderr)
    assert guest.run(command_after(fix, "-d 50ms"), "user").open().report["pid"] == 1
