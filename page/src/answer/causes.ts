// What a spike's time went to, and the chain of waits that leads to each cause.

import type { Cause, Link, Who } from "../data/report";
import { awaitedBy, Spike } from "../data/spikes";
import { icon } from "../ui/controls";
import { Child, h, styled } from "../ui/dom";
import { capitalized, duration, percent, threadName } from "../ui/format";
import { causeLook, causeWord, evidenceWord, waitWord } from "../ui/words";
import { stackLine } from "./stack";

const LISTED_CAUSES = 3;

/** In characters. What a wait is for often lies well above the call that blocks. */
const WAIT_STACK_WIDTH = 150;
const NO_STACK = "No stack was recorded for this.";

function object(name?: string | null): Child {
    return name && [": ", h("code", "object", name)];
}

function step(look: string, who: Who, after: Link | undefined, did: Child, stack: Child): Child {
    const name = threadName(who);
    const role = name && after?.evidence && `, which ${evidenceWord(after.evidence)},`;
    return h("li", look, h("span", "did", h("b", "", name), role, name && " ", did), stack);
}

function chain(cause: Cause): Child {
    if (!cause.chain.length) return h("p", "chain alone", stackLine(cause) ?? NO_STACK);
    const links = cause.chain.map((link, i) => {
        const did = [`waited on ${waitWord(link.waited_on ?? "unknown")}`, object(link.object)];
        return step("", link, cause.chain[i - 1], did, stackLine(link, WAIT_STACK_WIDTH));
    });
    const last = cause.chain[links.length - 1];
    const who = awaitedBy(cause, links.length - 1);
    const end = step(causeLook(cause), who, last, `was ${cause.doing}`, stackLine(cause));
    return h("ol", { class: "chain", "aria-label": "The chain of waits" }, links, end);
}

function causeRow(cause: Cause, total: number, isOpen: boolean): Child {
    const last = cause.chain.length && threadName(awaitedBy(cause, cause.chain.length - 1));
    const summary = h(
        "summary",
        "",
        icon("chevron"),
        h("span", `swatch ${causeLook(cause)}`),
        h("span", "doing", last ? `${last} was ${cause.doing}` : capitalized(cause.doing)),
        h("span", "kind", cause.deadlock ? "deadlock" : causeWord(cause.kind)),
        h("span", "figure", duration(cause.dur_ns)),
        h("span", "share", percent(cause.dur_ns, total)),
    );
    const advice = cause.advice && h("p", "advice", cause.advice);
    return h(
        "details",
        { class: "cause", open: isOpen || undefined },
        summary,
        chain(cause),
        advice,
    );
}

export function shareBar(parts: [string, number][]): HTMLElement {
    const total = parts.reduce((sum, [, ns]) => sum + ns, 0);
    const pieces = parts
        .filter(([, ns]) => ns > total / 500)
        .map(([look, ns]) => styled(h("span", look), { flexGrow: String((100 * ns) / total) }));
    return h("div", { class: "share-bar", "aria-hidden": true }, pieces);
}

export function causes(spike: Spike): Child {
    const all = spike.found.causes ?? [];
    if (!all.length) return stackLine(spike.found);
    const rows = all.map((cause, i) => causeRow(cause, spike.end - spike.start, i === 0));
    const notable = all.filter((cause) => cause.dur_ns >= (spike.end - spike.start) / 100).length;
    const listed = Math.max(Math.min(notable, LISTED_CAUSES), 1);
    const rest = rows.length > listed + 1 ? rows.splice(listed) : [];
    const restNs = all.slice(listed).reduce((sum, cause) => sum + cause.dur_ns, 0);
    const more = [icon("chevron"), h("span", "where", `${rest.length} smaller causes`)];
    const figures = [
        h("span", "figure", duration(restNs)),
        h("span", "share", percent(restNs, spike.end - spike.start)),
    ];
    return [
        shareBar(all.map((cause) => [causeLook(cause), cause.dur_ns])),
        rows,
        rest.length > 0 && h("details", "cause rest", h("summary", "", more, figures), rest),
    ];
}
