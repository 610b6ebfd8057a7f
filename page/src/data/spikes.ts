// The triggers and slow frames that a report explains.

import type { Range } from "./range";
import { Cause, Explained, Report, sinceStart, Usual, Who } from "./report";

export interface Spike extends Range {
    kind: string;
    name: string;
    pid: number;
    tid: number;
    isTrigger: boolean;
    found: Explained;
    /** A slow frame is compared with its series, unless its trigger kept figures of its own. */
    series?: Usual;
}

export function listSpikes(report: Report): Spike[] {
    const spikes: Spike[] = [];
    for (const found of report.triggers) {
        if (found.running_ns === undefined && !found.summary) continue;
        const { kind, name, pid, tid } = found;
        const [start, end] = [found.start_ns, found.end_ns].map((ns) => sinceStart(report, ns));
        spikes.push({ kind, name, pid, tid, start, end, isTrigger: true, found });
    }
    for (const series of report.frames ?? []) {
        for (const found of series.slowest) {
            const start = sinceStart(report, found.start_ns);
            const end = start + found.dur_ns;
            const trigger = spikes.find((spike) => spike.start === start && spike.end === end);
            if (trigger) {
                trigger.series = series;
                continue;
            }
            const who = { pid: series.pid ?? 0, tid: found.tid };
            spikes.push({
                kind: "frame",
                name: "frame",
                ...who,
                start,
                end,
                isTrigger: false,
                found,
                series,
            });
        }
    }
    return spikes.sort((a, b) => a.start - b.start);
}

/** The index of the spike to open on: a crash, or else the longest trigger. -1 if there is none. */
export function firstSpike(spikes: Spike[]): number {
    const rank = (spike: Spike) => (spike.kind === "crash" ? Infinity : spike.end - spike.start);
    const triggers = spikes.filter((spike) => spike.isTrigger);
    return spikes.indexOf(triggers.sort((a, b) => rank(b) - rank(a))[0]);
}

/** Whether it began before the recording or outlasted it, so that it was longer than it seems. */
export function isCut({ found }: Spike): boolean {
    return Boolean(found.open_start || found.open_end);
}

/** The causes whose threads and arrows the timeline shows. */
export function mainCauses(spike: Spike): Cause[] {
    const least = (spike.end - spike.start) / 10;
    return (spike.found.causes ?? []).filter((cause, i) => i === 0 || cause.dur_ns >= least);
}

/** Whom that link of the cause's chain waited for. */
export function awaitedBy(cause: Cause, link: number): Who {
    return cause.chain[link].awaited ?? cause.chain[link + 1] ?? cause;
}
