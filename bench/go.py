"""Go: how many stacks are named, whole and right, what recording costs, and whether a stall's cause
is named. The peer is Go's own profiler, and the server is Caddy.

Run alone, it prints the stall's explanation: go.py REARVIEW
"""

import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from crossover import attaching, floor_row, slowdown, slowdown_rows
from harness import ROOT, Bench, BenchError, cpu_s, running
from paired import Load, loaded, on_cpu
from serving import await_port, free_port, get
from table import Row

CURRENT_GO, CADDY = ("go-nocgo", "1.26"), ("caddy", "2")
WHOLE_WANTED, WRONG_ALLOWED = 0.99, 0.005
PROFILE_S, STALL_S, TURN_S = 4, 0.4, 0.025
HANDLER = "caddyhttp.Server.ServeHTTP"
CADDYFILE = """{{
    admin 127.0.0.1:{admin}
    auto_https off
}}
http://:{port} {{
    bind 127.0.0.1
    reverse_proxy /api/* 127.0.0.1:{upstream}
    respond /page "<html>{text}</html>"
}}
"""

# Every call between the functions of tests/programs/server.go.
CALLS = {
    "main": {"handle", "stayInC"},
    "handle": {"cpuSeconds", "compute", "readClock", "callC", "collect", "main.func1"},
    "main.func1": {"descend"},
    "descend": {"descend", "compute"},
    "compute": {"round"},
    "round": {"mix"},
    "callC": {"_Cfunc_c_work"},
    "stayInC": {"_Cfunc_c_long_work"},
}

# What Go's profiler puts in place of a stack that it could not walk.
PPROF_GAPS = "runtime._System", "runtime._ExternalCode", "runtime._GC", "runtime._VDSO"


def conda(package: tuple[str, str]) -> Path:
    if not shutil.which("micromamba"):
        raise BenchError(f"installing {package[0]} needs micromamba")
    folder = subprocess.check_output([ROOT / "tests/tools/conda-env", *package], text=True)
    return Path(folder.strip()) / "bin"


def samples_of(bench: Bench, recording: str) -> list[dict[str, Any]]:
    bench.run([bench.rearview, "export", recording, "--format", "jsonl"], output="go.jsonl")
    events = map(json.loads, (bench.folder / "go.jsonl").read_text().splitlines())
    return [event for event in events if event["type"] == "sample"]


def has_wrong_frame(stack: list[str], is_whole: bool) -> bool:
    own = [name.removeprefix("main.") for name in stack if name.startswith("main.")]
    return (is_whole and own[:1] not in ([], ["main"], ["init"])) or any(
        callee not in CALLS.get(caller, ()) for caller, callee in itertools.pairwise(own)
    )


def measure_known_stacks(bench: Bench, go: str) -> Iterator[Row]:
    version = subprocess.check_output([go, "env", "GOVERSION"], text=True).strip()
    build = ["env", "CGO_ENABLED=1", "CC=gcc", go, "build", "-ldflags=-s -w", "-o"]
    bench.run([*build, "known", str(ROOT / "tests/programs/server.go")])
    bench.run(bench.recorder("known.rv"), ["./known", "0.7"])
    samples = samples_of(bench, "known.rv")
    whole = sum(sample["complete"] for sample in samples) / len(samples)
    wrong = sum(has_wrong_frame(s["stack"], s["complete"]) for s in samples) / len(samples)
    yield Row(f"go: {version}, cgo, vDSO and GC: whole", f"{whole:.1%}",
              target=f">= {WHOLE_WANTED:.0%}", met=whole >= WHOLE_WANTED)  # fmt: skip
    yield Row("  with a wrong frame", f"{wrong:.2%}",
              target=f"< {WRONG_ALLOWED:.1%}", met=wrong < WRONG_ALLOWED)  # fmt: skip

    modes = ["sleep", "channel", "mutex", "network", "syscall", "compute", "grow", "mixed"]
    bench.run([*build, "parking", str(ROOT / "tests/programs/goroutines.go")])
    recorder = bench.recorder("parking.rv", "--on-slow", "main.handle=75ms", "--after", "1m")
    bench.run([*recorder, "./parking", "150", *modes], output="told")
    triggers = bench.report("parking.rv")["triggers"]
    timed = 0
    for line in (bench.folder / "told").read_text().splitlines():
        start, end = map(int, line.split()[2:])
        timed += any(abs(t["start_ns"] - start) + abs(t["end_ns"] - end) < 5e6 for t in triggers)
    yield Row("  slow calls timed to 5 ms", f"{timed} of {len(modes)}",
              target="all", met=timed == len(modes))  # fmt: skip


class Upstream(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        time.sleep(STALL_S if self.path.endswith("slow") else 0)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_arguments: object) -> None:
        pass


@dataclass(frozen=True)
class Caddy:
    pid: int
    port: int
    admin: int
    load: Load

    def pause(self) -> None:
        """If it were left idle instead, Go's monitor thread would begin each turn in a flurry."""
        os.kill(self.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED)

    def resume(self) -> None:
        os.kill(self.pid, signal.SIGCONT)

    def turn(self) -> float:
        """CPU time for each request. A process's clock is exact only while it is stopped."""
        self.load.counts()
        before_s = cpu_s(self.pid)
        self.resume()
        time.sleep(TURN_S)
        self.pause()
        return (cpu_s(self.pid) - before_s) / max(self.load.counts()[0], 1)


