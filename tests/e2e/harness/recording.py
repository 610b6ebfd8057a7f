"""A recording, as `report` and `export` present it."""

import json
from functools import cached_property

from .retry import Missed, caught

MS = 1_000_000
SECOND = 1000 * MS


def has_calls(event, *names):
    """Whether the event's stack has these frames in a row, callers first."""
    stack = event.get("stack", [])
    return any(tuple(stack[i : i + len(names)]) == names for i in range(len(stack)))


class Recording:
    """`recorder` is the process that made it: its stdout is also a launched command's."""

    def __init__(self, sandbox, path, recorder=None):
        self._sandbox = sandbox
        self.path = sandbox.folder / path
        self.recorder = recorder

    @cached_property
    def report(self):
        return json.loads(self._sandbox.run("report", "--json", self.path).stdout_bytes)

    @cached_property
    def text(self):
        return self._sandbox.run("report", self.path).stdout

    @cached_property
    def events(self):
        return [json.loads(line) for line in self.export("jsonl").splitlines()]

    def export(self, format):
        return self._sandbox.run("export", self.path, "--format", format, "-o", "-").stdout_bytes

    def of_type(self, type):
        return [event for event in self.events if event["type"] == type]

    def slices(self, kind, name=None):
        found = [event for event in self.of_type("slice") if event["kind"] == kind]
        return [event for event in found if name in (None, event["name"])]

    @property
    def samples(self):
        return self.of_type("sample")

    def samples_in(self, function, at_least=1):
        """The samples with this function on their stack. Too few are a miss."""
        __tracebackhide__ = True
        found = [sample for sample in self.samples if function in sample["stack"]]
        return caught(found, f"samples in {function}, among {self._seen()}", at_least)

    def blocks_in(self, function):
        """The blocked intervals with this function on their stack. None is a miss."""
        __tracebackhide__ = True
        blocks = self.of_type("blocked")
        found = [block for block in blocks if function in block.get("stack", [])]
        return caught(found, f"a block in {function} among {[b.get('stack') for b in blocks[-8:]]}")

    def require_no_loss(self):
        """Misses if a busy machine kept the recorder from draining in time.

        Without root, any run may have a wait that ends before its stack can be read.
        """
        if [loss for loss in self.report["loss"] if "before their stacks" not in loss["reason"]]:
            raise Missed(f"the recording says that it is not whole: {self.report['loss']}")

    def check_unread_waits(self):
        """The waits of 1 ms with no stack must be those that it counts as loss. None is a miss."""
        bare = [wait for wait in self.of_type("blocked") if not wait.get("stack")]
        # The last of a thread may end with the thread, and is then not counted.
        last = list({wait["tid"]: wait for wait in self.of_type("blocked")}.values())
        cut = [w for w in bare if w.get("open_start") or w.get("open_end") or w in last]
        whole = caught([w for w in bare if w["dur"] >= MS and w not in cut], "waits with no stack")
        losses = [loss for loss in self.report["loss"] if "before their stacks" in loss["reason"]]
        assert len(whole) <= sum(loss["count"] for loss in losses) <= len(whole) + len(cut)

    def function(self, name):
        """The function's row in the report, which it must have if it has samples."""
        self.samples_in(name)
        rows = [row for row in self.report["functions"] if row["name"] == name]
        assert rows, f"{name} is not in the report"
        return rows[0]

    def thread(self, tid):
        (row,) = [row for row in self.report["threads"] if row["tid"] == tid]
        return row

    def _seen(self):
        return [sample["stack"][:12] for sample in self.samples[-3:]]
