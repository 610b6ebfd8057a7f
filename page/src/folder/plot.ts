// The spikes over time: when each came, how long it was, and which cause it had.

import { facts } from "../ui/controls";
import { Child, h, styled } from "../ui/dom";
import { capitalized, duration, roundStep, wallTime } from "../ui/format";
import { hideTooltip, showTooltip } from "../ui/tooltip";
import { Group, Linker, markOf, Snapshot } from "./triage";

const SECOND = 1e9;
const MOST_TICKS = 7;

/** In seconds. */
const TIME_STEPS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400];

function extent(values: number[]): [number, number] {
    return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
}

function timeTicks(from: number, to: number): [number, string][] {
    const least = (to - from) / SECOND / MOST_TICKS;
    const seconds = TIME_STEPS.find((step) => step >= least) ?? 86400 * roundStep(least / 86400);
    const ticks: [number, string][] = [];
    for (let at = Math.ceil(from / SECOND / seconds) * seconds; at * SECOND < to; at += seconds) {
        const text = new Date(at * 1000).toISOString().replace("T", " ");
        ticks.push([at * SECOND, text.slice(seconds >= 21600 ? 5 : 11, seconds >= 60 ? 16 : 19)]);
    }
    return ticks;
}

/** Lengths are on a logarithmic scale. These reach from below the shortest to above the longest. */
function lengthTicks(lengths: number[]): number[] {
    const [least, most] = lengths.length ? extent(lengths) : [1e6, 1e6];
    const factors = most / least > 100 ? [1] : [1, 2, 5];
    const all = [...Array(20).keys()].flatMap((power) => factors.map((by) => by * 10 ** power));
    const first = Math.max(all.findIndex((ns) => ns >= least) - 1, 0);
    return all.slice(first, all.findIndex((ns) => ns > most) + 1 || undefined);
}

function describeSpike(spike: Snapshot, group: Group): Child {
    return [
        h("h3", "", capitalized(group.summary)),
        facts([
            ["Length", spike.dur_ns > 0 && duration(spike.dur_ns)],
            ["At", wallTime(spike.unix_ns)],
            ["File", spike.file],
            ...Object.entries(spike.labels).map(([name, value]): [string, Child] => [
                name,
                `${value}`,
            ]),
        ]),
    ];
}

export function spikePlot(groups: Group[], linkTo: Linker): Child {
    const spikes = groups.flatMap((group) => group.spikes);
    if (!spikes.length) return null;
    const [first, last] = extent(spikes.map((spike) => Number(spike.unix_ns)));
    const margin = Math.max((last - first) / 30, SECOND / 2);
    const [from, to] = [first - margin, last + margin];
    const lengths = lengthTicks(spikes.flatMap((spike) => spike.dur_ns || []));
    const [low, high] = extent(lengths).map(Math.log);
    const left = (ns: number) => `${(100 * (ns - from)) / (to - from)}%`;
    const bottom = (ns: number) => `${ns ? (100 * (Math.log(ns) - low)) / (high - low) : 0}%`;

    // The list beneath has the same links as text, so these are for the pointer alone.
    const marks = groups.map((group, i) =>
        group.spikes.map((spike) => {
            const mark = h("a", {
                class: markOf(i),
                href: linkTo(spike.file),
                tabindex: -1,
                onpointermove: (event) =>
                    showTooltip(event as MouseEvent, describeSpike(spike, group)),
                onpointerleave: hideTooltip,
            });
            return styled(mark, {
                left: left(Number(spike.unix_ns)),
                bottom: bottom(spike.dur_ns),
            });
        }),
    );
    const area = h(
        "div",
        { class: "spikes", "aria-hidden": true },
        lengths.map((ns) =>
            styled(h("div", "level", h("span", "", duration(ns))), { bottom: bottom(ns) }),
        ),
        timeTicks(from, to).map(([ns, text]) =>
            styled(h("span", "when", text), { left: left(ns) }),
        ),
        marks,
    );
    const title = [
        h("h2", "", "Spikes"),
        h("span", "source", "Length against time, in UTC. Click one to open it."),
    ];
    return h("section", "card", h("div", "toolbar", title), area);
}
