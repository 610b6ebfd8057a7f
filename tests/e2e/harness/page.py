"""Rearview's page in a browser, used as a person would: by what it shows, with mouse and keys."""

import json
import re
from urllib.parse import parse_qsl

from .browser import Browser
from .process import wait_until

UNITS = {"ns": 1, "µs": 10**3, "ms": 10**6, "s": 10**9}


def nanoseconds(text):
    """The first length of time in the text; 0 if it is empty."""
    if not text:
        return 0
    number, unit = re.search(r"([\d.,]+) (ns|µs|ms|s)\b", text).groups()
    return float(number.replace(",", "")) * UNITS[unit]


class Page(Browser):
    def show(self, path, fragment=""):
        self.open(path, fragment=fragment)
        return self.loaded()

    def loaded(self):
        wait_until(lambda: self.texts(".timeline, .folder, [role=alert]"), "the page")
        assert not self.texts("[role=alert]")
        return self.painted()

    def painted(self):
        self.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        return self

    def each(self, selector, expression):
        """The expression's value for each element `e`."""
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{elements}.map(e => {expression})")

    def texts(self, selector):
        return self.each(selector, "e.innerText")

    def text(self, selector):
        return " ".join(" ".join(self.texts(selector)).split())

    def shows(self, selector, text):
        wait_until(lambda: text in self.text(selector), f"{text!r} in {selector}")

    def box(self, selector, text=""):
        """Scrolls to the first such element with that text, and gives its place."""
        index = next(i for i, has in enumerate(self.each(selector, "e.textContent")) if text in has)
        element = f"document.querySelectorAll({json.dumps(selector)})[{index}]"
        self.evaluate(f"{element}.scrollIntoView({{block: 'nearest'}})")
        return self.evaluate(f"{element}.getBoundingClientRect().toJSON()")

    def push(self, selector, text=""):
        box = self.box(selector, text)
        self.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        return self.painted()

    def at(self, share, track=None, level=0):
        """The point that far across the timeline: on the ruler, or on a level of that track."""
        plot = self.box(".plot canvas")
        y = self.box(".track", track)["y"] + 13 + 19 * level if track else plot["y"] + 9
        return plot["x"] + share * plot["width"], y

    def rows(self):
        """Of the call tree: each function's name, total and self time."""
        cells = "[e.querySelector('code').innerText, e.cells[0].innerText, e.cells[2].innerText]"
        rows = self.each("tbody tr[aria-level]", cells)
        return [(name, nanoseconds(total), nanoseconds(own)) for name, total, own in rows]

    @property
    def url(self):
        return dict(parse_qsl(self.evaluate("location.hash.slice(1)"), keep_blank_values=True))

    def range_after(self, name, act):
        """Acts, and gives the range that then comes into the URL."""
        before = self.url.get(name)
        act()
        wait_until(lambda: self.url.get(name) not in (before, None), f"a new {name}")
        return [int(edge) for edge in self.url[name].split("-")]
