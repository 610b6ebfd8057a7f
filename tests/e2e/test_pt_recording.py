"""`record --intel-pt` on a mock of the kernel, which serves traces that pt_step encoded."""

import contextlib
import json
import os
import random
import re
import shlex
import shutil
import signal
import struct
from pathlib import Path

import pytest

from harness import Unsupported, as_each_user, as_nobody, as_root, retried, wait_until
from harness.pt import CYC, MTC, NORETCOMP, PSB, TSC
from harness.pt_machine import BROADWELL_CAPS, CAPS, CPU, PtMachine, needs_x86

pytestmark = needs_x86

SCENE_FUNCTIONS = {"first", "second", "third", "lengthy", "twig", "leaf"}


@pytest.fixture
def machine(rv):
    return PtMachine(rv)


def slices(recording, kind, tid=None):
    found = [s for s in recording.of_type("slice") if s["kind"] == kind]
    return [s for s in found if tid in (None, s["tid"])]


def calls(recording, tid=None):
    """In order, those that were seen to begin."""
    begun = [s for s in slices(recording, "call", tid) if not s.get("open_start")]
    return [s["name"] for s in begun if s["name"] in SCENE_FUNCTIONS]


def record(rv, machine, *options, script=(), **more):
    command = "--", machine.player, *script
    return rv.record("--intel-pt", *options, *command, **{"under": machine.under} | more)


@as_each_user
def test_calls_of_every_thread_are_read_without_the_binary(rv, machine):
    player = rv.copy(machine.player)
    script = "say=main", machine.play("first")
    script += "thread", "on", "say=worker", machine.play("second"), "end", "say=last"
    recording = rv.record("--intel-pt", "--", player, *script, under=machine.under)
    player.unlink()
    told = recording.recorder.told
    assert calls(recording, told["main"]) == machine.calls("first")
    assert calls(recording, told["worker"]) == machine.calls("second")
    for tid, start, end in (told["main"], "main", "worker"), (told["worker"], "worker", "last"):
        (time, *_) = [s["time"] for s in slices(recording, "call", tid) if s["name"] == "twig"]
        assert told[f"{start}_ns"] < time < told[f"{end}_ns"]
        assert recording.thread(tid)["instructions"] > 10


def test_libraries_and_the_vdso_are_kept(rv, machine):
    fixed = "setarch", "--addr-no-randomize"
    if rv.spawn(*fixed, "true").wait(None).status != 0:
        raise Unsupported("cannot turn off address randomization")
    recording = record(
        rv, machine, script=[machine.play("tell_time", fixed)], under=(*fixed, *machine.under)
    )
    names = [s["name"] for s in slices(recording, "call")]
    assert len([name for name in names if name.endswith("clock_getres")]) == 2, names
    assert not [gap for gap in slices(recording, "gap") if "code" in gap["name"]]


def test_mappings_are_exact_under_the_ptrace_sampler(rv, machine):
    other = rv.folder / "other"
    rv.spawn("objcopy", "--redefine-sym", "second=renamed", machine.player, other).wait()
    script = machine.play("second"), f"exec={other}", machine.play("second")
    recording = record(rv, machine, "--sampler", "ptrace", script=script)
    names = [s["name"] for s in slices(recording, "call") if s["name"] in ("second", "renamed")]
    assert names == ["second", "renamed"]


def test_a_flood_of_switches_does_not_cost_the_mappings(rv, machine):
    flood = """import os, sys, time
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # Each CPU has a ring to fill.
print("ready", flush=True)
sys.stdin.read(1)
for _ in range(40000):
    time.sleep(1e-6)
os.execv(sys.argv[1], sys.argv[1:])"""
    command = "/usr/bin/python3", "-c", flood, machine.player, machine.play("first"), "wait"
    recorder = rv.start_recording("--intel-pt", "--", *command, under=machine.under)
    recorder.wait_for("ready")
    os.kill(recorder.pid, signal.SIGSTOP)
    try:
        recorder.send().wait_for("waiting 1")
    finally:
        os.kill(recorder.pid, signal.SIGCONT)
    recording = recorder.send().finish()
    assert any("scheduling records" in loss["reason"] for loss in recording.of_type("loss"))
    assert calls(recording) == machine.calls("first")


