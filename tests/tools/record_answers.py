"""Makes the recordings of tests/data/answers that do not exist yet. It must run as root.

Usage: record_answers.py BUILD

A recording is made once and never changes. To add one, write a function here, run this, and then
write its answers as tests/e2e/test_stored_answers.py describes. The files are published, so the
programs run in a temporary folder and under the host name "example".
"""

import ctypes
import lzma
import os
import re
import shutil
import signal
import socket
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import test_events
import test_hardware_events
import test_vulkan
from harness import gpu, i915
from harness.kernel import run_perf
from harness.pt_machine import CPU, PtMachine
from harness.sandbox import NOBODY, Sandbox, tool
from harness.stage import TESTS, Stage

ANSWERS = TESTS / "data/answers"
CLONE_NEWUTS = 0x04000000
SLOW = "--on-slow", "watched=30ms"
MAKERS = {}


def made_by(uid, suffix=".rv"):
    """Registers a function that returns the path of the recording that it is named after."""
    return lambda make: MAKERS.setdefault(make.__name__.replace("_", "-") + suffix, (make, uid))


as_root, as_user = made_by(None), made_by(NOBODY)


def traced(rv, name, *flags):
    return rv.program(name, *flags, *gpu.with_library(stage))


@as_root
def wakers(rv):
    return rv.record("--", rv.program("happenings"), "wakes", 0.02).path


@as_root
def kernel_slow_call(rv):
    return rv.record(*SLOW, "--", rv.program("calls"), "direct", 0.05, "kernel").path


@as_root
def several_events(rv):
    events = "-e", "cpu-clock,faults/period=20/,syscalls:sys_enter_mmap", "--regs", "di,si"
    return rv.record(*events, "--", rv.program("shares"), 0.02).path


@as_root
def branches(rv):
    pmus = test_hardware_events.CPU | {"cpu/caps/branch_counter_nr": 4}
    command = test_hardware_events.descent(rv, 0.003)
    machine = test_hardware_events.machine(rv, pmus)
    return rv.record("-F", 777, "--branches", "any", *command, **machine).path


@as_root
def guest(rv):
    machine = test_hardware_events.machine(rv, MOCK_GUEST="1")
    return rv.record("-e", "cycles,instructions:H", "--", rv.program("chain"), 0.02, **machine).path


@as_root
def vm_exits(rv):
    command = test_events.happenings(rv, "exits", 5)
    return rv.record("-e", "kvm:*", *command, under=test_events.with_kvm(rv)).path


@as_user
def processes(rv):
    return rv.record("--", rv.program("family"), 0.015).path


@as_user
def waits(rv):
    return rv.record("--", rv.program("waits"), 0.02).path


@as_user
def short_threads(rv):
    return rv.record("-F", 499, "--", rv.program("brief"), "threads", 70, 0.0008).path


@as_user
def deep_stacks(rv):
    command = rv.program("stacks"), 0.02, "recurse", 150
    return rv.record("--stack-size", "1K", "--", *command).path


@as_user
def lost_samples(rv):
    target = rv.spawn(rv.program("chain"), 0.1, "wait").wait_for("ready")
    recorder = rv.start_recording("-p", target.pid, "--buffer-size", "512K").signal(signal.SIGSTOP)
    target.send().wait()
    return recorder.signal(signal.SIGCONT).finish().path


@as_user
def dropped_history(rv):
    return rv.record("--last", "50ms", "--", rv.program("phases"), 0.3, 0.02).path


def with_markers(rv, kind):
    target = rv.spawn(rv.program("laggy"), kind, 0.25).wait_for("ready")
    recorder = rv.start_recording("-p", target.pid, "-F", 300, *rv.named)
    for phase, (cue, name) in enumerate([(b"f", ["it <lags>"]), (b"l", []), (b"f", None)], 1):
        target.send(cue).wait_for(f"phase {phase} is over")
        if name is not None:
            rv.control("mark", *name)
    return recorder.stop().path


@as_user
def markers(rv):
    return with_markers(rv, "helper")


@as_user
def markers_wait(rv):
    return with_markers(rv, "wait")


