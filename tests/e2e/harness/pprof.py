"""A profile as Go's own pprof reads it."""

import gzip
import io
import re
import shutil
import subprocess
from dataclasses import dataclass, field

import pytest


def pprof(path, *options):
    if not shutil.which("go"):
        pytest.skip("needs go")
    result = subprocess.run(["go", "tool", "pprof", *options, path], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def check_numbering(path):
    """Parca refuses mappings, locations and functions whose ids do not count up from 1."""

    def varint(stream):
        byte = stream.read(1)[0]
        return byte if byte < 0x80 else byte - 0x80 + (varint(stream) << 7)

    data, ids = gzip.decompress(path.read_bytes()), {3: [], 4: [], 5: []}
    profile = io.BytesIO(data)
    while profile.tell() < len(data):
        (number, kind), value = divmod(varint(profile), 8), varint(profile)
        message = io.BytesIO(profile.read(value if kind == 2 else 0))
        if number in ids:
            assert varint(message) == 8  # The id comes first.
            ids[number].append(varint(message))
    assert all(found == list(range(1, len(found) + 1)) for found in ids.values())


@dataclass
class Sample:
    values: tuple
    locations: list  # Root first. Each is a list of (function, file, line), outermost first.
    labels: dict = field(default_factory=dict)

    @property
    def stack(self):
        return tuple(function for location in self.locations for function, _, _ in location)


class Profile:
    def __init__(self, path):
        check_numbering(path)
        text = pprof(path, "-raw")
        head, samples, locations, mappings = re.split(
            r"(?m)^(?:Samples:|Locations|Mappings)\n", text
        )
        self.head = dict(line.split(": ", 1) for line in head.splitlines())
        self.types, *samples = samples.splitlines()
        self.mappings = re.findall(r"(?m)^\d+: \S+ (.*) ([0-9a-f]*) \[", mappings)
        frames = {}
        for line in locations.splitlines():
            pattern = r" *(?:(\d+): 0x0 M=\d+ )?(.*) (\S*):(\d+)(?::0)? s=0(?:\(\))?"
            number, function, file, row = re.fullmatch(pattern, line).groups()
            if number:
                location = frames[number] = []
            location.insert(0, (function, file, int(row)))
        self.samples = []
        for line in samples:
            if found := re.fullmatch(r" *(\d+) +(\d+): ([\d ]*)", line):
                stack = [frames[number] for number in reversed(found[3].split())]
                self.samples.append(Sample((int(found[1]), int(found[2])), stack))
            else:
                self.samples[-1].labels |= dict(re.findall(r"(\w+):\[(.*?)\](?: |$)", line))