@as_nobody
def test_running_threads_get_their_buffers_before_the_sampler(rv, machine):
    script = *["idler"] * 5, "wait"
    target = rv.spawn(machine.player, *script, under=machine.for_player).wait_for("waiting 1")
    options = "--intel-pt", "--pt-buffer-size", "1M", "-p", target.pid
    under = "prlimit", f"--memlock={8 << 20}", *machine.under
    recorder = rv.start_recording(*options, under=under)
    assert len(machine.opened) == 6
    recorder.stop()


def test_large_rings_lead_to_the_same_code(rv, machine):
    """These are searched for the files that they enter by several threads at once."""
    padding = f"play={machine.write('padding.pt', PSB + bytes(1 << 20))}"
    script = "thread", "on", padding, "end", "thread", "on", machine.play("first"), "end", padding
    assert calls(record(rv, machine, script=script)) == machine.calls("first")


def test_a_trace_reaches_back_past_an_exec(rv, machine):
    other = rv.folder / "other"
    rv.spawn("objcopy", "--redefine-sym", "second=renamed", machine.player, other).wait()
    script = machine.play("second"), f"exec={other}", machine.play("second")
    names = [s["name"] for s in slices(record(rv, machine, script=script), "call")]
    assert [name for name in names if name in ("second", "renamed")] == ["second", "renamed"]


@pytest.mark.parametrize("size", [4096, 65536])
def test_a_ring_keeps_the_newest(rv, machine, size):
    assert 4096 < len(machine.scene("lengthy")[0]) < 65536
    found = calls(record(rv, machine, "--pt-buffer-size", size, script=[machine.play("lengthy")]))
    everything = machine.calls("lengthy")
    assert found == everything[-len(found) :]
    assert len(found) == len(everything) if size > 4096 else 500 < len(found) < 1400


@pytest.mark.parametrize("stack_size", ["32K", "0"])
def test_a_trigger_stops_the_trace(rv, machine, stack_size):
    script = machine.play("first"), "trigger", "off", machine.play("second")
    options = "--on-call", "trigger", "--stack-size", stack_size
    assert calls(record(rv, machine, *options, script=script)) == machine.calls("first")


def test_the_triggering_thread_is_the_last_to_be_cut_for_memory(rv, machine):
    noise = PSB + random.Random(1).randbytes(200_000).replace(b"\x19", b"")
    script = f"play={machine.write('noise.pt', noise)}", "thread", "on", machine.play("first")
    options = "--on-call", "trigger", "--after", "2m", "--memory", "64K"
    command = "--", machine.player, *script, "trigger", "wait", "end"
    recorder = rv.start_recording("--intel-pt", *options, *rv.named, *command, under=machine.under)
    rv.await_status(lambda status: status["triggers"])
    assert calls(recorder.send().finish()) == machine.calls("first")


def test_after_lets_the_trace_go_on(rv, machine):
    script = "trigger", "wait", machine.play("second")
    options = "--intel-pt", "--on-call", "trigger", "--after", "2m", *rv.named
    recorder = rv.start_recording(*options, "--", machine.player, *script, under=machine.under)
    rv.await_status(lambda status: status["triggers"])
    assert calls(recorder.send().finish()) == machine.calls("second")


def test_a_slow_call_stops_it_until_the_snapshot_and_the_pause_is_a_gap(rv, machine):
    slow = "slow", "off", machine.play("third"), "end"
    script = machine.play("first"), *slow, "on", machine.play("second"), *slow
    record(rv, machine, "--on-slow", "slow=5ms", "--snapshots", 2, script=script)
    one, two = map(rv.open, sorted(rv.folder.glob("out*.rv")))
    assert calls(one) == machine.calls("first")
    assert calls(two) == machine.calls("first", "second")
    assert not [gap for gap in slices(one, "gap") if "paused" in gap["name"]]
    assert [gap for gap in slices(two, "gap") if "paused" in gap["name"]]


def test_dumps_of_an_attached_process_leave_no_gap_in_a_sleeping_thread(rv, machine):
    script = "idler", "wait", machine.play("first"), "wait", machine.play("second"), "wait"
    target = rv.spawn(machine.player, *script, under=machine.for_player).wait_for("waiting 1")
    recorder = rv.start_recording("--intel-pt", "-p", target.pid, *rv.named, under=machine.under)
    assert len(machine.opened) == 2
    target.send().wait_for("waiting 2")
    target.wait_until_asleep()
    for name in "a.rv", "b.rv":
        rv.control("dump", "-o", name)
        assert calls(rv.open(name)) == machine.calls("first")
    target.send().wait_for("waiting 3")
    recording = recorder.stop()
    assert calls(recording) == machine.calls("first", "second")
    assert not [gap for gap in slices(recording, "gap") if "paused" in gap["name"]]


