"""The memory of a small CPython process, as the input of the fuzz target."""

import struct

RUNTIME, INTERPRETER, THREAD, CFRAME, PTHREAD, TYPE, GIL = range(0x100, 0x1000, 0x200)[:7]
FRAMES, CODES, TEXTS, SHIM = 0x1000, 0x1200, 0x1600, 0x2040
TID = 5_000_000


def _process(minor):
    """`outer` has called `inner`. 3.13 publishes the layout of 3.12, less its _PyCFrame."""
    memory = bytearray(0x2100)

    def put(address, *words):
        memory[address : address + 8 * len(words)] = struct.pack(f"<{len(words)}Q", *words)

    def text(index, value):
        address, size = TEXTS + 0x80 * index, 48 if minor < 12 else 40
        put(address, 1, 0xF00, len(value), 99, 0b1100100)
        memory[address + size : address + size + len(value)] = value
        return address

    old = minor < 11
    put(RUNTIME + (32 if old else 40), INTERPRETER)
    put(INTERPRETER + (8 if old else 72), THREAD)
    put(INTERPRETER + 384, GIL)
    put(GIL, 5000, THREAD, 1)
    put(THREAD + (24 if old else 56), CFRAME if minor == 12 else FRAMES + 0x100)
    put(THREAD + (176 if old else 136), PTHREAD, TID)
    put(PTHREAD, TID)
    put(CFRAME, FRAMES + 0x100)
    put(TYPE + 24, TYPE + 32, int.from_bytes(b"code", "little"))
    table = TEXTS + 0x400
    put(table, 1, 0, 8, 0, int.from_bytes(bytes([0xE9, 2, 0xF1, 3, 0, 0, 0xD9, 0]), "little"))
    for i, name in enumerate((b"outer", b"inner")):
        frame, code, file = FRAMES + 0x100 * i, CODES + 0x200 * i, text(4, b"app.py")
        put(code, 1, TYPE, 8)
        if old:
            put(frame + 24, FRAMES * i, code)
            put(code + 48, table)
            put(code + 104, file, text(i, name), table)
        else:
            put(frame, code, FRAMES if i else SHIM)
            put(frame + 56, code + 196)
            put(code + 112, file, text(i, name), text(2 + i, b"C." + name), table)
    memory[SHIM + 70] = 3
    return bytes(memory)


def _published():
    words = [0] * 80
    places = {40: 40, 72: 72, 112: 384, 184: 56, 192: 136, 200: 144, 560: 40}
    places |= dict(zip(range(232, 272, 8), (8, 0, 56, 72, 70), strict=True))
    places |= {280: 112, 288: 120, 296: 128, 304: 136, 312: 68, 344: 192}
    for place, offset in places.items():
        words[place // 8] = offset
    return b"xdebugpy" + struct.pack("<79Q", *words[1:])


def inputs():
    """Each is a list of the target's parts."""
    for minor in 9, 10, 12, 13:
        registers = [GIL] * 33
        registers[3] = registers[19] = FRAMES + 0x100
        registers[12] = registers[20] = CODES + 0x200 + 198 if minor > 10 else TEXTS + 0x422
        native = struct.pack("<33HQ", *registers, CODES + 0x200)
        sent = struct.pack("<2I3QiI", 1, 1, FRAMES, CODES, 1, 2, 0)
        yield [
            bytes([minor]) + (_published() if minor == 13 else b""),
            native,
            sent,
            _process(minor),
        ]
