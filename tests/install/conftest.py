"""Three installations, each from a clone that is then removed. `rv` is one of the first two."""

import shutil
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import tool  # noqa: E402
from harness.installation import Installation, InstalledSandbox  # noqa: E402


@pytest.fixture(scope="session")
def deb():
    installation = Installation()
    clone = installation.make("deb")
    installation.packages = Path(shutil.move(clone / "build/deb", installation.folder))
    shutil.rmtree(clone)
    for package in installation.packages.glob("*.deb"):
        tool("dpkg-deb", "--extract", package, installation.folder / "root")
    installation.overlay = installation.folder / "root/usr"
    yield installation
    installation.remove()


# Optimizing would find nothing that the other builds do not, and takes twice as long.
@pytest.fixture(scope="session")
def git():
    installation = Installation()
    installation.from_git("déjà installé", "--buildtype=plain")
    yield installation
    installation.remove()


@pytest.fixture(scope="session")
def minimal():
    installation = Installation()
    options = "--buildtype=plain --auto-features=disabled --bindir=tools/bin --libdir=lib"
    installation.from_git("minimal", options)
    (installation.prefix / "bin").symlink_to("tools/bin")
    installation.prefix = installation.prefix.rename(installation.folder / "moved")
    yield installation
    installation.remove()


@pytest.fixture(params=["deb", "git"])
def rv(request):
    sandbox = InstalledSandbox(request.getfixturevalue(request.param))
    yield sandbox
    print(sandbox.log())
    sandbox.close()
