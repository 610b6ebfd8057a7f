"""known_stacks.py SECONDS [SHARE]

Busy Python code whose true stacks are known. Each function's name is its path from `run`, so a
stack is right if each name extends its caller's. The twins `run_a` and `run_b` have frames of one
size and call one `shared`, which calls back to the twin's own leaf: a late read cannot tell them
apart by their addresses. Only the leaves of `run_a` call zlib, and only those of `run_b` call
OpenSSL, which ties the Python frames to the native ones. SHARE is how many of each 10 turns go to
`run_a`.
"""

import asyncio
import hashlib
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
    loop.close()
    print(f"turns {turns}", flush=True)


if __name__ == "__main__":
    run(float(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 5)
