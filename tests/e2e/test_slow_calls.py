"""--on-slow fires for one long call, and for nothing else. The workload times its own calls."""

import json

import pytest

from harness import MS, SECOND, as_each_user, as_nobody, caught, retried, retried_from

LIMIT = 30 * MS
TRIGGER = "--on-slow", "watched=30ms"
SLACK = 3 * MS  # The resolution is one sampling period.


def launch(rv, scenario, seconds, deed="nothing", trigger=TRIGGER, **options):
    return rv.record(*trigger, "--", rv.program("calls"), scenario, seconds, deed, **options)


def check_start(trigger, call, slack=SLACK):
    assert call["start"] - slack < trigger["start_ns"] < call["entered"] + slack


def check_end(trigger, call, slack=SLACK):
    assert call["leaving"] - slack < trigger["end_ns"] < call["end"] + slack


def the_trigger(rv, recording):
    """The one trigger, which must end as the workload's longest call did."""
    call = recording.recorder.told
    rv.assume(call["leaving"] - call["entered"] > 1.5 * LIMIT, "the long call is slow enough")
    rv.assume(call["runner_up"] < LIMIT - MS, "no other call is held up")
    (trigger,) = recording.report["triggers"]
    assert trigger["tid"] == call["tid"] and trigger["kind"] == "slow"
    check_end(trigger, call)
    return trigger


def the_slow_call(rv, recording):
    """The one trigger, which must be the whole of the workload's longest call."""
    trigger = the_trigger(rv, recording)
    check_start(trigger, recording.recorder.told)
    return trigger


def check_a_call_that_is_not_held_back(rv, command, is_armed_first, **options):
    """The call may begin before its breakpoint is set, and then its start is an estimate."""
    if is_armed_first:
        recorder = rv.start_recording(*TRIGGER, *rv.named, "--", *command, **options)
        recorder.wait_for("ready")
        rv.control("dump", "-o", "drained.rv")
        the_slow_call(rv, recording := recorder.send().finish())
    else:
        recording = rv.record(*TRIGGER, "--", *command, **options)
        trigger, call = the_trigger(rv, recording), recording.recorder.told
        assert call["start"] - SLACK < trigger["start_ns"] <= trigger["end_ns"] - LIMIT
        # The estimate is the first sample that shows the call, or else the most that is guessed.
        first_seen = recording.samples_in("watched")[0]["time"]
        guess_ns = 10 * MS + LIMIT // 2
        assert trigger["start_ns"] <= max(first_seen, trigger["end_ns"] - LIMIT - guess_ns) + SLACK
    return recording


def check_no_false_trigger(rv, seconds, scenario, deed, **options):
    """A busy machine makes any call slow now and then, so the limit grows with each attempt."""
    limit_ms = round(25 + 300 * seconds)
    trigger = "--on-slow", f"watched={limit_ms}ms"
    length = limit_ms / 1000 * (10 if scenario == "hot" else 3)
    recording = launch(rv, scenario, length, deed, trigger, **options)
    told = recording.recorder.told
    rv.assume(told["end"] - told["start"] < (limit_ms - 1) * MS, "every call is short")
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
@retried_from(0.1)
def test_a_slow_call_is_caught_whole(rv, seconds, scenario, deed, state):
    trigger = the_slow_call(rv, launch(rv, scenario, seconds, deed))
    length = trigger["end_ns"] - trigger["start_ns"]
    parts = trigger["running_ns"] + trigger["preempted_ns"] + trigger["blocked_ns"]
    assert parts == pytest.approx(length, abs=MS)
    assert trigger[state] > LIMIT


@as_each_user
@pytest.mark.parametrize("deed", ["spin", "sleep"])
@retried_from(0.1)
def test_a_function_that_ends_in_a_tail_call(rv, seconds, deed):
    trigger = "--on-slow", "watched_tail=30ms"
    tree = the_slow_call(rv, launch(rv, "tail", seconds, deed, trigger))["call_tree"]
    assert "sibling" in [row["name"] for row in tree]


@pytest.mark.parametrize("function", ["to_own_export", "to_callback"])
@retried_from(0.1)
def test_a_library_function_that_only_passes_the_call_on(rv, seconds, function):
    library = rv.library("forwarder", "-foptimize-sibling-calls")
    command = rv.program("forwarder", "-DHOST", library), function, seconds
    # The quick callback has just been reached from the same call site, through the same stub.
    triggers = "--on-slow", f"{function}=30ms", "--on-slow", "quick_callback=30ms"
    assert the_slow_call(rv, rv.record(*triggers, "--", *command))["name"] == function


