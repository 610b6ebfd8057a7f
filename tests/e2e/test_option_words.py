"""Options as shells and people hand them over."""

import platform

import pytest


@pytest.mark.parametrize("words", [["{} {}"], ["{}\n{}\n"], ["{}, {}"], ["{0}", "{1}"]])
def test_a_list_of_ids(rv, words):
    pids = [rv.spawn("cat").pid for _ in range(2)]
    recording = rv.record("-p", *(word.format(*pids) for word in words), "-d", "10ms")
    assert {thread["pid"] for thread in recording.report["threads"]} == set(pids)


@pytest.mark.parametrize(("word", "name"), [("-o=a.rv", "a.rv"), ("--output=~/b.rv", "b.rv")])
def test_an_attached_value(rv, word, name):
    rv.require_perf()
    rv.run("record", word, "--", "true")
    assert rv.files() == [name]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 hardware is patched")
@pytest.mark.parametrize("words", [("inner", "--"), ("inner",), ()])
def test_an_optional_value_after_a_space(rv, words):
    recording = rv.record("--calls", *words, rv.program("chain"), 0.001)
    names = {call["name"] for call in recording.slices("call")}
    assert "inner" in names and ("main" in names) == (not words)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["-p", ""], "pidof or pgrep"),
        (["-p", "--on-busy", "1s"], "needs a value before --on-busy"),
        (["-o", "--", "true"], "needs a value before --"),
        (["-output", "x.rv", "true"], "two dashes: --output"),
        (["--keep-slowst", "3"], "did you mean --keep-slowest?"),
        (["--stream=yes"], "takes no value"),
    ],
)
def test_the_message_names_the_real_cause(rv, words, cause):
    assert cause in rv.run("record", *words, status=2).stderr
