"""`gdb-remote`, with LLDB as its client or packet by packet, and the proof of the kernel's mock."""

import json
import os
import re
import shutil
import signal
import socket
import struct
import subprocess

import pytest

from harness import as_each_user, as_root, wait_until
from harness.process import PATIENCE_S
from harness.pt_machine import CPU, PtMachine, needs_x86
from harness.sandbox import NOBODY

LLDB, SERVER = "lldb-22", "lldb-server-22"

pytestmark = [needs_x86, pytest.mark.skipif(not shutil.which(LLDB), reason=f"needs {LLDB}")]


@pytest.fixture
def machine(rv):
    return PtMachine(rv)


def escape(data):
    return re.sub(rb"[#$*}]", lambda found: bytes([0x7D, found[0][0] ^ 0x20]), data)


def frame(payload):
    return b"$%s#%02x" % (payload, sum(payload) % 256)


class Refused(Exception):
    pass


class Client:
    """The least of a debugger."""

    def __init__(self, url, acks=False):
        scheme, address = url.split("://")
        self.socket = socket.socket(socket.AF_UNIX if "unix" in scheme else socket.AF_INET)
        self.socket.settimeout(PATIENCE_S)
        host, _, port = address.rpartition(":")
        self.socket.connect(address if "unix" in scheme else (host, int(port)))
        self._in, self.acks = self.socket.makefile("rb"), True
        if not acks:
            assert self.ask(b"QStartNoAckMode") == b"OK"
            self.acks = False
        self.ask(b"QEnableErrorStrings")

    def byte(self):
        byte = self._in.read(1)
        assert byte, "it hung up"
        return byte

    def packet(self):
        assert self.byte() == b"$"
        payload = b"".join(iter(self.byte, b"#"))
        assert int(self.byte() + self.byte(), 16) == sum(payload) % 256
        return re.sub(rb"(?s)}(.)", lambda found: bytes([found[1][0] ^ 0x20]), payload)

    def ask(self, payload):
        self.socket.sendall(frame(payload))
        assert not self.acks or self.byte() == b"+"
        while True:
            reply = self.packet()
            self.socket.sendall(b"+" if self.acks else b"")
            if error := re.fullmatch(rb"E[0-9a-f]{2};([0-9a-f]*)", reply):
                raise Refused(bytes.fromhex(error[1].decode()).decode(errors="replace"))
            if not (payload == b"c" and reply.startswith(b"O")):
                return reply

    def request(self, name, **fields):
        text = json.dumps({"type": "intel-pt"} | fields)
        return self.ask(f"jLLDBTrace{name}:".encode() + escape(text.encode()))

    def start(self, **fields):
        assert self.request("Start", **{"iptTraceSize": 4096, "enableTsc": False} | fields) == b"OK"

    def state(self):
        return json.loads(self.request("GetState"))

    def sizes(self):
        threads = self.state()["tracedThreads"]
        return {t["tid"]: sum(data["size"] for data in t["binaryData"]) for t in threads}

    def threads(self):
        return sorted(int(tid, 16) for tid in self.ask(b"qfThreadInfo")[1:].split(b","))

    def run_to(self, address):
        """Leaves no breakpoint behind."""
        assert self.ask(b"Z0,%x,1" % address) == b"OK"
        stop = self.ask(b"c")
        assert self.ask(b"z0,%x,1" % address) == b"OK"
        return stop


def address_of(rv, program, function):
    return int(re.search(rf"(\w+) T {function}\n", rv.spawn("nm", program).wait().stdout)[1], 16)


def serve(rv, *arguments, **options):
    proxy = rv.start("gdb-remote", "--server", SERVER, *arguments, **options)
    return proxy, url_of(proxy)


def url_of(proxy):
    proxy.wait_for("waiting for LLDB")
    return wait_until(lambda: re.search(r"process connect (.+)\n", proxy.stderr), "the address")[1]


def debug(rv, machine, *script, under=None):
    """A client, with the player stopped at its first `trigger`."""
    _, url = serve(rv, "--", machine.player, *script, under=under or machine.under)
    client = Client(url)
    assert b"reason:breakpoint" in client.run_to(address_of(rv, machine.player, "trigger"))
    return client


def run_lldb(rv, machine, url, *commands):
    commands = "settings set symbols.load-on-demand true", f"process connect {url}", *commands
    words = [word for command in commands for word in ("-o", command)]
    words += "--one-line-on-crash", "thread list"  # To LLDB, a stop for the limit is one.
    command = LLDB, "--no-lldbinit", "--batch", machine.player, *words
    return rv.spawn(*command, stdin=subprocess.DEVNULL).wait().stdout


