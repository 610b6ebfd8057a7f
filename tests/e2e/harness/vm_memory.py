"""The smallest HotSpot and V8 processes that have a stack, as seeds for their fuzz targets."""

import re
import struct

from .stage import TESTS

MEMORY_AT, STACK_AT = 0x40000, 0x8000
RBP, RIP = 6, 16


def words(*numbers):
    return struct.pack(f"<{len(numbers)}Q", *numbers)


class Memory(bytearray):
    def add(self, content):
        self.extend(bytes(-len(self) % 8))
        self.extend(content)
        return MEMORY_AT + len(self) - len(content)

    def put(self, address, content):
        self[address - MEMORY_AT : address - MEMORY_AT + len(content)] = content

    def text(self, text):
        return self.add(text.encode() + b"\0")


def thread(pc, fp, *stack):
    registers = [{RBP: fp, RIP: pc}.get(number, 0) for number in range(RIP + 1)]
    return struct.pack("<17I", *registers) + words(*stack)


def hotspot(version):
    """A compiled method with another inlined in it, which the interpreter has called."""
    text = (TESTS.parent / "src/code/runtimes/hotspot/fields.def").read_text()
    absent = ("COMPILED_", "BLOB_CODE_BEGIN") if version > 22 else ("BLOB_MUTABLE",)
    rows = [
        row for row in re.findall(r'FIELD\((\w+), "(.*)"', text) if not row[0].startswith(absent)
    ]
    memory = Memory(bytes(112))
    statics = [
        "VM_MAJOR_VERSION",
        "CALL_STUB_RETURN",
        "INTERPRETER_CODE",
        "CODE_HEAPS",
        "JAVA_HEAP",
    ]
    statics = {key: memory.add(bytes(8)) for key in statics}
    families = {"CodeBlob": "nmethod", "CompiledMethod": "nmethod", "GrowableArrayBase": "Array"}
    families["GrowableArray<int>"] = "Array"
    offsets, sizes, fields = {}, {}, b""
    for key, name in (row for row in rows if "::" in row[1]):
        owner, member = name.rsplit("::", 1)
        family = families.get(owner, owner)
        offsets[key] = sizes.get(family, 0)
        sizes[family] = offsets[key] + 8
        fields += words(
            memory.text(owner), memory.text(member), 0, offsets[key], statics.get(key, 0)
        )
    offsets["SYMBOL_BODY"] = 8
    sizes["HeapBlock"] = 8
    types = b"".join(words(memory.text(name), sizes[name]) for _, name in rows if "::" not in name)
    tables = memory.add(fields + bytes(40)), memory.add(types + bytes(16))
    memory.put(MEMORY_AT + 16, words(tables[0], 40, 0, 8, 16, 24, 32, tables[1], 16, 0, 8))

    def laid_out(size=0, **values):
        content = bytearray(max(size, 8 + max(offsets[key] for key in values if key in offsets)))
        for key in values.keys() & offsets.keys():
            content[offsets[key] : offsets[key] + 8] = words(values[key])
        return bytes(content)

    def numbers(*values):
        return bytes(value + (version >= 20) for value in values)

    def symbol(name):
        return memory.add(words(len(name)) + name.encode())

    def method(name):
        holder = memory.add(laid_out(CLASS_NAME=symbol("a/B")))
        pool = laid_out(sizes["ConstantPool"], POOL_CLASS=holder, POOL_FILE_INDEX=2)
        pool = memory.add(pool + words(0, symbol(name), symbol("B.java")))
        head = laid_out(
            sizes["ConstMethod"],
            METHOD_POOL=pool,
            METHOD_WORDS=9,
            METHOD_CODE_SIZE=8,
            METHOD_NAME_INDEX=1,
            METHOD_FLAGS=1,
        )
        part = memory.add(head + bytes(8) + b"\xff" + numbers(0, 20) + b"\x11\0")
        return memory.add(words(part)), part + len(head)

    (outer, _), (inner, _), (caller, bytecode) = map(method, ("outer", "inner", "caller"))
    heap = memory.add(bytes(1024))
    blob, code = heap + 8, heap + 8 + 256
    interpreter = heap + 768
    # A prologue, a loop with a poll, and an epilogue.
    instructions = bytes.fromhex("55 4883ec10 90 8500 75fb 4883c410 5d c3")
    pcs, scopes, metadata = 320, 336, 352
    nmethod = laid_out(
        256,
        BLOB_NAME=memory.text("nmethod"),
        BLOB_SIZE=400,
        BLOB_FRAME_WORDS=4,
        BLOB_FRAME_COMPLETE=5,
        BLOB_DATA_OFFSET=pcs,
        BLOB_CODE_BEGIN=code,
        BLOB_CODE_OFFSET=256,
        COMPILED_METHOD=outer,
        NMETHOD_METHOD=outer,
        NMETHOD_ENTRY=code,
        NMETHOD_PCS_OFFSET=pcs,
        NMETHOD_PCS_END_OFFSET=scopes,
        NMETHOD_SCOPES_OFFSET=scopes,
        NMETHOD_IMMUTABLE_DATA=blob if version > 22 else 0,
        COMPILED_SCOPES=blob + scopes,
        NMETHOD_METADATA_OFFSET=metadata,
        BLOB_MUTABLE_DATA=blob + metadata,
    )
    memory.put(heap, words(1) + nmethod + instructions)
    memory.put(blob + pcs, words(6, 4) + b"\0" + numbers(0, 1, 4, 1, 2, 1))
    memory.put(blob + metadata, words(outer, inner))
    memory.put(
        interpreter, words(64, memory.text("method entry point")) + bytes.fromhex("5055488bec")
    )
    segments = memory.add(bytes(range(8)))
    spaces = memory.add(words(heap, segments, 7))  # Each space's end is the field after its start.
    memory.put(statics["VM_MAJOR_VERSION"], words(version))
    memory.put(statics["JAVA_HEAP"], words(memory.add(words(0))))
    memory.put(statics["CALL_STUB_RETURN"], words(heap + 1000))
    memory.put(statics["INTERPRETER_CODE"], words(memory.add(words(interpreter, 64, 64))))
    memory.put(statics["CODE_HEAPS"], words(memory.add(words(1, memory.add(words(spaces))))))
    fp = STACK_AT + 12 * 8
    interpreted = bytecode + 3, 0, 0, 0, 0, caller, 0, fp + 16, 0, heap + 1000
    return thread(code + 5, 0, 0, 0, fp, interpreter + 40, *interpreted), bytes(memory)


