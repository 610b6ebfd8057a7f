"""Writes definitions as a header and a source file, both of which compile as C and as C++."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from .definitions import Definitions, HeaderScope, Tracepoint, TracepointArg

NOTICE = "/* Written by rearview-tracegen. Change the definitions, not this file. */"

BEGIN_C = """
#ifdef __cplusplus
/* Each function has the name of its struct. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"
extern "C" {
#endif
"""
END_C = """
#ifdef __cplusplus
}
#pragma GCC diagnostic pop
#endif
"""

STATIC_ASSERT = """\
#if !defined(__cplusplus) && !defined(static_assert)
#define static_assert _Static_assert
#endif
"""

# A member that has no format may be of any type, and only the compiler knows which.
SHOW_BY_TYPE = """\
#ifdef __cplusplus
#include <type_traits>
#define IS_SIGNED_(x) std::is_signed<decltype(x)>::value
#else
#define IS_SIGNED_(x) _Generic((x), signed char: true, short: true, int: true, long: true, \\
                               long long: true, default: false)
#endif
#define SHOW_(name) show_(fields_, #name, &__entry->name, sizeof(__entry->name), \\
                          __builtin_classify_type(__entry->name), IS_SIGNED_(__entry->name))

static void show_(struct rearview_gpu_fields *fields, const char *name, const void *value,
                  size_t size, int type_class, bool is_signed)
{
    enum { LAST_INTEGER_CLASS = 4, POINTER_CLASS = 5, REAL_CLASS = 8 };
    union {
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
        float f;
        double d;
        void *p;
    } copy;
    if (size > sizeof(copy))
        return;
    copy.u64 = 0;
    memcpy(&copy, value, size);
    uint64_t bits = size == 1 ? copy.u8 : size == 2 ? copy.u16 : size == 4 ? copy.u32 : copy.u64;
    uint64_t sign = UINT64_C(1) << (8 * size - 1);
    if (type_class == REAL_CLASS)
        rearview_gpu_field(fields, name, "%g", size == sizeof(float) ? (double)copy.f : copy.d);
    else if (type_class == POINTER_CLASS)
        rearview_gpu_field(fields, name, "%p", copy.p);
    else if (type_class <= LAST_INTEGER_CLASS && is_signed)
        rearview_gpu_field(fields, name, "%" PRId64, (int64_t)((bits ^ sign) - sign));
    else if (type_class <= LAST_INTEGER_CLASS)
        rearview_gpu_field(fields, name, "%" PRIu64, bits);
}
"""


@dataclass(frozen=True)
class Toggles:
    variable: str
    defaults: dict[str, bool]  # In the order of their bits.

    def bit(self, name: str) -> str:
        return f"{self.variable}_{name}".upper()


@dataclass(frozen=True)
class Unit:
    """A header and its source."""

    definitions: Definitions
    header_name: str
    driver_type: str
    toggles: Toggles | None


def literal(text: str) -> str:
    escaped = re.sub(r'[\\"?]', r"\\\g<0>", text)
    return '"' + re.sub(r"[\0-\x1f]", lambda match: f"\\{ord(match[0]):03o}", escaped) + '"'


def format_literal(format: str) -> str:
    """As in u_trace, a format is C already: it may hold escapes, and splice in `" PRIu64 "`."""
    pieces = re.split(r'(\\.|(?<=[%\d#])"\s*PRI\w+\s*")', format)
    return '"' + "".join(p if i % 2 else literal(p)[1:-1] for i, p in enumerate(pieces)) + '"'


def declare(type: str, name: str) -> str:
    return f"{type}{'' if type.endswith('*') else ' '}{name}"


def member_type(member: TracepointArg) -> str:
    if member.is_string:
        return "const char *"
    return re.sub(r"\s*const$" if "*" in member.type else r"\bconst\b", "", member.type).strip()


def parameter(arg: TracepointArg) -> str:
    if arg.is_indirect:
        return declare("struct rearview_gpu_address", arg.var)
    return declare("const char *" if arg.type == "str" else arg.type, arg.var)


def parameters(point: Tracepoint) -> str:
    first = ["struct rearview_gpu_trace *ut", *(["void *cs"] if point.need_cs_param else [])]
    return ", ".join([*first, *map(parameter, point.args)])


def values(member: TracepointArg) -> str:
    value = f"__entry->{member.name}"
    if member.members:
        dot = "->" if member.type.endswith("*") else "."
        return ", ".join(f"{value}{dot}{name}" for name in member.members)
    return re.sub(r"\{0?\}", value, member.to_prim_type or "{}")


def format_of(member: TracepointArg) -> str | None:
    return member.c_format or ("%s" if member.is_string else None)


def includes(definitions: Definitions, scope: HeaderScope) -> Iterator[str]:
    for path, scopes in definitions.headers:
        if scopes & scope:
            yield f"#include {path}" if path.startswith("<") else f'#include "{path}"'


def declarations(unit: Unit) -> Iterator[str]:
    points = unit.definitions.tracepoints.values()
    types = [unit.driver_type, *(arg.type for point in points for arg in point.args)]
    tags = [tag for type in types for tag in re.findall(r"\b((?:struct|union) \w+)\s*\*", type)]
    for declaration in dict.fromkeys(unit.definitions.declarations + tags):
        yield f"{declaration.rstrip(';')};"
    for name in dict.fromkeys(point.tp_markers for point in points if point.tp_markers):
        yield "__attribute__((format(printf, 3, 4)))"
        yield f"void {name}(struct rearview_gpu_context *, void *, const char *, ...);"
    if toggles := unit.toggles:
        yield ""
        for number, name in enumerate(toggles.defaults):
            yield f"#define {toggles.bit(name)} (UINT64_C(1) << {number})"
        yield f"extern uint64_t {toggles.variable};"
        yield f"/* Reads ${toggles.variable.upper()}, once. That also happens before main. */"
        yield f"void {toggles.variable}_config_variable(void);"


