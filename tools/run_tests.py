"""Runs the unit and end-to-end tests of one build and prints their total as the last line.

Usage: run_tests.py BUILD [PYTEST_ARGUMENT...]

The total is also left in BUILD/total.txt. With CI=true a skipped test counts as failed, unless
hardware is all that it lacks.
"""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent

# A skip's reason must contain one of these for CI to accept it.
ABSENT_HARDWARE = ("no PMU", "no LBR", "no Intel PT", "no Intel GPU", "no KVM", "no x86-64 CPU")

# Tests sleep for a third of their time, so there is one more worker than cores, up to this many.
MOST_WORKERS = 4


@dataclass
class Tally:
    passed: int = 0
    failed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def skip(self, test: str, reason: str) -> None:
        if os.environ.get("CI") == "true" and not any(a in reason for a in ABSENT_HARDWARE):
            self.failed.append(f"{test}: skipped, and not for absent hardware: {reason}")
        else:
            self.skipped.append(f"{test}: {reason}")


def count_cmocka_cases(program: str, output: str, tally: Tally) -> None:
    for line in output.splitlines():
        if match := re.match(r"(not )?ok \d+ (.*)", line):
            case = f"{program}: {match[2].removeprefix('- ')}"
            if "# SKIP" in line:
                tally.skip(case, "cmocka gives no reason")
            elif match[1]:
                tally.failed.append(case)
            else:
                tally.passed += 1


def run_unit_tests(build: Path, tally: Tally) -> None:
    log = build / "meson-logs" / "testlog.json"
    log.unlink(missing_ok=True)
    status = subprocess.call(
        ["meson", "test", "-C", build, "--no-rebuild", "--print-errorlogs", "--quiet"],
        env={**os.environ, "CMOCKA_MESSAGE_OUTPUT": "TAP"},
    )
    programs = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
    for program in programs:
        failures = len(tally.failed)
        count_cmocka_cases(program["name"], program["stdout"], tally)
        if program["result"] == "SKIP":
            tally.skip(program["name"], program["stdout"].strip())
        elif program["result"] != "OK" and len(tally.failed) == failures:
            tally.failed.append(f"{program['name']}: {program['result']}")
    if status != 0 and not tally.failed:
        tally.failed.append(f"meson test ended with status {status}")
    if not programs and any(ROOT.glob("tests/unit/test_*.c")):
        tally.failed.append("Meson ran none of the tests in tests/unit")


def run_end_to_end_tests(build: Path, arguments: list[str], tally: Tally) -> None:
    results = build / "pytest.xml"
    results.unlink(missing_ok=True)
    workers = min(len(os.sched_getaffinity(0)) + 1, MOST_WORKERS)
    status = subprocess.call(
        [sys.executable, "-m", "pytest", "-q", f"-n{workers}", f"--junitxml={results}", *arguments],
        cwd=ROOT,
        env={**os.environ, "REARVIEW_BUILD": str(build)},
    )
    failures = len(tally.failed)
    for case in ElementTree.parse(results).iter("testcase") if results.exists() else ():
        name = f"{case.get('classname')}::{case.get('name')}"
        if case.find("failure") is not None or case.find("error") is not None:
            tally.failed.append(name)
        elif (skipped := case.find("skipped")) is not None:
            tally.skip(name, skipped.get("message", ""))
        else:
            tally.passed += 1
    if status != 0 and len(tally.failed) == failures:
        tally.failed.append(f"pytest ended with status {status}")


def main() -> int:
    if len(sys.argv) < 2:
        print(__doc__, file=sys.stderr)
        return 2
    build = Path(sys.argv[1]).resolve()
    # By default UBSan prints its finding and lets the test pass.
    os.environ.setdefault("UBSAN_OPTIONS", "halt_on_error=1:print_stacktrace=1")
    tally = Tally()
    run_unit_tests(build, tally)
    run_end_to_end_tests(build, sys.argv[2:], tally)
    for test in tally.skipped:
        print("skipped:", test)
    for test in tally.failed:
        print("failed:", test)
    total = f"{tally.passed} passed, {len(tally.failed)} failed, {len(tally.skipped)} skipped"
    (build / "total.txt").write_text(f"{total}\n")
    print(total)
    return 1 if tally.failed else 0


if __name__ == "__main__":
    sys.exit(main())
