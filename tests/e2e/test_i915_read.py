"""Reading OA reports: against IGT's reader, and against what the mock planted."""

import json
import random
import re
import shutil
import struct
import subprocess
from xml.etree import ElementTree

import pytest

from harness import MS, i915, perfetto
from harness.i915 import CLOCK_HZ, CONTEXT_NS, Gpu, pack, records, shared, table


def metrics():
    return {"REARVIEW_OA_METRICS": shared("oa-xml")}


def without_cpu_times(text):
    """IGT's reader rounds them in its own way when there are more than two correlations."""
    return re.sub(r"CPU=\S+", "", text)


def test_the_text_is_that_of_igts_reader(rv):
    read = rv.run("i915", "read", "-c", "all", shared("kbl-good.record"), env=metrics())
    assert read.stdout == shared("kbl-good.reader.txt").read_text() and not read.stderr


@pytest.mark.parametrize("chip", ["kbl", "tgl"])
def test_every_set_has_igts_registers_and_counters(rv, chip):
    ours = Gpu(rv, chip, shared("oa-xml"), NOISE=1)
    theirs = Gpu(rv, chip, shared("oa-xml"))
    theirs.spawn(i915.igt("recorder"), "-C").wait()  # It registers every set.
    sets = ElementTree.parse(shared(f"oa-xml/oa-{chip}gt2.xml")).findall("set")
    compared = 0
    for name in (one.get("symbol_name") for one in sets):
        path = ours.record("-p", "0.0007", metric=name, reports=30)
        text = ours.run("i915", "read", "-c", "all", "-r", path).stdout
        assert without_cpu_times(text) == without_cpu_times(ours.igt_reads(path, "-c", "all", "-r"))
        compared += len(set(re.findall(r"^   (\w+):", text, re.MULTILINE)))
    assert (len(sets), compared) == {"kbl": (21, 683), "tgl": (26, 574)}[chip]
    assert sorted(ours.calls("add")) == sorted(theirs.calls("add"))


@pytest.mark.parametrize("options", ["-m list", "-C", "-C -m computebasic", "-d list"])
def test_lists_are_igts(rv, options):
    gpu = Gpu(rv, "kbl", shared("oa-xml"))
    theirs = gpu.spawn(i915.igt("recorder"), *options.split()).wait().stdout
    assert gpu.run("i915", "record", *options.split()).stdout == re.sub(
        "Device name.*\n", "", theirs
    )


@pytest.mark.parametrize(
    ("name", "reports", "warning"),
    [
        ("ring-one-correlation", 248, "one correlation"),
        ("sigterm-truncated", 1068, "is cut off"),
        ("wrap32", 2554, ""),
    ],
)
def test_files_that_crash_igts_reader_have_the_planted_values(rv, name, reports, warning):
    path = shared(f"kbl-{name}.record")
    assert rv.spawn(i915.igt("reader"), path).wait(None).status < 0
    rows = table(rv, path, "-r", env=metrics())
    assert len(rows) == reports - 1
    for row in rows:
        assert row["GpuBusy"] == 50 and row["AvgGpuCoreFrequency"] == pytest.approx(CLOCK_HZ)
        assert row["dur_ns"] == pytest.approx(1365333, rel=1e-3)
    report = rv.run("report", "--json", path, env=metrics())
    assert warning in report.stderr and bool(warning) == bool(report.stderr)
    counters = {row["name"]: row for row in json.loads(report.stdout)["counters"]}
    assert counters["GpuBusy"]["min"] == counters["GpuBusy"]["max"] == 50


