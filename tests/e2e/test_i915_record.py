"""Recording OA reports from the mock. Each fault of IGT's recorder has a test."""

import json
import os
import signal
import stat
import struct
import time
from itertools import pairwise

import pytest

from harness import MS, as_root, i915, wait_until
from harness.i915 import CLOCK_HZ, CONTEXT_NS, CORRELATION, SAMPLE, Gpu, igt, records
from harness.sandbox import NOBODY

QUIT = struct.pack("<II", 2, 8)


def dump_message(path):
    return struct.pack("<II", 1, 9 + len(bytes(path))) + bytes(path) + b"\0"


def assert_planted(gpu, path):
    """Both readers open it, and find the mock's values."""
    assert "GpuBusy: 50.0" in gpu.igt_reads(path, "-c", "GpuBusy")
    rows = [row for row in gpu.table(path, "-r") if row["GpuTime"] > MS / 10]
    assert rows and all(row["GpuBusy"] == pytest.approx(50, abs=0.01) for row in rows)
    assert not gpu.run("i915", "read", path).stderr


@pytest.mark.parametrize(
    ("period", "exponent", "printed"),
    [("0.01", 16, "10.9 ms"), ("0.001", 12, "683 us"), ("10us", 6, "10.7 us")],
)
def test_the_period_is_the_nearest_and_is_printed(rv, period, exponent, printed):
    gpu = Gpu(rv)
    path = gpu.record("-p", period, "-P", "7", reports=6)
    assert f"a period of {printed}" in gpu.recorder.stderr
    assert gpu.calls("open") == [[f"exponent={exponent}", "poll_ns=100000"]]
    longest_ns = max(row["GpuTime"] for row in gpu.table(path, "-r"))
    assert longest_ns == (2 << exponent) * 10**9 // 12_000_000


@pytest.mark.parametrize("period", ["0", "1e-8", "400", "-1"])
def test_a_period_out_of_range_never_reaches_the_kernel(rv, period):
    gpu = Gpu(rv)
    refusal = gpu.run("i915", "record", "-m", "RenderBasic", "-p", period, status=2).stderr
    assert "out of range" in refusal and not gpu.calls("open") and not gpu.calls("add")
    assert "i915_perf.record" not in rv.files()


@pytest.mark.parametrize("chip", ["hsw", "bdw", "kbl", "tgl", "dg2"])
def test_the_header_is_igts_and_its_reader_opens_the_file_across_a_wrap(rv, chip):
    gpu = Gpu(rv, chip, START=(1 << 32) - 600_000)
    path = gpu.record(reports=150)
    rows = gpu.table(path)  # On DG2, IGT takes an idle GPU to be still in its last context.
    unseen = sum(row["context"] is None for row in rows) if chip == "dg2" else 0
    assert gpu.igt_reads(path).count("hw_id") == len(rows) - unseen
    ours, theirs = (records(p.read_bytes())[:3] for p in (path, gpu.record(by="igt", reports=1)))
    uuid = 36 + 256
    assert (ours[0], ours[1][1][:uuid], ours[2]) == (theirs[0], theirs[1][1][:uuid], theirs[2])
    assert len(ours[1][1]) == 336 and len(ours[2][1]) % 8 == 0


def test_a_small_ring_has_whole_records_and_the_correlations_that_they_need(rv):
    gpu = Gpu(rv)
    gpu.start("-s", "8")

    def has_wrapped():
        gpu.run("i915", "control", "-d", "a dump")
        time.sleep(0.05)
        return (rv.folder / "a dump").stat().st_size > 8192

    wait_until(has_wrapped, "the ring to fill")
    gpu.run("i915", "control", "-d", "a dump", "-q")
    found = records((rv.folder / "a dump").read_bytes())
    ticks = [struct.unpack_from("<I", body, 4)[0] for kind, body in found if kind == SAMPLE]
    pairs = [struct.unpack("<QQ", body)[1] for kind, body in found if kind == CORRELATION]
    assert len(ticks) in (30, 31) and pairs[0] <= ticks[0] and ticks[-1] < pairs[-1]
    assert_planted(gpu, "a dump")


