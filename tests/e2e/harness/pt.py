"""Intel PT with no hardware: tests/tools/pt_step single-steps a program and encodes its trace.

`Stepped` holds the result, and wraps it as an LLDB bundle or as perf.data.
"""

import json
import struct
import subprocess
from collections import namedtuple
from functools import cached_property
from pathlib import Path

SOURCES = sorted((Path(__file__).resolve().parents[2] / "tools/pt_step").glob("*.c"))
LIBRARIES = ("-lipt", "-lZydis")

# The CPU that pt_step imagines: a Skylake server whose TSC runs at 2 GHz.
CPU = {"vendor": "GenuineIntel", "family": 6, "model": 85, "stepping": 4}
TIME_MULT, TIME_SHIFT, TIME_ZERO = 1 << 30, 31, 5000
TSC_PER_CRYSTAL_TICK, MTC_PERIOD, BUS_RATIO = 100, 3, 20
CYC, MTC, TSC, NORETCOMP = 1 << 1, 1 << 9, 1 << 10, 1 << 11
CONFIGS = {"off": 0, "tsc": TSC, "mtc": TSC | MTC, "cyc": TSC | MTC | CYC}
PSB = b"\x02\x82" * 8

Branch = namedtuple("Branch", "tid time kind source target stack_pointer")
Switch = namedtuple("Switch", "time core tid is_in")
Mapping = namedtuple("Mapping", "start end offset is_code path")


def to_ns(tsc):
    return TIME_ZERO + (tsc * TIME_MULT >> TIME_SHIFT)


def step(rv, *command, options=(), name="stepped", under=()):
    """Steps through a command in the sandbox. `options` are pt_step's."""
    folder = rv.folder / name
    folder.mkdir()
    folder.chmod(0o777)
    rv.spawn(rv.tool(SOURCES, *LIBRARIES), *options, folder, *command, under=under).wait()
    return Stepped(folder, options)


