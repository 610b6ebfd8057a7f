// What the report's terms are called on the page. A term that is not listed is shown as it is.

function vocabulary(words: Record<string, string>): (term: string) => string {
    const known = new Map(Object.entries(words));
    return (term) => known.get(term) ?? term.replace(/_/g, " ");
}

export const spikeWord = vocabulary({
    slow: "Slow call",
    call: "Call",
    busy: "Busy thread",
    frame: "Slow frame",
    stall: "Stall",
    crash: "Crash",
});

export const causeWord = vocabulary({
    cpu_contention: "CPU contention",
    throttled: "CPU quota",
    gpu: "GPU",
    unknown: "cause unknown",
});

/** The class that gives a cause its colour. */
export function causeLook({ kind, deadlock }: { kind: string; deadlock?: boolean }): string {
    if (deadlock) return "waiting";
    if (kind === "running" || kind === "unknown") return kind;
    return kind === "cpu_contention" || kind === "throttled" ? "preempted" : "waiting";
}

export const waitWord = vocabulary({
    futex: "a futex",
    pipe: "a pipe",
    eventfd: "an eventfd",
    socket: "a socket",
    network: "the network",
    poll: "a set of descriptors",
    signal: "a signal",
    child: "a child",
    file_lock: "a file lock",
    file: "a file",
    timer: "a timer",
    gpu: "the GPU",
    display: "the display",
    cpu: "a CPU",
    cpu_quota: "a CPU quota",
    unknown: "another thread",
});

/** Each reads on from the name of the thread on the other side of a wait. */
export const evidenceWord = vocabulary({
    wake: "woke it",
    timer: "ended the wait",
    watchpoint: "released it",
    breakpoint: "ended the wait",
    owner: "held it",
    peer: "had the other end",
    child: "is that child",
    switch: "had the CPU",
    none: "was on the other side",
});

export const STATE_WORDS = ["Unknown", "Running", "Waiting for a CPU", "Blocked"];
export const SLICE_WORDS = ["Call", "Gap in the trace", "Zone", "GPU work", "Frame"];
