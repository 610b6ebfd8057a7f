"""Folders that stand in for the kernel's, and perf as a second opinion."""

import os
import shutil

import pytest

from .retry import Unsupported

TRACEFS = "/sys/kernel/tracing"


def _mounting(rv, *arguments):
    script = 'n=$1; shift; mount "${@:1:n}" && exec "${@:n+1}"'
    under = ("unshare", "--mount", "bash", "-c", script, "-", len(arguments), *arguments)
    attempt = rv.spawn("true", under=under).wait(None)
    if attempt.status != 0:
        raise Unsupported(f"cannot mount in a namespace: {attempt.stderr}")
    return under


def with_tracefs(rv):
    """For `under`: tracefs is mounted, if only for that command."""
    if os.path.ismount(TRACEFS):  # A second mount in the same place would fail.
        return ()
    return _mounting(rv, "-t", "tracefs", "tracefs", TRACEFS)


def with_files(rv, place, files):
    """For `under`: that command finds these files, texts by path, in place of a folder."""
    folder = rv.folder / place.replace("/", "_")
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(f"{text}\n")
    return _mounting(rv, "--bind", folder, place)


def run_perf(rv, *arguments, **options):
    if not shutil.which("perf") or rv.spawn("perf", "--version").wait(None).status != 0:
        pytest.skip("perf is not installed")
    return rv.spawn("perf", *arguments, **options).wait(0)
