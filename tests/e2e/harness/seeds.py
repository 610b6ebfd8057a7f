"""The first inputs for each target of tests/fuzz, whose sources say how it reads them.

A maker takes a sandbox and gives a list of inputs. Those may name files in the sandbox's folder, so
the target must run while that lasts, and with `environment()`.
"""

import contextlib
import itertools
import json
import re
import struct
from pathlib import Path

from . import go_memory, i915, perf_pipe, pt, python_memory, vm_memory
from . import rv_file as rvf
from .kernel import run_perf, with_tracefs
from .pt_machine import PtMachine
from .retry import Unsupported
from .rv_file import Reader, row, strings, varints
from .stage import TESTS

SEPARATOR = b"\xfe\xfe--"
MS = 1_000_000

# The first byte of a recording's seed: the reports and the exports, and some with options.
OUTPUTS = (0, 1, 2, 3, 4, 5, 6, 8 | 16, 9 | 16, 2 | 8, 6 | 8 | 32, 1 | 32, 16 | 32, 64, 5 | 64)
LLDB, COUNTERS = 7, (0x87, 0x8F, 0x9F)


def parts(*pieces):
    return SEPARATOR.join(pieces)


def with_outputs(files, *more):
    return [bytes([choice]) + file for file in files for choice in (*OUTPUTS, *more)]


def environment(rv):
    return {"TMPDIR": rv.folder, "REARVIEW_OA_METRICS": rv.folder / "metrics"}


def _escaped(data):
    return data.replace(b"\xfe", b"\xfe\0")


def _within(opener, inner):
    return b"\xfe" + opener + inner + b"\xfe)"


def _unsealed_sections(plain, inner_tag=rvf.ROWS):
    return b"".join(
        _escaped(varints(tag))
        + _within(b"(", _unsealed_sections(data, None) if tag == inner_tag else _escaped(data))
        for tag, data in Reader(plain).tagged()
    )


def unsealed(data, only=None):
    """With the name of a raw format, other formats and the chunks' contents are left out."""
    out = b""
    for kind, start, end in rvf.records(data):
        reader, payload = Reader(data[start:end]), _escaped(data[start:end])
        if kind in (rvf.BLOCK, rvf.DEFINITION) and reader.string() != only:
            continue
        if fields := {rvf.CHUNK: 3, rvf.BLOCK: 4, rvf.DEFINITION: 1}.get(kind):
            for _ in range(fields):
                reader.varint()
            head, plain = _escaped(reader.data[: reader.at]), reader.unpack()
            if kind == rvf.CHUNK:
                payload = head + _within(b"[", b"" if only else _unsealed_sections(plain))
            elif len(plain) < 30_000:  # Which leaves out the code of libraries.
                payload = head + _within(b"[", _escaped(plain))
            else:
                continue
        out += _within(b"{" + bytes([kind]), payload)
    return out


def _every_event():
    """A small file with what the hardware here may not give: branches, guests and tracepoints."""
    names = "main", "cpu-clock", "kvm:kvm_exit", "kvm:kvm_entry", "exit_reason", "guest", "slow"
    thread = {"tid": 7, "pid": 7}
    events = [
        (0, row(rvf.THREAD, **thread, name=1, process=1)),
        (0, row(rvf.STATE, **thread, state=1, cpu=1)),
        (0, row(rvf.MARK, value=1, name=1, args=1)),
        (4, row(rvf.TRIGGER, **thread, name=1, kind=7, lead=MS, args=1)),
        (4, row(rvf.SAMPLE, **thread, name=2, value=MS, duration=MS, branches=2, cgroup=1)),
        (5, row(rvf.SAMPLE, **thread, name=2, value=MS, duration=MS, kind=6)),
        (3, row(rvf.SAMPLE, **thread, name=3, value=1, args=1)),
        (3, row(rvf.SAMPLE, **thread, name=4, value=1)),
        *[(6, row(rvf.SAMPLE, **thread, name=2, value=MS, duration=MS))] * 6,
        (0, row(rvf.MARK, value=2, name=7)),
        (4, row(rvf.STATE, **thread, state=3)),
        (5, row(rvf.WAIT_STACK, **thread)),
        (0, row(rvf.WAKE, **thread, value=8, name=1)),
        (0, row(rvf.STATE, **thread, state=2)),
        (0, row(rvf.TRIGGER_END, **thread)),
        (0, row(rvf.LOSS, name=7, value=3)),
        (0, row(rvf.STATE, **thread, state=4)),
    ]
    sections = {
        rvf.STRINGS: strings(*names, "unix_ns"),
        rvf.MODULES: strings("/a/program", "abcd")
        + varints(0)
        + strings("[kernel]", "", "\1")[:-1],
        rvf.NAMES: strings("main", "", "schedule"),
        rvf.FUNCTIONS: varints(0, 64, 1, 4, 0, 16, 1, 2, 1, 8, 1, 0),
        rvf.PARENTS: varints(1, 0, 0, 2),
        rvf.FRAMES: varints(0, 1, 2, 1),
        rvf.TIMES: varints(*[MS] * len(events)),
        rvf.STACKS: varints(*(2 * stack for stack, _ in events)),
        rvf.ROWS: b"".join(made for _, made in events),
        rvf.ARGS: varints(8, 0, 10**18, 1, 1, 3, 5, 2, 0),
        rvf.ARG_TEXTS: strings("HLT"),
        rvf.JUMPS: varints(1, 2, 0, 3),
        rvf.BRANCHES: varints(1, 8 | 2 | 4, 30, 9),
    }
    return rvf.whole(rvf.chunk(sections, length=40 * MS))


