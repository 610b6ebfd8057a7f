// The card that describes the chosen item, and what can be done from it.

import { around, lengthOf, pan, Range } from "../data/range";
import { Item, Kind } from "../data/row";
import type { Session } from "../session";
import { button, iconButton } from "../ui/controls";
import { h, refill } from "../ui/dom";
import { describe, itemRange } from "./describe";
import { flowOf, wakerOf } from "./links";

const MOST_FRAMES = 500;

/** Chooses the item, and pans to it if it is out of view. */
export function goTo(session: Session, item: Item): void {
    const { view } = session.store.now;
    const [start, end] = [item.row.start[item.index], item.row.end[item.index]];
    const isInView = end >= view.start && start <= view.end;
    const nearEdge = start > view.end ? start : end;
    const by = isInView ? 0 : nearEdge - (view.start + view.end) / 2;
    session.choose(item, pan(view, by, session.recording.whole));
}

export function zoomTo(session: Session, range: Range): void {
    session.store.set({ view: around(range, session.recording.whole) });
}

export function detailsCard(session: Session): HTMLElement {
    const { store, recording } = session;
    const card = h("aside", {
        class: "card details",
        "aria-label": "Details",
        "aria-live": "polite",
    });
    const draw = () => {
        const { item } = session;
        if (!item) return refill(card);
        const range = itemRange(recording, item);
        const [waker, flow] = [wakerOf(recording, item), flowOf(recording, item)];
        const trigger = item.row.kind === Kind.Triggers && recording.report.triggers[item.index];
        const spike = session.spikes.findIndex(({ found }) => found === trigger);
        const flowText = recording.detail(item).flow_in ? "Go to its submit" : "Go to its work";
        return refill(
            card,
            iconButton("close", "Close the details", () => store.set({ item: [] })),
            h("div", "body", describe(recording, item, MOST_FRAMES)),
            h(
                "div",
                "actions",
                waker && button("Go to its waker", () => goTo(session, waker), "primary"),
                flow && button(flowText, () => goTo(session, flow), "primary"),
                spike >= 0 && button("Explain", () => store.openSpike(spike), "primary"),
                button("Zoom to it", () => zoomTo(session, range)),
                lengthOf(range) > 0 &&
                    button("Select its time", () => store.set({ selection: range })),
            ),
        );
    };
    store.watch(["item"], draw);
    draw();
    return card;
}