@as_user
def jit(rv):
    return rv.record("--", rv.program("jit"), 0.01, "dump").path


@as_user
def on_call(rv):
    options = "--on-call", "with_arguments", "--after", "1s"
    return rv.record(*options, "--", rv.program("calls"), "thread", 0.01).path


@as_user
def on_slow(rv):
    return rv.record(*SLOW, "--after", "1s", "--", rv.program("calls"), "twice", 0.05).path


@as_user
def on_slow_many(rv):
    target = rv.spawn(rv.program("calls"), "on_request", 0.02).wait_for("ready").send()
    recorder = rv.start_recording("-p", target.pid, *SLOW, "--after", "1m")
    target.send(b"3425362q")
    return recorder.finish().path


@as_user
def on_slow_never_ends(rv):
    target = rv.spawn(rv.program("calls"), "in_progress", 0, "hang").wait_for("ready")
    return rv.record("-p", target.pid, *SLOW).path


@as_user
def on_busy(rv):
    return rv.record("--on-busy", "30ms", "--", rv.program("calls", "-s"), "twice", 0.05).path


@as_user
def ptrace_on_slow(rv):
    command = rv.program("calls"), "twice", 0.08
    return rv.record(*SLOW, "--sampler", "ptrace", "--after", "1s", "--", *command).path


@as_user
def zones(rv):
    return rv.record("--", traced(rv, "zones"), "tour").path


@as_user
def on_slow_zone(rv):
    command = traced(rv, "zones"), "slow", 20, 0.05, 0.01
    return rv.record("--on-slow", "request=30ms", "--after", "1s", "--", *command).path


@as_user
def on_frame_never_ends(rv):
    target = rv.spawn(traced(rv, "zones"), "obey").wait_for("ready").send()
    recorder = rv.start_recording("-p", target.pid, "--on-frame", "20ms")
    target.send(b"bzf")
    return recorder.finish().path


@as_user
def gpu_library(rv):
    folder = gpu.generate(stage, gpu.ROOT / "examples/gpu_driver/tracepoints.py", "example")
    flags = f"-I{folder}", folder / "toy_tracepoints.c", *gpu.with_library(stage)
    driver = stage.compile(gpu.ROOT / "examples/gpu_driver/driver.c", flags, "gpu_driver")
    return rv.record("-F", 300, "--", driver, 4).path


@as_user
def vulkan_on_frame(rv):
    program = traced(rv, "vulkan_frames", "-lvulkan")
    options = "-F", 200, "--on-frame", "50ms", "--after", "1m"
    how = {"options": options, "fake": "slow-gpu", "validate": False}
    return test_vulkan.Gpu(rv).record(program, **how).path


@as_user
def vulkan_loss(rv):
    lavapipe = test_vulkan.Gpu(rv)
    return lavapipe.record(*lavapipe.scenario("suspended"), fake="", validate=False).path


@as_user
def calls(rv):
    program = rv.program("throwing", "-fnon-call-exceptions")
    return rv.record("--calls", "--", program).path


@as_user
def calls_on_slow(rv):
    options = "--calls", *SLOW, "--after", "1s"
    return rv.record(*options, "--", rv.program("calls"), "seasoned_pointer", 0.05, "fitful").path


@as_root
def i915_on_busy(rv):
    options = "--i915", "RenderBasic", "--i915-period", "5ms", "--on-busy", "30ms"
    return rv.record(*options, "--", rv.program("chain"), 0.06, env=i915.Gpu(rv).env).path


@made_by(None, ".record")
def i915_alone(rv):
    return i915.Gpu(rv, OVERFLOW=5).record("-p", "0.005", reports=12)


@as_root
def intel_pt_on_slow(rv):
    machine = PtMachine(rv)
    slow = "slow", "off", machine.play("third"), "end"
    worker = "thread", "on", machine.play("second"), "end"
    script = machine.play("first"), *slow, "on", *worker, *slow
    options = "--intel-pt", "--on-slow", "slow=5ms", "--snapshots", 2
    rv.record(*options, "--", machine.player, *script, under=machine.under)
    return rv.folder / "out-2.rv"


