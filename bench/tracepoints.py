"""What an event of <rearview/trace.h> costs, beside a bare ring and LTTng-UST."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from harness import ROOT, Bench, BenchError
from table import Row, fraction_text

MOST_TIMES_BARE = 1.5
LEAST_TIMES_LTTNG = 5
BRANCH = re.compile(r"\t(j(?!mp)[a-z]+|b\.[a-z]+|[ct]bn?z)\s")

# A snapshot session is LTTng's own flight recorder. The namespaces keep its daemon, whose sockets
# have fixed names, apart from any other, and end it.
LTTNG_SESSION = """
mount -t tmpfs none /run && mount -t tmpfs none /dev/shm
export LTTNG_HOME=/run
lttng-sessiond --daemonize --no-kernel --group root
lttng create --snapshot --output "$PWD/lttng-snapshot"
lttng enable-event --userspace 'bench:*'
lttng start
./lttng-events times.json
lttng snapshot record
"""


def compile_events(bench: Bench, name: str, *flags: str) -> None:
    library = Path(bench.rearview).parent / "runtime/trace"
    includes = [f"-I{ROOT / folder}" for folder in ("include", "src", "bench")]
    linking = f"-L{library}", f"-Wl,-rpath,{library}", "-lrearview"
    source = str(ROOT / "bench/tracepoints.c")
    bench.run(["gcc", "-O2", *includes, source, "-o", name, *linking, *flags])


def times(bench: Bench) -> dict[str, float]:
    told: dict[str, float] = json.loads((bench.folder / "times.json").read_text())
    return told


def measure_off(bench: Bench) -> Row:
    bench.run(["./events", "times.json"])
    bench.run(["objdump", "--disassemble=one_tracepoint", "events"], output="code.txt")
    branches = len(BRANCH.findall((bench.folder / "code.txt").read_text()))
    measure = f"Tracepoint, off ({times(bench)['traced']:.2f} ns): branches"
    return Row(measure, str(branches), target="1", met=branches == 1)


def lttng_ns(bench: Bench) -> float:
    namespaces = ["--mount", "--net", "--pid", "--fork", "--mount-proc"]
    namespaces += ["--map-root-user"] if os.geteuid() else []
    bench.run(["unshare", *namespaces, "sh", "-ec", LTTNG_SESSION])
    if sum(path.stat().st_size for path in bench.folder.glob("lttng-snapshot/**/chan*")) < 1 << 19:
        raise BenchError("LTTng recorded nothing")
    return times(bench)["traced"]


def measure(bench: Bench) -> Iterator[Row]:
    compile_events(bench, "events")
    compile_events(bench, "lttng-events", "-DWITH_LTTNG", "-llttng-ust", "-ldl")
    yield measure_off(bench)
    rounds, theirs = [], []
    for _ in range(bench.repeats):
        bench.run(bench.recorder("events.rv"), ["./events", "times.json"])
        rounds.append(times(bench))
        theirs.append(lttng_ns(bench))
    (zone,) = bench.report("events.rv")["zones"]
    events = rounds[-1]["events"]
    ours, bare = (median(told[key] for told in rounds) for key in ("traced", "bare"))
    lttng = median(theirs)
    yield Row(
        "Event, on, against rdtsc-and-store",
        f"{ours:.1f} ns",
        f"{bare:.1f} ns",
        f"{ours / bare:.2f}",
        f"<= {MOST_TIMES_BARE}",
        ours <= MOST_TIMES_BARE * bare,
    )
    yield Row(
        "Event, on, against LTTng-UST",
        f"{ours:.1f} ns",
        f"{lttng:.1f} ns",
        fraction_text(ours, lttng),
        f"<= 1/{LEAST_TIMES_LTTNG}",
        ours * LEAST_TIMES_LTTNG <= lttng,
    )
    yield Row("  events that reached the file", f"{2 * zone['count'] / events:.1%}")
    yield Row("  the file's size, an event", f"{bench.remove('events.rv') / events:.2f} B")
