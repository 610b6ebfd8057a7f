"""A folder that every user can read, for the binary under test and the compiled workloads.

The checkout may be closed to `nobody`.
"""

import functools
import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[2]

# As distributions build: optimized, with no frame pointers and no debug information.
FLAGS = ("-O2", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-D_GNU_SOURCE", "-pthread")


@functools.cache
def _headers_stamp():
    """Changes whenever a header does."""
    folders = (TESTS.parent / name for name in ("examples", "include", "runtime", "src", "tests"))
    return max(path.stat().st_mtime_ns for each in folders for path in each.rglob("*.h"))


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
            self._build(
                ("g++" if source.suffix == ".cc" else "gcc", *FLAGS, source, *flags), output
            )
        return output

    def _build(self, command, output):
        """What is made from the checkout alone is kept in the build folder, for the next run."""
        times = (word.stat().st_mtime_ns for word in command if isinstance(word, Path))
        text = " ".join(map(str, (*command, *times, output.name)))
        folder = self.build / "test-programs" / str(_headers_stamp())
        kept = folder / hashlib.sha256(text.encode()).hexdigest()
        if kept.exists():
            shutil.copy(kept, output)
            return
        subprocess.run([*command, "-o", output], check=True)
        is_alone = list(output.parent.iterdir()) == [output]
        if is_alone and tempfile.gettempdir() not in text and str(self.build) not in text:
            for stale in set(folder.parent.glob("*")) - {folder}:
                shutil.rmtree(stale, ignore_errors=True)
            folder.mkdir(parents=True, exist_ok=True)
            Path(shutil.copy(output, folder / self.folder.name)).rename(kept)
