"""--calls: what is traced, what is kept, and the account of it."""

import json
import os
import re
import shutil
import signal
from collections import Counter

import pytest

from harness import MS, as_each_user, as_root, has_calls, perfetto, retried, tool, wait_until
from harness.calls import TAIL_CALLS, account, calls, counts, needs_x86, paths, trace_unchanged
from harness.stage import TESTS


@pytest.fixture
def traced(rv):
    return rv.program("traced", TAIL_CALLS)


@pytest.fixture(scope="module")
def gcov_counts(tmp_path_factory):
    """How often `traced work 40` calls each function, by a build that counts for itself."""
    folder = tmp_path_factory.mktemp("gcov")
    source = TESTS / "programs/traced.c"
    tool("gcc", "-D_GNU_SOURCE", "--coverage", source, "-o", folder / "traced")
    tool(folder / "traced", "work", "40")
    files = json.loads(tool("gcov", "--json-format", "--stdout", folder / "traced.gcda"))["files"]
    found = {f["name"]: f["execution_count"] for file in files for f in file["functions"]}
    found["interpret"] = 40  # gcov takes each computed goto for a call.
    return {name: count for name, count in found.items() if count}


BUILDS = [
    pytest.param((TAIL_CALLS,), id="optimized", marks=needs_x86),
    pytest.param(("-O0", "-fno-pie", "-no-pie"), id="plain", marks=needs_x86),
    pytest.param(("-Os", TAIL_CALLS, "-fcf-protection", "-fno-plt"), id="small", marks=needs_x86),
    pytest.param(("-O1", "-fpatchable-function-entry=7,2"), id="patchable", marks=needs_x86),
    pytest.param(("-O1", TAIL_CALLS, "-finstrument-functions"), id="instrumented"),
]


@pytest.mark.parametrize("flags", BUILDS)
def test_counts_equal_gcov(rv, flags, gcov_counts):
    recording = trace_unchanged(rv, ["--calls"], rv.program("traced", *flags), "work", 40)
    seen = counts(recording)
    assert {name: seen[name] for name in gcov_counts} == gcov_counts
    assert "main work interpret mostly_hot choose" in paths(recording, "choose")
    assert not any(call.get("open_end") for call in calls(recording))
    method = "instrumented" if "-finstrument-functions" in flags else "patched"
    assert account(recording, "traced")["method"] == method


def test_instrumented_calls_survive_longjmp_and_depth(rv):
    program = rv.program("traced", "-O1", TAIL_CALLS, "-finstrument-functions")
    recording = trace_unchanged(rv, ["--calls"], program, "longjmp", 100)
    assert paths(recording, "fall") == {"main jump" + " fall" * n: 100 for n in range(1, 6)}
    recording = trace_unchanged(rv, ["--calls"], program, "deep", 500)
    assert max(call["depth"] for call in calls(recording)) == 502
    assert paths(recording, "leaf") == {"main deep leaf": 1}


@needs_x86
@as_each_user
def test_stripped_functions_are_found_and_fragments_are_not_taken_for_them(rv, traced, gcov_counts):
    symbols = {
        line.split()[2]: line.split()[0]
        for line in tool("nm", "--defined-only", traced).splitlines()
    }
    tool("strip", rv.copy(traced))
    seen = counts(trace_unchanged(rv, ["--calls"], "./traced", "work", 40))
    named = {name: seen[f"traced+{int(address, 16):#x}"] for name, address in symbols.items()}
    assert {name: named[name] for name in gcov_counts} == gcov_counts
    assert named["mostly_hot.cold"] == 0


@needs_x86
def test_patterns_choose_and_exclude(rv, traced):
    options = ["--calls=*o*", "--calls=traced:fib", "--no-calls", "most*", "--no-calls", "typo"]
    recording = trace_unchanged(rv, [*options, "--calls=libnone*:*"], traced, "work", 10)
    assert set(counts(recording)) == {"work", "choose", "complain", "fib"}
    assert account(recording, "traced")["not_traced"]["not_chosen"] > 10
    assert "--no-calls 'typo' fitted no function" in recording.text
    assert "--calls='libnone*:*' fitted no function" in recording.recorder.stderr


