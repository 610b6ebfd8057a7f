"""<rearview/gpu_trace.h> with no recorder, through a driver that is given a script."""

import json
import os
import random
import signal
from pathlib import Path

import pytest

from harness import MS, SECOND, gpu, wait_until
from harness.gpu import script

SETUP = "context 0 0 0 render; trace 0 0"
LOST = 2**64 - 1
BANNER = "+----- NS -----+ +-- Δ --+  +----- MSG -----\n"


@pytest.fixture
def drive(rv, stage):
    def run(*lines, traces="print_json", file=None, env=None, **options):
        (rv.folder / "script").write_bytes(script(*lines))
        variables = {"REARVIEW_GPU_TRACES": traces, "REARVIEW_GPU_TRACEFILE": file or ""}
        with open(rv.folder / "script") as stdin:
            driver = gpu.scripted_driver(stage, is_sanitized=True)
            process = rv.spawn(driver, stdin=stdin, env=variables | (env or {}), **options).wait()
        assert told(process).get("live_buffers", 0) == 0
        return process

    return run


def told(process):
    lines = [line for line in process.stderr.splitlines() if line.startswith("{")]
    return {key: value for line in lines for key, value in json.loads(line).items()}


def said(process):
    return [line for line in process.stderr.splitlines() if not line.startswith("{")]


def batches(text):
    return [batch for frame in json.loads(text) for batch in frame["batches"]]


def events(text):
    return [event for batch in batches(text) for event in batch["events"]]


def times(text):
    return [[int(event["time_ns"]) for event in batch["events"]] for batch in batches(text)]


@pytest.mark.parametrize(
    ("traces", "suffix"), [("print", "txt"), ("print_csv", "csv"), ("print_json", "json")]
)
@pytest.mark.parametrize("file", [None, "träce 1"])
def test_output_is_mesas(rv, drive, traces, suffix, file):
    sample = Path(os.environ.get("REARVIEW_TEST_DATA", "")) / f"u_trace/utrace-25.0.7.{suffix}"
    if not sample.exists():
        pytest.skip("needs REARVIEW_TEST_DATA")
    clock = iter(range(SECOND + 1500, 2 * SECOND, 1500))
    frames = [
        "".join(f"start_draw {next(clock)}; end_draw {next(clock)} {i} 1;" for i in range(2))
        + "flush; end_frame"
        for _ in range(3)
    ]
    process = drive(SETUP, *frames, traces=traces, file=file)
    # Mesa closes the last frame of its JSON twice.
    expected = sample.read_bytes().replace(b"]\n}\n]\n}\n\n]", b"]\n}\n\n]")
    assert ((rv.folder / file).read_bytes() if file else process.stdout_bytes) == expected


def test_text_of_each_kind_of_payload(drive):
    process = drive(
        SETUP,
        f"surface 100 640 RGBA8; types 0; dispatch {5 * SECOND + 100} 9; dma_on 50",
        r"begin_label 60 a\x0ab\x1b[2J",
        "flush 7",
        traces="print,markers",
    )
    assert process.stdout == BANNER + (
        '0000000000000100        +0: surface: 640 wide, "RGBA8"\n'
        "0000000000000100        +0: types: small=-5, big=18446744073709551615, offset=-300, "
        "scale=0.5, is_set=1, tiling=2, address=0xabc, depth=24, part=part, brief=bri, \n"
        "0000005000000100 +5000000000: dispatch: grid=640x480, shader=9, count=7, \n"
        "0000000000000050 -5000000050: dma_on\n"
        "0000000000000060       +10: begin_label: text=a\\x0ab\\x1b[2J, \n"
        "ELAPSED: 0 ns\nEND OF FRAME 0\n"
    )
    assert said(process) == [
        "types(address=0xabc,depth=24,part=part,brief=bri) in its stream",
        "flags 4 in another stream",
        "surface RGBA8 of flush 7 in frame 0",
    ]


def test_json_holds_any_text_of_any_size(drive):
    long = "x" * 300_000
    process = drive(
        SETUP,
        r'begin_label 1 "a\x5c\x0a\x01 é😀 \xff\xed\xa0\x80\xc3',
        f"begin_label 2 {long}; begin_label 3; surface 4 1 RGB; flush",
    )
    assert [event["params"] for event in events(process.stdout_bytes)] == [
        {"text": '"a\\\n\x01 é😀 ' + "\ufffd" * 5},
        {"text": long},
        {"text": ""},
        {"unstructured": '1 wide, "RGB"'},
    ]


@pytest.mark.parametrize("file", [None, "out.json"])
def test_json_is_valid_with_several_contexts_and_no_shutdown(rv, drive, file):
    process = drive(
        "context 0 0 0 a; trace 0 0; start_draw 1; flush; free",
        "context 1 0 0 b; context 2 0 0 c; trace 1 1; trace 2 2",
        "trace 1; start_draw 2; flush; finish; trace 2; start_draw 3; flush; finish",
        "trace 1; start_draw 4; flush; finish; exit",
        file=file,
    )
    text = (rv.folder / file).read_text() if file else process.stdout
    assert [frame.get("ctx", 0) for frame in json.loads(text)] == [0, 1, 2, 1]
    assert times(text) == [[1], [2], [3], [4]]


