"""Judges a sample of Known.java or known.js, as `export --format jsonl --lines` gives it."""

import itertools
import re
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent
SOURCES = {name: (FOLDER / name).read_text().splitlines() for name in ("Known.java", "known.js")}


def is_named_and_whole(sample: dict[str, Any]) -> bool:
    unnamed = [name for name in sample["stack"] if name.startswith(("[unknown]", "[anonymous]"))]
    return bool(sample["complete"]) and not unnamed


def has_line(function: str, callee: str, place: dict[str, Any]) -> bool:
    """V8 may have no line for a call. The frame then has its function's first."""
    source = SOURCES.get(Path(place.get("file", "")).name)
    text = source[place["line"] - 1] if source else ""
    is_marked = any(line.endswith(f"// {callee}") for line in source or [])
    return not is_marked or text.endswith(f"// {callee}") or f"function {function}(" in text


def verdict(sample: dict[str, Any]) -> str:
    """One of wrong, partial and whole."""
    places = sample.get("lines") or [{}] * len(sample["stack"])
    own = [
        (found[1], place)
        for name, place in zip(sample["stack"], places, strict=True)
        if (found := re.search(r"(?:^|\.)(n\d*|\[unknown\])$", name))
    ]
    if sample["complete"] and own and own[0][0] not in ("n", "[unknown]"):
        return "wrong"
    for (caller, place), (callee, _) in itertools.pairwise(own):
        is_right = callee[:-1] == caller and has_line(caller, callee, place)
        if "[unknown]" not in (caller, callee) and not is_right:
            return "wrong"
    return "whole" if is_named_and_whole(sample) else "partial"
