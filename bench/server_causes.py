"""Stalls of Debian's PostgreSQL, nginx and Redis: is the cause named, as root and as a user?

Run alone, it prints each explanation: server_causes.py REARVIEW [CASE]
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from causes import ALONE, NOBODY, cgroup_with, quota
from harness import Bench, BenchError
from table import Row

AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
QUERY = "usdt:postgresql:query__start..query__done"
NGINX = """daemon off; pid nginx.pid; error_log stderr; events {}
http { access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
  uwsgi_temp_path t; scgi_temp_path t;
  server { listen unix:%s/http; root .; output_buffers 1 16m; } }
"""


@dataclass(frozen=True)
class Stage:
    """The working folder is the stage's own. Servers always run as an ordinary user."""

    stack: ExitStack
    is_root: bool

    def start(self, *command: str, as_root: bool = False) -> int:
        quiet = subprocess.DEVNULL
        words = [*([] if as_root else AS_NOBODY), *command]
        process = subprocess.Popen(words, stdin=quiet, stdout=quiet, stderr=quiet)
        self.stack.enter_context(process)
        self.stack.callback(process.send_signal, signal.SIGINT)
        return process.pid

    def run(self, *command: str) -> None:
        subprocess.run([*AS_NOBODY, *command], stdout=subprocess.DEVNULL, check=True)

    def record(self, *options: str) -> None:
        self.start("./rearview", "record", *options, as_root=self.is_root)
        time.sleep(1.5)


def await_file(name: str) -> None:
    deadline = time.monotonic() + 20
    while not Path(name).exists():
        if time.monotonic() > deadline:
            raise BenchError(f"{name} never appeared")
        time.sleep(0.05)


def row_lock(stage: Stage) -> None:
    stage.run("initdb", "--no-sync", "data")
    server = stage.start("postgres", "-D", "data", "-k", os.getcwd(), "-h", "")
    await_file(".s.PGSQL.5432")
    time.sleep(0.5)
    stage.run("pgbench", "--initialize", "--quiet")
    stage.record("-p", str(server), "--on-slow", f"{QUERY}=300ms", "--label", "sql=str(arg0)")
    stage.start("pgbench", "--select-only", "--client=2", "--rate=200", "--time=60")
    update = "UPDATE pgbench_branches SET bbalance = bbalance + 1 WHERE bid = 1"
    audit = "SELECT count(DISTINCT md5(aid::text)) FROM pgbench_accounts WHERE aid < 5000"
    audits = [word for _ in range(200) for word in ("-c", audit)]
    stage.start("psql", "-c", "BEGIN", "-c", update, *audits, "-c", "COMMIT")
    time.sleep(0.3)
    stage.run("psql", "-c", update)


def cold_file(stage: Stage) -> None:
    Path("nginx.conf").write_text(NGINX % os.getcwd())
    stage.run("dd", "if=/dev/urandom", "of=cold", "bs=1M", "count=8", "oflag=direct", "status=none")
    device = os.stat("cold").st_dev
    disk = f"{os.major(device)}:{os.minor(device)}"
    slow = (
        ("blkio.throttle.read_bps_device", f"{disk} 20000000"),
        ("io.max", f"{disk} rbps=20000000"),
    )
    members = stage.stack.enter_context(cgroup_with("blkio", *slow))
    join = "sh", "-c", f'echo $$ >{members} && exec "$@"', "sh"
    server = stage.start(*join, "nginx", "-p", ".", "-e", "stderr", "-c", "nginx.conf")
    await_file("http")
    stage.record("-p", str(server), "--on-stall", "30ms")
    for path in *["nginx.conf"] * 20, "cold":
        stage.run("curl", "-s", "--unix-socket", "http", f"http://localhost/{path}")


def start_redis(stage: Stage, *under: str) -> int:
    options = "--port", "0", "--unixsocket", "redis", "--enable-debug-command", "yes", "--save", ""
    server = stage.start(*under, "redis-server", *options)
    await_file("redis")
    stage.run("redis-cli", "-s", "redis", "DEBUG", "POPULATE", "500000")
    return server


def slow_command(stage: Stage) -> None:
    server = start_redis(stage)
    client = stage.start("redis-cli", "-s", "redis", "-r", "-1", "-i", "0.005", "GET", "key:1")
    time.sleep(0.2)
    stage.record("-p", f"{client},{server}", "--on-slow", "libc:recv=50ms")
    stage.run("redis-cli", "-s", "redis", "KEYS", "*nomatch*")


