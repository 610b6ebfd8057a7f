"""Small files that stand for a great deal. Each maker takes how many of its thing to put in."""

from . import perf_pipe
from . import rv_file as rvf
from .pt import PSB
from .rv_file import row, strings, varints

MIB = 1 << 20
THREAD = {"tid": 7, "pid": 7}


def events(rows, count, each=1, **sections):
    """A file with the rows, which hold `each` events, `count` times."""
    blank = bytes(count * each)
    tables = {rvf.STRINGS: strings("name"), rvf.TIMES: blank, rvf.STACKS: blank}
    more = {getattr(rvf, name.upper()): data for name, data in sections.items()}
    return rvf.whole(rvf.chunk(tables | {rvf.ROWS: rows * count} | more))


def _raw(*records):
    return rvf.whole(rvf.chunk({}), *records)


def slices_head(kind=0, track=""):
    return varints(kind, 0, 7, 7) + strings("", track, "")


def zeros_in_chunks(count):
    return rvf.whole(rvf.chunk({99: bytes(16 * MIB)}) * count)


def zeros_in_blocks(count):
    payload = rvf.packed(slices_head() + varints(4) + strings("a") + bytes(16 * MIB))
    heads = (strings("slices") + varints(stream, 0, 1, 1) for stream in range(count))
    return _raw(*(rvf.record(rvf.BLOCK, head + payload) for head in heads))


def zeros_in_a_trace(count):
    return _raw(rvf.block("intel-pt", bytes([1, *[0] * 7]) + rvf.sized(bytes(16 * MIB))) * count)


def sync_points(count):
    return _raw(rvf.block("intel-pt", bytes([1, *[0] * 7]) + rvf.sized((PSB + b"\2\x23") * count)))


def empty_strings(count):
    return rvf.whole(rvf.chunk({rvf.STRINGS: bytes(count)}))


def samples(count):
    return events(row(rvf.SAMPLE, **THREAD), count)


def threads(count):
    return events(row(rvf.STATE, **THREAD, state=1) + row(rvf.STATE, **THREAD, state=4), count, 2)


def markers(count):
    return events(row(rvf.MARK, name=1), count)


def triggers(count):
    return events(row(rvf.TRIGGER, **THREAD, name=1), count)


def _functions(count):
    """Nameless ones, which are called after their addresses."""
    return {
        "modules": strings("/program", "", ""),
        "names": bytes(count),
        "functions": varints(0, 1, 1, 0) * count,
    }


def names(count):
    return events(b"", 0, **_functions(count))


def long_names(count):
    return events(b"", 0, **_functions(count) | {"modules": strings("p" * 4000, "", "")})


def stack_frames(count, depth=8000):
    stacks = range(count // depth)
    parents = (b"\1" + bytes(depth - 1)) * len(stacks)
    frames = b"".join(varints(stack) + bytes(depth - 1) for stack in stacks)
    leaves = varints(2 * (depth + 2) - 1, *[2 * depth - 1] * (len(stacks) - 1))
    tables = _functions(len(stacks)) | {"parents": parents, "frames": frames, "stacks": leaves}
    return events(row(rvf.SAMPLE, **THREAD, value=1), len(stacks), **tables)


def slices(count):
    return _raw(rvf.block("slices", slices_head() + b"\5\0a\0" + b"\1\0\0" * count))


def calls(count):
    return _raw(rvf.block("calls", rvf.sized(varints(7, 7, 0)) + b"\0" + b"\1\0\0" * count))


def definitions_in_reverse(count):
    return _raw(*(rvf.definition("calls", count - i, bytes(2)) for i in range(count)))


def tracks(count, each=10_000):
    """The same counters in many processes."""
    values = b"".join(b"\4%d\0" % i + bytes(8) for i in range(each))
    blocks = (
        varints(0, 0, pid, pid) + strings("", "", "") + values for pid in range(count // each)
    )
    return _raw(*(rvf.block("slices", block, i) for i, block in enumerate(blocks)))


def streams_with_a_high_name(count):
    block = slices_head() + varints(5, 32767) + strings("a") + varints(1, 32767, 8)
    return _raw(*(rvf.block("slices", block, stream) for stream in range(count)))


def _variety(count, make_row):
    """Rows that each have a name, a process and a function of their own."""
    numbers = range(1, count + 1)
    tables = {"strings": strings(*map(str, numbers)), "parents": b"\1" * count}
    tables |= {"frames": varints(*range(count)), "stacks": b"\5" + b"\1" * (count - 1)}
    rows = b"".join(make_row(number) for number in numbers)
    return events(rows, 1, count, **_functions(count), **tables, times=b"\1" * count)


def event_names(count):
    return _variety(count, lambda n: row(rvf.SAMPLE, **THREAD, name=n, value=1))


def processes(count):
    return _variety(count, lambda n: row(rvf.SAMPLE, tid=n, pid=n, cgroup=n, value=1, duration=1))


def waits(count):
    return _variety(count, lambda n: row(rvf.STATE, tid=n, pid=n, state=3))


def losses(count):
    return _variety(count, lambda n: row(rvf.LOSS, name=n, value=1))


def open_triggers(count):
    return _variety(count, lambda n: row(rvf.TRIGGER, **THREAD, name=n, value=n))


def perf_zeros(count):
    return perf_pipe.whole(*[perf_pipe.record(200, bytes(65520)) * 256] * count)


def perf_samples(count):
    return perf_pipe.whole(perf_pipe.sample(7, 1) * count)


def perf_forks(count, mappings=500):
    """One process inherits them again and again."""
    mapped = (perf_pipe.mapping(7, (i + 1) * MIB, "/absent") for i in range(mappings))
    return perf_pipe.whole(b"".join(mapped) + perf_pipe.fork(7, 8) * count)