@pytest.mark.parametrize("end", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_finishes_the_file_and_cleans_up(rv, end):
    gpu = Gpu(rv)
    path = gpu.record(end=end)
    assert records(path.read_bytes())[-1][0] == CORRELATION
    assert_planted(gpu, path)
    gpu.start("-s", "64", "-o", "last").signal(end).wait()
    assert not gpu.fifo.exists() and not gpu.configurations()
    assert_planted(gpu, "last")


def test_the_reports_that_wait_at_the_end_are_kept(rv):
    gpu = Gpu(rv)
    recorder = gpu.start("-o", "out").signal(signal.SIGSTOP)
    time.sleep(0.1)
    ended_ns = time.monotonic_ns()
    recorder.signal(signal.SIGINT).signal(signal.SIGCONT).wait()
    last = gpu.table("out", "-r")[-1]
    assert last["time_ns"] + last["dur_ns"] > ended_ns - 2 * MS


def test_a_fifo_that_was_left_behind_is_replaced(rv):
    gpu = Gpu(rv)
    gpu.start("-s", "64").signal(signal.SIGKILL).wait(None)
    assert "no recorder is reading" in gpu.run("i915", "control", "-q", status=1).stderr
    recorder = gpu.start("-s", "64")
    gpu.run("i915", "control", "-q")
    recorder.wait()


def test_there_is_no_fifo_without_a_ring(rv):
    gpu = Gpu(rv)
    gpu.start()
    assert not gpu.fifo.exists() and "i915_perf.record" in rv.files()
    assert "start one with -s" in gpu.run("i915", "control", "-d", "x", status=1).stderr


def test_a_second_recorder_leaves_the_first_alone(rv):
    gpu, other = Gpu(rv), Gpu(rv)
    gpu.start("-s", "64")
    gpu.run("i915", "record", "-C")
    second = ("i915", "record", "-m", "RenderBasic")
    assert "another program is using" in gpu.run(*second, "-s", "64", status=1).stderr
    assert "another recorder is reading" in other.run(*second, "-f", gpu.fifo, status=1).stderr
    assert len(gpu.configurations()) == 1 and not other.configurations()
    gpu.run("i915", "control", "-d", "still")
    assert_planted(gpu, "still")


def test_the_size_holds_whatever_the_order_and_control_knows_the_outcome(rv):
    gpu = Gpu(rv)
    assert "the last 8 MiB" in Gpu(rv).start("-f", "other").stderr
    recorder = gpu.start("-s", "16", "-f", "fifo")
    assert "the last 16 KiB" in recorder.stderr
    control = ("i915", "control", "-f", "fifo")
    assert "No such file" in gpu.run(*control, "-d", "no/where", "-q", status=1).stderr
    assert "regular file" in gpu.run(*control, "-d", "other", status=1).stderr
    gpu.run(*control, "-d", "whole")
    assert records((rv.folder / "whole").read_bytes())[-1][0] == CORRELATION
    gpu.run(*control, "-q")
    assert "fifo" not in rv.files() and recorder.wait()


def test_the_fifo_is_private_and_bad_messages_do_not_stop_the_recording(rv):
    gpu = Gpu(rv)
    recorder = gpu.spawn(rv.rearview, "i915", "record", "-m", "RenderBasic", "-s", "64", umask=0)
    recorder.wait_for("recording")
    assert stat.S_IMODE(gpu.fifo.stat().st_mode) == 0o600
    bad = [
        struct.pack("<II", 1, 0xFFFFFFFF),
        struct.pack("<II", 1, 3),
        struct.pack("<II", 9, 8),
        struct.pack("<II", 2, 12) + b"more",
        struct.pack("<II", 1, 12) + b"/bad",
        dump_message(b"relative"),
        b"\1\0\0",
        struct.pack("<II", 1, 2000) + b"/short",
    ]
    for index, message in enumerate(bad):
        path = rv.folder / f"after-{index}"
        gpu.fifo.write_bytes(message + dump_message(path))
        wait_until(path.exists, f"the dump after {message}")
    assert recorder.stderr.count("malformed") == len(bad) and "relative" not in rv.files()
    assert_planted(gpu, path)
    gpu.fifo.write_bytes(QUIT)
    recorder.wait()


@as_root
def test_another_user_can_neither_command_nor_lend_a_fifo(rv):
    gpu = Gpu(rv)
    recorder = gpu.start("-s", "64")
    assert "Permission denied" in gpu.run("i915", "control", "-q", uid=NOBODY, status=1).stderr
    recorder.signal(signal.SIGINT).wait()
    os.mkfifo(gpu.fifo)
    os.chown(gpu.fifo, NOBODY, NOBODY)
    record = ("i915", "record", "-m", "RenderBasic")
    assert "another user's" in gpu.run(*record, "-s", "64", status=1).stderr
    (rv.folder / "notes").write_text("mine")
    assert "not a FIFO" in gpu.run(*record, "-f", "notes", status=1).stderr
    assert "not a FIFO" in gpu.run("i915", "control", "-f", "notes", "-q", status=1).stderr
    assert (rv.folder / "notes").read_text() == "mine"


def test_interrupted_reads_are_tried_again_and_failed_ones_are_told(rv):
    gpu = Gpu(rv, EINTR=1)
    assert_planted(gpu, gpu.record())
    assert int(gpu.calls("read")[0][0]) >= 64 << 10
    broken = Gpu(rv, EIO=50)
    failure = broken.run("i915", "record", "-m", "RenderBasic", "-o", "part", status=1).stderr
    assert "Input/output error" in failure and len(broken.table("part", "-r")) == 49
    assert_planted(broken, "part")
    full = gpu.run("i915", "record", "-m", "RenderBasic", "-o", "/dev/full", status=1)
    assert "disk is full" in full.stderr and not gpu.configurations()


def test_only_the_set_in_use_is_registered_and_only_ours_is_removed(rv):
    gpu = Gpu(rv, metrics=i915.shared("oa-xml"))
    gpu.record(reports=1)
    assert len(gpu.calls("add")) == len(gpu.calls("remove")) == 1 and not gpu.configurations()
    gpu.spawn(igt("recorder"), "-C").wait()
    gpu.record(reports=1)
    assert len(gpu.configurations()) == 21


def test_igts_control_drives_our_recorder_under_its_name(rv):
    gpu = Gpu(rv)
    (rv.folder / "i915-perf-recorder").symlink_to(rv.rearview)
    recorder = gpu.spawn("./i915-perf-recorder", "--metric=renderbasic", "--size", "64", "-d", "1")
    recorder.wait_for("recording")
    for path in ("near", rv.folder / "far"):
        gpu.spawn(igt("control"), "-d", path).wait()
        wait_until((rv.folder / path).exists, "the dump")
        assert_planted(gpu, path)
    gpu.spawn(igt("control"), "-q").wait()
    assert "warning" not in recorder.wait().stderr


def test_our_control_drives_igts_recorder_under_its_name(rv):
    gpu = Gpu(rv)
    (rv.folder / "i915-perf-control").symlink_to(rv.rearview)
    recorder = gpu.start_igt("-s", "8192")
    time.sleep(0.05)
    assert "does not say" in gpu.spawn("./i915-perf-control", "-d", "dump", "-q").wait().stderr
    recorder.wait()
    assert_planted(gpu, "dump")


@pytest.mark.parametrize("front", [("i915", "record", "-m"), ("record", "--i915")])
def test_each_obstacle_has_its_own_message(rv, front):
    def refusal(gpu, *more, metric="RenderBasic", status=1):
        text = gpu.run(*front, metric, *more, status=status).stderr
        assert text.count("\n") == 1 and not gpu.configurations()
        return text

    period, device = ("-p", "-d") if front[0] == "i915" else ("--i915-period", "--i915-device")
    gpu = Gpu(rv, USER=1)
    assert "sudo sysctl dev.i915.perf_stream_paranoid=0" in refusal(gpu)
    (gpu.root / "proc/sys/dev/i915/perf_stream_paranoid").write_text("0")
    assert "dev.i915.oa_max_sample_rate=" in refusal(gpu, period, "2us")
    assert "from 167 ns to" in refusal(gpu, period, "20ns", status=2)
    assert "'Nope'; this GPU has RenderBasic" in refusal(gpu, metric="Nope")
    assert "no Intel GPU at /dev/dri/card0" in refusal(gpu, device, "0")
    assert "xe driver" in refusal(Gpu(rv, DRIVER="xe"))
    assert "no OA support for this GPU" in refusal(Gpu(rv, "dg2", NO_PERF=1))
    unknown = i915.SMALL_SET.replace('"NOA"', '"NOA" availability="$Unknown"')
    (gpu.metrics / "oa-kblgt2.xml").write_text(unknown)
    assert "cannot tell which registers" in refusal(gpu)
    (gpu.metrics / "oa-kblgt2.xml").write_text("<html>Not found")
    assert "not a file of Intel's metric sets" in refusal(gpu)
    (gpu.metrics / "oa-kblgt2.xml").unlink()
    assert f"curl -fL --create-dirs -o {gpu.metrics}/oa-kblgt2.xml https://" in refusal(gpu)
    (gpu.root / "sys/gpu/device").write_text("0x0166")
    assert "no metric sets for this GPU (PCI id 0x0166)" in refusal(gpu)
    (gpu.root / "sys/gpu/vendor").write_text("0x1002")
    assert "there is no Intel GPU on this machine" in refusal(gpu)
    assert all(name.startswith("machine") for name in rv.files())


def test_the_doctor_says_what_is_in_the_way(rv):
    def check(gpu):
        checks = json.loads(gpu.run("doctor", "--json").stdout)["checks"]
        return next(check for check in checks if check["name"] == "i915")

    gpu = Gpu(rv)
    assert check(gpu)["works"]
    assert "perf_stream_paranoid=0" in check(Gpu(rv, USER=1))["fix"]
    assert not check(Gpu(rv, "dg2", NO_PERF=1))["works"]
    (gpu.metrics / "oa-kblgt2.xml").unlink()
    assert check(gpu)["fix"].startswith("curl ") and not gpu.calls("add")
    assert check(gpu)["fix"].endswith("/perf-configs/oa-kblgt2.xml")


def assert_contexts_on_time(recording, at_least):
    slices = [row for row in recording.of_type("slice") if row["kind"] == "gpu"]
    whole = [row for row in slices if not row.get("open_start") and not row.get("open_end")]
    assert len(whole) >= max(at_least, len(slices) - 2)
    for row in whole:
        turn = round(row["time"] / CONTEXT_NS)
        assert row["name"] == f"context 0x{turn % 4}" and row["args"] == {"hw_id": turn % 4}
        assert max(abs(row["time"] - turn * CONTEXT_NS), abs(row["dur"] - CONTEXT_NS)) < MS / 2


def test_counters_and_contexts_lie_beside_the_cpus_samples(rv):
    gpu = Gpu(rv, PPM=20_000, START=(1 << 36) - 4_000_000)
    recording = rv.record("--i915", "RenderBasic", "--", "sleep", "0.6", env=gpu.env)
    assert "a period of 683 us" in recording.recorder.stderr and not gpu.configurations()
    assert recording.report["threads"] and not recording.report["loss"]
    assert not any("GPU" in note for note in recording.report["notes"])
    assert_contexts_on_time(recording, 18)
    counters = {row["name"]: row for row in recording.report["counters"]}  # Without the XML.
    assert counters["GpuBusy"]["mean"] == pytest.approx(50, abs=0.1)
    assert counters["VsThreads"]["unit"] == "threads/s"
    assert counters["VsThreads"]["mean"] == pytest.approx(CLOCK_HZ / 32, rel=0.01)
    rows = i915.table(rv, recording.path, "-r")
    assert len(rows) > 800 and all(row["GpuTime"] < 683_000 for row in rows)
    assert all(a["time_ns"] + a["dur_ns"] == b["time_ns"] for a, b in pairwise(rows))


def test_an_arc_gpu_stays_idle_from_one_block_to_the_next(rv):
    gpu = Gpu(rv, "dg2")
    small_blocks = ("--memory", "128K", "--i915-period", "200us")  # Of 13 ms.
    recording = rv.record("--i915", "RenderBasic", *small_blocks, "-d", "400ms", env=gpu.env)
    slices = [row for row in recording.of_type("slice") if row["kind"] == "gpu"]
    assert len(slices) > 3 and max(row["dur"] for row in slices[1:]) < CONTEXT_NS + MS
    for row in i915.table(rv, recording.path)[1:]:
        assert row["context"] == (round(row["time_ns"] / CONTEXT_NS) % 4 or None)


@pytest.mark.parametrize("register_hz", [9_600_000, 38_400_000])
def test_the_firmware_may_set_any_ratio_of_the_two_clocks(rv, register_hz):
    gpu = Gpu(rv, "mtl", HZ=register_hz)
    starts = [row["time_ns"] for row in gpu.table(gpu.record())[1:]]
    assert starts and time.monotonic_ns() - starts[0] < 60_000 * MS
    assert all((start + MS / 2) % CONTEXT_NS < MS for start in starts)


def test_a_triggers_snapshot_has_the_gpu_up_to_the_trigger(rv):
    gpu = Gpu(rv)
    spin = ("sh", "-c", "timeout 0.3 sh -c 'while :; do :; done'; sleep 0.05")
    recording = rv.record("--i915", "RenderBasic", "--on-busy", "50ms", "--", *spin, env=gpu.env)
    trigger = recording.of_type("trigger")[0]
    assert recording.of_type("counter")[-1]["time"] > trigger["time"] - 7 * MS


@pytest.mark.parametrize("history", [("--last", "300ms"), ("--memory", "64K"), ("--stream",)])
def test_the_gpu_alone_takes_markers_and_dumps_and_has_a_window(rv, history):
    gpu = Gpu(rv, NOISE=1)
    recorder = rv.start_recording("--i915", "RenderBasic", *rv.named, *history, env=gpu.env)
    time.sleep(0.9)
    rv.control("mark", "here")
    time.sleep(0.05)
    if history[0] != "--stream":
        rv.control("dump", "-o", "dump.rv")
        assert rv.open("dump.rv").of_type("counter")
    assert "Intel GPU" in rv.control("status").stdout
    recording = recorder.stop()
    assert "GpuBusy" in recorder.stderr and not recording.report["threads"]
    assert_contexts_on_time(recording, 2)
    times = [row["time"] for row in recording.of_type("counter") if row["name"] == "GpuBusy"]
    (mark,) = recording.of_type("mark")
    assert times[-1] > mark["time"] and max(b - a for a, b in pairwise(times)) < 2.1 * MS
    assert (mark["time"] - times[0] > 800 * MS) == (history[0] == "--stream")


def test_a_gpu_that_fails_leaves_the_rest_of_the_recording(rv):
    gpu = Gpu(rv, EIO=100, OVERFLOW=20)
    # The period is long, so that the reports do not all come before a slow start.
    words = "--i915", "RenderBasic", "--i915-period", "5ms", "--sampler", "proc"
    recording = rv.record(*words, "--", "sleep", "0.8", env=gpu.env)
    assert "the GPU's counters end early" in recording.text
    assert "and 1 buffer-lost" in rv.run("i915", "read", recording.path).stdout
    assert len(i915.table(rv, recording.path, "-r")) == 48


@pytest.mark.parametrize(
    ("fault", "note"),
    [
        ({"SILENT": 1}, "has given no report"),
        ({"SKEW": 120_000_000}, "disagree with its clock"),
        ({"SKEW": -120_000_000}, "disagree with its clock"),
    ],
)
def test_a_gpu_that_is_not_as_the_kernel_says_is_told_of(rv, fault, note):
    recording = rv.record("--i915", "RenderBasic", "--", "sleep", "0.2", env=Gpu(rv, **fault).env)
    assert sum(note in one for one in recording.report["notes"]) == 1


def test_options_that_cannot_be_honoured_are_errors(rv):
    gpu = Gpu(rv)
    for words, wanted in {
        "record --i915-period 1ms -- true": "need --i915",
        "record --i915 RenderBasic --i915-period 5s": "at most 1s",
        "record --i915 RenderBasic --on-busy 5ms": "need a target",
        "i915 record": "choose a metric set with -m; this GPU has RenderBasic",
        "i915 record -m RenderBasic -s lots": "-s: ",
        "i915 control": "say what to do",
        "i915": "record, control or read",
    }.items():
        assert wanted in gpu.run(*words.split(), status=2).stderr
    assert "--csv" in rv.run("help", "i915", "read").stdout
    plain = rv.record("--", "true").path
    assert "has no OA reports" in rv.run("i915", "read", plain, status=1).stderr
