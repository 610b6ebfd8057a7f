"""An explanation's parts add up, keep the frames that matter, and survive a range."""

import json
import re

import pytest

from harness.stage import TESTS

ANSWERS = TESTS / "data/answers"
UNITS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}
TIME = r"([\d.]+) (ns|us|ms|s)"
WITH_TRIGGERS = ["on-slow", "on-slow-unsampled", "kernel-slow-call", "i915-on-busy", "lines"]


def outlines(text):
    """Each explanation's length, and the lengths of its outermost rows."""
    for block in text.split("\n\n"):
        if heading := re.match(rf".*, {TIME}: .* running, ", block):
            rows = re.findall(rf"^ +{TIME}  \S", block, re.MULTILINE)
            yield float(heading[1]) * UNITS[heading[2]], [float(n) * UNITS[u] for n, u in rows]


@pytest.mark.parametrize("name", WITH_TRIGGERS)
def test_the_parts_add_up_to_the_whole(rv, name):
    recording = rv.open(ANSWERS / f"{name}.rv")
    found = list(outlines(recording.text))
    assert found
    for whole_ns, parts_ns in found:
        assert sum(parts_ns) == pytest.approx(whole_ns, rel=0.015)
    for trigger in recording.report["triggers"]:
        length_ns = trigger["end_ns"] - trigger["start_ns"]
        assert sum(cause["dur_ns"] for cause in trigger["causes"]) == length_ns
        roots_ns = sum(row["total_ns"] for row in trigger["call_tree"] if not row["depth"])
        assert roots_ns <= trigger["running_ns"] + trigger["blocked_ns"]


def test_the_slow_functions_own_time_is_shown(rv):
    assert "     49 ms  watched itself\n" in rv.open(ANSWERS / "on-slow.rv").text


@pytest.mark.parametrize("edges", [("5ms", "15ms"), ("35ms", "45ms")], ids=["before", "after"])
def test_a_range_on_either_side_of_the_firing_keeps_the_trigger(rv, edges):
    result = rv.run("report", "--json", ANSWERS / "on-slow.rv", "--between", *edges)
    report = json.loads(result.stdout)
    (trigger,) = report["triggers"]
    assert (trigger["start_ns"], trigger["end_ns"]) == (report["start_ns"], report["end_ns"])
    assert trigger["open_start"] and trigger["open_end"]
    assert trigger["causes"][0]["stack"][-1] == "watched"


def test_library_frames_are_left_out_before_the_programs_own(rv):
    text = rv.open(ANSWERS / "wakers.rv").text
    assert "main > wait_for_timer > nanosleep > ... > do_syscall_64\n" in text


def test_what_a_slow_frame_did_that_the_others_do_not(rv):
    triggers = rv.open(ANSWERS / "vulkan-on-frame.rv").report["triggers"]
    assert triggers[1]["unusual"]["name"] == "present"
    assert [t["causes"][0]["kind"] for t in triggers] == ["running", "display", "gpu"]
