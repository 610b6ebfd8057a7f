"""The page in real Chromium, with no network. Its figures are checked against `report --json`."""

import base64
import json
import lzma
import re
import signal
import zlib
from collections import Counter

import pytest

from harness import MS, SECOND, as_root, wait_until
from harness.browser import CTRL, SHIFT
from harness.page import Page, nanoseconds
from harness.stage import TESTS
from harness.story import Story

ANSWERS = TESTS / "data/answers"
WIDTH, HEIGHT = 1280, 640  # What a small laptop leaves a page.
MINUS = "\u2212"
SQL = "UPDATE accounts SET balance = 0"


def near(ns):
    """The page gives three digits."""
    return pytest.approx(ns, rel=0.005)


@pytest.fixture(scope="module")
def browser():
    browser = Page(WIDTH, HEIGHT)
    yield browser
    browser.close()


@pytest.fixture
def page(browser):
    yield browser
    assert browser.problems == []
    assert {url.partition(":")[0] for url in browser.requests} <= {"file", "data"}


def exported(rv, *arguments):
    rv.run("export", *arguments, "-o", "page.html")
    return rv.folder / "page.html"


def report_of(rv, *arguments):
    return json.loads(rv.run("report", "--json", *arguments).stdout)


def data_of(html):
    """All that the page's blocks hold."""
    blocks = re.findall(r'octet-stream" id="[\w-]+">([^<]*)<', html)
    return b"".join(zlib.decompress(base64.b64decode(block)) for block in blocks)


def lock_story(path, odd="", wait_ms=90, args=None, **options):
    """A request waits for a lock, whose holder waits for its disk. `odd` is added to each name."""
    story = Story(400 * MS, target="/opt/server --password=hunter2", host=f"web-1{odd}", **options)
    for tid, name in (100, "worker"), (101, "flusher"), (102, "bystander"):
        story.thread(tid, name + odd)
    request, end_ns = ["main", f"handle_request{odd}"], (210 + wait_ms) * MS
    story.runs(100, 0, 200 * MS, [*request, "parse"])
    story.runs(100, 200 * MS, 210 * MS, [*request, "plan"])
    story.blocks(100, 210 * MS, [*request, "lock_table"], kind="futex", object=f"table_lock{odd}")
    story.blocks(
        101, 0, ["flush", f"sync_log{odd}"], kind="file", name="fdatasync", object="/db/wal"
    )
    story.runs(101, end_ns - 2 * MS, end_ns + MS, ["flush", "unlock_table"])
    story.wakes(101, f"flusher{odd}", 100, end_ns)
    story.runs(100, end_ns, 400 * MS, [*request, "parse"])
    story.blocks(101, end_ns + MS, ["flush", "await_work"])
    story.runs(102, 0, 400 * MS, ["count_sheep"])
    usual = {"usual.count": 1000, "usual.p50_ns": 250_000, "usual.p99_ns": 900_000}
    usual |= {"usual.longest_ns": 2 * MS, "usual.buckets": "0 0 0 0 0 0 9 90 500 380 20 1"}
    args = (args or {}) | {f"label.sql{odd}": SQL + odd} | usual
    story.slow_call(100, 200 * MS, end_ns, request, args)
    return story.write(path)


@pytest.fixture
def lock(rv, page):
    """It is on a machine that has been up for years, so a double cannot hold its times."""
    path = lock_story(rv.folder / "lock.rv", start_ns=2**60 + 12345)
    page.show(exported(rv, path))
    return path


def test_the_first_screen_has_the_answer(rv, page, lock):
    (trigger,) = report_of(rv, lock)["triggers"]
    assert page.text("h1") == f"handle_request took 100 ms. {trigger['summary']}"
    assert ("heading", page.text("h1")) in page.spoken()
    assert page.text(".labels") == f"sql {SQL}"
    assert "400\u00d7 the median of 1,000" in page.text(".usual")
    shown = [nanoseconds(text) for text in page.texts(".cause > summary .figure")]
    assert shown == [near(cause["dur_ns"]) for cause in trigger["causes"]]
    waiter, holder = page.texts(".cause[open] .chain li")
    assert all(word in waiter for word in ("worker (100)", "table_lock", "lock_table"))
    assert all(word in holder for word in ("flusher (101)", "fdatasync", "/db/wal", "sync_log"))
    assert page.texts(".track .name b") == ["worker", "flusher"]
    for bottom in page.each("h1, .labels, .usual, .track", "e.getBoundingClientRect().bottom"):
        assert bottom <= HEIGHT
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    # The arrow bows out to the right of the wait's end, half way between the two threads.
    x = page.at(7 / 8)[0] + 23 - page.box(".plot canvas")["x"]
    between = f"{x - 3}, 60, 7, 1"
    pixels = page.each(".plot canvas", f"[...e.getContext('2d').getImageData({between}).data]")[0]
    assert any(
        red > 150 and green < 100 for red, green in zip(pixels[::4], pixels[1::4], strict=True)
    )


