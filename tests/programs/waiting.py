"""Forks. The child's threads then wait in several kinds of Python code, until stdin has a line.

It prints each one's stack as Python itself gives it, by the name of the thread's own function.
"""

import asyncio
import json
import os
import sys
import threading
import time
import traceback

lock = threading.Lock()
reading, writing = os.pipe()


def lines():
    yield os.read(reading, 1)


def in_generator():
    return list(lines())


async def fetch():
    os.read(reading, 1)


async def handle():
    await fetch()


def in_coroutine():
    asyncio.run(handle())


class Größe:
    def __init__(self):
        self.待つ()

    def 待つ(self):
        with lock:
            pass


def in_method():
    Größe()


def in_recursion(depth=30):
    if depth:
        # A comment and a long expression make the table of lines work harder.
        return [
            in_recursion(
                depth - 1,
            ),
        ]
    return sorted([1], key=lambda _: os.read(reading, 1))


def describe(frame):
    return [
        [getattr(each.f_code, "co_qualname", each.f_code.co_name), each.f_code.co_filename, line]
        for each, line in reversed(list(traceback.walk_stack(frame)))
    ]


def sleeps(thread):
    """How often it has blocked, or None unless it is blocked now."""
    with open(f"/proc/self/task/{thread.native_id}/status") as status:
        text = status.read()
    return text.split("voluntary")[1] if "State:\tS" in text else None


def main():
    lock.acquire()
    threads = {
        function.__name__: threading.Thread(target=function, daemon=True)
        for function in (in_generator, in_coroutine, in_method, in_recursion)
    }
    for thread in threads.values():
        thread.start()
    # A thread that wanted the GIL would have woken.
    counts = [None]
    while None in counts or counts != [sleeps(thread) for thread in threads.values()]:
        counts = [sleeps(thread) for thread in threads.values()]
        time.sleep(0.02)
    frames = sys._current_frames()
    stacks = {name: describe(frames[thread.ident]) for name, thread in threads.items()}
    print(json.dumps({"stacks": stacks}), flush=True)
    sys.stdin.readline()


if os.fork():
    os.wait()
else:
    main()
os._exit(0)
