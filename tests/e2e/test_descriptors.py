"""A recorder that runs out of descriptors while it records says so."""

import itertools
import os
import resource

from harness import as_root


@as_root
def test_a_module_that_cannot_be_opened_for_want_of_descriptors(rv):
    script = "echo ready; read line; exec sleep 60"
    target = rv.spawn("sh", "-c", script).wait_for("ready")
    recorder = rv.start_recording("-p", target.pid)
    recorder.wait_until_asleep()  # Until then it has files of /proc open.
    used = {int(fd) for fd in os.listdir(f"/proc/{recorder.pid}/fd")}
    lowest_free = next(fd for fd in itertools.count() if fd not in used)
    limits = resource.prlimit(recorder.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(recorder.pid, resource.RLIMIT_NOFILE, (lowest_free, limits[1]))
    target.send()
    recorder.wait_for("cannot open")
    resource.prlimit(recorder.pid, resource.RLIMIT_NOFILE, limits)
    (note,) = [note for note in recorder.stop().report["notes"] if "/sleep, so" in note]
    assert "too many open files" in note and "ulimit -n" in note and "deleted" not in note