def _sampled_files(rv):
    return [_every_event(), rv.record("--", rv.program("chain"), 0.01).path.read_bytes()]


def rv_files(rv):
    return with_outputs(_sampled_files(rv))


def rv_chunks(rv):
    return with_outputs(unsealed(file) for file in _sampled_files(rv))


def _slices_block(kind, stream, *operations):
    head = varints(kind, 0, 7, 7) + strings("GPU", "queue") + rvf.sized(strings("outer"))
    return rvf.block("slices", head + b"".join(operations), stream, length=20 * MS)


def rv_slices(rv):
    folder = rv.rearview.parent / "runtime/trace"
    flags = f"-I{TESTS.parent / 'include'}", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lrearview"
    tour = rv.record("--", rv.program("zones", *flags), "tour").path.read_bytes()

    def begin(name, flow_out=0, flow_in=0):
        return varints(MS << 3 | 2) + strings(name) + varints(flow_out, flow_in, 0)

    end = varints(MS << 3)
    game = rvf.whole(
        _every_event()[len(rvf.HEADER) :],
        _slices_block(0, 1, begin("vkQueueSubmit", 5), end, begin("vkWaitForFences"), end),
        _slices_block(1, 2, end, begin("submit", 0, 5), begin("pass"), end, end),
        _slices_block(2, 3, end, *[begin("present"), end] * 4),
    )
    both = unsealed(_every_event()) + unsealed(game, "slices")
    return with_outputs([unsealed(tour, "slices"), both])


def rv_calls(rv):
    functions = strings("/a/program", "abcd") + b"".join(
        varints(64 * i) + strings(name) for i, name in enumerate(("main", "_ZN1a1bEi", ""))
    )
    steps = varints(MS << 2 | 1, 2, MS << 2 | 1, 3, MS << 2, 400 | 3, 1, 400 | 2, 1, 400 | 3, 0)
    blocks = (
        rvf.block(
            "calls",
            rvf.sized(varints(7, 7, n)) + rvf.sized(b"\1") + steps,
            1,
            1 + n * 5 * MS,
            5 * MS,
        )
        for n in (0, 1, 3)
    )
    file = rvf.whole(rvf.definition("calls", 1, functions), *blocks)
    return with_outputs([unsealed(_every_event()) + unsealed(file, "calls")])


def _gpu(rv, chip="kbl", **settings):
    gpu = i915.Gpu(rv, chip, **settings)
    (rv.folder / "metrics").mkdir(exist_ok=True)
    for path in gpu.metrics.iterdir():
        (rv.folder / "metrics" / path.name).write_bytes(path.read_bytes())
    return gpu


def rv_i915(rv):
    arguments = "--i915", "RenderBasic", "--i915-period", "5ms", "--", "sleep", 0.04
    recording = rv.record(*arguments, env=_gpu(rv).env)
    return with_outputs([unsealed(recording.path.read_bytes(), "i915")], *COUNTERS)


