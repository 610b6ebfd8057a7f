"""The flame graph, as Chromium draws it and as a person uses it."""

import re
from collections import Counter
from xml.etree import ElementTree

import pytest

from harness import MS, caught, retried, retried_from, tool
from harness.browser import Browser
from harness.stage import TESTS

SVG = "{http://www.w3.org/2000/svg}"
MATCH_COLOUR = [229, 138, 240]

FRAMES = """[...document.querySelectorAll('#frames > svg')].map((frame) => {
    const [rect, text] = [frame.querySelector('rect'), frame.querySelector('text')];
    const {x, y, width} = rect.getBoundingClientRect();
    return {name: text.textContent, x, y, width, hasLabel: text.getBoundingClientRect().width > 0,
            colour: getComputedStyle(rect).fill.match(/\\d+/g).map(Number)};
}).filter((frame) => frame.width > 0)"""

HOSTILE = (
    "</text></svg><script>console.log(1)</script>",
    '"><image href="x" onerror="console.log(2)"/>',
    "]]><!-- &amp; &x; <?a?> ' %s",
    "operator[](.*\\ 日本語",
    "\x1b[31m\n\u202e\ufffe\uffff",
)


@pytest.fixture(scope="module")
def browser():
    browser = Browser()
    yield browser
    browser.close()


class Graph:
    def __init__(self, rv, browser, *arguments, scripts=True):
        rv.run("export", "-o", "graph.svg", *arguments)
        self.browser = browser
        browser.open(rv.folder / "graph.svg", scripts)

    @property
    def frames(self):
        return self.browser.evaluate(FRAMES)

    def frame(self, name):
        found = [frame for frame in self.frames if frame["name"] == name]
        assert found, f"there is no frame for {name}"
        return max(found, key=lambda frame: frame["width"])

    def share(self, name):
        return self.frame(name)["width"] / self.frame("all")["width"]

    def middle(self, name):
        frame = self.frame(name)
        return frame["x"] + frame["width"] / 2, frame["y"] + 8

    def text(self, identity):
        return self.browser.evaluate(f"document.getElementById('{identity}').textContent")

    def search(self, query):
        for key in "Escape", "/":
            self.browser.press(key)
        self.browser.type(query)
        return {frame["name"] for frame in self.frames if frame["colour"] == MATCH_COLOUR}


def share_of(recording, *names):
    samples = recording.samples
    inside = [sample for sample in samples if set(names) & set(sample["stack"])]
    return sum(sample["weight"] for sample in inside) / sum(sample["weight"] for sample in samples)


def record_phases(rv, seconds, **options):
    recording = rv.record("--", rv.program("phases"), 3 * seconds, seconds, **options)
    recording.samples_in("early_phase", at_least=20)
    recording.samples_in("late_phase", at_least=8)
    return recording


@pytest.mark.parametrize("scripts", [True, False])
@retried
def test_widths_are_shares_of_the_samples(rv, seconds, browser, scripts):
    recording = record_phases(rv, seconds)
    graph = Graph(rv, browser, "out.rv", scripts=scripts)
    for name in "main", "early_phase", "late_phase":
        assert graph.share(name) == pytest.approx(share_of(recording, name), abs=0.001)
    main, early, late = map(graph.frame, ("main", "early_phase", "late_phase"))
    assert main["y"] < early["y"] == late["y"] and early["hasLabel"]
    assert main["x"] - 0.1 <= early["x"] <= late["x"] - early["width"] + 0.1
    assert late["x"] + late["width"] <= main["x"] + main["width"] + 0.1


@retried
def test_zoom_and_search(rv, seconds, browser):
    recording = record_phases(rv, seconds)
    graph = Graph(rv, browser, "out.rv")
    browser.point(*graph.middle("late_phase"))
    count = len(recording.samples_in("late_phase"))
    assert re.match(rf"late_phase: .*%, {count:,} samples", graph.text("details"))

    browser.click(*graph.middle("late_phase"))
    assert graph.share("late_phase") == graph.share("main") == pytest.approx(1)
    assert "early_phase" not in {frame["name"] for frame in graph.frames}
    browser.click(*graph.middle("main"))
    assert graph.share("early_phase") == pytest.approx(
        share_of(recording, "early_phase") / share_of(recording, "main"), abs=0.001
    )

    # The second has matches inside matches, which count once.
    for query, names in (
        ("Y_PHASE", {"early_phase"}),
        ("/^(main|late_.*e)$/", {"main", "late_phase"}),
    ):
        assert graph.search(query) == names
        shown = float(graph.text("matched").partition("%")[0])
        assert shown == pytest.approx(100 * share_of(recording, *names), abs=0.06)
    assert graph.search("/(/") == set()
    assert graph.share("late_phase") == pytest.approx(share_of(recording, "late_phase"), abs=0.001)
    assert browser.problems == []


