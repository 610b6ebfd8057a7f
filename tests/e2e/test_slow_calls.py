"""--on-slow fires for one long call, and for nothing else. The workload times its own calls."""

import json

import pytest

from harness import MS, as_each_user, as_nobody, as_root, caught, retried, retried_from
from harness.stopping import stopped

LIMIT = 30 * MS
TRIGGER = "--on-slow", "watched=30ms"
SLACK = 3 * MS  # The resolution is one sampling period.


def launch(rv, scenario, seconds, deed="nothing", trigger=TRIGGER, **options):
    return rv.record(*trigger, "--", rv.program("calls"), scenario, seconds, deed, **options)


def attach_to_each(rv, runs, *options, at_once=False, **keywords):
    """Records several runs of the workload, each a process of its own. Returns the recording, and
    the longest call of each."""
    targets = [rv.spawn(rv.program("calls"), *run) for run in runs]
    pids = ",".join(str(target.wait_for("ready").pid) for target in targets)
    recorder = rv.start_recording("-p", pids, *options, "--after", "1m", **keywords)
    for target in targets:
        target.send()
        if not at_once:
            target.wait()
    calls = [target.wait().told for target in targets]
    return recorder.finish(), calls


def check_start(trigger, call, slack=SLACK):
    assert call["start"] - slack < trigger["start_ns"] < call["entered"] + slack


def check_end(trigger, call, slack=SLACK):
    assert call["leaving"] - slack < trigger["end_ns"] < call["end"] + slack


def assume_one_is_slow(rv, call):
    rv.assume(call["leaving"] - call["entered"] > 1.5 * LIMIT, "the long call is slow enough")
    rv.assume(call["runner_up"] < LIMIT - MS, "no other call is held up")


def the_trigger(rv, recording):
    """The one trigger, which must end as the workload's longest call did."""
    call = recording.recorder.told
    assume_one_is_slow(rv, call)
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


def check_no_false_trigger(rv, seconds, cases, **options):
    """A busy machine makes any call slow now and then, so the limit grows with each attempt."""
    limit_ms = round(25 + 100 * seconds)
    runs = [(name, limit_ms / 1000 * (10 if name == "hot" else 2), deed) for name, deed in cases]
    recording, calls = attach_to_each(rv, runs, "--on-slow", f"watched={limit_ms}ms", **options)
    longest_ns = max(call["end"] - call["start"] for call in calls)
    rv.assume(longest_ns < (limit_ms - 1) * MS, "every call is short")
    by_thread = {call["tid"]: case for case, call in zip(cases, calls, strict=True)}
    assert [by_thread[trigger["tid"]] for trigger in recording.report["triggers"]] == []
    assert "no trigger fired" in recording.recorder.stderr
    return recording


SLOW_CALLS = {
    "direct": [
        ("direct", "spin", "running_ns"),
        ("direct", "sleep", "blocked_ns"),
        ("direct", "kernel", "running_ns"),
        ("direct", "recurse", "running_ns"),
    ],
    "indirect": [
        ("pointer", "spin", "running_ns"),
        ("pointer", "sleep", "blocked_ns"),
        ("seasoned_pointer", "kernel", "running_ns"),
        ("deeper", "kernel", "running_ns"),
    ],
    "in company": [
        ("preempted", "yield", "preempted_ns"),
        ("thread", "spin", "running_ns"),
        ("fork", "spin", "running_ns"),
    ],
}


