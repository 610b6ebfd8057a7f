"""A crash and an out-of-memory kill, on kernels whose pidfds keep no exit status."""

import signal

from machines import ARM, X86, on, with_privileges


def end_a_worker(guest, user, way, preparation=""):
    """Returns the crash's trigger. The worker's parent waits for it at once."""
    run = guest.run(
        f"""
        start_target {guest.program("mortal")}
        {preparation}
        start_recorder -p $target
        cue {way}
        sleep 0.3
        cue
        await 'wrote out-crash-1.rv' recorder.out $recorder
        stop_recorder
        """,
        user,
    )
    (crash,) = run.open("out-crash-1.rv").of_type("trigger")
    assert (crash["kind"], crash["pid"]) == ("crash", run.told[way])
    return crash


@on(X86 + ARM)
def test_root_gets_a_crashs_thread_and_stack(guest):
    crash = end_a_worker(guest, "root", "t")
    assert crash["args"] == {"signal": signal.SIGSEGV, "out_of_memory": 0}
    assert crash["stack"][-1] == "fault" and crash["tid"] != crash["pid"]


@on(X86[1:])
@with_privileges("perf", "denied")
def test_a_user_sees_a_workers_crash(guest, user):
    assert end_a_worker(guest, user, "s")["args"]["signal"] == signal.SIGSEGV


@on(X86)
def test_an_out_of_memory_kill_is_told_from_another(guest):
    limit = """
        echo +memory >/sys/fs/cgroup/cgroup.subtree_control
        mkdir -p /sys/fs/cgroup/small
        echo 8M >/sys/fs/cgroup/small/memory.max
        echo $target >/sys/fs/cgroup/small/cgroup.procs
    """
    for way, is_out_of_memory in ("m", 1), ("k", 0):
        crash = end_a_worker(guest, "root", way, limit)
        assert crash["args"] == {"signal": signal.SIGKILL, "out_of_memory": is_out_of_memory}
        said = f"Killed process {crash['pid']} " in guest.new_messages()
        assert said == bool(is_out_of_memory)
