"""generated.py SECONDS

Makes function after function, runs each for a moment, and frees it, so that the next has the same
addresses. Prints when each one ran.
"""

import json
import sys
import time

SOURCE = """
def made_{0:05}(end):
    while time.monotonic_ns() < end:
        sum(range(50))
"""

spans = []
while time.process_time() < float(sys.argv[1]):
    names = {"time": time}
    exec(SOURCE.format(len(spans)), names)
    began_ns = time.monotonic_ns()
    names.pop(f"made_{len(spans):05}")(began_ns + (1 + len(spans) % 12) * 1_000_000)
    spans.append((began_ns, time.monotonic_ns()))
print(json.dumps({"spans": spans}))