def test_only_the_chosen_thread_is_traced(rv, machine):
    script = "thread", "say=worker", "wait", "idler", machine.play("second"), "end"
    target = rv.spawn(machine.player, *script, under=machine.for_player).wait_for("waiting 1")
    recorder = rv.start_recording("--intel-pt", "-t", target.told["worker"], under=machine.under)
    target.send()
    assert calls(recorder.finish()) == machine.calls("second")
    assert [event["tid"] for event in machine.opened] == [target.told["worker"]]


def test_a_thread_past_the_limit_is_named_and_gets_the_next_room(rv, machine):
    script = "thread", "on", "idler", "wait", "end", "wait"
    options = "--intel-pt", "--pt-buffer-size", "4K", "--pt-size-limit", "8K"
    recorder = rv.start_recording(*options, "--", machine.player, *script, under=machine.under)
    recorder.wait_for(
        "has no Intel PT trace: another buffer of 4 KiB would pass the --pt-size-limit"
    )
    assert len(machine.opened) == 2
    recorder.send()
    wait_until(lambda: len(machine.opened) == 3, "the waiting thread's buffer")
    (loss,) = [e for e in recorder.send().finish().of_type("loss") if "Intel PT" in e["reason"]]
    assert loss["count"] == 1


@as_root
@pytest.mark.parametrize("scope", [(), ("-C", CPU)])
@retried
def test_a_core_is_split_among_its_threads(rv, scope, seconds):
    machine = PtMachine(rv)
    script = f"pin={CPU}", "say=main", machine.play("first")
    script += "thread", "say=worker", machine.play("second"), "end", machine.play("third")
    options = "--intel-pt=per-core", "--pt-timing", "off", "--stack-size", 0, *scope
    recording = rv.record(
        *options, "--", machine.player, *script, under=(*machine.namespace(), *machine.under)
    )
    recording.require_no_loss()  # Other programs on the core can flood its log of switches.
    told = recording.recorder.told
    assert calls(recording, told["main"]) == machine.calls("first", "third")
    assert calls(recording, told["worker"]) == machine.calls("second")
    assert len(machine.opened) == (1 if scope else os.cpu_count())
    assert all(event["config"] & TSC and event["tid"] == -1 for event in machine.opened)
    assert all(event["config"] & NORETCOMP for event in machine.opened)
    assert "timestamps in spite of" in recording.recorder.stderr


@as_root
@retried
def test_a_core_knows_who_was_running_at_the_start(rv, seconds):
    """Unless the machine is busy, the player has its CPU from before the recorder starts."""
    machine = PtMachine(rv)
    player = machine.player, f"pin={CPU}", "say=main", "until=mock/go", machine.play("first")
    recorder = "taskset", "-c", max(os.sched_getaffinity(0)), *machine.under, rv.rearview, "record"
    script = f"""{shlex.join(map(str, player))} | {{
        read -r _ pid _; pid=${{pid%,}}; echo $pid $pid > mock/running
        {shlex.join(map(str, recorder))} --intel-pt=per-core --stack-size 0 -p $pid; }}"""
    shell = rv.spawn("bash", "-c", script, under=(*machine.namespace(), *machine.for_player))
    shell.wait_for("rearview: recording ")
    machine.write("go")
    shell.wait()
    recording = rv.open("rearview.rv")
    recording.require_no_loss()
    assert calls(recording) == machine.calls("first")


@as_root
def test_a_process_that_enters_the_cgroup_is_traced(cgroup, rv, machine):
    name, folder = cgroup
    script = f"pin={CPU}", "wait", machine.play("first"), "wait"
    target = rv.spawn(machine.player, *script, under=machine.for_player).wait_for("waiting 1")
    options = "--intel-pt", "--cgroup", name, "--stack-size", 0
    recorder = rv.start_recording(*options, under=machine.under)
    (folder / "cgroup.procs").write_text(str(target.pid))
    target.wait_until_asleep()
    target.send().wait_for("waiting 2")
    assert calls(recorder.stop()) == machine.calls("first")
    assert [event["cgroup"] for event in machine.opened] == [1] * os.cpu_count()


