"""Records PostgreSQL under pgbench as an ordinary user, and plants three kinds of stall in turn.

The report of the folder must have those three causes, each with the right count and SQL. The
recorder's memory, its descriptors and its spool must stay flat.
"""

import argparse
import json
import os
import pwd
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from soak import MIB, SoakError, Usage, judge, usage_of, wait_for

QUERY = "usdt:postgresql:query__start..query__done"
STALL_INTERVAL_S = 5
SPOOL_SLACK = 0.5  # It gains and loses a segment at a time, and the stalls differ.

SLEEP = "SELECT pg_sleep(0.8)"
COMPUTE = (
    "DO $$ BEGIN WHILE clock_timestamp() < statement_timestamp() + '0.8 s' LOOP END LOOP; END $$"
)
AWAIT_LOCK = "SELECT pg_advisory_xact_lock(1)"

# A word that each one's cause must have. On a busy machine, computing is mostly waiting for a CPU.
CAUSES = {SLEEP: "pg_sleep", COMPUTE: "running|for a CPU", AWAIT_LOCK: "its client"}


def start(stack: ExitStack, log: Path, *command: str | Path) -> subprocess.Popen[bytes]:
    """It is ended, and waited for, when the stack closes. Background jobs ignore SIGINT."""
    with log.open("wb") as file:
        process = stack.enter_context(subprocess.Popen(command, stdout=file, stderr=file))
    stack.callback(process.terminate)
    return process


def run(*command: str | Path) -> bytes:
    done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode:
        raise SoakError(f"{command[0]} failed: {done.stderr.decode(errors='replace')}")
    return done.stdout


def plant(sql: str) -> None:
    if sql != AWAIT_LOCK:
        run("psql", "-c", sql)
        return
    # The lock's holder runs no slow query. It is a client that thinks for too long. After a
    # second the waiter would wake to check for a deadlock, and its last wait could be too brief.
    think = r"\! touch held; timeout 20 sh -c 'until [ -e wanted ]; do sleep 0.02; done'; sleep 0.7"
    hold = "-c", "SELECT pg_advisory_lock(1)", "-c", f"{think}; rm held wanted"
    with subprocess.Popen(["psql", *hold], stdout=subprocess.DEVNULL):
        wait_for(Path("held"))
        run("psql", "-c", r"\! touch wanted", "-c", sql)


def judge_causes(planted: Counter[str]) -> None:
    groups = json.loads(run("./rearview", "report", "--json", "spikes"))["cause_groups"]
    found = [Counter(spike["labels"].get("sql") for spike in group["spikes"]) for group in groups]
    for sql, count in planted.items():
        if Counter({sql: count}) not in found:
            raise SoakError(f"no cause has just the {count} stalls of {sql!r}: {found}")
        summary = groups[found.index(Counter({sql: count}))]["summary"]
        if not re.search(CAUSES[sql], summary):
            raise SoakError(f"{sql!r} has the wrong cause: {summary}")
    if len(found) != len(planted):
        raise SoakError(f"there are stalls that were not planted; is the machine busy? {found}")


def judge_spool(sizes: list[int]) -> None:
    quarter = len(sizes) // 4
    early = statistics.median(sizes[quarter : 2 * quarter])
    late = statistics.median(sizes[-quarter:])
    print(f"spool:       {early / MIB:.2f} MiB, then {late / MIB:.2f} MiB")
    if late > early * (1 + SPOOL_SLACK):
        raise SoakError("the spool grows")


def soak(stack: ExitStack, seconds: float) -> None:
    """Runs in a folder of its own, which has the server's only socket."""
    run("initdb", "--no-sync", "data")
    settings = "-k", Path.cwd(), "-h", "", "-c", "synchronous_commit=off"
    server = start(stack, Path("server.log"), "postgres", "-D", "data", *settings)
    while subprocess.run(["pg_isready", "-q"], check=False).returncode:
        if server.poll() is not None:
            raise SoakError(Path("server.log").read_text())
        time.sleep(0.1)
    run("pgbench", "--initialize", "--scale=2")
    Path("spikes").mkdir()
    command = ["./rearview", "record", "-p", str(server.pid), "--on-slow", f"{QUERY}=400ms"]
    command += ["--label", "sql=str(arg0)", "--keep-slowest", "1000", "-o", "spikes/pg.rv"]
    recorder = start(stack, Path("recorder.log"), *command, "--last", "10s", "--spool", "spool")
    start(stack, Path("pgbench.log"), "pgbench", "--client=4", "--rate=200", "--time=1000000")
    planted: Counter[str] = Counter()
    usages: list[Usage] = []
    spool_sizes = []
    began = time.monotonic()
    for turn in range(int(seconds / STALL_INTERVAL_S)):
        time.sleep(max(0, began + (turn + 1) * STALL_INTERVAL_S - time.monotonic()))
        if recorder.poll() is not None:
            raise SoakError(Path("recorder.log").read_text()[-2000:])
        usages.append(usage_of(recorder.pid))
        spool_sizes.append(int(run("du", "-bs", "spool").split()[0]))
        sql = (SLEEP, COMPUTE, AWAIT_LOCK)[turn % 3]
        plant(sql)
        planted[sql] += 1
        wait_for(Path(f"spikes/pg-{turn + 1}.rv"))
    print(run("./rearview", "report", "spikes").decode())
    judge(usages)
    judge_spool(spool_sizes)
    judge_causes(planted)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--minutes", type=float, default=10, help="how long to run (10)")
    arguments = parser.parse_args()
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    if arguments.minutes < 1 or not programs:
        parser.error("it needs at least a minute, and Debian's postgresql package")
    with tempfile.TemporaryDirectory(prefix="soak-") as folder, ExitStack() as stack:
        shutil.copy(arguments.build / "rearview", folder)
        os.chdir(folder)
        if os.geteuid() == 0:
            user = pwd.getpwnam("nobody")
            os.chown(folder, user.pw_uid, user.pw_gid)
            os.setgroups([])
            os.setgid(user.pw_gid)
            os.setuid(user.pw_uid)
        os.environ.clear()
        os.environ.update(PATH=f"{programs[-1]}:{os.defpath}", PGHOST=folder, PGDATABASE="postgres")
        os.environ.update(HOME=folder, XDG_RUNTIME_DIR=folder)
        try:
            soak(stack, arguments.minutes * 60)
        except SoakError as error:
            print(f"soak: {error}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
