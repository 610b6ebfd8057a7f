"""A cut, damaged or foreign file gives what can be read and a warning, or the cause."""

import gzip
import json
import random
import struct

import pytest

from harness.rv_file import CHUNK, HEADER, RECORD_HEADER, record, records


def chunks(data):
    return [(start, end) for kind, start, end in records(data) if kind == CHUNK]


def flipped(data, at, bits=0x55):
    return data[:at] + bytes([data[at] ^ bits]) + data[at + 1 :]


@pytest.fixture
def whole(rv):
    """A recording of several chunks: one that streams seals a chunk every so often."""
    script = f"for i in 1 2 3 4; do {rv.program('chain')} 0.02; sleep 0.4; done"
    recording = rv.record("--stream", "--", "sh", "-c", script)
    assert len(chunks(recording.path.read_bytes())) >= 3
    return recording


@pytest.fixture
def small(rv):
    return rv.record("--", rv.program("chain"), 0.03).path.read_bytes()


def read_or_refuse(rv, data):
    """Returns the report, or None if the file is refused with one line that names it."""
    (rv.folder / "bad.rv").write_bytes(data)
    reader = rv.run("report", "--json", "bad.rv", status=None)
    if reader.status == 0:
        return json.loads(reader.stdout_bytes)
    assert reader.status == 1, reader.stderr
    assert reader.stderr.startswith("rearview: bad.rv ") and reader.stderr.count("\n") == 1
    return None


def test_a_cut_file_opens_up_to_the_cut(rv, whole):
    data = whole.path.read_bytes()
    edges = {edge + step for _, *span in records(data) for edge in span for step in (-1, 0)}
    counts = []
    for size in sorted({1, 8, 11, 12, 20, *edges} - {len(data)}):
        if report := read_or_refuse(rv, data[:size]):
            assert "cut off" in " ".join(report["warnings"]), size
            counts.append(report["samples"])
        else:
            assert size < chunks(data)[0][1]
    assert counts == sorted(counts)
    assert 0 < counts[0] < counts[-1] == whole.report["samples"]


def test_a_damaged_chunk_costs_only_its_own_time(rv, whole):
    data = whole.path.read_bytes()
    start, end = chunks(data)[1]
    for place in (start + end) // 2, start - RECORD_HEADER.size + 9:  # The payload, then its size.
        (rv.folder / "bad.rv").write_bytes(flipped(data, place))
        damaged = rv.open("bad.rv")
        assert "damaged" in damaged.report["warnings"][0]
        assert [loss for loss in damaged.of_type("loss") if "missing" in loss["reason"]]
        assert all(sample in whole.samples for sample in damaged.samples)
        assert damaged.samples[0] == whole.samples[0]
        assert damaged.report["end_ns"] == whole.report["end_ns"]
    for command in ("report",), ("export", "-o", "x.pftrace"), ("export", "-o", "x.folded"):
        assert "warning: bad.rv is damaged" in rv.run(*command, "bad.rv").stderr


def test_no_flipped_bit_goes_unnoticed(rv, small):
    dice = random.Random(1)
    for place in [*range(0, 32, 3), *dice.sample(range(len(small)), 40)]:
        report = read_or_refuse(rv, flipped(small, place, 1 << dice.randrange(8)))
        assert report is None or report["warnings"], place


def test_damage_behind_valid_checksums_never_crashes(rv, small):
    dice, spans = random.Random(2), [span for span in records(small) if span[1] < span[2]]
    for turn in range(40):
        kind, start, end = spans[turn % len(spans)]
        payload = small[start:end]
        payload = flipped(payload, dice.randrange(min(len(payload), 80)), dice.randrange(1, 256))
        data = small[: start - RECORD_HEADER.size] + record(kind, payload) + small[end:]
        expected = 0 if read_or_refuse(rv, data) else 1
        rv.run("export", "bad.rv", "-o", "out.pftrace", status=expected)


def test_unknown_records_are_skipped(rv, small):
    newer = small[: len(HEADER)] + record(999, b"new") + small[len(HEADER) :]
    assert read_or_refuse(rv, newer) == read_or_refuse(rv, small) is not None


FOREIGN = {
    "empty": (lambda _: b"", "is empty"),
    "text": (lambda _: b"hello, world\n", "not a Rearview recording"),
    "program": (lambda _: b"\x7fELF" + bytes(60), "it is a program"),
    "gzip": (gzip.compress, "gzip"),
    "line-endings": (lambda data: data.replace(b"\r\n", b"\n"), "line endings"),
    "newer": (lambda data: data[:8] + struct.pack("<I", 99) + data[12:], "version 99"),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_foreign_file_is_named_for_what_it_is(rv, small, kind):
    change, cause = FOREIGN[kind]
    (rv.folder / "bad.rv").write_bytes(change(small))
    for command in ("report",), ("export", "-o", "x.jsonl"), ("view", "--no-browser"):
        failed = rv.run(*command, "bad.rv", status=1)
        assert cause in failed.stderr and failed.stdout == ""
    assert rv.files() == ["bad.rv", "out.rv"]


@pytest.mark.parametrize(("path", "cause"), [("absent.rv", "No such file"), (".", "no files")])
def test_a_path_that_is_no_file(rv, path, cause):
    assert cause in rv.run("report", path, status=1).stderr
