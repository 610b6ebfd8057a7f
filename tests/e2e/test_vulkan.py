"""`record --vulkan` on lavapipe, with Khronos's validation layer below ours."""

import os
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from harness import MS, as_each_user, wait_until
from harness.perfetto import query
from harness.vulkan import VALIDATION, Gpu, complaints, need

PASS = "pass 64x64 R8G8B8A8_UNORM"
FILL = "vkCmdFillBuffer"


@pytest.fixture
def gpu(rv):
    with Gpu(rv) as gpu:
        yield gpu


def of_type(recording, type):
    return [event for event in recording.slices("gpu") if event["args"].get("type") == type]


def end(event):
    return event["time"] + event["dur"]


def outline(recording):
    """A line for each submission, with what is nested in brackets."""
    text, depth = "", 0
    for event in recording.slices("gpu"):
        assert not event.get("open_start") and not event.get("open_end")
        text += "]" * (depth - max(event["depth"], 1))
        if event["depth"] == 0:
            assert event["name"] == "submit"
            text += "\n"
        else:
            text += "" if depth == 0 else " [" if event["depth"] > depth else ", "
            text += event["name"] + "+" * event["args"].get("continued", 0)
        depth = event["depth"]
    return (text + "]" * (depth - 1)).split("\n")[1:]


def own_outline(recording):
    """Without what every scenario begins and ends with."""
    first, *rest, last = outline(recording)
    assert (first, last) == ("vkCmdClearColorImage", "vkCmdCopyImageToBuffer")
    return rest


def gpu_loss(recording):
    lost = Counter()
    for event in recording.of_type("loss"):
        if "GPU" in event["reason"]:
            lost[event["reason"]] += event["count"]
    return lost


def check_arrows(recording):
    zones = {zone["flow_out"]: zone for zone in recording.slices("zone") if "flow_out" in zone}
    for submit in recording.slices("gpu", "submit"):
        zone = zones[submit["flow_in"]]
        assert zone["name"] in ("vkQueueSubmit", "vkQueueSubmit2")
        assert zone["time"] <= submit["time"]


def cube(frames):
    return "vkcube", "--c", frames, "--width", "64", "--height", "64"


def test_vkcube(rv, gpu):
    gpu.open_display()
    # It adds labels when it validates.
    recording = gpu.record(*cube(30), "--validate")
    assert not gpu_loss(recording)
    assert Counter(event["name"] for event in of_type(recording, "label")) == {
        "Prepare": 1,
        "DirectTexture(0)": 1,
        "DrawBegin": 30,
        "InsideRenderPass": 30,
        "ActualDraw": 30,
    }
    passes = of_type(recording, "pass")
    assert len(passes) == 30 and len(recording.slices("gpu", "submit")) == 31
    assert re.fullmatch(r"pass 64x64 cube.frag B8G8R8A8_\w+\+D16_UNORM", passes[0]["name"])
    check_arrows(recording)
    # Nothing follows the label, so the submit needs no timestamp of its own to end with.
    submits, labels = recording.slices("gpu", "submit")[1:], recording.slices("gpu", "DrawBegin")
    assert list(map(end, submits)) == list(map(end, labels))

    for name in "vkAcquireNextImageKHR", "vkQueuePresentKHR":
        assert len(recording.slices("zone", name)) == 30
    (frames,) = recording.report["frames"]
    assert (frames["name"], frames["count"]) == ("present", 29)
    (row,) = [row for row in recording.report["gpu"] if row["name"] == passes[0]["name"]]
    assert (row["count"], row["total_ns"]) == (30, sum(event["dur"] for event in passes))

    rv.run("export", recording.path, "-o", "out.pftrace")
    found = query(
        rv.folder / "out.pftrace",
        arrows=(
            "a.name, b.name, b.ts >= a.ts",
            "from flow join slice a on a.id = slice_out join slice b on b.id = slice_in",
        ),
    )
    assert found["arrows"] == [["vkQueueSubmit", "submit", 1]] * 31


@pytest.mark.parametrize("culprit", ["cpu", "gpu"])
def test_a_slow_frame_triggers_and_is_explained(gpu, culprit):
    gpu.open_display()
    options = "--on-frame", "390ms", "--snapshots", "5"
    gpu.record(*cube(25), options=options, fake=f"slow-{culprit}", validate=False)
    # A busy machine may add slow frames of its own. The stall is in the 20th submission.
    for name in gpu.rv.files():
        if not name.startswith("out-"):
            continue
        snapshot = gpu.rv.open(name)
        stalled = snapshot.slices("zone", "vkQueueSubmit")[19:20]
        for trigger in snapshot.report["triggers"]:
            if stalled and trigger["start_ns"] <= stalled[0]["time"] + 200 * MS < trigger["end_ns"]:
                assert trigger["waited_on"] == culprit
                return
    pytest.fail("no snapshot has the stall")


