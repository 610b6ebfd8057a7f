"""Every report and export of the stored recordings is as it was, to the byte.

tests/data/answers has recordings from every source and with every kind of trigger. Beside each,
NAME.txt.xz holds a list of commands and what they printed; `xzless` shows it. Binary formats are
decompressed and listed field by field, so the version of a compression library does not matter.

When a change to the output is intended, read the differences that this test shows, and then run:

    make test PYTEST_ARGS='tests/e2e/test_stored_answers.py --rewrite-answers'
"""

import difflib
import gzip
import hashlib
import itertools
import json
import lzma
import re
import shlex
import shutil
import zlib
from pathlib import Path

import pytest

from harness import i915
from harness.pt_machine import needs_x86

DATA = Path(__file__).parent.parent / "data"
ANSWERS = DATA / "answers"
RECORDINGS = sorted(path for end in ("rv", "data", "record") for path in DATA.glob(f"**/*.{end}"))
MERGING_FORMATS = "folded", "pprof", "svg"
FORMATS = "jsonl", "perfetto", *MERGING_FORMATS
COMPRESSED_PACKETS = 50  # The field of Perfetto's TracePacket.
LONGEST_ANSWER = 1_000_000  # Of a longer one, the start and a digest are kept.
PROMPT = "$ rearview "


def fields(data):
    """The numbers and values of a protobuf message. Raises ValueError if it is not one."""
    found, at = [], 0

    def varint():
        nonlocal at
        value = shift = 0
        while at < len(data):
            byte, at = data[at], at + 1
            value, shift = value | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                return value
        raise ValueError("a number is cut off")

    while at < len(data):
        number, wire_type = divmod(varint(), 8)
        if number == 0 or wire_type not in (0, 1, 2):
            raise ValueError("not a field")
        if wire_type == 0:
            found.append((number, varint()))
            continue
        size = varint() if wire_type == 2 else 8
        value, at = data[at : at + size], at + size
        if len(value) < size:
            raise ValueError("a field is cut off")
        found.append((number, value if wire_type == 2 else f"fixed64({value.hex()})"))
    return found


def show_field(number, value):
    if not isinstance(value, bytes):
        return f"{number}:{value}"
    if re.fullmatch(rb"[ -~]*", value):
        return f"{number}:{value.decode()!r}"
    try:
        return f"{number}:{{{' '.join(show_field(*field) for field in fields(value))}}}"
    except ValueError:
        return f"{number}:{value!r}"


def show_perfetto(data):
    """A line for each packet, whether it was compressed or not."""
    lines = []
    for number, packet in fields(data):
        batch = dict(fields(packet)).get(COMPRESSED_PACKETS)
        lines.append(
            show_perfetto(zlib.decompress(batch)) if batch else show_field(number, packet) + "\n"
        )
    return "".join(lines)


def show_pprof(data):
    return "".join(show_field(*field) + "\n" for field in fields(gzip.decompress(data)))


def show_folder(folder):
    def show_file(path):
        data = path.read_bytes()
        return data.decode() if path.suffix == ".json" else hashlib.sha256(data).hexdigest()

    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return "".join(f"{path.relative_to(folder)}: {show_file(path)}\n" for path in files)


class Transcript:
    """What each command printed, by its arguments."""

    def __init__(self, rv):
        self.rv, self.answers = rv, {}
        (rv.folder / "metrics").mkdir()
        (rv.folder / "metrics/oa-kblgt2.xml").write_text(i915.SMALL_SET)
        (rv.folder / "symfs").mkdir()
        for path in ANSWERS.glob("symfs/*.xz"):
            (rv.folder / "symfs" / path.stem).write_bytes(lzma.decompress(path.read_bytes()))

    def run(self, *arguments, show=bytes.decode):
        env = {"TZ": "UTC", "REARVIEW_OA_METRICS": "metrics"}
        process = self.rv.run(*arguments, env=env, status=None)
        text = show(process.stdout_bytes) if process.status == 0 else f"status {process.status}\n"
        if len(text) > LONGEST_ANSWER:
            text = (
                f"{text[:10_000]}\n... with SHA-256 {hashlib.sha256(text.encode()).hexdigest()}\n"
            )
        said = "".join(f"stderr: {line}\n" for line in process.stderr.splitlines())
        self.answers[shlex.join(map(str, arguments))] = text + said
        return text

    def report(self, *arguments):
        """Returns the JSON."""
        self.run("report", *arguments)
        return self.run("report", "--json", *arguments)

    def export(self, formats, *arguments):
        for format in formats:
            show = {"perfetto": show_perfetto, "pprof": show_pprof}.get(format, bytes.decode)
            self.run("export", "--format", format, *arguments, show=show)

    def check(self, name, config):
        __tracebackhide__ = True
        path = ANSWERS / f"{name}.txt.xz"
        text = lzma.decompress(path.read_bytes()).decode() if path.exists() else ""
        stored = dict(part.split("\n", 1) for part in text.split(f"\n{PROMPT}")[1:])
        changes = [
            difference(command, stored.get(command, ""), self.answers.get(command, ""))
            for command in stored | self.answers
            if stored.get(command) != self.answers.get(command)
        ]
        if changes and config.getoption("rewrite_answers", False):
            parts = (f"\n{PROMPT}{command}\n{answer}" for command, answer in self.answers.items())
            path.write_bytes(lzma.compress("".join(parts).encode()))
        elif changes:
            pytest.fail(f"{len(changes)} answers changed\n\n" + "\n\n".join(changes[:8]), False)


