"""Runs the guide's commands as a reader would, and checks the manual's links."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import as_nobody
from harness.stage import TESTS
from harness.vulkan import Gpu

ROOT = TESTS.parent
BUILD = Path(os.environ.get("REARVIEW_BUILD", ROOT / "build"))
GUIDE = ROOT / "docs/guide"

# What each page teaches its reader to find. It must be both in the page's output and in ours.
LESSONS = {
    "first-catch": ["stalled past", "lua_pcall"],
    "reading-a-report": ["Functions by self time", "sqlite3VdbeExec"],
    "slow-query": ["sql: UPDATE stock SET n = n - 1", "XactLockTableWait", "for postgres ("],
    "leaving-it-on": ["sleeping in debugCommand", "What grew"],
    "slow-frame": ["stopped in", "GPU time by pass"],
    "languages": ["the GIL", "build_report"],
    "every-call": ["Traced calls, by self time", "sqlite3_randomness"],
    "sharing": ["before you send it"],
}


def blocks_of(page, kind):
    return re.findall(rf"```{kind}\n(.*?)```", (GUIDE / f"{page}.md").read_text(), re.S)


def follow(rv, page, **options):
    for program in blocks_of(page, "python"):
        (rv.folder / program.split()[1]).write_text(program)
    console = "".join(blocks_of(page, "console"))
    commands = re.findall(r"^\$ ((?:.*\\\n)*.*)", console, re.M)
    # A busy machine needs longer to start something in the background.
    script = "\n".join(commands).replace("&\nsleep 1", "&\nsleep 2")
    if "pg_ctl" in script:
        script = f"trap 'pg_ctl -D data -m immediate stop || true' EXIT\n{script}"
    env = options.pop("env", {}) | {"PATH": f"{rv.rearview.parent}:/usr/bin:/bin"}
    shell = rv.spawn("bash", "-ec", script, env=env, stdin=subprocess.DEVNULL, **options).wait()
    for lesson in LESSONS[page]:
        assert lesson in console
        assert lesson in shell.stdout + shell.stderr


@as_nobody
@pytest.mark.parametrize("page", sorted(LESSONS.keys() - {"slow-frame"}))
def test_a_page(rv, page):
    follow(rv, page)


def test_the_page_on_frames(rv):
    with Gpu(rv) as gpu:
        gpu.open_display()
        follow(rv, "slow-frame", env=gpu.env)


@as_nobody
def test_the_first_catch_with_perf_denied(rv):
    follow(rv, "first-catch", under=rv.denying("perf_event_open"))


def test_every_page_is_run():
    assert {page.stem for page in GUIDE.glob("*.md")} == LESSONS.keys()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_installed(path):
    """It, a folder around it or a file inside it goes beside the installed manual."""
    places = json.loads((BUILD / "meson-info/intro-installed.json").read_text())
    sources = [Path(source) for source, place in places.items() if "/doc/rearview" in place]
    return any(path.is_relative_to(one) or one.is_relative_to(path) for one in sources)


def test_every_link_leads_somewhere_even_once_installed():
    broken = []
    for page in *ROOT.glob("*.md"), *ROOT.glob("docs/*/*.md"):
        for link in re.findall(r"\]\(((?!https:)[^) ]+)\)", page.read_text()):
            path, _, anchor = link.partition("#")
            target = (page.parent / path if path else page).resolve()
            is_there = target.exists() and is_installed(target)
            if not is_there or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_the_changelog_begins_with_this_version(rv):
    version = re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1]
    assert rv.run("--version").stdout == f"rearview {version}\n"
