"""A program under --calls behaves exactly as before, and its timeline still nests."""

import re
import socket
import subprocess
from collections import Counter

import pytest

from harness import wait_until
from harness.calls import TAIL_CALLS, account, calls, counts, needs_x86, paths, trace_unchanged

pytestmark = needs_x86


def run(rv, *arguments, options=("--calls",)):
    return trace_unchanged(rv, options, rv.program("traced", TAIL_CALLS), *arguments)


def test_registers_flags_and_a_signal_at_every_instruction(rv):
    options = ["--calls", "--no-calls", "round_trip*", "--no-calls", "set_trap_flag"]
    recording = trace_unchanged(rv, options, rv.program("awkward"))
    assert recording.recorder.stdout.count("registers kept") == 2
    assert "\n0 backtraces were cut" in recording.recorder.stdout
    seen = counts(recording)
    assert seen["changes_nothing"] == 2
    assert seen["on_step"] == int(re.search(r"steps: (\d+)", recording.recorder.stderr)[1])
    for name in "loops_to_entry", "lone_return", "calls_at_once", "needs_island", "has_fragment":
        assert paths(recording, name) == {f"main call_all {name}": 6}
    assert paths(recording, "add_one") == {
        "main call_all add_one": 6 + 4,  # Those four are tail calls.
        "main call_all calls_at_once add_one": 6,
        "main call_all beside_table add_one": 6,
        "main call_all needs_island add_one": 12,
        "main call_all through_pointer add_one": 6,
    }


def test_the_same_through_the_hooks_that_drop_short_calls(rv):
    options = ["--calls", "--no-calls", "round_trip*", "--min-duration", "1us"]
    recording = trace_unchanged(rv, options, rv.program("awkward"))
    assert counts(recording)["call_all"] >= 1


def test_no_descriptor_is_left_open(rv):
    trace_unchanged(rv, ["--calls"], "sh", "-c", "(ls /proc/self/fd); cd /proc/$$/fd; echo *")


def test_errno(rv):
    assert paths(run(rv, "errno"), "fail") == {"check_errno fail": 1}


def test_exceptions_rethrow_and_a_throw_from_a_fault(rv):
    program = rv.program("throwing", "-fnon-call-exceptions")
    recording = trace_unchanged(rv, ["--calls"], program)
    assert paths(recording, "shop::note") == {"main shop::visit shop::pass_on shop::note": 3}
    assert paths(recording, "shop::recover") == {
        "main shop::visit shop::recover": 3,
        "main shop::recover": 1,
    }
    assert paths(recording, "shop::Guard::~Guard") == {
        "main shop::visit shop::pass_on shop::buy shop::Guard::~Guard": 24,
        "leave_thread shop::Guard::~Guard": 1,
    }
    assert paths(recording, "on_fault") == {"main load on_fault": 1}


def test_exceptions_with_the_unwinder_itself_traced(rv):
    program = rv.program("throwing", "-fnon-call-exceptions")
    recording = trace_unchanged(rv, ["--calls=*:*", "--min-duration", "1us"], program)
    assert account(recording, "libgcc_s")["traced"]
    assert counts(recording)["__cxa_rethrow"] == 3


def test_longjmp(rv):
    recording = run(rv, "longjmp", 1000)
    assert paths(recording, "fall") == {"main jump" + " fall" * n: 1000 for n in range(1, 6)}
    assert paths(recording, "compare") == {"main jump compare": 1}


@pytest.mark.parametrize("on_own_stack", [0, 1])
def test_signals(rv, on_own_stack):
    recording = run(rv, "signals", on_own_stack)
    assert paths(recording, "leaf") == {"main signals above_handler interrupted handle leaf": 1}
    assert paths(recording, "fib") == {"main signals above_handler interrupted fib": 1}


def test_swapcontext(rv):
    recording = run(rv, "coroutines")
    assert paths(recording, "leaf") == {"coroutine yield leaf": 6}
    assert paths(recording, "fib") == {"main coroutines step fib": 8}


