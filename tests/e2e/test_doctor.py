"""The doctor and the attach errors tell the causes of a refusal apart.

The paranoid levels and Yama are tested on real kernels, in tests/kernels.
"""

import json
import os

import pytest

from harness import as_each_user, as_root, tool
from harness.sandbox import NOBODY
from test_errors import check_error


def examine(rv, *arguments, **options):
    """Gives the sampler, and the checks by name."""
    checkup = json.loads(rv.run("doctor", "--json", *arguments, **options).stdout)
    return checkup["sampler"], {check["name"]: check for check in checkup["checks"]}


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
