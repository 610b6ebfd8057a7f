"""Decoding Intel PT, on traces of a real program whose every branch a stepper saw."""

import json
import os
import random
import shutil
from collections import Counter, namedtuple

import pytest

from harness import pt, tool
from harness.pt_machine import needs_x86

pytestmark = needs_x86

Call = namedtuple("Call", "name depth start end")

BOUND = ("-no-pie", "-Wl,-z,now")
EVERY_WAY = ("deep", "tails", "library", "jumps", "signals", "exceptions")


def stepped_flow(rv, ways, *options, flags=()):
    return pt.step(rv, rv.program("flow", *flags), *ways, options=("--from-trap", *options))


def calls_seen(stepped, tid):
    """The calls of the program's own functions. A call ends when the stack pointer rises past its
    return address, which a trace cannot show. Depths count from wherever the thread began."""
    calls, stack, outside = [], [], 0
    for branch in stepped.branches:
        if branch.tid != tid or not branch.target:
            continue
        outside += branch.kind == "return" and not stack
        is_tail_call = branch.kind == "jump" and branch.target in stepped.functions
        while stack and stack[-1][0] < branch.stack_pointer + is_tail_call:
            calls[stack.pop()[1]][3] = branch.time
        if branch.kind in ("call", "signal") or is_tail_call:
            name = stepped.functions.get(branch.target)
            calls.append([name, len(stack) - outside, branch.time, None])
            stack.append((branch.stack_pointer, len(calls) - 1))
    return [Call(*call) for call in calls if call[0]]


def slices(recording, kind, tid=None):
    found = [e for e in recording.of_type("slice") if e["kind"] == kind and tid in (None, e["tid"])]
    return sorted(found, key=lambda e: e["time"])


def calls_decoded(recording, stepped, tid):
    names = set(stepped.functions.values())
    return [
        Call(e["name"], e["depth"], e["time"], e["time"] + e["dur"])
        for e in slices(recording, "call", tid)
        if e["name"] in names and e["module"] == stepped.code[0].path and not e.get("open_start")
    ]


def shape(calls):
    return [(call.name, call.depth - calls[0].depth) for call in calls]


def assert_as_seen(recording, stepped):
    for tid, instructions in stepped.instructions.items():
        seen = calls_seen(stepped, tid)
        assert seen and shape(calls_decoded(recording, stepped, tid)) == shape(seen)
        assert recording.thread(tid)["instructions"] == instructions
    assert not slices(recording, "gap") and not recording.report["loss"]


@pytest.mark.parametrize(
    "options",
    [
        ("--timing", "off", "--sync-period", 100),
        ("--timing", "tsc", "--plain-returns", "--turn", 37),
        ("--timing", "mtc", "--turn", 100000, "--defer-targets"),
    ],
    ids=["untimed", "interrupted", "long turns"],
)
def test_slices_equal_the_calls_that_were_seen(rv, options):
    stepped = stepped_flow(rv, EVERY_WAY, *options)
    assert_as_seen(rv.open(stepped.bundle()), stepped)
    assert_as_seen(rv.open(stepped.perf_data(piece_size=1001)), stepped)


def test_a_whole_run_from_the_loader_on(rv):
    stepped = pt.step(rv, rv.program("chain", "-static"), "0")
    recording = rv.open(stepped.bundle())
    assert recording.thread(stepped.pid)["instructions"] == stepped.instructions[stepped.pid]
    assert [e["name"] for e in slices(recording, "call") if e["depth"] == 0] == ["_start"]
    assert not slices(recording, "gap")


def test_times_follow_the_timing_packets(rv):
    stepped = stepped_flow(rv, ("deep", "tails"), "--timing", "cyc", "--plain-returns")
    recording = rv.open(stepped.perf_data())
    seen, decoded = calls_seen(stepped, stepped.pid), calls_decoded(recording, stepped, stepped.pid)
    assert shape(decoded) == shape(seen)
    # A return has a packet of its own, and so a time. A direct call is placed between two of them.
    assert max(abs(a.end - b.end) for a, b in zip(seen, decoded, strict=True)) <= 2
    assert max(abs(a.start - b.start) for a, b in zip(seen, decoded, strict=True)) <= 50


