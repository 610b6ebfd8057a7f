"""Stacks reach their root in code as distributions ship it, and say so when they do not."""

import platform

import pytest

from harness import as_each_user, caught, has_calls, retried, retried_from, tool
from harness.elf import nameless, stripped_copy
from harness.stage import TESTS

CHAIN = ("main", "outer", "middle", "inner")
NO_CFI = ("-fno-omit-frame-pointer", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")


def check_whole(samples, *calls):
    for sample in samples:
        assert has_calls(sample, *calls), sample["stack"]
        assert sample["complete"] and sample["stack"][0] == "_start", sample["stack"]


@pytest.mark.parametrize(
    "flags",
    [
        "-pie",
        "-no-pie",
        "-O0",
        "-fno-omit-frame-pointer",
        "-static",
        "-static-pie",
        "-fuse-ld=gold",
    ],
)
@retried
def test_every_way_of_building(rv, seconds, flags):
    recording = rv.record("--", rv.program("chain", flags), seconds)
    check_whole(recording.samples_in("inner"), *CHAIN)


@retried
def test_cfi_only_in_debug_frame(rv, seconds):
    program = rv.program("chain", "-g", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
    check_whole(rv.record("--", program, seconds).samples_in("inner"), *CHAIN)


@as_each_user
@pytest.mark.parametrize("flags", ["-pie", "-static"])
@retried
def test_stripped_code_without_frame_pointers(rv, seconds, flags):
    program = rv.program("chain", flags)
    start, *calls = nameless(program, "_start", *CHAIN)
    recording = rv.record("--", stripped_copy(rv, program), seconds)
    for sample in recording.samples_in(calls[-1]):
        assert has_calls(sample, *calls)
        assert sample["complete"] and sample["stack"][0] == start


@as_each_user
@retried
def test_frame_pointers_bridge_code_without_cfi(rv, seconds):
    library = rv.library("no_cfi", *NO_CFI)
    recording = rv.record("--", rv.program("stacks"), seconds, "library", library)
    calls = "main", "call_library", "bare_outer", "bare_inner", "leaf"
    check_whole(recording.samples_in("leaf"), *calls)


@retried
def test_code_with_neither_cfi_nor_frame_pointers_is_never_passed_off_as_whole(rv, seconds):
    library = rv.library("no_cfi", *NO_CFI, "-fomit-frame-pointer")
    recording = rv.record("--", rv.program("stacks"), seconds, "library", library)
    calls = "main", "call_library", "bare_outer", "bare_inner", "leaf"
    for sample in recording.samples_in("leaf"):
        assert has_calls(sample, *calls[-2:])
        if sample["complete"] or platform.machine() == "x86_64":
            check_whole([sample], *calls)


@as_each_user
@retried
def test_through_a_signal_handler(rv, seconds):
    samples = rv.record("--", rv.program("stacks"), seconds, "signal").samples_in("leaf")
    check_whole(samples, "on_signal", "leaf")
    check_whole(samples, "main", "interrupted")


@as_each_user
@retried
def test_out_of_the_vdso(rv, seconds):
    recording = rv.record("--", rv.program("stacks"), seconds, "vdso")
    rows = [row for row in recording.report["functions"] if "vdso" in row["module"]]
    busiest = max(caught(rows, "a sample in the vdso"), key=lambda row: row["self_samples"])
    check_whole(recording.samples_in(busiest["name"], at_least=5), "main", "read_clock")


@retried
def test_out_of_a_plt_entry(rv, seconds):
    program = rv.program("in_plt", "-fno-builtin", "-fno-pie", "-no-pie", "-Wl,-z,lazy")
    samples = rv.record("--", program, seconds).samples_in("labs@plt", 20)
    check_whole(samples, "main", "call_through_plt", "labs@plt")


@retried
def test_a_thousand_longjmps_leave_the_depth_bounded(rv, seconds):
    samples = rv.record("--", rv.program("stacks"), seconds, "longjmp").samples_in("descend", 20)
    depths = [sample["stack"].count("descend") for sample in samples]
    assert max(depths) == 5
    # Halfway through longjmp, the registers belong to neither frame.
    spinning = [s for s in samples if s["stack"][-1] == "descend"]
    check_whole(caught(spinning, "a sample in descend"), "main", "jump_often", "descend")


@as_each_user
@retried
def test_recursion_through_40_kib_is_whole_with_a_larger_stack_size(rv, seconds):
    command = rv.program("stacks"), seconds, "recurse", 40
    samples = rv.record("--stack-size", "64K", "--", *command).samples_in("leaf")
    check_whole(samples, "main", *["recurse"] * 40, "leaf")


@pytest.mark.parametrize(
    ("size", "kib", "levels"), [(None, 32, 40), ("4K", 4, 10), ("64K", 64, 99)]
)
@retried
def test_a_deeper_stack_is_whole_or_marked_as_cut(rv, seconds, size, kib, levels):
    options = ("--stack-size", size) if size else ()
    recording = rv.record(*options, "--", rv.program("stacks"), seconds, "recurse", levels)
    samples = recording.samples_in("leaf")
    cut = [sample for sample in samples if not sample["complete"]]
    check_whole([s for s in samples if s["complete"]], "main", *["recurse"] * levels, "leaf")
    for sample in cut:
        callers = sample["stack"][: sample["stack"].index("leaf")]
        assert set(callers) == {"recurse"}
        assert kib - 3 <= len(callers) <= kib + 1
    if cut:
        assert recording.report["complete_samples"] <= recording.report["samples"] - len(cut)
        assert "cut short" in recording.text
        assert ("--stack-size" in recording.text) == (kib < 64)  # The kernel allows no more.


@pytest.mark.parametrize("start", ["makecontext", "made-up", "zero"])
@retried
def test_a_fibre_is_whole_from_its_own_start(rv, seconds, start):
    for sample in rv.record("--", rv.program("fibre"), seconds, start).samples_in("fibre_work"):
        stack = sample["stack"]
        assert sample["complete"] and has_calls(sample, "fibre_body", "fibre_work"), stack
        assert stack.index("fibre_body") == (start != "zero"), stack
        assert start != "made-up" or stack[0] == "fibre_exit"


@pytest.mark.parametrize("flags", ["-pie", "-static"])
@retried
def test_through_musl_which_has_neither_cfi_nor_frame_pointers(rv, seconds, flags):
    if platform.machine() != "x86_64":
        pytest.skip("frames are inferred from code only on x86-64")
    program = rv.folder / "in_libc"
    tool(
        "musl-gcc",
        "-O2",
        "-fno-optimize-sibling-calls",
        flags,
        TESTS / "programs/in_libc.c",
        "-o",
        program,
    )
    recording = rv.record("--", program, seconds)
    for function, root, caller in (
        ("compare", "_start", "sort_numbers"),
        ("on_signal", "_start", "raise_signal"),
        ("in_thread", None, "in_thread"),
    ):
        for sample in recording.samples_in(function):
            stack = sample["stack"]
            assert sample["complete"] and caller in stack and root in (None, stack[0]), stack
    for wait in recording.blocks_in("doze"):
        assert wait["complete"] and has_calls(wait, "main", "doze", "usleep"), wait["stack"]
        assert "memset" not in wait["stack"]  # It has no size, and the system call follows it.


@retried
def test_cfi_only_in_the_debug_file(rv, seconds):
    built = rv.program("chain", "-g", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
    program, debug = rv.folder / "chain", rv.folder / "chain.debug"
    tool("objcopy", "--only-keep-debug", "--compress-debug-sections=zstd", built, debug)
    tool("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", built, program)
    check_whole(rv.record("--", program, seconds).samples_in("inner"), *CHAIN)


@pytest.mark.parametrize("is_launched", [True, False])
@retried
def test_text_that_is_remapped_onto_anonymous_memory(rv, seconds, is_launched):
    if is_launched:
        recording = rv.record("--", rv.program("remapped"), seconds)
    else:
        target = rv.spawn(rv.program("remapped"), 60).wait_for("ready")
        recording = rv.record("-p", target.pid, "-d", f"{seconds}s")
    check_whole(recording.samples_in("after_the_move", at_least=5), "main", "after_the_move")


@retried_from(0.05)
def test_a_larger_stack_size_is_not_advised_for_code_that_cannot_be_unwound(rv, seconds):
    recording = rv.record("--", rv.program("fibre"), seconds, "unmapped")
    assert not any(sample["complete"] for sample in recording.samples_in("fibre_work", 10))
    assert "cut short" in recording.text and "--stack-size" not in recording.text
