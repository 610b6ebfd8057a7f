"""Whether slow queries carry their own SQL, on PostgreSQL under pgbench, as an ordinary user.

The right answers come from the server's own log of slow statements. Run as a script, it takes the
binary to measure.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, BenchError
from servers import NOBODY, running
from table import Row, print_row

QUERY = "usdt:postgresql:query__start..query__done"
LIMIT_MS = 20
LOGGED_MS = 10  # Lower, since the server stops its clock before the last probe.
SECONDS = 10
SHARE_WANTED = 0.99

# Each slow query has a text of its own.
SLOW = "\\set id random(1, 1000000000)\nSELECT pg_sleep(0.025), :id;\n"


def record(folder: Path, tools: Path) -> None:
    user = NOBODY if os.geteuid() == 0 else []
    where = ["-h", str(folder)]

    def run(*command: str | Path) -> None:
        done = subprocess.run([*user, *command], cwd=folder, capture_output=True, check=False)
        if done.returncode:
            raise BenchError(f"{command[0]} failed: {done.stderr.decode(errors='replace')}")

    run(tools / "initdb", "--no-sync", "data")
    settings = [f"--log_min_duration_statement={LOGGED_MS}", "--log_line_prefix=%p ", "--fsync=off"]
    settings += ["--logging_collector=on", "--log_filename=slow", "-k", str(folder), "-h", ""]
    with running([*user, str(tools / "postgres"), "-D", "data", *settings], folder) as server:
        while subprocess.run([*user, tools / "pg_isready", "-q", *where], check=False).returncode:
            time.sleep(0.1)
        run(tools / "pgbench", *where, "--initialize", "postgres")
        load = [*where, "-n", "-c4", "-T1000", "-btpcb-like@20", "-fslow.sql@1", "postgres"]
        trigger = "--on-slow", f"{QUERY}={LIMIT_MS}ms", "--label", "sql=str(arg0)", "--after", "1h"
        with running([*user, str(tools / "pgbench"), *load], folder):
            run("./rearview", "record", "-p", str(server), "-d", f"{SECONDS}s", *trigger)


def measure_with(rearview: str) -> Iterator[Row]:
    servers = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    if not servers:
        raise BenchError("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        shutil.copy(rearview, folder / "rearview")
        (folder / "slow.sql").write_text(SLOW)
        record(folder, servers[-1].parent)
        log = (folder / "data/log/slow").read_text()
        report = subprocess.check_output([rearview, "report", "--json", folder / "rearview.rv"])
    logged = set(re.findall(r"^(\d+) LOG: +duration: .*? statement: (.*)$", log, re.MULTILINE))
    slow = [(str(t["pid"]), t["labels"].get("sql")) for t in json.loads(report)["triggers"]]
    if not slow:
        raise BenchError("no query was slow")
    own = sum(query in logged for query in slow)
    others = sum(query[1] is not None and query not in logged for query in slow)
    yield Row(
        f"labels: of {len(slow)} slow queries, with own SQL",
        f"{own / len(slow):.1%}",
        target=f">= {SHARE_WANTED:.0%}",
        met=own >= SHARE_WANTED * len(slow),
    )
    yield Row("  with SQL that was not logged as slow", str(others), target="0", met=not others)


def measure(bench: Bench) -> Iterator[Row]:
    return measure_with(bench.rearview)


if __name__ == "__main__":
    for row in measure_with(sys.argv[1]):
        print_row(row)
