"""The CPU time that a running recorder spends on evidence for causes."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

from harness import BenchError
from paired import RECORD, Load

# Through these go the reading of waits, and eBPF's wakes and the stacks and ends of waits.
FUNCTIONS = {"waits_read", "waits_send", "scheduler_sample"}

# The other programs would run for samples and states alone.
OTHER_PROGRAMS = {"on_sample", "on_switch", "on_fork", "on_signal"}

LENGTH_S = 1.0
BPF_STATS_RUN_TIME = 0
NAME_IN_INFO = slice(64, 80)


def programs_s(libbpf: ctypes.CDLL, recorder: int) -> float:
    times = {}
    for path in Path(f"/proc/{recorder}/fdinfo").iterdir():
        try:
            found = re.search(r"prog_id:\s*(\d+).*run_time_ns:\s*(\d+)", path.read_text(), re.S)
        except FileNotFoundError:
            continue
        if found:
            fd, info = libbpf.bpf_prog_get_fd_by_id(int(found[1])), ctypes.create_string_buffer(80)
            libbpf.bpf_obj_get_info_by_fd(fd, info, ctypes.byref(ctypes.c_uint32(len(info))))
            os.close(fd)
            times[found[1]] = info.raw[NAME_IN_INFO].rstrip(b"\0").decode(), int(found[2])
    return sum(time_ns for name, time_ns in times.values() if name not in OTHER_PROGRAMS) / 1e9


def kernel_share(load: Load, recorder: int) -> float:
    """The kernel times the programs while a descriptor is open. That adds to their time."""
    libbpf = ctypes.CDLL("libbpf.so.1")
    timing = libbpf.bpf_enable_stats(BPF_STATS_RUN_TIME)
    if timing < 0:
        raise BenchError("the kernel does not time eBPF programs")
    before_s = programs_s(libbpf, recorder)
    long = load.slice(LENGTH_S / 3)
    used_s = programs_s(libbpf, recorder) - before_s
    os.close(timing)
    return used_s / (long.each_s * long.count)


def own_fraction(recorder: int) -> float:
    """What part of the recorder's own time it is, by a recording of the recorder."""
    options = ["-F", "10000", "-d", f"{LENGTH_S}s", "-p", str(recorder), "-o", "own.rv"]
    subprocess.run([*RECORD, *options], capture_output=True, check=True)
    export = [RECORD[0], "export", "own.rv", "--format", "jsonl", "-o", "-"]
    lines = subprocess.run(export, capture_output=True, check=True, text=True).stdout.splitlines()
    samples = [line for line in lines if '"type":"sample"' in line]
    if not any('"history_drain"' in line for line in samples):
        raise BenchError("the recorder's functions have no names")
    return sum(any(f'"{name}"' in line for name in FUNCTIONS) for line in samples) / len(samples)
