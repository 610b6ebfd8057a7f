"""Each fuzz target takes its seeds, what has broken it before, and a fixed series of mutants."""

import shutil

import pytest

from harness import seeds, tool

# As many as take about half a second.
MUTANTS = dict.fromkeys(seeds.MAKERS, 300)
MUTANTS |= dict.fromkeys(("control", "i915-fifo", "equations", "perf-map", "jitdump"), 3000)


@pytest.mark.parametrize("target", seeds.MAKERS)
def test_no_input_breaks_the_parser(rv, stage, target):
    replay = stage.build / "tests/fuzz/fuzz_replay"
    known = tool(replay).split()
    assert set(known) <= set(seeds.MAKERS)
    if target not in known:
        pytest.skip("no Intel PT in this build")
    inputs = seeds.write_seeds(rv, target, rv.folder / "seeds")
    run = rv.spawn(replay, target, MUTANTS[target], *inputs, env=seeds.environment(rv)).wait(None)
    if run.status != 0:
        kept = shutil.copy(rv.folder / "last-input", stage.build / f"failed-{target}")
        pytest.fail(f"status {run.status} with the input {kept}:\n{run.stderr[-4000:]}")
