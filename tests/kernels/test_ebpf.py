"""Each kernel's verifier accepts the eBPF programs, and what they say is right."""

from guest import with_capabilities
from machines import ARM, X86, on

from harness import has_calls

# The kernel lists each loaded program among its symbols.
COUNT_PROGRAMS = "grep -cF '[bpf]' /proc/kallsyms || true"


def record(guest, command):
    run = guest.run(f"LIBBPF_LOG_LEVEL=warn rearview record -o out.rv {command}")
    assert "eBPF" not in run.stderr, run.stderr[-3000:]
    return run.open()


def wakers(recording, function):
    blocks = recording.blocks_in(function)
    return {(block["woken_by"]["tid"], block["woken_by"]["name"]) for block in blocks}


@on(X86 + ARM, short=X86)
def test_each_wait_has_its_true_waker_and_its_stack(guest):
    recording = record(guest, f"-- {guest.program('woken')}")
    assert recording.report["loss"] == []
    for function in "wait_for_sleep", "wait_for_timerfd":
        assert wakers(recording, function) == {(0, "timer")}
    assert wakers(recording, "wait_for_packet") == {(recording.recorder.told["sender"], "sender")}
    pauses = recording.blocks_in("pause_in_chatter")
    assert len(pauses) == 20
    for block in pauses:
        assert block["complete"] and has_calls(block, "main", "pause_in_chatter")
        assert block["syscall"] == "clock_nanosleep"
        assert not [frame for frame in block["stack"] if "bpf" in frame or "irq_work" in frame]


@on(X86)
def test_nothing_stays_loaded_after_the_recorder_is_killed(guest):
    run = guest.run(f"""
        start_target {guest.program("pool")} 40 sleep
        start_recorder -p $target
        {COUNT_PROGRAMS}
        kill -9 $recorder
        sleep 5
        {COUNT_PROGRAMS}
        cue
        wait $target
    """)
    during, after = map(int, run.read("stdout").split())
    assert during > 0 and after == 0


@on(X86)
def test_the_capabilities_stand_in_for_root(guest):
    script = f"""
        sysctl -q kernel.perf_event_paranoid=2
        {with_capabilities("bpf perfmon")} \\
            rearview record -o out.rv -- {guest.program("woken")} sleep
    """
    assert wakers(guest.run(script).open(), "wait_for_sleep") == {(0, "timer")}


TWINS = """
import time
def work():
    for _ in range(5000): pass
def first(): work()
def second(): work()
time.sleep(0.3)
for twin in [first, second] * 100:
    began_ns = time.monotonic_ns()
    twin()
    print(twin.__name__, began_ns, time.monotonic_ns())
"""


@on(X86 + ARM, short=X86)
def test_pythons_frames_are_those_of_the_samples_moment(guest):
    recording = record(guest, f"-- python3 -S -c '{TWINS}'")
    calls = [line.split() for line in recording.recorder.stdout.splitlines()]
    for sample in recording.samples_in("work", at_least=30):
        (twin,) = [name for name, start, end in calls if int(start) < sample["time"] < int(end)]
        assert has_calls(sample, "<module>", twin, "work")