def calls_in(output):
    """From `thread trace dump function-calls`: the functions that were entered at their start."""
    return re.findall(r"pt_player`(\w+) to", output)


def listening_server(rv, machine, *script, under=()):
    path = rv.folder / "server.sock"
    rv.spawn(SERVER, "gdbserver", f"unix://{path}", "--", machine.player, *script, under=under)
    wait_until(lambda: " 00010000 0001 01 " in listed(path), "lldb-server to listen")
    return path


def listed(path):
    with open("/proc/net/unix") as table:
        return next((line for line in table if line.rstrip().endswith(str(path))), "")


def test_lldb_servers_own_collector_reads_the_mock_as_ours_does(rv, machine):
    trace = b"\0" + os.urandom(10_000)  # No packets, so the player changes nothing.
    script = "trigger", f"play={machine.write('noise', trace)}", "slow", "end"
    theirs = listening_server(rv, machine, *script, under=machine.under)
    _, ours = serve(rv, "--", machine.player, *script, under=machine.under)
    for url in f"unix-connect://{theirs}", ours:
        client = Client(url)
        client.run_to(address_of(rv, machine.player, "trigger"))
        (tid,) = client.threads()
        with pytest.raises(Refused, match="Valid values are: 0, 1, 2, 3, 4, 5"):
            client.start(tids=[tid], psbPeriod=6)
        client.start(tids=[tid], enableTsc=True, psbPeriod=2)
        assert client.request("GetBinaryData", kind="iptTrace", tid=tid) == bytes(4096)
        client.run_to(address_of(rv, machine.player, "slow"))
        assert client.sizes() == {tid: 4096}
        assert client.request("GetBinaryData", kind="iptTrace", tid=tid) == trace[-4096:]
    first, second = ({**event, "tid": 0} for event in machine.opened)
    assert first == second


@as_each_user
def test_lldb_traces_a_thread_and_saves_a_bundle(rv, machine):
    script = "trigger", machine.play("first"), "trigger"
    proxy, url = serve(rv, "--", machine.player, *script, under=machine.under)
    output = run_lldb(
        rv,
        machine,
        url,
        *("b trigger", "c", "thread trace start --tsc", "c", "thread trace dump function-calls"),
        *("trace save saved", "thread trace stop", "c"),
    )
    assert calls_in(output) == machine.calls("first"), output
    assert "exited with status = 0" in output
    proxy.wait()
    assert json.loads((rv.folder / "saved/trace.json").read_text())["cpuInfo"]["model"] == 85


def test_lldb_traces_new_threads_until_the_limit_stops_the_process(rv, machine):
    script = "trigger", "thread", "on", machine.play("second"), "trigger", "idler", "off", "end"
    _, url = serve(rv, "-l", "./a socket", "--", machine.player, *script, under=machine.under)
    output = run_lldb(
        rv,
        machine,
        f'"{url}"',
        *("b trigger", "c", "process trace start -s 4096 -l 8192", "c"),
        *("thread trace dump function-calls", "c"),
    )
    assert calls_in(output) == machine.calls("second"), output
    reason = r"stop reason = Thread \d+ can't be traced as the process trace size limit has been"
    assert re.search(reason, output.split("thread list")[-1]), output
    assert not (rv.folder / "a socket").exists()


@as_root
def test_lldb_splits_a_core_among_threads(rv, machine):
    script = f"pin={CPU}", "trigger", machine.play("first")
    script += "thread", machine.play("second"), "trigger", "end"
    _, url = serve(rv, "--", machine.player, *script, under=(*machine.namespace(), *machine.under))
    output = run_lldb(
        rv,
        machine,
        url,
        *("b trigger", "c", "process trace start --per-cpu", "c"),
        *("thread trace dump function-calls 1", "thread trace dump function-calls 2", "kill"),
    )
    _, main, other = output.split("(lldb) thread trace dump")
    assert calls_in(main) == machine.calls("first"), output
    assert calls_in(other) == machine.calls("second"), output
    assert len(machine.opened) == os.cpu_count()
    assert all(event["config"] == 1 << 10 for event in machine.opened)