@as_root
def intel_pt_per_core(rv):
    machine = PtMachine(rv)
    script = f"pin={CPU}", machine.play("first"), "thread", machine.play("second"), "end"
    options = "--intel-pt=per-core", "--stack-size", 0, "-F", 1
    under = *machine.namespace(), *machine.under
    return rv.record(*options, "--", machine.player, *script, under=under).path


@as_user
def on_slow_unsampled(rv):
    return rv.record(*SLOW, "--", rv.program("calls"), "direct", 0.05, "kernel").path


@as_user
def short_processes(rv):
    return rv.record("-F", 199, "--", rv.program("brief"), "processes", 60, 0.002).path


@as_user
def killed(rv):
    return rv.record("--", traced(rv, "zones"), "crash", status=128 + signal.SIGKILL).path


@as_user
def large_flood(rv):
    """More events than an export keeps in memory."""
    command = "--", traced(rv, "zones"), "obey"
    recorder = rv.start_recording(*command, env={"REARVIEW_RING_SIZE": "4M"})
    return recorder.wait_for("ready").send(b"\nbFFFFeb").end_input().finish().path


@as_user
def large_limits(rv):
    return rv.record("--", traced(rv, "zones"), "oversized").path


def program_with_lines():
    """A program that symfs/ keeps, with a copy of libc whose build id no machine has.

    So no reader finds names or lines for that libc, whatever is installed.
    """
    folder = Path("/tmp/rearview-example")
    if folder.exists():
        return folder / "inlined"
    folder.mkdir()
    cleanups.append(folder)
    for name in "libc.so.6", "ld-linux-x86-64.so.2":
        source = Path("/lib/x86_64-linux-gnu", name)
        build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", tool("readelf", "-n", source))[1])
        (folder / name).write_bytes(source.read_bytes().replace(build_id, build_id[::-1]))
        (folder / name).chmod(0o755)
    flags = "-O2", "-g", "-fno-omit-frame-pointer", f"-ffile-prefix-map={TESTS.parent}=/rearview"
    linking = f"-Wl,--dynamic-linker={folder}/ld-linux-x86-64.so.2,-rpath={folder}"
    tool("gcc", *flags, linking, TESTS / "programs/inlined.cc", "-o", folder / "inlined")
    (ANSWERS / "symfs").mkdir(exist_ok=True)
    (ANSWERS / "symfs/inlined.xz").write_bytes(lzma.compress((folder / "inlined").read_bytes()))
    return folder / "inlined"


@as_user
def lines(rv):
    options = "--on-slow", "main=10ms", "--after", "1s"
    return rv.record(*options, "--", program_with_lines(), 0.03).path


@made_by(None, ".data")
def lines_perf(rv):
    events = (
        "-e",
        "cpu-clock/period=1000000/,page-faults/period=20/",
        "--all-user",
        "--switch-events",
    )
    options = "-q", "-N", "--no-bpf-event", "-k", "monotonic", "--call-graph", "dwarf,512", *events
    run_perf(rv, "record", *options, "-o", "perf.data", program_with_lines(), 0.02)
    return rv.folder / "perf.data"


@made_by(None, ".data")
def lines_perf_plain(rv):
    options = "-q", "-N", "--no-bpf-event", "--all-user", "-e", "page-faults", "-c", 5, "-g"
    run_perf(rv, "record", *options, "-o", "perf.data", program_with_lines(), 0)
    return rv.folder / "perf.data"


if __name__ == "__main__":
    os.umask(0o022)
    if ctypes.CDLL(None).unshare(CLONE_NEWUTS) != 0:
        sys.exit("cannot make a UTS namespace; run this as root")
    socket.sethostname("example")
    stage = Stage(Path(sys.argv[1]))
    cleanups = [stage.folder]
    try:
        for name, (make, uid) in MAKERS.items():
            if not (ANSWERS / name).exists():
                print(name, flush=True)
                sandbox = Sandbox(stage, uid)
                try:
                    shutil.copyfile(make(sandbox), ANSWERS / name)
                finally:
                    sandbox.close()
    finally:
        for folder in cleanups:
            shutil.rmtree(folder)
