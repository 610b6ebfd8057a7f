"""Whether slow queries carry their own SQL, on PostgreSQL under pgbench, as an ordinary user.

The right answers come from the server's own log of slow statements. Run as a script, it takes the
binary to measure.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import AS_USER, Bench, BenchError, running
from table import Row, print_row

QUERY = "usdt:postgresql:query__start..query__done"
LIMIT_MS = 20
LOGGED_MS = 10  # Lower, since the server stops its clock before the last probe.
SECONDS = 10
SHARE_WANTED = 0.99

# Each slow query has a text of its own.
SLOW = "\\set id random(1, 1000000000)\nSELECT pg_sleep(0.025), :id;\n"


def record(folder: Path, tools: Path) -> None:
    where = ["-h", str(folder)]

    def run(*command: str | Path) -> None:
        done = subprocess.run([*AS_USER, *command], cwd=folder, capture_output=True, check=False)
        if done.returncode:
            raise BenchError(f"{command[0]} failed: {done.stderr.decode(errors='replace')}")

    run(tools / "initdb", "--no-sync", "data")
    settings = [f"--log_min_duration_statement={LOGGED_MS}", "--log_line_prefix=%p %n "]
    settings += ["--logging_collector=on", "--log_filename=slow", "--fsync=off"]
    settings += ["-k", str(folder), "-h", ""]
    with running([*AS_USER, str(tools / "postgres"), "-D", "data", *settings], folder) as server:
        while subprocess.run(
            [*AS_USER, tools / "pg_isready", "-q", *where], check=False
        ).returncode:
            time.sleep(0.1)
        run(tools / "pgbench", *where, "--initialize", "postgres")
        load = [*where, "-n", "-c4", "-T1000", "-btpcb-like@20", "-fslow.sql@1", "postgres"]
        trigger = "--on-slow", f"{QUERY}={LIMIT_MS}ms", "--label", "sql=str(arg0)", "--after", "1h"
        with running([*AS_USER, str(tools / "pgbench"), *load], folder):
            run("./rearview", "record", "-p", str(server), "-d", f"{SECONDS}s", *trigger)


def pair_with_log(report: dict[str, Any], log: str) -> list[tuple[str | None, str]]:
    """Gives each slow query's label, and the statement that its backend was running midway."""
    pattern = r"^(\d+) ([\d.]+) LOG: +duration: ([\d.]+) ms +statement: (.*)$"
    logged = re.findall(pattern, log, re.MULTILINE)
    offset_ns = report["start_unix_ns"] - report["start_ns"]
    pairs = []
    for trigger in report["triggers"]:
        middle_s = ((trigger["start_ns"] + trigger["end_ns"]) / 2 + offset_ns) / 1e9
        pairs += [
            (trigger["labels"].get("sql"), sql)
            for pid, end_s, took_ms, sql in logged
            if int(pid) == trigger["pid"] and 0 < float(end_s) - middle_s < float(took_ms) / 1e3
        ]
    return pairs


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
        path = folder / "rearview.rv"
        report = json.loads(subprocess.check_output([rearview, "report", "--json", path]))
    slow = pair_with_log(report, log)
    if not slow:
        raise BenchError("no query was slow")
    own = sum(label == logged for label, logged in slow)
    others = sum(label not in (None, logged) for label, logged in slow)
    yield Row(
        f"labels: of {len(slow)} slow queries, with own SQL",
        f"{own / len(slow):.1%}",
        target=f">= {SHARE_WANTED:.0%}",
        met=own >= SHARE_WANTED * len(slow),
    )
    yield Row("  with another query's", str(others), target="0", met=not others)
    yield Row("  more, that the server did not log", str(len(report["triggers"]) - len(slow)))


def measure(bench: Bench) -> Iterator[Row]:
    return measure_with(bench.rearview)


if __name__ == "__main__":
    for row in measure_with(sys.argv[1]):
        print_row(row)
