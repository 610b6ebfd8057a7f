"""--on-stall fires when a serving thread is away from its idle wait, and for nothing else."""

import json
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import MS, as_each_user, as_nobody, as_root, caught, retried_from
from harness.stopping import stopped

ASYNCIO = """
import asyncio, sys, time
async def serve(seconds):
    await asyncio.sleep(seconds)
    start = time.monotonic_ns()
    time.sleep(seconds)
    print('{"start": %d, "end": %d}' % (start, time.monotonic_ns()))
    await asyncio.sleep(seconds)
asyncio.run(serve(float(sys.argv[1])))
time.sleep(float(sys.argv[1]))
"""

# The child serves one connection, and stalls once. The parent's thread is its client, and between
# requests it sleeps or waits for a job.
CLIENT_AND_SERVER = """
import os, queue, socket, sys, threading, time
family, seconds = getattr(socket, sys.argv[1]), float(sys.argv[2])
listener = socket.socket(family)
listener.bind("socket" if family == socket.AF_UNIX else ("127.0.0.1", 0))
listener.listen()
client = socket.socket(family)
client.connect(listener.getsockname())
if not (server := os.fork()):
    connection, _ = listener.accept()
    for turn in range(8):
        connection.recv(1)
        time.sleep(seconds if turn == 7 else seconds / 6)
        connection.send(b"x")
    os._exit(0)
jobs = queue.SimpleQueue()
threading.Timer(seconds * 4.5, jobs.put, [1]).start()
for turn in range(8):
    jobs.get() if turn == 7 else time.sleep(seconds if turn == 6 else seconds / 6)
    client.send(b"x")
    client.recv(1)
print('{"server": %d}' % server)
"""

# A thread with a lasting epoll of its own waits for a reply, and then for a long time on a lock.
# That is idleness, unless the epoll also has a listener.
POOL_WORKER = """
import queue, select, socket, sys, threading, time
has_listener, seconds = sys.argv[1] == "listener", float(sys.argv[2])
listener, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
loop = select.epoll()
listener.bind("socket")
listener.listen()
client.connect("socket")
connection, _ = listener.accept()
for member in [client] + [listener] * has_listener:
    loop.register(member, select.EPOLLIN)
jobs = queue.SimpleQueue()
def work():
    while jobs.get():
        loop.poll()
        client.recv(1)
threading.Thread(target=work).start()
for job in True, True, False:
    time.sleep(seconds)
    jobs.put(job)
    time.sleep(seconds / 2)
    connection.send(b"x")
"""

# As PostgreSQL does, it hands a connection to a child, whose first request is slow. As Redis does,
# it then forks a helper that merely inherits the loop and a connection.
FORKING_SERVER = """
import os, select, socket, sys, time
listener = socket.create_server(("127.0.0.1", 0))
for is_handed in True, False:
    client = socket.create_connection(listener.getsockname())
    connection, _ = listener.accept()
    loop = select.epoll()
    loop.register(connection, select.EPOLLIN)
    if not (child := os.fork()):
        time.sleep(float(sys.argv[1]))
        os._exit(0)
    if is_handed:
        connection.close()
        print('{"handler": %d}' % child, flush=True)
    os.wait()
"""


def record(rv, seconds, *arguments):
    limit = f"{round(seconds * 500)}ms"
    return rv.record("--on-stall", limit, "--after", "1m", *arguments, seconds)


def check(trigger, stall, seconds):
    assert trigger["kind"] == "stall" and trigger["tid"] == trigger["pid"]
    assert stall["start"] < trigger["time_ns"] + seconds * 500 * MS
    assert trigger["start_ns"] < stall["end"] - seconds * 500 * MS < trigger["end_ns"]


