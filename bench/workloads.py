"""Programs as the distribution ships them, each with about three seconds of work."""

from collections.abc import Callable

from harness import ROOT

PYTHON = "/usr/bin/python3"

# The compiler gets this much source, however large the project grows.
C_SOURCE_BYTES = 130_000

PYTHON_SCRIPT = """
import ast, collections, difflib, inspect, json, re
source = inspect.getsource(difflib)
for _ in range(55):
    text = ast.unparse(ast.parse(source))
    counts = collections.Counter(re.findall(r"\\w+", text))
    json.loads(json.dumps(sorted(counts.items(), key=lambda item: -item[1]), indent=1))
    list(difflib.unified_diff(source.splitlines(), text.splitlines()))
    difflib.SequenceMatcher(None, source[:6000], text[:6000]).ratio()
"""


def sql_script(rows: int) -> str:
    return f"""
        CREATE TABLE orders(id INTEGER PRIMARY KEY, customer, item, price, placed);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
        INSERT INTO orders SELECT i, i * 7919 % 5003, printf('item-%x', i * 104729 % 99991),
            i * 31 % 1000 / 7.0, date(i * 997, 'unixepoch') FROM n;
        CREATE INDEX by_item ON orders(item, price);
        SELECT customer, sum(price), count(DISTINCT item) FROM orders GROUP BY 1 ORDER BY 2;
        SELECT count(*) FROM orders a JOIN orders b USING (item) WHERE a.price < b.price;
        SELECT max(r) FROM
            (SELECT rank() OVER (PARTITION BY placed ORDER BY price) AS r FROM orders);
        UPDATE orders SET price = price * 1.1 WHERE item LIKE '%a%';
        DELETE FROM orders WHERE customer % 3 = 0;
    """


def two_busy_threads(seconds: int) -> str:
    """A Python script. SQLite runs without the interpreter's lock, so both are busy at once."""
    return f"""
import sqlite3, threading, time
end = time.monotonic() + {seconds}
def work():
    while time.monotonic() < end:
        sqlite3.connect(":memory:").executescript({sql_script(20_000)!r})
for _ in range(2):
    threading.Thread(target=work).start()
"""


def sqlite3() -> list[str]:
    return ["/usr/bin/sqlite3", ":memory:", sql_script(500_000)]


def python3() -> list[str]:
    return [PYTHON, "-c", PYTHON_SCRIPT]


def cc1() -> list[str]:
    """The driver starts cc1 once for each of this project's files, as a build does."""
    command = ["gcc", "-O2", "-S", "-w", "-D_GNU_SOURCE", '-DREARVIEW_VERSION=""']
    command += ['-DREARVIEW_PARTS_FROM_BINDIR=""', f"-I{ROOT / 'src'}", f"-I{ROOT / 'include'}"]
    size_bytes = 0
    for path in sorted((ROOT / "src").glob("*/*.c")):
        size_bytes += path.stat().st_size
        if size_bytes > C_SOURCE_BYTES:
            break
        command.append(str(path))
    return command


WORKLOADS: dict[str, Callable[[], list[str]]] = {"sqlite3": sqlite3, "python3": python3, "cc1": cc1}
