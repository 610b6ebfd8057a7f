"""known_stacks.py SECONDS [SHARE]

Busy Python code whose true stacks are known, and judge(), which holds a stack against them.

The twins run_a and run_b have frames of one size and call one function, which calls back to the
twin's own leaf: a late read cannot tell them apart by their addresses. Only the one leaf calls zlib
and only the other OpenSSL, which ties the Python frames to the native ones. SHARE of each 10 turns
go to run_a. It prints when the turns began and ended, and how many there were.
"""

import asyncio
import hashlib
import json
import re
import sys
import time
import zlib

DATA = bytes(2000)


def shared(leaf):
    total = 0
    for i in range(20):
        total += i * i
    return leaf()


def run_a_leaf():
    return zlib.crc32(DATA)


def run_b_leaf():
    return hashlib.sha1(DATA)


def run_a():
    return shared(run_a_leaf)


def run_b():
    return shared(run_b_leaf)


def run_sort_key(value):
    return -value


def run_sort():
    return sorted(range(20), key=run_sort_key)


def run_sum_generator():
    for i in range(20):
        yield i * i


def run_sum():
    return sum(run_sum_generator())


def run_deep(depth=12):
    return run_deep(depth - 1) if depth else 0


async def run_loop_task_inner():
    total = 0
    for i in range(100):
        total += i * i
    await asyncio.sleep(0)


async def run_loop_task():
    for _ in range(10):
        await run_loop_task_inner()


def run_loop(loop):
    loop.run_until_complete(run_loop_task())


def run(seconds, share):
    loop = asyncio.new_event_loop()
    end = time.process_time() + seconds
    turns = 0
    began_ns = time.monotonic_ns()
    while time.process_time() < end:
        for turn in range(100):
            if turn % 10 < share:
                run_a()
            else:
                run_b()
        for _ in range(20):
            run_sort()
            run_sum()
            run_deep()
        run_loop(loop)
        turns += 1
    print(json.dumps({"began_ns": began_ns, "ended_ns": time.monotonic_ns(), "turns": turns}))
    loop.close()


# Every true stack is `<module> run` and the start of one of these. "." is any code of asyncio's.
PATHS = [
    "run_a shared run_a_leaf",
    "run_b shared run_b_leaf",
    "run_sort run_sort_key",
    "run_sum run_sum_generator",
    " ".join(["run_deep"] * 13),
    "run_loop run_loop_task",
    "run_loop . run_loop_task run_loop_task_inner .",
]
OWN = {"<module>", "run", *" ".join(PATHS).split()}
UNKNOWN = "[unknown]"
GAPS = ".", UNKNOWN


def judge(functions, natives=()):
    """Takes a stack's Python functions, callers first, and the native ones below the last of them.

    Returns "whole", "partial" if it is right as far as it says, or "wrong".
    """
    names = [name if name in OWN or name == UNKNOWN else "." for name in functions or [UNKNOWN]]
    names = [name for i, name in enumerate(names) if name not in GAPS or names[i - 1 : i] != [name]]
    pattern = "".join(r"(\S+ )*" if name == UNKNOWN else re.escape(name) + " " for name in names)
    pattern = pattern.replace(r"\. (\S+ )*\. ", r"\. (\S+ )*")
    paths = [["<module>", "run", *path.split()] for path in PATHS]
    if any(name.startswith("crc32") for name in natives):
        truths = paths[:1]
    elif any(name.startswith("SHA1") for name in natives):
        truths = paths[1:2]
    else:
        truths = [path[:depth] for path in paths for depth in range(2, len(path) + 1)]
    if not any(re.fullmatch(pattern, " ".join(truth) + " ") for truth in truths):
        return "wrong"
    return "partial" if UNKNOWN in names else "whole"


def python_frames(sample):
    """The indexes of those in a sample that Rearview has exported with --lines."""
    lines = sample.get("lines", [{}] * len(sample["stack"]))
    return [
        i
        for i, (name, line) in enumerate(zip(sample["stack"], lines))  # noqa: B905
        if name in OWN
        or name == UNKNOWN
        or line.get("file", "").endswith((".py", ">"))
        or re.fullmatch(r"[A-Z]\w+\.\w+", name)
    ]


def judge_sample(sample):
    names, own = sample["stack"], python_frames(sample)
    cut = [] if sample["complete"] else [UNKNOWN]
    return judge(cut + [names[i] for i in own], names[max(own, default=0) :])


if __name__ == "__main__":
    run(float(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 5)
