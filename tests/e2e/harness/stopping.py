"""Holds a process still, as a busy machine might."""

import contextlib
import signal
from pathlib import Path

from .process import wait_until


@contextlib.contextmanager
def stopped(process):
    process.signal(signal.SIGSTOP)
    stat = Path(f"/proc/{process.pid}/stat")
    wait_until(lambda: stat.read_text().rpartition(")")[2].split()[0] == "T", "it to stop")
    try:
        yield
    finally:
        process.signal(signal.SIGCONT)
