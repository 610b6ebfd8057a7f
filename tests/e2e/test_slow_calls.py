"""--on-slow fires for one long call, and for nothing else. The workload times its own calls."""

import json

import pytest

from harness import MS, SECOND, as_each_user, as_nobody, caught, retried

LIMIT = 30 * MS
TRIGGER = "--on-slow", "watched=30ms"


def launch(rv, scenario, seconds, deed="nothing", trigger=TRIGGER, **options):
    return rv.record(*trigger, "--", rv.program("calls"), scenario, seconds, deed, **options)


def the_slow_call(recording, slack=3 * MS):
    """Checks the one trigger against the workload's longest call."""
    told = recording.recorder.told
    caught(told["end"] - told["start"] > 1.5 * LIMIT, "a call that was slow enough")
    caught(len(recording.report["triggers"]) == 1, f"one trigger: {recording.report['triggers']}")
    (trigger,) = recording.report["triggers"]
    assert trigger["tid"] == told["tid"] and trigger["kind"] == "slow"
    # A busy machine can put a long wait between the workload's clock and its call.
    errors = abs(trigger["start_ns"] - told["start"]), abs(trigger["end_ns"] - told["end"])
    caught(max(errors) < slack, f"the whole call: its ends are off by {errors}")
    return trigger


def check_no_false_trigger(rv, seconds, scenario, deed, **options):
    """A busy machine makes any call slow now and then, so the limit grows with each attempt."""
    limit_ms = round(25 + 300 * seconds)
    trigger = "--on-slow", f"watched={limit_ms}ms"
    length = limit_ms / 1000 * (10 if scenario == "hot" else 3)
    recording = launch(rv, scenario, length, deed, trigger, **options)
    told = recording.recorder.told
    caught(told["end"] - told["start"] < (limit_ms - 1) * MS, "a run in which every call was short")
    assert recording.report["triggers"] == []
    assert "no trigger fired" in recording.recorder.stderr
    return recording


@as_each_user
@pytest.mark.parametrize(
    ("scenario", "deed", "state"),
    [
        ("direct", "spin", "running_ns"),
        ("direct", "sleep", "blocked_ns"),
        ("direct", "kernel", "running_ns"),
        ("direct", "recurse", "running_ns"),
        ("preempted", "yield", "preempted_ns"),
        ("pointer", "spin", "running_ns"),
        ("pointer", "sleep", "blocked_ns"),
        ("seasoned_pointer", "kernel", "running_ns"),
        ("deeper", "kernel", "running_ns"),
        ("thread", "spin", "running_ns"),
        ("fork", "spin", "running_ns"),
    ],
)
@retried
def test_a_slow_call_is_caught_whole(rv, seconds, scenario, deed, state):
    trigger = the_slow_call(launch(rv, scenario, 0.07 + seconds, deed))
    length = trigger["end_ns"] - trigger["start_ns"]
    parts = trigger["running_ns"] + trigger["preempted_ns"] + trigger["blocked_ns"]
    assert parts == pytest.approx(length, abs=MS)
    caught(trigger[state] > LIMIT, f"a call that was mostly {state}")


@as_each_user
@pytest.mark.parametrize("deed", ["spin", "sleep"])
@retried
def test_a_function_that_ends_in_a_tail_call(rv, seconds, deed):
    trigger = "--on-slow", "watched_tail=30ms"
    tree = the_slow_call(launch(rv, "tail", 0.06 + seconds, deed, trigger))["call_tree"]
    assert "sibling" in [row["name"] for row in tree]


@pytest.mark.parametrize("function", ["to_own_export", "to_callback"])
@retried
def test_a_library_function_that_only_passes_the_call_on(rv, seconds, function):
    library = rv.library("forwarder", "-foptimize-sibling-calls")
    command = rv.program("forwarder", "-DHOST", library), function, 0.06 + seconds
    # The quick callback has just been reached from the same call site, through the same stub.
    triggers = "--on-slow", f"{function}=30ms", "--on-slow", "quick_callback=30ms"
    assert the_slow_call(rv.record(*triggers, "--", *command))["name"] == function


@as_each_user
@pytest.mark.parametrize("deed", ["spin", "sleep"])
@retried
def test_the_first_thing_that_a_command_does(rv, seconds, deed):
    the_slow_call(launch(rv, "at_once", 0.06 + seconds, deed), slack=15 * MS)


@as_each_user
@pytest.mark.parametrize(
    ("scenario", "deed"),
    [
        ("hot_then", "spin"),
        ("hot_then", "sleep"),
        ("hot_then", "fitful"),
        ("hot_preempted", "spin"),
    ],
)
@retried
def test_a_slow_call_while_backed_off(rv, seconds, scenario, deed):
    # The back-off lapses after 2 s without calls, and this call must be caught before that.
    recording = launch(rv, scenario, 0.15 + seconds / 10, deed, (*TRIGGER, "--after", "1m"))
    assert "backed off" in recording.recorder.stderr
    told = recording.recorder.told
    triggers = [
        t for t in recording.report["triggers"] if told["start"] < t["time_ns"] < told["end"]
    ]
    caught(triggers and abs(triggers[0]["end_ns"] - told["end"]) < LIMIT, "the call and its end")


