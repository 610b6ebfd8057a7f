"""Probes, addresses and spans between them; labels; percentiles; and `rearview points`."""

import json
import re

import pytest

from harness import MS, as_nobody, caught, retried_from, tool
from harness.retry import Missed

SPAN = "usdt:shop:request__start..request__done"


def the_slow_request(rv, seconds, point, *options):
    limit = f"{point}={round(seconds * 500)}ms"
    command = rv.program("probes"), seconds
    recording = rv.record("--on-slow", limit, *options, "--after", "1m", "--", *command)
    told = recording.recorder.told
    # A busy machine can hold up a quick request too.
    middle_ns = (told["start"] + told["end"]) // 2
    triggers = [t for t in recording.report["triggers"] if t["start_ns"] < middle_ns < t["end_ns"]]
    (trigger,) = caught(triggers, "the slow request, whose wait a starved recorder cannot read")
    assert told["start"] <= trigger["start_ns"] and trigger["end_ns"] <= told["end"] + MS
    assert trigger["end_ns"] - trigger["start_ns"] >= seconds * 999 * MS
    return recording, trigger


@as_nobody
@pytest.mark.parametrize("point", [SPAN, "work"])
@retried_from(0.1)
def test_a_slow_request_carries_its_labels_and_what_is_usual(rv, seconds, point):
    labels = "--label", "id=arg0", "--label", "text=str(arg1)"
    recording, trigger = the_slow_request(rv, seconds, point, *labels)
    assert trigger["name"] == ("request" if point == SPAN else "work")
    if "backed off" in recording.recorder.stderr:
        raise Missed("the breakpoints backed off, so not every request was seen")
    assert trigger["labels"]["id"] == (-2 if point == SPAN else 2**64 - 2)
    caught(trigger["labels"].keys() - {"id"}, "a string that was read in time")
    assert trigger["labels"]["text"] == "slow \x1b[2J<b>" and trigger["title"] == "shop: slow"
    assert "\x1b" not in recording.recorder.stderr
    assert trigger["usual"]["count"] == 300 and trigger["usual"]["p50_ns"] >= 100_000


@retried_from(0.04)
def test_a_span_between_addresses_reads_no_memory_unasked(rv, seconds):
    notes = tool("readelf", "-n", rv.program("probes"))
    start, done = (
        int(re.search(rf"request__{name}\s+Location: (\w+)", notes)[1], 16)
        for name in ("start", "done")
    )
    recording, trigger = the_slow_request(rv, seconds, f"probes+{start:#x}..probes+{done:#x}")
    assert not trigger["labels"] and "<b>" not in json.dumps(recording.events)


def test_a_percentile_needs_no_guess(rv):
    options = "--on-slow", f"{SPAN}=p99", "--after", "1m"
    recording = rv.record(*options, "--", rv.program("probes"), 0.1)
    triggers = recording.report["triggers"]
    assert triggers[-1]["start_ns"] >= recording.recorder.told["start"] and len(triggers) < 40
    assert all(trigger["usual"]["count"] >= 100 for trigger in triggers)


@as_nobody
@pytest.mark.parametrize("options", [(), ("--enable-probes",)], ids=["unasked", "asked"])
def test_a_semaphore_is_raised_only_on_request_and_lowered_again(rv, options):
    target = rv.spawn(rv.program("probes"), 0).wait_for("ready")
    recorder = rv.start_recording("-p", target.pid, "--on-call", "usdt:shop:audit", *options)
    target.send().wait_for("end")
    recording = recorder.finish() if options else recorder.stop()
    target.send().wait(status=0)
    if options:
        assert recording.report["triggers"][0]["args"] == {"arg0": 0}
    else:
        assert re.search("saw 0 hits; .* --enable-probes", recorder.stderr)


@as_nobody
@retried_from(0.12)
def test_every_instance_of_a_template_is_timed(rv, seconds):
    options = "--on-slow", f"step={round(seconds * 250)}ms", "--after", "1m"
    recording = rv.record(*options, "--", rv.program("instances"), seconds)
    calls = [json.loads(line) for line in recording.recorder.stdout.splitlines()]
    triggers = recording.report["triggers"]
    caught(triggers, "both calls, which a starved recorder cannot tell from many", at_least=2)
    for trigger, call in zip(triggers[-2:], calls, strict=True):
        assert call["start"] - MS < trigger["start_ns"] < trigger["end_ns"] < call["end"] + MS
        assert trigger["end_ns"] - trigger["start_ns"] > seconds * 250 * MS


def test_on_call_sees_an_instance_that_has_no_breakpoint(rv):
    recording = rv.record("--on-call", "step", "--after", "1m", "--", rv.program("instances"), 0.05)
    for call in map(json.loads, recording.recorder.stdout.splitlines()):
        during = range(call["start"], call["end"])
        assert sum(trigger["time_ns"] in during for trigger in recording.report["triggers"]) == 1


def test_points_lists_what_readelf_does(rv):
    program = rv.program("probes")
    names = re.findall(r"Provider: (\w+)\s+Name: (\w+)", tool("readelf", "-n", program))
    points = json.loads(rv.run("points", "--json", program).stdout)["points"]
    probes = {point["name"]: point["arguments"] for point in points if point["kind"] == "usdt"}
    assert probes.keys() == {f"usdt:{provider}:{name}" for provider, name in names}
    assert probes["usdt:shop:request__start"] == 2
    assert rv.run("points", program, "wor?").stdout.split() == ["work", "probes"]
    assert "matches 'nothing'" in rv.run("points", program, "nothing", status=1).stderr


@as_nobody
def test_points_of_a_live_process_come_most_sampled_first(rv):
    rv.require_perf()
    target = rv.spawn(rv.program("calls"), "in_progress", 1000, "spin").wait_for("ready")
    lines = rv.run("points", "-p", target.pid).stdout.splitlines()
    names = [line.split()[0] for line in lines]
    assert names.index("watched") < 4 < names.index("never_called")


@pytest.mark.parametrize(
    ("options", "status", "advice"),
    [
        (("--label", "id=arg0"), 2, "needs --on-slow or --on-call"),
        (("--on-slow", "work=1s", "--label", "id=rdi"), 2, "NAME=argN"),
        (("--on-call", "work", "--label", "text=str(arg1)"), 2, "while its span lasts"),
        (("--on-call", "work", "--enable-probes"), 2, "usdt:PROVIDER:NAME"),
        (("--on-slow", "usdt:shop:request__start..gone=1s"), 1, "no probe named 'gone'"),
        (("--on-call", "probes+0xffffff"), 1, "no code at 0xffffff"),
        (("--sampler", "proc", "--on-slow", f"{SPAN}=1s"), 1, "needs hardware breakpoints"),
    ],
)
def test_bad_points_and_labels(rv, options, status, advice):
    failed = rv.run("record", *options, "--", rv.program("probes"), 0, status=status)
    assert advice in failed.stderr and failed.stdout == ""
