"""Hardware events and branch records, on a mock of the kernel that perf is run against too."""

import json
import os
import platform

import pytest

from harness import as_root, caught, has_calls, retried, retried_from
from harness.kernel import run_perf, with_files

pytestmark = as_root

PMUS = "/sys/bus/event_source/devices"
BASIC_PMUS = {"software/type": 1, "tracepoint/type": 2, "breakpoint/type": 5}
CPU = {
    "cpu/type": 4,
    "cpu/format/event": "config:0-7,32-35",
    "cpu/format/umask": "config:8-15",
    "cpu/format/inv": "config:23",
    "cpu/format/ldlat": "config1:0-15",
    "cpu/events/slow_loads": "event=0xcd,umask=0x1,ldlat=3",
    "cpu/caps/branches": 8,
}
LEVELS = ["main", *(f"level{number}" for number in range(1, 13))]


def machine(rv, pmus=CPU, **variables):
    env = {"LD_PRELOAD": rv.mock("lbr"), "MOCK_LOG": rv.folder / "opened"} | variables
    return {"env": env, "under": with_files(rv, PMUS, BASIC_PMUS | pmus)}


def opened(rv, *ignored):
    """The kinds of event that have been opened on a CPU since the last call."""
    events = [json.loads(line) for line in (rv.folder / "opened").read_text().splitlines()]
    (rv.folder / "opened").unlink()
    kinds = []
    for event in events:
        kind = {key: value for key, value in event.items() if key not in ignored}
        # Both tools first try the kernel with cycles at other rates than the tests ask for.
        if event["cpu"] >= 0 and event["period"] in (777, 500_000) and kind not in kinds:
            kinds.append(kind)
    return kinds


def descent(rv, seconds):
    if platform.machine() != "x86_64":
        pytest.skip("this machine has no LBR")
    flags = "-fno-omit-frame-pointer", "-fno-shrink-wrap", "-falign-functions=1024"
    return "--", rv.program("descent", *flags), seconds


def running_in(recording, function):
    samples = [sample for sample in recording.samples if sample["stack"][-1:] == [function]]
    return caught(samples, f"a sample in {function}")


def test_events_are_encoded_as_perf_encodes_them(rv):
    events = (
        "instructions:u,branch-misses:kpp,cache-misses:D,ref-cycles:I,bus-cycles:G,r1a8",
        "L1-dcache-load-misses,LLC-stores,dTLB-prefetch-misses,branch-loads",
        "cpu/event=0x28f,umask=3,inv/k,cpu/slow_loads,ldlat=31/,cpu/r2b9/,slow_loads",
        "{stalled-cycles-frontend,cpu/config=0x77,period=500000/}:u",
    )
    options = "-F", 777, *(word for event in events for word in ("-e", event)), "--", "true"
    run_perf(rv, "record", "--no-buildid", "--no-bpf-event", *options, **machine(rv))
    expected = opened(rv, "cpu", "exclude_guest")
    rv.record(*options, **machine(rv))
    assert len(expected) == 16
    assert opened(rv, "cpu", "exclude_guest") == expected


def test_libpfm4_names(rv):
    """Intel's manual gives L2_RQSTS.MISS on Skylake as event 24H, umask 3FH."""
    if platform.machine() != "x86_64":
        pytest.skip("this machine has no LBR")
    kernel = machine(rv, LIBPFM_FORCE_PMU="skl")
    rv.record("-F", 777, "-e", "L2_RQSTS:MISS:u", "--", "true", **kernel)
    (event,) = opened(rv, "cpu")
    assert (event["type"], event["config"] & 0xFFFF, event["exclude_kernel"]) == (4, 0x3F24, 1)
    for name, message in ("L2_RQSTS:MIS", "libpfm4 cannot encode"), ("L2_RQST", "mean L2_RQSTS"):
        assert message in rv.run("record", "-e", name, "--", "true", status=2, **kernel).stderr


def test_the_most_precision_and_a_weak_group(rv):
    events = "instructions:P,{r1,r2,r3,r4,r5}:W"
    rv.record("-F", 777, "-e", events, "--", "true", **machine(rv))
    kinds = [(kind["config"], kind["precise"], kind["member"]) for kind in opened(rv, "cpu")]
    assert kinds == [(1, 2, 0), *((config, 0, 0) for config in range(1, 6))]


@retried_from(0.4)
def test_cycles_are_weighed_by_each_samples_period(rv, seconds):
    command = "-e", "cycles", "--stack-size", 0, "--", rv.program("shares"), seconds
    recording = rv.record(*command, **machine(rv, MOCK_ADAPTS="1"))
    recording.require_no_loss()
    periods = [sample["weight"] for sample in recording.samples]
    assert max(periods) > 20 * min(periods)
    told, folded = recording.recorder.told, recording.export("folded").decode().splitlines()
    counts = []
    for name in "larger_share", "smaller_share":
        assert recording.function(name)["total_ns"] == pytest.approx(told[name], rel=0.2)
        counts.append(sum(int(line.split()[-1]) for line in folded if name in line))
    assert counts[0] / sum(counts) == pytest.approx(0.75, abs=0.05)


