"""For benchmarks that talk HTTP to a server of their own, on loopback."""

import socket
import time
from urllib.request import ProxyHandler, build_opener

from harness import BenchError


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def get(port: int, path: str) -> bytes:
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}") as answer:
        return bytes(answer.read())


def await_port(port: int) -> None:
    for _ in range(200):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise BenchError(f"no server has come to port {port}")