@retried
def test_hostile_names_stay_text(rv, seconds, browser):
    program = rv.copy(rv.program("chain"), "<b>&]]>")
    symbols = "_start", "main", "outer", "middle", "inner"
    renames = [f"--redefine-sym={old}={new}" for old, new in zip(symbols, HOSTILE, strict=True)]
    tool("objcopy", *renames, program)
    rv.record("--", program, seconds).samples_in(HOSTILE[-1], at_least=8)
    graph = Graph(rv, browser, "out.rv")
    assert "<b>&]]>" in graph.text("title")
    escaped = r"\x1b[31m\x0a\xe2\x80\xae\xef\xbf\xbe\xef\xbf\xbf"
    for name in *HOSTILE[:-1], escaped:
        assert graph.search(name) == {name}
        browser.point(*graph.middle(name))
        assert graph.text("details").startswith(name)
        browser.click(*graph.middle(name))
    assert (
        browser.evaluate("document.querySelectorAll('script, image, b, parsererror').length") == 1
    )
    assert browser.problems == []
    assert browser.requests == [(rv.folder / "graph.svg").as_uri()]


@retried
def test_blocked_time(rv, seconds, browser):
    recording = rv.record("--", rv.program("waits"), seconds)
    blocks = recording.of_type("blocked")
    slept_ns = sum(block["dur"] for block in recording.blocks_in("sleeps"))
    graph = Graph(rv, browser, "out.rv", "--blocked")
    assert graph.text("title").startswith("Blocked time")
    whole_ns = sum(block["dur"] for block in blocks)
    assert graph.share("sleeps") == pytest.approx(slept_ns / whole_ns, abs=0.001)


def test_a_range_is_coloured_by_what_grew(rv, browser):
    """The recording is stored, since on a busy machine a function's rate can go either way."""
    recording = rv.open(rv.copy(TESTS / "data/answers/dropped-history.rv", "out.rv"))
    early = recording.samples_in("early_phase")
    edge = f"{early[-len(early) // 10]['time'] - recording.report['start_ns']}ns"
    graph = Graph(rv, browser, "out.rv", "--between", edge, "end")
    assert "Red grew" in graph.text("summary")
    assert graph.share("early_phase") < 0.4
    red, _, blue = graph.frame("late_phase")["colour"]
    assert red > blue + 50
    browser.point(*graph.middle("late_phase"))
    assert graph.text("details").endswith("more than the usual 0")

    start_ns, end_ns = recording.report["start_ns"], recording.report["end_ns"]
    edge_ns = start_ns + int(edge.removesuffix("ns"))
    before_ns = sum(sample["weight"] for sample in early if sample["time"] < edge_ns)
    usual_ns = before_ns * (end_ns - edge_ns) / (edge_ns - start_ns)
    during_ns = sum(sample["weight"] for sample in early) - before_ns
    assert during_ns < usual_ns / 2
    red, _, blue = graph.frame("early_phase")["colour"]
    assert blue > red + 10
    browser.point(*graph.middle("early_phase"))
    usual_ms = float(re.search(r"less than the usual (\S+) ms", graph.text("details"))[1])
    assert usual_ms == pytest.approx(usual_ns / MS, rel=0.01)


def drawn(path):
    frames = ElementTree.parse(path).find(f"{SVG}svg[@id='frames']")
    return [(frame.find(f"{SVG}text").text, frame.attrib) for frame in frames]


@retried
def test_inputs_merge_under_their_processes(rv, seconds):
    recordings = {
        name: rv.record("--", rv.program(name), seconds, output=f"{name}.rv")
        for name in ("chain", "phases")
    }
    recordings["chain"].samples_in("inner")
    recordings["phases"].samples_in("main")
    rv.run("export", "chain.rv", "phases.rv", "chain.rv", "-o", "all.svg")
    frames = drawn(rv.folder / "all.svg")
    second_row = {name: int(a["data-cost"]) for name, a in frames if a["y"] == frames[1][1]["y"]}
    cost = {name: recording.report["sampled_ns"] for name, recording in recordings.items()}
    assert second_row == {"chain": 2 * cost["chain"], "phases": cost["phases"]}


@retried_from(0.1)
def test_a_huge_graph_keeps_its_widest_frames(rv, seconds):
    recording = rv.record("-F", 4000, "--", rv.program("maze"), 3 * seconds)
    stacks = {tuple(sample["stack"]) for sample in recording.samples}
    caught(stacks, "stacks, for more than 20,000 frames", at_least=150)
    rv.run("export", "out.rv", "-o", "maze.svg")
    frames = drawn(rv.folder / "maze.svg")
    assert len(frames) == 20000
    assert "narrowest frames are left out" in (rv.folder / "maze.svg").read_text()
    assert Counter(name for name, _ in frames)["main"] >= 1
    assert int(frames[0][1]["data-cost"]) == recording.report["sampled_ns"]


def test_an_empty_graph_says_so(rv, browser):
    rv.record("-F", 1, "--", "true")
    export = rv.run("export", "out.rv", "-o", "graph.svg")
    assert "no samples" in export.stderr
    browser.open(rv.folder / "graph.svg")
    assert "0 samples" in browser.evaluate("document.getElementById('summary').textContent")
    assert browser.problems == []
