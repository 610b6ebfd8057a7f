"""Writes a recording of whatever a test makes up, as src/store/format.h specifies it."""

import struct
from collections import defaultdict

from . import rv_file as rvf
from .rv_file import sized, strings, varints

RUNNING, PREEMPTED, BLOCKED = 1, 2, 3
WAIT_OBJECT = 10
FIELDS = [*rvf.FIELDS[:14], "object", "other_pid", "evidence"]
PID = 100


class Story:
    """Times count from `start_ns`, and may come in any order. A stack is a list of names."""

    def __init__(self, length_ns, start_ns=10**12, **info):
        self._start_ns, self._length_ns = start_ns, length_ns
        self._info = {"start_ns": start_ns, "end_ns": start_ns + length_ns, "target_pid": PID}
        self._info |= {"began_ns": start_ns, "sample_event": "cpu-clock", "sample_hz": 1000}
        self._info |= {"wall_at_ns": start_ns, "wall_unix_ns": 1_800_000_000 * 10**9} | info
        self._events, self._strings, self._functions, self._nodes = ([], []), {}, {}, {}

    def thread(self, tid, name):
        self._add(0, rvf.THREAD, tid, name=name, process="server")

    def runs(self, tid, start_ns, end_ns, stack):
        """With a sample just before the end of each millisecond."""
        self._add(start_ns, rvf.STATE, tid, state=RUNNING)
        for time_ns in range(start_ns + 10**6 - 1, end_ns, 10**6):
            self._add(
                time_ns, rvf.SAMPLE, tid, stack, name="cpu-clock", value=10**6, duration=10**6
            )

    def blocks(self, tid, start_ns, stack, **on):
        """`on` may have the wait's `kind`, the `name` of its system call, and its `object`."""
        self._add(start_ns, rvf.STATE, tid, stack, state=BLOCKED)
        if on:
            self._add(start_ns, WAIT_OBJECT, tid, **on)

    def wakes(self, waker, name, tid, time_ns):
        self._add(time_ns, rvf.WAKE, tid, value=waker, name=name, other_pid=PID)

    def slow_call(self, tid, start_ns, end_ns, stack, args):
        lead = (end_ns - start_ns) // 2
        about = {"name": stack[-1], "kind": "slow", "lead": lead}
        self._add(start_ns + lead, rvf.TRIGGER, tid, stack, args, **about)
        self._add(end_ns, rvf.TRIGGER_END, tid)

    def write(self, path):
        info = b"".join(
            strings(key) + varints(1) + sized(strings(value))
            if isinstance(value, str)
            else strings(key) + varints(0) + sized(struct.pack("<Q", value))
            for key, value in self._info.items()
        )
        path.write_bytes(rvf.whole(rvf.record(rvf.INFO, info), self._chunk(0), self._chunk(1)))
        return path

    def _chunk(self, stream):
        sections, texts, last_ns = defaultdict(bytearray), [], 0
        for time_ns, stack, row, args in sorted(self._events[stream], key=lambda event: event[0]):
            sections[rvf.TIMES] += varints(time_ns - last_ns)
            sections[rvf.STACKS] += varints(2 * stack)
            sections[rvf.ROWS] += row
            last_ns = time_ns
            for name, value in args.items():
                stored = (2, len(texts)) if isinstance(value, str) else (0, value)
                sections[rvf.ARGS] += varints(self._string(name), *stored)
                texts += [value] if isinstance(value, str) else []
        sections |= {
            rvf.STRINGS: strings(*self._strings),
            rvf.ARG_TEXTS: strings(*texts),
            rvf.MODULES: strings("/opt/server", "", ""),
            rvf.NAMES: strings(*self._functions),
            rvf.FUNCTIONS: varints(0, 16, 1, 0) * len(self._functions),
            rvf.PARENTS: varints(*(parent for parent, _ in self._nodes)),
            rvf.FRAMES: varints(*(frame for _, frame in self._nodes)),
        }
        sections = {tag: bytes(data) for tag, data in sections.items()}
        return rvf.chunk(sections, self._start_ns, self._length_ns, stream)

    def _string(self, text):
        return self._strings.setdefault(text, len(self._strings) + 1)

    def _add(self, time_ns, event_type, tid, stack=(), args=None, /, **fields):
        node = 0
        for name in ("_start", *stack) if stack else ():
            frame = self._functions.setdefault(name, len(self._functions))
            node = self._nodes.setdefault((node or 1, frame), len(self._nodes) + 3)
        fields |= {"tid": tid, "pid": PID} | ({"args": len(args)} if args else {})
        places = sorted(FIELDS.index(name) for name in fields)
        values = (fields[FIELDS[place]] for place in places)
        numbers = (self._string(value) if isinstance(value, str) else value for value in values)
        row = varints(event_type) + sized(varints(sum(1 << place for place in places), *numbers))
        stream = int(event_type in (rvf.TRIGGER, rvf.TRIGGER_END))
        self._events[stream].append((time_ns, node, row, args or {}))
