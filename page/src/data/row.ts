// A row of items that follow one another in time. src/export/html/lanes.h describes the fields.

/** The last two are made from the report. */
export enum Kind {
    States,
    Samples,
    Slices,
    Counter,
    Loss,
    Marks,
    Triggers,
}
export enum State {
    Running = 1,
    Preempted,
    Blocked,
}
export enum SliceKind {
    Call,
    Gap,
    Zone,
    Gpu,
    Frame,
}
export enum Flag {
    OpenStart = 8,
    OpenEnd = 16,
    Merged = 32,
}

export interface StoredRow {
    kind: Kind;
    thread: number;
    depth: number;
    size: number;
    event?: string;
    timed?: boolean;
    track?: { id: number; name: string; pid?: number; group?: string; unit?: string };
    values?: (number | string | null)[];
}

export interface Row extends StoredRow {
    id: number;
    start: Float64Array;
    end: Float64Array;
    /** Nanoseconds, or the weight of a sample that is not timed, or the count of a loss. */
    cost: Float64Array;
    what: Uint32Array;
    detail: Uint32Array;
    count: Uint32Array;
    flags: Uint8Array;
}

export interface Item {
    row: Row;
    index: number;
}

export function rowOfInstants(id: number, kind: Kind, times: number[]): Row {
    const size = times.length;
    const [start, zeros] = [Float64Array.from(times), new Uint32Array(size)];
    const blank = { cost: new Float64Array(size), what: zeros, detail: zeros, count: zeros };
    const flags = new Uint8Array(size);
    return { id, kind, thread: 0, depth: 0, size, start, end: start, ...blank, flags };
}

/** A State or a SliceKind. */
export function typeOf(row: Row, index: number): number {
    return row.flags[index] & 7;
}

/** The index of the first of the sorted times that is at least `time`; their count if none is. */
export function firstFrom(times: Float64Array, time: number, low = 0): number {
    let step = 1;
    while (low + step < times.length && times[low + step] < time) {
        low += step;
        step *= 2;
    }
    let high = Math.min(low + step, times.length);
    while (low < high) {
        const middle = (low + high) >>> 1;
        if (times[middle] < time) low = middle + 1;
        else high = middle;
    }
    return low;
}

/** The index of the item at `time`, or of the nearest within `reach`; -1 if there is none. */
export function nearest(row: Pick<Row, "start" | "end">, time: number, reach: number): number {
    const next = firstFrom(row.end, time);
    const ahead = next < row.end.length ? row.start[next] - time : Infinity;
    const behind = next > 0 ? time - row.end[next - 1] : Infinity;
    const distance = Math.min(ahead, behind);
    if (distance > reach || distance === Infinity) return -1;
    return ahead <= behind ? next : next - 1;
}
