"""What recording adds to the CPU time of a request to Redis: server, client and recorder together.

Run as a script, it takes the binaries to compare, and prints where the time goes.
"""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from harness import Bench, BenchError, own_cpu_s
from table import Row

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
PERF = ["perf", "record", "-F", "999", "--call-graph", "dwarf", "--switch-events", "-B", "-N"]
REQUESTS = 15_000
SETTLE_S = 0.3

# The number of clients, and the most that root's recording may add.
LOADS = {"one client": (1, 0.05), "saturated": (50, 0.03)}


@dataclass(frozen=True)
class Cost:
    """Microseconds for each request."""

    server: float
    client: float
    tool: float

    @property
    def total(self) -> float:
        return self.server + self.client + self.tool


def cpu_s(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)


@contextmanager
def running(command: Sequence[str], folder: Path) -> Iterator[int]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, cwd=folder, stdin=quiet, stdout=quiet, stderr=quiet) as process:
        try:
            time.sleep(SETTLE_S)
            if process.poll() is not None:
                raise BenchError(f"{' '.join(command)} ended at once")
            yield process.pid
        finally:
            process.send_signal(signal.SIGINT)


def free_port() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def serve(server: int, port: str, clients: int, tool: int | None, requests: int) -> Cost:
    command = f"redis-benchmark -h 127.0.0.1 -p {port} -t get -n {requests} -c {clients} -q"
    before_s = cpu_s(server), cpu_s(tool) if tool else 0
    with subprocess.Popen(command.split(), stdout=subprocess.DEVNULL) as client:
        client_s = own_cpu_s(client.pid)
    used_s = cpu_s(server) - before_s[0], client_s, (cpu_s(tool) if tool else 0) - before_s[1]
    return Cost(*(seconds / requests * 1e6 for seconds in used_s))


def compare(
    tools: Mapping[str, Sequence[str]], clients: int, rounds: int, folder: Path
) -> dict[str, list[Cost]]:
    """Each tool attaches to one server in turn, in an order that changes with each round."""
    folder.chmod(0o777)
    port = free_port()
    redis = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    names = ["alone", *tools]
    costs: dict[str, list[Cost]] = {name: [] for name in names}
    with running([*(NOBODY if os.getuid() == 0 else []), *redis], folder) as server:
        for turn in range(rounds):
            for name in names[turn % len(names) :] + names[: turn % len(names)]:
                if name == "alone":
                    costs[name].append(serve(server, port, clients, None, REQUESTS))
                    continue
                with running([*tools[name], "-o", "out", "-p", str(server)], folder) as tool:
                    serve(server, port, clients, tool, REQUESTS // 5)
                    costs[name].append(serve(server, port, clients, tool, REQUESTS))
                (folder / "out").unlink()
    return costs


def added(costs: Mapping[str, list[Cost]], name: str) -> float:
    pairs = zip(costs[name], costs["alone"], strict=True)
    return median(cost.total / alone.total for cost, alone in pairs) - 1


def measure(bench: Bench) -> Iterator[Row]:
    is_root = os.getuid() == 0
    ours = [bench.rearview, "record"]
    tools = {"user": [*NOBODY, *ours], "perf": [*NOBODY, *PERF], "root": ours}
    for load, (clients, most) in LOADS.items():
        chosen = tools if is_root else {"user": ours, "perf": PERF}
        costs = compare(chosen, clients, 4 * bench.repeats, bench.folder)
        user, perf = added(costs, "user"), added(costs, "perf")
        measure = f"Redis, {load}: CPU a request"
        yield Row(measure, f"{user:+.1%}", f"{perf:+.1%}", "", "<= 1/2", user <= perf / 2)
        if is_root:
            root = added(costs, "root")
            yield Row("  as root", f"{root:+.1%}", target=f"<= {most:+.0%}", met=root <= most)


def main(clients: str, rounds: str, *commands: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        tools = {command: command.split() for command in commands}
        costs = compare(tools, int(clients), int(rounds), Path(folder))
    for name, runs in costs.items():
        parts = [
            median(getattr(run, part) for run in runs) for part in ("server", "client", "tool")
        ]
        print(*(f"{part:6.2f}" for part in parts), f"{added(costs, name):+7.1%}", name)


if __name__ == "__main__":
    main(*sys.argv[1:])
