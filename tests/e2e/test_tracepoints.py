"""<rearview/trace.h>: what programs write with it, and what the recorder makes of that."""

import errno
import json
import os
import re
import signal
import time
from collections import Counter

import pytest

from harness import MS, SECOND, as_each_user, as_nobody, as_root, retried, tool, wait_until
from harness.i915 import Gpu
from harness.stage import TESTS

ROOT = TESTS.parent
INCLUDE = f"-I{ROOT / 'include'}"
STRICT = "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wundef", "-Werror"


@pytest.fixture
def linked(stage):
    folder = stage.runtime / "trace"
    return INCLUDE, f"-L{folder}", f"-Wl,-rpath,{folder}", "-lrearview"


@pytest.fixture
def zones(rv, linked):
    return rv.program("zones", *linked)


def slices(recording, name=None, kind="zone"):
    return recording.slices(kind, name)


def outline(recording):
    """Each zone's name after a dot for each level, and with a < or a > where it is cut."""
    return [
        "." * zone["depth"]
        + "<" * zone.get("open_start", False)
        + zone["name"]
        + ">" * zone.get("open_end", False)
        for zone in slices(recording)
    ]


def lost(recording, reason):
    return sum(loss["count"] for loss in recording.of_type("loss") if reason in loss["reason"])


class Steps:
    """Gives orders to `zones obey`, and waits until they are carried out."""

    def __init__(self, process):
        self.process, self.count = process.wait_for("ready").send(), 0

    def __call__(self, orders):
        """Returns whether its tracepoints are on."""
        self.count += len(orders)
        self.process.send(orders.encode()).wait_for(f"step {self.count} ")
        return f"step {self.count} on." in self.process.stdout


@as_each_user
@pytest.mark.parametrize("options", [(), ("--stream",), ("--sampler", "ptrace")])
def test_each_kind_of_event(rv, zones, options):
    recording = rv.record(*options, "--", zones, "tour")
    jobs = [name for i in range(3) for name in (f".job {i}", "..inner")]
    assert outline(recording) == ["outer", *jobs, ".detailed"]
    assert slices(recording, "detailed")[0]["args"] == {
        "size": 2**64 - 1,
        "offset": -7,
        "ratio": 0.25,
        "path": 'café "\ufffd',
    }
    counters = [(event["name"], event["value"]) for event in recording.of_type("counter")]
    assert counters == [("level", -0.5), ("level", 0.5), ("level", 1.5), ("made", 1e9)]
    first, second = slices(recording, kind="frame")
    assert first["time"] + first["dur"] == second["time"]
    assert [(mark["number"], mark["name"]) for mark in recording.of_type("mark")] == [(1, "done")]
    rv.run("report", recording.path, "--between", "start", "done")


def test_limits_are_kept_and_counted(rv, zones):
    recording = rv.record("--", zones, "oversized")
    first, *deep, last = slices(recording)
    assert first["name"] == "x" * 1023
    assert list(first["args"].values()) == ["x" * 1023] * 6
    assert [zone["depth"] for zone in deep] == list(range(1024))
    assert lost(recording, "nested") == 6
    assert (last["name"], last["depth"]) == ("", 0)
    assert 1000 <= len(recording.of_type("mark")) == 5000 - lost(recording, "markers") < 5000


def test_cpp(rv, linked):
    program = rv.program("zones_in_cpp", "-std=c++11", "-Wold-style-cast", *STRICT, *linked)
    assert outline(rv.record("--", program)) == ["try", ".lambda", "..template", "catch"]
    rv.spawn(program).wait(3)


@pytest.mark.parametrize("source", ["examples/game_loop.c", "tests/programs/zones_in_cpp.cc"])
def test_one_define_leaves_nothing(rv, source):
    output = rv.folder / "plain.o"
    tool("gcc", "-c", "-O2", *STRICT, "-DREARVIEW_DISABLE", INCLUDE, ROOT / source, "-o", output)
    assert not re.search(b"rearview|enemies|lambda", output.read_bytes())


