// How a spike compares with the spans like it.

import type { Usual } from "../data/report";
import { isCut, Spike } from "../data/spikes";
import { facts } from "../ui/controls";
import { Child, h, svg } from "../ui/dom";
import { count, counted, duration } from "../ui/format";

const WIDTH = 280;
const HEIGHT = 46;

/** Both axes are logarithmic, or neither the tail nor the spike would show. */
function histogram(usual: Usual, spikeNs: number): Child {
    const buckets = (usual.histogram ?? [])
        .filter((bucket) => bucket.count)
        .map((bucket) => ({ ...bucket, left: bucket.from_ns || bucket.to_ns / 2 }));
    if (!buckets.length) return null;
    const low = Math.log10(Math.max(Math.min(buckets[0].left, spikeNs), 1)) - 0.15;
    const high = Math.log10(Math.max(buckets[buckets.length - 1].to_ns, spikeNs)) + 0.15;
    const x = (ns: number) => ((Math.log10(Math.max(ns, 1)) - low) / (high - low)) * WIDTH;
    const tallest = Math.log1p(Math.max(...buckets.map((bucket) => bucket.count)));
    const bars = buckets.map(({ left, from_ns, to_ns, count: spans }) => {
        const height = (Math.log1p(spans) / tallest) * (HEIGHT - 4);
        const width = Math.max(x(to_ns) - x(left) - 0.7, 1.2);
        const title = `${count(spans)} took ${duration(from_ns)} to ${duration(to_ns)}`;
        return svg(
            "rect",
            { x: x(left), y: HEIGHT - height, width, height },
            svg("title", {}, title),
        );
    });
    const ticks: Child[] = [];
    for (
        let power = Math.ceil(low);
        power < high - (high - low) / 20;
        power += high - low > 6 ? 2 : 1
    ) {
        const at = x(10 ** power);
        ticks.push(svg("path", { d: `M${at} ${HEIGHT}v3` }));
        ticks.push(svg("text", { x: at, y: HEIGHT + 14 }, duration(10 ** power)));
    }
    const label = "A histogram of how long they took";
    return svg(
        "svg",
        {
            class: "histogram",
            viewBox: `0 0 ${WIDTH} ${HEIGHT + 17}`,
            role: "img",
            "aria-label": label,
        },
        bars,
        svg("path", { d: `M0 ${HEIGHT}h${WIDTH}` }),
        ticks,
        svg("path", { class: "this", d: `M${x(spikeNs)} 3V${HEIGHT}` }),
        svg("text", { class: "this", x: x(spikeNs) - 6, y: 11 }, "this one"),
    );
}

export function usualPanel(spike: Spike): Child {
    const usual = spike.found.usual ?? spike.series;
    if (!usual?.count) return null;
    const spikeNs = spike.end - spike.start;
    const ratio = spikeNs / Math.max(usual.p50_ns, 1);
    const isBound = (ns: number) => ns === usual.resolution_ns;
    const figure = (ns: number) => `${isBound(ns) ? "under " : ""}${duration(ns)}`;
    const times = `${ratio < 10 ? ratio.toFixed(1) : count(ratio)}×`;
    const noun = usual === spike.series ? "frame" : "other";
    const others = ` the median of ${counted(usual.count, noun)}`;
    const isLeast = isBound(usual.p50_ns) || isCut(spike);
    return [
        h("p", "ratio", isLeast && "Over ", h("b", "", times), others),
        histogram(usual, spikeNs),
        facts(
            [
                ["Median", figure(usual.p50_ns)],
                ["99th percentile", figure(usual.p99_ns)],
                ["This one", `${isCut(spike) ? "over " : ""}${duration(spikeNs)}`],
            ],
            "figures",
        ),
    ];
}
