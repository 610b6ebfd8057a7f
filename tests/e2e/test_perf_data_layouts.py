"""perf.data from kernels and CPUs that are not at hand, written field by field as perf does."""

import struct

import pytest

from harness import perf_pipe, retried
from harness.kernel import run_perf
from harness.perf_pipe import SAMPLE, record

IP, TID, TIME, CALLCHAIN, PERIOD, BRANCH_STACK, IDENTIFIER = 1, 2, 4, 32, 256, 2048, 65536
FREQ, SAMPLE_ID_ALL = 1 << 10, 1 << 18
KERNEL, DEFERRED = 2**64 - 128, 2**64 - 640
FINISHED_ROUND, FEATURE, CALLCHAIN_DEFERRED = 68, 80, 22
PID = 7


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def attr(kind, fields, flags=0, branches=0, rate=1000):
    return struct.pack("<2I5Q24xQ", kind, 80, 0, rate, fields, 0, flags, branches)


def samples_of(rv, *parts):
    (rv.folder / "perf.data").write_bytes(b"".join(parts))
    return rv.open("perf.data").samples


def test_deferred_user_frames_are_joined_to_their_samples(rv):
    task = PID << 32 | PID

    def sample(time, cookie):
        return record(SAMPLE, words(task, time, 4, KERNEL, 2**64 - 2**20, DEFERRED, cookie), 1)

    def frames(time, cookie, *addresses):
        return record(CALLCHAIN_DEFERRED, words(cookie, len(addresses), *addresses, task, time))

    mapping = struct.pack("<4Q16s2Q", task, 0x1000, 0x1000, 0, b"/missing", task, 1)
    found = samples_of(
        rv,
        perf_pipe.start(attr(1, TID | TIME | CALLCHAIN, SAMPLE_ID_ALL)),
        record(perf_pipe.MMAP, mapping),
        sample(10, cookie=5),
        sample(20, cookie=5),
        record(FINISHED_ROUND, b"") * 4,
        frames(30, 5, 0x1100, 0x1201),
        sample(40, cookie=6),  # Its other half is lost.
        sample(50, cookie=7),
        frames(60, 7, 0x1300),
    )
    twice = [["missing+0x200", "missing+0x100"]] * 2
    assert [sample["stack"][:-1] for sample in found] == [*twice, [], ["missing+0x300"]]
    assert not found[2]["complete"]


def test_one_event_of_a_group_gives_branch_counters_to_all(rv):
    fields, any_branch, counters = IDENTIFIER | IP | TID | BRANCH_STACK, 8, 1 << 19
    group = struct.pack("<Q2I8s2I", 17, 1, 8, b"group", 0, 2)
    (found,) = samples_of(
        rv,
        perf_pipe.start(attr(0, fields, branches=any_branch) + words(1)),
        record(perf_pipe.ATTR, attr(4, fields, branches=any_branch | counters) + words(2)),
        record(FEATURE, group),
        record(SAMPLE, words(1, 0x1000, PID << 32 | PID, 1, 0x1000, 0x2000, 0, 9)),
    )
    assert [branch["counters"] for branch in found["branches"]] == [9]


def test_bursts_of_cycles_with_no_context_switches(rv):
    """Twenty bursts of 1 ms at 2 GHz, 50 ms apart, each with ten samples of a shortened period."""
    times = [10**9 + burst * 50_000_000 + i * 100_000 for burst in range(20) for i in range(10)]
    samples_of(
        rv,
        perf_pipe.start(attr(0, IP | TID | TIME | PERIOD, FREQ)),
        *(record(SAMPLE, words(0x1000, PID << 32 | PID, time, 200_000)) for time in times),
    )
    assert rv.open("perf.data").report["sampled_ns"] == pytest.approx(20e6, rel=0.01)


@retried
def test_symfs_may_hold_a_bare_program_that_has_no_recorded_build_id(rv, seconds):
    program = rv.copy(rv.program("chain"))
    run_perf(
        rv, "record", "-q", "-B", "-N", "--no-bpf-event", "-e", "cpu-clock:u", program, seconds
    )
    rv.open("perf.data").samples_in("inner")
    (rv.folder / "kept").mkdir()
    program.rename(rv.folder / "kept/chain")
    assert "inner" in rv.run("report", "perf.data", "--symfs", "kept").stdout