def test_an_event_makes_no_system_call(rv, zones):
    assert len(slices(rv.record("--", zones, "confined"), "confined")) == 1000


@as_each_user
def test_a_killed_program_is_still_read(rv, zones):
    recording = rv.record("--", "sh", "-c", f"{zones} crash; true")
    assert outline(recording) == ["doomed>"] + [".before"] * 100
    assert recording.of_type("mark")[0]["name"] == "last words"


@as_each_user
def test_recorders_come_and_go(rv, zones):
    program = rv.spawn(zones, "obey")
    step = Steps(program)
    assert not step("bz")
    first = rv.start_recording("-p", program.pid)
    assert step("zebz")
    second = rv.record("-p", program.pid, "-d", "10ms", output="second.rv")
    assert "another recorder has them" in second.recorder.stderr
    assert outline(first.stop()) == ["brief", "open>", ".brief"]
    assert not step("z")

    killed = rv.start_recording("-p", program.pid, output="killed.rv")
    killed.signal(signal.SIGKILL).wait(-signal.SIGKILL)
    step("bFFFF")
    last = rv.start_recording("-p", program.pid, output="last.rv")
    step("zez")
    recording = last.stop()
    assert (outline(recording), lost(recording, "ring")) == (["brief", "brief"], 0)


def test_a_program_stops_writing_for_a_recorder_that_stands_still(rv, zones):
    program = rv.spawn(zones, "obey", env={"REARVIEW_RING_SIZE": "64K"})
    step = Steps(program)
    recorder = rv.start_recording("-p", program.pid).signal(signal.SIGSTOP)
    step("b")
    wait_until(lambda: time.sleep(0.5) or not step("F"), "the tracepoints to go off")
    recorder.signal(signal.SIGCONT)
    step("wz")
    recording = recorder.stop()
    assert (outline(recording)[0], outline(recording)[-1]) == ("open>", "brief")
    assert lost(recording, "stood still") == 1