@needs_x86
def test_patterns_take_names_as_reports_show_them(rv):
    program = rv.program("throwing", "-fnon-call-exceptions")
    recording = trace_unchanged(rv, ["--calls=shop::P*::price"], program)
    assert counts(recording) == {"shop::Pear::price": 12, "shop::Plum::price": 12}


@pytest.mark.parametrize("flags", [pytest.param((), marks=needs_x86), ("-finstrument-functions",)])
def test_a_library_that_is_loaded_later_and_again(rv, flags):
    rv.copy(rv.library("reloader", "-DLIBRARY", *flags), "libreloaded.so")
    rv.copy(rv.program("reloader", "-Wl,-rpath,$ORIGIN,--enable-new-dtags"))
    recording = trace_unchanged(rv, ["--calls=libreloaded:*"], "./reloader")
    assert paths(recording, "hidden_helper") == {
        "plugin_start hidden_helper": 2,
        "plugin_work hidden_helper": 2,
    }
    assert len(recording.report["traced_modules"]) == 1


@needs_x86
def test_what_cannot_be_shown_safe_is_left_alone_and_accounted_for(rv):
    recording = rv.record("--calls", "--", rv.program("awkward"), 0.0001)
    left = {"too_short", "is_jumped_into", "jumps_into_another", "holds_data", "computes_jump"}
    assert not left & set(counts(recording))
    module = account(recording, "awkward")
    assert module["not_traced"] == {
        "not_chosen": 0,
        "no_room": 1,
        "shares_code": 2,
        "unknown_jump": 1,
        "not_called": 1,  # _start
        "not_code": 1,
    }
    assert module["traced"] == module["functions"] - 6
    assert re.search(rf" {module['traced']} +{module['functions']}  awkward\n", recording.text)
    assert "2  not traced: other code jumps into the middle" in recording.text


@needs_x86
@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
@retried
def test_sampled_stacks_stay_complete(rv, seconds, sampler):
    rate = 10000 if sampler == "perf" else 1000
    options = ["--calls", "--memory", "256K", "-F", rate, "--sampler", sampler]
    recording = rv.record(*options, "--", rv.program("awkward"), seconds * 5)
    recording.samples_in("rearview_trace_call", 10)
    recording.samples_in("needs_island")
    started = recording.samples_in("main")[0]["time"], recording.samples_in("main")[-1]["time"]
    for sample in recording.samples:
        if started[0] <= sample["time"] <= started[1]:
            assert sample["complete"]
            assert "main" in sample["stack"]
            assert not any("trampoline" in name or "anonymous" in name for name in sample["stack"])
        if "needs_island" in sample["stack"]:
            assert has_calls(sample, "main", "call_all", "needs_island")


@needs_x86
@retried
def test_blocked_stacks_and_states_lie_beside_the_calls(rv, seconds):
    program = rv.program("timed", TAIL_CALLS)
    recording = rv.record("--calls", "--min-duration", "1ms", "--", program, "slow")
    block = recording.blocks_in("culprit")[0]
    assert has_calls(block, "main", "serve", "culprit")
    (call,) = [call for call in calls(recording) if call["name"] == "culprit"]
    assert (
        call["time"] <= block["time"] <= block["time"] + block["dur"] <= call["time"] + call["dur"]
    )


@needs_x86
def test_perfetto_shows_the_calls_nested(rv, traced):
    rv.record("--calls", "--", traced, "work", output="out.pftrace")
    answers = perfetto.query(
        rv.folder / "out.pftrace",
        fib=("depth", "from slice where name = 'fib' and dur >= 0"),
    )
    depths = [depth for (depth,) in answers["fib"]]
    assert (len(depths), min(depths), max(depths)) == (177, 2, 11)