def interface(unit: Unit, point: Tracepoint) -> Iterator[str]:
    name = f"trace_{point.name}"
    yield f"\nstruct {name} {{"
    for member in point.payload:
        yield f"    {declare(member_type(member), member.name)};"
    if not point.payload:
        yield "    uint8_t unused_;"
    yield "};"
    if point.tp_perfetto:
        yield f"void {point.tp_perfetto}({unit.driver_type}, uint64_t, const struct {name} *);"
    if point.tp_hook:
        yield f"void {point.tp_hook}(const struct rearview_gpu_event *, const struct {name} *);"
    condition = "rearview_gpu_is_on(ut)"
    if toggles := unit.toggles:
        condition += f" && ({toggles.variable} & {toggles.bit(point.toggle_name or point.range)})"
    arguments = ["ut", *(["cs"] if point.need_cs_param else []), *(a.var for a in point.args)]
    yield f"void append_{name}_({parameters(point)});"
    yield f"static inline void {name}({parameters(point)})\n{{"
    yield f"    if (__builtin_expect({condition}, 0))"
    yield f"        append_{name}_({', '.join(arguments)});\n}}"


def header(unit: Unit) -> str:
    guard = "REARVIEW_TRACEGEN_" + re.sub(r"\W", "_", unit.header_name, flags=re.ASCII).upper()
    lines = [NOTICE, f"#ifndef {guard}\n#define {guard}\n", "#include <rearview/gpu_trace.h>"]
    lines += includes(unit.definitions, HeaderScope.HEADER)
    lines += [BEGIN_C, *declarations(unit)]
    for point in unit.definitions.tracepoints.values():
        lines += interface(unit, point)
    return "\n".join([*lines, END_C, "#endif\n"])


def unpack(point: Tracepoint, payload: str) -> Iterator[str]:
    """A payload moves, so it holds its strings' offsets where its readers expect pointers."""
    struct = f"struct trace_{point.name}"
    yield f"    const {struct} *__entry = (const {struct} *){payload};"
    if strings := [member.name for member in point.payload if member.is_string]:
        yield f"    {struct} entry_ = *__entry;"
        for name in strings:
            yield f"    if (entry_.{name})"
            yield f"        entry_.{name} = (const char *)__entry + (uintptr_t)entry_.{name};"
        yield "    __entry = &entry_;"
    yield "    (void)__entry;"


