// Adds up a range of some threads by stack.

import type { Range } from "../data/range";
import type { Recording, Thread } from "../data/recording";
import { firstFrom, Row, SliceKind, State, typeOf } from "../data/row";
import { BLOCKED, Label, NO_STACK, Stacks } from "../data/stacks";

/** By stack: its id times two, plus one for blocked time. */
export type Sums = Map<number, number>;
type Add = (stack: number, cost: number, isBlocked?: boolean) => void;

export interface Measure {
    id: string;
    title: string;
    isTime: boolean;
    /** It comes from samples, wholly or in part. */
    isEstimate: boolean;
    sum(thread: Thread, range: Range, add: Add, stacks: Stacks): void;
}

/** Visits each interval with the part of its cost that lies in the range. */
function eachOverlap(row: Row, range: Range, visit: (index: number, cost: number) => void): void {
    const { start, end, cost } = row;
    for (let i = firstFrom(end, range.start); i < row.size && start[i] < range.end; i++) {
        const inside = Math.min(end[i], range.end) - Math.max(start[i], range.start);
        if (inside > 0)
            visit(
                i,
                inside === end[i] - start[i] ? cost[i] : (cost[i] * inside) / (end[i] - start[i]),
            );
    }
}

/** A sample counts in full if it was taken in the range, as it does in a report. */
function sumSamples(rows: Row[], range: Range, add: Add): void {
    for (const row of rows)
        for (let i = firstFrom(row.end, range.start); row.end[i] <= range.end; i++)
            add(row.what[i], row.cost[i]);
}

function sumRunning(thread: Thread, range: Range, add: Add): void {
    sumSamples(
        thread.samples.filter((row) => row.timed),
        range,
        add,
    );
}

function sumBlocked({ states }: Thread, range: Range, add: Add): void {
    if (!states) return;
    eachOverlap(
        states,
        range,
        (i, cost) => typeOf(states, i) === State.Blocked && add(states.what[i], cost, true),
    );
}

const sliceStacks = new WeakMap<Row, Uint32Array>();

/** Each slice's stack, and after those the stacks of their parents. `rows` is by depth. */
function stacksOfSlices(rows: Row[], depth: number, stacks: Stacks): Uint32Array {
    const row = rows[depth];
    let ids = sliceStacks.get(row);
    if (ids) return ids;
    ids = new Uint32Array(2 * row.size);
    const outer = depth ? stacksOfSlices(rows, depth - 1, stacks) : undefined;
    for (let i = 0, parent = 0; i < row.size; i++) {
        while (outer && rows[depth - 1].end[parent] < row.end[i]) parent++;
        ids[row.size + i] = outer ? outer[parent] : 0;
        ids[i] = stacks.extend(ids[row.size + i], row.what[i]);
    }
    sliceStacks.set(row, ids);
    return ids;
}

/** A slice's own time is its length less that of the slices inside it. */
function sumSlices(rows: Row[], range: Range, add: Add, stacks: Stacks): void {
    rows.forEach((row, depth) => {
        const ids = stacksOfSlices(rows, depth, stacks);
        eachOverlap(row, range, (i, cost) => {
            if (typeOf(row, i) !== SliceKind.Gap) add(ids[i], cost);
            if (depth) add(ids[row.size + i], -cost);
        });
    });
}

/** What this recording can be profiled by. */
export function measuresOf(recording: Recording): Measure[] {
    const threads = [...recording.threads.values()];
    const samples = threads.flatMap((thread) => thread.samples);
    const [hasRunning, hasBlocked] = [
        samples.some((row) => row.timed),
        threads.some((t) => t.states),
    ];
    const time = (
        id: string,
        title: string,
        isEstimate: boolean,
        sum: Measure["sum"],
    ): Measure => ({ id, title, isTime: true, isEstimate, sum });
    const events = new Set(samples.flatMap((row) => (row.timed ? [] : (row.event ?? []))));
    const all = [
        hasRunning && time("running", "Running", true, sumRunning),
        hasBlocked && time("blocked", "Blocked", false, sumBlocked),
        hasRunning &&
            hasBlocked &&
            time("both", "Both", true, (thread, range, add) => {
                sumRunning(thread, range, add);
                sumBlocked(thread, range, add);
            }),
        ...(["calls", "zones"] as const).map(
            (kind) =>
                threads.some((thread) => thread[kind].length) &&
                time(kind, kind === "calls" ? "Calls" : "Zones", false, (thread, ...rest) =>
                    sumSlices(thread[kind], ...rest),
                ),
        ),
        ...[...events].map((event): Measure => ({
            id: `event:${event}`,
            title: event,
            isTime: false,
            isEstimate: true,
            sum: (thread, range, add) =>
                sumSamples(
                    thread.samples.filter((row) => row.event === event),
                    range,
                    add,
                ),
        })),
    ];
    return all.flatMap((measure) => measure || []);
}

export function sumUp(measure: Measure, threads: Thread[], range: Range, stacks: Stacks): Sums {
    let totals = new Float64Array(2 * stacks.count);
    const add: Add = (stack, cost, isBlocked) => {
        if (2 * stack >= totals.length) {
            const grown = new Float64Array(4 * stack);
            grown.set(totals);
            totals = grown;
        }
        totals[2 * stack + (isBlocked ? 1 : 0)] += cost;
    };
    for (const thread of threads) measure.sum(thread, range, add, stacks);
    const sums: Sums = new Map();
    totals.forEach((cost, key) => cost > 0 && sums.set(key, cost));
    return sums;
}

/**
 * As in a report, a wait ends at its call into the kernel, or all would end in the scheduler. With
 * `marksWaits`, it then has a frame that says that it is one.
 */
export function pathOf(key: number, stacks: Stacks, marksWaits: boolean): Label[] {
    const path = key > 1 ? stacks.path(key >>> 1) : [NO_STACK];
    if (!(key & 1)) return path;
    const kernel = path.findIndex((label) => label.kernel);
    const user = kernel > 0 ? path.slice(0, kernel) : path;
    return marksWaits ? [...user, BLOCKED] : user;
}
