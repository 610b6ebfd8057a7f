"""Programs as the distribution ships them: stripped, optimized and without frame pointers."""

import os
import re
import socket
import time

import pytest

from harness import MS, as_each_user, caught, has_calls, retried, retried_from, tool, wait_until
from harness.elf import fde_ranges

PYTHON = "/usr/bin/python3"


def sqlite(rv, seconds):
    numbers = f"select 1 union all select i + 1 from n where i < {int(seconds * 1e6)}"
    query = f"with recursive n(i) as ({numbers}) select count(distinct hex(i * 7919)) from n"
    return ("sqlite3", ":memory:", query), "sqlite3VdbeExec"


def python(rv, seconds):
    code = (
        "import json, re, time\n"
        f"while time.process_time() < {seconds}:\n"
        "    re.findall(r'\\d+', json.dumps(sorted(range(2000), key=str)))"
    )
    return (PYTHON, "-c", code), "_PyEval_EvalFrameDefault"


def cc1(rv, seconds):
    body = "{ int s = 0; for (int i = 0; i < n; i++) s += a[i] * (i ^ %d); return s; }\n"
    functions = (f"int f{i}(int *a, int n) {body % i}" for i in range(int(seconds * 300)))
    (rv.folder / "big.c").write_text("".join(functions))
    return (tool("gcc", "-print-prog-name=cc1").strip(), "-quiet", "-O3", "big.c"), "toplev::main"


@as_each_user
@pytest.mark.parametrize("workload", [sqlite, python, cc1])
@retried_from(0.3)
def test_stacks_reach_the_root(rv, seconds, workload):
    command, landmark = workload(rv, seconds)
    recording = rv.record("--stack-size", "64K", "--", *command)
    caught(recording.samples, "samples", at_least=200)
    cut = [sample["stack"] for sample in recording.samples if not sample["complete"]]
    # The kernel has no user stack to give while it sets a process up or tears it down.
    kernel = {row["name"] for row in recording.report["functions"] if row["module"] == "[kernel]"}
    cut = [stack for stack in cut if not set(stack) <= kernel]
    # A few functions, such as _init and GMP's assembly, have neither CFI nor a frame.
    assert len(cut) <= 3 + 0.01 * len(recording.samples), cut
    inside = [s for s in recording.samples if any(n.startswith(landmark) for n in s["stack"])]
    assert len(inside) > len(recording.samples) / 2


NESTED_PYTHON = """
import ctypes, json, sys
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1))  # PR_SET_PTRACER_ANY
def wait(_):
    print("ready", flush=True)
    sys.stdin.read()
sorted([1], key=lambda _: list(map(lambda _: json.dumps([[{"a": object()}]], default=wait), [1])))
"""


def libdw_frames(pid):
    """The module, offset and symbol of each frame, root first, by libdw's own unwinder."""
    listing = tool("eu-stack", "--pid", str(pid), "--module", "--build-id")
    pattern = r"^#\d+ +0x(\w+) (.*?) ?- (\S+)\n +\[\w+\]@0x\w+\+0x(\w+)$"
    frames = re.findall(pattern, listing, re.MULTILINE)
    assert len(frames) == listing.count("\n#")
    return [(path, int(pc, 16), int(offset, 16), name) for pc, name, path, offset in frames[::-1]]


@as_each_user
@retried
def test_a_stack_agrees_with_libdws_own_unwinder(rv, seconds):
    target = rv.spawn(PYTHON, "-c", NESTED_PYTHON).wait_for("ready").wait_until_asleep()
    recording = rv.record("-p", target.pid, "-d", f"{seconds}s")
    block = recording.blocks_in("_PyEval_EvalFrameDefault")[-1]
    assert block["open_start"] and block["open_end"]
    theirs, interpreter = libdw_frames(target.pid), os.path.realpath(PYTHON)
    in_python = ["<module>", "<lambda>", "<lambda>.<locals>.<lambda>", "dumps"]
    in_python += ["JSONEncoder.encode", "JSONEncoder.iterencode", "wait"]
    assert [name for name in block["stack"] if name in in_python] == in_python
    native = [name for name in block["stack"] if name not in in_python]
    assert len(native) == len(theirs) > 25

    functions = fde_ranges(interpreter)
    is_pie = "DYN" in tool("readelf", "--file-header", interpreter)
    for ours, (path, pc, offset, name) in zip(native, theirs, strict=True):
        if path != interpreter:
            continue
        if "+0x" in ours:
            (function,) = [f for f in functions if (offset if is_pie else pc - 1) in f]
            assert ours == f"{os.path.basename(path)}+{function.start:#x}"
        else:
            assert ours == name


class Redis:
    """A server on a Unix socket in the test's folder."""

    def __init__(self, rv):
        options = "--port", 0, "--unixsocket", "redis.sock", "--save", ""
        major = int(re.search(r"v=(\d+)", tool("redis-server", "--version"))[1])
        debug = ("--enable-debug-command", "yes") if major >= 7 else ()
        self.command = "redis-server", *options, *debug
        self._path = str(rv.folder / "redis.sock")

    def ask(self, line):
        """Returns the reply, and the times between which it was worked on."""
        with socket.socket(socket.AF_UNIX) as client:
            wait_until(lambda: client.connect_ex(self._path) == 0, "Redis to listen")
            start = time.monotonic_ns()
            client.sendall(f"{line}\r\n".encode())
            return client.recv(4096).decode().strip(), range(start, time.monotonic_ns())


@as_each_user
@retried
def test_both_kinds_of_redis_spike_are_explained_and_it_keeps_serving(rv, seconds):
    redis = Redis(rv)
    server = rv.spawn(*redis.command)
    assert redis.ask("DEBUG POPULATE 100000")[0] == "+OK"
    recorder = rv.start_recording("-p", server.pid)
    _, busy = redis.ask("KEYS *nomatch*")
    _, asleep = redis.ask(f"DEBUG SLEEP {seconds}")
    recording = recorder.stop()
    assert redis.ask("DBSIZE")[0] == ":100000"

    for sample in recording.samples_in("keysCommand"):
        assert sample["time"] in busy and sample["complete"]
        assert has_calls(sample, "call", "keysCommand") and "processCommand" in sample["stack"]
    if rv.uid and os.path.exists("/proc/sys/kernel/yama") and recording.report["notes"]:
        pytest.skip("Yama keeps a user from reading a server that is not the recorder's child")
    block = max(recording.blocks_in("debugCommand"), key=lambda block: block["dur"])
    assert block["time"] in asleep and block["time"] + block["dur"] in asleep
    assert block["dur"] >= seconds * 1e9 - MS
    assert block["complete"] and "processCommand" in block["stack"]
