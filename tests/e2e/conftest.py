"""The `rv` fixture. $REARVIEW_BUILD names the build folder to test."""

import os
import secrets
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness.process import wait_until  # noqa: E402
from harness.sandbox import NOBODY, Sandbox  # noqa: E402
from harness.stage import TESTS, Stage  # noqa: E402


def pytest_addoption(parser):
    parser.addoption(
        "--rewrite-answers",
        action="store_true",
        help="make this build's reports and exports the right answers of test_stored_answers.py",
    )


@pytest.fixture(scope="session")
def stage():
    # Workloads and fixtures must be readable by the unprivileged user.
    os.umask(0o022)
    stage = Stage(Path(os.environ.get("REARVIEW_BUILD", TESTS.parent / "build")))
    yield stage
    stage.remove()


@pytest.fixture
def rv(request, stage):
    user, is_root = getattr(request, "param", None), os.geteuid() == 0
    if user == "root" and not is_root:
        pytest.skip("needs root")
    uid = NOBODY if user == "nobody" and is_root else None
    sandbox = Sandbox(stage, uid)
    yield sandbox
    sandbox.close()


@pytest.fixture
def cgroup():
    """A new cgroup with one below it: its name, and its folder."""
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    tops = [m[1] for m in mounts if m[2] == "cgroup" and "perf_event" in m[3]]
    tops += [m[1] for m in mounts if m[2] == "cgroup2"]
    if not tops or not os.access(tops[0], os.W_OK):
        pytest.skip("no cgroup can be made here")
    name = f"/rearview-test-{secrets.token_hex(4)}"
    folder = Path(tops[0] + name)
    (folder / "below").mkdir(parents=True)
    yield name, folder
    wait_until(lambda: not (folder / "below/cgroup.procs").read_text(), "the cgroup to empty")
    wait_until(lambda: not (folder / "cgroup.procs").read_text(), "the cgroup to empty")
    (folder / "below").rmdir()
    folder.rmdir()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if call.when == "call" and report.failed and "rv" in item.funcargs:
        report.sections.append(("commands", item.funcargs["rv"].log()))
