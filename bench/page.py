"""The page's size and speed, beside the Perfetto UI in the same browser."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import median
from typing import Any

from harness import ROOT, Bench, BenchError, running
from table import Row, fraction_text, size_text

MOST_CODE_BYTES = 200_000
MOST_SERVER_BYTES = 2_000_000
LEAST_TIMES_PERFETTO = 10
TWO_FRAMES_MS = 34

SERVER_S = 30
CONNECTIONS = 32
TOOLS = ROOT / "tests/tools"


def record_server(bench: Bench) -> None:
    """memcached with 16 worker threads, answering as fast as one client can ask."""
    address = str(bench.folder / "memcached.sock")
    server = ["memcached", "-t", "16", "-s", address, *(["-u", "root"] if os.getuid() == 0 else [])]
    with running(server, bench.folder) as pid, ExitStack() as stack:
        clients = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(CONNECTIONS)]
        for client in clients:
            client.connect(address)
        recorder = [bench.rearview, "record", "-o", "server.rv", "-p", str(pid)]
        with running(recorder, bench.folder):
            end = time.monotonic() + SERVER_S
            while time.monotonic() < end:
                for number, client in enumerate(clients):
                    client.send(b"set %d 0 0 5\r\nvalue\r\nget %d\r\n" % (number, number))
                for client in clients:
                    client.recv(4096)


def record_program(bench: Bench, name: str, options: list[str], *arguments: str) -> None:
    bench.run(
        ["gcc", "-O2", "-D_GNU_SOURCE", "-pthread", f"{ROOT}/bench/programs/{name}.c", "-o", name]
    )
    bench.run([*bench.recorder(f"{name}.rv", *options), f"./{name}", *arguments])


def measure_recording(bench: Bench, name: str, title: str) -> Iterator[Row]:
    outputs = [f"{name}.html", f"{name}.pftrace"]
    for output in outputs:
        bench.run([bench.rearview, "export", f"{name}.rv", "-o", output])
    rounds: list[dict[str, Any]] = []
    for _ in range(bench.repeats):
        bench.run([str(TOOLS / "page-timing"), *outputs], output="timing.json")
        rounds.append(json.loads((bench.folder / "timing.json").read_text()))
    answer, timeline, perfetto = (
        median(times[key] for times in rounds)
        for key in ("answer_ms", "timeline_ms", "perfetto_ms")
    )
    page, trace = ((bench.folder / output).stat().st_size for output in outputs)
    target = (
        (f"< {MOST_SERVER_BYTES // 10**6} MB", page < MOST_SERVER_BYTES)
        if name == "server"
        else ("", None)
    )
    yield Row(f"{title}: file", size_text(page), size_text(trace), "", *target)
    yield Row(
        f"{title}: answer on screen",
        f"{answer:.0f} ms",
        f"{perfetto:.0f} ms",
        fraction_text(answer, perfetto),
        f"<= 1/{LEAST_TIMES_PERFETTO}",
        answer * LEAST_TIMES_PERFETTO <= perfetto,
    )
    yield Row(f"{title}: timeline ready", f"{timeline:.0f} ms")
    frames = sorted(gap for times in rounds for gap in times["frames_ms"])
    slow = frames[len(frames) * 99 // 100]
    yield Row(
        f"{title}: redraw, p99",
        f"{slow:.0f} ms",
        "",
        "",
        f"<= {TWO_FRAMES_MS} ms",
        slow <= TWO_FRAMES_MS,
    )
    yield Row(f"{title}: redraw, median and worst", f"{median(frames):.0f}, {frames[-1]:.0f} ms")


def measure(bench: Bench) -> Iterator[Row]:
    if "PERFETTO_DIST" not in os.environ:
        installed = subprocess.check_output([TOOLS / "perfetto-install"], text=True)
        os.environ["PERFETTO_DIST"] = installed.strip()
    bench.run(
        [bench.rearview, "export", f"{ROOT}/tests/data/answers/killed.rv", "-o", "least.html"]
    )
    size = bench.remove("least.html")
    yield Row(
        "Page: code",
        size_text(size),
        "",
        "",
        f"< {MOST_CODE_BYTES // 1000} KB",
        size < MOST_CODE_BYTES,
    )
    record_server(bench)
    yield from measure_recording(bench, "server", "Busy server")
    record_program(bench, "calls", ["--calls", "--memory", "1G"], "1", "100")
    if sum(row["count"] for row in bench.report("calls.rv")["calls"]) < 10**6:
        raise BenchError("the recording has fewer than a million calls")
    yield from measure_recording(bench, "calls", "A million calls")
    record_program(bench, "crowd", [], "500", "5")
    yield from measure_recording(bench, "crowd", "500 threads")