@as_each_user
@pytest.mark.parametrize("cases", SLOW_CALLS.values(), ids=SLOW_CALLS)
@retried_from(0.1)
def test_a_slow_call_is_caught_whole(rv, seconds, cases):
    recording, calls = attach_to_each(rv, [(s, seconds, deed) for s, deed, _ in cases], *TRIGGER)
    for call in calls:
        assume_one_is_slow(rv, call)
    triggers = recording.report["triggers"]
    assert [trigger["tid"] for trigger in triggers] == [call["tid"] for call in calls]
    for (_, _, state), trigger, call in zip(cases, triggers, calls, strict=True):
        check_start(trigger, call)
        check_end(trigger, call)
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
@retried_from(0.1)
def test_a_slow_call_while_backed_off(rv, seconds, scenario, deed):
    # The back-off lapses after 2 s without calls, and this call must be caught before that.
    recording = launch(rv, scenario, seconds, deed, (*TRIGGER, "--after", "1m"))
    assert "backed off" in recording.recorder.stderr
    told = recording.recorder.told
    triggers = [
        t for t in recording.report["triggers"] if told["start"] < t["time_ns"] < told["end"]
    ]
    # A starved recorder has gaps in its proof that it is one call, and says so.
    assert all(trigger["end_ns"] < told["end"] + SLACK for trigger in triggers)
    ended = caught([trigger for trigger in triggers if "open_end" not in trigger], "the call's end")
    check_end(ended[0], told, slack=LIMIT)


@as_root
def test_a_call_that_has_fired_does_not_take_in_the_short_ones_after_it(rv):
    """The recorder is stopped all the while, so it cannot watch the call's frame."""
    target = rv.spawn(rv.program("calls"), "hot_around", 0.05, "sleep").wait_for("ready")
    recorder = rv.start_recording("-p", target.pid, *TRIGGER, "--after", "1m")
    target.send().wait_for("warm")
    recorder.wait_for("backed off")
    with stopped(recorder):
        call = target.send().wait().told
    during = range(call["start"], call["end"])
    (trigger,) = [t for t in recorder.finish().report["triggers"] if t["time_ns"] in during]
    assert trigger["end_ns"] < call["end"] + SLACK


@as_nobody
@pytest.mark.parametrize("scenario", ["seasoned_direct", "seasoned_pointer"])
@retried_from(0.1)
def test_a_blocked_call_whose_stack_cannot_be_read(rv, seconds, scenario):
    denial = rv.denying("process_vm_readv")
    the_slow_call(rv, launch(rv, scenario, seconds, "sleep", under=denial))


@as_nobody
@retried_from(0.1)
def test_a_sample_during_the_breakpoints_trap_does_not_end_the_call(rv, seconds):
    """At this rate about one entry in six has such a sample, and no later stack finds the call."""
    options, denial = (*TRIGGER, "-F", 10000), rv.denying("process_vm_readv")
    runs = [("seasoned_pointer", seconds, "sleep")] * 16
    recording, calls = attach_to_each(rv, runs, *options, at_once=True, under=denial)
    triggers = recording.report["triggers"]
    for call in calls:
        found = [t for t in triggers if t["tid"] == call["tid"] and t["time_ns"] > call["entered"]]
        check_start(
            caught(found, "each call, whose site a starved recorder does not know")[-1], call
        )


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


@as_each_user
def test_a_running_call_that_began_before_the_attach(rv):
    target = rv.spawn(rv.program("calls"), "in_progress", 1000, "spin").wait_for("ready")
    recorder = rv.start_recording("-p", target.pid, *TRIGGER, *rv.named)
    rv.await_status(lambda status: status["triggers"])
    (trigger,) = recorder.stop().report["triggers"]
    assert trigger["open_start"] and trigger["open_end"] and trigger["stack"][-1] == "watched"


@as_each_user
@pytest.mark.parametrize(
    "cases",
    [
        [("short", "spin"), ("short", "sleep"), ("shallow_recursion", ""), ("longjmp", "")],
        [("between", "sleep"), ("between", "kernel")]
        + [("sibling", deed) for deed in ("spin", "sleep", "kernel")],
    ],
    ids=["in a row", "among others"],
)
@retried
def test_short_calls_do_not_fire(rv, seconds, cases):
    check_no_false_trigger(rv, seconds, cases)


@as_nobody
@retried
def test_short_calls_do_not_fire_when_stacks_cannot_be_read(rv, seconds):
    cases = [("between", "sleep"), ("sibling", "sleep")]
    check_no_false_trigger(rv, seconds, cases, under=rv.denying("process_vm_readv"))


@as_each_user
@retried
def test_a_hot_function_backs_off_and_does_not_fire(rv, seconds):
    recording = check_no_false_trigger(rv, seconds, [("hot", "nothing")])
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
