"""The commands and their options, as the programs themselves have them."""

import json
from dataclasses import dataclass
from pathlib import Path

from tracegen import command as tracegen


@dataclass
class Option:
    letter: str
    name: str
    value: str  # What --help calls it. Empty for a flag.
    help: str
    value_is_optional: bool = False
    takes_two: bool = False
    heading: str = ""  # If it is the first of a group.


@dataclass
class Command:
    name: str  # As it is typed: "rearview i915 read".
    link: str
    operands: str
    summary: str
    examples: str
    options: list[Option]

    @property
    def page(self) -> str:
        return self.name.replace(" ", "-")


HELP = Option("h", "help", "", "Show the options and examples")


def rearview_commands(listing: Path) -> list[Command]:
    """`listing` has what list_commands printed."""
    commands = []
    for row in json.loads(listing.read_text(encoding="utf-8")):
        options = [*(Option(**option) for option in row["options"]), HELP]
        commands.append(Command(**row | {"name": f"rearview {row['name']}", "options": options}))
    return commands


def tracegen_command() -> Command:
    parser = tracegen.argument_parser()
    options = []
    for action in parser._actions:
        if action.option_strings and action.dest != "help":
            letter, name = (word.lstrip("-") for word in action.option_strings)
            options.append(Option(letter, name, str(action.metavar), str(action.help).capitalize()))
    summary = "Turn GPU tracepoint definitions into C"
    operands = "FILE [ARGUMENT...]"
    return Command(parser.prog, "", operands, summary, tracegen.EXAMPLES, [*options, HELP])
