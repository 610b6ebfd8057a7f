"""twins.py SECONDS LONGEST_MS

Two functions with frames of one size call one helper from one place, in turns of random length.
Only the time tells whose turn a sample fell in, so it prints each turn.
"""

import json
import random
import sys
import time


def helper(end_ns):
    while time.monotonic_ns() < end_ns:
        sum(range(50))


def first(argument):
    helper(argument)


def second(argument):
    helper(argument)


def main(seconds, longest_ms):
    choices, turns = random.Random(1), []
    while time.process_time() < seconds:
        twin = first if choices.random() < 0.9 else second
        began_ns = time.monotonic_ns()
        twin(began_ns + choices.random() * longest_ms * 1e6)
        turns.append((began_ns, time.monotonic_ns(), twin.__name__))
    print(json.dumps({"turns": turns}))


main(*map(float, sys.argv[1:]))