def test_a_waits_stack_shows_more_than_a_terminals_line(rv, page):
    story = Story(100 * MS)
    outer = ["main", *(f"outer_function_{i}" for i in range(12))]
    inner = [f"inner_function_{i}" for i in range(7)]
    story.thread(100, "worker"), story.thread(101, "holder")
    story.blocks(100, 0, outer + inner, kind="futex")
    story.runs(101, 0, 100 * MS, ["hold"])
    story.wakes(101, "holder", 100, 90 * MS)
    story.runs(100, 90 * MS, 100 * MS, ["main"])
    story.slow_call(100, MS, 90 * MS, ["main"], {})
    path = story.write(rv.folder / "deep.rv")
    assert inner[0] not in report_of(rv, path)["triggers"][0]["causes"][0]["chain"][0]["place"]
    frames = ".cause[open] li:first-child .frame"
    assert page.show(exported(rv, path)).texts(frames) == ["main", *inner]
    assert page.push(".chain .more").texts(frames) == ["_start", *outer, *inner]


def test_from_a_wait_to_its_waker_and_back(page, lock):
    page.point(*page.at(0.5, "worker"))
    page.shows(".tooltip", "Blocked on a futex: table_lock Length 90 ms At 210.000 ms")
    page.click(*page.at(0.5, "worker"))
    page.shows(".details", "flusher (101) woke it")
    page.push(".details button", "Go to its waker")
    assert re.match(r"Running Length 3 ms .* flusher \(101\)", page.text(".details"))
    page.evaluate("history.back()")
    page.shows(".details", "table_lock")


def test_zoom_pan_and_select_are_in_the_url(page, lock):
    x, y = page.at(0.5, "worker")
    start, end = page.range_after("view", lambda: page.scroll(x, y, down=-30, modifiers=CTRL))
    assert end - start < 120 * MS and (start + end) / 2 == pytest.approx(250 * MS, abs=MS)
    pixel_ns = (end - start) / page.box(".plot canvas")["width"]
    panned = page.range_after("view", lambda: page.drag((x, y), (x - 100, y)))
    assert panned == pytest.approx([start + 100 * pixel_ns, end + 100 * pixel_ns], abs=pixel_ns)
    swiped = page.range_after("view", lambda: page.scroll(x, y, across=-100))
    assert swiped == pytest.approx([start, end], abs=pixel_ns)
    assert page.range_after("view", lambda: page.press("0")) == [0, 400 * MS]
    first = page.range_after("selection", lambda: page.drag(page.at(0.1), page.at(0.35)))
    assert first == pytest.approx([40 * MS, 140 * MS], abs=MS / 2)
    ends = page.at(0.2, "worker"), page.at(0.25, "worker")
    page.range_after("selection", lambda: page.drag(*ends, modifiers=SHIFT))
    page.shows(".scope", "over the 20 ms selected")
    page.evaluate("history.back()")
    page.shows(".scope", "over the 100 ms selected")
    assert page.url["selection"] == "{}-{}".format(*first)


def test_a_link_restores_the_view_and_a_broken_one_is_ignored(rv, page, lock):
    path = rv.folder / "page.html"
    page.show(path, "#selection=0-50000000&scope=all&chosen=3&tab=inverted")
    assert page.rows() == [("count_sheep", 50 * MS, 50 * MS)]
    page.show(path, "#spike=9&view=7-x&selection=9-1&item=99.99&pinned=z.77&tab=no&measure=no")
    assert "handle_request took" in page.text("h1") and page.texts(".flame")
    page.show(path, f"#view={2**53}-{2**53 + 2}")
    assert page.range_after("view", lambda: page.press("s"))[1] == 400 * MS


def test_threads_are_filtered_and_pinned(page, lock):
    page.push(".timeline button", "Everything")
    assert page.texts(".track .name b") == ["worker", "flusher", "bystander"]
    page.push("[aria-label='Pin bystander 102']")
    page.push(".timeline input").type("flush")
    assert page.painted().texts(".track .name b") == ["bystander", "flusher"]


