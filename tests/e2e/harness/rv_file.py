"""Writes and takes apart .rv files, as src/store/format.h specifies them."""

import ctypes
import struct
import zlib

HEADER = b"\x89RVW\r\n\x1a\n" + struct.pack("<I", 1)
RECORD_HEADER = struct.Struct("<4sIIII")
INFO, CHUNK, HORIZON, END, BLOCK, DEFINITION = range(1, 7)
STRINGS, MODULES, NAMES, FUNCTIONS, PARENTS, FRAMES, TIMES, STACKS, ROWS, ARGS = range(1, 11)
ARG_TEXTS, JUMPS, BRANCHES = range(11, 14)
THREAD, STATE, WAIT_STACK, SAMPLE, LOSS, MARK, TRIGGER, TRIGGER_END, WAKE = range(1, 10)
FIELDS = ["tid", "cpu", "state", "name", "value", "duration", "pid", "process", "flags", "kind"]
FIELDS += ["lead", "args", "cgroup", "branches"]

_zstd = ctypes.CDLL("libzstd.so.1")
_zstd.ZSTD_compress.restype = _zstd.ZSTD_decompress.restype = ctypes.c_size_t


def compress(data):
    out = ctypes.create_string_buffer(len(data) + len(data) // 64 + 128)
    size = _zstd.ZSTD_compress(out, ctypes.c_size_t(len(out)), data, ctypes.c_size_t(len(data)), 1)
    return ctypes.string_at(out, size)


def varints(*numbers):
    out = bytearray()
    for number in numbers:
        while number >= 0x80:
            out.append(number & 0x7F | 0x80)
            number >>= 7
        out.append(number)
    return bytes(out)


def strings(*texts):
    return b"".join(text.encode() + b"\0" for text in texts)


def sized(data):
    return varints(len(data)) + data


def packed(data):
    return varints(len(data)) + compress(data)


def record(kind, payload=b""):
    start = struct.pack("<4sIII", b"RVrc", kind, len(payload), zlib.crc32(payload))
    return start + struct.pack("<I", zlib.crc32(start)) + payload


def row(kind, /, **fields):
    places = sorted(FIELDS.index(name) for name in fields)
    values = (fields[FIELDS[place]] for place in places)
    return varints(kind) + sized(varints(sum(1 << place for place in places), *values))


def chunk(sections, start=1, length=10**9, stream=0):
    plain = b"".join(varints(tag) + sized(data) for tag, data in sections.items())
    return record(CHUNK, varints(stream, start, length) + packed(plain))


def block(format, data, stream=0, start=1, length=10**9, is_last=False):
    return record(BLOCK, strings(format) + varints(stream, is_last, start, length) + packed(data))


def definition(format, key, data):
    return record(DEFINITION, strings(format) + varints(key) + packed(data))


def whole(*records):
    return HEADER + b"".join(records) + record(END)


def records(data):
    """Each record's type, and where its payload starts and ends."""
    at = len(HEADER)
    while at < len(data):
        _sync, kind, size, _, _ = RECORD_HEADER.unpack_from(data, at)
        at += RECORD_HEADER.size + size
        yield kind, at - size, at


class Reader:
    def __init__(self, data):
        self.data, self.at = data, 0

    def __bool__(self):
        return self.at < len(self.data)

    def take(self, size):
        self.at += size
        return self.data[self.at - size : self.at]

    def varint(self):
        number, shift, byte = 0, 0, 0x80
        while byte & 0x80:
            (byte,) = self.take(1)
            number, shift = number | (byte & 0x7F) << shift, shift + 7
        return number

    def string(self):
        return self.take(self.data.index(0, self.at) + 1 - self.at)[:-1].decode()

    def tagged(self):
        """The rest, as a chunk's sections or rows."""
        while self:
            yield self.varint(), self.take(self.varint())

    def unpack(self):
        out = ctypes.create_string_buffer(self.varint())
        rest = self.data[self.at :]
        size = _zstd.ZSTD_decompress(
            out, ctypes.c_size_t(len(out)), rest, ctypes.c_size_t(len(rest))
        )
        assert size == len(out)
        return out.raw
