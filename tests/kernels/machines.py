"""The machines that scenarios run on. A new one costs a boot, which is far more than a test."""

import pytest
from guest import Machine

X86 = [Machine("6.1"), Machine("6.12")]
ARM = [Machine("6.1", "arm64"), Machine("6.12", "arm64")]
TWO_CPUS = [Machine("6.12", cpus=2)]
MANY_CPUS = [Machine("6.1", cpus=16), Machine("6.12", cpus=64)]
SYSTEMD = [Machine("6.1", has_systemd=True)]


def on(machines, short=()):
    """CI runs the test on those of the machines that are in `short`."""
    cases = [pytest.param(one, marks=[pytest.mark.short] * (one in short)) for one in machines]
    return pytest.mark.parametrize("guest", cases, indirect=True, ids=str)


def with_privileges(*names):
    """`user` is root, a user who may use perf, or one who is denied it, as on stock Debian."""
    return pytest.mark.parametrize("user", names, indirect=True)