def test_tail_calls_take_no_stack(rv):
    assert run(rv, "tail_calls", 3_000_000, options=["--calls", "--memory", "256K"])
    recording = run(rv, "tail_calls", 9)
    assert paths(recording, "even") == {"main tail_calls even": 5}
    assert paths(recording, "odd") == {"main tail_calls odd": 5}
    assert paths(recording, "leaf") == {"main tail_calls leaf": 1}


@pytest.mark.parametrize("pattern", ["*", "*:*"], ids=["executable", "with libc"])
def test_fork_vfork_spawn_and_exec(rv, pattern):
    recording = run(rv, "children", options=[f"--calls={pattern}"])
    parent = recording.report["pid"]
    assert paths(recording, "in_child") == {"main children in_child": 1}
    assert paths(recording, "leaf") == {"main children leaf": 1}
    assert paths(recording, "work") == {"main work": 3}
    pids = [call["pid"] for call in calls(recording) if call["name"] in ("in_child", "work")]
    assert len(set(pids)) == 4
    assert pids[-1] == parent


@pytest.mark.parametrize("pattern", ["*", "*:*"], ids=["executable", "with libc"])
def test_pthread_exit_and_cancellation(rv, pattern):
    recording = run(rv, "thread_ends", options=[f"--calls={pattern}"])
    found = [set(path.split()) for path in paths(recording, "clean_up").elements()]
    ours = {"exiting", "end_thread", "cancelled", "be_cancelled"}
    assert [callers & ours for callers in found][:2] == [{"exiting"}, {"cancelled"}]
    assert len(found) == 3


def test_backtrace_gives_the_same_addresses(rv):
    recording = run(rv, "backtrace", options=["--calls=*:*"])
    assert recording.recorder.stdout.count("traced+") >= 6
    assert counts(recording)["print_backtrace"] == 4


def test_very_deep_recursion(rv):
    recording = run(rv, "deep", 400_000)  # Over 6 MiB of the usual 8.
    assert paths(recording, "leaf") == {"main deep leaf": 1}
    (loss,) = [row for row in recording.report["loss"] if "deep" in row["reason"]]
    assert counts(recording)["descend"] + loss["count"] == 400_001


def test_a_program_with_address_sanitizer(rv):
    program = rv.program("reloader", "-O0", "-fsanitize=address", "-Wl,-rpath,.")
    rv.copy(rv.library("reloader", "-DLIBRARY"), "libreloaded.so")
    how = {"env": {"ASAN_OPTIONS": "detect_leaks=0", "LD_LIBRARY_PATH": "."}}
    assert counts(trace_unchanged(rv, ["--calls"], program, **how))["main"] == 1


def test_functions_that_are_called_as_the_c_librarys_are(rv):
    program = rv.program("namesakes", "-rdynamic")
    recording = trace_unchanged(rv, ["--calls", "--calls=libm:*"], program)
    assert counts(recording)["in_thread"] == 1
    assert account(recording, "libm.so")["traced"]


def test_the_c_librarys_timer_thread_keeps_its_signal_blocked(rv):
    recording = trace_unchanged(rv, ["--calls=libc:malloc"], rv.program("notified"))
    assert sum(counts(recording).values()) >= 50


@pytest.mark.parametrize("jump", ["keep", "thunk"])
def test_a_table_of_distances_between_labels(rv, jump):
    flags = ("-fno-pie", "-no-pie", "-fcf-protection=none", f"-mindirect-branch={jump}")
    recording = trace_unchanged(rv, ["--calls"], rv.program("labels", *flags))
    assert account(recording, "labels")["not_traced"]["unknown_jump"] == 1


SQL = """
    CREATE TABLE t(a INTEGER PRIMARY KEY, b, c);
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
    INSERT INTO t SELECT i, printf('%x', i * 7919 % 101), json_object('k', i / 3.0) FROM n;
    CREATE INDEX by_b ON t(b);
    SELECT b, count(*), sum(c ->> 'k'), max(date(a * 99999, 'unixepoch')) FROM t GROUP BY b;
    SELECT a, rank() OVER (ORDER BY b DESC) FROM t WHERE b LIKE '%a%' LIMIT 9;
"""


