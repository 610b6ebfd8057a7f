"""A file that a release stored opens, whole, in every later one.

tests/data has a recording of examples/spiky.c in each format version, beside the events that the
release which wrote it read from it. Those files never change.
"""

import gzip
import json
from pathlib import Path

import pytest

DATA = Path(__file__).parent.parent / "data"


@pytest.mark.parametrize("version", [1])
def test_a_stored_file_keeps_its_content(rv, version):
    path = rv.copy(DATA / f"version-{version}.rv")
    exported = rv.run("export", path, "--format", "jsonl", env={"TZ": "UTC"})
    assert exported.stderr == ""
    events = [json.loads(line) for line in exported.stdout.splitlines()]
    lines = gzip.decompress((DATA / f"version-{version}.jsonl.gz").read_bytes()).splitlines()
    stored = [json.loads(line) for line in lines]
    assert {event["type"] for event in stored} >= {"sample", "blocked", "mark", "trigger"}
    # Later releases may add fields and types.
    events = [event for event in events if event["type"] in {old["type"] for old in stored}]
    assert [
        {key: new[key] for key in old} for new, old in zip(events, stored, strict=True)
    ] == stored
