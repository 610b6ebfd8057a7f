"""A target that makes one slow call at a time, for tests of what becomes of snapshots."""

from .process import wait_until

STEP_MS = 40


class Server:
    """It sleeps in `watched` on request, for a number of steps. One step fires the trigger."""

    def __init__(self, rv):
        self._rv = rv
        command = rv.program("calls"), "on_request", STEP_MS / 1000
        self.process = rv.spawn(*command).wait_for("ready").send()

    def attach(self, *options, **keywords):
        arguments = "-p", self.process.pid, "--on-slow", "watched=30ms", *self._rv.named
        return self._rv.start_recording(*arguments, *options, **keywords)

    def call(self, steps):
        """Returns the call's times, by the target's clock."""
        before = self.process.stdout.count("\n")
        self.process.send(str(steps).encode())
        wait_until(lambda: self.process.stdout.count("\n") > before, "the call to end")
        return self.process.told