def i915_files(rv):
    def shortened(chip):
        found = i915.records(_gpu(rv, chip).record("-p", "0.005", reports=6).read_bytes())
        losses = [(i915.REPORT_LOST, b""), found[8], (i915.BUFFER_LOST, b"")]
        return i915.pack(found[:8] + losses + found[9:][-3:])

    return with_outputs(map(shortened, ("kbl", "hsw", "dg2")), *COUNTERS)


def rv_intel_pt(rv):
    machine = PtMachine(rv)
    script = machine.play("first"), "thread", "on", machine.play("second"), "end"
    recording = rv.record("--intel-pt", "--", machine.player, *script, under=machine.under)
    return with_outputs([unsealed(recording.path.read_bytes(), "intel-pt")], LLDB)


def _stepped(rv):
    program = rv.copy(rv.program("flow"))
    runs = (
        (("tails", "jumps"), ("--timing", "cyc")),
        (("recursion", "signals"), ("--cores", 2, "--timing", "mtc")),
    )
    for index, (ways, options) in enumerate(runs):
        stepped = pt.step(rv, program, *ways, options=("--from-trap", *options), name=f"run{index}")
        stepped.mappings = [m for m in stepped.mappings if m.path == str(program)]
        yield stepped


def perf_data_pt(rv):
    return with_outputs((stepped.perf_data(512).read_bytes() for stepped in _stepped(rv)), LLDB)


def bundles(rv):
    found = []
    for stepped in _stepped(rv):
        description, files = json.loads(stepped.bundle().read_text()), []
        description["rearview"] = {"config": stepped.config, "maxNonturboRatio": pt.BUS_RATIO}
        description["rearview"] |= {"tscRatioNumerator": 100, "tscRatioDenominator": 1}
        for i, owner in enumerate(description.get("cpus", description["processes"][0]["threads"])):
            for key, name in ("iptTrace", f"trace-{i}"), ("contextSwitchTrace", f"switches-{i}"):
                if key in owner:
                    files.append((stepped.folder / owner[key]).read_bytes())
                    owner[key] = name
        found.append(parts(json.dumps(description).encode(), *files))
        if stepped.is_per_core:
            kernel = {"file": stepped.code[0].path, "loadAddress": hex(stepped.mappings[0].start)}
            of_kernel = description | {"processes": [], "kernel": kernel}
            found.append(parts(json.dumps(of_kernel).encode(), *files))
    return with_outputs(found, LLDB)


def _perf_data_with_branches(branch_kinds):
    """What the hardware here may not give, and the kernel's rarer records."""
    ip_tid_time_callchain_cpu_period_branches_cgroup = 0x2009A7
    sample_id_all_and_switches = 1 << 18 | 1 << 26
    fields = 0, 128, 0, 1000, ip_tid_time_callchain_cpu_period_branches_cgroup, 0
    attr = struct.pack("<2I5Q24xQ", *fields, sample_id_all_and_switches, branch_kinds)
    times = itertools.count(MS, MS)

    def sideband(kind, body, misc=2, tid=7):
        body += bytes(-len(body) % 8) + struct.pack("<2I2Q", 7, tid, next(times), 1)
        return perf_pipe.record(kind, body, misc)

    def sample(*chain):
        branches = 2, 0x1010, 0x1020, 1 | 9 << 4, 0x1030, 0x1000, 2
        words = next(times), 1, 1000, len(chain), *chain, *branches, 5
        return perf_pipe.record(9, struct.pack(f"<Q2I{len(words)}Q", chain[1], 7, 7, *words))

    kernel, in_kernel, in_user = 0xFFFFFFFF81000000, 2**64 - 128, 2**64 - 512
    records = [
        sideband(3, struct.pack("<2I", 7, 7) + b"name\0", 2 | 1 << 13),
        sideband(1, struct.pack("<2I3Q", 7, 7, 0x1000, 4096, 0) + b"/absent\0"),
        sideband(
            1, struct.pack("<iI3Q", -1, 0, kernel, 4096, kernel) + b"[kernel.kallsyms]_text\0", 1
        ),
        sideband(17, struct.pack("<QI2H", kernel + 8192, 64, 1, 0) + b"bpf_program\0"),
        sideband(19, struct.pack("<Q", 5) + b"/group\0"),
        sideband(7, struct.pack("<4IQ", 8, 7, 8, 7, MS)),
        sideband(14, b"", 0),
        sample(in_kernel, kernel + 8200, in_user, 0x1008, 0x1040),
        perf_pipe.record(68, b""),
        sample(in_user, 0x1008),
        sideband(14, b"", 1 << 13),
        sideband(2, struct.pack("<2Q", 0, 3)),
        sideband(13, struct.pack("<Q", 3)),
        sideband(5, struct.pack("<3Q", MS, 0, 0)),
        sideband(4, struct.pack("<4IQ", 8, 7, 8, 7, MS), tid=8),
    ]
    return perf_pipe.start(attr.ljust(136, b"\0")) + b"".join(records)


