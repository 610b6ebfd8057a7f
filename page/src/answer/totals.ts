// Where the time went, for a recording that is looked at as a whole.

import { Report, sinceStart, SliceTotal, States } from "../data/report";
import { facts } from "../ui/controls";
import { Child, h, styled } from "../ui/dom";
import { baseName, count, counted, duration, percent } from "../ui/format";
import { shareBar } from "./causes";
import { stackLine } from "./stack";

const LISTED = 4;

/** With fewer, chance decides which function has the most. */
const LEAST_SAMPLES = 10;

function sum<T>(rows: T[], value: (row: T) => number): number {
    return rows.reduce((total, row) => total + value(row), 0);
}

function ranking(title: string, look: string, rows: [Child, number][], format = duration): Child {
    const total = sum(rows, ([, value]) => value);
    const items = rows
        .slice(0, LISTED)
        .filter(([, value], i) => value > (i ? total / 100 : 0))
        .map(([name, value]) =>
            h(
                "li",
                "",
                h("span", "name", name),
                h("span", "figure", format(value)),
                h("span", "share", percent(value, total)),
                styled(h("span", `meter ${look}`), { width: `${(100 * value) / total}%` }),
            ),
        );
    return items.length > 0 && h("section", "ranking", h("h2", "", title), h("ol", "", items));
}

function slices(title: string, rows: SliceTotal[] = []): Child {
    return ranking(
        title,
        "waiting",
        rows.map((row) => [h("code", "", row.name), row.self_ns]),
    );
}

function statesPanel(states: States): Child {
    const parts: [string, string, number][] = [
        ["running", "Running", states.running_ns],
        ["preempted", "Waiting for a CPU", states.preempted_ns],
        ["blocked", "Blocked", states.blocked_ns],
    ];
    if (!sum(parts, ([, , ns]) => ns)) return null;
    return [
        shareBar(parts.map(([look, , ns]) => [look, ns])),
        facts(
            parts.map(([look, name, ns]) => [name, [h("span", `swatch ${look}`), duration(ns)]]),
            "figures",
        ),
    ];
}

export function totalsHeadline(report: Report): string {
    const length = duration(sinceStart(report, report.end_ns));
    const running = sum(report.threads, (thread) => thread.running_ns);
    const [top] = report.functions;
    const [slice] = [...(report.calls ?? []), ...(report.zones ?? []), ...(report.gpu ?? [])];
    const threads = counted(report.threads.length, "thread");
    const first = running
        ? `In ${length}, ${threads} ran for ${duration(running)}.`
        : `The recording lasts ${length}.`;
    if (top && report.samples >= LEAST_SAMPLES) {
        const share = percent(
            Number(top.self_weight),
            sum(report.functions, (f) => Number(f.self_weight)),
        );
        const whole = report.sampled_ns ? "the sampled time" : `all ${report.event}`;
        return `${first} The largest part of ${whole}, ${share}, is in ${top.name}.`;
    }
    if (slice)
        return `${first} ${slice.name} has the most self time, ${duration(slice.self_ns)}.`;
    return top ? `${first} There are too few samples to say where.` : first;
}

export function totalsPanel(report: Report): Child {
    const isTimed = report.sampled_ns > 0;
    const functions = report.functions.map((row, i): [Child, number] => [
        i < LISTED && [h("code", "", row.name), " ", h("span", "source", baseName(row.module))],
        isTimed ? row.self_ns : Number(row.self_weight),
    ]);
    const waits = report.blocked
        .filter((row) => !row.idle)
        .map((row, i): [Child, number] => [
            i < LISTED && (stackLine(row) ?? "Waits with no stack"),
            row.total_ns,
        ]);
    const grown = [...(report.comparison?.functions ?? []), ...(report.comparison?.waits ?? [])]
        .map((row): [Child, number] => [h("code", "", row.name), row.growth_ns ?? 0])
        .sort((a, b) => b[1] - a[1]);
    const states = {
        running_ns: sum(report.threads, (thread) => thread.running_ns),
        preempted_ns: sum(report.threads, (thread) => thread.preempted_ns),
        blocked_ns: sum(report.threads, (thread) => thread.blocked_ns),
    };
    const rankings = [
        ranking("More than in the rest of the recording", "preempted", grown),
        ranking(
            isTimed ? "Running in" : `${report.event} in`,
            "running",
            functions,
            isTimed ? duration : count,
        ),
        ranking("Blocked in, apart from idle waits", "blocked", waits),
        slices("Calls, by their own time", report.calls),
        slices("Zones, by their own time", report.zones),
        slices("GPU work, by its own time", report.gpu),
    ];
    return [statesPanel(states), h("div", "rankings", rankings)];
}
