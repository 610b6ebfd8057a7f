"""slow_calls.py SECONDS: calls Server.handle in a tight loop for that long, and then makes one
call that computes for that long and one that sleeps. It prints the calls that took a
quarter of it."""

import json
import sys
import time


class Server:
    def handle(self, cpu_s, sleep_s):
        end = time.thread_time() + cpu_s
        while time.thread_time() < end:
            sum(range(500))
        if sleep_s:
            time.sleep(sleep_s)


def main(seconds):
    server, slow = Server(), []
    for work in [(0.0002, 0)] * int(seconds / 0.0002) + [(seconds, 0), (0, seconds)]:
        start = time.monotonic_ns()
        server.handle(*work)
        end = time.monotonic_ns()
        if end - start > seconds * 1e9 / 4:
            slow.append((start, end))
    print(json.dumps({"slow": slow}))


main(float(sys.argv[1]))
