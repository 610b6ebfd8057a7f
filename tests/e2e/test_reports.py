"""The report and the text exports tell one story."""

import collections
import json
import re

import pytest

from harness import caught, retried, retried_from

SCREEN_COLUMNS, SCREEN_ROWS = 100, 60


@retried_from(0.1)
def test_the_text_names_threads_functions_and_waits(rv, seconds):
    script = f"{rv.program('chain')} {seconds} & {rv.program('waits')} {seconds}; wait"
    recording = rv.record("--", "sh", "-c", script)
    recording.samples_in("inner", at_least=50)
    recording.blocks_in("sleeps")
    text = recording.text
    assert re.search(r"running +preempted +blocked +Thread\n.* chain \(\d+\)", text)
    assert re.search(r"by self time\n.*% +inner +chain\n", text)
    assert re.search(r"by total time\n", text)
    assert "outer > middle > inner" in text.partition("Call tree")[2]
    assert re.search(r"sleeps|locks|hold", text.partition("Where threads blocked")[2])
    assert "Loss:" in text


def test_the_text_fits_a_screen_however_much_happened(rv):
    long_name = rv.program("chain", f'-DLABEL="{"very_long_" * 40}"')
    script = (
        f"{long_name} 0.1; {rv.program('maze')} 0.1; {rv.program('waits')} 0.01;"
        " for i in $(seq 40); do sleep 0.01 & done; wait"
    )
    recording = rv.record("--", "sh", "-c", script)
    assert len(recording.report["threads"]) > 40
    lines = recording.text.splitlines()
    assert len(lines) <= SCREEN_ROWS
    assert [line for line in lines if len(line) > SCREEN_COLUMNS] == []
    assert "more threads" in recording.text


@retried_from(0.05)
def test_json_totals_are_those_of_the_samples(rv, seconds):
    recording = rv.record("--", rv.program("stacks"), seconds, "recurse", 5)
    recording.samples_in("leaf", at_least=20)
    report, samples = recording.report, recording.samples
    assert report["samples"] == len(samples) == sum(row["samples"] for row in report["threads"])
    assert report["complete_samples"] == sum(sample["complete"] for sample in samples)
    for name in "main", "recurse", "leaf":
        row = recording.function(name)
        assert row["total_samples"] == sum(name in sample["stack"] for sample in samples)
        assert row["self_samples"] == sum(sample["stack"][-1:] == [name] for sample in samples)
    roots = [row for row in report["call_tree"] if row["depth"] == 0]
    assert sum(row["total_ns"] for row in roots) == report["sampled_ns"]
    depths = [row["depth"] for row in report["call_tree"] if row["name"] == "recurse"]
    assert depths == list(range(depths[0], depths[0] + 5))


FIELDS = {
    "sample": {"pid": int, "tid": int, "cpu": int, "event": str, "weight": int}
    | {"stack": list, "complete": bool},
    "blocked": {"pid": int, "tid": int, "dur": int},
    "preempted": {"pid": int, "tid": int, "dur": int},
    "loss": {"count": int, "reason": str},
}


@retried
def test_jsonl_is_in_time_order_with_the_promised_fields(rv, seconds):
    events = rv.record("--", rv.program("crowd"), seconds).events
    caught({e["type"] for e in events} - {"loss"}, "each kind of event", at_least=3)
    assert [e["time"] for e in events] == sorted(e["time"] for e in events)
    for event in events:
        promised = FIELDS[event["type"]] | {"time": int}
        assert {key: type(event.get(key)) for key in promised} == promised


@retried_from(0.05)
def test_folded_stacks_count_the_samples(rv, seconds):
    recording = rv.record("--", rv.program("shares"), seconds)
    recording.samples_in("smaller_share", at_least=5)
    folded = collections.Counter()
    for line in recording.export("folded").decode().splitlines():
        stack, count = line.rsplit(" ", 1)
        folded[stack] += int(count)
    whole = collections.Counter(";".join(s["stack"]) for s in recording.samples if s["complete"])
    assert whole and {stack: folded[stack] for stack in whole} == whole
    assert folded.total() == len(recording.samples)


@pytest.mark.parametrize(
    ("suffix", "format"), [("jsonl", "jsonl"), ("folded", "folded"), ("pftrace", "perfetto")]
)
def test_the_suffix_picks_the_format_and_stdin_is_a_file_like_any_other(rv, suffix, format):
    recording = rv.record("--", rv.program("chain"), 0.05)
    expected = recording.export(format)
    assert expected
    rv.run("export", recording.path, "-o", f"out.{suffix}")
    assert (rv.folder / f"out.{suffix}").read_bytes() == expected
    piped = rv.spawn("sh", "-c", f"cat out.rv | {rv.rearview} export - --format {format}").wait()
    assert piped.stdout_bytes == expected


def test_export_will_not_overwrite_the_recording(rv):
    recording = rv.record("--", "true")
    failed = rv.run("export", "out.rv", "--format", "jsonl", "-o", "./out.rv", status=2)
    assert "the recording itself" in failed.stderr
    assert json.loads(rv.run("report", "--json", recording.path).stdout)["exit_status"] == 0


@retried_from(0.05)
def test_groups_add_up_to_the_samples(rv, seconds):
    recording = rv.record("--", rv.program("family"), seconds)
    caught({sample["pid"] for sample in recording.samples}, "processes", at_least=2)
    caught(recording.samples, "samples", at_least=100)

    def counts(by, key):
        report = json.loads(rv.run("report", "--json", "--by", by, recording.path).stdout)
        return {group[key]: group["samples"] for group in report["groups"] if group["samples"]}

    assert counts("process", "pid") == collections.Counter(s["pid"] for s in recording.samples)
    assert counts("thread", "tid") == collections.Counter(s["tid"] for s in recording.samples)
    modules = counts("module", "name")
    assert sum(modules.values()) == len(recording.samples)
    assert max(modules, key=modules.get).endswith("family")
