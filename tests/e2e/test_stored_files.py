"""A file that a release stored opens, whole, in every later one.

tests/data has recordings with every type of record and every raw format, each beside the events
that the release which wrote it read from it. Those files never change.
"""

import gzip
import json
from pathlib import Path

import pytest

from harness import rv_file
from harness.pt_machine import needs_x86

DATA = Path(__file__).parent.parent / "data"


def test_the_stored_files_have_every_record_and_raw_format():
    types, formats = set(), set()
    for path in DATA.glob("*.rv"):
        data = path.read_bytes()
        for kind, start, end in rv_file.records(data):
            types.add(kind)
            if kind == rv_file.BLOCK:
                formats.add(rv_file.Reader(data[start:end]).string())
    assert types == {1, 2, 3, 4, 5, 6}
    assert formats == {"slices", "calls", "i915", "intel-pt"}


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("version-1", {"sample", "blocked", "mark", "trigger"}),
        ("version-1-raw", {"sample", "slice", "counter", "call", "zone", "gpu", "frame"}),
        pytest.param("version-1-intel-pt", {"slice", "call"}, marks=needs_x86),
    ],
)
def test_a_stored_file_keeps_its_content(rv, name, contents):
    path = rv.copy(DATA / f"{name}.rv")
    exported = rv.run("export", path, "--format", "jsonl", env={"TZ": "UTC"})
    assert exported.stderr == ""
    events = [json.loads(line) for line in exported.stdout.splitlines()]
    lines = gzip.decompress((DATA / f"{name}.jsonl.gz").read_bytes()).splitlines()
    stored = [json.loads(line) for line in lines]
    assert {event.get(key) for event in stored for key in ("type", "kind")} >= contents
    # Later releases may add fields and types.
    events = [event for event in events if event["type"] in {old["type"] for old in stored}]
    assert [
        {key: new[key] for key in old} for new, old in zip(events, stored, strict=True)
    ] == stored
