"""twins.py SECONDS LONGEST_MS PAUSE_MS

Two functions with frames of one size call one helper in turns of random length, with a sleep in a
third between them. Only the time tells whose turn a sample fell in, so it prints each turn.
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


def pause(argument):
    time.sleep(argument)


def main(seconds, longest_ms, pause_ms):
    choices, turns = random.Random(1), []
    while time.process_time() < seconds:
        twin = first if choices.random() < 0.8 else second
        began_ns = time.monotonic_ns()
        twin(began_ns + choices.random() * longest_ms * 1e6)
        turns.append((began_ns, time.monotonic_ns(), twin.__name__))
        if pause_ms:
            pause(pause_ms / 1000)
    print(json.dumps({"turns": turns}))


main(*map(float, sys.argv[1:]))
