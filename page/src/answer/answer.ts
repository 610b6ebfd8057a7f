// The top of the page: the report's findings, as text. It needs none of the timeline's data.

import type { Report, States, Values } from "../data/report";
import type { Spike } from "../data/spikes";
import type { Store } from "../state";
import { choices, facts, icon } from "../ui/controls";
import { Child, h, refill } from "../ui/dom";
import { count, counted, duration, threadName, wallTime } from "../ui/format";
import { spikeWord } from "../ui/words";
import { causes } from "./causes";
import { statesPanel, totalsHeadline, totalsPanel } from "./totals";
import { usualPanel } from "./usual";

function values(given: Values = {}): Child {
    const pairs = Object.entries(given).map(([name, value]): [string, Child] => [name, `${value}`]);
    return pairs.length > 0 && facts(pairs, "labels");
}

function spikeAnswer(report: Report, spike: Spike, picker: Child): Child {
    const { found } = spike;
    const length = spike.end - spike.start;
    const thread = report.threads.find(({ tid }) => tid === spike.tid)?.name;
    const took = `${spike.name} took ${found.open_end ? "at least " : ""}${duration(length)}.`;
    const headline = found.summary ?? (length ? took : `${spike.name} was called.`);
    const about = h(
        "p",
        "about",
        h("span", "badge", spikeWord(spike.kind)),
        spike.name !== spike.kind && h("code", "", spike.name),
        h("span", "", threadName({ tid: spike.tid, thread })),
        h("span", "", wallTime(report.start_unix_ns, spike.start)),
    );
    const aside = found.usual?.count && length
        ? usualPanel(found.usual, length)
        : length > 0 && h("section", "usual", h("h2", "", "Its thread's time"), statesPanel(found as States));
    return [
        h("div", "eyebrow", about, picker),
        h("h1", "", headline),
        h("div", "columns", h("div", "causes", values({ ...found.args, ...found.labels }), causes(spike)), aside),
    ];
}

function wholeAnswer(report: Report, picker: Child): Child {
    const frames = (report.frames ?? []).slice(0, 1).map((series) =>
        `${counted(series.count, "frame")}: median ${duration(series.p50_ns)}, ` +
        `99th percentile ${duration(series.p99_ns)}`);
    const about = h(
        "p",
        "about",
        h("span", "badge plain", "Where the time went"),
        h("span", "", wallTime(report.start_unix_ns)),
        frames.map((text) => h("span", "", text)),
    );
    return [h("div", "eyebrow", about, picker), h("h1", "", totalsHeadline(report)), totalsPanel(report)];
}

/** What the recording lacks. Loss is named on the line itself, since it may change the answer. */
function caveats(report: Report): Child {
    const lost = report.loss.map((loss) => `${count(loss.count)} ${loss.reason}`);
    if (report.unsampled_ns) lost.push(`${duration(report.unsampled_ns)} of CPU time has no samples`);
    const all = [...report.warnings, ...lost, ...report.notes];
    if (!all.length) return null;
    const title = h("b", "", `${counted(all.length, "note")} on what this recording lacks`);
    return h(
        "details",
        "caveats",
        h("summary", "", icon("chevron"), title, h("span", "where", all[0])),
        h("ul", "", all.map((text) => h("li", "", text))),
    );
}

export function answerPanel(report: Report, spikes: Spike[], store: Store): HTMLElement {
    const panel = h("section", { class: "answer", "aria-label": "Findings" });
    const options = spikes.map(({ start, end, name }, i): [number, Child] =>
        [i, end > start ? duration(end - start) : name]);
    const draw = () => {
        const spike: Spike | undefined = spikes[store.now.spike];
        const picker = spikes.length > 0 &&
            choices("Spike", [...options, [-1, "Whole recording"]], store.now.spike, (i) => store.openSpike(i));
        refill(panel, spike ? spikeAnswer(report, spike, picker) : wholeAnswer(report, picker), caveats(report));
    };
    store.watch(["spike"], draw);
    draw();
    return panel;
}
