// The page of several snapshots: their causes, a plot of their spikes, and a way into each.

import { labelList } from "../answer/labels";
import { stackLine } from "../answer/stack";
import { readJson } from "../data/blocks";
import { Child, h, refill } from "../ui/dom";
import { capitalized, count, counted, duration, wallTime } from "../ui/format";
import { footer, header } from "../ui/header";
import { causeWord } from "../ui/words";
import { spikePlot } from "./plot";
import { Group, Linker, markOf, Snapshot, Triage } from "./triage";

const LISTED_SPIKES = 2;

function fileLink(file: string, linkTo: Linker): Child {
    const href = linkTo(file);
    const title = "Its timeline is not in this page. Export it by itself.";
    return href ? h("a", { href }, file) : h("span", { title }, file);
}

function spikeRow(spike: Snapshot, linkTo: Linker): Child {
    return h(
        "li",
        "",
        h("span", "figure", spike.dur_ns > 0 && duration(spike.dur_ns)),
        fileLink(spike.file, linkTo),
        h("span", "source", wallTime(spike.unix_ns)),
        labelList(spike.labels) || h("span", "where", spike.summary),
    );
}

function groupRow(group: Group, index: number, linkTo: Linker): Child {
    const rows = (spikes: Snapshot[]) => spikes.map((spike) => spikeRow(spike, linkTo));
    const onclick = () => {
        refill(list, rows(group.spikes));
        list.children[LISTED_SPIKES].querySelector("a")?.focus();
    };
    const more = h("button", { class: "levels", onclick }, `All ${count(group.count)} snapshots`);
    const list: HTMLElement = h(
        "ol",
        "snapshots",
        rows(group.spikes.slice(0, LISTED_SPIKES)),
        group.count > LISTED_SPIKES && h("li", "", h("span", "figure"), more),
    );
    const tally = h(
        "div",
        "tally",
        h("span", markOf(index)),
        h("b", "", count(group.count)),
        h("span", "source", group.longest_ns > 0 && `up to ${duration(group.longest_ns)}`),
    );
    const title = h(
        "h3",
        "",
        capitalized(group.summary),
        " ",
        !group.deadlock && h("span", "kind", causeWord(group.kind)),
    );
    return h("li", "cause-group", tally, h("div", "", title, stackLine(group), list));
}

function headline({ snapshots, cause_groups: groups }: Triage): Child {
    const all = counted(snapshots, "snapshot");
    if (!groups.length) return `${all}, and none has a trigger.`;
    const opening = h(
        "span",
        "opening",
        `${all}, ${counted(groups.length, "cause")}${groups[1] ? "." : ":"}`,
    );
    return [opening, groups[1] && " The most common:", ` ${groups[0].summary.replace(/\.$/, "")}.`];
}

function untriggered(files: string[], linkTo: Linker): Child {
    const items = files.map((file) => h("li", "", fileLink(file, linkTo)));
    const title = h("div", "toolbar", h("h2", "", "With no trigger"));
    return items.length > 0 && h("section", "card", title, h("ul", "others", items));
}

export async function showFolder(app: Element, signal: AbortSignal): Promise<void> {
    const [triage, files] = await Promise.all([
        readJson<Triage>("triage-0"),
        readJson<(string | null)[]>("files-0"),
    ]);
    if (signal.aborted) return;
    const linkTo: Linker = (file) =>
        files.includes(file) ? `#file=${files.indexOf(file)}` : undefined;
    const groups = triage.cause_groups;
    const times = groups.flatMap((group) => group.spikes.map((spike) => Number(spike.unix_ns)));
    times.sort((a, b) => a - b);
    const held = files.filter(Boolean).length;
    const skipped = triage.skipped.length;
    const about = h(
        "p",
        "about",
        h("span", "badge", "Snapshots"),
        times.length > 0 &&
            h("span", "", `${wallTime(times[0])} to ${wallTime(times[times.length - 1])}`),
        held < triage.snapshots && h("span", "", `${held} of them can be opened from this page`),
        skipped > 0 && h("span", "", `${counted(skipped, "other file")} could not be read`),
    );
    const causes = h(
        "ol",
        "",
        groups.map((group, i) => groupRow(group, i, linkTo)),
    );
    document.title = `${counted(triage.snapshots, "snapshot")} · Rearview`;
    refill(
        app,
        header(h("b", "", "All snapshots"), []),
        h(
            "main",
            "folder",
            h("section", "answer", h("div", "eyebrow", about), h("h1", "", headline(triage))),
            h(
                "div",
                "panels",
                spikePlot(groups, linkTo),
                groups.length > 0 &&
                    h("section", "card", h("div", "toolbar", h("h2", "", "Causes")), causes),
                untriggered(triage.without_trigger, linkTo),
                footer(),
            ),
        ),
    );
}