def test_with_the_keyboard_alone(page, lock):
    for _ in range(40):
        if page.evaluate("document.activeElement.role") != "application":
            page.press("Tab")
    page.press("ArrowDown")
    page.shows(".details", "Blocked on a futex")
    page.press("g")
    page.shows(".details", "Running Length 3 ms")
    assert page.range_after("selection", lambda: page.press("r")) == [298 * MS, 301 * MS]
    start, end = page.range_after("view", lambda: page.press("f"))
    assert page.range_after("view", lambda: page.press("d"))[0] > start
    zoomed = page.range_after("view", lambda: page.press("w"))
    assert zoomed[1] - zoomed[0] < end - start
    page.press("2"), page.press("/"), page.type("UNLOCK")
    page.shows(".scope", "3 ms (50%) matches")
    assert [name for name, _, _ in page.rows()] == ["flush", "unlock_table"]


def test_one_range_against_another(page, lock):
    page.push(".track .name", "worker").push(".profile button", "Inverted")
    page.push(".profile button", "Compare with the rest")
    changes = "[e.querySelector('code').innerText, e.cells[4].innerText]"
    against_rest = dict(page.each("tbody tr", changes))
    assert against_rest == {"[blocked]": "+90 ms", "plan": "+10 ms", "parse": f"{MINUS}100 ms"}
    page.push(".profile button", "Stop comparing").push(".profile button", "Keep as baseline")
    page.press("0"), page.press("r")
    page.shows(".scope", "400 ms selected")
    assert dict(page.each("tbody tr", changes))["plan"] == f"{MINUS}30 ms"


def test_light_and_dark(page, lock):
    def lightness():
        colour = page.painted().evaluate("getComputedStyle(document.documentElement).color")
        ruler = page.each(".plot canvas", "e.getContext('2d').getImageData(1, 1, 1, 1).data[1]")
        return int(re.search(r"\d+", colour)[0]) > 128, ruler[0] > 128

    assert lightness() == (False, True)
    page.push("[aria-label='Light or dark']")
    assert lightness() == (True, False)


def test_names_stay_text(rv, page):
    odd = "</script><img src=x onerror=alert(1)><!--\"'\\"
    page.show(exported(rv, lock_story(rv.folder / "odd.rv", odd)), "#tab=tree")
    page.click(*page.at(0.5, "worker"))
    for part in "h1", ".labels", ".chain", ".top", ".track", ".details", ".call-table":
        page.shows(part, odd)
    assert page.texts("img") == []
    inject = "Object.assign(document.createElement('script'), {text: 'window.ran = 1'})"
    page.evaluate(f"try {{ document.body.append({inject}) }} catch {{}}")
    assert page.evaluate("window.ran") is None
    assert page.evaluate("fetch('data:,x').then(() => 'fetched', () => 'refused')") == "refused"
    page.painted().problems.clear()


def test_the_commands_arguments_are_left_out(rv):
    path = lock_story(rv.folder / "lock.rv")
    assert "hunter2" in report_of(rv, path)["target"]
    with path.open("rb") as file:
        piped = rv.start("export", "-", "--format", "html").send(file.read()).end_input().wait()
    data = data_of(piped.stdout)
    assert b'"target":"server"' in data and b"hunter2" not in data + piped.stdout_bytes
    said = " ".join(piped.stderr.split())
    assert all(word in said for word in ("names of the host", "paths", "labels", "process titles"))


def test_labels_outside_the_range_are_left_out(rv):
    path = lock_story(rv.folder / "lock.rv")
    assert SQL.encode() in data_of(exported(rv, path).read_text())
    data = data_of(exported(rv, path, "--between", "start", "100ms").read_text())
    assert SQL.encode() not in data and b"table_lock" not in data


def test_a_file_that_was_cut_short_says_so(rv, page):
    path = exported(rv, ANSWERS / "on-slow.rv")
    path.write_text(path.read_text().partition('id="columns-0"')[0])
    page.open(path)
    page.evaluate("document.getAnimations().forEach(animation => animation.finish())")
    assert "cut short" in page.text("body")


def test_a_sampled_span_is_not_called_one_call(rv, page):
    page.show(exported(rv, lock_story(rv.folder / "lock.rv", args={"calls": "one or several"})))
    assert page.text("h1").startswith("One or more calls of handle_request took 100 ms.")
    assert page.text(".labels") == f"sql {SQL}"