@needs_x86
def test_calls_that_were_open_where_the_history_begins_are_named(rv, traced):
    recorder = rv.start_recording(
        *rv.named, "--calls", "--memory", "256K", "--", traced, "busy", 20000
    )
    recorder.wait_for("ready")
    rv.control("dump", "-o", "live.rv")
    recording = rv.open("live.rv")
    assert list(paths(recording, "leaf")) == ["main busy long_step churn leaf"]
    cut = {c["name"]: bool(c.get("open_end")) for c in calls(recording) if c.get("open_start")}
    cut.pop("leaf", None)
    assert cut == {"main": True, "busy": True, "long_step": False, "churn": False}
    assert "calls overwritten" in recording.text
    assert not recording.report["loss"]
    ended = recorder.send().finish()
    assert [c.get("open_end") for c in calls(ended) if c["name"] == "main"] == [None]


@needs_x86
def test_min_duration_stretches_the_history(rv, traced):
    options = ["--calls", "--memory", "256K", "--min-duration", "1ms"]
    recording = rv.record(*options, "--", traced, "busy", 100000)
    assert paths(recording, "long_step") == {"main busy long_step": 2}
    assert min(call["dur"] for call in calls(recording)) >= MS
    assert not recording.report.get("gaps")


@needs_x86
def test_a_stream_counts_what_it_could_not_drain(rv):
    program = rv.program("timed", TAIL_CALLS)
    recorder = rv.start_recording("--calls", "--stream", "--", program, "late").wait_for("ready")
    recorder.signal(signal.SIGSTOP).send()
    recorder.wait_for('"end"')
    recording = recorder.signal(signal.SIGCONT).send().finish()
    (lost,) = [
        row["count"] for row in recording.report["loss"] if "exits of calls" in row["reason"]
    ]
    kept = sum(row["count"] for row in recording.report["calls"])
    made = 3 * 500001
    assert lost > made
    assert abs(kept + lost / 2 - made) < 20


@needs_x86
def test_a_stream_keeps_every_call_of_threads_that_come_and_go(rv, traced):
    # So many rings fit in a process at once, however late the recorder is in freeing them.
    recording = trace_unchanged(rv, ["--calls", "--stream"], traced, "threads", 240)
    assert paths(recording, "fib") == {"brief fib": 240, "brief fib fib": 480}
    assert set(Counter(c["tid"] for c in calls(recording) if c["name"] == "fib").values()) == {3}


@needs_x86
@pytest.mark.parametrize(
    ("flags", "reason"),
    [(("-static",), "statically linked"), (("-fsplit-stack",), None)],
    ids=["static", "split-stack"],
)
def test_programs_that_cannot_be_traced(rv, flags, reason):
    program = rv.program("brief", *flags)
    if reason:
        refused = rv.run("record", "--calls", "--", program, status=1)
        assert reason in refused.stderr
        assert not rv.files()
    else:
        recording = rv.record("--calls", "--", program, status=None)
        assert "-fsplit-stack" in account(recording, "brief")["refusal"]
        assert not calls(recording)


@as_root
def test_a_set_id_command_is_refused_unless_the_bit_is_ignored(rv):
    program = rv.copy(shutil.which("true"))
    os.chown(program, -1, 65534)
    program.chmod(0o2755)
    counts_here = not os.statvfs(program).f_flag & os.ST_NOSUID
    recorder = rv.run("record", "--calls", "--", program, status=int(counts_here))
    assert ("gains privileges" in recorder.stderr) == counts_here


# What each kind of module is known by, and a word of the reason.
SIGNS = {
    ".text; .quad main": "written to",
    '.section __rseq_cs, "aw"; .quad 0': "restartable",
    '.section xray_instr_map, "a"; .quad 0': "XRay",
} | {
    f".text; .globl {name}; .type {name}, @function; {name}: ret; .size {name}, 1": word
    for name, word in [
        ("AsyncGetCallTrace", "Java"),
        ("BORINGSSL_integrity_test", "FIPS"),
        ("caml_start_program", "OCaml"),
        ("coreclr_initialize", ".NET"),
        ("mono_jit_init", "Mono"),
        ("stg_returnToStackTop", "GHC"),
    ]
}


