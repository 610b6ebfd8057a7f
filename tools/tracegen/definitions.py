"""What a definitions file is written with. It imports these names from `u_trace`."""

import enum
import re
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field

KEYWORDS = (
    "auto bool break case catch char class const continue default delete do double else enum "
    "explicit extern false float for friend goto if inline int long mutable namespace new operator "
    "private protected public register restrict return short signed sizeof static struct switch "
    "template this throw true try typedef typename union unsigned using virtual void volatile while"
)
CONVERSION = re.compile(r'%%|%[-+ #0]*(\*|\d*)(?:\.(\*|\d*))?[hlLzjt]*("\s*\w+\s*"|.?)', re.DOTALL)


@dataclass(frozen=True)
class Place:
    path: str
    line: int
    outer_line: int | None = None  # At the top of the file, where `line` is in a function.

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


def place(frames: traceback.StackSummary) -> Place | None:
    """The innermost line of the definitions file."""
    names = [frame.name for frame in frames]
    inside = frames[names.index("run_definitions") + 1 :]
    lines = [frame.lineno or 1 for frame in inside if frame.filename == inside[0].filename]
    if not lines:
        return None
    return Place(inside[0].filename, lines[-1], None if lines[0] == lines[-1] else lines[0])


def here() -> Place | None:
    return place(traceback.extract_stack())


class DefinitionError(Exception):
    def __init__(self, message: str, where: Place | None = None) -> None:
        where = where or here()
        origin = f" (called from line {where.outer_line})" if where and where.outer_line else ""
        super().__init__(f"{where}: {message}{origin}")


