"""Rearview as installed from a clone of the last commit, for tests/install.

Commands run in a mount namespace of their own, in which the checkout is empty and the packages'
files are in /usr. Nothing is installed on the machine.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from .sandbox import Sandbox, tool
from .stage import TESTS, Stage

CHECKOUT = TESTS.parent

MOUNTS = """
    mount -t tmpfs tmpfs "$1" &&
    { [ -z "$2" ] || mount -t overlay overlay -o "ro,lowerdir=$2:/usr" /usr; } &&
    shift 2 && exec "$@"
"""


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir()}


class Installation(Stage):
    """Stands in for the end-to-end tests' copy of a build."""

    rearview = "rearview"

    def __init__(self):
        os.umask(0o022)
        self.folder = Path(tempfile.mkdtemp(prefix="rearview-install-")).resolve()
        self.build, self._folders = self.folder, {}
        self.prefix, self.overlay = Path("/usr"), ""

    def make(self, *arguments):
        """Runs make in a new clone, and gives that."""
        clone = self.folder / "mes sources é"
        tool("git", "clone", "-q", "--depth=1", CHECKOUT.as_uri(), clone)
        subprocess.run(["make", *arguments], cwd=clone, check=True)
        return clone

    def from_git(self, prefix, options):
        """Leaves in `built` the names in the build folder, and in `staged` what DESTDIR got."""
        self.prefix, staging = self.folder / prefix, self.folder / "staging"
        options = f"MESON_OPTIONS=-Dwerror=true {options}"
        clone = self.make(f"PREFIX={self.prefix}", options)
        assert (clone / "build/rearview").exists(), "make alone must build the program"
        tool("make", "-C", clone, "install", f"DESTDIR={staging}")
        self.staged = files_in(Path(f"{staging}{self.prefix}"))
        tool("make", "-C", clone, "uninstall")
        tool("meson", "install", "-C", clone / "build")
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