class Stepped:
    """`traces` has the bytes of each thread, or of each core. A test may change them."""

    def __init__(self, folder, options):
        self.folder = folder
        options = [str(option) for option in options]
        timing = options[options.index("--timing") + 1] if "--timing" in options else "tsc"
        self.config = CONFIGS[timing] | MTC_PERIOD << 14
        self.config |= NORETCOMP if "--plain-returns" in options else 0
        self.is_per_core = "--cores" in options
        self.instructions = {int(tid): int(count) for tid, count in self._rows("threads")}
        self.pid = next(iter(self.instructions))
        self.traces = {int(p.stem.split("-")[1]): p.read_bytes() for p in folder.glob("*.pt")}
        self.mappings = [self._mapping(*row) for row in self._rows("maps", 5) if len(row) == 6]

    def _rows(self, name, splits=-1):
        lines = (self.folder / name).read_text().splitlines()
        return [line.split(maxsplit=splits) for line in lines]

    def _mapping(self, span, permissions, offset, _device, _inode, path):
        start, end = (int(number, 16) for number in span.split("-"))
        return Mapping(start, end, int(offset, 16), "x" in permissions, path)

    @cached_property
    def branches(self):
        return [
            Branch(int(tid), to_ns(int(tsc)), kind, *map(int, numbers))
            for tid, tsc, kind, *numbers in self._rows("branches")
        ]

    @cached_property
    def switches(self):
        return [
            Switch(to_ns(int(tsc)), int(core), int(tid), way == "in")
            for tsc, core, tid, way in self._rows("switches")
        ]

    @property
    def code(self):
        return [m for m in self.mappings if m.is_code and m.path != "[vsyscall]"]

    def file_of(self, mapping):
        return self.folder / "vdso" if mapping.path == "[vdso]" else Path(mapping.path)

    def base_of(self, mapping):
        return min(other.start for other in self.mappings if other.path == mapping.path)

    def bundle(self, cpu=CPU):
        """Writes an LLDB trace bundle, and returns its trace.json."""
        modules = [
            {"systemPath": m.path, "file": str(self.file_of(m)), "loadAddress": self.base_of(m)}
            for m in self.code
        ]
        threads = [{"tid": tid} for tid in self.instructions]
        description = {
            "type": "intel-pt",
            "cpuInfo": cpu,
            "processes": [{"pid": self.pid, "threads": threads, "modules": modules}],
            "tscPerfZeroConversion": {
                "timeMult": TIME_MULT,
                "timeShift": TIME_SHIFT,
                "timeZero": TIME_ZERO,
            },
        }
        for key, trace in self.traces.items():
            (self.folder / f"{key}.trace").write_bytes(trace)
        if self.is_per_core:
            description["cpus"] = [self._describe_core(core) for core in self.traces]
        else:
            for thread in threads:
                thread["iptTrace"] = f"{thread['tid']}.trace"
        path = self.folder / "trace.json"
        path.write_text(json.dumps(description))
        return path

    def _describe_core(self, core):
        records = [
            _record(15, struct.pack("<4IQ", 0, 0, self.pid, s.tid, s.time), _switch_misc(s))
            for s in self.switches
            if s.core == core
        ]
        (self.folder / f"{core}.switches").write_bytes(b"".join(records))
        return {"id": core, "iptTrace": f"{core}.trace", "contextSwitchTrace": f"{core}.switches"}

    def perf_data(self, piece_size=1 << 20):
        """Writes what perf record would have, and returns its path.

        The vdso is named by the path of its copy, so that no build-id cache is needed.
        """
        first_ns, pmu_type = self.switches[0].time - 1, 8
        last_tsc = (self.switches[-1].time - TIME_ZERO << TIME_SHIFT) // TIME_MULT

        def sideband(type, body, tid=self.pid, time=first_ns, core=0, misc=2):
            return _record(
                type, body + struct.pack("<2IQ2IQ", self.pid, tid, time, core, 0, 1), misc
            )

        # The fields of enum INTEL_PT_* in perf's util/intel-pt.h.
        info = [pmu_type, TIME_SHIFT, TIME_MULT, TIME_ZERO, 1, TSC, NORETCOMP]
        info += [2 if self.is_per_core else 0, 0, self.is_per_core, MTC, 0xF << 14]
        info += [TSC_PER_CRYSTAL_TICK, 1, CYC, BUS_RATIO, 0]
        records = [_record(70, struct.pack(f"<2I{len(info)}Q", 1, 0, *info))]
        for tid in self.instructions:
            records.append(sideband(3, struct.pack("<2I", self.pid, tid) + _text("stepped"), tid))
        for m in self.code:
            fields = self.pid, self.pid, m.start, m.end - m.start, m.offset, 5, 2
            body = struct.pack("<2I3Q24x2I", *fields) + _text(str(self.file_of(m)))
            records.append(sideband(10, body))
        for s in self.switches if self.is_per_core else ():
            records.append(sideband(14, b"", s.tid, s.time, s.core, _switch_misc(s)))
        for index, (key, trace) in enumerate(self.traces.items()):
            owner = (-1, key) if self.is_per_core else (key, -1)
            for offset in range(0, len(trace), piece_size):
                piece = trace[offset : offset + piece_size]
                piece += bytes(-len(piece) % 8)
                fields = len(piece), offset, last_tsc, index, *owner, 0
                records.append(_record(71, struct.pack("<3QI2iI", *fields)) + piece)

        ip_tid_time_cpu_identifier = 1 | 2 | 4 | 1 << 7 | 1 << 16
        exclude_kernel, sample_id_all, context_switch = 1 << 5, 1 << 18, 1 << 26
        flags = exclude_kernel | sample_id_all | (context_switch if self.is_per_core else 0)
        fields = pmu_type, 112, self.config, 1, ip_tid_time_cpu_identifier, 0, flags
        attr = struct.pack("<2I5Q", *fields).ljust(112, b"\0") + struct.pack("<2Q", 104, 8)
        data = b"".join(records)
        sections = 112, len(attr), 112 + len(attr), len(data)
        header = b"PERFILE2" + struct.pack("<6Q16xQ24x", 104, len(attr), *sections, 1 << 18)
        empty_index = struct.pack("<3Q", 112 + len(attr) + len(data) + 16, 8, 0)  # That feature.
        path = self.folder / "perf.data"
        path.write_bytes(header + struct.pack("<Q", 1) + attr + data + empty_index)
        return path

    @cached_property
    def functions(self):
        """By their address in the process: the names that nm gives the program's own."""
        program = self.code[0]
        listing = subprocess.check_output(["nm", "-S", program.path], text=True)
        is_fixed = Path(program.path).read_bytes()[16] == 2
        base = 0 if is_fixed else self.base_of(program)
        rows = [line.split() for line in listing.splitlines()]
        rows = [row for row in rows if len(row) == 4 and row[2] in "tT" and ".cold" not in row[3]]
        return {base + int(row[0], 16): row[3] for row in rows}


def _switch_misc(switch):
    return 0 if switch.is_in else 1 << 13


def _record(type, body, misc=0):
    return struct.pack("<I2H", type, misc, 8 + len(body)) + body


def _text(text):
    encoded = text.encode() + b"\0"
    return encoded + bytes(-len(encoded) % 8)
