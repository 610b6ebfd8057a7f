"""An Intel GPU for a test: the kernel's mock, and the tools that run against it."""

import csv
import io
import os
import platform
import shutil
import signal
import struct
from pathlib import Path

import pytest

from .i915_machine import CHIPS, make_machine
from .process import wait_until

SAMPLE, REPORT_LOST, BUFFER_LOST, CORRELATION = 1, 2, 3, 0x10003
CLOCK_HZ = 600_000_000
CONTEXT_NS = 20_000_000

# Enough of a set for tests that need none of Intel's files. IGT's reader goes by the name.
SMALL_SET = """<?xml version="1.0"?>
<metrics>
  <set name="Some counters" symbol_name="RenderBasic"
       hw_config_guid="99c1a40e-a090-4354-86e3-4d068bb1917e">
    <counter symbol_name="GpuTime" units="ns" data_type="uint64"
             equation="GPU_TIME 0 READ 1000000000 UMUL $GpuTimestampFrequency UDIV"/>
    <counter symbol_name="GpuCoreClocks" units="cycles" data_type="uint64"
             equation="GPU_CLOCK 0 READ"/>
    <counter symbol_name="AvgGpuCoreFrequency" units="hz" data_type="uint64"
             equation="$GpuCoreClocks 1000000000 UMUL $GpuTime UDIV"/>
    <counter symbol_name="GpuBusy" units="percent" data_type="float"
             equation="A 0 READ 100 UMUL $GpuCoreClocks FDIV"/>
    <counter symbol_name="VsThreads" units="threads" data_type="uint64" equation="A 1 READ"/>
    <register_config type="NOA"><register address="0x9888" value="1"/></register_config>
  </set>
</metrics>
"""


def shared(name):
    folder = os.environ.get("REARVIEW_TEST_DATA")
    if not folder or not (Path(folder) / "i915").exists():
        pytest.skip("needs REARVIEW_TEST_DATA")
    return Path(folder).resolve() / "i915" / name


def igt(name):
    if platform.machine() != "x86_64":
        pytest.skip("IGT's tools are packaged only for x86")
    assert shutil.which(f"i915-perf-{name}"), "install intel-gpu-tools"
    return f"i915-perf-{name}"


def records(data):
    """The type and payload of each record. The last must end where the data does."""
    found, at = [], 0
    while at < len(data):
        kind, size = struct.unpack_from("<I2xH", data, at)
        assert size >= 8 and at + size <= len(data)
        found.append((kind, data[at + 8 : at + size]))
        at += size
    return found


def pack(found):
    return b"".join(struct.pack("<I2xH", kind, 8 + len(body)) + body for kind, body in found)


def table(rv, path, *options, **more):
    """The rows of `i915 read --csv`, with numbers as numbers."""
    text = rv.run("i915", "read", "--csv", *options, path, **more).stdout
    return [
        {k: v if k == "reason" else float(v) if "." in v else int(v) if v else None for k, v in row}
        for row in map(dict.items, csv.DictReader(io.StringIO(text)))
    ]


class Gpu:
    """`settings` are the mock's. Its default FIFO is `fifo`, in the test's own folder."""

    def __init__(self, rv, chip="kbl", metrics=None, **settings):
        self.rv, self.root = rv, rv.folder / f"machine-{len(rv.files())}"
        self.env = make_machine(self.root, chip)
        self.env |= {f"MOCK_I915_{name}": str(value) for name, value in settings.items()}
        self.metrics = metrics or self.root / "metrics"
        if not metrics:
            self.metrics.mkdir()
            (self.metrics / f"oa-{CHIPS[chip][1]}.xml").write_text(SMALL_SET)
        self.env |= {"LD_PRELOAD": rv.mock("i915"), "REARVIEW_OA_METRICS": self.metrics}
        self.fifo = self.root / "tmp/.i915-perf-record"

    def calls(self, verb):
        lines = [line.split() for line in (self.root / "log").read_text().splitlines()]
        return [words[1:] for words in lines if words[0] == verb]

    def configurations(self):
        return list((self.root / "sys/dev/char/226:1/metrics").iterdir())

    def run(self, *arguments, **options):
        __tracebackhide__ = True
        return self.rv.run(*arguments, env=self.env, **options)

    def spawn(self, *command, **options):
        return self.rv.spawn(*command, env=self.env, **options)

    def start(self, *options, metric="RenderBasic"):
        """Our recorder, once it is recording."""
        recorder = self.spawn(self.rv.rearview, "i915", "record", "-m", metric, *options)
        return recorder.wait_for("rearview: recording ")

    def start_igt(self, *options, metric="RenderBasic"):
        reads = len(self.calls("read"))
        recorder = self.spawn(igt("recorder"), "-m", metric, *options)
        wait_until(lambda: len(self.calls("read")) > reads or recorder.status, "IGT's recorder")
        return recorder

    def record(self, *options, reports=100, by="ours", metric="RenderBasic", end=signal.SIGINT):
        """Gives the path of a file of at least that many reports."""
        path = self.rv.folder / f"{metric}-{len(self.rv.files())}.record"
        start = self.start if by == "ours" else self.start_igt
        self.recorder = start("-o", path, *options, metric=metric)
        wait_until(lambda: path.stat().st_size > 500 + 264 * reports, f"{reports} reports")
        self.recorder.signal(end).wait()
        return path

    def igt_reads(self, path, *options):
        __tracebackhide__ = True
        return self.rv.spawn(igt("reader"), *options, path).wait().stdout

    def table(self, path, *options):
        return table(self.rv, path, *options, env=self.env)