@as_nobody
@pytest.mark.parametrize("sampler", ["perf", "proc"])
@retried_from(0.1)
def test_each_kind_of_stall_and_no_other_time(rv, seconds, sampler):
    rv.require_perf()
    recording = record(rv, seconds, "--sampler", sampler, "--", rv.program("event_loop"))
    *stalls, rest = map(json.loads, recording.recorder.stdout.splitlines())
    rv.assume(rest["longest_turn"] < seconds * 400 * MS, "no other turn is held up")
    triggers = recording.report["triggers"]
    caught(triggers, "every stall, which takes a recorder that is not starved", at_least=4)
    if sampler == "proc":
        whole = [t for t in triggers if "open_start" not in t and "open_end" not in t]
        caught(whole, "stalls that no late poll has cut", at_least=len(triggers))
    for trigger, stall in zip(triggers, stalls, strict=True):
        check(trigger, stall, seconds)


@as_nobody
@retried_from(0.1)
def test_a_blocking_call_in_an_asyncio_handler(rv, seconds):
    recording = record(rv, seconds, "--", "/usr/bin/python3", "-c", ASYNCIO)
    stall = recording.recorder.told
    # A turn of the loop that a busy machine holds up is a stall too.
    middle_ns = (stall["start"] + stall["end"]) // 2
    triggers = [t for t in recording.report["triggers"] if t["start_ns"] < middle_ns < t["end_ns"]]
    (trigger,) = caught(triggers, "the stall")
    check(trigger, stall, seconds)
    assert all(
        t["running_ns"] + t["preempted_ns"] > t["blocked_ns"]
        for t in recording.report["triggers"]
        if t != trigger
    )
    assert trigger["blocked_ns"] >= seconds * 999 * MS


@as_nobody
@pytest.mark.parametrize("family", ["AF_INET", "AF_UNIX"])
@retried_from(0.1)
def test_a_client_that_waits_for_replies_serves_nobody(rv, seconds, family):
    recording = record(rv, seconds, "--", "/usr/bin/python3", "-c", CLIENT_AND_SERVER, family)
    triggers = caught(recording.report["triggers"], "the server's stall")
    assert {trigger["pid"] for trigger in triggers} == {recording.recorder.told["server"]}


@as_nobody
@pytest.mark.parametrize("holds", ["listener", "replies"])
@retried_from(0.1)
def test_a_worker_with_an_epoll_of_its_own_may_idle_on_a_lock(rv, seconds, holds):
    recording = record(rv, seconds, "--", "/usr/bin/python3", "-c", POOL_WORKER, holds)
    if holds == "listener":
        caught(recording.report["triggers"], "the stall")
    else:
        assert not recording.report["triggers"]


@retried_from(0.1)
def test_without_breakpoints_a_loop_that_never_sleeps_is_not_called_a_stall(rv, seconds):
    options = "--on-stall", f"{round(seconds * 500)}ms", "--after", "1m", "--sampler", "proc"
    program = rv.program("event_loop"), seconds
    recording = rv.record(*options, "--", *program, under=rv.denying("perf_event_open"))
    caught(re.findall("or was saturated", recording.recorder.stderr), "the saturated loop")
    sleep = json.loads(recording.recorder.stdout.splitlines()[1])
    middle_ns = (sleep["start"] + sleep["end"]) // 2
    triggers = [t for t in recording.of_type("trigger") if abs(t["time"] - middle_ns) < 20 * MS]
    assert all("calls" not in trigger.get("args", {}) for trigger in caught(triggers, "the sleep"))


@as_nobody
@pytest.mark.parametrize("sampler", ["perf", "proc"])
@retried_from(0.1)
def test_the_first_request_of_a_forked_handler(rv, seconds, sampler):
    server = "/usr/bin/python3", "-c", FORKING_SERVER
    recording = record(rv, seconds, "--sampler", sampler, "--", *server)
    (trigger,) = caught(recording.report["triggers"], "the stall")
    assert trigger["pid"] == recording.recorder.told["handler"]
    assert trigger["blocked_ns"] >= seconds * 500 * MS


SHORT_TURNS = """
import os, select, sys, time
loop = select.epoll()
loop.register(os.pipe()[0], select.EPOLLIN)
for _ in range(4):
    loop.poll(float(sys.argv[1]) / 4)
print("stalls", flush=True)
os.read(0, 1)
ended = time.monotonic_ns()
for _ in range(40):
    loop.poll(0.001)
    time.sleep(0.001)
print('{"first_end": %d, "second_start": %d}' % (ended, time.monotonic_ns()), flush=True)
os.read(0, 1)
"""


