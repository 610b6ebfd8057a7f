// The names to the left of the tracks. Only those on screen exist, since there may be thousands.

import type { Store } from "../state";
import { iconButton } from "../ui/controls";
import { Child, h, refill, styled } from "../ui/dom";
import { LEVEL, Track } from "./layout";

function threadControls(track: Track, store: Store): Child {
    const { id, title, note, thread } = track;
    const name = `${title} ${note}`;
    const opener = iconButton("chevron", `Stacks of ${name}`, () => store.toggle("toggled", id));
    const pin = iconButton("pin", `Pin ${name}`, () => store.toggle("pinned", id));
    opener.setAttribute("aria-expanded", String(track.isOpen));
    pin.setAttribute("aria-pressed", String(store.now.pinned.includes(id)));
    const chooser = {
        class: "name",
        title: `${name}, in ${thread?.process} (${thread?.pid}). Click to profile it.`,
        "aria-pressed": store.now.chosen.includes(id),
        "data-key": `thread ${id}`,
        onclick: () => store.toggle("chosen", id),
    };
    return [opener, h("button", chooser, h("b", "", title), " ", h("span", "", note)), pin];
}

function trackLabel(track: Track, store: Store): HTMLElement {
    const { id, title, note } = track;
    const plain = h(
        "span",
        { class: "name", title: `${note} ${title}` },
        h("b", "", title),
        " ",
        h("span", "", note),
    );
    const captions = track.bands.map(
        ({ caption, top }) =>
            caption && styled(h("span", "caption", caption), { top: `${top - track.top}px` }),
    );
    const look = {
        class: "levels",
        "data-key": `levels ${id}`,
        onclick: () => store.toggle("deep", id),
    };
    const levels =
        track.fullDepth > 0 &&
        track.height > 2 * LEVEL &&
        h(
            "button",
            look,
            store.now.deep.includes(id) ? "Fewer levels" : `All ${track.fullDepth} levels`,
        );
    const head = h("div", "head", track.thread ? threadControls(track, store) : plain);
    const label = h("div", { class: "track", role: "listitem" }, head, captions, levels);
    return styled(label, { top: `${track.top}px`, height: `${track.height}px` });
}

export class Gutter {
    readonly element = h("div", { class: "gutter", role: "list", "aria-label": "Tracks" });
    private readonly labels = new Map<Track, HTMLElement>();

    constructor(private readonly store: Store) {}

    /** The tracks are neighbours. Scrolling leaves the names that stay on screen untouched. */
    show(tracks: Track[]): void {
        const kept = tracks.findIndex((track) => this.labels.has(track));
        const gone = [...this.labels].filter(([track]) => !tracks.includes(track));
        const labelsOf = (some: Track[]) =>
            some.flatMap((track) => {
                if (this.labels.has(track)) return [];
                const label = trackLabel(track, this.store);
                this.labels.set(track, label);
                return label;
            });
        if (kept < 0) refill(this.element, labelsOf(tracks));
        this.element.prepend(...labelsOf(tracks.slice(0, kept)));
        this.element.append(...labelsOf(tracks));
        for (const [track, label] of gone) {
            label.remove();
            this.labels.delete(track);
        }
    }
}
