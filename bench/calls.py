"""What --calls costs, beside a bare ring and uftrace."""

import platform
import shutil
from collections.abc import Iterator, Sequence
from statistics import median

from harness import ROOT, Bench, BenchError
from table import Row, fraction_text, size_text
from workloads import sql_script

MOST_TIMES_BARE = 1.4
LEAST_TIMES_UFTRACE = 4
MOST_SQLITE_SLOWDOWN = 5
LEAST_PATCHED = 0.9
LEAST_TIMES_SMALLER = 10

UFTRACE = ["uftrace", "record", "--no-event", "--no-libcall", "-d", "uftrace.data"]
EXPORTED_CALLS = 5_000_000  # An entry and an exit each.


def call_ns(bench: Bench, tool: Sequence[str], program: str, rounds: int) -> float:
    bench.run([*tool, program, "1", str(rounds)])
    return float((bench.folder / "call_ns").read_text())


def remove_uftrace_data(bench: Bench) -> None:
    for folder in bench.folder.glob("uftrace.data*"):
        shutil.rmtree(folder)


def measure_call(bench: Bench) -> Iterator[Row]:
    recorder = bench.recorder("calls.rv", "--calls")
    rounds = [
        (
            call_ns(bench, recorder, "./calls", 500),
            call_ns(bench, [], "./bare-calls", 500),
            call_ns(bench, [*UFTRACE, "-P", "."], "./calls", 100),
        )
        for _ in range(bench.repeats)
    ]
    remove_uftrace_data(bench)
    ours, bare, uftrace = (median(column) for column in zip(*rounds, strict=True))
    yield Row(
        "Traced call, against a bare rdtsc ring",
        f"{ours:.1f} ns",
        f"{bare:.1f} ns",
        f"{ours / bare:.2f}",
        f"<= {MOST_TIMES_BARE}",
        ours <= MOST_TIMES_BARE * bare,
    )
    yield Row(
        "Traced call, against uftrace -P .",
        f"{ours:.1f} ns",
        f"{uftrace:.1f} ns",
        fraction_text(ours, uftrace),
        f"<= 1/{LEAST_TIMES_UFTRACE}",
        ours * LEAST_TIMES_UFTRACE <= uftrace,
    )


def measure_sqlite(bench: Bench) -> Iterator[Row]:
    """The traced time includes the wait for the analysis."""
    sqlite = ["/usr/bin/sqlite3", ":memory:", sql_script(100_000)]
    recorder = bench.recorder("sqlite.rv", "--calls=libsqlite3*:*")
    rounds = [
        (bench.run(recorder, sqlite).target_wall_s, bench.run(["env"], sqlite).target_wall_s)
        for _ in range(bench.repeats)
    ]
    traced, alone = (min(column) for column in zip(*rounds, strict=True))
    yield Row(
        "sqlite3, library traced, against untraced",
        f"{traced:.2f} s",
        f"{alone:.2f} s",
        f"{traced / alone:.1f}",
        f"<= {MOST_SQLITE_SLOWDOWN}",
        traced <= MOST_SQLITE_SLOWDOWN * alone,
    )
    (library,) = bench.report("sqlite.rv")["traced_modules"]
    share = library["traced"] / library["functions"]
    yield Row(
        f"  of its {library['functions']:,} functions, patched",
        f"{share:.2%}",
        target=f">= {LEAST_PATCHED:.0%}",
        met=share >= LEAST_PATCHED,
    )


def measure_export(bench: Bench) -> Iterator[Row]:
    program = ["./calls", "2", str(EXPORTED_CALLS // 2 // 10_000)]
    bench.run([*bench.recorder("calls.rv", "--calls", "--memory", "512M"), *program])
    if sum(row["count"] for row in bench.report("calls.rv")["calls"]) < EXPORTED_CALLS:
        raise BenchError("the recording lacks some of the calls")
    export = [bench.rearview, "export", "calls.rv", "-o", "calls.pftrace"]
    ours_s = min(bench.run(export).tool_cpu_s for _ in range(min(bench.repeats, 3)))
    bench.run([*UFTRACE, "-P", ".", *program])
    dump = ["uftrace", "dump", "--chrome", "--no-pager", "-d", "uftrace.data"]
    theirs_s = bench.run(dump, output="calls.json").tool_cpu_s
    remove_uftrace_data(bench)
    ours_bytes, theirs_bytes = bench.remove("calls.pftrace"), bench.remove("calls.json")
    yield Row(
        "10 M events exported, against uftrace: CPU",
        f"{ours_s:.2f} s",
        f"{theirs_s:.2f} s",
        fraction_text(ours_s, theirs_s),
        f"<= 1/{LEAST_TIMES_UFTRACE}",
        ours_s * LEAST_TIMES_UFTRACE <= theirs_s,
    )
    yield Row(
        "  size",
        size_text(ours_bytes),
        size_text(theirs_bytes),
        fraction_text(ours_bytes, theirs_bytes),
        f"<= 1/{LEAST_TIMES_SMALLER}",
        ours_bytes * LEAST_TIMES_SMALLER <= theirs_bytes,
    )


def measure(bench: Bench) -> Iterator[Row]:
    if platform.machine() != "x86_64":
        yield Row("Traced calls: patching needs x86-64", "-")
        return
    build = ["gcc", "-O2", "-pthread", str(ROOT / "bench/programs/calls.c"), "-o"]
    bench.run([*build, "calls"])
    bench.run([*build, "bare-calls", "-DBARE_RING", "-finstrument-functions"])
    yield from measure_call(bench)
    yield from measure_sqlite(bench)
    yield from measure_export(bench)
