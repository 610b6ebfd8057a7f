// The top of the page: the report's findings, as text. It needs none of the timeline's data.

import type { Explained, Report } from "../data/report";
import { isCut, Spike } from "../data/spikes";
import type { Store } from "../state";
import { choices, facts } from "../ui/controls";
import { Child, h, refill } from "../ui/dom";
import { counted, duration, percent, threadName, wallTime } from "../ui/format";
import { spikeWord } from "../ui/words";
import { causes } from "./causes";
import { caveats } from "./caveats";
import { inHex, labelList } from "./labels";
import { totalsHeadline, totalsPanel } from "./totals";
import { usualPanel } from "./usual";

/** A headline with more characters is set smaller. */
const LONG_HEADLINE = 100;
const LISTED_SLICES = 3;

/** The report's sentence says what "it" did, so the span is named first. */
function headline(spike: Spike): Child {
    const { kind, name, start, end, found } = spike;
    if (found.summary && (kind === "crash" || kind === "call")) return found.summary;
    const subject = found.args?.calls ? `One or more calls of ${name}` : name;
    const length = `${isCut(spike) ? "at least " : ""}${duration(end - start)}`;
    const openings = new Map([
        ["frame", "A frame took"],
        ["busy", "A thread was busy for"],
        ["stall", "A thread stalled for"],
    ]);
    const opening = `${openings.get(kind) ?? `${subject} took`} ${length}.`;
    return [h("span", "opening", opening), " ", found.summary];
}

function unusualLine({ unusual }: Explained): Child {
    if (!unusual) return null;
    const { name, total_ns, others_ns, all_others_ns } = unusual;
    const share = others_ns ? percent(others_ns, all_others_ns) : "none";
    const text = ` took ${duration(total_ns)} here, and ${share} of the others' time.`;
    return h("p", "unusual", h("code", "", name), text);
}

/** The zones, traced calls and GPU work that took a tenth of the spike or more. */
function slicesIn({ start, end, found }: Spike): Child {
    const kinds = [
        ["Zones", found.zones],
        ["Traced calls", found.calls],
        ["GPU work", found.gpu],
    ] as const;
    const rows = kinds.map(([title, totals = []]): [string, Child] => {
        const large = totals.filter(({ self_ns }) => self_ns >= (end - start) / 10);
        const parts = large
            .slice(0, LISTED_SLICES)
            .map(({ name, self_ns }, i) => [
                i > 0 && ", ",
                h("b", "", duration(self_ns)),
                " in ",
                h("code", "", name),
            ]);
        return [title, parts.length > 0 && parts];
    });
    return facts(rows, "facts slices");
}

function spikeAnswer(report: Report, spike: Spike, picker: Child): Child {
    const { found } = spike;
    const length = spike.end - spike.start;
    const thread = report.threads.find(({ tid }) => tid === spike.tid)?.name;
    const about = h(
        "p",
        "about",
        h("span", "badge", spikeWord(spike.kind)),
        h("span", "", threadName({ tid: spike.tid, thread })),
        found.title && h("code", "", found.title),
        h("span", "", wallTime(report.start_unix_ns, spike.start)),
    );
    const states: [string, Child][] = [
        ["Its thread ran", duration(found.running_ns ?? 0)],
        ["Waited for a CPU", duration(found.preempted_ns ?? 0)],
        ["Was blocked", duration(found.blocked_ns ?? 0)],
    ];
    const comparison = usualPanel(spike) ?? facts(states, "figures");
    const look = { class: "usual", "aria-label": "Compared with the usual" };
    const aside = length > 0 && h("section", look, comparison, unusualLine(found));
    const labels = labelList({ ...(spike.kind === "call" && inHex(found.args)), ...found.labels });
    const title = h("h1", "", headline(spike));
    title.classList.toggle("long", `${title.textContent}`.length > LONG_HEADLINE);
    return [
        h("div", "eyebrow", about, picker),
        title,
        h("div", "columns", h("div", "causes", labels, causes(spike), slicesIn(spike)), aside),
    ];
}

function wholeAnswer(report: Report, picker: Child): Child {
    const frames = (report.frames ?? [])
        .slice(0, 1)
        .map(
            (series) =>
                `${counted(series.count, "frame")}: median ${duration(series.p50_ns)}, ` +
                `99th percentile ${duration(series.p99_ns)}`,
        );
    const about = h(
        "p",
        "about",
        h("span", "badge plain", "Where the time went"),
        h("span", "", wallTime(report.start_unix_ns)),
        frames.map((text) => h("span", "", text)),
        report.signal !== undefined && h("b", "", `Killed by signal ${report.signal}`),
    );
    return [
        h("div", "eyebrow", about, picker),
        h("h1", "", totalsHeadline(report)),
        totalsPanel(report),
    ];
}

export function answerPanel(report: Report, spikes: Spike[], store: Store): HTMLElement {
    const panel = h("section", { class: "answer", "aria-label": "Findings" });
    const options = spikes.map(({ start, end, name }, i): [number, Child] => [
        i,
        end > start ? duration(end - start) : name,
    ]);
    const caption = spikes.every(({ kind }) => kind === "frame") ? "Slowest frames" : "Spikes";
    const draw = () => {
        const spike: Spike | undefined = spikes[store.now.spike];
        const picker = spikes.length > 0 && [
            spikes.length > 1 && h("span", "source", caption),
            choices("Spike", [...options, [-1, "Whole recording"]], store.now.spike, (i) =>
                store.openSpike(i),
            ),
        ];
        refill(
            panel,
            spike ? spikeAnswer(report, spike, picker) : wholeAnswer(report, picker),
            caveats(report),
        );
    };
    store.watch(["spike"], draw);
    draw();
    return panel;
}
