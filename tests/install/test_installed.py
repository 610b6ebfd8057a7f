"""Every feature that has parts finds them, once installed. Run by `make check-install`."""

import platform
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from harness import tool, wait_until
from harness.i915 import Gpu
from harness.installation import files_in
from harness.stage import TESTS

only_deb = pytest.mark.parametrize("rv", ["deb"], indirect=True)
only_minimal = pytest.mark.parametrize("rv", ["minimal"], indirect=True)

# pkg-config escapes spaces and accents for a shell to read again, as it does in a Makefile.
FLAGS = "$(pkg-config --cflags --libs rearview)"


def examples(rv):
    return shlex.quote(f"{rv.prefix}/share/doc/rearview/examples")


def slices(recording, kind):
    return {event["name"] for event in recording.of_type("slice") if event["kind"] == kind}


def test_the_packages_pass_lintian(deb):
    (changes,) = deb.packages.glob("*.changes")
    lintian = ["lintian", "--allow-root", "--fail-on=error,warning", "--tag-display-limit=0"]
    subprocess.run([*lintian, changes], check=True)


def test_the_packages_ask_for_the_libraries_that_make_installs():
    ours = tool(TESTS.parent / "tools/install-packages", "--list", "build").split()
    asked = re.findall(r"lib[\w-]+-dev", (TESTS.parent / "debian/control").read_text())
    assert {name for name in ours if name.endswith("-dev")} <= {*asked, "libc6-dev"}


def test_the_packages_have_no_file_of_another_package(deb):
    ours = {p.name.split("_")[0] for p in deb.packages.glob("*.deb")}
    files = [f"/{path}" for path in files_in(deb.overlay.parent)]
    assert "/usr/bin/rearview" in files
    found = subprocess.run(["dpkg-query", "--search", *files], capture_output=True, text=True)
    assert {re.split("[:,]", line)[0] for line in found.stdout.splitlines()} <= ours
    if platform.machine() == "x86_64":
        assert "intel-gpu-tools" in tool("dpkg-query", "--search", "/usr/bin/i915-perf-reader")


def test_installing_builds_the_examples_and_no_tests(git):
    assert {"spiky", "game_loop", "gpu_driver"} <= git.built
    assert not {name for name in git.built if name.startswith(("test_", "replay_stacks"))}


def test_destdir_gets_the_same_files_and_uninstall_removes_them(git):
    assert git.staged == files_in(git.prefix) and Path("bin/rearview") in git.staged
    assert not files_in(git.folder / "staging")


def test_the_checkout_is_out_of_reach(rv):
    assert rv.shell("command -v rearview") == f"{rv.prefix}/bin/rearview\n"
    assert not rv.spawn("ls", "-A", TESTS.parent).wait().stdout


@pytest.mark.parametrize("compiler", ["gcc -std=gnu11", "g++ -x c++"])
def test_tracepoints(rv, compiler):
    rv.shell(f"cp {examples(rv)}/game_loop.c .; eval {compiler} game_loop.c -o game {FLAGS}")
    assert f"librearview.so.0 => {rv.prefix}/" in rv.shell("ldd game").replace(" /lib", " /usr/lib")
    assert "load level" in slices(rv.record("--", "./game"), "zone")


def test_the_generator(rv):
    rv.shell(f"cp {examples(rv)}/gpu_driver/* .; rearview-tracegen tracepoints.py")
    rv.shell(f"eval gcc -pthread *.c -o driver {FLAGS}")
    assert slices(rv.record("--", "./driver", 10), "gpu")


def test_the_vulkan_layer(rv):
    screen = "-screen", "0", "64x64x24"
    server = rv.spawn("Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", *screen)
    drivers = Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")
    env = {"DISPLAY": ":" + server.wait_for("\n").stdout.strip()}
    env["VK_ICD_FILENAMES"] = ":".join(map(str, drivers))
    recording = rv.record("--vulkan", "-F", 50, "--", "vkcube", "--c", 5, env=env)
    server.signal(signal.SIGTERM).wait(None)
    assert "submit" in slices(recording, "gpu") and slices(recording, "frame")


def test_the_call_tracer(rv):
    flags = [] if platform.machine() == "x86_64" else ["-finstrument-functions"]
    recording = rv.record("--calls", "--", rv.program("chain", *flags), 0.01)
    assert {"outer", "middle", "inner"} <= slices(recording, "call")


def test_intel_pt_is_built_in(rv):
    assert ("this build has no" in rv.run("doctor").stdout) == (platform.machine() != "x86_64")


