"""Past each stated limit the refusal is quick and clear, with memory and time capped."""

import json
import struct

import pytest

from harness import bombs, i915, pt
from harness import rv_file as rvf
from harness.bombs import MIB
from harness.pt_machine import needs_x86
from harness.rv_file import row, strings, varints

# A hundredth of each limit keeps the tests short.
LOWERED = {"REARVIEW_READ_LIMITS": "0.01"}
COMMANDS = ("report",), ("export", "-o", "out.pftrace"), ("export", "-o", "out.svg")


def run_capped(rv, *arguments, megabytes=200, seconds=3, env=None, **options):
    """Passing a cap ends it with a signal, or as out of memory."""
    __tracebackhide__ = True
    caps, env = [f"--cpu={seconds}", f"--data={megabytes * MIB}"], dict(env or {})
    if b"__asan_init" in rv.rearview.read_bytes():  # Its shadow memory would pass any rlimit.
        caps = [f"--cpu={seconds * 10}"]
        env["ASAN_OPTIONS"] = f"exitcode=99:quarantine_size_mb=8:hard_rss_limit_mb={megabytes * 4}"
    process = rv.run(*arguments, under=("prlimit", *caps), env=env, **options)
    assert "out of memory" not in process.stderr
    return process


def written(rv, data, name="file.rv"):
    (rv.folder / name).write_bytes(data)
    return name


