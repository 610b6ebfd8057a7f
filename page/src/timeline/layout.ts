// Which tracks the timeline has, and where each of their bands lies.

import type { Thread } from "../data/recording";
import { Kind, Row, SliceKind, typeOf } from "../data/row";
import type { Label } from "../data/stacks";
import type { Session } from "../session";
import { Chart, chartOf } from "./chart";

export const LEVEL = 17;
const PADDING = 5;
const SPACING = 3;
const COUNTER_HEIGHT = 32;

/** Opened in full, a track still stops at this depth. */
const MOST_LEVELS = 1024;
const LEAST_LEVELS = 3;

interface Place {
    top: number;
    height: number;
    caption?: string;
}

export interface ChartBand extends Place {
    chart: Chart;
    path(stack: number): Label[];
}

export interface RowBand extends Place {
    row: Row;
}

export type Band = ChartBand | RowBand;

export class Track {
    readonly bands: Band[] = [];
    height = 2 * PADDING - SPACING;
    isOpen = false;
    /** How many levels it has in full, if that is more than it shows at first. */
    fullDepth = 0;

    /** `id` is a thread's, or for another track a number that no thread has. */
    constructor(
        readonly id: number,
        readonly top: number,
        readonly title: string,
        readonly note: string,
        readonly thread?: Thread,
    ) {}

    /** Gives the place of a new band at the bottom. */
    take(height: number, caption?: string, isBeneath = false): Place {
        if (isBeneath) this.height -= SPACING;
        const top = this.top + this.height - PADDING + SPACING;
        this.height += height + SPACING;
        return { top, height, caption };
    }
}

interface Depth {
    /** How many levels of one kind a track shows at first. */
    brief: number;
    isFull: boolean;
}

function addSlices(track: Track, rows: Row[], depth: Depth, caption?: string): void {
    if (rows.length > depth.brief) track.fullDepth = Math.max(track.fullDepth, rows.length);
    rows.slice(0, depth.isFull ? MOST_LEVELS : depth.brief).forEach((row, i) =>
        track.bands.push({ ...track.take(LEVEL, i ? undefined : caption, i > 0), row }),
    );
}

/** In brief, the outer callers are left out until a typical stack's leaf is on the last level. */
function addChart(track: Track, chart: Chart, session: Session, depth: Depth): void {
    const range = session.spike ?? session.recording.whole;
    const skipped = depth.isFull ? 0 : Math.max(chart.typicalDepth(range, 0.5) - depth.brief, 0);
    const deepest = Math.min(chart.deepest(), MOST_LEVELS);
    const needed = Math.max(chart.typicalDepth(range, 0.99), Math.min(deepest, LEAST_LEVELS));
    const briefLevels = Math.min(needed, depth.brief);
    const levels = depth.isFull ? deepest : briefLevels;
    if (deepest > briefLevels) track.fullDepth = Math.max(track.fullDepth, deepest);
    const paths = new Map<number, Label[]>();
    const path = (stack: number) => {
        let shown = paths.get(stack);
        if (shown) return shown;
        const whole = chart.path(stack, !depth.isFull);
        const first = Math.max(Math.min(skipped, whole.length - 1), 0);
        paths.set(stack, (shown = whole.slice(first, first + levels)));
        return shown;
    };
    if (levels) track.bands.push({ ...track.take(levels * LEVEL, "sampled stacks"), chart, path });
}

function fillThread(track: Track, thread: Thread, session: Session, depth: Depth): void {
    const first =
        thread.states ??
        (track.isOpen ? undefined : (thread.calls[0] ?? thread.zones[0] ?? thread.samples[0]));
    const head = track.take(LEVEL);
    if (first) track.bands.push({ ...head, row: first });
    if (!track.isOpen) return;
    addSlices(track, thread.zones, depth, "zones");
    addSlices(track, thread.calls, depth, "calls");
    addChart(track, chartOf(thread, session.recording.stacks), session, depth);
    for (const row of thread.samples)
        if (!row.timed) track.bands.push({ ...track.take(LEVEL, row.event), row });
}

const LANDMARKS = new Map([
    [Kind.Marks, "Markers"],
    [Kind.Triggers, "Triggers"],
    [Kind.Loss, "Loss"],
]);

/** The rows that are no thread's, by track. Counters go beneath the threads, and the rest above. */
function otherRows(session: Session): Row[][] {
    const { scope, filter } = session.store.now;
    const spike = session.spike;
    const isWanted = (row: Row) => {
        // A lone trigger that has a length is drawn already, as the selection.
        if (row.kind === Kind.Triggers) return row.size > 1 || spike?.start === spike?.end;
        if (LANDMARKS.has(row.kind)) return true;
        if (!row.track) return false;
        const { name, group = "", pid } = row.track;
        if (filter) return `${group} ${name}`.toLowerCase().includes(filter.toLowerCase());
        if (scope === "all" || !spike) return true;
        if (row.kind === Kind.Counter || (pid && pid !== spike.pid)) return false;
        return typeOf(row, 0) === SliceKind.Frame || spike.found.gpu_busy_ns !== undefined;
    };
    const groups = new Map<string, Row[]>();
    for (const row of session.recording.rows.filter(isWanted)) {
        const key = `${row.kind} ${row.track?.id}`;
        groups.set(key, [...(groups.get(key) ?? []), row]);
    }
    return [...groups.values()];
}

/** Of a chain, both ends; of a long one only the last, so that it fits on the first screen. */
function openAtFirst(session: Session): Thread[] {
    const involved = session.involved();
    if (!involved.length) return session.ranked.slice(0, 3);
    const hops = session.spike?.found.causes?.[0]?.chain.length ?? 0;
    if (involved.length <= 2) return involved;
    return [...(hops > 2 ? [] : [involved[0]]), involved[Math.min(hops, involved.length - 1)]];
}

export function layOut(session: Session): Track[] {
    const { toggled, deep } = session.store.now;
    const tracks: Track[] = [];
    const opened = openAtFirst(session);
    const depthOf = (id: number) => ({
        brief: opened.length > 1 ? 5 : 8,
        isFull: deep.includes(id),
    });
    const begin = (id: number, title: string, note: string, thread?: Thread) => {
        const last: Track | undefined = tracks[tracks.length - 1];
        const track = new Track(id, last ? last.top + last.height : 0, title, note, thread);
        tracks.push(track);
        return track;
    };
    const addOther = (rows: Row[]) => {
        const [row] = rows;
        const title = row.track?.name ?? LANDMARKS.get(row.kind) ?? "";
        const track = begin(2 ** 32 + row.id, title, row.track?.group ?? row.track?.unit ?? "");
        if (row.kind === Kind.Counter) track.bands.push({ ...track.take(COUNTER_HEIGHT), row });
        else addSlices(track, rows, depthOf(track.id));
    };

    const others = otherRows(session);
    others.filter(([row]) => row.kind !== Kind.Counter).forEach(addOther);
    for (const thread of session.listed()) {
        const track = begin(thread.id, thread.name, thread.tid ? String(thread.tid) : "", thread);
        track.isOpen = opened.includes(thread) !== toggled.includes(thread.id);
        fillThread(track, thread, session, depthOf(thread.id));
    }
    others.filter(([row]) => row.kind === Kind.Counter).forEach(addOther);
    return tracks;
}