@contextmanager
def profiled(caddy: Caddy) -> Iterator[None]:
    """Go's profiler runs until its client hangs up."""
    with socket.create_connection(("127.0.0.1", caddy.admin)) as client:
        request = f"GET /debug/pprof/profile?seconds=600 HTTP/1.1\r\nHost: 127.0.0.1:{caddy.admin}"
        client.sendall(f"{request}\r\n\r\n".encode())
        yield


@contextmanager
def caddy_under_load(bench: Bench) -> Iterator[Caddy]:
    port, admin = free_port(), free_port()
    (folder := bench.folder / f"caddy-{port}").mkdir()
    bench.run(
        ["gcc", "-O2", "-D_GNU_SOURCE", str(ROOT / "bench/programs/load.c"), "-o", f"{folder}/load"]
    )
    variables = [f"{name}={folder}" for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME")]
    variables += ["GOGC=1000"]  # Otherwise every few turns would have a collection.
    with ThreadingHTTPServer(("127.0.0.1", 0), Upstream) as upstream:
        threading.Thread(target=upstream.serve_forever, daemon=True).start()
        settings = CADDYFILE.format(
            admin=admin, port=port, upstream=upstream.server_port, text="text " * 120
        )
        (folder / "Caddyfile").write_text(settings)
        with running(
            [*on_cpu(min), "env", *variables, str(conda(CADDY) / "caddy"), "run"], folder
        ) as pid:
            await_port(port)
            with loaded([str(folder / "load"), "nginx", str(port), "32"], pid) as load:
                caddy = Caddy(pid, port, admin, load)
                try:
                    yield caddy
                finally:
                    caddy.resume()
        upstream.shutdown()


def measure_caddy_stacks(bench: Bench, caddy: Caddy, go: str) -> Iterator[Row]:
    command = [bench.rearview, "record", "-p", str(caddy.pid), "-o", "caddy.rv"]
    bench.run([*command, "--duration", f"{PROFILE_S}s"])
    samples = samples_of(bench, "caddy.rv")
    ours = sum(s["complete"] and "caddy+0x" not in " ".join(s["stack"]) for s in samples)
    profile = get(caddy.admin, f"/debug/pprof/profile?seconds={PROFILE_S}")
    (bench.folder / "caddy.pprof").write_bytes(profile)
    bench.run([go, "tool", "pprof", "-traces", "-unit=ms", "caddy.pprof"], output="traces")
    traces = [text.split() for text in (bench.folder / "traces").read_text().split("-+-")[1:]]
    weights = [(float(t[1].removesuffix("ms")), t) for t in traces if t[2:] and t[1][0].isdigit()]
    theirs = sum(ms for ms, names in weights if not set(PPROF_GAPS) & set(names))
    yield Row("go: Caddy, samples named and whole", f"{ours / len(samples):.1%}",
              f"{theirs / sum(ms for ms, _ in weights):.1%}", "", f">= {WHOLE_WANTED:.0%}",
              ours >= WHOLE_WANTED * len(samples))  # fmt: skip


def measure_caddy_cost(bench: Bench, caddy: Caddy) -> Iterator[Row]:
    """Go's profiler takes a tenth as many samples."""
    bench = replace(bench, repeats=3 * bench.repeats)  # Its turns differ more than others'.
    plain = attaching(bench.folder, bench.rearview, "record", "-o", "cost.rv", "-p")
    caddy.pause()
    with caddy_under_load(bench) as other:
        other.pause()
        copies = caddy, other
        ours, peer = slowdown(bench, copies, plain), slowdown(bench, copies, profiled)
        yield from slowdown_rows("go: Caddy, CPU for each request", ours, peer, must_win=False)
        yield floor_row(bench, copies)
    caddy.resume()


def explain_stall(bench: Bench, caddy: Caddy) -> dict[str, Any]:
    """One request among thousands goes to an upstream that is slow to answer."""
    options = "--on-slow", f"{HANDLER}=200ms", "--snapshots", "1", "--duration", "10s"
    command = [bench.rearview, "record", "-p", str(caddy.pid), "-o", "stall.rv", *options]
    planter = threading.Timer(2, get, (caddy.port, "/api/slow"))
    planter.start()
    bench.run(command)
    planter.join()
    if not (bench.folder / "stall-1.rv").exists():
        raise BenchError("the planted stall fired no trigger")
    trigger: dict[str, Any] = bench.report("stall-1.rv")["triggers"][0]
    return trigger


def measure(bench: Bench) -> Iterator[Row]:
    current = str(conda(CURRENT_GO) / "go")
    for go in "go", current:
        yield from measure_known_stacks(bench, go)
    with caddy_under_load(bench) as caddy:
        yield from measure_caddy_stacks(bench, caddy, "go")
        yield from measure_caddy_cost(bench, caddy)
        trigger = explain_stall(bench, caddy)
    cause = trigger["causes"][0]
    is_named = cause.get("object") == "select" and "RoundTrip" in " ".join(cause["stack"])
    yield Row("go: Caddy, a slow upstream is named", f"{cause['dur_ns'] / 1e6:.0f} ms",
              target=f"of {STALL_S * 1e3:.0f} ms",
              met=is_named and cause["dur_ns"] > 0.8e9 * STALL_S)  # fmt: skip


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        alone = Bench(str(Path(sys.argv[1]).resolve()), Path(scratch), {}, 1)
        with caddy_under_load(alone) as server:
            explain_stall(alone, server)
        subprocess.run([alone.rearview, "report", "stall-1.rv"], cwd=scratch, check=True)
