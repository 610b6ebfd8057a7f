"""slow_calls.py SECONDS [STEP...]: calls Server.handle in a tight loop for that long, and then
makes one call that computes for that long and one that sleeps; or it takes the steps that are
named. It prints the calls that took a quarter of that time."""

import json
import os
import sys
import time


class Server:
    def handle(self, cpu_s, sleep_s):
        end = time.thread_time() + cpu_s
        while time.thread_time() < end:
            sum(range(500))
        if sleep_s is None:
            os.read(0, 1)
        elif sleep_s:
            time.sleep(sleep_s)


def main(seconds, steps):
    calls = {
        "loop": [(0.0002, 0)] * int(seconds / 0.0002),
        "spins": [(0.001, 0)] * int(seconds / 0.004),
        "naps": [(0, 0.002)] * int(seconds / 0.002),
        "compute": [(seconds, 0)],
        "sleep": [(0, seconds)],
        "cued": [(0, None)],  # It lasts until a byte of input comes.
        "cue": [],  # This waits for one between calls.
    }
    server, slow = Server(), []
    for number, step in enumerate(steps):
        print("step", number, flush=True)
        if step == "cue":
            os.read(0, 1)
        for work in calls[step]:
            start = time.monotonic_ns()
            server.handle(*work)
            end = time.monotonic_ns()
            if end - start > seconds * 1e9 / 4:
                slow.append((start, end))
    print(json.dumps({"slow": slow}))


main(float(sys.argv[1]), sys.argv[2:] or ["loop", "compute", "sleep"])
