"""Packs this folder into the one executable file that is installed. Usage: pack.py OUTPUT"""

import sys
import zipfile
from pathlib import Path

MAIN = "import sys\nfrom tracegen.command import main\nsys.exit(main())\n"


def pack(output: Path) -> None:
    sources = {
        f"tracegen/{path.name}": path.read_text(encoding="utf-8")
        for path in sorted(Path(__file__).parent.glob("*.py"))
        if path.name != "pack.py"
    }
    with output.open("wb") as file:
        file.write(b"#!/usr/bin/env python3\n")
        with zipfile.ZipFile(file, "w") as archive:
            for name, source in (sources | {"__main__.py": MAIN}).items():
                # A ZipInfo has a fixed date, which keeps the build reproducible.
                archive.writestr(zipfile.ZipInfo(name), source)
    output.chmod(0o755)


if __name__ == "__main__":
    pack(Path(sys.argv[1]))
