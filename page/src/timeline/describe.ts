// Says what an item of the timeline is, in a few words or in full.

import type { Range } from "../data/range";
import type { Recording } from "../data/recording";
import { sinceStart } from "../data/report";
import { Flag, Item, Kind, Row, SliceKind, State, typeOf } from "../data/row";
import { Label, sourceOf } from "../data/stacks";
import { facts, icon } from "../ui/controls";
import { Child, h } from "../ui/dom";
import { count, counted, duration, moment, threadName } from "../ui/format";
import { evidenceWord, SLICE_WORDS, spikeWord, STATE_WORDS, waitWord } from "../ui/words";

export function valueText(row: Row, value: number): string {
    const text = Math.abs(value) >= 1000 ? count(value) : String(Number(value.toPrecision(4)));
    return `${text} ${row.track?.unit ?? ""}`.trim();
}

/** A marker's range lasts until the next one, and a trigger's is that of its cause. */
export function itemRange({ report, whole }: Recording, { row, index }: Item): Range {
    if (row.kind === Kind.Marks)
        return { start: row.end[index], end: row.end[index + 1] ?? whole.end };
    if (row.kind !== Kind.Triggers) return { start: row.start[index], end: row.end[index] };
    const trigger = report.triggers[index];
    return { start: sinceStart(report, trigger.start_ns), end: sinceStart(report, trigger.end_ns) };
}

export function itemTitle(recording: Recording, item: Item): string {
    const { row, index } = item;
    const label = () => recording.stacks.labels[row.what[index]].name;
    switch (row.kind) {
        case Kind.States: {
            const { waited_on, object } = recording.detail(item);
            const on = waited_on ? ` on ${waitWord(waited_on)}` : "";
            return `${STATE_WORDS[typeOf(row, index)]}${on}${object ? `: ${object}` : ""}`;
        }
        case Kind.Samples:
            return `Sample of ${row.event}`;
        case Kind.Slices:
            if (row.count[index] > 1) return `${label()} × ${count(row.count[index])}`;
            return typeOf(row, index) === SliceKind.Frame ? duration(row.cost[index]) : label();
        case Kind.Counter:
            return `${row.track?.name}: ${valueText(row, Number(row.values?.[index]))}`;
        case Kind.Loss:
            return `${count(row.cost[index])} ${label()}`;
        case Kind.Marks: {
            const { number, name } = recording.report.marks[index];
            return name ? `${number}: ${name}` : `Marker ${number}`;
        }
        case Kind.Triggers: {
            const { kind, name } = recording.report.triggers[index];
            return name === kind ? spikeWord(kind) : `${spikeWord(kind)}: ${name}`;
        }
    }
}

/** Innermost first, and with a function that calls itself given once. */
function frameRows(path: Label[], limit: number, pointed?: Label): Child {
    const runs: [Label, number][] = [];
    for (const label of [...path].reverse()) {
        const last = runs[runs.length - 1];
        if (last?.[0].functionId === label.functionId) last[1]++;
        else runs.push([label, 1]);
    }
    const rows = runs
        .slice(0, limit)
        .map(([label, times]) =>
            h(
                "li",
                label.functionId === pointed?.functionId ? "pointed" : "",
                h("code", "", label.name, times > 1 && ` × ${times}`),
                h("span", "source", sourceOf(label) || label.module),
            ),
        );
    return [rows, runs.length > limit && h("li", "source", `and ${runs.length - limit} more`)];
}

/** The kernel's frames are folded away, unless there are no others or one is pointed at. */
function frameList(path: Label[], limit: number, pointed?: Label): Child {
    const split = pointed?.kernel ? -1 : path.findIndex((label) => label.kernel);
    const [user, kernel] = split > 0 ? [path.slice(0, split), path.slice(split)] : [path, []];
    const title = h(
        "summary",
        "source",
        icon("chevron"),
        `${counted(kernel.length, "frame")} in the kernel`,
    );
    const folded =
        kernel.length > 0 &&
        h("li", "kernel", h("details", "", title, h("ol", "", frameRows(kernel, limit))));
    const look = { class: "frames", "aria-label": "Stack" };
    return path.length > 0 && h("ol", look, folded, frameRows(user, limit, pointed));
}

function measures(recording: Recording, item: Item): [string, Child][] {
    const { row, index } = item;
    if (row.kind === Kind.Samples) {
        const cost = row.cost[index];
        return [
            row.timed
                ? ["Stands for", `about ${duration(cost)} of running`]
                : ["Weight", count(cost)],
        ];
    }
    const { start, end } = itemRange(recording, item);
    const isCut = row.flags[index] & (Flag.OpenStart | Flag.OpenEnd);
    const length = duration(row.kind === Kind.Slices ? row.cost[index] : end - start);
    return [
        [
            row.kind === Kind.Marks ? "To the next" : "Length",
            end > start && `${isCut ? "at least " : ""}${length}`,
        ],
        ["Kind", row.kind === Kind.Slices && SLICE_WORDS[typeOf(row, index)]],
        ["Module", row.kind === Kind.Slices && recording.stacks.labels[row.what[index]].module],
    ];
}

/** `pointed` is the frame of the item's stack that the pointer is on. */
export function describe(recording: Recording, item: Item, frames: number, pointed?: Label): Child {
    const { row, index } = item;
    const { syscall, waker, args = {} } = recording.detail(item);
    const thread = row.thread ? recording.threads.get(row.thread) : undefined;
    const hasStack =
        row.kind === Kind.Samples ||
        (row.kind === Kind.States && typeOf(row, index) !== State.Running);
    const merged = `${count(row.count[index])} in all; their exact times were left out`;
    return [
        h("h3", "", pointed?.name ?? itemTitle(recording, item)),
        facts([
            ["During", pointed && itemTitle(recording, item)],
            ...measures(recording, item),
            ["At", moment(row.kind === Kind.Samples ? row.end[index] : row.start[index], 1e3)],
            ["Thread", thread && threadName({ tid: thread.tid, thread: thread.name })],
            ["System call", syscall],
            [
                "Waker",
                waker && [
                    threadName({ ...waker, thread: waker.name }),
                    " ",
                    evidenceWord(waker.evidence),
                ],
            ],
            ["Merged", (row.flags[index] & Flag.Merged) > 0 && merged],
            ...Object.entries(args).map(([name, value]): [string, Child] => [name, `${value}`]),
        ]),
        hasStack && frameList(recording.stacks.path(row.what[index]), frames, pointed),
    ];
}