def test_closing_the_window_is_not_a_slow_frame(gpu):
    gpu.open_display()
    options = "--on-frame", "1400ms"
    recording = gpu.record(*cube(1), options=options, fake="slow-end", validate=False)
    assert recording.slices("zone", "vkQueuePresentKHR") and not recording.of_type("trigger")


@pytest.mark.parametrize("filter", ["avgblur_vulkan", "libplacebo"])
def test_ffmpeg_filters(gpu, filter):
    need("ffmpeg")
    command = ["ffmpeg", "-v", "error", "-init_hw_device", "vulkan=vk", "-filter_hw_device", "vk"]
    command += ["-f", "lavfi", "-i", "testsrc=size=64x64", "-frames:v", "3", "-y", "-vf"]
    command += [f"format=yuv420p,hwupload,{filter},hwdownload,format=yuv420p", "-f", "framemd5"]
    plain = gpu.run(*command, "plain.md5", fake="", validate=True)
    # It breaks some rules by itself.
    recording = gpu.record(*command, "timed.md5", fake="", allowed=complaints(plain))
    counts = {type: len(of_type(recording, type)) for type in ("pass", "dispatch")}
    assert counts == {type: recording.recorder.told[type] for type in counts}
    assert sum(counts.values()) >= 3
    assert not gpu_loss(recording) and not recording.slices("frame")
    assert (gpu.rv.folder / "timed.md5").read_text() == (gpu.rv.folder / "plain.md5").read_text()


MULTIVIEW = ", ".join(
    f"{PASS} [{n}]" for n in ("pass", "dynamic", "secondary", "dynamic secondary")
)
SCENARIOS = {
    "resubmitted": (
        [f"{PASS} [first]"] * 3 + [f"{n} [{FILL}]" for n in ("begun again", "reset", "pool reset")],
        {},
    ),
    "simultaneous": ([", ".join([f"{PASS} [shared]"] * 3), f"{PASS} [shared]"] * 2, {}),
    "secondaries": ([f"outside [{FILL}], {PASS} [left, right], {PASS} [dynamic]"] * 2, {}),
    "repeated_secondaries": (
        [f"outside [{FILL}], outside [{FILL}], {PASS}"],
        {"ran again": 2, "continues a pass": 2, "between the secondary buffers": 1},
    ),
    "multiview": ([MULTIVIEW] * 2, {}),
    "suspended": (
        [f"{PASS} [a, gap, around [b], c]", f"{PASS} [d, gap, e]", f"{PASS} [f, g]"],
        {"continues a pass": 2},
    ),
    "other_submits": (["vkCmdCopyBuffer, vkCmdCopyBuffer", "vkCmdCopyBuffer"], {}),
    "labels": (
        [
            f"spans [{FILL}, {FILL}]",
            f'spans+ ["quoted" <é> [{FILL}]], point',
            f"queue [ends inside [{PASS} [begins inside]], begins inside+ [{FILL}]]",
        ],
        {},
    ),
    "bad_labels": (
        [f"label [{FILL}], {'é' * 127} [{FILL}], {'deep [' * 31}deep{']' * 31}, after [{FILL}]"],
        {"nested more than 32 deep": 8},
    ),
}


def check_loss(recording, expected):
    lost = gpu_loss(recording)
    assert len(lost) == len(expected), lost
    for words, count in expected.items():
        assert [n for reason, n in lost.items() if words in reason] == [count], lost


@pytest.mark.parametrize("name", SCENARIOS)
def test_hard_cases_are_timed_or_counted(gpu, name):
    fake = "no-labels" if "labels" in name else ""
    recording = gpu.record(*gpu.scenario(name), fake=fake)
    lines, loss = SCENARIOS[name]
    assert own_outline(recording) == lines
    check_loss(recording, loss)
    check_arrows(recording)
    assert recording.recorder.told == gpu.run(*gpu.scenario(name), fake=fake).told


def test_the_validation_layer_sees_what_ours_adds(gpu):
    env = gpu.variables("no-resets")
    recorder = gpu.rv.start_recording("--vulkan", "--", *gpu.scenario("resubmitted"), env=env)
    recorder.wait_for("query not reset")


def test_each_run_of_a_buffer_has_times_of_its_own(gpu):
    recording = gpu.record(*gpu.scenario("simultaneous"), validate=False)
    passes = of_type(recording, "pass")
    assert len(passes) == 8 and all(event["dur"] > 0 for event in passes)
    waits = {zone["name"]: zone for zone in recording.slices("zone")}
    assert end(passes[-1]) <= end(waits["vkQueueWaitIdle"]) + MS
    assert {"vkWaitForFences", "vkWaitSemaphores"} <= waits.keys()


