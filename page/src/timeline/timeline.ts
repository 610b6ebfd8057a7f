// The timeline's panel: its controls, the overview, the tracks and a legend.

import type { Tables } from "../data/recording";
import { Kind } from "../data/row";
import type { Session } from "../session";
import { button, choices, iconButton, searchField } from "../ui/controls";
import { Child, h, refill } from "../ui/dom";
import { capitalized, count, counted, duration } from "../ui/format";
import { detailsCard, zoomTo } from "./details";
import { addKeys, zoomStep } from "./keys";
import { overview } from "./overview";
import { Tracks } from "./tracks";

const KIND_WORDS = ["thread states", "samples", "slices", "counter values", "losses"];

function thinningNote(tables: Tables, hasSpikes: boolean): Child {
    const merged = (where: string, grains: number[]) => {
        const kinds = grains.flatMap((grain, kind) =>
            grain ? `${KIND_WORDS[kind]} within ${duration(grain)}` : [],
        );
        return kinds.length > 0 && `${where}these are merged and striped: ${kinds.join(", ")}. `;
    };
    const parts = [
        merged(hasSpikes ? "away from the spikes, " : "", tables.grains_away),
        merged("near the spikes, ", tables.grains_near),
        tables.too_deep > 0 && `${count(tables.too_deep)} slices are nested too deep to be shown. `,
        tables.without_args > 0 &&
            `${count(tables.without_args)} slices are without their arguments. `,
    ].flatMap((text) => (text ? capitalized(text) : []));
    const remedy = "For more detail, export a shorter range with --between.";
    return parts.length > 0 && h("p", "thinned", h("b", "", "Thinned to fit. "), parts, remedy);
}

function legend({ recording }: Session): HTMLElement {
    const has = (kind: Kind) => recording.rows.some((row) => row.kind === kind);
    const entries: [boolean, string, string][] = [
        [has(Kind.States), "running", "Running"],
        [has(Kind.States), "preempted", "Waiting for a CPU"],
        [has(Kind.States), "wait-fill", "Blocked"],
        [has(Kind.Samples), "estimate", "Pale: estimated from samples"],
        [has(Kind.Slices), "exact", "Solid: exact times"],
    ];
    return h(
        "div",
        "legend",
        entries.map(
            ([isUsed, look, text]) => isUsed && h("span", "", h("span", `swatch ${look}`), text),
        ),
        h("span", "hint", "Drag to pan · Ctrl and wheel to zoom · Drag on the ruler to select"),
    );
}

export function timelinePanel(session: Session): HTMLElement {
    const { store, recording } = session;
    const tracks = new Tracks(session);
    const scopes = h("div");
    const filter = searchField("Filter threads", (text) => store.slide({ filter: text }));
    const drawControls = () => {
        const options: [string, string][] = [
            ["involved", `${counted(session.involved().length, "thread")} involved`],
            ["all", "Everything"],
        ];
        refill(
            scopes,
            session.spike &&
                choices("Tracks", options, store.now.scope, (scope) => store.set({ scope })),
        );
        filter.value = store.now.filter;
    };
    store.watch(["spike", "scope", "filter"], drawControls);
    drawControls();
    addKeys(session, tracks);
    return h(
        "section",
        { class: "card timeline", "aria-label": "Timeline" },
        h(
            "div",
            "toolbar",
            h("h2", "", "Timeline"),
            scopes,
            filter,
            overview(session),
            iconButton("minus", "Zoom out", () => zoomStep(session, -1)),
            iconButton("plus", "Zoom in", () => zoomStep(session, 1)),
            button("Fit selection", () =>
                zoomTo(session, store.now.selection ?? session.spike ?? recording.whole),
            ),
            button("Fit all", () => store.set({ view: recording.whole })),
        ),
        thinningNote(recording.tables, session.spikes.length > 0),
        tracks.element,
        legend(session),
        detailsCard(session),
    );
}
