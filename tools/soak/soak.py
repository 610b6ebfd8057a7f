"""Records a busy server for a long time, and checks that the recorder does not grow.

Threads and child processes come and go. Every few seconds a slow request fires a trigger, or a dump
is asked for, and each file must open whole. Arguments after `--` go to `rearview record`.
"""

import argparse
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

CLIENTS = 3
REQUESTS_PER_CONNECTION = 40
CONNECTIONS_PER_CHILD = 25
SNAPSHOT_INTERVAL_S = 3
MIB = 1024 * 1024

# The allocator's free lists wander, and a descriptor is held for each thread that is alive.
MEMORY_SLACK = 0.05
MEMORY_SLACK_BYTES = 2 * MIB
DESCRIPTOR_SLACK = 4


class SoakError(Exception):
    """The recorder did not hold up."""


@dataclass(frozen=True)
class Usage:
    resident_bytes: int
    descriptors: int


def usage_of(pid: int) -> Usage:
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    # Pages of mapped files come and go with the machine's other work.
    resident_kib = sum(int(status[field].split()[0]) for field in ("RssAnon", "RssShmem"))
    return Usage(resident_kib * 1024, len(list(Path(f"/proc/{pid}/fd").iterdir())))


def converse(address: Path, requests: bytes) -> None:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(address))
        for request in requests:
            connection.sendall(bytes([request]))
            connection.recv(1)


def keep_busy(address: Path, stop: threading.Event) -> None:
    connections = 0
    while not stop.is_set():
        connections += 1
        first = b"p" if connections % CONNECTIONS_PER_CHILD == 0 else b""
        converse(address, first + b"w" * REQUESTS_PER_CONNECTION)


def wait_for(path: Path) -> None:
    deadline = time.monotonic() + 30
    while not path.exists():
        if time.monotonic() > deadline:
            raise SoakError(f"{path.name} never appeared")
        time.sleep(0.02)


def check_and_remove(rearview: Path, snapshot: Path) -> None:
    done = subprocess.run(
        [rearview, "report", "--json", snapshot], capture_output=True, check=False
    )
    if done.returncode:
        raise SoakError(f"{snapshot.name} does not open: {done.stderr.decode(errors='replace')}")
    report = json.loads(done.stdout)
    if report["warnings"] or not report["samples"] or not report.get("zones"):
        raise SoakError(f"{snapshot.name} is not whole: {report['warnings'] or 'it is empty'}")
    snapshot.unlink()


def take_snapshots(rearview: Path, folder: Path, recorder: int, seconds: float) -> list[Usage]:
    usages: list[Usage] = []
    triggered = 0
    start = time.monotonic()
    while time.monotonic() - start < seconds:
        time.sleep(max(0, start + (len(usages) + 1) * SNAPSHOT_INTERVAL_S - time.monotonic()))
        usages.append(usage_of(recorder))
        if len(usages) % 2:
            converse(folder / "socket", b"s")
            triggered += 1
            snapshot = folder / f"soak-{triggered}.rv"
            wait_for(snapshot)
        else:
            snapshot = folder / "dump.rv"
            dump = [str(rearview), "dump", "--name", folder.name, "-o", str(snapshot)]
            subprocess.run(dump, check=True, capture_output=True)
        check_and_remove(rearview, snapshot)
    return usages


def judge(usages: list[Usage]) -> None:
    """Compares the last quarter with the second, by when the window is full."""
    quarter = len(usages) // 4
    early, late = usages[quarter : 2 * quarter], usages[-quarter:]
    memory = [statistics.median(usage.resident_bytes for usage in part) for part in (early, late)]
    descriptors = [statistics.median(usage.descriptors for usage in part) for part in (early, late)]
    print(f"snapshots:   {len(usages)}")
    print(f"memory:      {memory[0] / MIB:.1f} MiB, then {memory[1] / MIB:.1f} MiB")
    print(f"descriptors: {descriptors[0]:.0f}, then {descriptors[1]:.0f}")
    if memory[1] > memory[0] * (1 + MEMORY_SLACK) + MEMORY_SLACK_BYTES:
        raise SoakError("memory grows")
    if descriptors[1] > descriptors[0] + DESCRIPTOR_SLACK:
        raise SoakError("descriptors grow")


def soak(build: Path, folder: Path, seconds: float, options: list[str]) -> None:
    rearview, address = build / "rearview", folder / "socket"
    command = [str(rearview), "record", "--name", folder.name, "-o", str(folder / "soak.rv")]
    command += ["--last", "10s", "--on-slow", "request=250ms", "--snapshots", "1000000", *options]
    stop = threading.Event()
    clients = [threading.Thread(target=keep_busy, args=(address, stop)) for _ in range(CLIENTS)]
    with (folder / "log").open("wb") as log:
        recorder = subprocess.Popen(
            [*command, "--", str(build / "tools/soak_server"), str(address)],
            stdin=subprocess.DEVNULL,
            stderr=log,
        )
    try:
        wait_for(address)
        for client in clients:
            client.start()
        judge(take_snapshots(rearview, folder, recorder.pid, seconds))
    except SoakError as error:
        said = (folder / "log").read_text(errors="replace")[-2000:]
        raise SoakError(f"{error}\nThe recorder's last words:\n{said}") from error
    finally:
        stop.set()
        for client in filter(threading.Thread.is_alive, clients):
            client.join()
        recorder.terminate()  # It passes the signal on to the server.
        recorder.wait()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--minutes", type=float, default=15, help="how long to run (15)")
    parser.add_argument("options", nargs="*", help="for rearview record")
    arguments = parser.parse_intermixed_args()
    if arguments.minutes < 1:
        parser.error("it takes at least a minute to fill the window and see a trend")
    with tempfile.TemporaryDirectory(prefix="soak-") as folder:
        try:
            soak(arguments.build.resolve(), Path(folder), arguments.minutes * 60, arguments.options)
        except SoakError as error:
            print(f"soak: {error}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