def test_json_file_is_valid_after_a_kill(rv, stage):
    path = rv.folder / "out.json"
    env = {"REARVIEW_GPU_TRACES": "print_json", "REARVIEW_GPU_TRACEFILE": path}
    driver = rv.spawn(gpu.scripted_driver(stage, is_sanitized=True), env=env)
    driver.send(script(SETUP, "say ready")).wait_for("ready")
    assert json.loads(path.read_text()) == []
    # The second comes while the worker naps or sleeps.
    for time_ns in 123456, 234567:
        driver.send(script(f"start_draw {time_ns}; flush; process"))
        wait_until(lambda t=time_ns: str(t) in path.read_text(), "the worker to print")
    driver.signal(signal.SIGKILL).wait(-signal.SIGKILL)
    assert times(path.read_text()) == [[123456], [234567]]


def test_files_for_each_context_and_process(rv, drive):
    two = "context 1 0 0 b; trace 1 1; start_draw 2; flush"
    process = drive(SETUP, "start_draw 1; flush", two, file="%p-%i.json")
    for number in 0, 1:
        assert times((rv.folder / f"{process.pid}-{number}.json").read_text()) == [[number + 1]]

    drive(SETUP, "start_draw 1; flush; finish; child 2; start_draw 3; flush", file="one.json")
    (childs,) = rv.folder.glob("one.json.*")
    assert times((rv.folder / "one.json").read_text()) == [[1], [3]]
    assert times(childs.read_text()) == [[2]]


def test_bad_settings_are_named_and_do_no_harm(drive):
    work = SETUP, "start_draw 1; flush; say done"
    assert "ignoring 'jsno' in REARVIEW_GPU_TRACES" in drive(*work, traces="jsno").stderr
    assert "cannot write no/such: No such file" in drive(*work, file="no/such").stderr
    assert drive(*work, file="/dev/full").stderr.count("No space left") == 1
    reader, writer = os.pipe()
    os.close(reader)
    drive(*work, stdout=writer, under=("env", "--default-signal=PIPE"))
    os.close(writer)


def test_flushes_give_the_order_and_frames_their_numbers(drive):
    process = drive(
        SETUP,
        "start_draw 30; trace 1 0; start_draw 10; trace 0; end_draw 40 0 0; trace 1; end_draw 20",
        "flush; trace 0; flush; process; end_frame; end_frame",
        "start_draw 50; reset; start_draw 60; flush; set_frame 9; start_draw 70; flush",
        traces="print_csv",
    )
    assert process.stdout.split()[1:] == [
        "0,0,10,start_draw,",
        "0,0,20,end_draw,",
        "0,1,30,start_draw,",
        "0,1,40,end_draw,",
        "2,0,60,start_draw,",
        "9,0,70,start_draw,",
    ]


def test_no_timestamp_reuses_the_last_and_a_lost_one_is_counted(drive):
    process = drive(
        SETUP,
        "start_draw 10; start_draw 0; start_draw 20; flush",
        f"start_draw 0; start_draw {LOST}; start_draw 0; start_draw 30; flush",
        "context 1 1 0 small; trace 1 1; finish; trace 0; finish; trace 1",
        "start_draw 40; buffers_fail 1; start_draw 50; buffers_fail 0; start_draw 60; flush",
    )
    assert times(process.stdout) == [[10, 10, 20], [20, 30], [40, 60]]
    assert [batch.get("lost") for batch in batches(process.stdout)] == [None, 2, 1]


def test_flush_data_is_deleted_once_and_last_while_the_submitter_never_waits(drive):
    process = drive(
        "context 0 2 0 render; trace 0 0; flush 1 1; hang",
        *(f"end_draw {i} {i} 0" for i in range(1, 6)),
        "flush 2; process; end_draw 6 6 0; flush 2; flush 2 1; end_frame; say submitted; recover",
        "end_draw 7 7 0; flush 3 1",
    )
    draws = [f"draw {i} on 0 at {i}" for i in range(1, 8)]
    assert said(process) == [
        *("deleted 1", "submitted, on", *draws[:6], "deleted 2", draws[6], "deleted 3")
    ]


def test_a_hung_gpu_cannot_use_up_memory(rv, stage):
    driver = rv.spawn(gpu.scripted_driver(stage, is_sanitized=False))
    flood = f"flood 400 {1 << 20}"
    driver.send(script(SETUP, "hang", flood, "say full")).wait_for("full")
    assert told(driver)["refused"] == 400 - 256
    driver.send(script("recover; finish; flood 1 1; exit")).wait()
    assert told(driver)["refused"] == 0


