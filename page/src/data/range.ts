// A stretch of time, in nanoseconds from the start of the recording.

export interface Range {
    start: number;
    end: number;
}

const SHORTEST_VIEW_NS = 200;

export function lengthOf(range: Range): number {
    return range.end - range.start;
}

export function clamp(value: number, low: number, high: number): number {
    return Math.max(low, Math.min(high, value));
}

/** Moves and shortens a view until it lies inside the whole. */
export function fit(view: Range, whole: Range): Range {
    const length = Math.round(Math.min(Math.max(lengthOf(view), SHORTEST_VIEW_NS), whole.end));
    const start = Math.round(clamp((view.start + view.end - length) / 2, 0, whole.end - length));
    return { start, end: start + length };
}

/** A view that shows the range with some room on both sides. */
export function around(range: Range, whole: Range): Range {
    const margin = lengthOf(range) ? lengthOf(range) / 6 : 10e6;
    return fit({ start: Math.max(range.start - margin, 0), end: range.end + margin }, whole);
}

/** Scales a view by `factor`, keeping the time at `share` of its width in place. */
export function zoom(view: Range, factor: number, share: number, whole: Range): Range {
    const length = clamp(lengthOf(view) * factor, SHORTEST_VIEW_NS, whole.end);
    const start = view.start + (lengthOf(view) - length) * share;
    return fit({ start, end: start + length }, whole);
}

export function pan(view: Range, by: number, whole: Range): Range {
    return fit({ start: view.start + by, end: view.end + by }, whole);
}