def test_threads_traced_on_their_own_are_left_alone(rv, machine):
    client = debug(rv, machine, "idler", "idler", "trigger")
    main, one, two = client.threads()
    client.start(tids=[one], iptTraceSize=65536)
    with pytest.raises(Refused, match=f"Thread {two} .* size limit has been reached"):
        client.start(tids=None, processBufferSizeLimit=4096)
    assert client.sizes() == {one: 65536}
    client.start(tids=None, processBufferSizeLimit=8192)
    assert client.sizes() == {main: 4096, one: 65536, two: 4096}

    for tid in one, two:
        with pytest.raises(Refused, match=f"Thread {tid} already traced"):
            client.start(tids=[tid], iptTraceSize=8192)
    with pytest.raises(Refused, match="Process currently traced"):
        client.start(iptTraceSize=8192)
    assert client.request("Stop", tids=[two]) == b"OK"
    assert client.sizes() == {main: 4096, one: 65536}
    with pytest.raises(Refused, match=f"Thread {two} not currently traced"):
        client.request("Stop", tids=[two])
    with pytest.raises(Refused, match=f"Thread {os.getpid()} is not part of the target"):
        client.start(tids=[two, os.getpid()])
    assert client.sizes() == {main: 4096, one: 65536}
    assert client.request("Stop", tids=None) == b"OK"
    assert client.sizes() == {}


def test_a_thread_that_ends_gives_its_room_back(rv, machine):
    client = debug(rv, machine, "trigger", *("thread", "on", "end") * 3, "slow", "end")
    client.start(processBufferSizeLimit=8192)
    assert b"reason:breakpoint" in client.run_to(address_of(rv, machine.player, "slow"))
    assert len(machine.opened) == 4
    assert list(client.sizes()) == client.threads()


def test_a_request_needs_a_process(rv, machine):
    _, url = serve(rv, under=machine.under)
    with pytest.raises(Refused, match="Process not running"):
        Client(url).start()


@as_root
def test_per_core_rules_under_the_old_names(rv, machine):
    script = f"pin={CPU}", "trigger", machine.play("first"), "slow", "end"
    client = debug(rv, machine, *script, under=(*machine.namespace(), *machine.under))
    (tid,) = client.threads()

    def start(**fields):
        return client.request("Start", traceBufferSize=8192, perCoreTracing=True, **fields)

    with pytest.raises(Refused, match="size limit has been reached"):
        start(processBufferSizeLimit=8192 * os.cpu_count() - 1)
    assert not machine.opened
    assert client.request("Start", tids=[tid], traceBufferSize=4096) == b"OK"
    (thread,) = client.state()["tracedThreads"]
    assert thread["binaryData"] == [{"kind": "threadTraceBuffer", "size": 4096}]
    assert len(client.request("GetBinaryData", kind="threadTraceBuffer", tid=tid, size=9)) == 9
    with pytest.raises(Refused, match="Threads currently traced"):
        start()
    client.request("Stop", tids=[tid])
    assert start(processBufferSizeLimit=8192 * os.cpu_count()) == b"OK"
    with pytest.raises(Refused, match="already traced"):
        client.start(tids=[tid])
    with pytest.raises(Refused, match="Can't stop tracing an individual thread"):
        client.request("Stop", tids=[tid])
    with pytest.raises(Refused, match="Core 9999 is not being traced"):
        client.request("GetBinaryData", kind="iptTrace", cpuId=9999)

    client.run_to(address_of(rv, machine.player, "slow"))
    assert not list(machine.folder.glob("cpu-*")), "cores are traced while the process is stopped"
    state = client.state()
    assert state["tracedThreads"] == [{"tid": tid, "binaryData": []}]
    (core,) = [core for core in state["cores"] if core["id"] == CPU]
    trace, switches = (
        client.request("GetBinaryData", kind=data["kind"], coreId=CPU)
        for data in core["binaryData"]
    )
    assert [len(trace), len(switches)] == [data["size"] for data in core["binaryData"]]
    assert len(trace.lstrip(b"\0")) == len(machine.scene("first")[0])
    assert {record[6] for record in struct.iter_unpack("<I2H4IQ", switches)} == {tid}


@as_root
def test_cores_are_confined_to_the_cgroup_unless_told_otherwise(cgroup, rv, machine):
    enter = "sh", "-c", 'echo $$ > "$0" && exec "$@"', cgroup[1] / "cgroup.procs"
    client = debug(rv, machine, "trigger", under=(*enter, *machine.namespace(), *machine.under))
    for is_filtered in True, False:
        client.start(perCpuTracing=True, disableCgroupTracing=not is_filtered)
        assert client.state()["usingCgroupFiltering"] == is_filtered == machine.opened[-1]["cgroup"]
        client.request("Stop")


