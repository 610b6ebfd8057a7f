// A thread's stacks over time: its samples and waits in one sequence, to be drawn as a flame chart.

import type { Range } from "../data/range";
import type { Thread } from "../data/recording";
import { firstFrom, Item, Row, State, typeOf } from "../data/row";
import type { Label, Stacks } from "../data/stacks";

/** A caller is taken to go on across this many sampling periods with no news. */
const BRIDGED_PERIODS = 3;

export class Chart {
    readonly start: Float64Array;
    readonly end: Float64Array;
    readonly stack: Uint32Array;
    /** Whether the callers that it shares with the one before go on between them. */
    readonly isJoined: Uint8Array;
    /** A sample's index, or one less than minus a wait's. */
    private readonly source: Int32Array;
    private readonly brief = new Map<number, Label[]>();

    constructor(
        private readonly stacks: Stacks,
        private readonly states?: Row,
        private readonly samples?: Row,
    ) {
        const [stateCount, sampleCount] = [states?.size ?? 0, samples?.size ?? 0];
        const room = stateCount + sampleCount;
        const [start, end] = [new Float64Array(room), new Float64Array(room)];
        const stack = new Uint32Array(room);
        this.isJoined = new Uint8Array(room);
        this.source = new Int32Array(room);
        let [size, woke, preempted, period] = [0, 0, 0, samples?.cost[0] ?? 1e6];
        const add = (row: Row, index: number) => {
            const last = size ? end[size - 1] : 0;
            start[size] = Math.min(Math.max(row.start[index], last, woke), row.end[index]);
            end[size] = row.end[index];
            stack[size] = row.what[index];
            this.isJoined[size] = Number(
                start[size] - last - preempted <= BRIDGED_PERIODS * period,
            );
            this.source[size++] = row === samples ? index : -1 - index;
            preempted = 0;
        };
        for (let state = 0, sample = 0; state < stateCount || sample < sampleCount;) {
            if (
                samples &&
                sample < sampleCount &&
                !(states && states.end[state] < samples.end[sample])
            ) {
                period = samples.cost[sample] / samples.count[sample];
                add(samples, sample++);
            } else if (states) {
                const type = typeOf(states, state);
                if (type === State.Blocked && states.what[state]) add(states, state);
                if (type === State.Preempted) preempted += states.cost[state];
                if (type !== State.Running) woke = states.end[state];
                state++;
            }
        }
        [this.start, this.end] = [start.subarray(0, size), end.subarray(0, size)];
        this.stack = stack.subarray(0, size);
    }

    item(index: number): Item {
        const source = this.source[index];
        return source < 0
            ? { row: this.states as Row, index: -1 - source }
            : { row: this.samples as Row, index: source };
    }

    /** With `isBrief`, a function that calls itself is one frame, and the kernel is left out. */
    path(stack: number, isBrief: boolean): Label[] {
        const whole = this.stacks.path(stack);
        if (!isBrief) return whole;
        let path = this.brief.get(stack);
        if (path) return path;
        const user = whole.filter((label) => !label.kernel);
        const frames = user.length ? user : whole;
        path = frames.filter((label, i) => label.functionId !== frames[i + 1]?.functionId);
        this.brief.set(stack, path);
        return path;
    }

    deepest(): number {
        let deepest = 0;
        for (const stack of new Set(this.stack))
            deepest = Math.max(deepest, this.path(stack, false).length);
        return deepest;
    }

    /** The depth of a brief path that `share` of the range's time does not exceed. */
    typicalDepth(range: Range, share: number): number {
        const times: number[] = [];
        let left = 0;
        for (let i = firstFrom(this.end, range.start); this.start[i] < range.end; i++) {
            const depth = this.path(this.stack[i], true).length;
            const time = Math.min(this.end[i], range.end) - Math.max(this.start[i], range.start);
            times[depth] = (times[depth] ?? 0) + time;
            left += time * share;
        }
        return Math.max(
            times.findIndex((time = 0) => (left -= time) <= 0),
            0,
        );
    }
}

const charts = new WeakMap<Thread, Chart>();

export function chartOf(thread: Thread, stacks: Stacks): Chart {
    const chart =
        charts.get(thread) ??
        new Chart(
            stacks,
            thread.states,
            thread.samples.find((row) => row.timed),
        );
    charts.set(thread, chart);
    return chart;
}
