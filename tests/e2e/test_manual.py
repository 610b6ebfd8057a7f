"""--help, the man pages, bash's completion, and what the libraries export."""

import json
import os
import pty
import re
import select
import shlex
from pathlib import Path

import pytest

from harness import as_root, tool, wait_until
from harness.stage import TESTS

BUILD = Path(os.environ.get("REARVIEW_BUILD", TESTS.parent / "build")).resolve()


@pytest.fixture(scope="module")
def helps(stage):
    """Each command's --help, by the words that run it."""
    names = re.findall(r"^  (\S+(?: \S+)?)  ", tool(stage.rearview, "--help"), re.MULTILINE)
    assert {"record", "report", "export", "view", "i915 read"} <= set(names)
    texts = {f"rearview {name}": tool(stage.rearview, *name.split(), "--help") for name in names}
    return texts | {"rearview-tracegen": tool(stage.tracegen, "--help")}


def options_in(text):
    return set(re.findall(r"^ +(?:-\w(?: [A-Z]+)?, )?(--[\w-]+)", text, re.MULTILINE))


def examples_in(text):
    return [line.strip() for line in re.split("(?i)\nexamples:\n", text)[1].splitlines()]


def test_the_overview_has_examples_and_the_version_is_the_packages(rv):
    assert "rearview record" in examples_in(rv.run("--help").stdout)[0]
    assert "Usage:" in rv.run(status=2).stderr
    version = re.search(r"\((.*?)\)", (TESTS.parent / "debian/changelog").read_text())[1]
    assert rv.run("--version").stdout == f"rearview {version}\n"


def test_every_command_has_examples_that_its_parser_accepts(rv, helps):
    for name, text in helps.items():
        assert text.lower().startswith(f"usage: {name} ") and examples_in(text)
        for example in examples_in(text):
            words = shlex.split(re.split(r" [|>] ", example)[0].removeprefix("sudo "))
            assert words[: len(name.split())] == name.split()
            if name != "rearview-tracegen":
                # Options are read in order, so --help is reached only past good ones.
                words.insert(words.index("--") if "--" in words else len(words), "--help")
                assert rv.run(*words[1:]).stdout == text, example


def rendered(rv, name):
    page = rv.copy(BUILD / "man/man1" / f"{name.replace(' ', '-')}.1")
    man = rv.spawn("man", "--warnings=w", "-l", page, env={"MANWIDTH": "200"}).wait()
    assert not man.stderr and "`" not in man.stdout
    return man.stdout


def test_every_command_has_a_man_page_that_agrees_with_its_help(rv, helps):
    overview = rendered(rv, "rearview")
    for name, text in helps.items():
        page = rendered(rv, name)
        listed = re.search(r"\nOPTIONS\n(.*)\nEXAMPLES\n", page, re.DOTALL)[1]
        assert options_in(listed) == options_in(text) >= {"--help"}
        assert all(example in page for example in examples_in(text))
        assert f"{name.replace(' ', '-')}(1)" in overview


def test_the_man_pages_and_the_reference_name_only_options_that_exist(helps):
    of_other_tools = """--cflags --libs --list --now --cap-add --security-opt --stitch-lbr --url
        --extra-labels --remote-store-address --labels --call-graph --all-cgroups --switch-events
        --jit --itrace --port"""
    known = set().union(*map(options_in, helps.values()), {"--version"}, of_other_tools.split())
    for source in *TESTS.parent.glob("man/*.md"), *TESTS.parent.glob("docs/reference/*.md"):
        if source.name != "benchmarks.md":  # Its options are the peers'.
            named = re.findall(r"(?<![\w#-])--\w[\w-]*\w(?![\w-])", source.read_text())
            assert set(named) <= known, source


class Bash:
    """An interactive bash on a terminal, in which Escape-* types every completion."""

    def __init__(self, rv, **options):
        self.folder = rv.folder
        (rv.folder / ".bashrc").write_text(
            ". /usr/share/bash-completion/bash_completion\n"
            f". {shlex.quote(str(rv.copy(BUILD / 'man/rearview', '.completion')))}\n"
            f"PATH={rv.rearview.parent}:$PATH\n"
            """bind -x '"\\C-t": echo "$READLINE_LINE" >.new; mv .new .line; READLINE_LINE='\n"""
            "PS1='ready> '\n"
        )
        self.terminal, theirs = pty.openpty()
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        rv.spawn("bash", "-i", env={"TERM": "dumb"}, **streams, **options)
        os.close(theirs)
        self.screen = b""
        wait_until(lambda: b"ready> " in self._shown(), "the prompt")

    def _shown(self):
        while select.select([self.terminal], [], [], 0)[0]:
            self.screen += os.read(self.terminal, 65536)
        return self.screen

    def line_after(self, keys):
        line = self.folder / ".line"
        line.unlink(missing_ok=True)
        os.write(self.terminal, f"{keys}\x14".encode())
        wait_until(lambda: self._shown() and line.exists(), "the completion")
        assert b"bash: " not in self.screen.partition(b"ready> ")[2]
        return line.read_text().rstrip("\n")

    def offers(self, start):
        line = self.line_after(f"{start}\x1b*")
        return set() if line == start else set(line[len(re.sub("[^ =]*$", "", start)) :].split())