def perf_data(rv):
    program = rv.copy(rv.program("chain"))

    def record(*options, output="-", **more):
        command = "record", "-q", "--no-bpf-event", "-N", "-o", output, *options, program, "0.004"
        printed = run_perf(rv, *command, **more).stdout_bytes
        return printed if output == "-" else (rv.folder / output).read_bytes()

    clock = "-e", "cpu-clock:u", "-c", 1_000_000
    files = [
        record(*clock, "-g", "--switch-events", output="perf.data"),
        record(*clock, "--call-graph", "dwarf,256", "-k", "monotonic", "--buildid-mmap"),
        record("-e", "{cpu-clock,page-faults}:Su", "-c", 1_000_000, "-d", "-I", "-z"),
        _perf_data_with_branches(1 << 3),  # Any.
        _perf_data_with_branches(1 | 1 << 11),  # The user's call stack.
    ]
    with contextlib.suppress(Unsupported):
        events = "-e", "sched:sched_switch", "-e", "sched:sched_process_exec", "--switch-events"
        files.append(record(*events, under=with_tracefs(rv)))
    return with_outputs(files)


def fifo_messages(_rv):
    quit, dump = struct.pack("<II", 2, 8), struct.pack("<II", 1, 13) + b"/a/b\0"
    return [quit, dump, parts(dump[:6], dump[6:] + quit), b"junk" + dump]


def metrics(_rv):
    more = """<register_config type="FLEX" availability="$SliceMask 0x01 AND">
      <register address="0xE458" value="0x5004"/></register_config>
      <counter symbol_name="Busy" name="&lt;é" description="d" data_type="double"
               availability="$GtSlice0XeCore1" equation="$GpuBusy 2 FMAX"/></set>"""
    return [i915.SMALL_SET.encode(), i915.SMALL_SET.replace("</set>", more).encode("utf-16")]


def equations(_rv):
    source = (TESTS.parent / "src/source/i915/equations.c").read_text()
    operators = re.findall(r'\{"([^"]+)", OP_', source)
    operands = "A 7 READ $EuCoresTotalCount", "$C1 2.5", "B 1 READ PERFCNT 0 READ"
    lines = "uint64;GPU_TIME 0 READ", "float;GPU_CLOCK 0 READ 3 FDIV;$SubsliceMask 0x2 AND true &&"
    return [
        "\n".join([*lines, *(f"{kind};{pair} {operator}" for pair in operands)]).encode()
        for operator in operators
        for kind in ("uint64", "float")
    ]


def control_requests(_rv):
    requests = b"mark 12 a name\0", b"dump 0 \0", b"status 1 \0", b"stop 99 \0"
    return [*requests, parts(b"mark 1", b" " + b"long" * 250, b"\0")]


def channel_messages(_rv):
    """The target puts in the secret, and adds a descriptor, as the first byte asks."""
    segment = b"\3" + bytes(32)
    plans = b"\1" + struct.pack("<32xQII256Q", 1, 2, 1, *range(256))
    device = b"\0" + struct.pack("<32xQB", 2, 1)
    return [segment, plans, device, parts(segment, device, plans)]