def test_the_flame_graph_has_its_script(rv):
    recording = rv.record("--", rv.program("chain"), 0.1)
    assert "<script" in rv.run("export", recording.path, "--format", "svg").stdout


def test_the_links_stand_in_for_igts_programs(rv):
    gpu = Gpu(rv)
    gpu.env["PATH"] = f"{rv.prefix}/libexec/rearview:/usr/bin:/bin"
    recorder = gpu.spawn("i915-perf-recorder", "-m", "RenderBasic", "-s", 64)
    recorder.wait_for("rearview: recording ")
    wait_until(lambda: gpu.calls("read"), "some reports")
    gpu.spawn("i915-perf-control", "-d", "dump", "-q").wait()
    recorder.wait()
    reader = gpu.spawn("i915-perf-reader", "--csv", "-c", "GpuBusy", "dump").wait()
    assert "GpuBusy" in reader.stdout


def test_man_and_bash_find_their_files(rv):
    for name in "rearview", "rearview-record", "rearview-i915-read", "rearview-tracegen":
        assert rv.shell(f"man -w {name}").startswith(f"{rv.prefix}/share/man/man1/{name}.1")
    assert "--on-slow" in rv.shell("man rearview record")
    for name in "rearview", "rearview-tracegen":
        script = f". /usr/share/bash-completion/bash_completion; __load_completion {name}"
        env = {"XDG_DATA_DIRS": f"{rv.prefix}/share"}
        loaded = rv.spawn("bash", "-c", f"{script}; complete -p {name}", env=env).wait()
        assert "-F _rearview" in loaded.stdout


@only_deb
def test_systemd_accepts_the_unit(rv):
    rv.shell(f"cp {examples(rv)}/rearview@.service rearview@redis-server.service")
    verify = rv.spawn("systemd-analyze", "verify", "./rearview@redis-server.service").wait()
    assert "rearview" not in verify.stdout + verify.stderr


def test_the_units_commands_catch_a_spike_and_answer_root(rv):
    """They run as systemd would run them, but with a /run that only this test has."""
    name, state, run = rv.folder.name, rv.folder / "state", rv.folder / "run"
    unit = rv.shell(f"cat {examples(rv)}/rearview@.service")
    assert "-" in name
    unit = unit.replace("%i", name).replace("%I", name.replace("-", "/"))
    settings = re.findall(r"^(\w+)=(.*)", unit, re.MULTILINE)
    env = {"STATE_DIRECTORY": state}
    env |= dict(
        shlex.split(text)[0].split("=", 1) for key, text in settings if key == "Environment"
    )
    own_run = "sh", "-c", f'mount --bind {run} /run && exec "$@"', "-"
    rv.shell("mkdir run state")
    spike = "echo ready; read; SECONDS=0; while ((SECONDS < 2)); do :; done; sleep 0.1"
    target = rv.spawn(rv.copy("/bin/bash", name), "-c", spike).wait_for("ready")
    service = rv.spawn("sh", "-c", f"exec {dict(settings)['ExecStart']}", env=env, under=own_run)
    service.wait_for("rearview: recording ")
    assert (run / f"rearview/{name}.sock").exists()
    rv.control("dump", "-o", "now.rv", under=own_run)
    assert rv.open(rv.folder / "now.rv").report["threads"]
    target.send().wait()
    service.wait()
    assert rv.open(state / "snapshot-1.rv").of_type("trigger")
    assert rv.open(state / "spool").of_type("trigger")


@only_minimal
def test_a_build_without_features_records_and_says_what_it_lacks(rv):
    assert rv.record("--", "true").report["exit_status"] == 0
    (rv.folder / "trace.json").write_text('{"type": "intel-pt"}')
    for line, remedy in [
        ("record --vulkan -- true", "-Dvulkan=enabled"),
        ("record --intel-pt -- true", "libipt"),
        ("gdb-remote", "libipt"),
        ("report trace.json", "built without Intel PT"),
        ("export out.rv --format lldb -o bundle", "built without Intel PT"),
    ]:
        assert remedy in rv.run(*line.split(), status=1).stderr


@only_minimal
def test_a_moved_build_without_the_patcher_traces_programs_that_were_built_for_it(rv):
    plain = rv.run("record", "--calls", "--", rv.program("chain"), 0.01, status=None)
    assert "Zydis" in plain.stderr and "-finstrument-functions" in plain.stderr
    recording = rv.record("--calls", "--", rv.program("chain", "-finstrument-functions"), 0.01)
    assert "inner" in slices(recording, "call")
