"""A folder that every user can read, for the binary under test and the compiled workloads.

The checkout may be closed to `nobody`.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[2]

# As distributions build: optimized, with no frame pointers and no debug information.
FLAGS = ("-O2", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-D_GNU_SOURCE", "-pthread")


class Stage:
    def __init__(self, build):
        self.folder = Path(tempfile.mkdtemp(prefix="rearview-tests-")).resolve()
        self.folder.chmod(0o755)
        self.rearview = Path(shutil.copyfile(build / "rearview", self.folder / "rearview"))
        self.rearview.chmod(0o755)
        self.build = build.resolve()
        self.tracegen = build.resolve() / "rearview-tracegen"
        self.runtime = self.folder / "runtime"  # The libraries and layers, where rearview looks.
        if (build / "runtime").exists():
            ignored = shutil.ignore_patterns("*.p")
            shutil.copytree(build / "runtime", self.runtime, symlinks=True, ignore=ignored)
        self._folders = {}

    def remove(self):
        shutil.rmtree(self.folder)

    def compile(self, source, flags, name):
        """Builds once for each source and flags."""
        folder = self.folder / str(self._folders.setdefault((source, flags), len(self._folders)))
        folder.mkdir(exist_ok=True)
        output = folder / name
        if not output.exists():
            compiler = "g++" if source.suffix == ".cc" else "gcc"
            subprocess.run([compiler, *FLAGS, source, *flags, "-o", output], check=True)
        return output