def gdb_packets(_rv):
    def frame(payload):
        payload = re.sub(rb"[#$*}]", lambda found: bytes([0x7D, found[0][0] ^ 0x20]), payload)
        return b"$%s#%02x" % (payload, sum(payload) % 256)

    def request(name, **fields):
        return b"jLLDBTrace" + name + b":" + json.dumps({"type": "intel-pt"} | fields).encode()

    sizes = {"iptTraceSize": 4096, "processBufferSizeLimit": "8192", "psbPeriod": None}
    talks = [
        (b"jLLDBTraceSupported", b"E01"),
        (request(b"Start", tids=[1, 2], enableTsc=True, **sizes), b""),
        (request(b"Start", perCoreTracing=True, traceBufferSize=4096), b"ostype:linux;"),
        (request(b"GetBinaryData", kind="iptTrace", tid=1, cpuId=0, offset=0, size=9), b""),
        (b"vCont;c", b"O6869", request(b"Stop"), b"T13thread:1;reason:signal;description:00;"),
        (b"c", b"T05reason:exec;", b"s", b"W00", b"QNonStop:1", b"", b"D;1f", b"OK"),
    ]
    quiet = frame(b"QStartNoAckMode"), b"+" + frame(b"OK")
    return [parts(*start, *map(frame, talk), b"-\x03+") for talk in talks for start in ((), quiet)]


def perf_maps(_rv):
    first = b"1000 40 first\n0x1020 0x10 inner one\r\n2000 0 empty\njunk\n3000 8 unfinished"
    return [first, parts(first, b"1000 80 second\nffffffffffffff00 100 last\n")]