def text(value: object, what: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise DefinitionError(f"{what} must be a string with something in it, not {value!r}")
    return value


def identifier(value: object, what: str, is_alone: bool = True) -> str:
    """One that is not alone gets a prefix, so it may be a keyword or begin with a digit."""
    name = text(value, what)
    if not re.fullmatch(r"[A-Za-z_]\w*" if is_alone else r"\w+", name, re.ASCII):
        raise DefinitionError(f"{what} must be a C identifier, not {name!r}")
    if is_alone and name in KEYWORDS.split():
        raise DefinitionError(f"{what} cannot be {name!r}, which is a keyword of C or C++")
    return name


def c_type(value: object, what: str) -> str:
    name = text(value, what).strip()
    if not re.fullmatch(r"[A-Za-z_][\w\s*:<>,]*", name, re.ASCII):
        raise DefinitionError(f"{what} must name a C type, not {name!r}")
    return name


def listed(value: object, what: str) -> list[object]:
    if value is not None and not isinstance(value, list | tuple):
        raise DefinitionError(f"{what} must be a list, not {value!r}")
    return list(value or ())


def check_format(format: str, value_count: int, what: str) -> None:
    wanted = 0
    for match in CONVERSION.finditer(format):
        if match[0] == "%%":
            continue
        if not re.fullmatch(r'[diouxXeEfFgGaAcsp]|".+', match[3]):
            raise DefinitionError(f"{what} has {match[0]!r}, which cannot be printed")
        wanted += 1 + match.groups().count("*")
    if wanted != value_count:
        raise DefinitionError(f"{what} {format!r} takes {wanted} values, but has {value_count}")


class HeaderScope(enum.IntFlag):
    HEADER = 1
    SOURCE = 2
    PERFETTO = 4


class TracepointArg:
    """A parameter of a tracepoint, or a member of its payload that is set to the expression `var`.

    A parameter is stored and shown only if it has a format.
    """

    def __init__(
        self,
        type: str,
        var: str,
        c_format: str | None = None,
        name: str | None = None,
        to_prim_type: str | None = None,
        length_arg: str | int | None = None,
        copy_func: str | None = None,
        is_indirect: bool = False,
    ) -> None:
        self.type = c_type(type, "an argument's type")
        self.var = text(var, "an argument's var")
        self.name = identifier(var if name is None else name, "an argument's name")
        self.c_format = "%s" if c_format is None and self.type == "str" else c_format
        self.to_prim_type = to_prim_type
        self.length_arg = None if length_arg is None else str(length_arg)
        self.copy_func = None if copy_func is None else identifier(copy_func, "copy_func")
        self.is_indirect = is_indirect
        self.members: list[str] = []
        self.is_shown = self.c_format is not None
        if self.c_format is not None:
            check_format(text(self.c_format, "c_format"), 1, "c_format")
        if to_prim_type is not None and not re.search(
            r"\{0?\}", text(to_prim_type, "to_prim_type")
        ):
            raise DefinitionError("to_prim_type needs {} where the value goes")
        if (copy_func or length_arg is not None) and self.type != "str":
            raise DefinitionError("length_arg and copy_func are only for the type 'str'")
        if copy_func and length_arg is None:
            raise DefinitionError("copy_func needs a length_arg")
        if is_indirect and self.is_string:
            raise DefinitionError("a string cannot be indirect")

    @property
    def is_string(self) -> bool:
        """Strings are copied: the worker reads them long after the call."""
        is_char_pointer = re.fullmatch(r"(const\s+)?char(\s+const)?\s*\*(\s*const)?", self.type)
        is_text = self.is_shown and (self.c_format or "s").endswith("s") and not self.to_prim_type
        return self.type == "str" or bool(is_char_pointer and is_text)


class TracepointArgStruct(TracepointArg):
    """A parameter that tp_struct reads, or with `c_format`, a struct whose `fields` are shown."""

    def __init__(
        self,
        type: str,
        var: str,
        c_format: str | None = None,
        fields: Sequence[str] = (),
        is_indirect: bool = False,
    ) -> None:
        super().__init__(type, var, is_indirect=is_indirect)
        self.members = [text(member, "a field") for member in listed(fields, "fields")]
        self.c_format = c_format
        self.is_shown = c_format is not None
        if c_format is not None:
            check_format(text(c_format, "c_format"), len(self.members), "c_format")


def argument(item: object, what: str, shape: list[str], is_shown: bool) -> TracepointArg:
    if isinstance(item, TracepointArg):
        return item
    if not isinstance(item, list | tuple) or len(item) != len(shape):
        raise DefinitionError(f"each of {what} must be [{', '.join(shape)}] or a TracepointArg")
    result = TracepointArg(item[0], item[-1], name=item[1])
    result.is_shown = is_shown
    return result


def refuse_repeats(names: list[str], what: str) -> None:
    for name in names:
        if names.count(name) > 1:
            raise DefinitionError(f"there are two {what} named {name!r}")


def optional_name(value: object, what: str) -> str | None:
    return None if value is None else identifier(value, what)


class Tracepoint:
    def __init__(
        self,
        name: str,
        args: Sequence[object] | None = None,
        tp_struct: Sequence[object] | None = None,
        tp_print: Sequence[str] | None = None,
        tp_perfetto: str | None = None,
        *,
        toggle_name: str | None = None,
        tp_markers: str | None = None,
        tp_flags: Sequence[str] = (),
        need_cs_param: bool | None = None,
        tp_hook: str | None = None,
        begins: str | None = None,
        ends: str | None = None,
        lane: str | None = None,
        slice_name: str | None = None,
    ) -> None:
        self.where = here()
        self.name = identifier(name, "a tracepoint's name", is_alone=False)
        if earlier := DEFINED.tracepoints.get(name):
            raise DefinitionError(f"tracepoint {name!r} is already defined, at {earlier.where}")
        self._take_arguments(args, tp_struct)
        self._take_print(tp_print)
        self.tp_perfetto = optional_name(tp_perfetto, "tp_perfetto")
        self.tp_hook = optional_name(tp_hook, "tp_hook")
        self.tp_markers = optional_name(tp_markers, "tp_markers")
        self.tp_flags = [text(flag, "a flag") for flag in listed(tp_flags, "tp_flags")]
        self.toggle_name = toggle_name and identifier(toggle_name, "toggle_name", is_alone=False)
        self.need_cs_param = need_cs_param
        if begins is not None and ends is not None:
            raise DefinitionError("a tracepoint cannot both begin and end a range")
        self.kind = "BEGIN" if begins is not None else "END" if ends is not None else "INSTANT"
        self.range = name if self.kind == "INSTANT" else text(begins or ends, "a range's name")
        self.lane = None if lane is None else text(lane, "lane")
        self.slice_name = slice_name
        if slice_name is not None and not any(
            member.name == slice_name and (member.is_string or member.c_format == "%s")
            for member in self.payload
        ):
            raise DefinitionError(f"slice_name {slice_name!r} is not a string of the payload")
        DEFINED.tracepoints[name] = self

    def _take_arguments(self, args: object, tp_struct: object) -> None:
        self.args = [
            argument(item, "args", ["type", "name"], is_shown=tp_struct is None)
            for item in listed(args, "args")
        ]
        members = [
            argument(item, "tp_struct", ["type", "name", "expression"], is_shown=True)
            for item in listed(tp_struct, "tp_struct")
        ]
        refuse_repeats([identifier(arg.var, "a parameter") for arg in self.args], "parameters")
        if any(member.is_indirect for member in members):
            raise DefinitionError("an indirect argument belongs in args, not in tp_struct")
        stored = [arg for arg in self.args if arg.is_shown or arg.is_indirect]
        self.shown = [member for member in stored + members if member.is_shown]
        self.payload = sorted(members + stored, key=lambda member: member.is_indirect)
        refuse_repeats([member.name for member in self.payload], "payload members")

    def _take_print(self, tp_print: object) -> None:
        self.tp_print = [text(item, "each of tp_print") for item in listed(tp_print, "tp_print")]
        if self.tp_print:
            check_format(self.tp_print[0], len(self.tp_print) - 1, "tp_print's format")
        names = [member.name for member in self.payload]
        for name in self.tp_print[1:]:
            if name in names:
                raise DefinitionError(f"tp_print reads the payload, so write __entry->{name}")
        for expression in self.tp_print[1:] + [member.var for member in self.payload]:
            for name in re.findall(r"\b__entry\s*->\s*(\w+)", expression):
                if name not in names:
                    has = ", ".join(names) or "nothing"
                    raise DefinitionError(f"the payload has no {name!r}; it has {has}")


class Header:
    def __init__(self, hdr: str, scope: int = HeaderScope.HEADER) -> None:
        if re.search(r'["\n]', text(hdr, "a header's path")):
            raise DefinitionError(f"{hdr!r} cannot be included")
        DEFINED.headers.append((hdr, HeaderScope(scope)))


class ForwardDecl:
    def __init__(self, decl: str) -> None:
        DEFINED.declarations.append(text(decl, "a declaration"))


@dataclass
class Definitions:
    tracepoints: dict[str, Tracepoint] = field(default_factory=dict)
    headers: list[tuple[str, HeaderScope]] = field(default_factory=list)
    declarations: list[str] = field(default_factory=list)

    def pair_ranges(self) -> None:
        """Makes a range of each start_X or begin_X that has an end_X, wherever the word stands."""
        for begin in self.tracepoints.values():
            words = begin.name.split("_")
            for i in (i for i, word in enumerate(words) if word in ("start", "begin")):
                end = self.tracepoints.get("_".join([*words[:i], "end", *words[i + 1 :]]))
                name = "_".join(words[:i] + words[i + 1 :]) or begin.name
                if end and begin.kind == "INSTANT" and (end.kind == "INSTANT" or end.range == name):
                    begin.kind, end.kind = "BEGIN", "END"
                    begin.range = end.range = name
        ranged = [point for point in self.tracepoints.values() if point.kind != "INSTANT"]
        for point in ranged:
            partners = [p for p in ranged if p.range == point.range and p.kind != point.kind]
            if not partners:
                missing = "ends" if point.kind == "BEGIN" else "begins"
                raise DefinitionError(f"no tracepoint {missing} {point.range!r}", point.where)
            for partner in partners:
                point.lane = point.lane or partner.lane
                point.toggle_name = point.toggle_name or partner.toggle_name
                if partner.lane not in (None, point.lane):
                    raise DefinitionError(f"{partner.name} has another lane", point.where)


DEFINED = Definitions()