@pytest.mark.parametrize(
    ("chip", "a_count", "wide"),
    [
        ("hsw", 45, []),
        ("bdw", 36, range(1, 32)),
        ("tgl", 36, range(1, 32)),
        ("dg2", 38, [*range(4, 24), *range(28, 32)]),
        ("mtl", 38, [*range(4, 24), *range(28, 32)]),
    ],
)
def test_without_intels_files_each_layout_gives_its_raw_counters(rv, chip, a_count, wide):
    # The report's ticks wrap 50 ms in. Wide counters pass 32 bits in each interval.
    gpu = Gpu(rv, chip, WIDE=1, START=(1 << 32) - 800_000)
    path = gpu.record(by="igt", reports=120)
    warning = rv.run("i915", "read", path).stderr
    assert "only raw counters" in warning and "curl" in warning and "oa-" in warning
    rows = [row for row in table(rv, path, "-r") if row["GpuTime"] > MS / 2]
    names = [f"{b}{i}" for b, count in (("A", a_count), ("B", 8), ("C", 8)) for i in range(count)]
    assert len(rows) > 90 and list(rows[0])[-len(names) :] == names
    for row in rows:
        assert row["dur_ns"] == pytest.approx(row["GpuTime"], rel=0.02)
        clocks = row["GpuTime"] * CLOCK_HZ / 1e9
        planted = [clocks * (k + 1) / 64 * (1 << 16 if k in wide else 1) for k in range(len(names))]
        assert [row[name] for name in names] == pytest.approx([clocks / 2, *planted[1:]], rel=1e-3)
        hz = CLOCK_HZ * 56 / 64 if chip == "hsw" else CLOCK_HZ  # Haswell's is in C2.
        assert row["AvgGpuCoreFrequency"] == pytest.approx(hz, rel=1e-3)
    assert {row["context"] for row in rows} == ({None} if chip == "hsw" else {None, 1, 2, 3})


def test_the_media_engines_reports_are_read(rv):
    head = bytearray(pack(records(Gpu(rv, "mtl").record(reports=1).read_bytes())[:3]))
    head[56] = 14
    reports = [
        struct.pack("<4Q24I", 1 << 19, 38400 * n, 5, 600_000 * n, *range(n, 25 * n, n))
        for n in (1, 2)
    ]
    (rv.folder / "media").write_bytes(head + pack((i915.SAMPLE, one) for one in reports))
    (row,) = table(rv, "media")
    assert list(row.values()) == [1, MS, 5, 1, MS, 600_000, CLOCK_HZ, *range(1, 25)]


TIMER, SWITCH, MMIO_TRIGGER, VALID = 1 << 19, 1 << 22, 1 << 25, 1 << 16


@pytest.mark.parametrize(
    ("chip", "steps"),
    [
        (
            "dg2",
            [
                (TIMER, 5, 5),
                (SWITCH | VALID, 6, 6),
                (MMIO_TRIGGER, 0xC0FFEE, 6),
                (TIMER, 6, 6),
                (SWITCH, 6, None),
                (TIMER, 6, None),
                (SWITCH | VALID, 6, 6),
                (SWITCH, 6, None),
                (TIMER, 7, 7),  # The switch was lost.
            ],
        ),
        (
            "tgl",
            [(TIMER | VALID, 5, 5), (SWITCH, 5, None), (TIMER, 5, None), (TIMER | VALID, 5, 5)],
        ),
        ("tgl", [(TIMER, 5, 5), (SWITCH, 6, 6), (TIMER, 6, 6)]),
    ],
)
def test_gen12_contexts_follow_the_kernels_rules(rv, chip, steps):
    """Each step is a report's flags and id, and the context that runs from then on."""
    found = records(Gpu(rv, chip).record(reports=1).read_bytes())[:3]
    for index, (flags, hw_id, _) in enumerate([*steps, steps[-1]]):
        found.append((i915.SAMPLE, struct.pack("<3I244x", flags, 1000 * index, hw_id)))
    (rv.folder / "steps").write_bytes(pack(found))
    assert [row["context"] for row in table(rv, "steps", "-r")] == [step[2] for step in steps]


def test_a_header_with_the_registers_frequency_is_corrected(rv):
    path = Gpu(rv, "dg2").record()
    data = bytearray(path.read_bytes())
    assert struct.unpack_from("<Q", data, 24) == (38_400_000,)
    before = table(rv, path)
    struct.pack_into("<Q", data, 24, 19_200_000)
    path.write_bytes(data)
    assert table(rv, path) == before


@pytest.mark.parametrize("start", [1 << 32, 1 << 36])
def test_times_follow_the_cpus_clock_through_drift_and_wraps(rv, start):
    gpu = Gpu(rv, START=start - 1_200_000, PPM=50_000)
    path = gpu.record("-c", "0.05", reports=400)
    starts = [row["time_ns"] for row in gpu.table(path)[1:]]
    assert len(starts) > 10
    for index, time_ns in enumerate(starts):
        turn = round(starts[0] / CONTEXT_NS) + index
        assert abs(time_ns - turn * CONTEXT_NS) < MS / 2
    assert gpu.igt_reads(path).count("hw_id") == len(starts) + 1