def describer(point: Tracepoint) -> Iterator[str]:
    yield f"static void describe_{point.name}_("
    yield "    struct rearview_gpu_fields *fields_, const void *payload_)\n{"
    yield from unpack(point, "payload_")
    for member in point.shown:
        if format := format_of(member):
            shown = f"{literal(member.name)}, {format_literal(format)}, {values(member)}"
            yield f"    rearview_gpu_field(fields_, {shown});"
        else:
            yield f"    SHOW_({member.name});"
    for member in point.payload:
        if member.name == point.slice_name:
            yield f"    rearview_gpu_name_slice(fields_, {values(member)});"
        if member.is_indirect and re.search(rf"\b__{member.name}\b", " ".join(point.tp_print)):
            yield f"    const {member_type(member)} *__{member.name} = &__entry->{member.name};"
    if point.tp_print:
        printed = ", ".join([format_literal(point.tp_print[0]), *point.tp_print[1:]])
        yield f"    rearview_gpu_print(fields_, {printed});"
    yield "}\n"


def hook(unit: Unit, point: Tracepoint) -> Iterator[str]:
    yield f"static void hook_{point.name}_(const struct rearview_gpu_event *event_)\n{{"
    yield from unpack(point, "event_->payload")
    if point.tp_perfetto:
        driver = f"({unit.driver_type})event_->driver"
        yield f"    {point.tp_perfetto}({driver}, event_->time_ns, __entry);"
    if point.tp_hook:
        yield f"    {point.tp_hook}(event_, __entry);"
    yield "}\n"


def offset_of(point: Tracepoint, member: TracepointArg) -> str:
    return f"offsetof(struct trace_{point.name}, {member.name})"


def descriptor(point: Tracepoint, has_describer: bool, has_hook: bool) -> Iterator[str]:
    data = "0, 0"
    if indirect := [member for member in point.payload if member.is_indirect]:
        first, last = offset_of(point, indirect[0]), offset_of(point, indirect[-1])
        data = f"{first}, {last} + sizeof({indirect[-1].type}) - {first}"
    members = [
        literal(point.name),
        f"REARVIEW_GPU_{point.kind}",
        f"(uint32_t)({' | '.join(point.tp_flags) or 0})",
        literal(point.range),
        literal(point.lane) if point.lane else "NULL",
        f"describe_{point.name}_" if has_describer else "NULL",
        f"hook_{point.name}_" if has_hook else "NULL",
        data,
    ]
    yield f"static const struct rearview_gpu_tracepoint tracepoint_{point.name}_ = {{"
    yield f"    {', '.join(members)}, {{NULL}}}};\n"


def measure_string(member: TracepointArg) -> Iterator[str]:
    text, length = f"{member.name}_text_", f"{member.name}_length_"
    yield f"    const char *{text} = {member.var};"
    if member.length_arg is None:
        yield f"    size_t {length} = {text} ? strlen({text}) : 0;"
        return
    yield f"    size_t {length} = {text} ? (size_t)({member.length_arg}) : 0;"
    if member.copy_func in (None, "strncpy"):
        yield f"    const void *{member.name}_end_ = {text} ? memchr({text}, 0, {length}) : NULL;"
        yield f"    if ({member.name}_end_)"
        yield f"        {length} = (size_t)((const char *){member.name}_end_ - {text});"


def store_string(member: TracepointArg) -> Iterator[str]:
    text, length = f"{member.name}_text_", f"{member.name}_length_"
    copy = "memcpy" if member.copy_func in (None, "strncpy") else member.copy_func
    yield f"    if ({text})\n        {copy}(strings_, {text}, {length});"
    yield f"    strings_[{length}] = 0;"
    pointer = "strings_" if member.type == "str" else f"{text} ? strings_ : NULL"
    yield f"    __entry->{member.name} = {pointer};"
    yield f"    strings_ += {length} + 1;"


