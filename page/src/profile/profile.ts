// The profile's panel: the selected range of the chosen threads, in one of three forms.

import { lengthOf, Range } from "../data/range";
import type { Thread } from "../data/recording";
import type { Label } from "../data/stacks";
import { Session, THREAD_KEYS } from "../session";
import type { ViewState } from "../state";
import { button, choices, searchField } from "../ui/controls";
import { Child, h, refill } from "../ui/dom";
import { count, counted, duration, moment, percent, threadName } from "../ui/format";
import { onKeys } from "../ui/keys";
import { FlameGraph } from "./flame";
import { Measure, measuresOf, pathOf, Sums, sumUp } from "./sums";
import { CallTable } from "./table";
import { Entry, Node, Profile } from "./tree";

const TABS: [string, string][] = [
    ["flame", "Flame graph"],
    ["tree", "Call tree"],
    ["inverted", "Inverted"],
];

/** While the range is being dragged, the profile waits this long for it to rest. */
const REST_MS = 120;

function threadsOf(session: Session): Thread[] {
    const chosen = session.store.now.chosen.flatMap(
        (id) => session.recording.threads.get(id) ?? [],
    );
    return chosen.length ? chosen : session.listed();
}

/** A spike is about elapsed time. In a whole recording, idle threads would bury the rest. */
function measureOf(session: Session, measures: Measure[]): Measure {
    const usual = session.spike ? ["calls", "both"] : ["calls", "running"];
    const named = [session.store.now.measure, ...usual].map((id) =>
        measures.find((m) => m.id === id),
    );
    return (
        named.find(Boolean) ?? measures.find((measure) => measure.id !== "blocked") ?? measures[0]
    );
}

/** As in a report, the rest must be at least a fiftieth of the range to be compared with. */
function hasRest({ recording, range }: Session): boolean {
    return lengthOf(recording.whole) > lengthOf(range) * 1.02;
}

function baselineOf(session: Session): ViewState["baseline"] {
    const { baseline } = session.store.now;
    return baseline === "rest" && !hasRest(session) ? null : baseline;
}

function entriesOf(session: Session, measure: Measure): Entry[] {
    const { stacks, whole } = session.recording;
    const baseline = baselineOf(session);
    const sum = (range: Range) => sumUp(measure, threadsOf(session), range, stacks);
    const sums = sum(session.range);
    const isRest = baseline === "rest";
    const other = isRest ? whole : baseline;
    const others: Sums = other ? sum(other) : new Map();
    const otherLength = other ? lengthOf(other) - (isRest ? lengthOf(session.range) : 0) : 0;
    const scale = otherLength > 0 ? lengthOf(session.range) / otherLength : 0;
    return [...new Set([...sums.keys(), ...others.keys()])].map((key) => {
        const cost = sums.get(key) ?? 0;
        const usual = Math.max((others.get(key) ?? 0) - (isRest ? cost : 0), 0);
        return { path: pathOf(key, stacks, measure.id === "both"), cost, baseline: usual * scale };
    });
}

function rangeText(range: Range): string {
    const step = lengthOf(range) / 100;
    return `${moment(range.start, step)} to ${moment(range.end, step)}`;
}

function scopeLine(session: Session, measure: Measure, total: string, found: Child): Child {
    const { store } = session;
    const { selection, chosen } = store.now;
    const baseline = baselineOf(session);
    const threads = threadsOf(session);
    const who =
        threads.length === 1
            ? threadName({ tid: threads[0].tid, thread: threads[0].name })
            : counted(threads.length, "thread");
    const compared = baseline && [
        h(
            "span",
            "",
            `Against ${baseline === "rest" ? "the rest of the recording" : rangeText(baseline)}`,
            ", scaled to this length",
        ),
        h("span", "", h("span", "swatch grew"), "More ", h("span", "swatch shrank"), "Less"),
        button("Stop comparing", () => store.set({ baseline: null })),
    ];
    const keep = button("Keep as baseline", () => store.set({ baseline: session.range }));
    keep.title = "Then select another range, to compare it with this one";
    return [
        h(
            "p",
            "",
            h("b", "", total),
            `${measure.isEstimate ? ", estimated from samples," : ""} in ${who}`,
            ` over the ${duration(lengthOf(session.range))} ${selection ? "selected" : "in view"}.`,
            found,
        ),
        chosen.length > 0 && button("All listed threads", () => store.set({ chosen: [] })),
        h("span", "spacer"),
        compared ?? [
            hasRest(session) &&
                button("Compare with the rest", () => store.set({ baseline: "rest" })),
            keep,
        ],
    ];
}

export function profilePanel(session: Session): Child {
    const { store, signal } = session;
    const measures = measuresOf(session.recording);
    if (!measures.length) return null;
    const [flame, table] = [new FlameGraph(signal), new CallTable(signal)];
    const [controls, scope] = [h("div", "group"), h("div", "scope")];
    const body = h("div", "profile-body");
    const search = searchField("Search functions", (text) => store.slide({ search: text }));

    const draw = () => {
        const { tab } = store.now;
        const measure = measureOf(session, measures);
        const wanted = store.now.search.toLowerCase();
        const matches = wanted
            ? (label: Label) => label.name.toLowerCase().includes(wanted)
            : undefined;
        const entries = entriesOf(session, measure);
        const found = matches ? entries.filter(({ path }) => path.some(matches)) : entries;
        const [total, foundTotal] = [entries, found].map((some) =>
            some.reduce((sum, { cost }) => sum + cost, 0),
        );
        const view = tab === "tree" || tab === "inverted" ? table : flame;
        const profile: Profile = {
            root: Node.root(view === table ? found : entries, tab === "inverted"),
            isCompared: baselineOf(session) !== null,
            isExact: measure.id === "calls" || measure.id === "zones",
            format: measure.isTime ? duration : count,
            matches,
        };
        profile.root.total = total;
        search.value = store.now.search;
        refill(
            controls,
            choices("Form", TABS, tab, (chosen) => store.set({ tab: chosen })),
            choices(
                "Measure",
                measures.map(({ id, title }) => [id, title]),
                measure.id,
                (id) => store.set({ measure: id }),
            ),
        );
        const foundText = matches && [
            " ",
            h("mark", "", `${profile.format(foundTotal)} (${percent(foundTotal, total)}) matches.`),
        ];
        refill(scope, scopeLine(session, measure, profile.format(total), foundText));
        const shown = total
            ? view.element
            : h("p", "empty", "Nothing of this kind was recorded in this range.");
        if (body.firstChild !== shown) refill(body, shown);
        view.show(profile);
    };
    let timer = 0;
    const drawAtRest = () => {
        clearTimeout(timer);
        timer = setTimeout(draw, REST_MS);
    };
    store.watch(["view"], () => store.now.selection || drawAtRest());
    store.watch([...THREAD_KEYS, "selection", "search"], drawAtRest);
    store.watch(["chosen", "tab", "measure", "baseline"], draw);
    onKeys(document.body, signal, {
        "/": () => search.focus(),
        ...Object.fromEntries(TABS.map(([tab], i) => [i + 1, () => store.set({ tab })])),
    });
    draw();
    const toolbar = h(
        "div",
        "toolbar",
        h("h2", "", "Profile"),
        controls,
        h("span", "spacer"),
        search,
    );
    return h("section", { class: "card profile", "aria-label": "Profile" }, toolbar, scope, body);
}
