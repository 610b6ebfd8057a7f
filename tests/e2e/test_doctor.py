"""The doctor and the attach errors tell the causes of a refusal apart."""

import json
import os

import pytest

from harness import as_each_user, as_nobody, as_root, retried, tool
from harness.sandbox import NOBODY
from test_errors import check_error


def examine(rv, *arguments, **options):
    """Gives the sampler, and the checks by name."""
    checkup = json.loads(rv.run("doctor", "--json", *arguments, **options).stdout)
    return checkup["sampler"], {check["name"]: check for check in checkup["checks"]}


def locked_down(rv, **settings):
    return {"env": {"LD_PRELOAD": rv.mock("lockdown")} | settings}


@as_each_user
def test_what_it_finds_is_what_record_gets(rv):
    report = rv.record("--", "true").report
    sampler, checks = examine(rv)
    assert sampler == "perf"
    assert all(checks[name]["works"] for name in ("sampling", "switches", "control-folder"))
    assert checks["kernel-frames"]["works"] == report["kernel_sampled"]
    cycles = rv.start("record", "-e", "cycles", "--", "true").wait(
        0 if checks["cycles"]["works"] else 1
    )
    assert ("rearview: recording" in cycles.stderr) == checks["cycles"]["works"]
    text = rv.run("doctor").stdout
    for check in checks.values():
        assert f"{'yes' if check['works'] else 'no':3}  {check['name']} " in text
        assert (check.get("fix") or "") in text


@pytest.mark.parametrize(
    ("call", "name", "capability"),
    [
        ("perf_event_open", "sampling", "PERFMON"),
        ("ptrace", "ptrace-launch", "SYS_PTRACE"),
        ("process_vm_readv", "outside-reads", "SYS_PTRACE"),
    ],
)
def test_seccomp(rv, call, name, capability):
    rv.require_perf()
    # LeakSanitizer needs ptrace.
    sampler, checks = examine(rv, under=rv.denying(call), env={"LSAN_OPTIONS": "detect_leaks=0"})
    assert sampler == ("timer" if call == "perf_event_open" else "perf")
    assert checks[name]["cause"] == "seccomp" and call in checks[name]["why"]
    assert f"--cap-add {capability}" in checks[name]["fix"]


@as_root
@pytest.mark.parametrize("was_added", [False, True])
def test_a_filter_that_ignores_the_capability_is_to_be_lifted(rv, was_added):
    if was_added and "perfmon" not in rv.spawn("setpriv", "--dump").wait().stdout:
        pytest.skip("CAP_PERFMON is out of reach")
    dropping = () if was_added else ("setpriv", "--bounding-set", "-perfmon")
    checks = examine(rv, under=(*dropping, *rv.denying("perf_event_open")))[1]
    assert ("seccomp=unconfined" in checks["sampling"]["fix"]) == was_added


@as_nobody
def test_the_paranoid_level_is_not_taken_for_an_unrelated_filter(rv):
    options = locked_down(rv, MOCK_PARANOID="4") | {"under": rv.denying("process_vm_readv")}
    sampler, checks = examine(rv, **options)
    assert sampler == "proc" and checks["timer"]["cause"] == "seccomp"
    assert checks["sampling"]["cause"] == "paranoid" and "is 4" in checks["sampling"]["why"]
    assert checks["sampling"]["fix"] == "sudo sysctl kernel.perf_event_paranoid=2"
    assert checks["system-wide"]["fix"] == "sudo sysctl kernel.perf_event_paranoid=0"
    # No paranoid level opens tracefs, or gives a machine a PMU.
    assert checks["tracepoints"]["fix"].startswith("sudo rearview")
    assert (checks["cycles"]["cause"] == "absent") == (not examine(rv)[1]["cycles"]["works"])
    for asked, fix in (["-a"], "paranoid=0"), (["-e", "sched:sched_switch"], "sudo rearview"):
        for sampler in [], ["--sampler", "perf"]:
            check_error(rv.run("record", *sampler, *asked, "--", "true", status=1, **options), fix)


@as_nobody
def test_a_container_on_debian_needs_the_level_lowered_too(rv):
    options = locked_down(rv, MOCK_PARANOID="3") | {"under": rv.denying("perf_event_open")}
    fix = examine(rv, **options)[1]["sampling"]["fix"]
    assert "perf_event_paranoid=2" in fix and "--cap-add PERFMON" in fix


@as_nobody
def test_yama_leaves_only_the_states_of_a_running_process(rv):
    ubuntu = locked_down(rv, MOCK_PARANOID="4", MOCK_YAMA="1")
    target = rv.spawn("cat")
    sampler, checks = examine(rv, "-p", target.pid, **ubuntu)
    assert sampler == "proc" and checks["ptrace-launch"]["works"] and checks["timer"]["works"]
    for name in ("ptrace-attach", "outside-reads", "target-ptrace", "target-reads"):
        assert checks[name]["cause"] == "yama"
    recorder = rv.run("record", "-o", "out.rv", "-d", "50ms", "-p", target.pid, **ubuntu)
    assert "kernel.yama.ptrace_scope=0" in recorder.stderr
    assert rv.open("out.rv").of_type("blocked")
    failed = rv.run("record", "--on-slow", "read=1s", "-p", target.pid, status=1, **ubuntu)
    check_error(failed, "kernel.yama.ptrace_scope=0", "kernel.perf_event_paranoid=2")


@as_nobody
@retried
def test_yama_allows_a_command_and_its_children(rv, seconds):
    ubuntu = locked_down(rv, MOCK_PARANOID="4", MOCK_YAMA="1")
    script = f"{rv.program('chain')} {0.02 + seconds}; true"
    recorder = rv.run("record", "-o", "out.rv", "--", "sh", "-c", script, **ubuntu)
    assert "sudo sysctl kernel.perf_event_paranoid=2" in recorder.stderr
    rv.open("out.rv").samples_in("inner")


def of_another_user(rv):
    return rv.spawn(rv.program("chain"), 0, "wait")


def with_file_capabilities(rv):
    program = rv.copy(rv.program("chain"))
    tool("setcap", "cap_net_bind_service+ep", program)
    return rv.spawn(program, 0, "wait", uid=NOBODY)


def not_dumpable(rv):
    code = "import ctypes; ctypes.CDLL(None).prctl(4, 0); print('ready', flush=True); input()"
    return rv.spawn("/usr/bin/python3", "-c", code, uid=NOBODY)


@as_root
@pytest.mark.parametrize(
    ("start", "cause", "phrase"),
    [
        (of_another_user, "other-user", "belongs to user 0"),
        (with_file_capabilities, "capabilities", "file capabilities"),
        (not_dumpable, "not-dumpable", "not dumpable"),
    ],
)
def test_a_target_that_is_out_of_reach(rv, start, cause, phrase):
    os.chown(rv.folder, NOBODY, NOBODY)
    rv.record("--", "true", uid=NOBODY)
    target = start(rv).wait_for("ready")
    _, checks = examine(rv, "-p", target.pid, uid=NOBODY, status=1)
    for sampler in ("perf", "ptrace"):
        assert checks[f"target-{sampler}"]["cause"] == cause
        failed = rv.run("record", "--sampler", sampler, "-p", target.pid, uid=NOBODY, status=1)
        check_error(failed, phrase, f"sudo rearview record -p {target.pid}")


def test_a_control_folder_that_others_can_enter(rv):
    (rv.folder / "rearview").mkdir(0o755)
    _, checks = examine(rv, env={"XDG_RUNTIME_DIR": rv.folder})
    assert "not private" in checks["control-folder"]["why"]