def test_work_is_named_without_labels(gpu):
    def names():
        recording = gpu.record(*gpu.scenario("names"), validate=False)
        assert {event["args"]["groups"] for event in of_type(recording, "dispatch")} == {"4x2x1"}
        return own_outline(recording)[0].split(", ")

    first, second, third, blur, one, two, *passes = found = names()
    assert re.fullmatch(r"dispatch #\w{6}", first) and first == third != second
    assert [blur, *passes] == ["blur", "shadows", PASS] and one != two
    assert names() == found


def test_binaries_and_shader_objects_take_no_wrong_name(gpu):
    recording = gpu.record(*gpu.scenario("newer_shaders"), fake="shader-objects", validate=False)
    first, second, third = own_outline(recording)[0].split(", ")
    assert first != second and third == "dispatch"


def test_a_batch_that_cannot_be_added_to_stays_valid(gpu):
    unknown_structure = {"VUID-VkSubmitInfo-pNext-pNext"}
    recording = gpu.record(*gpu.scenario("unknown_before_group"), allowed=unknown_structure)
    assert own_outline(recording) == [f"timed [{FILL}]"]
    check_loss(recording, {"unknown extension": 6})


def test_a_label_that_comes_first_times_commands_that_are_no_slices(gpu):
    (label,) = gpu.record(*gpu.scenario("label_first"), validate=False).slices("gpu", "wait")
    assert label["dur"] >= 20 * MS


def test_a_submit_lasts_through_commands_that_follow_its_last_slice(gpu):
    recording = gpu.record(*gpu.scenario("wait_last"), validate=False)
    assert recording.slices("gpu", "submit")[1]["dur"] >= 20 * MS


def test_work_that_is_unread_at_a_crash_is_loss(gpu):
    env = gpu.variables(validate=False)
    recording = gpu.rv.record("--vulkan", "--", *gpu.scenario("crash"), env=env, status=None)
    # The first submission of every scenario may be unread too.
    check_loss(recording, {"unread when their program": 2 - len(recording.slices("gpu", "submit"))})


def test_a_snapshot_says_that_the_gpu_hangs(rv, gpu):
    env = gpu.variables(validate=False)
    recorder = rv.start_recording("--vulkan", *rv.named, "--", *gpu.scenario("crash"), env=env)
    recorder.wait_for("ready")

    def has_note():
        time.sleep(0.55)
        rv.control("dump", "-o", "hung.rv")
        return "unfinished for over a second" in rv.open("hung.rv").text

    wait_until(has_note, "a note")
    recorder.send().finish(None)


def test_threads_record_at_once(gpu):
    recording = gpu.record(*gpu.scenario("threads"), validate=False)
    assert own_outline(recording) == [", ".join([FILL] * 300)] * 12


def test_a_backlog_is_bounded_and_counted(gpu):
    recording = gpu.record(*gpu.scenario("backlog"), validate=False)
    timed = len(recording.slices("gpu"))
    assert 2000 < timed <= 2 * 1026
    check_loss(recording, {"too many were unread": 2 * 1102 - timed})


@as_each_user
def test_work_is_read_when_the_program_exits_with_its_device_alive(gpu):
    recording = gpu.record(*gpu.scenario("abrupt_exit"), validate=False)
    assert outline(recording)[1:] == [f"last [{FILL}]"]


@pytest.mark.parametrize("name", ["abrupt_exit", "forgotten_device"])
def test_the_driver_is_left_alone_before_it_is_taken_apart(gpu, name):
    recording = gpu.record(*gpu.scenario(name), fake="fragile", validate=False)
    assert "broken rule" not in recording.recorder.stderr
    assert outline(recording)[1:] == [f"last [{FILL}]"]


def test_a_second_instance_is_timed_too(gpu):
    recording = gpu.record(*gpu.scenario("second_instance"), validate=False)
    assert own_outline(recording) == ["vkCmdClearColorImage"]


@pytest.mark.parametrize(
    ("fake", "shown", "loss"),
    [
        ("no-timestamps", 0, {"has no timestamps": 24}),
        ("transfer-only", 0, {"transfer-only": 24}),
        ("two-queues", 8, {"two queues could run": 16}),
    ],
)
def test_what_a_queue_cannot_time_is_counted(gpu, fake, shown, loss):
    recording = gpu.record(*gpu.scenario("simultaneous"), fake=fake, validate=False)
    assert len(recording.slices("gpu")) == shown
    check_loss(recording, loss)
    assert recording.recorder.told["painted"] == 1


def test_a_lost_device_is_loss(gpu):
    recording = gpu.record(*gpu.scenario("resubmitted"), fake="lost", validate=False)
    assert not recording.slices("gpu") and gpu_loss(recording)


