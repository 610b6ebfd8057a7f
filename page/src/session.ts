// What the timeline and the profile share: a recording, and the reader's place in it.

import { around, Range } from "./data/range";
import type { Recording, Thread } from "./data/recording";
import { Report, Who, wholeOf } from "./data/report";
import { Item, Kind } from "./data/row";
import { awaitedBy, firstSpike, mainCauses, Spike } from "./data/spikes";
import type { Store, ViewState } from "./state";

export function openingState(report: Report, spikes: Spike[], asked?: number): ViewState {
    const index =
        asked !== undefined && (asked === -1 || spikes[asked]) ? asked : firstSpike(spikes);
    const spike: Spike | undefined = spikes[index];
    const whole = wholeOf(report);
    return {
        spike: index,
        view: spike ? around(spike, whole) : whole,
        selection: spike && spike.end > spike.start ? { start: spike.start, end: spike.end } : null,
        item: [],
        scope: spike?.tid ? "involved" : "all",
        filter: "",
        pinned: [],
        chosen: [],
        toggled: [],
        deep: [],
        tab: "flame",
        measure: "",
        search: "",
        baseline: null,
    };
}

/** The fields that decide which threads are listed. */
export const THREAD_KEYS = ["spike", "scope", "filter", "pinned"] as const;

export class Session {
    /** The busiest first, but with each process's threads together. */
    readonly ranked: Thread[];

    constructor(
        readonly recording: Recording,
        readonly spikes: Spike[],
        readonly store: Store,
        readonly signal: AbortSignal,
    ) {
        const places = new Map(recording.report.threads.map((thread, i) => [thread.tid, i]));
        const place = (thread: Thread) => places.get(thread.tid) ?? places.size;
        const threads = [...recording.threads.values()].sort((a, b) => place(a) - place(b));
        const firsts = new Map<number, number>();
        threads.forEach(({ pid }, i) => firsts.set(pid, firsts.get(pid) ?? i));
        this.ranked = threads.sort((a, b) => (firsts.get(a.pid) ?? 0) - (firsts.get(b.pid) ?? 0));
    }

    get spike(): Spike | undefined {
        return this.spikes[this.store.now.spike];
    }

    /** The selection, or else what is in view. */
    get range(): Range {
        return this.store.now.selection ?? this.store.now.view;
    }

    get item(): Item | undefined {
        const [id, index] = this.store.now.item;
        const row = this.recording.rows[id];
        return row && index < row.size ? { row, index } : undefined;
    }

    /** The spike's own thread, and then those that its main causes name. */
    involved(): Thread[] {
        const spike = this.spike;
        if (!spike) return [];
        const causes = mainCauses(spike);
        const awaited = causes.flatMap((cause) => cause.chain.map((_, i) => awaitedBy(cause, i)));
        const named: Who[] = [spike, ...awaited, ...causes];
        const threads = named.map((who) => this.recording.threadAt(who, spike.end));
        return [...new Set(threads.flatMap((thread) => thread ?? []))];
    }

    /** The threads that the timeline lists, in order. A filter looks among all of them. */
    listed(): Thread[] {
        const { scope, filter, pinned } = this.store.now;
        const wanted = filter.toLowerCase();
        const matches = ({ name, tid, process, pid }: Thread) =>
            `${name} ${tid} ${process} ${pid}`.toLowerCase().includes(wanted);
        const others = [...this.involved(), ...(scope === "all" || filter ? this.ranked : [])];
        const first = pinned.flatMap((id) => this.recording.threads.get(id) ?? []);
        return [...new Set([...first, ...others.filter(matches)])];
    }

    /** Shows an item's details. Its thread is pinned if it would not be listed otherwise. */
    choose({ row, index }: Item, view = this.store.now.view): void {
        const thread =
            row.track || row.kind >= Kind.Loss ? undefined : this.recording.threads.get(row.thread);
        const { pinned } = this.store.now;
        const isHidden = thread && !this.listed().includes(thread);
        this.store.set({
            item: [row.id, index],
            view,
            pinned: isHidden ? [...pinned, thread.id] : pinned,
        });
    }
}
