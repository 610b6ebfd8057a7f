"""Three installations, each made from a clone of the last commit that is then removed.

Commands run in a mount namespace of their own, in which the checkout is empty and the packages'
files are in /usr. Nothing is installed on the machine.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import Sandbox, tool  # noqa: E402
from harness.stage import TESTS, Stage  # noqa: E402

CHECKOUT = TESTS.parent

MOUNTS = """
    mount -t tmpfs tmpfs "$1" &&
    { [ -z "$2" ] || mount -t overlay overlay -o "ro,lowerdir=$2:/usr" /usr; } &&
    shift 2 && exec "$@"
"""


class Installation(Stage):
    """Stands in for the end-to-end tests' copy of a build."""

    rearview = "rearview"

    def __init__(self):
        os.umask(0o022)
        self.folder = Path(tempfile.mkdtemp(prefix="rearview-install-")).resolve()
        self._folders = {}
        self.prefix, self.overlay = Path("/usr"), ""

    def make(self, clone, *arguments):
        """Runs make in a new clone, and gives that."""
        clone = self.folder / clone
        tool("git", "clone", "-q", "--depth=1", CHECKOUT.as_uri(), clone)
        subprocess.run(["make", *arguments], cwd=clone, check=True)
        return clone

    def from_git(self, prefix, options):
        self.prefix = self.folder / prefix
        options = f"MESON_OPTIONS=-Dwerror=true {options}"
        clone = self.make("mes sources é", "install", f"PREFIX={self.prefix}", options)
        self.built = {path.name for path in (clone / "build").rglob("*")}
        shutil.rmtree(clone)


class InstalledSandbox(Sandbox):
    def __init__(self, installation):
        super().__init__(installation, None)
        self.prefix = prefix = installation.prefix
        as_root = ["--map-root-user"] if os.geteuid() else []
        mounts = "sh", "-c", MOUNTS, "-", CHECKOUT, installation.overlay
        self._under = "unshare", "--mount", *as_root, *mounts
        self._env = {"PATH": f"{prefix}/bin:/usr/bin:/bin"}
        if not installation.overlay:
            self._env["PKG_CONFIG_PATH"] = next(prefix.glob("lib*/**/pkgconfig"))

    def _start(self, make, command, env=None, under=(), **options):
        env = self._env | (env or {})
        # A mock is for the command alone, and not for mount.
        preload = ["env", f"LD_PRELOAD={env.pop('LD_PRELOAD')}"] if "LD_PRELOAD" in env else []
        return super()._start(make, command, env, (*self._under, *under, *preload), **options)

    def shell(self, script, **options):
        return self.spawn("bash", "-ec", script, **options).wait().stdout


@pytest.fixture(scope="session")
def deb():
    installation = Installation()
    clone = installation.make("mes sources é", "deb")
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
