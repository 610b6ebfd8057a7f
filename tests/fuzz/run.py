"""Runs each fuzz target in turn under libFuzzer, ASan and UBSan. `make fuzz` calls it.

The corpora grow in FUZZ_BUILD/corpus, and inputs that fail are left in FUZZ_BUILD/findings.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/e2e"))

from harness import Sandbox, seeds, tool  # noqa: E402
from harness.stage import Stage  # noqa: E402

MESON_OPTIONS = (
    "-Db_sanitize=address,undefined",
    "-Db_lundef=false",
    "-Doptimization=1",
    "-Ddebug=false",
    "-Dtests=true",
    "-Dc_args=-fsanitize=fuzzer-no-link -fno-sanitize-recover=all -gline-tables-only",
)
LIMITS = "-timeout=10", "-rss_limit_mb=2048", "-malloc_limit_mb=512"


def build_fuzzer(folder):
    if not (folder / "build.ninja").exists():
        compiler = os.environ.get("FUZZ_CC", "clang")
        setup = "meson", "setup", folder, ROOT, *MESON_OPTIONS
        subprocess.run(setup, env=os.environ | {"CC": compiler}, check=True)
    subprocess.run(["ninja", "-C", folder, "tests/fuzz/fuzzer"], check=True)
    return folder / "tests/fuzz/fuzzer"


def fuzz(fuzzer, target, rv, options):
    """Prints a line, and returns whether all went well."""
    corpus, findings = options.fuzz_build / "corpus" / target, options.fuzz_build / "findings"
    findings.mkdir(exist_ok=True)
    inputs = seeds.write_seeds(rv, target, corpus)
    for regression in (path for path in inputs if path.parent != corpus):
        shutil.copy(regression, corpus)
    longest = max(8192, *(path.stat().st_size * 5 // 4 for path in inputs))
    log = options.fuzz_build / f"{target}.log"
    command = [fuzzer, f"--{target}", corpus, *LIMITS, f"-max_total_time={options.seconds}"]
    command += [f"-max_len={longest}", f"-artifact_prefix={findings}/{target}-", "-close_fd_mask=2"]
    command += ["-print_final_stats=1", "-print_coverage=1"]
    # Little quarantine and short stacks make allocation several times as fast.
    env = {"PATH": os.environ["PATH"], "HOME": rv.folder} | seeds.environment(rv)
    env["ASAN_OPTIONS"] = "quarantine_size_mb=32:malloc_context_size=8"
    with log.open("w") as file:
        status = subprocess.call(["nice", *command], stdout=file, stderr=file, env=env)
    text = log.read_text(errors="replace")
    runs = re.findall(r"number_of_executed_units: (\d+)", text) or [0]
    edges = re.findall(r" cov: (\d+)", text) or [0]
    verdict = "ok" if status == 0 else f"FAILED: see {log}"
    print(f"{target:14}{int(runs[-1]):>12,} runs{int(edges[-1]):>8,} edges  {verdict}", flush=True)
    return status == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="an ordinary build, which makes the seeds")
    parser.add_argument("targets", nargs="*", help="by default, all")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument(
        "--fuzz-build", type=lambda text: Path(text).resolve(), default="build-fuzz"
    )
    options = parser.parse_intermixed_args()
    fuzzer = build_fuzzer(options.fuzz_build)
    known = tool(fuzzer).split()
    if unknown := set(options.targets) - set(known):
        parser.error(f"no target {unknown.pop()}; there are: {', '.join(known)}")
    stage, is_sound = Stage(options.build), True
    try:
        for target in options.targets or known:
            rv = Sandbox(stage, None)
            try:
                is_sound &= fuzz(fuzzer, target, rv, options)
            except pytest.skip.Exception as why:
                print(f"{target:14}has no seeds: {why}")
                is_sound = False
            finally:
                rv.close()
    finally:
        stage.remove()
    return 0 if is_sound else 1


if __name__ == "__main__":
    sys.exit(main())
