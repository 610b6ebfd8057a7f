"""--lines: source lines and inlined calls, by the source's own marks and by addr2line."""

import json
import re
import shutil
from collections import Counter

import pytest

from harness import caught, retried, retried_from, tool
from harness.elf import build_id, stripped_copy
from harness.kernel import run_perf
from harness.perfetto import query
from harness.pprof import Profile
from harness.stage import TESTS

SOURCE = TESTS / "programs" / "inlined.cc"
LINE = {
    mark[1]: number
    for number, text in enumerate(SOURCE.read_text().splitlines(), 1)
    if (mark := re.search(r"// ([A-Z]+)$", text))
}
GRIND, TURN = "mill::Stone<long>::grind", "mill::turn"
WITH_ID = ("-g", "-Wl,--build-id")


def export(rv, *arguments, path="out.rv", **options):
    return rv.run("export", path, "--lines", *arguments, **options)


def events(rv, *arguments, **options):
    lines = export(rv, "--format", "jsonl", *arguments, **options).stdout.splitlines()
    return [json.loads(line) for line in lines]


def frames_of(event):
    """(function, line, whether it is inlined) for the frames in the source file."""
    return [
        (name, place["line"], place.get("inlined", False))
        for name, place in zip(event["stack"], event["lines"], strict=True)
        if place.get("file") == str(SOURCE)
    ]


def check_lines(rv, *arguments, **options):
    found = events(rv, *arguments, **options)
    stacks = [frames_of(event) for event in found if TURN in event.get("stack", [])]
    hot = caught([stack for stack in stacks if stack[-1][1] == LINE["HOT"]], "the hot line")
    for stack in hot:
        assert stack in [
            [
                ("main", LINE["SHIFT"], False),
                ("shift", LINE[call], True),
                (TURN, LINE["GRIND"], False),
                (GRIND, LINE["HOT"], True),
            ]
            for call in ("TURN", "AGAIN")
        ]


def record(rv, seconds, program=None):
    recording = rv.record("--", program or rv.program("inlined", *WITH_ID), seconds)
    recording.samples_in(TURN, at_least=8)
    return recording


@pytest.mark.parametrize("flags", ["-gdwarf-5", "-gdwarf-4 -gz -no-pie", "-gsplit-dwarf", "-flto"])
@retried
def test_each_kind_of_dwarf(rv, seconds, flags):
    record(rv, seconds, rv.program("inlined", *WITH_ID, *flags.split()))
    check_lines(rv)


@retried
def test_dwarf_compressed_with_zstd(rv, seconds):
    program = rv.copy(rv.program("inlined", *WITH_ID))
    tool("objcopy", "--compress-debug-sections=zstd", program)
    record(rv, seconds, program)
    check_lines(rv)


@pytest.mark.parametrize(("version", "packer"), [("-gdwarf-4", "dwp"), ("-gdwarf-5", "llvm-dwp")])
@retried
def test_split_dwarf_in_a_package(rv, seconds, version, packer):
    """Another unit comes first, so that the program's lies further on in every section."""
    (rv.folder / "first.cc").write_text('const char *first(int n) { return n ? "a" : "b"; }')
    compiler = "g++" if packer == "dwp" else "clang++"
    flags = "-O2", "-w", version, "-gsplit-dwarf", "-fno-optimize-sibling-calls"
    rv.spawn(compiler, *flags, "-Dnoipa=noinline", "-c", "first.cc", SOURCE).wait(0)
    rv.spawn("g++", *WITH_ID, "first.o", "inlined.o", "-o", "program").wait(0)
    record(rv, seconds, rv.folder / "program")
    expected = events(rv)
    assert any(GRIND in event.get("stack", []) for event in expected)
    rv.spawn(packer, "first.dwo", "inlined.dwo", "-o", "packed").wait(0)
    for path in rv.folder.glob("*.dwo"):
        path.unlink()
    assert "split DWARF is not here" in export(rv, "--format", "jsonl").stderr
    (rv.folder / "packed").rename(rv.folder / "program.dwp")
    assert events(rv) == expected