def test_a_full_ring_is_counted_and_zones_still_nest(rv, zones):
    program = rv.spawn(zones, "obey", env={"REARVIEW_RING_SIZE": "64K"})
    step = Steps(program)
    recorder = rv.start_recording("-p", program.pid, *rv.named).signal(signal.SIGSTOP)
    os.waitid(os.P_PID, recorder.pid, os.WSTOPPED | os.WNOWAIT)
    step("bbFebb")
    recorder.signal(signal.SIGCONT)
    rv.control("dump")
    kept = 65536 // 16
    assert json.loads(rv.control("status", "--json").stdout)["lost"] >= 20005 - kept
    step("eeze")
    recording = recorder.stop()
    assert outline(recording) == ["open", ".open>", *["..brief"] * (kept // 2 - 1), ".brief"]
    assert lost(recording, "ring was full") == 20005 - kept


@as_each_user
def test_a_closed_descriptor_stops_only_those_who_need_it(rv, zones):
    program = rv.spawn(zones, "obey")
    step = Steps(program)
    step("c")
    recorder = rv.start_recording("-p", program.pid)
    assert step("z") != ("has closed librearview's descriptor" in recorder.stop().recorder.stderr)

    recorder = rv.start_recording(*rv.named, "--", zones, "obey")
    assert Steps(recorder)("cz")
    rv.control("stop")
    assert outline(rv.open("out.rv")) == ["brief"]


def test_threads_come_and_go(rv, zones):
    recording = rv.record("--", zones, "threads")
    assert outline(recording) == ["thread"] * 300 + ["abandoned>", "destructor"]
    assert len({zone["tid"] for zone in slices(recording, "thread")}) == 300
    assert slices(recording, "abandoned")[0]["dur"] >= 10 * MS
    enders = [zone["tid"] for zone in slices(recording, "thread")[1:]]
    assert [frame["tid"] for frame in slices(recording, kind="frame")] == enders


def test_only_chosen_threads_are_read(rv, zones):
    program = rv.spawn(zones, "threads").wait_for("ready")
    recorder = rv.start_recording("-t", program.pid)
    program.send().wait()
    recording = recorder.finish()
    assert (len(recording.of_type("mark")), slices(recording)) == (1, [])


@as_each_user
@pytest.mark.parametrize("is_launched", [True, False])
def test_fork_and_exec(rv, zones, is_launched):
    if is_launched:
        recording = rv.record("--", zones, "family")
        told = recording.recorder.told
    else:
        program = rv.spawn(zones, "family").wait_for("ready")
        recorder = rv.start_recording("-p", program.pid)
        told = program.send().wait().told
        recording = recorder.finish()
    assert outline(recording) == [
        *("around the fork", ".same site", "..parent"),
        *("same site", ".child", "before exec>"),
        *("same site", ".heir"),
    ]
    for name, pid in told.items():
        assert [(zone["pid"], zone["tid"]) for zone in slices(recording, name)] == [(pid, pid)]


@as_root
def test_a_program_in_a_pid_namespace(rv, zones):
    recording = rv.record("--", "unshare", "--pid", "--fork", zones, "tour")
    (zone,) = slices(recording, "outer")
    assert (zone["thread"], zone["tid"]) == ("zones", zone["pid"])
    assert zone["pid"] != 1


def test_signal_handlers_lose_nothing(rv, zones):
    recording = rv.record("--", zones, "signals", env={"REARVIEW_RING_SIZE": "4M"})
    told = recording.recorder.told
    assert told.pop("errno") == errno.EDOM
    assert Counter(zone["name"] for zone in slices(recording)) == Counter(told)
    assert set(outline(recording)) <= {"loop", "handler", ".handler"}


@as_nobody
def test_a_plugin_that_is_loaded_late_and_closed(rv, linked):
    plugin = rv.library("zone_plugin", "-DAS_PLUGIN", *linked)
    program = rv.spawn(rv.program("zone_plugin"), plugin).wait_for("ready")
    recorder = rv.start_recording("-p", program.pid)
    time.sleep(0.2)
    program.send().wait()
    assert outline(recorder.finish()) == ["in the plugin"] * 2


@pytest.mark.parametrize("limit", ["--fsize=1000", "--as=200000000", "--nofile=20"])
def test_a_program_with_tight_limits_runs(rv, zones, limit):
    recording = rv.record("--", "prlimit", limit, zones, "tour")
    assert len(slices(recording)) == (0 if "fsize" in limit else 8)


@as_nobody
def test_a_program_may_lock_its_memory(rv, zones):
    recording = rv.record("--", "prlimit", f"--memlock={8 << 20}", zones, "locked")
    assert (recording.recorder.told, outline(recording)) == ({"locked": 1}, ["locked"])


def test_a_zone_outlasts_the_window(rv, zones):
    program = rv.spawn(zones, "obey")
    step = Steps(program)
    recorder = rv.start_recording("-p", program.pid, "--last", "100ms")
    step("bz")
    time.sleep(2.5)
    assert outline(recorder.stop()) == ["<open>"]


@retried
def test_memory_cuts_the_tracepoints_alone_and_says_so(rv, zones, seconds):
    program = rv.spawn(zones, "obey")
    step = Steps(program)
    recorder = rv.start_recording("-p", program.pid, "--memory", "64K", *rv.named)
    step("bz")
    time.sleep(0.5 + 2 * seconds)
    flood_began = time.monotonic()
    for _ in range(6):
        step("N")
        rv.control("dump", "-o", "flushed.rv")
    recording = recorder.stop()
    # The summary says where zones begin if they cover less than three quarters of the recording.
    rv.assume(time.monotonic() - flood_began < 3 * (0.5 + 2 * seconds), "the flood is quick")
    assert outline(recording) == ["<open>"]
    assert 0 < len(recording.of_type("counter")) < 30000
    assert "a larger --memory" in recording.report["notes"][0]
    assert re.search(r"Zones \(.* from \+", recorder.stderr)


def test_a_stream_has_the_whole_of_a_long_frame(rv, zones):
    recording = rv.record("--stream", "--", zones, "slow", 0, 6.5, 0)
    told, (frame,) = recording.recorder.told, slices(recording, kind="frame")
    assert told["began"] - MS <= frame["time"] <= slices(recording)[0]["time"]
    assert frame["dur"] >= 6500 * MS
    assert not recording.report["warnings"]


def test_an_intel_gpus_contexts_do_not_make_a_sleeping_frame_wait_on_the_gpu(rv, zones):
    command = ("--i915", "RenderBasic", "--", zones, "slow", 0, 0.1, 0)
    report = rv.record(*command, env=Gpu(rv).env).report
    assert report["gpu"] and "waited_on" not in report["frames"][0]["slowest"][0]


def test_a_program_asks_for_a_snapshot(rv, zones):
    recorder = rv.start_recording("--", zones, "obey")
    step = Steps(recorder)
    step("bzs")
    name = wait_until(lambda: re.search(r"wrote (\S+\.rv)", recorder.stderr), "the snapshot")[1]
    assert outline(rv.open(name)) == ["open>", ".brief"]
    assert step("z")


def brackets(program):
    """The program's own readings of the clock, just before and after each zone began."""
    return [json.loads(line) for line in program.stdout.splitlines() if line.startswith("[")]


def errors_ns(recording, program):
    """How far outside its bracket each zone began."""
    times = [zone["time"] for zone in slices(recording)]
    pairs = zip(times, brackets(program), strict=True)
    return sorted(max(0, before - at, at - after) for at, (before, after) in pairs)


@pytest.mark.parametrize("has_counter", [True, False])
@pytest.mark.parametrize(
    ("name", "clock"),
    [
        ("mono", time.CLOCK_MONOTONIC),
        ("mono_raw", time.CLOCK_MONOTONIC_RAW),
        ("boot", time.CLOCK_BOOTTIME),
    ],
)
def test_times_agree_with_the_programs_clock(rv, zones, name, clock, has_counter):
    change = "" if has_counter else "REARVIEW_RECORDER=${REARVIEW_RECORDER%?}0"
    recording = rv.record("--clock", name, "--", "sh", "-c", f"{change} {zones} timed {clock} 0")
    assert errors_ns(recording, recording.recorder)[-1] < 20_000


@pytest.mark.parametrize("ghz", [0.025, 7])
@retried
def test_a_counter_with_offset_scale_drift_and_wrap(rv, zones, ghz, seconds):
    mock = rv.mock("counter")
    wrap_ns = time.monotonic_ns() + int((0.4 + 2 * seconds) * SECOND)
    under = "env", f"COUNTER_WRAPS_AT={wrap_ns}", f"COUNTER_GHZ={ghz}", f"LD_PRELOAD={mock}"
    program = rv.spawn(zones, "timed", time.CLOCK_MONOTONIC, wrap_ns + 300 * MS, under=under)
    recorder = rv.start_recording("-p", program.wait_for("ready").pid, under=under)
    program.send().wait()
    recording = recorder.finish()
    rv.assume(brackets(program)[0][1] < wrap_ns - 100 * MS, "zones begin well before the wrap")
    errors = errors_ns(recording, program)
    assert errors[len(errors) // 2] < 20_000
    # The rate changes by 2% at the wrap, which makes this error if the recorder stalls for 60 ms.
    assert errors[-1] < 300_000


@as_each_user
@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        (("--on-slow", "request=100ms"), "slow", "request ran past 100 ms"),
        (("--on-slow", "zone:request=100ms", "--sampler", "ptrace"), "slow", "request ran past"),
        (("--on-frame", "100ms"), "frame", "a frame ran past 100 ms"),
    ],
)
@retried
def test_a_slow_zone_or_frame_fires_once(rv, zones, options, kind, words, seconds):
    recording = rv.record(*options, "--snapshots", 5, "--", zones, "slow", 150, 0.15, 0.3)
    told, said = recording.recorder.told, recording.recorder.stderr
    rv.assume(told["runner_up"] < 50 * MS, "no quick request is held up")
    assert said.count("wrote") == 1 and words in said
    (trigger,) = rv.open(re.search(r"wrote (\S+)", said)[1]).of_type("trigger")
    assert trigger["kind"] == kind
    assert told["began"] - MS <= trigger["time"] - 100 * MS <= told["ended"] - 149 * MS
    assert trigger["start"] + 150 * MS <= trigger["end"] <= told["ended"] + MS


def test_a_zone_shorter_than_the_sampling_period(rv, zones):
    recording = rv.record("-F", 10, "--on-slow", "request=100us", "--", zones, "slow", 0, 2e-4, 0)
    (trigger,) = recording.of_type("trigger")
    zone = slices(recording)[0]
    assert (trigger["time"], trigger["end"]) == (zone["time"] + 100_000, zone["time"] + zone["dur"])


@pytest.mark.parametrize(
    ("options", "orders"), [(("--on-slow", "open=20ms"), "b"), (("--on-frame", "20ms"), "f")]
)
def test_what_never_ends_fires(rv, zones, options, orders):
    program = rv.spawn(zones, "obey")
    step = Steps(program)
    recorder = rv.start_recording("-p", program.pid, *rv.named, *options)
    step(orders)
    rv.await_status(lambda status: status["triggers"])
    recording = recorder.stop()
    (trigger,), (stuck,) = recording.of_type("trigger"), recording.of_type("slice")
    assert trigger["open_end"]
    assert (stuck["time"], stuck["open_end"]) == (trigger["start"], True)


def test_a_zone_that_dies_or_execs_is_not_slow(rv, zones):
    options = "--on-slow", "zone:doomed=300ms", "--on-slow", "zone:before exec=300ms"
    recording = rv.record(*options, "--", "sh", "-c", f"{zones} crash; {zones} family")
    assert not [trigger for trigger in recording.of_type("trigger") if trigger["kind"] != "crash"]
    notes = [note for note in recording.report["notes"] if "zone" in note]
    assert len(notes) == 2 and all("it saw 1 call" in note for note in notes)


def test_triggers_that_could_not_fire_say_why(rv, zones):
    options = "--on-slow", "zone:outr=1s", "--on-slow", "innr=1s", "--on-frame", "1s"
    said = rv.record(*options, "--", zones, "heir").recorder.stderr
    assert "no zone named 'outr' was ever seen" in said
    assert "no function named 'innr' was ever loaded, nor any such zone" in said
    assert "no frame was seen" in said


@pytest.mark.parametrize("seed", range(3))
def test_scribbling_harms_neither_side(rv, zones, seed):
    recording = rv.record("--", zones, "scribble", seed, env={"REARVIEW_RING_SIZE": "64K"})
    assert recording.recorder.told == {"truncated": 0}
    assert lost(recording, "overwritten")
    assert not recording.report["warnings"]
    recording.export("perfetto")


def test_memory_that_can_be_truncated_is_refused(rv):
    program = rv.spawn(rv.program("unsealed")).wait_for("ready")
    recorder = rv.start_recording("-p", program.pid)
    program.send().wait()
    assert "cannot read the tracepoints" in recorder.finish().recorder.stderr


def test_thread_sanitizer_finds_no_race(rv):
    # The linker drops what is not used.
    patterns = "runtime/trace/*.c", "src/source/inprocess/*.c", "src/trigger/*.c"
    sources = [TESTS / "tools/ring_race/main.c", *(f for p in patterns for f in ROOT.glob(p))]
    others = "base/alloc base/file base/intern base/map base/procfs base/text base/units "
    others += "event/clock event/clock_map event/notes event/trigger"
    sources += [path for name in others.split() for path in ROOT.glob(f"src/{name}.c")]
    flags = "-fsanitize=thread", "-O0", "-w", INCLUDE, f"-I{ROOT}/src", f"-I{ROOT}/runtime"
    program = rv.tool(
        sources, *flags, "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"
    )
    # ThreadSanitizer cannot start where the kernel has more random address bits than it knows of.
    run = rv.spawn("setarch", "-R", program, env={"REARVIEW_RING_SIZE": "64K"}).wait()
    assert run.told["block_bytes"] > 65536