def test_a_crash(rv, page):
    recorder = rv.start_recording("--", rv.program("mortal")).wait_for("ready")
    recording = recorder.send(b"S").finish(128 + signal.SIGSEGV)
    page.show(exported(rv, recording.path))
    assert page.text("h1") == recording.report["triggers"][0]["summary"]
    assert "SIGSEGV" in page.text("h1") and not page.texts(".labels")


def test_the_headline_claims_no_more_than_the_recording_knows(rv, page):
    calls = report_of(rv, ANSWERS / "calls.rv")["calls"]
    assert calls[0]["name"] in page.show(exported(rv, ANSWERS / "calls.rv")).text("h1")
    assert "too few samples" in page.show(exported(rv, ANSWERS / "waits.rv")).text("h1")
    assert "Killed by signal 9" in page.show(exported(rv, ANSWERS / "killed.rv")).text(".answer")
    report = report_of(rv, ANSWERS / "deep-stacks.rv")
    cut = f"{report['samples'] - report['complete_samples']} of {report['samples']} samples"
    assert cut in page.show(exported(rv, ANSWERS / "deep-stacks.rv")).text(".caveats")


def assert_profile_is_the_reports(page, report):
    """The inverted tree's first rows are the functions' own times."""
    own = Counter()
    for function in report["functions"]:
        own[function["name"]] += function["self_ns"]
    page.push(".profile button", "Inverted").push(".profile button", "Running")
    assert {name: ns for name, ns, _ in page.rows()} == {n: near(ns) for n, ns in (+own).items()}
    assert_waits_are_the_reports(page, report)


def assert_waits_are_the_reports(page, report):
    page.push(".profile button", "Inverted").push(".profile button", "Blocked")
    waits = Counter()
    for site in report["blocked"]:
        waits[site["stack"][-1] if site["stack"] else "[no stack]"] += site["total_ns"]
    assert {name: ns for name, ns, _ in page.rows()} == {n: near(ns) for n, ns in waits.items()}


@pytest.mark.parametrize("between", [(), ("--between", 1, 2)])
def test_with_no_trigger_it_says_where_the_time_went(rv, page, between):
    arguments = ANSWERS / "markers.rv", *between
    report = report_of(rv, *arguments)
    page.show(exported(rv, *arguments))
    assert report["functions"][0]["name"] in page.text("h1")
    running_ns = sum(thread["running_ns"] for thread in report["threads"])
    assert nanoseconds(page.text(".figures")) == near(running_ns)
    assert ("More than in the rest" in page.text(".answer")) == bool(between)
    assert_profile_is_the_reports(page, report)


@as_root
def test_waits_end_where_they_enter_the_kernel(rv, page):
    recording = rv.record("--", "sleep", "0.05")
    assert_waits_are_the_reports(page.show(exported(rv, recording.path)), recording.report)


@pytest.mark.parametrize(("name", "kind"), [("calls.rv", "calls"), ("zones.rv", "zones")])
def test_exact_times_are_the_reports(rv, page, name, kind):
    page.show(exported(rv, ANSWERS / name), f"#tab=inverted&measure={kind}")
    own = {row["name"]: near(row["self_ns"]) for row in report_of(rv, ANSWERS / name)[kind]}
    assert {name: ns for name, ns, _ in page.rows()} == own
    assert "estimated" not in page.text(".scope")


def test_a_slow_frame_with_its_gpu_work(rv, page):
    page.show(exported(rv, ANSWERS / "vulkan-on-frame.rv"))
    assert page.text("h1").startswith("A frame took 402 ms.")
    report = report_of(rv, ANSWERS / "vulkan-on-frame.rv")
    (series,) = report["frames"]
    assert "the median of 29 frames" in page.text(".usual")
    assert nanoseconds(page.text(".usual .figures")) == near(series["p50_ns"])
    for kind, line in zip(("zones", "gpu"), page.texts(".slices dd"), strict=True):
        largest = series["slowest"][0][kind][0]
        assert largest["name"] in line and nanoseconds(line) == near(largest["self_ns"])
    page.click(*page.at(0.5, "graphics queue"))
    page.shows(".details", "GPU work")
    page.push(".details button", "Go to its submit").shows(".details", "vkQueueSubmit")
    page.press("Escape")
    page.push(".answer button", "Whole recording").shows(".answer", "29 frames")


def test_source_lines(rv, page):
    arguments = ANSWERS / "lines.rv", "--lines", "--symfs", "symfs"
    (rv.folder / "symfs").mkdir()
    (rv.folder / "symfs/inlined").write_bytes(
        lzma.decompress((ANSWERS / "symfs/inlined.xz").read_bytes())
    )
    hottest = report_of(rv, *arguments)["lines"][0]
    page.show(exported(rv, *arguments), "#tab=inverted")
    assert f"{hottest['file'].rpartition('/')[2]}:{hottest['line']}" in page.text("tbody")


