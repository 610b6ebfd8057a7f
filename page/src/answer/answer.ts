// The top of the page: the report's findings, as text. It needs none of the timeline's data.

import type { Explained, Report } from "../data/report";
import type { Spike } from "../data/spikes";
import type { Store } from "../state";
import { choices, facts, icon } from "../ui/controls";
import { Child, h, refill } from "../ui/dom";
import { count, counted, duration, percent, threadName, wallTime } from "../ui/format";
import { spikeWord } from "../ui/words";
import { causes } from "./causes";
import { inHex, labelList } from "./labels";
import { totalsHeadline, totalsPanel } from "./totals";
import { usualPanel } from "./usual";

/** The report's sentence says what "it" did, so the span is named first. */
function headline({ kind, name, start, end, found }: Spike): Child {
    if (found.summary && (kind === "crash" || kind === "call")) return found.summary;
    const isCut = found.open_start || found.open_end;
    const length = `${isCut ? "at least " : ""}${duration(end - start)}`;
    const openings = new Map([
        ["frame", "A frame took"],
        ["busy", "A thread was busy for"],
        ["stall", "A thread stalled for"],
    ]);
    const opening = `${openings.get(kind) ?? `${name} took`} ${length}.`;
    return [h("span", "opening", opening), " ", found.summary];
}

function unusualLine({ unusual }: Explained): Child {
    if (!unusual) return null;
    const { name, total_ns, others_ns, all_others_ns } = unusual;
    const elsewhere = others_ns ? `${percent(others_ns, all_others_ns)} of their time` : "none";
    const text = ` took ${duration(total_ns)} here; in the others, ${elsewhere}.`;
    return h("p", "unusual", h("code", "", name), text);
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
    const comparison = found.usual?.count
        ? usualPanel(found.usual, length)
        : facts(
              [
                  ["Its thread ran", duration(found.running_ns ?? 0)],
                  ["Waited for a CPU", duration(found.preempted_ns ?? 0)],
                  ["Was blocked", duration(found.blocked_ns ?? 0)],
              ],
              "figures",
          );
    const look = { class: "usual", "aria-label": "Compared with the usual" };
    const aside = length > 0 && h("section", look, comparison, unusualLine(found));
    return [
        h("div", "eyebrow", about, picker),
        h("h1", "", headline(spike)),
        h(
            "div",
            "columns",
            h("div", "causes", labelList({ ...inHex(found.args), ...found.labels }), causes(spike)),
            aside,
        ),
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
    );
    return [
        h("div", "eyebrow", about, picker),
        h("h1", "", totalsHeadline(report)),
        totalsPanel(report),
    ];
}

/** What the recording lacks. Loss is named on the line itself, since it may change the answer. */
function caveats(report: Report): Child {
    const lost = report.loss.map((loss) => `${count(loss.count)} ${loss.reason}`);
    if (report.unsampled_ns)
        lost.push(`${duration(report.unsampled_ns)} of CPU time has no samples`);
    const all = [...report.warnings, ...lost, ...report.notes];
    if (!all.length) return null;
    const title = h("b", "", `${counted(all.length, "note")} on what this recording lacks`);
    return h(
        "details",
        "caveats",
        h("summary", "", icon("chevron"), title, h("span", "where", all[0])),
        h(
            "ul",
            "",
            all.map((text) => h("li", "", text)),
        ),
    );
}

export function answerPanel(report: Report, spikes: Spike[], store: Store): HTMLElement {
    const panel = h("section", { class: "answer", "aria-label": "Findings" });
    const options = spikes.map(({ start, end, name }, i): [number, Child] => [
        i,
        end > start ? duration(end - start) : name,
    ]);
    const draw = () => {
        const spike: Spike | undefined = spikes[store.now.spike];
        const picker =
            spikes.length > 0 &&
            choices("Spike", [...options, [-1, "Whole recording"]], store.now.spike, (i) =>
                store.openSpike(i),
            );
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
