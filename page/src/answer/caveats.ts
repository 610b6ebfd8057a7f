// What the recording lacks. The first note is on the line itself, since it may change the answer.

import type { Report } from "../data/report";
import { icon } from "../ui/controls";
import { Child, h } from "../ui/dom";
import { count, counted, duration } from "../ui/format";

export function caveats(report: Report): Child {
    const { samples, unsampled_ns } = report;
    const cut = samples - report.complete_samples;
    const all = [
        ...report.warnings,
        ...report.loss.map((loss) => `${count(loss.count)} ${loss.reason}`),
        unsampled_ns > 0 && `${duration(unsampled_ns)} of CPU time has no samples`,
        cut > samples / 100 && `${count(cut)} of ${count(samples)} samples have no whole stack`,
        ...report.notes,
        report.history_dropped_by === "memory" && "older history did not fit in --memory",
    ].filter(Boolean);
    if (!all.length) return null;
    const title = h("b", "", `${counted(all.length, "note")} on what this recording lacks`);
    const items = all.map((text) => h("li", "", text));
    return h(
        "details",
        "caveats",
        h("summary", "", icon("chevron"), title, h("span", "where", all[0])),
        h("ul", "", items),
    );
}