@as_nobody
@retried_from(0.1)
def test_short_turns_that_a_late_poll_finds_lengthen_no_stall(rv, seconds):
    options = "--on-stall", "40ms", "--after", "1m", "--sampler", "proc"
    command = "/usr/bin/python3", "-c", SHORT_TURNS, seconds
    recorder = rv.start_recording(*options, "--", *command).wait_for("stalls")
    time.sleep(seconds)
    with stopped(recorder):
        told = recorder.send().wait_for("second_start").told
    time.sleep(seconds)
    for stall in caught(recorder.send().finish().report["triggers"], "both stalls", at_least=2):
        is_first = stall["end_ns"] < told["first_end"] + 5 * MS
        assert is_first or stall["start_ns"] > told["second_start"] - 5 * MS


def test_a_program_that_serves_nothing_is_told_so(rv):
    recording = record(rv, 0.05, "--", "sleep")
    assert "no thread was seen to wait for events" in recording.recorder.stderr


def record_lock_step(rv, seconds, *how):
    rv.require_perf()
    limit = f"{round(seconds * 600)}ms"
    command = rv.program("lock_step"), *how, seconds
    return rv.record("--on-stall", limit, "--after", "1m", "--", *command)


@as_nobody
@retried_from(0.2)
def test_a_stall_of_a_server_that_switches_constantly(rv, seconds):
    recording = record_lock_step(rv, seconds, "read", "reads", 0)
    causes = caught(recording.report["triggers"], "the stall")[0]["causes"]
    named_ns = sum(cause["dur_ns"] for cause in causes if "with_reads" in cause.get("stack", []))
    caught(causes if named_ns > seconds * 400 * MS else [], "most of the time in with_reads")


@as_each_user
@pytest.mark.parametrize("loop", ["epoll", "read"])
@retried_from(0.15)
def test_a_stall_of_many_short_waits(rv, seconds, loop):
    recording = record_lock_step(rv, seconds, loop, "once", 0.001)
    start_ns = recording.recorder.told["start"]
    stall = caught(
        [t for t in recording.report["triggers"] if t["end_ns"] > start_ns], "the stall"
    )[0]
    assert stall.get("open_start") or stall["start_ns"] < start_ns + MS


@as_each_user
@pytest.mark.parametrize("nap", [0.002, 0.015])
@retried_from(0.15)
def test_many_requests_that_each_wait_are_no_stall(rv, seconds, nap):
    recording = record_lock_step(rv, seconds, "read", "always", nap)
    rv.assume(recording.recorder.told["longest"] < seconds * 200 * MS, "no request is held up")
    assert not recording.report["triggers"]
    caught(re.findall(r"it saw [\d,]+ spans", recording.recorder.stderr), "the loop's turns")


WSGI_APP = """
import time
def app(request, start_response):
    start = time.monotonic_ns()
    time.sleep(float(request["QUERY_STRING"]))
    start_response("200 OK", [])
    return [b"%d %d" % (start, time.monotonic_ns())]
"""


