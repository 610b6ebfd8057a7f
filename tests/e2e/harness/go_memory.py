"""A Go process with a goroutine in each state, as seeds for the fuzz target of their reader."""

from .vm_memory import words

MEMORY_AT = 0x20000000
RUNNABLE, RUNNING, IN_SYSCALL, WAITING, DEAD = 1, 2, 3, 4, 6


def goroutines(top_at):
    """`top_at` is the word of runtime.g that holds stktopsp, which differs between releases."""
    statuses = WAITING, RUNNABLE, RUNNING, IN_SYSCALL, DEAD
    gs = [MEMORY_AT + 256 + 200 * i for i in range(len(statuses))]
    m, low, high = MEMORY_AT + 128, MEMORY_AT + 1280, MEMORY_AT + 1536
    memory = words(0, MEMORY_AT + 64, len(gs), 8).ljust(64, b"\0") + words(*gs).ljust(64, b"\0")
    memory += words(*[0] * 9, 4321).ljust(128, b"\0")
    for number, (g, status) in enumerate(zip(gs, statuses, strict=True), 1):
        fields = {
            0: low,
            1: high,
            6: m * (status in (RUNNING, IN_SYSCALL)),
            7: low + 64,
            8: 0x401000,
        }
        fields |= {
            9: g,
            14: low + 32,
            15: 0x402000,
            top_at: high - 8,
            top_at + 2: status,
            top_at + 3: number,
        }
        memory += words(*(fields.get(i, 0) for i in range(25)))
    return memory.ljust(high - MEMORY_AT, b"\0")