def test_sqlite3(rv):
    options = ["--calls", "--calls=libsqlite3*:*", "--memory", "1M"]
    recording = trace_unchanged(rv, options, "sqlite3", ":memory:", SQL.format(rows=5000))
    library = account(recording, "libsqlite3")
    assert library["traced"] >= 0.9 * library["functions"] > 1000
    assert any(name.startswith("libsqlite3.so") for name in counts(recording))


def callgrind_counts(path, module):
    """Calls by callee, from a profile that was written without compressed names."""
    found, caller_module, callee_module, callee = Counter(), "", None, ""
    for line in path.read_text().splitlines():
        key, _, value = line.partition("=")
        if key == "ob":
            caller_module = value
        elif key == "cob":
            callee_module = value
        elif key == "cfn":
            callee = value.split("'")[0]
        elif key == "calls":
            found[callee] += int(value.split()[0]) * (module in (callee_module or caller_module))
            callee_module = None
    return +found


def test_sqlite3_counts_equal_callgrind(rv):
    command = ("sqlite3", ":memory:", SQL.format(rows=50))
    callgrind = ("valgrind", "--tool=callgrind", "--compress-strings=no", "--callgrind-out-file=cg")
    rv.spawn(*callgrind, *command, stdin=subprocess.DEVNULL).wait()
    theirs = callgrind_counts(rv.folder / "cg", "libsqlite3")
    theirs = {name: count for name, count in theirs.items() if name.startswith("sqlite3")}
    recording = rv.record("--calls=libsqlite3*:*", "--", *command)
    ours = {row["name"]: row["count"] for row in recording.report["calls"]}
    assert len(theirs) > 300
    assert {name: ours.get(name) for name in theirs} == theirs


REDIS_SCRIPT = b"""
SET a 1\r\nINCRBYFLOAT a 2.5\r\nRPUSH l c a b\r\nSORT l ALPHA\r\nZADD z 2 x 1 y\r\nZRANGE z 0 -1\r
EVAL "return {pcall(error, 'thrown')}" 0\r\nPFADD h a b c\r\nPFCOUNT h\r\nDEBUG POPULATE 30\r
DEBUG RELOAD\r\nDEBUG DIGEST\r\nBGSAVE\r\nFLUSHALL ASYNC\r\nQUIT\r
"""


def test_redis(rv):
    def converse(start):
        server = start(
            "redis-server", "--port", 0, "--unixsocket", "redis", "--enable-debug-command", "yes",
            "--save", "", "--dbfilename", f"{len(answers)}.rdb",
        )  # fmt: skip
        for script in REDIS_SCRIPT, b"SHUTDOWN NOSAVE\r\n":
            with socket.socket(socket.AF_UNIX) as client:
                wait_until(lambda: client.connect_ex(str(rv.folder / "redis")) == 0, "redis")
                client.sendall(script)
                answers.append(client.makefile("rb").read())
        return server.wait()

    answers = []
    converse(rv.spawn)
    recorder = converse(lambda *command: rv.start_recording("--calls", "--", *command))
    assert answers[2] == answers[0]
    assert b"thrown" in answers[0]
    ours = {row["name"]: row["count"] for row in recorder.finish().report["calls"]}
    assert ours["processCommand"] in (16, 17)  # The child of BGSAVE starts inside one.


def test_python_passes_its_own_tests(rv):
    tests = ["test_generators", "test_exception_variations", "test_class", "test_slice"]
    script = (
        "import sys, unittest\n"
        "suite = unittest.defaultTestLoader.loadTestsFromNames(sys.argv[1:])\n"
        "result = suite.run(unittest.TestResult())\n"
        "print(result.testsRun, result.errors, result.failures, len(result.skipped))\n"
    )
    names = [f"test.{name}" for name in tests]
    options = ["--calls", "--memory", "256K"]
    recording = trace_unchanged(rv, options, "/usr/bin/python3", "-c", script, *names)
    assert re.search(r"^\d\d+ \[\] \[\] ", recording.recorder.stdout, re.MULTILINE)
    module = account(recording, "python3")
    assert module["traced"] >= 0.9 * module["functions"]
    assert recording.report["calls"]
