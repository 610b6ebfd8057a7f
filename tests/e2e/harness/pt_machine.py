"""A machine with Intel PT: tests/mocks/intel_pt.c as its kernel, and pt_player as its CPU."""

import json
import os
import platform
import shutil

import pytest

from . import pt
from .retry import Unsupported

needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="no Intel PT off x86-64")

# A Skylake server's.
CAPS = {"psb_cyc": 1, "mtc": 1, "psb_periods": "3f", "mtc_periods": 249, "cycle_thresholds": "3fff"}
BROADWELL_CAPS = dict.fromkeys(CAPS, 0)
CPU_INFO = """processor\t: {}
vendor_id\t: GenuineIntel
cpu family\t: 6
model\t\t: 85
model name\t: Intel(R) Xeon(R) Gold 6130
stepping\t: 4
flags\t\t: fpu tsc intel_pt
"""
CPU = min(os.sched_getaffinity(0))

_scenes = {}


class PtMachine:
    """`under` runs a command on it, and `player` is the workload."""

    def __init__(self, rv, caps=CAPS):
        self._rv = rv
        self.folder = rv.folder / "mock"
        files = {f"pmu/caps/{name}": value for name, value in caps.items()}
        files |= {
            "pmu/type": 77,
            "pmu/format/tsc": "config:10",
            "pmu/format/psb_period": "config:24-27",
            "pmu/tsc_art_ratio": f"{pt.TSC_PER_CRYSTAL_TICK}:1",
            "pmu/max_nonturbo_ratio": pt.BUS_RATIO,
            "cpuinfo": "\n".join(CPU_INFO.format(cpu) for cpu in range(os.cpu_count())),
        }
        for name, text in files.items():
            self.write(name, f"{text}\n".encode())
        self.folder.chmod(0o777)
        self.player = rv.program("pt_player", "-no-pie", "-lipt")
        self.for_player = ("env", f"MOCK_PT={self.folder}")
        self.under = (*self.for_player, f"LD_PRELOAD={rv.mock('intel_pt')}")

    def write(self, name, data=b""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    def scene(self, name, under=()):
        """What pt_step makes of one of the player's: its trace, and the calls that it saw."""
        if name not in _scenes:
            options = "--from-trap", "--turn", 10**9, "--sync-period", 1024
            stepped = pt.step(
                self._rv, self.player, "step", name, options=options, name=name, under=under
            )
            targets = [b.target for b in stepped.branches if b.kind == "call"]
            calls = [stepped.functions.get(target) for target in targets]
            _scenes[name] = stepped.traces[stepped.pid], calls
            shutil.rmtree(stepped.folder)
        return _scenes[name]

    def calls(self, *names):
        return [call for name in names for call in self.scene(name)[1]]

    def play(self, name, under=()):
        """The word of the player's script."""
        return f"play={self.write(f'{name}.pt', self.scene(name, under)[0])}"

    @property
    def opened(self):
        """The events that were opened."""
        log = self.folder / "log"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def namespace(self):
        """To go before `under`, so that what watches whole CPUs sees no other process."""
        unshare = "unshare", "--pid", "--fork", "--kill-child", "--mount-proc"
        attempt = self._rv.spawn("true", under=unshare).wait(None)
        if attempt.status != 0:
            raise Unsupported(f"cannot make a PID namespace: {attempt.stderr}")
        return unshare
