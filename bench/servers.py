"""What recording adds to a request to memcached, Redis, nginx and PostgreSQL.

One server stays under load on one CPU, with its client on another. Each tool attaches in turn, and
a short slice just before it is killed is compared with one just after. That gives the cost to the
server and its client. A tool's own work comes in bursts, as when it compresses, so its CPU time
is taken over one longer stretch and added.

Run alone: servers.py REARVIEW ROUNDS [WORD...], for the rows whose names have all those words.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT, Bench, BenchError, cpu_s
from paired import Estimate, estimate
from table import Row

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
AS_USER = NOBODY if os.getuid() == 0 else []
PERF = ["perf", "record", "-e", "cpu-clock:u", "-F", "999", "--call-graph", "dwarf", "-B", "-N"]
PERF += ["--user-callchains", "--switch-events"]
NGINX = """daemon off; pid nginx.pid; error_log stderr; events {}
http { access_log off; keepalive_requests 1000000000; client_body_temp_path t; proxy_temp_path t;
  fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  server { listen 127.0.0.1:%s; root .; } }
"""

SLICE_S = 0.12
LONG_SLICE_S = 3.75  # As long as a chunk of the default window.
SETTLE_S = 0.15

# A tool has started once it takes less than this share of a CPU.
STARTED_SHARE = 0.3


def memcached(port: str, _folder: Path) -> list[str]:
    return ["memcached", "-l", "127.0.0.1", "-p", port, "-t", "1"]


def redis(port: str, _folder: Path) -> list[str]:
    return ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]


def nginx(port: str, folder: Path) -> list[str]:
    (folder / "nginx.conf").write_text(NGINX % port)
    (folder / "page").write_text(f"<html>{'text ' * 120}</html>")
    return ["/usr/sbin/nginx", "-p", str(folder), "-e", "stderr", "-c", "nginx.conf"]


def postgres(port: str, folder: Path) -> list[str]:
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    server = [str(programs / "postgres"), "-D", "data"]
    table = "CREATE TABLE pgbench_accounts AS SELECT generate_series(1, 100000) aid, 0 abalance\n"
    for command, text in (
        ([str(programs / "initdb"), "--no-sync", "-U", "postgres", "data"], ""),
        ([*server, "--single", "-F", "postgres"], f"{table}CREATE INDEX ON pgbench_accounts (aid)"),
    ):
        subprocess.run([*AS_USER, *command], input=text.encode(), cwd=folder, capture_output=True,
                       check=True)  # fmt: skip
    return [*server, "-h", "127.0.0.1", "-p", port, "-k", ""]


# Each with its command, and the number of connections that saturates it.
SERVERS: dict[str, tuple[Callable[[str, Path], list[str]], int]] = {
    "memcached": (memcached, 50),
    "redis": (redis, 50),
    "nginx": (nginx, 50),
    "postgres": (postgres, 8),
}


@contextmanager
def running(command: Sequence[str], folder: Path, *, is_killed: bool = False) -> Iterator[int]:
    quiet = subprocess.DEVNULL
    environment = {**os.environ, "XDG_RUNTIME_DIR": str(folder)}
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdin=quiet, stdout=quiet, stderr=quiet
    ) as process:
        try:
            yield process.pid
            if process.poll() is not None:
                raise BenchError(f"{' '.join(command)} ended early")
        finally:
            process.kill() if is_killed else process.terminate()


def family(pid: int) -> list[int]:
    return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


@dataclass(frozen=True)
class Slice:
    request_s: float  # CPU time for each request, of the server and the client.
    tool_s: float
    p99_ns: int


@dataclass(frozen=True)
class Load:
    folder: Path
    server: int
    client: "subprocess.Popen[bytes]"

    def counts(self) -> list[int]:
        assert self.client.stdin
        assert self.client.stdout
        self.client.stdin.write(b"\n")
        if line := self.client.stdout.readline():
            return list(map(int, line.split()))
        raise BenchError("the client ended")

    def slice(self, length_s: float, tool: int | None = None) -> Slice:
        pids = [self.client.pid, *family(self.server)]

        def clocks() -> tuple[float, float]:
            return sum(map(cpu_s, pids)), cpu_s(tool) if tool else 0

        self.counts()
        before = clocks()
        time.sleep(length_s)
        count, p99_ns = self.counts()
        after = clocks()
        return Slice((after[0] - before[0]) / count, (after[1] - before[1]) / count, p99_ns)


@contextmanager
def loaded(name: str, folder: Path, port: str, server: int, clients: int) -> Iterator[Load]:
    cpu = str(max(os.sched_getaffinity(0)))
    command = ["taskset", "-c", cpu, "./load", name, port, str(clients)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, bufsize=0) as client:
        load = Load(folder, server, client)
        load.counts()
        time.sleep(SETTLE_S)
        yield load


@contextmanager
def serving(name: str, folder: Path) -> Iterator[tuple[str, int]]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    with running([*pinned, *AS_USER, *SERVERS[name][0](port, folder)], folder) as server:
        for _ in range(100):
            time.sleep(0.2)
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", int(port))) == 0:
                    break
        time.sleep(0.3)
        yield port, server


def tool_commands(server: int) -> dict[str, list[str]]:
    pids = family(server)
    tids = [task.name for pid in pids for task in Path(f"/proc/{pid}/task").iterdir()]
    ours = ["./rearview", "record", "-p", str(server), "--on-stall", "1s"]
    commands = {
        "user": [*AS_USER, *ours, "-o", "user.rv"],
        "perf": [*AS_USER, *PERF, "-p", ",".join(map(str, pids)), "-o", "perf.data"],
        "floor": [*AS_USER, "./floor", *tids],
    }
    return {"root": [*ours, "-o", "root.rv"], **commands} if AS_USER else commands


def is_attached(tool: int) -> bool:
    with os.scandir(f"/proc/{tool}/fd") as entries:
        return any("perf_event" in os.path.realpath(entry.path) for entry in entries)


@contextmanager
def attached(command: Sequence[str], folder: Path) -> Iterator[int]:
    with running(command, folder, is_killed=True) as tool:
        while not os.waitid(os.P_PID, tool, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            is_open, before_s = is_attached(tool), cpu_s(tool)
            time.sleep(SETTLE_S)
            if is_open and cpu_s(tool) - before_s < STARTED_SHARE * SETTLE_S:
                break
        yield tool
    (folder / "perf.data").unlink(missing_ok=True)


@dataclass(frozen=True)
class Cost:
    cpu: Estimate  # With the tool's own.
    own: float
    p99: Estimate


def costs(load: Load, rounds: int, wanted: Callable[[str], bool]) -> dict[str, Cost]:
    commands = {name: words for name, words in tool_commands(load.server).items() if wanted(name)}
    pairs: dict[str, list[tuple[Slice, Slice]]] = {name: [] for name in commands}
    own: dict[str, float] = {}
    for _ in range(rounds):
        for name, command in commands.items():
            with attached(command, load.folder) as tool:
                if name not in own:
                    long = load.slice(LONG_SLICE_S if "./rearview" in command else 0.5, tool)
                    own[name] = long.tool_s / long.request_s
                recorded = load.slice(SLICE_S)
            pairs[name].append((recorded, load.slice(SLICE_S)))

    def cost(name: str) -> Cost:
        added = estimate([a.request_s / b.request_s - 1 for a, b in pairs[name]])
        own_part = own[name] * (1 + added.value)
        p99 = estimate([a.p99_ns / b.p99_ns - 1 for a, b in pairs[name]])
        return Cost(added.plus(own_part), own_part, p99)

    return {name: cost(name) for name in commands}


def rows(title: str, found: dict[str, Cost], most: float) -> Iterator[Row]:
    perf = found.get("perf")
    for name in "root", "user":
        if not (ours := found.get(name)):
            continue
        limit = most if name == "root" else perf.cpu.value / 2 if perf else 0
        target = f"<= {most:+.0%}" if name == "root" else "<= 1/2"
        peer = str(perf.cpu) if perf else ""
        yield Row(f"{title}, as {name}: CPU", str(ours.cpu), peer, "", target,
                  ours.cpu.value <= limit)  # fmt: skip
        yield Row("  of which the recorder's own", f"{ours.own:+.1%}",
                  f"{perf.own:+.1%}" if perf else "")  # fmt: skip
        yield Row("  p99", str(ours.p99), str(perf.p99) if perf else "", "", "< +5%",
                  ours.p99.value < 0.05)  # fmt: skip
    if floor := found.get("floor"):
        yield Row("  a user's floor, a bare clock: CPU", str(floor.cpu))
        yield Row("  p99", str(floor.p99))


def compare(rearview: str, rounds: int, words: Sequence[str] = ()) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(prefix="rearview-") as name:
        folder = Path(name)
        folder.chmod(0o777)
        shutil.copy(rearview, folder / "rearview")
        for program in "load", "floor":
            source = ROOT / f"bench/programs/{program}.c"
            subprocess.run(["gcc", "-O2", "-D_GNU_SOURCE", source, "-o", folder / program],
                           check=True)  # fmt: skip
        for server_name, (_, crowd) in SERVERS.items():
            if set(words) & set(SERVERS) and server_name not in words:
                continue
            with serving(server_name, folder) as (port, server):
                for clients, most in (crowd, 0.03), (1, 0.05):
                    kind = "one" if clients == 1 else "many"
                    if {"one", "many"} & set(words) and kind not in words:
                        continue
                    tools = set(words) - {"one", "many", *SERVERS}
                    with loaded(server_name, folder, port, server, clients) as load:
                        found = costs(load, rounds, lambda tool: not tools or tool in tools)
                    yield from rows(f"{server_name}, {clients} at once", found, most)


def measure(bench: Bench) -> Iterator[Row]:
    return compare(bench.rearview, 3 * bench.repeats)


if __name__ == "__main__":
    from table import print_row

    for row in compare(sys.argv[1], int(sys.argv[2]), sys.argv[3:]):
        print_row(row)