@as_each_user
@retried_from(0.25)
def test_gunicorns_busy_worker_never_polls_and_stalls_only_in_a_slow_request(rv, seconds):
    def get(sleep):
        """When the request was sent, was begun and done by the app, and was answered."""
        sent_ns = time.monotonic_ns()
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(rv.folder / "socket"))
            client.sendall(f"GET /?{sleep} HTTP/1.0\r\n\r\n".encode())
            with client.makefile() as reply:
                return sent_ns, *map(int, reply.read().split()[-2:]), time.monotonic_ns()

    def get_for(length, pause=0):
        deadline, times = time.monotonic() + length, []
        while time.monotonic() < deadline:
            time.sleep(pause)
            times.append(get(0.002))
        return times

    rv.require_perf()
    (rv.folder / "app.py").write_text(WSGI_APP)
    options = "--on-stall", f"{round(seconds * 600)}ms", "--after", "1m"
    server = "/usr/bin/python3", "-B", "-m", "gunicorn", "--bind", "unix:socket", "app:app"
    recorder = rv.start_recording(*options, "--", *server).wait_for("Booting worker")
    get(0)
    times = get_for(seconds, pause=0.015)
    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(get_for, 4 * seconds) for _ in range(3)]
        time.sleep(2 * seconds)
        _, start_ns, end_ns, _ = get(seconds)
    times += [request for client in clients for request in client.result()]
    others = [done - sent for sent, _, _, done in times if done < start_ns or sent > end_ns]
    rv.assume(max(others) < seconds * 400 * MS, "no other request is held up")
    triggers = recorder.stop().report["triggers"]
    (stall,) = caught([t for t in triggers if t["end_ns"] > times[0][0]], "the slow request")
    assert stall["start_ns"] < end_ns and stall["end_ns"] > start_ns
    assert stall["end_ns"] - stall["start_ns"] < 1.5 * (end_ns - start_ns)


# A server of one connection at a time. Its slow request closes the connection half way, and then
# opens sockets of its own, which get the same descriptor.
CLOSES_EARLY = """
import os, select, socket, sys, time
polls, seconds = sys.argv[1] == "poll", float(sys.argv[2])
listener = socket.create_server(("127.0.0.1", 0))
if not os.fork():
    for _ in range(8):
        time.sleep(seconds / 4)
        socket.create_connection(listener.getsockname()).close()
    os._exit(0)
for turn in range(8):
    if polls:
        select.select([listener], [], [])
    with listener.accept()[0]:
        time.sleep(0.015 if turn < 7 else seconds / 2)
for _ in range(3):
    with open(os.devnull) if polls else socket.socket():
        time.sleep(seconds / 6)
"""


@as_nobody
@pytest.mark.parametrize("idles_in", ["accept", "poll"])
@retried_from(0.2)
def test_a_stall_goes_on_after_its_connection_is_closed(rv, seconds, idles_in):
    rv.require_perf()
    command = "/usr/bin/python3", "-c", CLOSES_EARLY, idles_in, seconds
    recording = rv.record("--on-stall", f"{round(seconds * 750)}ms", "--", *command)
    caught(recording.report["triggers"], "the stall")


DEEPER_POLL = """
import os, select, sys
def poll(share):
    select.select(pipes, [], [], float(sys.argv[1]) * share)
pipes = [os.pipe()[0], os.pipe()[0], 0]
for _ in range(4):
    poll(0.25)
print("settled", flush=True)
poll(100)
os.read(0, 1)
list(map(poll, [1, 1]))
print("done", flush=True)
poll(100)
"""


@as_nobody
@retried_from(0.15)
def test_an_idle_wait_that_moves_down_the_stack_unread_is_no_stall(rv, seconds):
    rv.require_perf()
    command = "/usr/bin/python3", "-c", DEEPER_POLL, seconds
    recorder = rv.start_recording("--on-stall", f"{round(seconds * 900)}ms", "--", *command)
    recorder.wait_for("settled")
    time.sleep(seconds / 4)
    with stopped(recorder):
        recorder.send().wait_for("done")
    time.sleep(seconds / 4)
    assert not recorder.stop(128 + signal.SIGINT).report["triggers"]
    caught(re.findall(r"it saw \d+ spans", recorder.stderr), "the loop's turns")


RAISE_LOOPBACK = """
import fcntl, socket, struct
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS
"""


@as_root
@retried_from(0.1)
def test_a_client_is_told_from_its_server_in_another_network_namespace(rv, seconds):
    python = "/usr/bin/python3", "-c", RAISE_LOOPBACK + CLIENT_AND_SERVER, "AF_INET"
    recording = record(rv, seconds, "--", "unshare", "--net", *python)
    triggers = caught(recording.report["triggers"], "the server's stall")
    assert {trigger["pid"] for trigger in triggers} == {recording.recorder.told["server"]}
