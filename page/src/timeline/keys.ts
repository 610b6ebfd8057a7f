// The timeline from the keyboard. ui/header.ts has the list that the reader sees.

import { clamp, lengthOf, pan, zoom } from "../data/range";
import { nearest } from "../data/row";
import type { Session } from "../session";
import { onKeys } from "../ui/keys";
import { itemRange } from "./describe";
import { goTo, zoomTo } from "./details";
import { wakerOf } from "./links";
import type { Tracks } from "./tracks";

const ZOOM_STEP = 1.5;
const PAN_STEP = 0.15;

/** It keeps the chosen item in place, or else the middle of the selection or of the view. */
export function zoomStep(session: Session, steps: number): void {
    const { store, recording, item } = session;
    const { view } = store.now;
    const { start, end } = item ? itemRange(recording, item) : session.range;
    const share = ((start + end) / 2 - view.start) / lengthOf(view);
    const anchor = share > 0 && share < 1 ? share : 0.5;
    store.slide({ view: zoom(view, ZOOM_STEP ** -steps, anchor, recording.whole) });
}

function step(session: Session, tracks: Tracks, across: number, down: number): void {
    const { item, store } = session;
    const { view } = store.now;
    const rows = [...tracks.bands.keys()];
    const place = item ? rows.indexOf(item.row) : -1;
    const row = rows[place < 0 ? 0 : clamp(place + down, 0, rows.length - 1)];
    if (!row) return;
    const start = Math.max(item?.row.start[item.index] ?? 0, view.start);
    const end = Math.min(item?.row.end[item.index] ?? Infinity, view.end);
    const index =
        row === item?.row ? item.index + across : nearest(row, (start + end) / 2, Infinity);
    goTo(session, { row, index: clamp(index, 0, row.size - 1) });
}

export function addKeys(session: Session, tracks: Tracks): void {
    const { store, recording, signal } = session;
    const { whole } = recording;
    const panBy = (steps: number) =>
        store.slide({
            view: pan(store.now.view, steps * PAN_STEP * lengthOf(store.now.view), whole),
        });
    const chosen = () => session.item && itemRange(recording, session.item);
    onKeys(document.body, signal, {
        "w + =": () => zoomStep(session, 1),
        "s -": () => zoomStep(session, -1),
        a: () => panBy(-1),
        d: () => panBy(1),
        0: () => store.set({ view: whole }),
        f: () => zoomTo(session, chosen() ?? session.range),
        r() {
            const range = chosen();
            store.set({ selection: range && lengthOf(range) ? range : store.now.view });
        },
        g() {
            const waker = session.item && wakerOf(recording, session.item);
            if (waker) goTo(session, waker);
        },
        escape: () => store.set(session.item ? { item: [] } : { selection: null }),
    });
    onKeys(tracks.canvas, signal, {
        arrowleft: () => step(session, tracks, -1, 0),
        arrowright: () => step(session, tracks, 1, 0),
        arrowup: () => step(session, tracks, 0, -1),
        arrowdown: () => step(session, tracks, 0, 1),
    });
}