def v8(major, minor):
    """An optimised function with another inlined in it, which baseline code has called."""
    kinds = ["bytecode", "code", "scope", "script", "shared"]
    memory = Memory(words(0, 0, major, minor, 31, *range(200, 205)))
    counts = memory.add(
        struct.pack("<4I", 0, 1, 0, 1)
    )  # V8 13 has the first pair, and 14 the last.
    memory.put(MEMORY_AT + 8, words(memory.add(words(counts - 0x238)) - 64))
    types = {"string": 8, "cons": 9, "other": 300} | dict(zip(kinds, range(200, 205), strict=True))
    maps = {kind: memory.add(words(0, number << 32)) + 1 for kind, number in types.items()}

    def smi(number):
        return number << 32

    def new(kind, *fields, rest=b""):
        return memory.add(words(maps[kind], *fields) + rest) + 1

    def string(text):
        return new("string", smi(len(text)), rest=text.encode())

    def array(*items):
        return new("other", smi(len(items)), *items)

    def byte_array(content):
        return new("other", smi(len(content)), rest=content)

    def shared(name, start, data=0):
        scope = new("scope", 1 << 12, 0, 0, smi(start), 0, string(name), 0)
        return new("shared", data, 0, scope, 0, script, 0, 0)

    def code(data, positions, instructions, safepoints=b""):
        stream = memory.add(bytes(32) + instructions + safepoints)
        body = new("code", data, positions, 0, stream + 1, stream + 32, 0, len(instructions))
        memory.put(stream, words(maps["other"], body))
        return stream + 32

    source = new("cons", smi(8), string("a\nb\r"), string("\nc\nd"))
    script = new("script", source, string("file:///a.js"), 0, 0, 0, 0, 0, smi(1))
    bytecode = new("bytecode", 0, 0, byte_array(b"\0\x04"))
    caller = new("other", 0, 0, 0, shared("caller", 0, bytecode), 0)
    outer, inner = shared("outer", 2), shared("inner", 5)
    translation = bytes([14, 0, 4, 4, 1, 0, 2, 0, 0, 1, 0, 0, 0, 0])
    inlined = byte_array(words(3 << 1, 0))
    data = array(
        byte_array(translation),
        smi(1),
        0,
        array(inner, outer),
        0,
        0,
        0,
        outer,
        inlined,
        smi(16),
        0,
        smi(1),
        0,
        0,
        smi(16),
    )
    positions = b"\0\x90\x80\x80\x80\x10" if major > 13 else b""
    safepoints = struct.pack("<4I4B", 0, 1, 1 | 1 << 4 | 1 << 7, 0, 9, 1, 17, 0)
    instructions = bytes.fromhex("554889e5 e800000000 488be55d c3 9090 41ff5500")
    optimised = code(data, byte_array(positions), instructions, safepoints)
    baseline = code(bytecode, 0, instructions)
    leaf = 0, caller, caller, STACK_AT + 7 * 8, optimised + 9
    middle = caller, caller, STACK_AT + 14 * 8, baseline + 9
    last = smi(64), bytecode, 0, caller, caller, 0, 0
    return thread(optimised + 4, STACK_AT + 3 * 8, *leaf, *middle, *last), bytes(memory)