# A call of the function at offset 16, which returns; then a jump through a register.
CODE = b"\xe8\x0b\0\0\0\xff\xe0".ljust(16, b"\xcc") + b"\xc3".ljust(16, b"\xcc")


def play_code_at(machine, address):
    tsc, mode_64, psb_end, taken, disable = b"\x19" + bytes(7), b"\x99\1", b"\2\x23", b"\6", b"\1"
    enable = b"\xd1" + struct.pack("<Q", address)
    trace = PSB + tsc + psb_end + mode_64 + enable + taken + disable
    return f"play={machine.write('code.pt', trace)}"


def test_generated_code_is_kept_with_its_names(rv, machine):
    script = f"jit={machine.write('code', CODE)}", "wait", play_code_at(machine, 0x20000000), "wait"
    target = rv.spawn(machine.player, *script, under=machine.for_player).wait_for("waiting 1")
    perf_map = Path(f"/tmp/perf-{target.pid}.map")
    perf_map.write_text("20000000 10 outer\n20000010 10 made up\n")
    try:
        recorder = rv.start_recording("--intel-pt", "-p", target.pid, under=machine.under)
        target.send().wait_for("waiting 2")
        recording = recorder.stop()
    finally:
        perf_map.unlink()
    assert [s["name"] for s in slices(recording, "call")] == ["outer", "made up"]


@as_root
def test_the_kernel_is_traced_when_its_code_can_be_read(rv, machine):
    assert "leaves out the kernel" in record(rv, machine).recorder.stderr
    start = 0xFFFFFFFF81000000
    header = b"\x7fELF\2\1\1" + struct.pack(
        "<9x2HI3QI6H", 4, 62, 1, 0, 64, 0, 0, 64, 56, 1, 0, 0, 0
    )
    segment = struct.pack("<2I6Q", 1, 7, 120, start, 0, len(CODE), len(CODE), 1)
    machine.write("kcore", header + segment + CODE)
    machine.write("kallsyms", b"%x T entry\n%x t schedule\n" % (start, start + 16))
    record(rv, machine, "--pt-user-only")
    recording = record(rv, machine, script=[play_code_at(machine, start)])
    assert [event["exclude_kernel"] for event in machine.opened] == [1, 1, 0]
    assert [s["name"].split()[0] for s in slices(recording, "call")] == ["entry", "schedule"]


@pytest.mark.parametrize(
    ("caps", "options", "config"),
    [
        (CAPS, (), TSC | MTC | 3 << 14 | CYC | 1 << 19 | 3 << 24),
        (CAPS, ("--pt-timing", "mtc", "--pt-buffer-size", "64K"), TSC | MTC | 3 << 14 | 1 << 24),
        (CAPS, ("--pt-timing", "TSC", "--pt-psb-period", 5, "--clock", "boot"), TSC | 5 << 24),
        (CAPS, ("--pt-timing", "off", "--pt-psb-period", 0), 0),
        (
            CAPS | {"mtc_periods": 240, "cycle_thresholds": 1},
            (),
            TSC | MTC | 6 << 14 | CYC | 3 << 24,
        ),
        (BROADWELL_CAPS, (), TSC),
    ],
)
def test_packets_suit_the_cpu(rv, caps, options, config):
    machine = PtMachine(rv, caps)
    size = () if "--pt-buffer-size" in options else ("--pt-buffer-size", "256K")
    record(rv, machine, *options, *size)
    assert [event["config"] for event in machine.opened] == [config]


@pytest.mark.parametrize(
    ("caps", "options", "message"),
    [
        (CAPS, "--intel-pt --pt-psb-period 6", "valid values are: 0, 1, 2, 3, 4, 5 "),
        (CAPS, "--intel-pt --pt-psb-period 64", "valid values are: 0, 1, 2, 3, 4, 5 "),
        (BROADWELL_CAPS, "--intel-pt --pt-psb-period 1", "valid values are: 0 "),
        (BROADWELL_CAPS, "--intel-pt --pt-timing cyc", "valid values are: off, tsc "),
        (CAPS, "--intel-pt --pt-timing fine", "off, tsc, mtc or cyc"),
        (CAPS, "--intel-pt --pt-buffer-size 5000", "power of two from 4 KiB"),
        (CAPS, "--intel-pt --pt-buffer-size 2K", "power of two from 4 KiB"),
        (CAPS, "--intel-pt=all", "per-thread or per-core"),
        (CAPS, "--intel-pt --stream", "--stream does not go"),
        (CAPS, "--intel-pt --calls", "--calls changes the program's code"),
        (CAPS, "--pt-timing off", "need --intel-pt"),
    ],
)
def test_bad_options_are_refused(rv, caps, options, message):
    under = PtMachine(rv, caps).under
    assert message in rv.run("record", *options.split(), "--", "true", status=2, under=under).stderr


