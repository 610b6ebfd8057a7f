// What leads from one item to another: a wait to its waker, and a submit to its work.

import type { Recording } from "../data/recording";
import { sinceStart } from "../data/report";
import { firstFrom, Item, Kind, nearest, Row, State, typeOf } from "../data/row";
import { awaitedBy, mainCauses, Spike } from "../data/spikes";

export interface Arrow {
    from: { row: Row; time: number };
    to: { row: Row; time: number };
}

/** What the other side of a wait was doing as the wait ended. */
export function wakerOf(recording: Recording, wait: Item): Item | undefined {
    const { waker } = recording.detail(wait);
    const time = wait.row.end[wait.index];
    const row = waker && recording.threadAt(waker, time)?.states;
    if (!row) return undefined;
    // The woken thread may have had to wait for the waker to leave its CPU.
    const index = Math.min(firstFrom(row.end, time), row.size - 1);
    const ranBefore =
        index > 0 &&
        typeOf(row, index) !== State.Running &&
        row.start[index] > wait.row.start[wait.index];
    return { row, index: ranBefore ? index - 1 : index };
}

/** The slice at the other end of a slice's flow. */
export function flowOf(recording: Recording, slice: Item): Item | undefined {
    const { flow_in, flow_out, pid } = recording.detail(slice);
    if (!flow_in && !flow_out) return undefined;
    const key = flow_in ? "flow_out" : "flow_in";
    const flow = flow_in ?? flow_out;
    const isOtherEnd = (text: string, i: number) => {
        const detail = text.includes(`"${key}":${flow}`) && recording.detailNumbered(i + 1);
        return detail && detail[key] === flow && detail.pid === pid;
    };
    const id = recording.tables.details.findIndex(isOtherEnd) + 1;
    for (const row of id ? recording.rows : []) {
        const index = row.kind === Kind.Slices ? row.detail.indexOf(id) : -1;
        if (index >= 0) return { row, index };
    }
    return undefined;
}

export function itemArrow(recording: Recording, item: Item): Arrow | undefined {
    const waker = wakerOf(recording, item);
    const time = item.row.end[item.index];
    if (waker) return { from: { row: waker.row, time }, to: { row: item.row, time } };
    const other = flowOf(recording, item);
    if (!other) return undefined;
    const [from, to] = (recording.detail(item).flow_in ? [other, item] : [item, other]).map(
        ({ row, index }) => ({ row, time: row.start[index] }),
    );
    return { from, to };
}

/** The longest wait of each link of the spike's chains, with an arrow from whom it awaited. */
export function chainArrows(recording: Recording, spike: Spike): { wait: Item; arrow?: Arrow }[] {
    return mainCauses(spike).flatMap((cause) =>
        cause.chain.flatMap((link, i) => {
            if (!link.start_ns || !link.end_ns) return [];
            const [start, time] = [link.start_ns, link.end_ns].map((ns) =>
                sinceStart(recording.report, ns),
            );
            const row = recording.threadAt(link, time)?.states;
            const next = recording.threadAt(awaitedBy(cause, i), time)?.states;
            if (!row) return [];
            const wait = { row, index: nearest(row, (start + time) / 2, Infinity) };
            return [{ wait, arrow: next && { from: { row: next, time }, to: { row, time } } }];
        }),
    );
}