@pytest.fixture
def bash(rv):
    shell = Bash(rv)
    yield shell
    os.close(shell.terminal)


def test_bash_completes_every_command_and_option(bash, helps):
    commands = {name.split()[1] for name in helps if " " in name}
    assert bash.offers("rearview ") == commands | {"--help", "--version"}
    assert bash.offers("rearview i915 ") == {"record", "control", "read"}
    for name, text in helps.items():
        assert bash.offers(f"{name} --") == options_in(text)


def test_bash_completes_values_files_and_commands(rv, bash):
    (rv.folder / "my café.rv").touch()
    (rv.folder / "12:30.rv").touch()
    (rv.folder / "my symbols").mkdir()
    for typed, rest in [
        ("rearview help exp", "ort "),
        ("rearview report --js", "on "),
        ("rearview report --json my\\ c", "afé.rv "),
        ("rearview view 12:", "30.rv "),
        ("rearview report --symfs my", "\\ symbols/"),
        ("rearview report --between start e", "nd "),
        ("rearview export --format=fo", "lded "),
        ("rearview export --format=svg -o my\\ c", "afé.rv "),
        ("rearview record --uid nobod", "y "),
        ("rearview record --last my", ""),
        ("rearview record --sampler pt", "race "),
        ("rearview record --on-slow ns::f=20ms -- sha256s", "um "),
        ("rearview record --last=1s rearview stop --n", "ame "),
        ("rearview record -a -- rearview report --sy", "mfs "),
        ("rearview-tracegen -o my", "\\ symbols/"),
    ]:
        assert bash.line_after(f"{typed}\t") == typed + rest


@pytest.mark.parametrize(
    ("start", "rest", "some"),
    [
        ("export --format", "absent.rv", {"perfetto", "jsonl", "folded", "pprof", "svg"}),
        ("report --by", "absent.rv", {"process", "cgroup"}),
        ("record --clock", "-- ./absent", {"mono", "mono_raw", "boot"}),
        ("record --branches", "-- ./absent", {"any", "call", "stack"}),
    ],
)
def test_what_bash_offers_for_a_value_is_accepted(rv, bash, start, rest, some):
    offers = bash.offers(f"rearview {start} ")
    assert offers >= some
    rv.run(*start.split(), "nonsense", *rest.split(), status=2)
    for word in offers:
        assert f"'{word}'" not in rv.run(*start.split(), word, *rest.split(), status=None).stderr


def test_bash_completes_the_names_of_recorders(rv, bash):
    rv.start_recording(*rv.named, "--", "cat")
    assert json.loads(rv.control("status", "--json").stdout)["name"] == rv.folder.name
    assert rv.folder.name in bash.offers("rearview dump --name ")


@as_root
def test_bash_completes_processes_and_takes_their_names_as_text(rv):
    script = "cp /bin/cat '$(>ran) x'; mkfifo p; ./'$(>ran) x' p & exec \"$@\""
    alone = "unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", script, "-"
    bash = Bash(rv, under=alone)
    wait_until(lambda: "ran" in bash.line_after("rearview record -p \x1b*"), "the process")
    assert {"1", "bash"} <= bash.offers("rearview record -p ")
    bash.line_after(bash.line_after("rearview record -p \x1b*").replace("rearview", ":") + "\n")
    assert "ran" not in rv.files()
    os.close(bash.terminal)


def exports(library):
    lines = tool("nm", "--dynamic", "--defined-only", library).splitlines()
    return {line.split()[2] for line in lines if line.split()[1] != "A"}


def test_the_library_exports_what_its_headers_declare_and_needs_only_libc(rv, stage):
    include = TESTS.parent / "include"
    source = rv.folder / "all.c"
    source.write_text("".join(f'#include "{path}"\n' for path in include.glob("rearview/*.h")))
    tool("gcc", f"-I{include}", "-fsyntax-only", "-aux-info", rv.folder / "declared", source)
    declared = re.findall(r"extern [^(]*\b(rearview_\w+) \(", (rv.folder / "declared").read_text())
    declared += re.findall(r"extern [^(;]*\b(rearview_\w+);", tool("cpp", f"-I{include}", source))

    library = stage.runtime / "trace/librearview.so"
    ours = exports(library) - {"mlockall", "prctl"}  # Those stand in for the C library's.
    versioned = [re.fullmatch(r"(\w+)@@REARVIEW_[\d.]+", symbol) for symbol in ours]
    assert {match[1] for match in versioned} == set(declared)
    assert "rearview_begin@@REARVIEW_0.1" in exports(library)
    names = re.findall(r"(?:NEEDED|SONAME).*\[(.*)\]", tool("readelf", "-d", library))
    assert {name for name in names if "ld-linux" not in name} == {"libc.so.6", "librearview.so.0"}


def test_the_parts_export_only_their_entry_points(stage):
    layer = exports(stage.runtime / "vulkan/libVkLayer_rearview.so")
    assert layer == {"vkNegotiateLoaderLayerInterfaceVersion"}
    # All that the call tracer exports stands in front of the C library's own.
    libc = tool("gcc", "-print-file-name=libc.so.6").strip()
    theirs = {symbol.partition("@")[0] for symbol in exports(libc)} | {"_dl_find_object"}
    assert exports(stage.runtime / "calls/librearview-calls.so") <= theirs