@as_nobody
@pytest.mark.parametrize("scenario", ["seasoned_direct", "seasoned_pointer"])
@retried
def test_a_blocked_call_whose_stack_cannot_be_read(rv, seconds, scenario):
    denial = rv.denying("process_vm_readv")
    the_slow_call(launch(rv, scenario, 0.06 + seconds, "sleep", under=denial))


@as_each_user
@retried
def test_a_command_that_cannot_be_held_with_ptrace(rv, seconds):
    # LeakSanitizer needs ptrace too.
    denial = {"under": rv.denying("ptrace"), "env": {"LSAN_OPTIONS": "detect_leaks=0"}}
    recording = launch(rv, "direct", 0.1 + seconds, "spin", **denial)
    assert "ptrace is not allowed" in recording.recorder.stderr
    the_slow_call(recording, slack=LIMIT)


@as_each_user
@retried
def test_a_child_that_runs_another_program(rv, seconds):
    script = f"{rv.program('calls')} direct {0.1 + seconds} spin; true"
    recording = rv.record(*TRIGGER, "--", "sh", "-c", script)
    assert "is loaded yet" in recording.recorder.stderr
    assert the_slow_call(recording, slack=LIMIT)["pid"] != recording.report["pid"]


@as_nobody
def test_a_call_that_began_before_the_attach_and_never_returns(rv):
    target = rv.spawn(rv.program("calls"), "in_progress", 0, "hang").wait_for("ready")
    recording = rv.record("-p", target.pid, *TRIGGER)
    (trigger,) = recording.report["triggers"]
    assert trigger["open_end"] and trigger["end_ns"] - trigger["time_ns"] >= 3 * SECOND
    assert "and not over" in recording.recorder.stderr and target.status is None


@as_each_user
def test_a_running_call_that_began_before_the_attach(rv):
    target = rv.spawn(rv.program("calls"), "in_progress", 1000, "spin").wait_for("ready")
    recorder = rv.start_recording("-p", target.pid, *TRIGGER, *rv.named)
    rv.await_status(lambda status: status["triggers"])
    (trigger,) = recorder.stop().report["triggers"]
    assert trigger["open_end"] and trigger["stack"][-1] == "watched"


@as_each_user
@pytest.mark.parametrize(
    ("scenario", "deed"),
    [
        ("short", "spin"),
        ("short", "sleep"),
        ("between", "sleep"),
        ("between", "kernel"),
        ("sibling", "spin"),
        ("sibling", "sleep"),
        ("sibling", "kernel"),
        ("shallow_recursion", "nothing"),
        ("longjmp", "nothing"),
    ],
)
@retried
def test_short_calls_do_not_fire(rv, seconds, scenario, deed):
    check_no_false_trigger(rv, seconds, scenario, deed)


@as_nobody
@pytest.mark.parametrize("scenario", ["between", "sibling"])
@retried
def test_short_calls_do_not_fire_when_stacks_cannot_be_read(rv, seconds, scenario):
    denial = rv.denying("process_vm_readv")
    check_no_false_trigger(rv, seconds, scenario, "sleep", under=denial)


@as_each_user
@retried
def test_a_hot_function_backs_off_and_does_not_fire(rv, seconds):
    recording = check_no_false_trigger(rv, seconds, "hot", "nothing")
    (note,) = [note for note in recording.report["notes"] if "backed off" in note]
    assert "10%" in note and "--on-busy" in note and recording.recorder.stderr.count(note) == 1


@as_each_user
@retried
def test_two_spikes_20_ms_apart_are_both_whole(rv, seconds):
    command = rv.program("calls"), "twice", 0.05 + seconds
    recorder = rv.record(*TRIGGER, "--snapshots", 2, "--", *command).recorder
    caught(rv.files() == ["out-1.rv", "out-2.rv"], "a snapshot for each spike")
    calls = [json.loads(line) for line in recorder.stdout.splitlines()[1:]]
    first, second = rv.open("out-1.rv"), rv.open("out-2.rv")
    second.require_no_loss()
    for recording, call in zip((first, second), calls, strict=True):
        trigger = recording.report["triggers"][-1]
        assert "open_end" not in trigger
        caught(abs(trigger["start_ns"] - call["start"]) < 3 * MS, "the start")
        caught(abs(trigger["end_ns"] - call["end"]) < 3 * MS, "the end")
    assert first.samples == second.samples[: len(first.samples)]
