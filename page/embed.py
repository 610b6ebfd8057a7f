"""Bundles the page, and writes it as two C strings: what goes before its data, and what after.

Usage: embed.py ESBUILD HEADER DEPFILE
"""

import base64
import hashlib
import subprocess
import sys
from pathlib import Path

SOURCES = Path(__file__).resolve().parent / "src"
BROWSERS = "chrome99,firefox113,safari16"


def bundle(esbuild: str, entry: str) -> str:
    command = [esbuild, entry, "--bundle", "--minify", f"--target={BROWSERS}"]
    return subprocess.check_output(command, cwd=SOURCES, text=True).strip()


def policy_hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def c_string(text: str) -> str:
    plain = set(range(32, 127)) - set(b'"\\?')
    return '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in text.encode()) + '"'


def main(esbuild: str, header: str, depfile: str) -> None:
    script, style = bundle(esbuild, "main.ts"), bundle(esbuild, "style/page.css")
    parts = {"SCRIPT_HASH": policy_hash(script), "STYLE_HASH": policy_hash(style)}
    parts |= {"STYLE": style, "SCRIPT": script}
    html = (SOURCES / "page.html").read_text()
    for name, text in parts.items():
        html = html.replace(f"@{name}@", text)
    head, tail = html.split("@DATA@\n")
    Path(header).write_text(
        f"#define PAGE_HEAD {c_string(head)}\n#define PAGE_TAIL {c_string(tail)}\n"
    )
    sources = (str(path).replace(" ", "\\ ") for path in SOURCES.rglob("*.*"))
    Path(depfile).write_text(f"{header}: {' '.join(sorted(sources))}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