def kallsyms(_rv):
    lines = (b"ffffffff8200%04x t f%d\n" % (i // 2 * 200, i) for i in range(150))
    return [b"ffffffff82000000 T _text\n" + b"".join(lines) + b"ffffffffc0000000 t m\t[module]\n"]


def timer_samples(_rv):
    def sample(position):
        return struct.pack("<Q2IiIQ", position, 312, 16, 7, 1, 1000) + bytes(33 * 8 + 16)

    return [sample(0) + sample(312)]


def points(_rv):
    probe = struct.pack("<3Q", 0x1000, 0x2000, 0x3000)
    probe += b"shop\0start\0-4@8(%rsp) 8@%rbx 8@[sp, 8] 1@$5\0"
    note = struct.pack("<3I", 8, len(probe), 3) + b"stapsdt\0" + probe
    names = (
        b"usdt:shop:a__start..a__done=p99.9",
        b"<a::B<T> as c::D>::run=1ms",
        b"lib:Box<int>::operator<<(const X&)",
        b"main.(*B[int]).Get",
        b"a.so+0x10..a.so+0x20=1s",
    )
    return [parts(note, name) for name in names]


def jitdumps(_rv):
    def entry(kind, time, body):
        return struct.pack("<2IQ", kind, 16 + len(body), time) + body

    def load(time, start, name):
        return entry(0, time, struct.pack("<2I4Q", 1, 1, start, start, 4, 0) + name + b"\0code")

    move = entry(1, 900 * MS, struct.pack("<2I5Q", 1, 1, 0x3000, 0x1000, 0x3000, 4, 0))
    body = load(MS, 0x1000, b"first") + entry(2, MS, bytes(16)) + load(2 * MS, 0x1002, b"second")
    headers = (struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, 1, 0, flags) for flags in (0, 1))
    return [header + body + move for header in headers]


def ring_scripts(_rv):
    start, append, drain, set_names, set_header, set_ring, set_bytes = range(7)
    time = 0

    def step(kind, data=b"", ring=0):
        return bytes([kind | ring << 4]) + bytes(data)

    def entry(kind, name=0, payload=b""):
        nonlocal time
        time += 2 * MS
        payload += bytes(-len(payload) % 16)
        return struct.pack("<2HIQ", kind, len(payload) // 16, name, time) + payload

    def call(kind, sp, function=0):
        nonlocal time
        time += 2 * MS
        return struct.pack("<Q2I", time, sp, function << 4 | kind)

    arguments = b"\0n\0" + bytes(8) + b"\3t\0text\0"
    detail = entry(3, 0, struct.pack("<2Q2I", 1, 2, 2, 0) + b"slow\0" + arguments)
    zones = entry(1, 1) + detail + entry(2) + entry(4, 6, struct.pack("<d", 1.5)) + entry(2)
    rare = entry(5, 0, b"f\0") + entry(5, 0, b"f\0") + entry(6, 0, b"f\0") + entry(7, 0, b"mark\0")
    rare += entry(8) + entry(9, 0, struct.pack("<Q", 3) + b"why\0") + entry(4, 0, bytes(8) + b"c\0")
    rare += entry(10, 0, struct.pack("<2IQ", 1, 2, 5)) + entry(1, 1) + entry(11)
    names = step(set_names, b"\1\0slow\0other\0")
    looks = step(drain, [0]), step(drain, [3]), step(drain, [4 | 8])
    tracepoints = [
        parts(
            names,
            step(start, [kind, kind - 1, 1, 6]),
            step(append, zones),
            looks[0],
            step(append, rare),
            *looks,
        )
        + SEPARATOR
        + parts(step(set_header, struct.pack("<HI", 192, 1)), step(drain, [16]))
        for kind in (1, 2)
    ]

    nested = call(1, 900, 1) + call(1, 800, 2) + call(2, 800) + call(1, 800, 3) + call(3, 880)
    switched = call(4, 850) + call(5, 5000) + call(1, 4900, 2) + call(5, 850) + call(6, 0)
    control = 3 << 14
    watch = struct.pack("<H2QI", control, 3 * MS, 0, 900)
    slow = struct.pack("<H4Q", control + 8 * 24, 1, MS, 9 * MS, 0)
    shadow = struct.pack("<H", 1 << 15) + call(1, 1000, 4)
    calls = parts(
        step(start, [3, 1]),
        *(step(set_bytes, data) for data in (watch, slow, shadow)),
        step(append, nested),
        *looks[:2],
        step(append, switched + call(1, 700, 1) + call(7, 0)),
        step(set_ring, struct.pack("<H2Q", 72, 2, 0)),
        looks[2],
    )
    return [
        bytes([choice]) + script for script in (*tracepoints, calls) for choice in (1, 0x86, 0xC0)
    ]


def go_tables(rv):
    """One function, whose second half is an inlined call, as Go 1.18 and Go 1.20 write it."""

    def table(magic, first_line, call):
        function = struct.pack("<9I", 0, 0, 0, 0, 1, 1, 1, 3, 0) + first_line + bytes([0, 0, 0, 4])
        function += struct.pack("<7I", 0, 0, 4, 0, 0, 0, 0)
        sections = (
            b"main.outer\0main.inner\0",
            bytes(4),
            b"main.go\0",
            bytes([0, 2, 32, 0, 0, 16, 2, 16, 0]),
            struct.pack("<3I", 0, 12, 32) + function,
        )
        offsets = [72 + sum(map(len, sections[:i])) for i in range(5)]
        header = struct.pack("<IH2B8Q", magic, 0, 1, 8, 1, 1, 0, *offsets)
        return header + b"".join(sections) + SEPARATOR + call

    return [
        table(0xFFFFFFF0, b"", struct.pack("<5I", 0, 0, 0, 11, 4)),
        table(0xFFFFFFF1, bytes(4), struct.pack("<4I", 0, 11, 4, 0)),
    ]


MAKERS = {
    "rv": rv_files,
    "rv-chunks": rv_chunks,
    "rv-slices": rv_slices,
    "rv-calls": rv_calls,
    "rv-i915": rv_i915,
    "rv-intel-pt": rv_intel_pt,
    "perf-data": perf_data,
    "perf-data-pt": perf_data_pt,
    "bundle": bundles,
    "i915": i915_files,
    "i915-fifo": fifo_messages,
    "metrics": metrics,
    "equations": equations,
    "gdb-remote": gdb_packets,
    "control": control_requests,
    "channel": channel_messages,
    "rings": ring_scripts,
    "kallsyms": kallsyms,
    "perf-map": perf_maps,
    "jitdump": jitdumps,
    "points": points,
    "timer-samples": timer_samples,
    "pclntab": go_tables,
    "goroutines": lambda _rv: [go_memory.goroutines(top_at) for top_at in (16, 17)],
    "python": lambda _rv: [parts(*each) for each in python_memory.inputs()],
    "hotspot": lambda _rv: [parts(*vm_memory.hotspot(version)) for version in (17, 25)],
    "v8": lambda _rv: [parts(*vm_memory.v8(major, 6)) for major in (13, 14)],
}


def write_seeds(rv, target, folder):
    """Returns their paths, and those of the target's regressions."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    seeds = {folder / f"seed-{i}": seed for i, seed in enumerate(MAKERS[target](rv))}
    for path, seed in seeds.items():
        path.write_bytes(seed)
    return [*seeds, *sorted(TESTS.glob(f"fuzz/regressions/{target}/*"))]