BAD_REQUESTS = {
    b"Start:": "Invalid JSON",
    b"Start": "Invalid JSON",
    b'Start:{"type":"intel-pt"': "Invalid JSON",
    b'Start:{"type":"intel-pt"}]x': "Invalid JSON",
    b'Stop:{"type":"intel-pt"}]\0': "Invalid JSON",
    b"Start:" + b"[" * 100_000: "Invalid JSON",
    b"Start:[1]": "must be a JSON object",
    b'GetState:{"type":"etm"}]': "Unsupported tracing type 'etm'",
    b'Start:{"type":"intel-pt"}]': 'no "iptTraceSize"',
    b'Start:{"type":"intel-pt","iptTraceSize":-4096}]': '"iptTraceSize" must be a whole',
    b'Start:{"type":"intel-pt","iptTraceSize":5000}]': r"must be a power of 2.* It was 5000\.",
    b'Start:{"type":"intel-pt","iptTraceSize":2048}]': r"It was 2048\.",
    b'Start:{"type":"intel-pt","iptTraceSize":1099511627776}]': "at most 1 GiB",
    b'Stop:{"type":"intel-pt","tids":[4294967297]}]': '"tids" must be a list',
    b'GetBinaryData:{"type":"intel-pt"}]': 'no "kind"',
    b'GetBinaryData:{"type":"intel-pt","kind":"x"}]': "Can't fetch data kind x",
    b'GetBinaryData:{"type":"intel-pt","kind":"iptTrace","tid":1}]': "Thread 1 not currently",
    b'GetBinaryData:{"type":"intel-pt","kind":"cpuInfo","offset":99999999}]': "past the end",
    b"Start:" + b" " * (3 << 20): "too large",
}


@pytest.mark.parametrize("acks", [False, True])
def test_bad_requests_get_errors_and_the_session_goes_on(rv, machine, acks):
    proxy, url = serve(rv, "--", machine.player, under=machine.under)
    client = Client(url, acks)
    for request, error in BAD_REQUESTS.items():
        with pytest.raises(Refused, match=error):
            client.ask(b"jLLDBTrace" + request)
    with pytest.raises(Refused, match="too large"):
        client.ask(b"M0,1:" + b"0" * (2 << 20))
    if acks:
        client.socket.sendall(b"$jLLDBTraceSupported#00" + frame(b"jLLDBTraceSupported"))
        assert client.byte() + client.byte() == b"-+"
        reply = client.packet()
        client.socket.sendall(b"-")
        assert client.packet() == reply
        client.socket.sendall(b"+")
    assert json.loads(client.ask(b"jLLDBTraceSupported"))["name"] == "intel-pt"
    assert client.ask(b"c").startswith(b"W00")
    client.socket.shutdown(socket.SHUT_RDWR)
    proxy.wait()


def test_it_attaches_or_uses_a_running_server(rv, machine):
    target = rv.spawn(machine.player, "wait").wait_for("waiting 1")
    _, url = serve(rv, "-p", target.pid, under=machine.under)
    client = Client(url)
    client.start()
    assert client.sizes() == {target.pid: 4096}
    assert client.ask(b"D") == b"OK"
    assert not list(machine.folder.glob("thread-*"))
    target.send().wait()

    server = listening_server(rv, machine)
    client = Client(url_of(rv.start("gdb-remote", "--connect", server, under=machine.under)))
    client.start()
    assert list(client.sizes()) == client.threads()


def test_without_intel_pt_it_still_debugs(rv, machine):
    (machine.folder / "pmu/type").unlink()
    proxy, url = serve(rv, "--", machine.player, under=machine.under)
    assert "has no Intel PT" in proxy.stderr
    client = Client(url)
    with pytest.raises(Refused, match="has no Intel PT"):
        client.ask(b"jLLDBTraceSupported")
    assert client.ask(b"c").startswith(b"W00")


@as_root
def test_another_user_is_turned_away(rv):
    proxy, url = serve(rv, "--", "/bin/true")
    connect = f"exec 3<>/dev/tcp/127.0.0.1/{url.rpartition(':')[2]}; cat <&3"
    rv.spawn("bash", "-c", connect, uid=NOBODY).wait()
    assert "turned away" in proxy.stderr
    assert Client(url).ask(b"c").startswith(b"W00")


def test_addresses_and_endings(rv):
    for option in "--listen", "--connect":
        refusal = rv.run("gdb-remote", option, "not-loopback.invalid:1", status=2)
        assert "not a loopback address" in refusal.stderr
    assert "not an address" in rv.run("gdb-remote", "-l", "65536", status=2).stderr
    assert "install lldb" in rv.run("gdb-remote", "--server", "./none", status=1).stderr
    failed = rv.run("gdb-remote", "--server", SERVER, "-l", "./s", "--", "./none", status=1)
    assert "lldb-server ended" in failed.stderr

    proxy = rv.start("gdb-remote", "-l", "./s")
    url_of(proxy)
    assert (rv.folder / "s").stat().st_mode & 0o777 == 0o600
    assert "in use" in rv.run("gdb-remote", "-l", "./s", status=1).stderr
    proxy.signal(signal.SIGTERM).wait(-signal.SIGTERM)
    assert rv.files() == []
