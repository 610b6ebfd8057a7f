"""What recording adds to a request to memcached, Redis, nginx and PostgreSQL, with --on-stall on.

The server has one CPU and its client another. A request's CPU time is theirs and the tool's.
Run alone: servers.py REARVIEW REPEATS [WORD...]. The words choose servers, `one` or `many` clients,
and tools.
"""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import evidence
import paired
from harness import AS_USER, IS_ROOT, Bench, running
from paired import CROWD, Cost, Load
from table import Row

NGINX = """daemon off; pid nginx.pid; error_log stderr; events {}
http { access_log off; keepalive_requests 1000000000; client_body_temp_path t; proxy_temp_path t;
  fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  server { listen 127.0.0.1:%s; root .; } }
"""

# For each repeat. Root's cost and its floor are the ones that must be resolved finely.
ROUNDS = {"root": 6, "root's floor on few CPUs": 6, "crowd": 6, "root's floor": 6}
ROUNDS |= {"user": 3, "perf": 3, "user's floor": 4}
FLOORS = {
    "root's floor": "bare clocks, empty eBPF",
    "root's floor on few CPUs": "the same, idle events",
    "user's floor": "bare clocks",
}


def memcached(port: str) -> list[str]:
    return ["memcached", "-l", "127.0.0.1", "-p", port, "-t", "1"]


def redis(port: str) -> list[str]:
    return ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]


def nginx(port: str) -> list[str]:
    Path("nginx.conf").write_text(NGINX % port)
    Path("page").write_text(f"<html>{'text ' * 120}</html>")
    return ["/usr/sbin/nginx", "-p", os.getcwd(), "-e", "stderr", "-c", "nginx.conf"]


def postgres(port: str) -> list[str]:
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    server = str(programs / "postgres")
    index = "CREATE INDEX ON pgbench_accounts (aid)\n"
    table = "CREATE TABLE pgbench_accounts AS SELECT generate_series(1, 100000) aid, 0 abalance\n"
    for command, text in (
        ([str(programs / "initdb"), "--no-sync", "-U", "postgres", "data"], ""),
        ([server, "--single", "-D", "data", "-F", "postgres"], table + index),
    ):
        subprocess.run([*AS_USER, *command], input=text.encode(), capture_output=True, check=True)
    # A process that ended during a slice would take its CPU time with it.
    return [server, "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-c", "autovacuum=off"]


# Each with its command, and numbers of connections that saturate it. PostgreSQL has a process for
# each, so with 50 every wait is long enough to get a stack.
SERVERS: dict[str, tuple[Callable[[str], list[str]], list[int]]] = {
    "memcached": (memcached, [50]),
    "redis": (redis, [50]),
    "nginx": (nginx, [50]),
    "postgres": (postgres, [8, 50]),
}

# Those with the shortest and the longest requests are also run with one client.
IN_LOCK_STEP = "memcached", "postgres"


@contextmanager
def serving(name: str) -> Iterator[tuple[str, int]]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [*paired.on_cpu(min), *AS_USER, *SERVERS[name][0](str(port))]
    with running(command) as server:
        for _ in range(100):
            time.sleep(0.2)
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
        time.sleep(0.3)
        yield str(port), server


def cost_rows(title: str, found: dict[str, Cost], most: float) -> Iterator[Row]:
    perf = found.get("perf")
    names = {"root": "root", "crowd": "root on 5+ CPUs", "user": "a user"}
    for name, ours in found.items():
        if name not in names:
            continue
        limit = perf.total.value / 2 if name == "user" and perf else most
        target = "<= 1/2" if name == "user" else f"<= {most:+.0%}"
        peers = (str(perf.total), f"{perf.own:+.1%}", str(perf.p99)) if perf else ("", "", "")
        met = ours.total.value <= limit
        yield Row(f"{title}, {names[name]}: CPU", str(ours.total), peers[0], "", target, met)
        yield Row(f"  the tool's own, of {ours.alone_s * 1e6:.0f} us", f"{ours.own:+.1%}", peers[1])
        yield Row("  p99", str(ours.p99), peers[2], "", "< +5%", ours.p99.value < 0.05)
    for name, what in FLOORS.items():
        if floor := found.get(name):
            yield Row(f"  {name}: {what}", str(floor.total))
            yield Row("    p99", str(floor.p99))


def chosen(names: list[str], words: set[str]) -> list[str]:
    return [name for name in names if name in words] or names


def load_rows(
    load: Load, title: str, crowd: int, is_alone: bool, repeats: int, words: set[str]
) -> Iterator[Row]:
    """`crowd` is a process of idle threads to add to the target. `is_alone` is of the client."""
    assert load.server
    tools = paired.tools_for(load.server, "--on-stall", "1s")
    if IS_ROOT:
        tools["crowd"] = [*paired.RECORD, "--on-stall", "1s", "-p", f"{load.server},{crowd}"]
    parts: dict[str, tuple[float, float]] = {}

    def examine(name: str, tool: int) -> None:
        if name in ("root", "user") and not is_alone:
            in_kernel = evidence.kernel_share(load, tool) if name == "root" else 0
            parts[name] = evidence.own_fraction(tool), in_kernel

    names = chosen([name for name in ROUNDS if name in tools], words)
    found = paired.costs(load, {n: (tools[n], round(ROUNDS[n] * repeats)) for n in names}, examine)
    yield from cost_rows(title, found, 0.05 if is_alone else 0.03)
    for name, (of_own, in_kernel) in parts.items():
        share = found[name].own * of_own + in_kernel
        title = f"  evidence for causes, as {name}"
        yield Row(title, f"{share:+.1%}", "", "", "<= +2%", share <= 0.02)


def rows(repeats: int, words: set[str]) -> Iterator[Row]:
    paired.build("load")
    with paired.loaded(["./churn", "nothing", str(CROWD)]) as idle:
        for name in chosen(list(SERVERS), words):
            with serving(name) as (port, server):
                counts = {"many": SERVERS[name][1], "one": [1] if name in IN_LOCK_STEP else []}
                for clients in (n for kind in chosen(list(counts), words) for n in counts[kind]):
                    title, crowd = f"{name} x{clients}", idle.driver.pid
                    with paired.loaded(["./load", name, port, str(clients)], server) as load:
                        yield from load_rows(load, title, crowd, clients == 1, repeats, words)
                    time.sleep(0.5)  # The connections' processes are ending.


def measure(bench: Bench) -> Iterator[Row]:
    return paired.measure_apart(__file__, bench)


if __name__ == "__main__":
    paired.main(rows)