def test_clones_and_disabled_ranges_across_buffers(drive):
    def draws(*numbers):
        return "; ".join(f"end_draw {n} {n} 0" for n in numbers)

    process = drive(
        "context 0 3 0 pool; context 1 4 0 queue; trace 0 0",
        f"position 0; {draws(1, 2)}; position 1; {draws(3, 4)}; position 2; {draws(5)}",
        f"position 3; {draws(6, 7, 8)}; position 4; dispatch 9 5; position 5; disable 2 3",
        "trace 1 1; clone 0 0 4 100; flush; clone 0 1 5 200; trace 0; reset; trace 1",
        "position 6; clone 1 0 6 100; flush",
    )
    numbers = [3, 4, 6, 7, 8, 9]
    assert times(process.stdout) == [
        [101, 102, 103, 104, 106, 107, 108],
        [delay + n for delay in (200, 300) for n in numbers],
    ]
    assert events(process.stdout)[-1]["params"] == {"grid": "640x480", "shader": "5", "count": "7"}
    assert [event["params"]["count"] for event in events(process.stdout)[:7]] == list("1234678")
    assert told(process)["copies"] < 19


def test_off_costs_no_worker_and_a_hook_alone_leaks_none(rv, stage):
    driver = rv.spawn(gpu.scripted_driver(stage, is_sanitized=False))
    work = "end_draw 5 1 0; flush 1 1; end_frame; finish; threads"
    driver.send(script(SETUP, work, "context 1 0 1 always; trace 1 1", work, "free; say freed"))
    driver.wait_for("freed")
    assert said(driver)[:5] == [
        *("deleted 1", "threads 1", "draw 1 on 1 at 5", "deleted 1", "threads 2")
    ]
    wait_until(lambda: len(os.listdir(f"/proc/{driver.pid}/task")) == 1, "the worker to end")


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("", ["start_draw", "end_draw", "dma_off"]),
        ("+stalls,-draw", ["stall", "dma_off"]),
        ("-all, DRAW,nonsense", ["start_draw", "end_draw"]),
    ],
)
def test_toggles(drive, setting, expected):
    work = "start_draw 1; stall 2; end_draw 3; dma_off 4; flush"
    process = drive(SETUP, work, env={"TEST_TRACEPOINTS": setting})
    assert [event["event"] for event in events(process.stdout)] == expected
    assert ("ignoring 'nonsense' in TEST_TRACEPOINTS" in process.stderr) == ("nons" in setting)


@pytest.mark.parametrize(
    ("hertz", "bits", "drift", "gap_ns"),
    [
        (1_000_000_000, 64, 0, 100 * MS),
        (19_200_000, 36, 200e-6, SECOND),
        (12_000_000, 32, -50e-6, 1000 * SECOND),  # Nearly three wraps from pair to pair.
        (1_000_000_000, 24, 1e-3, 20 * MS),
        (2_500_000_000, 64, -2e-2, MS),
    ],
)
def test_clock_with_offset_scale_drift_and_wrap(drive, hertz, bits, drift, gap_ns):
    start_ns, pair_count = 10**15, 40

    def ticks(time_ns):
        since_middle = time_ns - start_ns - pair_count // 2 * gap_ns
        return round(since_middle * hertz / 1e9 * (1 + drift)) % 2**bits

    pairs = [start_ns + i * gap_ns for i in range(pair_count)]
    chance = random.Random(1)
    moments = [chance.randrange(start_ns - gap_ns, pairs[-1] + gap_ns) for _ in range(200)]
    process = drive(
        f"clock {hertz} {bits}; convert 5",
        *(f"pair {ticks(t)} {t}; pair {ticks(t) ^ 99} {t - 1}" for t in pairs),
        *(f"convert {ticks(t)} {t - 3 * MS}" for t in moments),
    )
    without_pairs, *answers = map(int, process.stdout.split())
    assert without_pairs == LOST
    assert answers == pytest.approx(moments, abs=3 * 1e9 / hertz + 2)


def test_clock_after_a_device_reset(drive):
    pairs = [(10**12, SECOND), (10**12 + MS, 2 * SECOND), (5, 3 * SECOND)]
    process = drive(f"clock {MS} 64", *(f"pair {a} {b}" for a, b in pairs), "convert 1005")
    assert int(process.stdout) == 3 * SECOND + MS


def test_threads_have_no_races(rv, stage):
    program = rv.program("gpu_threads", *gpu.with_sanitized_sources("thread"))
    env = {"REARVIEW_GPU_TRACES": "print_json", "REARVIEW_GPU_TRACEFILE": "out.json"}
    # ThreadSanitizer cannot place its memory under the widest address randomization.
    recording = rv.record("--", "setarch", "-R", program, env=env)
    counts = recording.recorder.told
    assert counts["seen"] == counts["sent"] == len(events((rv.folder / "out.json").read_text()))
    assert counts["deletions"] == counts["flushes"]
    slices = [event for event in recording.of_type("slice") if event["kind"] == "gpu"]
    assert len(slices) == counts["sent"] // 2
