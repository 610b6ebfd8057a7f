"""`view` serves one file on loopback: the page, or a trace to the Perfetto UI's origin only."""

import ctypes
import fcntl
import http.client
import json
import os
import re
import socket
import struct
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from harness import as_root, wait_until
from harness.sandbox import NOBODY
from harness.stage import TESTS

PORT = 9001
ORIGIN = "https://ui.perfetto.dev"
LINK_START = f"{ORIGIN}/#!/?url=http://127.0.0.1:{PORT}"

CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1


@pytest.fixture(autouse=True)
def own_port():
    """The port is fixed. Root gets a network namespace; other users take turns."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as original, open(__file__) as lock:
        if libc.unshare(CLONE_NEWNET) == 0:
            with socket.socket() as control:
                fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
            yield
            assert libc.setns(original.fileno(), CLONE_NEWNET) == 0
            return
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            socket.create_server(("127.0.0.1", PORT)).close()
        except OSError:
            pytest.skip(f"another program has port {PORT}")
        yield


@pytest.fixture
def recording(rv):
    return rv.record("--", rv.program("chain"), 0.01)


def serve(rv, *arguments, **options):
    """Returns the process and the path that its link names."""
    viewer = rv.start("view", "--perfetto", *arguments, **options).wait_for(LINK_START)
    return viewer, viewer.stdout.strip().removeprefix(LINK_START)


def fetch(path, method="GET", origin=ORIGIN, port=PORT):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request(method, path, headers={"Origin": origin} if origin else {})
    response = connection.getresponse()
    body = response.read()
    connection.close()
    return response.status, response.headers, body


def test_serves_the_trace_once_and_ends(rv, recording):
    viewer, path = serve(rv, recording.path)
    status, headers, body = fetch(path)
    assert status == 200
    assert headers["Access-Control-Allow-Origin"] == ORIGIN
    assert headers["Cache-Control"] == "no-cache"
    assert body == recording.export("perfetto")
    viewer.wait()
    assert f"-L {PORT}:127.0.0.1:{PORT}" in viewer.stderr, "with no browser, the port forward"
    assert "local network, allow it" in viewer.stderr and "Safari" in viewer.stderr
    assert rv.files() == ["out.rv"]


def test_serves_an_exported_trace_as_it_is(rv, recording):
    rv.run("export", recording.path, "-o", "odd name #1?.pftrace")
    link = rv.start("view", "odd name #1?.pftrace").wait_for(LINK_START).stdout
    path = link.strip().removeprefix(LINK_START)
    assert fetch(path)[2] == (rv.folder / "odd name #1?.pftrace").read_bytes()


def test_listens_on_loopback_only(rv, recording):
    viewer, _ = serve(rv, recording.path)
    tables = [Path(f"/proc/{viewer.pid}/net/{name}") for name in ("tcp", "tcp6")]
    rows = [line.split() for t in tables if t.exists() for line in t.read_text().splitlines()]
    listening = [row[1] for row in rows if row[3] == "0A" and row[1].endswith(f":{PORT:04X}")]
    assert listening == [f"0100007F:{PORT:04X}"]


def test_refuses_other_paths_and_origins_and_goes_on(rv, recording):
    viewer, path = serve(rv, recording.path)
    refused = [
        fetch(other) for other in ("/", "/out.rv", "/status", f"{path}x", f"{path}/../out.rv")
    ]
    assert {status for status, _, _ in refused} == {404}
    assert fetch("/status", method="POST")[0] == 404
    for origin in "https://example.test", f"{ORIGIN}.example.test", "null":
        refused.append(fetch(path, origin=origin))
        assert refused[-1][0] == 403
    for _, headers, body in refused:
        assert body == b"" and "Access-Control-Allow-Origin" not in headers
    assert fetch(path, method="OPTIONS")[1]["Access-Control-Allow-Origin"] == ORIGIN
    assert fetch(path)[0] == 200
    viewer.wait()


def test_an_idle_connection_does_not_hold_up_the_next(rv, recording):
    viewer, path = serve(rv, recording.path)
    with socket.create_connection(("127.0.0.1", PORT)) as idle:
        idle.sendall(b"GET /")
        assert fetch(path)[0] == 200
        viewer.wait()


def test_nothing_is_served_without_a_secret_link(rv, recording):
    failed = rv.run("view", recording.path, under=rv.denying("getrandom"), status=1)
    assert "private link" in failed.stderr and failed.stdout == ""


def test_a_busy_port(rv, recording):
    with socket.create_server(("127.0.0.1", PORT)):
        failed = rv.run("view", "--perfetto", recording.path, status=1)
    assert f"port {PORT} is busy" in failed.stderr and ".pftrace" in failed.stderr
    assert failed.stdout == ""


def fake_browser(rv, name):
    script = rv.folder / name
    script.write_text('#!/bin/sh\necho "$1" >link.new && mv link.new link\n')
    script.chmod(0o755)
    return script


def test_opens_the_browser(rv, recording):
    viewer, _ = serve(rv, recording.path, env={"BROWSER": fake_browser(rv, "browser")})
    wait_until((rv.folder / "link").exists, "the browser to start")
    assert (rv.folder / "link").read_text() == viewer.stdout
    assert "ssh" not in viewer.stderr


@pytest.mark.parametrize(
    ("options", "session"), [(["--no-browser"], {}), ([], {"SSH_CONNECTION": "a 1 b 22"})]
)
def test_over_ssh_or_when_asked_it_only_prints_the_link(rv, recording, options, session):
    fake_browser(rv, "xdg-open")
    desktop = {"DISPLAY": ":77", "PATH": f"{rv.folder}:{os.defpath}"}
    viewer, path = serve(rv, *options, recording.path, env=desktop | session)
    fetch(path)
    assert "ssh -N -L" in viewer.wait().stderr
    assert "link" not in rv.files()


def link_options(rv, *arguments):
    """Returns the options in the link, and the trace that it serves."""
    viewer, rest = serve(rv, "out.rv", *arguments)
    path, _, options = rest.partition("&")
    trace = fetch(path)[2]
    viewer.wait()
    return dict(parse_qsl(options)), trace


def test_pins_the_markers_and_zooms_to_a_range(rv):
    recorder = rv.start_recording(*rv.named, "--", "cat")
    rv.control("mark", "lags"), rv.control("mark")
    start, end = (mark["time_ns"] for mark in recorder.stop(status=130).report["marks"])
    options, _ = link_options(rv)
    (pin,) = json.loads(options.pop("startupCommands"))
    for track in "Markers", "Spans between markers", "Trace Triggers":
        assert re.search(pin["args"][0], track)
    assert options == {}
    options, trace = link_options(rv, "--between", "lags", 2)
    assert (int(options["visStart"]), int(options["visEnd"])) == (start, end)
    cut = rv.run("export", "out.rv", "--between", 1, 2, "--format", "perfetto", "-o", "-")
    assert trace == cut.stdout_bytes


def test_zooms_to_the_trigger(rv):
    command = rv.program("calls"), "seasoned_direct", 0.3, "sleep"
    report = rv.record("--on-slow", "watched=200ms", "--after", "1m", "--", *command).report
    options, _ = link_options(rv)
    trigger = report["triggers"][-1]
    assert (
        int(options["visStart"]) < trigger["start_ns"] < trigger["end_ns"] <= int(options["visEnd"])
    )


def serve_page(rv, *arguments, **options):
    viewer = rv.start("view", *arguments, **options).wait_for("http://")
    return viewer, urlsplit(viewer.stdout.strip())


def test_the_page_is_served_behind_a_secret_until_it_is_stopped(rv):
    stored = rv.copy(TESTS / "data/answers/on-slow.rv")
    viewer, link = serve_page(rv, stored)
    assert link.hostname == "127.0.0.1" and re.fullmatch(r"/[0-9a-f]{32}/on-slow.html", link.path)
    assert f"-L {link.port}:127.0.0.1:{link.port}" in viewer.stderr
    for path, origin, refusal in ("/on-slow.html", None, 404), (link.path, ORIGIN, 403):
        assert fetch(path, origin=origin, port=link.port)[::2] == (refusal, b"")
    rv.run("export", stored, "-o", "sent.html")
    _, other = serve_page(rv, "sent.html")
    for served in link, link, other:
        status, headers, body = fetch(served.path, origin=None, port=served.port)
        assert (status, body) == (200, (rv.folder / "sent.html").read_bytes())
        assert "text/html" in headers["Content-Type"]
        assert "Access-Control-Allow-Origin" not in headers
    assert viewer.status is None


ASK = """
import socket, sys
_, port, path, device = sys.argv
client = socket.socket()
if device:
    client.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device.encode())
client.connect(("127.0.0.1", int(port)))
client.send(f"GET {path} HTTP/1.0\\r\\n\\r\\n".encode())
print(client.recv(12))
"""


@as_root
def test_a_link_that_was_on_a_command_line_is_refused_to_other_users(rv):
    stored = rv.copy(TESTS / "data/answers/on-slow.rv")

    def status_for_nobody(device="", **environment):
        _, link = serve_page(rv, stored, env={"BROWSER": "true"} | environment)
        assert fetch(link.path, origin=None, port=link.port)[0] == 200
        client = "/usr/bin/python3", "-c", ASK, link.port, link.path, device
        return rv.spawn(*client, uid=NOBODY).wait().stdout

    assert "403" in status_for_nobody()
    assert "403" in status_for_nobody(device="lo")
    assert "200" in status_for_nobody(SUDO_UID=str(NOBODY))