@pytest.mark.parametrize(
    "name", ["i915-alone.record", "lines-perf.data", "lost-samples.rv", "on-call.rv", "guest.rv"]
)
def test_other_inputs(rv, page, name):
    report = report_of(rv, ANSWERS / name)
    page.show(exported(rv, ANSWERS / name), "#scope=all")
    tracks = page.texts(".track .name b")
    assert tracks and {thread["name"] for thread in report["threads"]} <= set(tracks)
    for loss in report["loss"]:
        assert loss["reason"] in page.each(".caveats", "e.textContent")[0] and "Loss" in tracks


def test_a_large_recording_is_thinned_away_from_the_spike_and_keeps_its_totals(rv, page):
    story = Story(10 * SECOND)
    story.thread(100, "chatty")
    for time_ns in range(0, 10 * SECOND, 125_000):
        story.runs(100, time_ns, time_ns, ["main"])
        story.blocks(100, time_ns + 25_000, ["main", "read" if time_ns % 3 else "write"])
    story.slow_call(100, 5 * SECOND, 5 * SECOND + 6 * MS, ["main"], {})
    path = story.write(rv.folder / "large.rv")
    page.show(exported(rv, path))
    assert "Away from the spikes, these are merged" in page.text(".thinned")
    assert "Near" not in page.text(".thinned")
    page.point(*page.at(0.5 + 1 / 128, "chatty"))
    page.shows(".tooltip", "Blocked Length 100 µs")
    assert "Merged" not in page.text(".tooltip")
    page.push(".answer button", "Whole recording").point(*page.at(0.2, "chatty"))
    page.shows(".tooltip", "Merged")
    page.push(".profile button", "Inverted")
    wait_until(lambda: "10 s in view" in page.text(".scope"), "the profile")
    sites = report_of(rv, path)["blocked"]
    assert page.rows() == [
        (s["stack"][-1], near(s["total_ns"]), near(s["total_ns"])) for s in sites
    ]


def test_a_folder_opens_on_its_causes_and_leads_into_each_snapshot(rv, page):
    folder = rv.folder / "spikes"
    folder.mkdir()
    for number, wait_ms in enumerate((40, 140, 90)):
        when = (1_800_000_000 + 600 * number) * SECOND
        lock_story(folder / f"lock-{number}.rv", wait_ms=wait_ms, wall_unix_ns=when)
    for name in "on-slow.rv", "waits.rv":
        rv.copy(ANSWERS / name, folder / name)
    (folder / "torn.rv").write_bytes(b"torn")
    groups = report_of(rv, folder)["cause_groups"]
    page.show(exported(rv, folder))
    assert page.text("h1") == f"5 snapshots, 2 causes. The most common: {groups[0]['summary']}."
    assert page.texts(".tally b") == [str(group["count"]) for group in groups]
    longest = [nanoseconds(text) for text in page.texts(".tally .source")]
    assert longest == [near(group["longest_ns"]) for group in groups]
    assert "1 other file could not" in page.text(".about") and len(page.texts(".spikes .mark")) == 4
    data = data_of((rv.folder / "page.html").read_text())
    assert b"torn" not in data and rv.folder.name.encode() not in data

    page.push(".spikes .mark").shows("h1", "handle_request took 150 ms")
    page.evaluate("history.back()")
    page.shows("h1", "5 snapshots")
    page.push("button", "All 3 snapshots").push("a", "lock-0.rv").shows("h1", "took 50 ms")
    page.loaded().click(*page.at(0.5, "worker"))
    page.shows(".details", "Length 40 ms")
    page.push("a", "All snapshots").shows("h1", "5 snapshots")
    page.push("a", "waits.rv").shows(".answer", "Where the time went")


def test_snapshots_of_one_name_are_told_apart(rv, page):
    for host, wait_ms in ("web-1", 40), ("web-2", 140):
        (rv.folder / host).mkdir()
        lock_story(rv.folder / host / "spike.rv", wait_ms=wait_ms)
    page.show(exported(rv, rv.folder / "web-1", rv.folder / "web-2"))
    assert page.texts(".snapshots a") == ["web-2/spike.rv", "web-1/spike.rv"]
    page.push("a", "web-1/spike.rv").shows("h1", "took 50 ms")
