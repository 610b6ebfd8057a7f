"""The `rv` fixture. $REARVIEW_BUILD names the build folder to test."""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness.sandbox import NOBODY, Sandbox  # noqa: E402
from harness.stage import TESTS, Stage  # noqa: E402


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


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if call.when == "call" and report.failed and "rv" in item.funcargs:
        report.sections.append(("commands", item.funcargs["rv"].log()))