@pytest.mark.parametrize(
    ("make", "count", "what"),
    [
        (bombs.zeros_in_chunks, 1000, "of unpacked data"),
        (bombs.zeros_in_blocks, 1000, "of unpacked data"),
        pytest.param(bombs.zeros_in_a_trace, 1000, "of unpacked data", marks=needs_x86),
        (bombs.perf_zeros, 20, "of unpacked data"),
        pytest.param(bombs.sync_points, 100_000, "events and table entries", marks=needs_x86),
        (bombs.empty_strings, 3_000_000, "events and table entries"),
        (bombs.samples, 400_000, "events and table entries"),
        (bombs.slices, 1_000_000, "events and table entries"),
        (bombs.calls, 1_000_000, "events and table entries"),
        (bombs.definitions_in_reverse, 2000, "events and table entries"),
        (bombs.perf_samples, 1_000_000, "events and table entries"),
        (bombs.threads, 100_000, "threads"),
        (bombs.tracks, 20_000, "tracks"),
        (bombs.markers, 100_000, "markers and triggers"),
        (bombs.triggers, 100_000, "markers and triggers"),
        (bombs.stack_frames, 32_000, "different stack frames"),
        (bombs.names, 100_000, "different names"),
        (bombs.long_names, 100_000, "of different names"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_file_that_expands_too_far_is_refused(rv, make, count, what):
    path = written(rv, make(count))
    for command in COMMANDS:
        refusal = run_capped(rv, *command, path, env=LOWERED, status=1).stderr
        assert refusal.startswith("rearview: file.rv expands too far") and refusal.count("\n") == 1
        assert f" {what}; " in refusal and "REARVIEW_READ_LIMITS=0.1 " in refusal
    assert rv.files() == [path]


@pytest.mark.parametrize(
    ("make", "count", "what"),
    [
        (bombs.zeros_in_blocks, 10_000, "MiB of unpacked data"),
        (bombs.threads, 3_000_000, "threads"),
        (bombs.perf_forks, 100_000, "inherited mappings"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_usual_limits_hold_in_a_pipe_too(rv, make, count, what):
    with (rv.folder / written(rv, make(count))).open("rb") as file:
        command = "export", "-", "--format", "folded"
        refused = run_capped(rv, *command, stdin=file, megabytes=700, seconds=10, status=1)
    assert f" {what}; " in refused.stderr and "REARVIEW_READ_LIMITS=10 " in refused.stderr


def test_the_remedy_works_and_a_larger_file_may_hold_more(rv):
    path = written(rv, bombs.threads(2000))
    rv.run("report", path, env=LOWERED, status=1)
    report = rv.run("report", "--json", path, env={"REARVIEW_READ_LIMITS": "0.1"})
    assert len(json.loads(report.stdout)["threads"]) == 2000
    assert (
        "takes a factor"
        in rv.run("report", path, env={"REARVIEW_READ_LIMITS": "x"}, status=1).stderr
    )
    padded = rvf.HEADER + rvf.record(99, bytes(200_000)) + bombs.threads(2000)[len(rvf.HEADER) :]
    rv.run("report", written(rv, padded), env=LOWERED)


def test_real_recordings_need_a_small_part_of_the_limits(rv):
    recording = rv.record("--", "sh", "-c", "for i in $(seq 100); do /bin/true; done")
    assert len(recording.report["threads"]) > 50
    rv.run("report", recording.path, env=LOWERED)


def test_i915_read_has_the_same_limits(rv):
    path = written(rv, rvf.whole(rvf.block("i915", bytes(16 * MIB)) * 1000))
    assert "of unpacked data" in run_capped(rv, "i915", "read", path, status=1).stderr


@pytest.mark.parametrize(
    "make",
    [bombs.event_names, bombs.processes, bombs.waits, bombs.losses, bombs.open_triggers],
    ids=lambda make: make.__name__,
)
def test_great_variety_within_the_limits_takes_no_great_time(rv, make):
    path = written(rv, make(30_000))
    run_capped(rv, "report", "--json", path, seconds=2)


def test_a_stream_pays_only_for_the_names_that_it_uses(rv):
    path = written(rv, bombs.streams_with_a_high_name(3000))
    assert json.loads(run_capped(rv, "report", "--json", path).stdout)["zones"][0]["count"] == 3000


def claiming(size):
    return rvf.record(rvf.CHUNK, varints(0, 1, 1, size) + rvf.compress(b"\0\0"))


def one_row(made, **tables):
    return bombs.events(made, 1, **tables)[len(rvf.HEADER) :]


DAMAGE = {
    "chunk": lambda: claiming(64 * MIB + 1),
    "huge chunk": lambda: claiming(1 << 62),
    "block": lambda: rvf.record(rvf.BLOCK, strings("slices") + varints(0, 0, 1, 1, 1 << 40)),
    "record": lambda: rvf.record(99, bytes(64 * MIB + 1))[:100],
    "stack": lambda: bombs.stack_frames(9000, depth=9000)[len(rvf.HEADER) :],
    "arguments": lambda: one_row(row(rvf.MARK, args=65), args=bytes(3 * 65)),
    "branches": lambda: one_row(
        row(rvf.SAMPLE, tid=1, branches=1025), jumps=bytes(2), branches=bytes(1025)
    ),
    "open slices": lambda: rvf.block("slices", bombs.slices_head() + b"\5\0a\0" + b"\1\0" * 1025),
}


@pytest.mark.parametrize("limit", DAMAGE)
def test_what_the_format_forbids_is_left_out_as_damage(rv, limit):
    path = written(rv, rvf.whole(rvf.chunk({}), DAMAGE[limit]()))
    assert "damaged" in run_capped(rv, "report", path, megabytes=50).stderr


def test_the_deepest_stack_is_read(rv):
    (sample,) = rv.open(written(rv, bombs.stack_frames(8192, depth=8192))).samples
    assert len(sample["stack"]) == 8192


def test_a_long_name_is_cut_between_characters(rv):
    path = written(rv, bombs.events(row(rvf.MARK, name=1), 100, strings=strings("日" * MIB)))
    printed = run_capped(rv, "export", "--format", "jsonl", path).stdout
    assert {json.loads(line)["name"] for line in printed.splitlines()} == {"日" * (16384 // 3)}


def test_perf_data_that_claims_huge_sections(rv):
    header = b"PERFILE2" + struct.pack("<6Q48x", 104, 128, 104, 1 << 40, 104, 1 << 40)
    refusal = run_capped(rv, "report", written(rv, header, "perf.data"), status=1, megabytes=50)
    assert "perf.data is " in refusal.stderr


@needs_x86
def test_bundles(rv):
    def refusal(text):
        return run_capped(rv, "report", written(rv, text.encode(), "b.json"), status=1).stderr

    assert "16 MiB" in refusal('{"a": "' + "x" * (16 * MIB) + '"}')
    assert "250,000 objects" in refusal('{"a": [' + "{}," * (4 * MIB) + "{}]}")
    assert "too deep" in refusal('{"a": ' + "[" * 100_000)
    written(rv, bytes(MIB), "trace")
    process = {"pid": 1, "modules": [], "threads": [{"tid": 1, "iptTrace": "trace"}] * 50_000}
    bundle = {"type": "intel-pt", "cpuInfo": pt.CPU, "processes": [process]}
    assert "expands too far" in refusal(json.dumps(bundle))


@needs_x86
def test_a_trace_whose_clock_goes_back_and_forth_loses_each_turn_once(rv):
    def broken_period(tsc):
        return pt.PSB + b"\x19" + tsc.to_bytes(7, "little") + b"\2\x23\4\4\2\xff\0"

    written(rv, (broken_period(100) + broken_period(10**6)) * 3000, "trace")
    turns = (struct.pack("<I2H2IQ", 14, 0, 24, 1, 1 + i % 2, 200 + i) for i in range(5000))
    written(rv, b"".join(turns), "switches")
    bundle = {
        "type": "intel-pt",
        "cpuInfo": pt.CPU,
        "processes": [{"pid": 1, "modules": [], "threads": []}],
        "cpus": [{"id": 0, "iptTrace": "trace", "contextSwitchTrace": "switches"}],
        "tscPerfZeroConversion": {"timeMult": 1, "timeShift": 0, "timeZero": 0},
    }
    run_capped(rv, "report", written(rv, json.dumps(bundle).encode(), "b.json"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('<!DOCTYPE m [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><m>&b;</m>', "DOCTYPE"),
        ("<m>" * 100_000, "more than 16 deep"),
        ("<m>" + f'<set symbol_name="a" hw_config_guid="{"0" * 36}"/>' * 8193, "8,192 sets"),
    ],
    ids=["entities", "nesting", "sets"],
)
def test_metric_files(rv, text, cause):
    gpu = i915.Gpu(rv)
    (gpu.metrics / "oa-kblgt2.xml").write_text(text)
    arguments = "i915", "record", "-m", "RenderBasic"
    assert cause in gpu.run(*arguments, status=1, under=("prlimit", "--cpu=5")).stderr


def test_explaining_a_trigger_keeps_little_of_other_threads(rv):
    count = 2_000_000
    rows = row(rvf.TRIGGER, **bombs.THREAD, name=1, kind=1)
    rows += row(rvf.SAMPLE, tid=8, pid=7, name=1, value=1) * count
    report = run_capped(
        rv, "report", "--json", written(rv, bombs.events(rows, 1, count + 1)), megabytes=50
    )
    (trigger,) = json.loads(report.stdout)["triggers"]
    assert trigger["tid"] == 7
