"""Fills in completion.bash's table."""

import re
import shlex
from pathlib import Path

from .tables import Command, Option

# What completion.bash offers for a value of that name.
SOURCES = {
    "FILE": "@file",
    "OUT": "@file",
    "PATH": "@file",
    "DIR": "@folder",
    "FOLDER": "@folder",
    "USER": "@user",
    "COMMAND": "@program",
    "PROGRAM": "@program",
    "PID": "@pid",
    "PID|NAME": "@process",
    "A B": "start end",
}
LISTED_IN_HELP = ("CLOCK", "FORMAT", "KIND", "MODE", "WHAT")


def offered(command: Command, option: Option) -> str:
    """Words, or the name of a source."""
    if option.name == "name" and command.name != "rearview record":
        return "@recorder"
    if option.value in LISTED_IN_HELP:
        listed = re.search(r"([\w-]+, )*[\w-]+ or [\w-]+", re.sub(r" \(.*?\)", "", option.help))
        if not listed:
            raise SystemExit(f"the help of --{option.name} must list its values: a, b or c")
        return re.sub(",| or", "", listed[0])
    return SOURCES.get(option.value) or " ".join(filter(str.islower, option.value.split("|")))


def case_of(command: Command) -> str:
    longs, counts, values = [], [], []
    for option in command.options:
        longs.append(f"--{option.name}")
        for word in [f"--{option.name}"] + [f"-{option.letter}"] * bool(option.letter):
            if option.value and not option.value_is_optional:
                counts.append(f"[{word}]={2 if option.takes_two else 1}")
            if words := offered(command, option):
                values.append(f"[{word}]={shlex.quote(words)}")
    operands = next((kind for kind in ("COMMAND", "FILE") if kind in command.operands), "none")
    return (
        f"    {shlex.quote(command.name)})\n"
        f"        options='{' '.join(longs)}'\n"
        f"        counts=({' '.join(counts)})\n"
        f"        values=({' '.join(values)})\n"
        f"        operands={operands}\n"
        f"        ;;\n"
    )


def script(commands: list[Command]) -> str:
    followers: dict[str, dict[str, None]] = {"rearview": dict.fromkeys(["--help", "--version"])}
    for command in commands:
        words = command.name.split()
        for i in range(1, len(words)):
            followers.setdefault(" ".join(words[:i]), {})[words[i]] = None
    cases = [
        f"    {shlex.quote(start)}) commands='{' '.join(words)}' ;;\n"
        for start, words in followers.items()
    ]
    template = Path(__file__).with_suffix(".bash").read_text(encoding="utf-8")
    return template.replace("    # @CASES@\n", "".join([*cases, *map(case_of, commands)]))
