// The parts of `report --json` that the page shows. docs/reference/formats.md describes them.

import type { Wide } from "./blocks";
import type { Range } from "./range";

export type Values = Record<string, Wide | null>;

export interface Stacked {
    stack?: string[];
    place?: string;
    lines?: { file?: string; line?: number }[];
}

export interface Who {
    pid?: number;
    tid?: number;
    thread?: string | null;
}

export interface Link extends Who, Stacked {
    awaited?: Who;
    waited_on?: string;
    object?: string | null;
    evidence?: string;
    start_ns?: Wide;
    end_ns?: Wide;
}

export interface Cause extends Who, Stacked {
    kind: string;
    dur_ns: number;
    object?: string | null;
    doing: string;
    deadlock?: boolean;
    advice?: string | null;
    chain: Link[];
}

export interface Usual {
    count: number;
    p50_ns: number;
    p99_ns: number;
    resolution_ns?: number;
    histogram?: { from_ns: number; to_ns: number; count: number }[];
}

export interface States {
    running_ns: number;
    preempted_ns: number;
    blocked_ns: number;
}

/** What a trigger or a slow frame has if it is among those that are explained. */
export interface Explained extends Partial<States>, Stacked, SliceTotals {
    summary?: string;
    causes?: Cause[];
    labels?: Values;
    title?: string;
    unusual?: { name: string; total_ns: number; others_ns: number; all_others_ns: number };
    usual?: Usual | null;
    args?: Values;
    gpu_busy_ns?: number;
    open_start?: boolean;
    open_end?: boolean;
}

export interface Trigger extends Explained {
    name: string;
    kind: string;
    time_ns: Wide;
    start_ns: Wide;
    end_ns: Wide;
    pid: number;
    tid: number;
}

export interface SliceTotal {
    name: string;
    count: number;
    self_ns: number;
}

/** Each has the largest first. */
export interface SliceTotals {
    calls?: SliceTotal[];
    zones?: SliceTotal[];
    gpu?: SliceTotal[];
}

export interface Growth extends Stacked {
    name: string;
    growth_ns?: number;
    growth_weight?: number;
}

export interface Report extends SliceTotals {
    target: string | null;
    pid: number;
    signal?: number;
    start_ns: Wide;
    end_ns: Wide;
    start_unix_ns: Wide;
    history_dropped_by: string | null;
    event: string | null;
    sample_hz: number;
    samples: number;
    complete_samples: number;
    sampled_ns: number;
    unsampled_ns: number;
    machine: { host: string | null; kernel: string | null; cpu_model: string | null; cpus: number };
    loss: { reason: string; count: number }[];
    notes: string[];
    warnings: string[];
    marks: { time_ns: Wide; number: number; name: string }[];
    triggers: Trigger[];
    frames?: {
        name: string;
        pid?: number;
        count: number;
        p50_ns: number;
        p99_ns: number;
        slowest: (Explained & { start_ns: Wide; dur_ns: number; tid: number })[];
    }[];
    threads: (States & { pid: number; tid: number; name: string })[];
    functions: { name: string; module: string; self_ns: number; self_weight: Wide }[];
    blocked: (Stacked & { total_ns: number; count: number; idle: boolean })[];
    comparison?: { functions: Growth[]; waits: Growth[] };
}

/** The page counts time in nanoseconds from the start of the report. */
export function sinceStart(report: Report, time: Wide): number {
    return Number(BigInt(time) - BigInt(report.start_ns));
}

export function wholeOf(report: Report): Range {
    return { start: 0, end: Math.max(sinceStart(report, report.end_ns), 1) };
}
