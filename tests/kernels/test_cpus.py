"""Many CPUs under the kernel's default limits, and CPUs that go off and on.

With many CPUs the guest's clocks include the time for which this machine did not run it, so those
tests check who ran where and in what, and no time.
"""

import re

import pytest
from machines import MANY_CPUS, TWO_CPUS, on, with_privileges
from test_permissions import examine

from harness import has_calls


def on_cpu(number):
    return f"taskset -c {number} chain 0.3"


@on(MANY_CPUS)
@with_privileges("root", "perf", "denied")
def test_a_command_is_sampled_on_the_first_cpu_and_the_last(guest, user):
    guest.program("chain")
    command = f"sh -c '{on_cpu(0)}; {on_cpu(guest.machine.cpus - 1)}; true'"
    run = guest.run(f"rearview record -o out.rv -- {command}", user)
    samples = run.open().samples_in("inner")
    assert all(has_calls(sample, "main", "outer", "middle", "inner") for sample in samples)
    assert len({sample["pid"] for sample in samples}) == 2
    if "sampling with timer" not in run.stderr:
        assert {sample["cpu"] for sample in samples} == {0, guest.machine.cpus - 1}


@on(MANY_CPUS)
def test_root_attaches_to_200_threads(guest):
    run = guest.run(f"""
        start_target {guest.program("pool")} 200 sleep
        start_recorder -p $target
        cue
        wait $recorder
    """)
    recording = run.open()
    assert "eBPF" not in run.stderr and len(recording.report["threads"]) == 200
    (block,) = recording.blocks_in("sleep_after_idling")
    assert block["woken_by"]["name"] == "timer"


@pytest.mark.parametrize(
    ("guest", "user"),
    [(MANY_CPUS[0], "perf"), (MANY_CPUS[1], "perf"), (MANY_CPUS[1], "root")],
    indirect=True,
    ids=str,
)
def test_a_trigger_on_many_threads_names_a_limit_on_descriptors_that_is_enough(guest, user):
    threads = {16: 130, 64: 70}[guest.machine.cpus]  # Just too many for 4,096 descriptors.
    script = f"""
        start_target {guest.program("pool")} {threads} sleep
        start_recorder -p $target --on-slow sleep_after_idling=50ms
        sleep 5 # It first reads the stack of every idle thread.
        cue
        wait $recorder
    """
    needed = re.search(r"ulimit -n (\d+)", guest.run(script, user, status=1).stderr)[1]
    recording = guest.run(f"sudo prlimit --pid $$ --nofile={needed}\n{script}", user).open()
    (trigger,) = recording.report["triggers"]
    assert "sleep_after_idling" in trigger["causes"][0]["stack"]
    assert len(recording.report["threads"]) == threads


@on(MANY_CPUS[1:])
@with_privileges("perf")
def test_the_doctors_fix_unlocks_memory_for_the_buffers(guest, user):
    fix = examine(guest)["locked-memory"]["fix"]
    assert examine(guest, fix)["locked-memory"]["works"]
    command = "rearview record -o out.rv --buffer-size 1M -- true"
    assert "memlock" in guest.run(command, user, status=1).stderr
    guest.run(f"{fix}\n{command}", user)


@on(MANY_CPUS[:1])
def test_the_whole_system_is_sampled_on_the_last_cpu(guest):
    guest.program("chain")
    last = guest.machine.cpus - 1
    recording = guest.run(f"rearview record -o out.rv -a -F 199 -- {on_cpu(last)}").open()
    assert {sample["cpu"] for sample in recording.samples_in("inner")} == {last}


# Many births move root's sampling from the threads' clocks to the CPUs', which end with their CPU.
CALM = "read cue; sleep 0.01; sleep 1"
BUSY = "until [ -e go ]; do sleep 0.01; done"


@on(TWO_CPUS)
@pytest.mark.parametrize("was_online", [0, 1], ids=["new", "returning"])
@pytest.mark.parametrize(
    ("user", "scope", "waiting"),
    [
        pytest.param("root", "-p $target", CALM, id="calm"),
        pytest.param("root", "-p $target", BUSY, id="busy"),
        pytest.param("root", "-a", CALM, id="whole-system"),
        pytest.param("perf", "-p $target", CALM, id="perf"),
    ],
    indirect=["user"],
)
def test_a_cpu_that_comes_online_is_recorded(guest, user, scope, waiting, was_online):
    """The CPUs take turns on one clock, so the recorder is given time to finish starting."""
    script = f"""
        switch() {{ echo $1 | sudo tee /sys/devices/system/cpu/cpu1/online >/dev/null; }}
        switch {was_online}
        start_target sh -c 'echo ready; {waiting}; exec taskset -c 1 {guest.program("shares")} 0.2'
        start_recorder {scope}
        sleep 1.2
        switch 0
        switch 1
        sleep 0.1
        cue '\n'
        touch go
        wait $target
        kill $recorder || true
        wait $recorder
    """
    run = guest.run(script, user)
    recording = run.open()
    samples = recording.samples_in("larger_share")
    assert {sample["cpu"] for sample in samples} == {1}
    larger_ns = recording.function("larger_share")["total_ns"]
    assert larger_ns == pytest.approx(run.told["larger_share"], rel=0.1)
    tid, first_ns = samples[0]["tid"], samples[0]["time"]
    assert recording.thread(tid)["running_ns"] >= 0.99 * run.told["wall"]
    blocks = [block for block in recording.of_type("blocked") if block["tid"] == tid]
    assert all(block["time"] + block["dur"] <= first_ns for block in blocks)