def refusal(rv, *options, under):
    stderr = rv.run("record", *options, "--", "touch", "ran", status=1, under=under).stderr
    assert rv.files() == ["mock"]
    return stderr


def doctor(rv, machine):
    checkup = json.loads(rv.run("doctor", "--json", under=machine.under).stdout)
    return next(check for check in checkup["checks"] if check["name"] == "intel-pt")


def test_what_stands_in_the_way_is_named(rv, machine):
    limits = "--pt-buffer-size", "8K", "--pt-size-limit", "4K"
    for mode in "--intel-pt", "--intel-pt=per-core":
        assert "--pt-size-limit of 4 KiB" in refusal(rv, mode, *limits, under=machine.under)
    machine.write("busy")
    assert "Intel PT is in use" in refusal(rv, "--intel-pt", under=machine.under)
    assert doctor(rv, machine)["cause"] == "busy"
    (machine.folder / "pmu/type").unlink()
    machine.write("cpuinfo", b"vendor_id\t: GenuineIntel\nflags\t\t: fpu hypervisor\n")
    message = refusal(rv, "--intel-pt", under=machine.under)
    assert "no Intel PT (the hypervisor does not pass it on); --calls" in message
    assert doctor(rv, machine)["cause"] == "absent"


def test_the_doctor_sees_a_trace_arrive(rv, machine):
    checking = rv.start("doctor", "--json", under=machine.under)

    def feed():
        for path in machine.folder.glob("thread-*"):
            with contextlib.suppress(FileNotFoundError), path.open("r+b") as file:
                file.write(PSB)
        return checking.status is not None

    wait_until(feed, "the doctor")
    (check,) = [c for c in json.loads(checking.stdout)["checks"] if c["name"] == "intel-pt"]
    assert not check.get("cause"), check


@as_nobody
def test_a_user_gets_what_locked_memory_allows(rv, machine):
    under = "prlimit", f"--memlock={1 << 20}", *machine.under
    message = refusal(rv, "--intel-pt", "--pt-buffer-size", "1G", under=under)
    assert (
        "locked memory (memlock, 1 MiB) leaves no room for an Intel PT buffer of 1 GiB" in message
    )
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 0:
        assert "no permission to trace whole cores" in refusal(
            rv, "--intel-pt=per-core", under=under
        )


@as_nobody
def test_the_sampler_leaves_locked_memory_for_new_threads(rv, machine):
    script = ("thread", "on") * 7 + ("end",) * 7
    record(rv, machine, script=script, under=("prlimit", f"--memlock={5 << 20}", *machine.under))
    assert len(machine.opened) == 8


def test_stdout_gets_a_snapshot_and_a_hypervisors_holes_are_told(rv, machine):
    machine.write("vmx")
    command = "record", "--intel-pt", "-o", "-", "--", machine.player, machine.play("first")
    recorder = rv.run(*command, under=machine.under)
    (rv.folder / "piped.rv").write_bytes(recorder.stdout_bytes)
    assert calls(rv.open("piped.rv")) == machine.calls("first")
    assert "while a hypervisor is active" in recorder.stderr


def test_lldb_opens_the_bundle_of_a_recording(rv, machine):
    if not shutil.which("lldb-22"):
        pytest.skip("needs lldb-22")
    recording = record(rv, machine, script=[machine.play("first")])
    rv.run("export", recording.path, "--format", "lldb", "-o", "bundle")
    commands = "-o", "trace load bundle/trace.json", "-o", "thread trace dump function-calls"
    output = rv.spawn("lldb-22", "--no-lldbinit", "--batch", *commands).wait().stdout
    assert re.findall(r"pt_player`(\w+) to", output) == machine.calls("first"), output
