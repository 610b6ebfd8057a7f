"""Writes roff. The prose in man/ is a little of Markdown:

    ## Heading            A section, which goes after the options. Before any, the description.
    - TERM: text          An entry in a list of terms.
    `code`                Bold, as is name(1).

Blocks are separated by empty lines, and one that is indented by four spaces is shown as it is.
"""

import re
import textwrap

from .tables import Command, Option


def escaped(text: str) -> str:
    """So that what is copied from the page can be typed."""
    glyphs = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "^": r"\(ha", "~": r"\(ti", '"': r"\(dq"}
    return re.sub(r"^\.", r"\\&.", "".join(glyphs.get(c, c) for c in text), flags=re.MULTILINE)


def styled(text: str) -> str:
    line = re.sub(r"`([^`]+)`", r"\\fB\1\\fR", escaped(" ".join(text.split())))
    return re.sub(r"([\w\\.-]+)(\([1-8]\))", r"\\fB\1\\fR\2", line)


def literal(text: str) -> str:
    return f".PP\n.RS 2\n.EX\n{escaped(textwrap.dedent(text).rstrip())}\n.EE\n.RE"


def from_markdown(text: str) -> list[str]:
    lines = []
    for block in filter(None, text.strip("\n").split("\n\n")):
        if block.startswith("## "):
            lines.append(f".SH {block[3:].upper()}")
        elif block.startswith("    "):
            lines.append(literal(block))
        elif block.startswith("- "):
            for entry in block[2:].split("\n- "):
                lines += [".TP", *map(styled, entry.split(": ", 1))]
        else:
            lines += [".PP", styled(block)]
    return lines


def option_entry(option: Option) -> str:
    term = rf"\fB\-{option.letter}\fR, " if option.letter else ""
    term += rf"\fB\-\-{escaped(option.name)}\fR"
    if option.value:
        value = rf"\fI{escaped(option.value)}\fR"
        term += f"[={value}]" if option.value_is_optional else f" {value}"
    heading = f".SS {escaped(option.heading)}\n" if option.heading else ""
    return f"{heading}.TP\n{term}\n{escaped(option.help)}"


def page(
    name: str, summary: str, synopsis: str, prose: str, tables: list[str], version: str, see: str
) -> str:
    """`tables` is roff, for between the description and the other sections."""
    description, heading, sections = prose.partition("\n## ")
    lines = [
        f'.TH {escaped(name.upper())} 1 "" "Rearview {version}" "Rearview Manual"',
        ".nr HY 0\n.nh\n.ad l",  # A hyphen added to a name or an option would mislead.
        f".SH NAME\n{escaped(name)} \\- {escaped(summary[0].lower() + summary[1:])}",
        f".SH SYNOPSIS\n{styled(synopsis)}",
        ".SH DESCRIPTION",
        *from_markdown(description),
        *tables,
        *from_markdown(heading + sections),
        f".SH SEE ALSO\n{styled(see)}",
    ]
    return "\n".join(lines) + "\n"


def command_page(command: Command, prose: str, version: str) -> str:
    synopsis = f"`{command.name}` [OPTIONS] {command.operands}"
    tables = [".SH OPTIONS", *map(option_entry, command.options)]
    tables += [".SH EXAMPLES", literal(command.examples)]
    return page(command.page, command.summary, synopsis, prose, tables, version, "rearview(1)")


def main_page(commands: list[Command], others: list[Command], prose: str, version: str) -> str:
    tables = [".SH COMMANDS"]
    for command in commands:
        tables += [".TP", styled(f"`{command.name}` {command.operands}"), escaped(command.summary)]
    see = ", ".join(f"{command.page}(1)" for command in commands + others)
    summary = "Flight recorder for programs, CPU and GPU"
    return page("rearview", summary, "`rearview` COMMAND [OPTIONS]", prose, tables, version, see)