def difference(command, stored, found):
    def lines(text):
        """A long line of JSON is broken before each object, so that the change shows."""
        return re.sub(r'(?<=[,\[])(?=\{")', "\n  ", text).split("\n")

    diff = difflib.unified_diff(lines(stored), lines(found), "stored", "found", n=2, lineterm="")
    return "\n".join([PROMPT + command, *itertools.islice(diff, 40)])


def ranges(report):
    """The middle third, the inside of the first trigger, and from the first marker to the next."""

    def middle(start_ns, end_ns):
        third_ns = (end_ns - start_ns) // 3
        return [f"{ns - report['start_ns']}ns" for ns in (start_ns + third_ns, end_ns - third_ns)]

    yield middle(report["start_ns"], report["end_ns"])
    spans = [t for t in report["triggers"] if t.get("end_ns", 0) > t.get("start_ns", 0)]
    for trigger in spans[:1]:
        yield middle(max(trigger["start_ns"], report["start_ns"]), trigger["end_ns"])
    if report["marks"]:
        yield ["1", "2"] if len(report["marks"]) > 1 else ["start", "1"]


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem, marks=[needs_x86] * ("intel-pt" in path.name))
        for path in RECORDINGS
        if not path.name.startswith("large-")
    ],
)
def test_one_recording(rv, pytestconfig, path):
    name, transcript = rv.copy(path).name, Transcript(rv)
    has_binary = name.startswith("lines")
    file = (name, "--symfs", "symfs") if has_binary else (name,)
    report = json.loads(transcript.report(*file))
    transcript.export(FORMATS, *file)
    transcript.export(MERGING_FORMATS, "--blocked", *file)
    for group in "process", "thread", "module", "cgroup":
        transcript.report("--by", group, *file)
    for edges in ranges(report):
        transcript.report("--between", *edges, *file)
        transcript.export(FORMATS, "--between", *edges, *file)
        transcript.export(("folded", "svg"), "--blocked", "--between", *edges, *file)
    events = [row["name"] for row in report.get("events", [])]
    for event in events if len(events) > 1 else ():
        transcript.report("--event", event, *file)
        transcript.export(FORMATS, "--event", event, *file)
    if has_binary:
        transcript.report("--lines", *file)
        transcript.report("--lines", "--between", *next(ranges(report)), *file)
        transcript.export(FORMATS, "--lines", *file)
        transcript.export(MERGING_FORMATS, "--lines", "--blocked", *file)
    if "intel-pt" in name:
        bundle = rv.folder / "bundle"
        transcript.run(
            "export", "--format", "lldb", "-o", "bundle", name, show=lambda _: show_folder(bundle)
        )
    if "i915" in name:
        transcript.run("i915", "read", "-c", "all", name)
        transcript.run("i915", "read", "--csv", "-r", name)
    transcript.check(path.stem, pytestconfig)


@pytest.mark.parametrize("path", sorted(ANSWERS.glob("large-*.rv")), ids=lambda path: path.stem)
def test_a_large_recording(rv, pytestconfig, path):
    name, transcript = rv.copy(path).name, Transcript(rv)
    transcript.report(name)
    transcript.export(("jsonl", "perfetto"), name)
    transcript.check(path.stem, pytestconfig)


def test_several_recordings(rv, pytestconfig):
    transcript = Transcript(rv)
    for path in RECORDINGS:
        shutil.copy(path, rv.folder)
    mixed = "processes.rv", "wakers.rv", "ptrace-on-slow.rv", "jit.rv", "version-1.rv"
    for options in (), ("--blocked",):
        transcript.export(MERGING_FORMATS, *options, *mixed)
        transcript.export(
            MERGING_FORMATS, *options, "--between", 1, 2, "markers.rv", "markers-wait.rv"
        )
    transcript.export(MERGING_FORMATS, "--lines", "--symfs", "symfs", "lines.rv", "lines-perf.data")
    transcript.export(MERGING_FORMATS, "--event", "cpu-clock", "several-events.rv", "waits.rv")
    transcript.export(MERGING_FORMATS, "waits.rv", "guest.rv")
    transcript.check("several-recordings", pytestconfig)


def test_what_is_refused_or_damaged(rv, pytestconfig):
    transcript = Transcript(rv)
    whole = rv.copy(ANSWERS / "markers.rv").read_bytes()
    for edges in ("absent", "end"), (1, 4), (2, 1), ("1h", "2h"), ("it <lags>", "1h"):
        transcript.run("report", "--between", *edges, "markers.rv")
    transcript.run("report", "--by", "colour", "markers.rv")
    transcript.run("report", "--event", "absent", "markers.rv")
    transcript.export(("folded",), "--event", "absent", "markers.rv")
    (rv.folder / "cut.rv").write_bytes(whole[:-30])
    transcript.report("cut.rv")
    transcript.export(FORMATS, "cut.rv")
    transcript.check("refused-or-damaged", pytestconfig)
