"""A stripped Go program with cgo, against its source's marks."""

import json
import re
import shutil

import pytest

from harness import caught, has_calls, retried_from
from harness.stage import TESTS

SOURCE = TESTS / "programs" / "server.go"
LINE = {
    mark[1]: number
    for number, text in enumerate(SOURCE.read_text().splitlines(), 1)
    if (mark := re.search(r"// ([A-Z]+)$", text))
}
ROOT = ["runtime.goexit", "runtime.main", "main.main", "main.handle"]


@retried_from(0.06)
def test_names_inlined_calls_lines_and_switches_of_stack(rv, seconds):
    if not (go := shutil.which("go")):
        pytest.skip("Go is not installed")
    rv.spawn(go, "build", "-ldflags=-s -w", "-o", "server", SOURCE).wait(0)
    recording = rv.record("--", "./server", seconds)

    for sample in recording.samples_in("main.round", at_least=20):
        if "runtime.sigtramp" not in sample["stack"]:
            assert sample["complete"] and sample["stack"][:4] == ROOT, sample["stack"]
            assert has_calls(sample, "main.compute", "main.round")
    # These frames are larger than the copy of the stack.
    assert 61 in {sample["stack"].count("main.descend") for sample in recording.samples}

    for switch, caller in ("time.now", "main.readClock"), ("runtime.asmcgocall", "main.callC"):
        whole = [s for s in recording.samples_in(switch, at_least=20) if s["complete"]]
        assert len(whole) >= 0.8 * len(recording.samples_in(switch))
        assert sum(s["stack"][:5] == [*ROOT, caller] for s in whole) >= 0.8 * len(whole)
    assert any(has_calls(s, "runtime.cgocall", "runtime.asmcgocall") for s in recording.samples)
    for wait in recording.blocks_in("runtime.sysmon"):
        assert wait["complete"] and wait["stack"][0] == "runtime.mstart", wait["stack"]

    text = rv.run("export", "out.rv", "--lines", "--format", "jsonl").stdout
    events = [json.loads(line) for line in text.splitlines()]
    inlined = [e for e in events if e["type"] == "sample" and e["stack"][-1:] == ["main.mix"]]
    for sample in caught(inlined, "a sample in mix"):
        assert sample["stack"][-3:] == ["main.compute", "main.round", "main.mix"]
        assert [(p["file"], p["line"], p.get("inlined", False)) for p in sample["lines"][-3:]] == [
            (str(SOURCE), LINE[mark], mark != "COMPUTE") for mark in ("COMPUTE", "ROUND", "MIX")
        ]