@pytest.mark.parametrize("takes_types", [True, False])
def test_each_kind_of_core_counts_on_its_own_cpus(rv, takes_types):
    first, *others = sorted(os.sched_getaffinity(0))
    last = others[-1] if others else first + 1
    pmus = {"cpu_core/type": 4, "cpu_core/cpus": first, "cpu_atom/type": 10, "cpu_atom/cpus": last}
    kernel = machine(rv, pmus, **({} if takes_types else {"MOCK_NO_TYPE": "1"}))
    rv.record("-F", 777, "-e", "instructions", "--", "true", **kernel)
    places = {(kind["config"], kind["cpu"]) for kind in opened(rv)}
    assert places == {(takes_types * 4 << 32 | 1, first), (takes_types * 10 << 32 | 1, last)}


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (("-e", "cpu/event=0x1000/"), 2, "the term has 12 bits"),
        (("-e", "cpu/umsk=1/"), 2, "did you mean umask?"),
        (("-e", "cycles:ppp"), 1, "use :P"),
        (("-e", "{r1,r2,r3,r4,r5}"), 1, "r5 does not fit in the group of r1"),
        (("--branches", "any"), 1, "does not record that kind of branch"),
    ],
)
def test_what_the_hardware_cannot_do(rv, options, status, message):
    kernel = machine(rv, MOCK_NO_LBR="1")
    assert message in rv.run("record", *options, "--", "true", status=status, **kernel).stderr


@pytest.mark.parametrize(("kind", "has_counters"), [("any", True), ("call", False)])
@retried
def test_branches(rv, seconds, kind, has_counters):
    pmus = CPU | ({"cpu/caps/branch_counter_nr": 4} if has_counters else {})
    recording = rv.record("-F", 777, "--branches", kind, *descent(rv, seconds), **machine(rv, pmus))
    (event,) = opened(rv, "cpu")
    assert event["branches"] == {"any": 1 << 3, "call": 1 << 4}[kind] | has_counters << 19
    for sample in running_in(recording, "level12"):
        assert has_calls(sample, *LEVELS) and len(sample["branches"]) == 8
        for i, branch in enumerate(sample["branches"]):
            assert branch["from"]["function"] == f"level{11 - i}"
            assert (branch["to"]["function"], branch["to"]["offset"]) == (f"level{12 - i}", 0)
            assert (branch["mispredicted"], branch["cycles"]) == (i == 0, 10 + i)
            assert branch.get("counters") == (1 + i if has_counters else None)


@retried
def test_call_stacks_are_stitched_past_the_hardwares_depth(rv, seconds):
    recording = rv.record("--branches", "stack", *descent(rv, seconds), **machine(rv))
    for depth, function in enumerate(LEVELS[1:], start=2):
        for sample in running_in(recording, function):
            assert len(sample["branches"]) <= 8
            assert sample["stack"][-depth:] == LEVELS[:depth]


@retried
def test_perf_believes_the_mock_and_stitches_alike(rv, seconds):
    options = "--no-buildid", "--no-bpf-event", "-e", "cycles:u", "--call-graph", "lbr"
    run_perf(rv, "record", *options, *descent(rv, seconds), **machine(rv))

    def deepest(*options, frames=1):
        text = run_perf(rv, "script", "-i", "perf.data", "-F", "ip,sym", *options).stdout
        stacks = [[line.split()[1] for line in s.splitlines() if line] for s in text.split("\n\n")]
        found = [s[::-1] for s in stacks if s[:1] == ["level12"] and len(s) >= frames]
        return caught(found, f"a sample in level12 with {frames} frames")[-1]

    assert deepest() == LEVELS[-9:]
    # perf can stitch only where earlier samples show the callers.
    assert deepest("--stitch-lbr", frames=13)[-13:] == LEVELS


@pytest.mark.parametrize("stack_size", ["0", "8K"])
@retried
def test_a_guests_addresses_get_none_of_the_hosts_names(rv, seconds, stack_size):
    options = "-e", "cycles,instructions:H", "--stack-size", stack_size
    recording = rv.record(
        *options, "--", rv.program("chain"), seconds, **machine(rv, MOCK_GUEST="1")
    )
    caught({sample["event"] for sample in recording.samples}, "both events", at_least=2)
    for sample in recording.samples:
        is_in_guest = sample["event"] == "cycles"
        assert sample.get("guest", False) == is_in_guest
        assert any(name.startswith("[guest]") for name in sample["stack"][-1:]) == is_in_guest
        assert len(sample["stack"]) == 1 or stack_size != "0" or not is_in_guest
