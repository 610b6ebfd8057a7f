"""The `guest` fixture. Tests are sorted by machine, and one machine runs at a time."""

import os
import re

import pytest

pytest.register_assert_rewrite("harness")

from guest import BUILDS, Guest  # noqa: E402

from harness.sandbox import Sandbox  # noqa: E402
from harness.stage import Stage  # noqa: E402

RESET = """
    settings='perf_event_(paranoid|max_sample)|perf_cpu_time|ptrace_scope|kptr_restrict'
    [ -e /stock ] || sysctl kernel --pattern "$settings" >/stock
    sysctl -qp /stock
    mountpoint -q /sys/fs/cgroup || mount -t cgroup2 cgroup2 /sys/fs/cgroup
"""


def pytest_configure(config):
    config.addinivalue_line("markers", "short: is among the few that CI runs")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.callspec.params["guest"])


@pytest.fixture(scope="session")
def stage():
    os.umask(0o022)
    stage = Stage(BUILDS["amd64"])
    yield stage
    stage.remove()


@pytest.fixture
def rv(stage):
    sandbox = Sandbox(stage, None)
    yield sandbox
    sandbox.close()


@pytest.fixture(scope="session")
def running():
    guests = []
    yield guests
    for guest in guests:
        guest.close()


@pytest.fixture
def guest(request, running, rv):
    """It has the kernel's own settings and limits, whatever the last test did."""
    if running and running[0].machine != request.param:
        running.pop().close()
    if not running:
        running.append(Guest(request.param))
    guest = running[0]
    guest.rv = rv
    guest.run(RESET)
    yield guest
    messages = guest.new_messages()
    print(messages)
    assert not re.search("WARNING:|BUG:|Oops", messages), messages


@pytest.fixture
def user(request, guest):
    if request.param == "perf":
        guest.run("sysctl kernel.perf_event_paranoid=2")
    return "root" if request.param == "root" else "user"
