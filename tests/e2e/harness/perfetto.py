"""Perfetto's own trace processor."""

import csv
import fcntl
import functools
import io
import json
import os
import shutil
import subprocess

import pytest

from .stage import TESTS

# Ubuntu 22.04 has 12, which cannot parse perfetto-sql.
OLDEST_NODE = 16

HEALTH_CHECK = (
    "select name, value from stats"
    " where value > 0 and (severity != 'info' or name glob '*tokenizer*')"
)


@functools.cache
def _distribution():
    if not shutil.which("node"):
        pytest.skip("the trace processor needs Node.js")
    version = subprocess.run(["node", "--version"], capture_output=True, text=True).stdout
    if int(version.lstrip("v").partition(".")[0]) < OLDEST_NODE:
        pytest.skip(f"the trace processor needs Node.js {OLDEST_NODE} or later")
    if os.environ.get("PERFETTO_DIST"):
        return os.environ["PERFETTO_DIST"]
    installer = TESTS / "tools" / "perfetto-install"
    with open(installer) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        result = subprocess.run([installer], capture_output=True, text=True)
    if result.returncode != 0 and not shutil.which("micromamba"):
        pytest.skip("installing the trace processor needs micromamba")
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def query(trace, **queries):
    """Loads a trace, checks its health, and returns the rows of each query under its keyword.

    Loading takes a second or more, so one call takes all of a test's queries. Each is a pair:
    the columns, and the rest of the statement from `from` on.
    """
    parts = [
        f"select '{key}', (select json_group_array(json_array({columns})) {rest})"
        for key, (columns, rest) in (
            {"unhealthy": ("name, value", f"from ({HEALTH_CHECK})")} | queries
        ).items()
    ]
    result = subprocess.run(
        [TESTS / "tools" / "perfetto-sql", trace, " union all ".join(parts)],
        env=os.environ | {"PERFETTO_DIST": _distribution()},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    csv.field_size_limit(1 << 30)
    _header, *rows = csv.reader(io.StringIO(result.stdout))
    answers = {key: json.loads(cell) for key, cell in rows}
    assert answers.pop("unhealthy") == []
    return answers
