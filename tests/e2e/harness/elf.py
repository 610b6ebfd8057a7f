"""What binutils says of a binary, as the right answer."""

import re

from .sandbox import tool


def symbol_addresses(binary):
    rows = (line.split() for line in tool("nm", "--defined-only", binary).splitlines())
    return {name: int(address, 16) for address, _kind, name in rows}


def fde_ranges(binary):
    frames = tool("readelf", "--debug-dump=frames", "--debug-dump=no-follow-links", binary)
    return [range(int(a, 16), int(b, 16)) for a, b in re.findall(r"pc=(\w+)\.\.(\w+)", frames)]


def build_id(binary):
    return re.search(r"Build ID: (\w+)", tool("readelf", "--notes", binary))[1]


def stripped_copy(rv, binary, *options):
    copy = rv.copy(binary)
    tool("strip", *options, copy)
    return copy


def nameless(binary, *functions):
    """What the functions of a binary that has symbols are called once it is stripped."""
    addresses = symbol_addresses(binary)
    return [f"{binary.name}+{addresses[function]:#x}" for function in functions]