@retried
def test_without_the_index_that_clang_leaves_out(rv, seconds):
    program = rv.copy(rv.program("inlined", *WITH_ID))
    tool("objcopy", "--remove-section=.debug_aranges", program)
    record(rv, seconds, program)
    check_lines(rv)


@retried
def test_perf_data_agrees_with_addr2line(rv, seconds):
    program = rv.program("inlined", *WITH_ID, "-gdwarf-4", "-gz", "-no-pie")
    options = "-q", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "--call-graph", "dwarf"
    run_perf(rv, "record", *options, "--", program, seconds)
    script = run_perf(
        rv, "script", "-i", "perf.data", "-f", "-G", "-F", "ip,dso"
    ).stdout.splitlines()
    samples = [event for event in events(rv, path="perf.data") if event["type"] == "sample"]
    own = [
        (line.split()[0], s) for line, s in zip(script, samples, strict=True) if "inlined" in line
    ]
    caught(own, "samples in the program", at_least=8)
    answers = {address: tool("addr2line", "-i", "-e", program, address) for address in dict(own)}
    for address, sample in own:
        expected = re.findall(r"(?m)^(.*):(\d+)", answers[address])
        found = [(place.get("file"), str(place.get("line"))) for place in sample["lines"][::-1]]
        assert found[: len(expected)] == expected
    check_lines(rv, path="perf.data")


@retried_from(0.1)
def test_the_report(rv, seconds):
    recording = record(rv, seconds)
    recording.samples_in(TURN, at_least=50)
    recording.blocks_in("main")
    report = json.loads(rv.run("report", "out.rv", "--lines", "--json").stdout)
    samples = [event for event in events(rv) if event["type"] == "sample"]
    places = [[place for place in sample.get("lines", []) if "line" in place] for sample in samples]
    expected = Counter((known[-1]["file"], known[-1]["line"]) for known in places if known)
    found = Counter()
    for row in report["lines"]:
        found[row["file"], row["line"]] += row["samples"]
    assert found == expected
    # How the two lines share the loop's samples is up to the processor.
    assert found[str(SOURCE), LINE["HOT"]] + found[str(SOURCE), LINE["LOOP"]] > len(samples) / 2

    # Calls from two lines are still one function, and one branch of the tree.
    (turn,) = [row for row in report["functions"] if row["name"] == TURN]
    assert turn["total_samples"] == recording.function(TURN)["total_samples"]
    assert [row["name"] for row in report["call_tree"]].count(GRIND) == 1
    text = rv.run("report", "out.rv", "--lines").stdout
    in_loop = rf"%  inlined.cc:({LINE['HOT']}|{LINE['LOOP']}) +{GRIND}\n"
    assert re.search(in_loop, text.partition("Source lines")[2])
    assert f"main (inlined.cc:{LINE['NAP']})" in text.partition("Where threads blocked")[2]
    assert "inlined.cc" not in recording.text and "lines" not in recording.report


def test_a_trigger_keeps_its_function(rv):
    rv.record("--on-call", "start_work", "--", rv.program("inlined", *WITH_ID), 0)
    text = rv.run("report", "out.rv", "--lines").stdout
    assert f"  from main (inlined.cc:{LINE['START']})\n" in text


@retried
def test_each_format(rv, seconds):
    record(rv, seconds)
    check_lines(rv)
    turn, grind = f"{TURN} (inlined.cc:{LINE['GRIND']})", f"{GRIND} (inlined.cc:{LINE['HOT']})"
    assert f";{turn};{grind}_[i]" in export(rv, "--format", "folded").stdout
    assert f"grind (inlined.cc:{LINE['HOT']}) [inlined]" in export(rv, "--format", "svg").stdout

    export(rv, "-o", "out.pprof")
    location = [(TURN, str(SOURCE), LINE["GRIND"]), (GRIND, str(SOURCE), LINE["HOT"])]
    assert any(location in sample.locations for sample in Profile(rv.folder / "out.pprof").samples)

    export(rv, "-o", "out.pftrace")
    rows = query(
        rv.folder / "out.pftrace",
        frames=("name", "from stack_profile_frame"),
        slices=("name", "from slice"),
    )
    assert [grind] in rows["frames"] and [GRIND] in rows["slices"]


