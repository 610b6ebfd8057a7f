"""The least of what perf record -z writes to a pipe."""

import struct

from .rv_file import compress

MMAP, FORK, SAMPLE, ATTR, COMPRESSED = 1, 7, 9, 64, 81
IN_USER_SPACE = 2


def record(kind, body, misc=IN_USER_SPACE):
    body += bytes(-len(body) % 8)
    return struct.pack("<I2H", kind, misc, 8 + len(body)) + body


def mapping(pid, start, path):
    return record(MMAP, struct.pack("<2I3Q", pid, pid, start, 4096, 0) + path.encode() + b"\0")


def fork(parent, child):
    return record(FORK, struct.pack("<4IQ", child, parent, child, parent, 0))


def sample(pid, address):
    return record(SAMPLE, struct.pack("<Q2I", address, pid, pid))


def start(attr):
    return b"PERFILE2" + struct.pack("<Q", 16) + record(ATTR, attr)


def whole(*batches):
    """Each batch of records is compressed into one."""
    cpu_clock_with_ip_and_tid = struct.pack("<2I3Q", 1, 64, 0, 1000, 3).ljust(72, b"\0")
    packed = (struct.pack("<I2H", COMPRESSED, 0, 8 + len(z)) + z for z in map(compress, batches))
    return start(cpu_clock_with_ip_and_tid) + b"".join(packed)
