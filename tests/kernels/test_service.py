"""The Debian package and its unit under systemd, from the manual's commands to a power cut."""

import json
import re

import pytest
from guest import BUILDS
from machines import SYSTEMD, on

from harness import MS, SECOND, tool
from harness.stage import TESTS

STATE = "/var/lib/rearview/my-server"

SERVER = """#!/bin/sh
until [ -e /run/go ]; do sleep 0.1; done
event_loop 0.3 >/run/told
while sleep 0.1; do :; done
"""


def install(guest):
    packages = sorted((BUILDS["amd64"] / "deb").glob("*.deb"))
    for package in packages:
        guest.put(package, f"/packages/{package.name}")
    guest.run("dpkg --install /packages/rearview_* /packages/librearview0_*")


def manuals_commands():
    text = (TESTS.parent / "docs/reference/install.md").read_text().partition("## Always on")[2]
    lines = re.findall(r"^    (sudo .*)", text.replace("redis-server", "my-server"), re.MULTILINE)
    return "\n".join(line for line in lines if "rearview report" not in line)


def stalls_in(run):
    found = [run.open(path) for path in run.folder.glob("snapshot-*.rv")]
    return {(one["start_ns"], one["end_ns"]) for file in found for one in file.report["triggers"]}


@on(SYSTEMD)
def test_the_service_keeps_stalls_follows_a_restart_and_survives_a_power_cut(guest, rv):
    install(guest)
    guest.program("event_loop")
    *enabling, dumping = manuals_commands().splitlines()
    guest.run(f"""
        busybox modprobe -qa virtio_blk crc32c_generic ext4
        mkdir /var/lib/rearview
        mount /dev/vda /var/lib/rearview
        echo '{SERVER}' >/usr/local/bin/my-server
        chmod +x /usr/local/bin/my-server
        until [ -e /run/systemd/private ]; do sleep 0.1; done
        systemd-run --unit my-server --uid user my-server
    """)
    recording = "until sudo rearview status --name my-server; do sleep 0.5; done"
    run = guest.run("\n".join([*enabling, recording, dumping]), "user")
    first_pid = run.open("now.rv").report["pid"]

    run = guest.run(f"""
        install -o user /dev/null /run/told
        touch /run/go
        await longest_turn /run/told 1
        sleep 4
        cp /run/told {STATE}/*.rv .
        journalctl --unit rearview@my-server >&2
    """)
    assert "eBPF" not in run.stderr
    *told, _ = map(json.loads, run.read("told").splitlines())
    stalls = sorted(stalls_in(run))
    assert len(stalls) == len(told) == 4
    for stall, own in zip(stalls, told, strict=True):
        assert stall == pytest.approx((own["start"], own["end"]), abs=40 * MS)

    run = guest.run(f"""
        rm /run/go
        systemctl restart my-server
        sleep 10
        {recording} >&2
        systemctl show --property MainPID --value my-server
        cp {STATE}/*.rv .
    """)
    assert int(run.stdout) != first_pid and sorted(stalls_in(run)) == stalls

    cut_ns = guest.cut_power_after("sleep 3")
    tool("e2fsck", "-p", "-E", "journal_only", guest.disk)
    tool("debugfs", "-R", f"rdump my-server {rv.folder}", guest.disk)
    spool = rv.open("my-server/spool")
    assert spool.report["pid"] == int(run.stdout) and spool.of_type("blocked")
    assert 0 <= cut_ns - spool.report["end_ns"] <= SECOND
    report = rv.run("report", "my-server")
    assert "snapshots" in report.stdout and "skipped" not in report.stderr