@pytest.mark.parametrize("way", ["debuglink", "build id", "build id alone", "symfs"])
@retried
def test_debug_info_is_found_later(rv, seconds, way):
    program = rv.program("inlined", *WITH_ID)
    identity, ran = build_id(program), rv.copy(program)
    places = {"debuglink": "inlined.debug", "symfs": "files/inlined"}
    debug = rv.folder / places.get(way, f"files/.build-id/{identity[:2]}/{identity[2:]}.debug")
    tool("objcopy", "--only-keep-debug", program, aside := rv.folder / "inlined.debug")
    tool("objcopy", "--strip-debug", f"--add-gnu-debuglink={aside}", ran)
    aside = aside.rename(rv.folder / "aside")
    record(rv, seconds, ran)
    assert re.search("no source lines for.* inlined", export(rv, "--format", "folded").stderr)

    debug.parent.mkdir(parents=True, exist_ok=True)
    aside.rename(debug)
    if way in ("build id alone", "symfs"):
        ran.unlink()
    folders = {"REARVIEW_DEBUG_DIRS": rv.folder / "files"}
    check_lines(rv, *(("--symfs", "files") if way == "symfs" else ()), env=folders)


@retried_from(0.05)
def test_a_stripped_program_gets_its_names_back(rv, seconds):
    program = rv.program("inlined", *WITH_ID)
    caught(rv.record("--", stripped_copy(rv, program), seconds).samples, "samples", at_least=30)
    folded = export(rv, "--format", "folded", "--symfs", program.parent).stdout
    assert f";{TURN} (inlined.cc:{LINE['GRIND']});{GRIND} " in folded


@pytest.mark.parametrize("identity", ["-Wl,--build-id", "-Wl,--build-id=none"])
@retried
def test_another_build_gives_no_lines(rv, seconds, identity):
    program = rv.copy(rv.program("inlined", "-g", identity))
    record(rv, seconds, program)
    if identity.endswith("none"):
        check_lines(rv, "--symfs", "/")
    shutil.copy(rv.program("inlined", *WITH_ID, "-gdwarf-4", "-gz", "-no-pie"), program)
    result = export(rv, "--format", "folded")
    assert TURN in result.stdout and "inlined.cc" not in result.stdout
    assert re.search("no source lines for.* inlined", result.stderr)


@retried
def test_damaged_dwarf_costs_only_lines(rv, seconds):
    program = rv.copy(rv.program("inlined", *WITH_ID))
    recording = record(rv, seconds, program)
    original = program.read_bytes()
    sections = re.findall(r"\.debug_\w+ +\w+ +\w+ (\w+) (\w+)", tool("readelf", "-SW", program))
    assert len(sections) > 4
    for offset, size in ((int(word, 16) for word in section) for section in sections):
        for step in 13, 211:
            damaged = bytearray(original)
            for at in range(offset + step, offset + size, step):
                damaged[at] ^= at & 0xFF
            program.write_bytes(damaged)
            lines = export(rv, "--format", "folded").stdout.splitlines()
            assert sum(int(line.split()[-1]) for line in lines) == len(recording.samples)


@pytest.mark.parametrize("section", ["debug_str", "debug_line_str"])
@retried
def test_dwarf_strings_with_no_end_give_no_lines(rv, seconds, section):
    program = rv.copy(rv.program("inlined", *WITH_ID))
    record(rv, seconds, program)
    assert "inlined.cc:" in export(rv, "--format", "folded").stdout
    place = re.search(rf"\.{section} +\w+ +\w+ (\w+) (\w+)", tool("readelf", "-SW", program))
    damaged = bytearray(program.read_bytes())
    damaged[int(place[1], 16) + int(place[2], 16) - 1] = ord("x")
    program.write_bytes(damaged)
    result = export(rv, "--format", "folded")
    assert "inlined.cc:" not in result.stdout
    assert re.search("no source lines for.* inlined", result.stderr)