def handmade(rv, count, ticks_apart, context=lambda _: 1):
    """Gen9 reports at 12 MHz, with a 600 MHz clock that is half busy, after one correlation."""
    head = records(Gpu(rv).record(reports=1).read_bytes())[:3]
    path = rv.folder / f"{count}.record"
    with path.open("wb") as file:
        file.write(pack([*head, (i915.CORRELATION, struct.pack("<QQ", 10**9, 0))]))
        for index in range(count):
            ticks = index * ticks_apart
            words = (1 << 19 | 1 << 16, ticks, context(index), ticks * 50, ticks * 25)
            low = [word & 0xFFFFFFFF for word in words]
            file.write(struct.pack("<I2xH5I140xB95x", 1, 264, *low, ticks * 25 >> 32 & 255))
    return path


def test_a_long_context_is_summed_past_every_wrap(rv):
    (row,) = table(rv, handmade(rv, 2001, 12_000_000))
    assert row["GpuTime"] == row["dur_ns"] == 2000 * 10**9
    assert (row["GpuCoreClocks"], row["A0"]) == (2000 * CLOCK_HZ, 1000 * CLOCK_HZ)
    assert row["AvgGpuCoreFrequency"] == CLOCK_HZ


def test_many_reports_are_summed_into_fewer_points_and_contexts_stay_exact(rv):
    path = handmade(rv, 120_001, 120, context=lambda index: 1 + index // 1001 % 2)
    report = json.loads(rv.run("report", "--json", path).stdout)
    counters = {row["name"]: row for row in report["counters"]}
    assert 25_000 < counters["A0"]["count"] <= 50_000
    assert counters["A0"]["min"] == counters["A0"]["max"] == CLOCK_HZ / 2
    assert sum(row["count"] for row in report["gpu"]) == 120
    assert {row["longest_ns"] for row in report["gpu"]} == {1001 * 10_000}


def test_the_reports_mean_is_over_time_and_its_table_is_of_contexts(rv):
    """Busy for 10 ms, and then idle for nine intervals of 10 us."""
    found = records(handmade(rv, 1, 0).read_bytes())
    for ticks in range(120_000, 121_081, 120):
        words = (1 << 19 | 1 << 16, ticks, 1, ticks * 50, 120_000 * 50)
        found.append((i915.SAMPLE, struct.pack("<5I236x", *words)))
    (rv.folder / "uneven").write_bytes(pack(found))
    gpu = Gpu(rv)
    counters = json.loads(gpu.run("report", "--json", "uneven").stdout)["counters"]
    (busy,) = (row for row in counters if row["name"] == "GpuBusy")
    assert (busy["count"], busy["mean"]) == (10, pytest.approx(100 * 10 / 10.09))
    text = gpu.run("report", "uneven").stdout
    assert "GPU time by context" in text and re.search(r" 99.11 .*GpuBusy", text)


def test_loss_is_told_and_no_interval_spans_a_restart(rv):
    gpu = Gpu(rv, LOSE=20, OVERFLOW=60)
    path = gpu.record(reports=150)
    assert "reports were lost 2 times" in gpu.recorder.stderr
    assert "Lost: 1 report-lost and 1 buffer-lost" in gpu.run("i915", "read", path).stdout
    rows = [row for row in gpu.table(path, "-r") if row["GpuTime"] > MS / 10]
    assert all(row["AvgGpuCoreFrequency"] == pytest.approx(CLOCK_HZ, rel=1e-3) for row in rows)
    assert max(row["GpuTime"] for row in rows) < 1.4 * MS
    losses = rv.open(path).of_type("loss")
    assert "failed to write" in losses[0]["reason"] and "not read in time" in losses[1]["reason"]
    assert [loss["count"] for loss in losses] == [1, 1]


def test_perfetto_has_the_tracks_under_the_gpu(rv):
    trace = rv.folder / "gpu.pftrace"
    rv.run("export", shared("kbl-good.record"), "--metrics-dir", shared("oa-xml"), "-o", trace)
    found = perfetto.query(
        trace,
        children=(
            "name",
            "from track where parent_id in (select id from track where name = 'Intel GPU')",
        ),
        slices=("name, dur", "from slice where name glob 'context*'"),
        counters=(
            "name, n, low, high",
            "from (select name, count(*) n, min(value) low, max(value) high from counter"
            " join counter_track on track_id = counter_track.id group by name)",
        ),
    )
    assert [name for name, _ in found["slices"]] == [f"context 0x{1 + i % 3}" for i in range(8)]
    assert found["slices"][0][1] == pytest.approx(136533333, rel=1e-4)
    counters = {name.split()[0]: rest for name, *rest in found["counters"]}
    assert len(counters) == 51 and counters["GpuBusy"] == [720, 50, 50]
    assert {name for (name,) in found["children"]} == {"Contexts", *counters}
    assert counters["VsThreads"][1] == pytest.approx(20480000 / 0.136533333)


def test_a_pipe_reads_like_a_file(rv):
    path = Gpu(rv).record()
    for command in (["i915", "read", "-c", "all"], ["export", "--format", "jsonl"]):
        with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
            piped = rv.run(*command, "-", stdin=cat.stdout).stdout
        assert piped == rv.run(*command, path).stdout != ""


def test_metrics_are_found_by_flag_variable_or_search_path(rv):
    gpu = Gpu(rv)
    path = gpu.record()
    odd = shutil.copytree(gpu.metrics, rv.folder / "métriques à moi")
    (odd / "oa-kblgt2.xml").write_text("\ufeff" + i915.SMALL_SET, newline="\r\n")
    assert "GpuBusy" not in table(rv, path)[0]
    assert "GpuBusy" in table(rv, path, "--metrics-dir", odd)[0]
    assert "GpuBusy" in table(rv, path, env={"REARVIEW_OA_METRICS": odd})[0]
    shutil.copytree(odd, rv.folder / ".local/share/rearview/oa-metrics")
    assert "GpuBusy" in table(rv, path)[0]
    refusal = rv.run("report", "--metrics-dir", "no where", path, status=1).stderr
    assert "curl -fL --create-dirs -o 'no where/oa-kblgt2.xml' https://" in refusal
    assert "unknown counter 'Nope'" in rv.run("i915", "read", "-c", "Nope", path, status=1).stderr


@pytest.mark.parametrize(
    ("equation", "value"),
    [
        ("7 2 FDIV 3 UMUL", 10),
        ("7 2 FDIV 3 2 FDIV UDIV", 3),
        ("5 0 UDIV 5 0 FDIV FADD", 0),
        ("1 4 &lt;&lt; 2 >> 0x7 AND 3 UMIN", 3),
        ("2 1 UGT 1 1 UGTE UADD 1 1 ULT UADD 1 1 ULTE 0 &amp;&amp; UADD", 2),
        ("5 6 OR 3 3 == UADD 3 4 == UADD", 8),
        ("2.5 1 FMAX 4 FMUL 3 FSUB 1 USUB", 6),
        ("$EuCoresTotalCount $GtSlice0XeCore2 UADD $GtSlice1 UADD", 24),
        ("$XeCoreMask $GtXeCoreMask UADD", 14),
        ("$VsThreads", None),
        ("$Unknown", None),
        ("A 45 READ", None),
        ("1 UADD", None),
        ("1 " * 100, None),
    ],
)
def test_equations(rv, equation, value):
    gpu = Gpu(rv)
    (gpu.metrics / "oa-kblgt2.xml").write_text(i915.SMALL_SET.replace("A 1 READ", equation))
    path = gpu.record(reports=2)
    assert gpu.table(path)[0].get("VsThreads") == value
    assert ("cannot be read" in gpu.run("i915", "read", path).stderr) == (value is None)


def test_damage_is_refused_or_read_around(rv):
    gpu = Gpu(rv, LOSE=5, OVERFLOW=9)
    data = gpu.record("-c", "0.005", reports=20).read_bytes()[:6000]
    path, chance = rv.folder / "damaged", random.Random(1)
    for wanted, bad in {
        "cut off or damaged before": data[:200],
        "version 2": data[:8] + b"\2" + data[9:],
        "format 9": data[:56] + b"\x09" + data[57:],
        "xe driver": b"\4\0\0\0" + data[4:],
    }.items():
        path.write_bytes(bad)
        assert wanted in gpu.run("report", path, status=1).stderr
    starts = range(0, 480, 4)  # Of the fields of the first records.
    for _ in range(30):
        bad = bytearray(data)
        for _ in range(4):
            at = chance.choice([chance.choice(starts), chance.randrange(len(bad) - 8)]) + 16
            bad[at : at + 4] = chance.choice([bytes(4), b"\xff" * 4, chance.randbytes(4)])
        path.write_bytes(bad)
        for command in (["i915", "read", "-c", "all", "-r"], ["export", "--format", "perfetto"]):
            assert gpu.run(*command, path, status=None).status in (0, 1)
