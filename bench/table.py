"""The table of results, printed a row at a time."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    measure: str
    ours: str
    peer: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None  # None for a row that only gives context.


def print_cells(row: Row, result: str) -> None:
    figures = f"{row.ours:>14} {row.peer:>11} {row.ratio:>8}"
    print(f"{row.measure:<42} {figures}  {row.target:<12} {result}".rstrip(), flush=True)


def print_heading() -> None:
    print_cells(Row("Measure", "Ours", "Peer's", "Ratio", "Target"), "Result")


def print_row(row: Row) -> None:
    print_cells(row, {True: "met", False: "MISSED", None: ""}[row.met])


def size_text(size_bytes: float) -> str:
    if size_bytes < 1 << 20:
        return f"{size_bytes / (1 << 10):.1f} KiB"
    return f"{size_bytes / (1 << 20):.1f} MiB"


def fraction_text(ours: float, theirs: float) -> str:
    """Ours as a part of theirs, such as 1/12.5."""
    times = theirs / ours
    return f"1/{times:.0f}" if times >= 100 else f"1/{times:.1f}"
