"""Functions get their names from wherever a distribution keeps them, and never a wrong one."""

import json
import lzma
import os
import re

import pytest

from harness import as_each_user, as_nobody, as_root, caught, has_calls, retried, tool
from harness.elf import build_id, nameless, stripped_copy
from harness.perfetto import query

CHAIN = ("main", "outer", "middle", "inner")


def check_named(recording, calls=CHAIN):
    for sample in recording.samples_in(calls[-1]):
        assert has_calls(sample, *calls), sample["stack"]


def debug_file(program, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    tool("objcopy", "--only-keep-debug", program, path)
    return path


@retried
def test_dynsym(rv, seconds):
    check_named(rv.record("--", stripped_copy(rv, rv.program("chain", "-rdynamic")), seconds))


@pytest.mark.parametrize("place", ["chain.debug", ".debug/chain.debug"])
@pytest.mark.parametrize("identity", ["-Wl,--build-id", "-Wl,--build-id=none"])
@retried
def test_debuglink(rv, seconds, place, identity):
    program = rv.program("chain", identity)
    stripped = stripped_copy(rv, program)
    tool("objcopy", f"--add-gnu-debuglink={debug_file(program, rv.folder / place)}", stripped)
    check_named(rv.record("--", stripped, seconds))


@pytest.mark.parametrize("identity", ["-Wl,--build-id", "-Wl,--build-id=none"])
@retried
def test_the_debug_file_of_another_build_is_not_used(rv, seconds, identity):
    program, link = rv.program("chain", identity), rv.folder / "chain.debug"
    stripped = stripped_copy(rv, program)
    tool("objcopy", f"--add-gnu-debuglink={debug_file(program, link)}", stripped)
    debug_file(rv.program("chain", identity, '-DLABEL="impostor"'), link)
    recording = rv.record("--", stripped, seconds)
    assert not [sample for sample in recording.samples if "impostor" in sample["stack"]]
    check_named(recording, nameless(program, *CHAIN))


@as_each_user
@retried
def test_build_id(rv, seconds):
    program = rv.program("chain", "-Wl,--build-id")
    identity, root = build_id(program), rv.folder / "debug"
    debug_file(program, root / ".build-id" / identity[:2] / f"{identity[2:]}.debug")
    folders = {"REARVIEW_DEBUG_DIRS": f"{rv.folder}/absent:{root}"}
    check_named(rv.record("--", stripped_copy(rv, program), seconds, env=folders))


def with_minidebuginfo(rv, program, change=bytes):
    packed = debug_file(program, rv.folder / "mini")
    packed.write_bytes(change(lzma.compress(packed.read_bytes())))
    stripped = stripped_copy(rv, program)
    tool("objcopy", f"--add-section=.gnu_debugdata={packed}", stripped)
    packed.unlink()
    return stripped


@retried
def test_minidebuginfo(rv, seconds):
    check_named(rv.record("--", with_minidebuginfo(rv, rv.program("chain")), seconds))


@retried
def test_damaged_minidebuginfo_costs_only_the_names(rv, seconds):
    program = rv.program("chain")
    damaged = with_minidebuginfo(rv, program, lambda packed: packed[: len(packed) // 2])
    check_named(rv.record("--", damaged, seconds), nameless(program, *CHAIN))


@retried
def test_a_nameless_function_does_not_take_its_neighbours_name(rv, seconds):
    program = rv.program("chain", "-fno-toplevel-reorder")
    recording = rv.record("--", stripped_copy(rv, program, "--strip-symbol=inner"), seconds)
    assert not [sample for sample in recording.samples if "neighbour" in sample["stack"]]
    check_named(recording, ("main", "outer", "middle", *nameless(program, "inner")))


@retried
def test_cxx(rv, seconds):
    recording = rv.record("--", rv.program("templates"), seconds)
    names = {name for sample in recording.samples for name in sample["stack"] if "Basket" in name}
    (name,) = caught(names, "a sample in Basket")
    assert name.partition("(")[0] == "shop::Basket<int>::total"


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
        ("_ZN4shop15Basket$LT$T$GT$5total17h5f2c91d07be4a638E", "shop::Basket<T>::total"),
        ("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"),
        ("_RINvNtC3std3mem8align_ofdE", "std::mem::align_of::<f64>"),
        ("_Znot_mangled_at_all", "_Znot_mangled_at_all"),
    ],
)
@retried
def test_rust(rv, seconds, symbol, name):
    recording = rv.record("--", rv.program("chain", f'-DLABEL="{symbol}"'), seconds)
    assert name in {s["stack"][-1] for s in recording.samples_in("middle", at_least=5)}


@as_root
@retried
def test_a_binary_deleted_before_the_attach(rv, seconds):
    program = rv.copy(rv.program("chain"))
    target = rv.spawn(program, seconds, "wait").wait_for("ready")
    program.unlink()
    recorder = rv.start_recording("-p", target.pid)
    target.send()
    check_named(recorder.finish())


@as_nobody
@retried
def test_a_binary_replaced_before_the_attach_lends_no_names(rv, seconds):
    program = rv.copy(rv.program("chain"))
    target = rv.spawn(program, seconds, "wait").wait_for("ready")
    os.replace(rv.copy(rv.program("chain", '-DLABEL="impostor"'), "new"), program)
    recorder = rv.start_recording("-p", target.pid)
    target.send()
    check_named(recorder.finish())


@as_each_user
@retried
def test_a_recording_needs_no_binaries(rv, seconds):
    program = rv.copy(rv.program("chain"))
    target = rv.spawn(program, seconds, "wait").wait_for("ready")
    recorder = rv.start_recording("-p", target.pid)
    program.unlink()
    target.send()
    check_named(recorder.finish())


# Short enough for a thread's name. The last two bytes of it are not UTF-8.
HOSTILE = b'<"\\\n\x1b[31m;\x07>\xff\xc3'
AS_TEXT = HOSTILE.decode(errors="replace")


def record_hostile_names(rv, seconds):
    """The process, its thread, its module and its busy function all have the name."""
    program = rv.copy(rv.program("chain"), os.fsdecode(HOSTILE))
    tool("objcopy", "--redefine-sym", b"inner=" + HOSTILE, program)
    recording = rv.record("--", program, seconds)
    recording.samples_in("middle", at_least=5)
    return recording


def check_harmless(output):
    text = output.decode()  # Strictly.
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", text), text
    return text


@retried
def test_hostile_names_stay_text_for_a_terminal(rv, seconds):
    recording = record_hostile_names(rv, seconds)
    for output in recording.recorder.stderr_bytes, rv.run("report", recording.path).stdout_bytes:
        lines = [line for line in check_harmless(output).splitlines() if "[31m" in line]
        assert len(lines) >= 2
        assert all('<"' in line for line in lines), "a name was split over two lines"


@retried
def test_hostile_names_stay_text_in_json(rv, seconds):
    recording = record_hostile_names(rv, seconds)
    report = json.loads(check_harmless(rv.run("report", "--json", recording.path).stdout_bytes))
    assert report["threads"][0]["name"] == AS_TEXT
    assert recording.function(AS_TEXT)["module"] == f"{rv.folder}/{AS_TEXT}"
    check_harmless(recording.export("jsonl"))
    assert {sample["thread"] for sample in recording.samples_in(AS_TEXT)} == {AS_TEXT}


@retried
def test_hostile_names_stay_one_frame_in_folded_stacks(rv, seconds):
    folded = check_harmless(record_hostile_names(rv, seconds).export("folded"))
    assert all(re.fullmatch(r".+ \d+", line) for line in folded.splitlines())
    frames = set(re.findall(r";middle;([^;\n]+?)(?:;| \d+\n)", folded))
    assert any(frame.startswith('<"') and ">" in frame for frame in frames), frames


@retried
def test_hostile_names_stay_text_in_perfetto(rv, seconds):
    rv.run("export", record_hostile_names(rv, seconds).path, "-o", "out.pftrace")
    tables = "thread", "process", "slice", "stack_profile_frame"
    found = query(rv.folder / "out.pftrace", **{t: ("hex(name)", f"from {t}") for t in tables})
    for table in tables:
        assert AS_TEXT in {bytes.fromhex(name).decode() for (name,) in found[table]}, table


def test_a_hostile_name_in_an_error_stays_text(rv):
    for arguments in ("record", "-p"), ("record", "--"), ("report",):
        failed = rv.run(*arguments, os.fsdecode(HOSTILE[::-1]), status=1)
        assert len(check_harmless(failed.stderr_bytes).splitlines()) == 1