def scan_keys(stage: Stage, server: int) -> None:
    stage.start("redis-cli", "-s", "redis", "-r", "-1", "-i", "0.005", "GET", "key:1")
    stage.record("-p", str(server), "--on-stall", "150ms")
    stage.run("redis-cli", "-s", "redis", "KEYS", "*nomatch*")


def cpu_quota(stage: Stage) -> None:
    members = stage.stack.enter_context(quota())
    server = start_redis(stage)
    members.write_text(str(server))
    scan_keys(stage, server)


def busy_neighbour(stage: Stage) -> None:
    """The server has a quota here too, but the neighbour keeps it from ever reaching that."""
    members = stage.stack.enter_context(quota(0.9))
    for name, value in ("cpu.shares", "256"), ("cpu.weight", "25"):
        if members.with_name(name).exists():
            members.with_name(name).write_text(value)
    server = start_redis(stage, "taskset", "-c", "0")
    members.write_text(str(server))
    usual = cgroup_with("cpu", ("cpu.shares", "1024"), ("cpu.weight", "100"))
    neighbours = stage.stack.enter_context(usual)
    neighbours.write_text(str(stage.start("taskset", "-c", "0", "sha256sum", "/dev/zero")))
    scan_keys(stage, server)


# Each with the kind of its first cause, and a word that the cause must hold.
CASES: dict[str, tuple[Callable[[Stage], None], str, str]] = {
    "PostgreSQL, a row lock": (row_lock, "running", "heap_update"),
    "nginx, a slow disk": (cold_file, "disk", "/cold"),
    "Redis, a slow command": (slow_command, "running", "keysCommand"),
    "Redis, a CPU quota": (cpu_quota, "throttled", "planted"),
    "Redis, a busy neighbour": (busy_neighbour, "cpu_contention", "sha256sum"),
}


def play(rearview: str, case: str, user: str) -> None:
    """Prints whether the cause was right, and then the explanation."""
    with tempfile.TemporaryDirectory(prefix="rearview-", dir="/var/tmp") as folder:
        shutil.copy(rearview, folder)
        os.chown(folder, NOBODY, NOBODY)
        os.chdir(folder)
        programs = sorted(Path("/usr/lib/postgresql").glob("*/bin"))[-1]
        os.environ.update(PATH=f"{programs}:/usr/sbin:{os.defpath}", HOME=folder, PGHOST=folder)
        os.environ.update(PGDATABASE="postgres", XDG_RUNTIME_DIR=folder)
        stall, kind, word = CASES[case]
        with ExitStack() as stack:
            stall(Stage(stack, user == "root"))
            await_file("rearview.rv")
        report = ["./rearview", "report", "rearview.rv"]
        triggers = json.loads(subprocess.check_output([*report, "--json"]))["triggers"]
        first = max(triggers, key=lambda t: int(t["end_ns"] - t["start_ns"]))["causes"][0]
        # Only root may know who had the CPU.
        has_word = word in json.dumps(first) or (kind == "cpu_contention" and user != "root")
        print("right" if first["kind"] == kind and has_word else "wrong")
        print(subprocess.check_output(report, text=True).split("\n\n   running")[0])


def outcome(rearview: str, case: str, user: str) -> str:
    command = [*ALONE, sys.executable, __file__, "--play", str(Path(rearview).resolve())]
    done = subprocess.run([*command, case, user], capture_output=True, text=True, check=False)
    return done.stdout if done.returncode == 0 else f"failed\n{done.stderr[-1000:]}"


def measure(bench: Bench) -> Iterator[Row]:
    for case in CASES if os.geteuid() == 0 else ():
        for user in "root", "user":
            verdict = outcome(bench.rearview, case, user).split()[0]
            yield Row(f"{case}, as {user}", verdict, target="right", met=verdict == "right")


if __name__ == "__main__":
    if sys.argv[1] == "--play":
        play(*sys.argv[2:])
    else:
        for name in (name for name in CASES if "".join(sys.argv[2:]) in name):
            for who in "root", "user":
                print(f"==== {name}, as {who}: {outcome(sys.argv[1], name, who)}", flush=True)