def test_library_calls_go_through_their_stubs_into_the_vdso(rv):
    recording = rv.open(stepped_flow(rv, ["library"], flags=BOUND).bundle())
    calls = slices(recording, "call")
    (depth,) = [e["depth"] for e in calls if e["name"] == "library"]
    inside = [e["name"] for e in calls if e["depth"] == depth + 1]
    assert inside == ["getppid@plt", "getppid", "clock_gettime@plt", "clock_gettime"] * 3
    assert len([e for e in calls if e["module"] == "[vdso]" and e["depth"] == depth + 2]) >= 3


@pytest.mark.parametrize("timing", ["tsc", "mtc"])
def test_a_core_is_split_among_its_threads(rv, timing):
    stepped = stepped_flow(rv, ["threads"], "--cores", 2, "--timing", timing, "--turn", 300)
    assert len(stepped.instructions) == 3
    assert_as_seen(rv.open(stepped.perf_data()), stepped)
    if timing == "tsc":  # A bundle does not say how to read finer times.
        assert_as_seen(rv.open(stepped.bundle()), stepped)


def test_a_ring_that_begins_mid_stack_finds_its_callers(rv):
    stepped = stepped_flow(rv, ["deep"], "--sync-period", 64)
    trace = stepped.traces[stepped.pid]
    stepped.traces[stepped.pid] = trace[len(trace) // 5 + 3 :]
    recording = rv.open(stepped.bundle())
    calls = slices(recording, "call")
    outer = [e for e in calls if e.get("open_start")]
    names = ["main", "round_of", "run_all", "deep", *["descend"] * 101, "recursion", "fibonacci"]
    assert [e["name"] for e in outer][: len(names)] == names
    assert [e["depth"] for e in outer] == list(range(len(outer)))
    assert {e["time"] for e in outer} == {calls[0]["time"]}
    decoded = calls_decoded(recording, stepped, stepped.pid)
    assert shape(decoded) == shape(calls_seen(stepped, stepped.pid)[-len(decoded) :])


def assert_resumes(recording, stepped, why, at_least=50):
    (gap,) = slices(recording, "gap")
    assert gap["name"] == why and gap["depth"] == 0 and gap["dur"] > 0
    assert sum(loss["count"] for loss in recording.report["loss"]) == 1
    assert why in recording.text
    decoded = calls_decoded(recording, stepped, stepped.pid)
    after = [call for call in decoded if call.start >= gap["time"] + gap["dur"]]
    assert len(after) >= at_least
    assert shape(after) == shape(calls_seen(stepped, stepped.pid)[-len(after) :])


def test_an_overflow_is_a_gap(rv):
    stepped = stepped_flow(rv, ["recursion"], "--overflow-at", 2100, "--timing", "mtc")
    assert_resumes(rv.open(stepped.perf_data()), stepped, "trace overflowed or paused")


def test_damage_is_a_gap(rv):
    stepped = stepped_flow(rv, ["recursion"], "--sync-period", 200)
    trace = bytearray(stepped.traces[stepped.pid])
    at = trace.index(pt.PSB, 100) - 20
    trace[at : at + 12] = b"\x02\xff" * 6  # Longer than any packet's payload.
    stepped.traces[stepped.pid] = bytes(trace)
    assert_resumes(rv.open(stepped.bundle()), stepped, "decode error")


def test_missing_code_is_a_gap_and_is_named(rv):
    stepped = stepped_flow(rv, ["library", "recursion"], "--sync-period", 32)
    stepped.mappings = [m for m in stepped.mappings if m.path != "[vdso]"]
    recording = rv.open(stepped.bundle())
    assert {gap["name"] for gap in slices(recording, "gap")} == {"missing code"}
    assert Counter(e["name"] for e in slices(recording, "call"))["fibonacci"] >= 400
    assert "in no known file, first at 0x7" in rv.run("report", recording.path).stderr


def test_a_thread_has_a_gap_where_its_core_was_written_over(rv):
    stepped = stepped_flow(rv, ["deep"], "--cores", 2, "--turn", 300)
    stepped.traces[1] = stepped.traces[1][len(stepped.traces[1]) // 2 :]
    recording = rv.open(stepped.bundle())
    gaps = slices(recording, "gap")
    first_away = next(s.time for s in stepped.switches if s.core == 1)
    assert {gap["name"] for gap in gaps} == {"trace lost"} and gaps[0]["time"] == first_away


KERNEL = 0xFFFFFFFF81000000
TIP, ENABLE, FUP = 0x0D, 0x11, 0x1D
TAKEN, DISABLE, MODE_64, PSB_END = b"\x06", b"\x01", b"\x99\x01", b"\x02\x23"


class TypedTrace:
    """No stepper can follow a thread into the kernel, so these packets are typed by hand. The
    program's code is there a second time, as the kernel's."""

    def __init__(self, rv, *options):
        self.rv, self.stepped = rv, stepped_flow(rv, ["tails"], *options, flags=BOUND)
        self.program = self.stepped.code[0]
        rows = [line.split() for line in tool("nm", self.program.path).splitlines()]
        self.labels = {row[2]: int(row[0], 16) for row in rows if len(row) == 3}

    def user(self, opcode, label, offset=0):
        return bytes([opcode | 6 << 5]) + (self.labels[label] + offset).to_bytes(8, "little")

    def kernel(self, opcode, label):
        return self.user(opcode, label, KERNEL - self.stepped.base_of(self.program))

    def outline(self, *packets):
        self.stepped.traces = dict.fromkeys(self.stepped.traces, b"".join(packets))
        path = self.stepped.bundle()
        description = json.loads(path.read_text())
        modules = description["processes"][0]["modules"]
        modules.append(modules[0] | {"loadAddress": hex(KERNEL)})
        path.write_text(json.dumps(description))
        return ["  " * e["depth"] + e["name"] for e in self.rv.open(path).of_type("slice")]


def test_the_kernel_is_a_call_from_wherever_it_is_entered(rv):
    typed = TypedTrace(rv)
    user, kernel = typed.user, typed.kernel
    assert typed.outline(
        pt.PSB + MODE_64 + user(FUP, "in_user") + PSB_END,
        kernel(TIP, "on_system_call") + TAKEN + user(TIP, "after_system_call"),
        user(FUP, "interrupted") + kernel(TIP, "on_interrupt"),
        kernel(TIP, "kernel_work"),  # The retpoline's return.
        kernel(TIP, "after_retpoline") + user(TIP, "interrupted"),
        user(FUP, "interrupted") + kernel(TIP, "device_stub") + user(TIP, "interrupted"),
        kernel(TIP, "on_system_call") + TAKEN + user(TIP, "interrupted"),  # It is restarted.
        kernel(TIP, "on_system_call") + TAKEN + user(TIP, "_start"),  # It was an exec.
    ) == [
        "in_user",
        "  on_system_call",
        "    kernel_work",
        "  on_interrupt",
        "    retpoline",
        "      retpoline",
        "    kernel_work",
        "  stubs",
        *["  on_system_call", "    kernel_work"] * 2,
        "_start",
    ]


def test_a_thread_keeps_its_callers_across_a_switch_in_the_kernel(rv):
    """Its trace stops in one function and starts in another, with no sync point."""
    typed = TypedTrace(rv)
    user, kernel = typed.user, typed.kernel
    assert typed.outline(
        pt.PSB + MODE_64 + user(FUP, "in_user") + PSB_END + kernel(TIP, "on_sleep"),
        kernel(FUP, "trace_stops") + DISABLE + MODE_64 + kernel(ENABLE, "trace_starts"),
        kernel(TIP, "after_switch") + kernel(TIP, "after_schedule"),
        user(TIP, "after_system_call") + kernel(TIP, "on_system_call") + TAKEN + DISABLE,
    ) == [
        "in_user",
        "  on_sleep",
        "    schedule",
        "      switch_out",
        "      switch_in",
        "  on_system_call",
        "    kernel_work",
    ]


def test_a_core_changes_threads_inside_the_kernel(rv):
    """As record sets a core's trace up: with no compressed returns, which only somebody who had
    followed every other thread's calls could read."""
    typed = TypedTrace(rv, "--cores", 1)
    user, kernel, tid = typed.user, typed.kernel, typed.stepped.pid
    turns = (1000, True), (3000, False), (5000, True), (9000, False)
    typed.stepped.switches = [pt.Switch(pt.to_ns(tsc), 0, tid, is_in) for tsc, is_in in turns]

    def at(tsc):
        return b"\x19" + tsc.to_bytes(7, "little")

    assert typed.outline(
        pt.PSB + at(2000) + MODE_64 + user(FUP, "in_user") + PSB_END + kernel(TIP, "on_sleep"),
        at(4000) + kernel(TIP, "before_switch"),
        user(TIP, "leaf", 1 << 30) + TAKEN + kernel(TIP, "on_sleep"),  # Somebody else.
        at(6000) + kernel(TIP, "after_switch") + kernel(TIP, "after_schedule"),
        user(TIP, "after_system_call") + kernel(TIP, "on_system_call"),
        kernel(TIP, "after_work") + DISABLE,
    ) == [
        "in_user",
        "  on_sleep",
        "    schedule",
        "      switch_out",
        "  on_system_call",
        "    kernel_work",
    ]


def test_a_tsc_that_has_outgrown_its_packet(rv):
    """That holds 56 bits, which last 278 days at 3 GHz."""
    stepped = stepped_flow(rv, ["threads"], "--cores", 2, "--start-tsc", (3 << 56) + 10**9)
    assert_as_seen(rv.open(stepped.perf_data()), stepped)


def test_an_unknown_cpu_is_a_warning(rv):
    stepped = stepped_flow(rv, ["recursion"])
    bundle = stepped.bundle(cpu=pt.CPU | {"model": 254})
    assert "libipt does not know the CPU" in rv.run("report", bundle).stderr
    assert_as_seen(rv.open(bundle), stepped)


def test_perf_agrees_on_the_same_bytes(rv):
    if not shutil.which("perf"):
        pytest.skip("needs perf")
    stepped = stepped_flow(rv, ["threads", *EVERY_WAY], "--cores", 2, "--timing", "cyc")
    path = stepped.perf_data()
    perf = rv.spawn("perf", "script", "-f", "-i", path, "--itrace=cre", "-F", "tid,flags,addr")
    rows = [line.split() for line in perf.wait().stdout.splitlines()]
    assert "error" not in perf.stdout
    for tid in stepped.instructions:
        for kind in "call", "return":
            theirs = [int(row[-1], 16) for row in rows if row[:2] == [str(tid), kind]]
            assert theirs == [b.target for b in stepped.branches if (b.tid, b.kind) == (tid, kind)]
    assert_as_seen(rv.open(path), stepped)


def test_every_core_gives_the_same_output(rv):
    stepped = stepped_flow(rv, ["twice", "sorting"], "--fill", 200_000, "--timing", "mtc")
    path = stepped.perf_data()
    one_core = ("taskset", "-c", min(os.sched_getaffinity(0)))
    for format in "jsonl", "perfetto":
        alone = rv.run("export", path, "--format", format, "-o", "-", under=one_core)
        assert alone.stdout_bytes == rv.open(path).export(format)
    assert rv.open(path).thread(stepped.pid)["instructions"] == stepped.instructions[stepped.pid]


def test_noise_in_a_trace_is_survived(rv):
    stepped = stepped_flow(rv, ["threads"], "--cores", 2, "--timing", "cyc", "--sync-period", 200)
    sound, chance = dict(stepped.traces), random.Random(1)
    for _ in range(10):
        for core, trace in sound.items():
            noisy = (chance.randrange(256) if chance.random() < 0.01 else byte for byte in trace)
            stepped.traces[core] = bytes(noisy)
        assert json.loads(rv.run("report", "--json", stepped.perf_data()).stdout)["loss"]