def marker(point: Tracepoint, stream: str) -> Iterator[str]:
    shown = [member for member in point.shown if format_of(member) and not member.is_indirect]
    format = f"{point.name}({','.join(f'{m.name}={format_of(m)}' for m in shown)})"
    printed = ", ".join([format_literal(format), *map(values, shown)])
    yield "    if (rearview_gpu_outputs(ut->context) & REARVIEW_GPU_TO_STREAM)"
    yield f"        {point.tp_markers}(ut->context, {stream}, {printed});"


def appender(point: Tracepoint) -> Iterator[str]:
    struct, stream = f"struct trace_{point.name}", "cs" if point.need_cs_param else "ut->stream"
    strings = [member for member in point.payload if member.is_string]
    yield f"void append_trace_{point.name}_({parameters(point)})\n{{"
    yield f'    static_assert(__alignof__({struct}) <= 8, "payloads are aligned to 8 bytes");'
    yield from (f"    (void){arg.var};" for arg in point.args if arg not in point.payload)
    for member in strings:
        yield from measure_string(member)
    size = " + ".join([f"sizeof({struct})", *(f"{m.name}_length_ + 1" for m in strings)])
    yield f"    {struct} *__entry = ({struct} *)rearview_gpu_append("
    yield f"        ut, {stream}, &tracepoint_{point.name}_, {size if point.payload else 0});"
    yield "    if (!__entry)\n        return;"
    if strings:
        yield "    char *strings_ = (char *)(__entry + 1);"
    indirect = [member for member in point.payload if member.is_indirect]
    for member in point.payload:
        if member.is_indirect:
            offset = f"{offset_of(point, member)} - {offset_of(point, indirect[0])}"
            source = f"{member.var}, sizeof({member.type})"
            yield f"    rearview_gpu_capture(ut, {stream}, {offset}, {source});"
        elif member.is_string:
            yield from store_string(member)
        else:
            yield f"    __entry->{member.name} = {member.var};"
    if point.tp_markers:
        yield from marker(point, stream)
    for name in (f"__entry->{member.name}" for member in strings):
        yield f"    if ({name})"
        yield f"        {name} = (const char *)({name} - (const char *)__entry);"
    yield "}\n"


def toggle_reader(toggles: Toggles) -> Iterator[str]:
    variable, names = toggles.variable, toggles.defaults
    yield f"uint64_t {variable} = {' | '.join(toggles.bit(n) for n in names if names[n]) or 0};\n"
    yield f"__attribute__((constructor)) void {variable}_config_variable(void)\n{{"
    yield f"    static const char *const names_[] = {{{', '.join(map(literal, names))}}};"
    yield "    static bool is_read_;"
    yield "    if (!__atomic_exchange_n(&is_read_, true, __ATOMIC_RELAXED))"
    arguments = f"{literal(variable.upper())}, names_, {len(names)}, {variable}"
    yield f"        {variable} = rearview_gpu_toggles({arguments});\n}}\n"


def source(unit: Unit) -> str:
    points = unit.definitions.tracepoints.values()
    lines = [NOTICE, f'#include "{unit.header_name}"\n']
    lines += [f"#include <{name}.h>" for name in ("assert", "inttypes", "string")]
    lines += [*includes(unit.definitions, HeaderScope.SOURCE), "", STATIC_ASSERT]
    if not all(format_of(member) for point in points for member in point.shown):
        lines.append(SHOW_BY_TYPE)
    if unit.toggles:
        lines += toggle_reader(unit.toggles)
    for point in points:
        has_describer = bool(point.shown or point.tp_print)
        has_hook = bool(point.tp_perfetto or point.tp_hook)
        lines += describer(point) if has_describer else ()
        lines += hook(unit, point) if has_hook else ()
        lines += [*descriptor(point, has_describer, has_hook), *appender(point)]
    return "\n".join(lines)