@as_each_user
@pytest.mark.parametrize("deed", ["spin", "sleep"])
@retried_from(0.1)
def test_the_first_thing_that_a_command_does(rv, seconds, deed):
    the_slow_call(rv, launch(rv, "at_once", seconds, deed))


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
def test_a_slow_call_while_backed_off(rv, scenario, deed):
    # The back-off lapses after 2 s without calls, and this call must be caught before that.
    recording = launch(rv, scenario, 0.2, deed, (*TRIGGER, "--after", "1m"))
    assert "backed off" in recording.recorder.stderr
    told = recording.recorder.told
    triggers = [
        t for t in recording.report["triggers"] if told["start"] < t["time_ns"] < told["end"]
    ]
    check_end(triggers[0], told, slack=LIMIT)


@as_nobody
@pytest.mark.parametrize("scenario", ["seasoned_direct", "seasoned_pointer"])
@retried_from(0.1)
def test_a_blocked_call_whose_stack_cannot_be_read(rv, seconds, scenario):
    denial = rv.denying("process_vm_readv")
    the_slow_call(rv, launch(rv, scenario, seconds, "sleep", under=denial))


@as_nobody
def test_a_sample_during_the_breakpoints_trap_does_not_end_the_call(rv):
    """At this rate about one entry in six has such a sample, and no later stack finds the call."""
    trigger, denial = (*TRIGGER, "-F", 10000), rv.denying("process_vm_readv")
    for _ in range(12):
        recording = launch(rv, "seasoned_pointer", 0.1, "sleep", trigger, under=denial)
        call = recording.recorder.told
        starts = [found["start_ns"] for found in recording.report["triggers"]]
        assert any(call["start"] - SLACK < start < call["entered"] + SLACK for start in starts)


@as_each_user
@pytest.mark.parametrize("is_armed_first", [True, False])
@retried_from(0.2)
def test_a_command_that_cannot_be_held_with_ptrace(rv, seconds, is_armed_first):
    # LeakSanitizer needs ptrace too.
    denial = {"under": rv.denying("ptrace"), "env": {"LSAN_OPTIONS": "detect_leaks=0"}}
    command = rv.program("calls"), "direct", seconds, "spin"
    recording = check_a_call_that_is_not_held_back(rv, command, is_armed_first, **denial)
    assert "ptrace is not allowed" in recording.recorder.stderr


@as_each_user
@pytest.mark.parametrize("is_armed_first", [True, False])
@retried_from(0.2)
def test_a_child_that_runs_another_program(rv, seconds, is_armed_first):
    command = "sh", "-c", f"{rv.program('calls')} direct {seconds} spin; true"
    recording = check_a_call_that_is_not_held_back(rv, command, is_armed_first)
    assert "is loaded yet" in recording.recorder.stderr
    assert recording.report["triggers"][0]["pid"] != recording.report["pid"]


@as_nobody
def test_a_call_that_began_before_the_attach_and_never_returns(rv):
    target = rv.spawn(rv.program("calls"), "in_progress", 0, "hang").wait_for("ready")
    recorder = rv.start_recording("-p", target.pid, *TRIGGER)
    recording = recorder.wait_for("will write it again").stop()
    (trigger,) = recording.report["triggers"]
    assert trigger["open_end"] and trigger["end_ns"] - trigger["start_ns"] >= 3 * SECOND
    assert "and not over" in recording.recorder.stderr and target.status is None


@as_each_user
def test_a_running_call_that_began_before_the_attach(rv):
    target = rv.spawn(rv.program("calls"), "in_progress", 1000, "spin").wait_for("ready")
    recorder = rv.start_recording("-p", target.pid, *TRIGGER, *rv.named)
    rv.await_status(lambda status: status["triggers"])
    (trigger,) = recorder.stop().report["triggers"]
    assert trigger["open_start"] and trigger["open_end"] and trigger["stack"][-1] == "watched"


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
@retried_from(0.1)
def test_two_spikes_20_ms_apart_are_both_whole(rv, seconds):
    command = rv.program("calls"), "twice", seconds
    recorder = rv.record(*TRIGGER, "--snapshots", 2, "--", *command).recorder
    calls = [json.loads(line) for line in recorder.stdout.splitlines()[1:]]
    last = rv.open(rv.files()[-1])
    last.require_no_loss()
    for trigger, call in zip(last.report["triggers"], calls, strict=True):
        assert "open_end" not in trigger
        check_start(trigger, call)
        check_end(trigger, call)
    # If the recorder gets no CPU between the spikes, the second joins the first's snapshot.
    assert caught(rv.files(), "a snapshot for each spike", at_least=2) == ["out-1.rv", "out-2.rv"]
    first = rv.open("out-1.rv")
    (trigger,) = first.report["triggers"]
    assert "open_end" not in trigger
    check_start(trigger, calls[0])
    check_end(trigger, calls[0])
    assert first.samples == last.samples[: len(first.samples)]
