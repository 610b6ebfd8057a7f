// One recording's timeline, read from what src/export/html/columns.c wrote.

import { parseJson, Wide } from "./blocks";
import type { Range } from "./range";
import { Report, sinceStart, Values, Who, wholeOf } from "./report";
import { Item, Kind, Row, rowOfInstants, SliceKind, StoredRow, typeOf } from "./row";
import { Stacks, StoredLabel } from "./stacks";

export interface Tables {
    rows: StoredRow[];
    threads: { id: number; pid: number; tid: number; name: string; process: string }[];
    labels: StoredLabel[];
    details: string[];
    stack_count: number;
    /** By Kind: the stretch of time within which items were merged, or 0. */
    grains_away: number[];
    grains_near: number[];
    too_deep: number;
    without_args: number;
}

export interface Detail {
    waited_on?: string;
    syscall?: string;
    object?: string;
    waker?: { name: string; pid: number; tid: number; evidence: string };
    args?: Values;
    pid?: number;
    flow_in?: Wide;
    flow_out?: Wide;
}

export interface Thread {
    id: number;
    pid: number;
    tid: number;
    name: string;
    process: string;
    states?: Row;
    /** A row for each event. */
    samples: Row[];
    /** These two have a row for each depth. */
    zones: Row[];
    calls: Row[];
}

class Varints {
    private at = 0;

    constructor(private readonly bytes: Uint8Array) {}

    fill<T extends Float64Array | Uint32Array | Uint8Array>(column: T): T {
        const bytes = this.bytes;
        let at = this.at;
        for (let i = 0; i < column.length; i++) {
            let byte = bytes[at++];
            let value = byte & 127;
            for (let scale = 128; byte > 127; scale *= 128) {
                byte = bytes[at++];
                value += (byte & 127) * scale;
            }
            column[i] = value;
        }
        this.at = at;
        return column;
    }
}

function readStacks(tables: Tables, varints: Varints): Stacks {
    const stacks = new Stacks(tables.labels);
    const parents = varints.fill(new Uint32Array(tables.stack_count));
    const labels = varints.fill(new Uint32Array(tables.stack_count));
    parents.forEach((back, i) => stacks.add(i + 1 - (back >>> 1), labels[i], (back & 1) === 1));
    return stacks;
}

function readRows(tables: Tables, varints: Varints): Row[] {
    const total = tables.rows.reduce((sum, row) => sum + row.size, 0);
    const [start, end, cost] = [0, 1, 2].map(() => varints.fill(new Float64Array(total)));
    const [what, detail, count] = [0, 1, 2].map(() => varints.fill(new Uint32Array(total)));
    const flags = varints.fill(new Uint8Array(total));
    let next = 0;
    return tables.rows.map((stored, id) => {
        const first = next;
        next += stored.size;
        for (let i = first, time = 0; i < next; i++) {
            const length = end[i];
            const half = cost[i] / 2;
            cost[i] = length + (Number.isInteger(half) ? half : -0.5 - half);
            start[i] += time;
            time = end[i] = start[i] + length;
        }
        return {
            ...stored,
            id,
            start: start.subarray(first, next),
            end: end.subarray(first, next),
            cost: cost.subarray(first, next),
            what: what.subarray(first, next),
            detail: detail.subarray(first, next),
            count: count.subarray(first, next),
            flags: flags.subarray(first, next),
        };
    });
}

export class Recording {
    readonly whole: Range;
    readonly stacks: Stacks;
    readonly rows: Row[];
    readonly threads = new Map<number, Thread>();
    private readonly details: Detail[] = [{}];

    constructor(
        readonly report: Report,
        readonly tables: Tables,
        columns: Uint8Array,
    ) {
        const varints = new Varints(columns);
        this.whole = wholeOf(report);
        this.stacks = readStacks(tables, varints);
        this.rows = readRows(tables, varints);
        const stored = new Map(tables.threads.map((thread) => [thread.id, thread]));
        for (const row of this.rows) {
            const who = stored.get(row.thread);
            if (!who || row.track || row.kind === Kind.Loss) continue;
            const name = row.thread ? who.name : "Idle CPUs";
            const thread = this.threads.get(row.thread) ?? {
                ...who,
                name,
                samples: [],
                zones: [],
                calls: [],
            };
            this.threads.set(row.thread, thread);
            if (row.kind === Kind.States) thread.states = row;
            else if (row.kind === Kind.Samples) thread.samples.push(row);
            else if (typeOf(row, 0) === SliceKind.Zone) thread.zones.push(row);
            else thread.calls.push(row);
        }
        const landmarks = [
            [Kind.Marks, report.marks],
            [Kind.Triggers, report.triggers],
        ] as const;
        for (const [kind, events] of landmarks) {
            const times = events.map((event) => sinceStart(report, event.time_ns));
            if (times.length) this.rows.push(rowOfInstants(this.rows.length, kind, times));
        }
    }

    detail({ row, index }: Item): Detail {
        return this.detailNumbered(row.detail[index]);
    }

    detailNumbered(id: number): Detail {
        return (this.details[id] ??= parseJson<Detail>(this.tables.details[id - 1]));
    }

    /** The thread that had those ids at that time. With only a pid, it is the main thread. */
    threadAt(who: Who, time: number): Thread | undefined {
        const tid = who.tid || who.pid;
        const distance = ({ states }: Thread) =>
            states ? Math.max(states.start[0] - time, time - states.end[states.size - 1], 0) : 0;
        const named = [...this.threads.values()].filter((thread) => tid && thread.tid === tid);
        return named.sort((a, b) => distance(a) - distance(b))[0];
    }
}