@needs_x86
def test_modules_that_are_not_safe_to_patch(rv):
    libraries = {f"./libunsafe{i}.so": sign for i, sign in enumerate(SIGNS)}
    for library, sign in libraries.items():
        (rv.folder / "sign.s").write_text(f".text; main: ret; {sign}\n")
        rv.spawn(
            "gcc", "-shared", "-nostdlib", "-Wl,-z,noexecstack", "-o", library, "sign.s"
        ).wait()
    preload = "LD_PRELOAD=$LD_PRELOAD:" + ":".join(libraries)
    recording = rv.record("--calls=libunsafe*:*", "--", "sh", "-c", f"{preload} exec true")
    for library, sign in libraries.items():
        assert SIGNS[sign] in account(recording, library[2:])["refusal"]


@needs_x86
def test_go_is_left_unpatched(rv):
    source = rv.folder / "hello.go"
    source.write_text('package main\nfunc main() { println("hello") }\n')
    cache = {"GOCACHE": rv.folder / "cache"}
    rv.spawn(shutil.which("go"), "build", "-o", "static", source, env=cache).wait()
    assert "it is Go" in rv.run("record", "--calls", "--", "./static", status=1).stderr
    rv.spawn(
        shutil.which("go"),
        "build",
        "-ldflags=-linkmode=external",
        "-o",
        "linked",
        source,
        env=cache,
    ).wait()
    recording = rv.record("--calls", "--", "./linked")
    assert "hello\n" in recording.recorder.stderr
    assert "the calls in linked are not traced: it is Go" in recording.text
    assert not calls(recording)


@needs_x86
def test_a_program_with_a_shadow_stack_is_left_unpatched(rv, traced):
    environment = {"LD_PRELOAD": rv.mock("shadow_stack")}
    recording = trace_unchanged(rv, ["--calls"], traced, "work", env=environment)
    assert "shadow stack" in account(recording, "traced")["refusal"]
    assert "shadow stack" in recording.recorder.stderr
    assert not calls(recording)


@needs_x86
def test_a_runtime_that_walks_its_own_stack_is_left_unpatched(rv):
    script = "console.log(6 * 7)"
    options = ["--calls", "--calls=libnode*:*"]
    recording = trace_unchanged(rv, options, shutil.which("node"), "-e", script)
    assert any("V8" in (module["refusal"] or "") for module in recording.report["traced_modules"])


@needs_x86
def test_the_program_outlives_a_killed_recorder(rv, traced):
    script = f"echo ready; read go; {traced} children; {traced} threads 3; echo done"
    recorder = rv.start_recording("--calls", "--", "sh", "-c", script).wait_for("ready")
    recorder.signal(signal.SIGKILL).wait(-signal.SIGKILL).send()
    wait_until(lambda: "done" in recorder.stdout, "the script to end")
    assert recorder.stdout.count("status") == recorder.stdout.count("joined") == 3


@needs_x86
def test_rearview_in_a_folder_with_a_space(rv, traced):
    folder = rv.folder / "my tools" / "runtime" / "calls"
    folder.mkdir(parents=True)
    rv.copy(rv.rearview.parent / "runtime/calls/librearview-calls.so", folder)
    moved = rv.copy(rv.rearview, "my tools/rearview")
    rv.spawn(moved, "record", "--calls", "--", traced, "work").wait()
    assert counts(rv.open("rearview.rv"))["fib"] == 177


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--min-duration", "1us", "--", "true"], "need --calls"),
        (["--no-calls", "f", "--", "true"], "need --calls"),
        (["--calls", "-p", "999999999"], "needs -- COMMAND"),
    ],
)
def test_options_that_make_no_sense(rv, arguments, complaint):
    assert complaint in rv.run("record", *arguments, status=2).stderr


@needs_x86
def test_the_summary_of_a_large_file_leaves_the_calls_to_the_report(rv):
    # Three bits of chance in each call make over 4 MiB, and a ring holds one process's calls.
    script = f"for i in 1 2 3 4; do {rv.program('call_flood')} 3000000; done"
    recording = rv.record("--calls=call_flood:*", "--memory", "512M", "--", "sh", "-c", script)
    assert "too many to sum up here" in recording.recorder.stderr
    leaves = [row for row in recording.report["calls"] if row["name"].startswith("leaf_")]
    assert sum(row["count"] for row in leaves) == 12_000_000