def timed_labels(gpu, fake):
    """Pairs of a slice and the true times just outside and inside its ends."""
    recording = gpu.record(*gpu.scenario("own_timestamps"), fake=fake, validate=False)
    told = recording.recorder.told
    assert told["times"][-1][0] > told["wrap_ns"]
    check_arrows(recording)
    return recording, list(zip(recording.slices("gpu", "timed"), told["times"], strict=True))


@pytest.mark.parametrize("fake", ["", "skewed"])
def test_times_agree_with_the_program_s_own_timestamps(gpu, fake):
    # Uncorrected, the drift alone would come to a millisecond.
    error_ns = 100_000
    _, pairs = timed_labels(gpu, fake)
    for event, (before, after_begin, before_end, after) in pairs:
        assert before - error_ns <= event["time"] <= after_begin + error_ns
        assert before_end - error_ns <= end(event) <= after + error_ns


def test_an_impossible_time_is_loss_and_spoils_no_other(gpu):
    recording = gpu.record(*gpu.scenario("own_timestamps"), fake="skewed stray", validate=False)
    assert gpu_loss(recording).total() == 1
    labels = recording.slices("gpu", "timed")
    true = recording.recorder.told["times"]
    assert len(labels) == len(true)
    assert abs(labels[-1]["time"] - true[-1][0]) <= true[-1][1] - true[-1][0] + MS


@pytest.mark.parametrize("reader", ["", "late-reader"])
def test_without_calibration_lengths_are_true_and_starts_are_possible(gpu, reader):
    """While the layer's reader is late the drift adds up, and then it is corrected all at once."""
    recording, pairs = timed_labels(gpu, f"skewed uncalibrated {reader}")
    assert "only an estimated start" in recording.recorder.stderr
    first_ns = recording.report["start_ns"]
    for event, (before, after_begin, before_end, after) in pairs:
        # The drift cannot be known, and may add up.
        assert before_end - after_begin - 1000 <= event["dur"] <= (after - before) * 1.006 + 1000
        assert end(event) <= after + (after - first_ns) * 0.006


def test_the_program_runs_on_when_the_recorder_has_gone(gpu):
    script = 'read cue; exec "$@"'
    command = "sh", "-c", script, "sh", *gpu.scenario("simultaneous")
    recorder = gpu.rv.start_recording("--vulkan", "--", *command, env=gpu.variables())
    recorder.signal(9).wait(-9).send()
    wait_until(lambda: "painted" in recorder.stdout, "the program to finish")
    assert not complaints(recorder)


def test_a_program_that_was_started_with_the_layer_can_be_attached_to(rv, gpu):
    env = gpu.variables() | {"VK_ADD_LAYER_PATH": rv.rearview.parent / "runtime/vulkan"}
    env["VK_INSTANCE_LAYERS"] = f"VK_LAYER_REARVIEW_timing:{VALIDATION}"
    program = rv.spawn(*gpu.scenario("until_told"), env=env).wait_for("ready")
    recorder = rv.start_recording(*rv.named, "-p", program.pid)

    def has_work():
        rv.control("dump", "-o", "so-far.rv")
        return of_type(rv.open("so-far.rv"), "pass")

    wait_until(has_work, "a pass")
    recording = recorder.stop()
    names = {event["name"] for event in recording.slices("gpu")}
    assert names == {"submit", PASS, "early"} and not gpu_loss(recording)
    assert not complaints(program.send().wait())


def test_the_user_s_layer_path_is_kept(gpu):
    env = gpu.variables() | {"VK_LAYER_PATH": "/usr/share/vulkan/explicit_layer.d"}
    recording = gpu.rv.record("--vulkan", "--", *gpu.scenario("resubmitted"), env=env)
    assert not complaints(recording.recorder) and of_type(recording, "pass")
    assert "saw no Vulkan device" not in recording.recorder.stderr


def test_an_installed_layer_is_found(rv, gpu):
    build = os.environ.get("REARVIEW_BUILD", Path(__file__).parents[2] / "build")
    root = rv.folder / "installed é"
    install = "meson", "install", "-C", build, "--no-rebuild", "--quiet", "--destdir", root
    subprocess.run(install, check=True)
    (rv.rearview,) = root.glob("**/bin/rearview")
    assert of_type(gpu.record(*gpu.scenario("resubmitted"), validate=False), "pass")


def test_a_command_that_never_uses_vulkan_is_pointed_out(gpu):
    recording = gpu.record("true", validate=False)
    assert recording.recorder.stderr.count("--vulkan saw no Vulkan device") == 1
    assert "--vulkan saw no Vulkan device" in recording.text


def test_a_running_program_cannot_be_given_the_layer(rv):
    sleeper = rv.spawn("sleep", "60")
    refusal = rv.run("record", "--vulkan", "-p", sleeper.pid, status=2)
    assert "--vulkan needs a command" in refusal.stderr
