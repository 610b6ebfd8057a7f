"""gil.py python|native SECONDS

A thread holds the GIL for SECONDS of CPU time, in Python code or inside one call into C, while the
main thread wants it back after a short sleep in `respond`. Prints both threads' ids.
"""

import ctypes
import json
import sys
import threading
import time


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(100))


def hog(way, seconds):
    wanted.wait()
    if way == "python":
        compute(seconds)
    else:
        ctypes.PyDLL("./libspin_in_c.so").spin_in_c(ctypes.c_double(seconds))


def respond():
    wanted.set()
    time.sleep(0.005)


def serve(holder):
    time.sleep(0.05)
    respond()
    holder.join()


wanted = threading.Event()
# The wait starts over after each interval. A busy machine cannot read waits of the usual 5 ms.
sys.setswitchinterval(10 if sys.argv[1] == "python" else 0.05)
holder = threading.Thread(target=hog, args=(sys.argv[1], float(sys.argv[2])))
holder.start()
serve(holder)
print(json.dumps({"waiter": threading.get_native_id(), "holder": holder.native_id}))
