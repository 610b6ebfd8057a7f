// The whole recording in one strip: how busy it was, where its spikes are, and what is in view.

import { fit, lengthOf, pan } from "../data/range";
import { Kind, State } from "../data/row";
import type { Session } from "../session";
import { oncePerFrame, pointerIn, prepare } from "../ui/canvas";
import { h, watchSize } from "../ui/dom";
import { mix, palette } from "../ui/theme";
import { onDrag } from "./gestures";
import { addStateShares, newShares } from "./paint";
import { Scene } from "./scene";

const HEIGHT = 30;

/** How many threads ran in each column of pixels. With no states, samples and slices stand in. */
function activity(scene: Scene, { recording }: Session): Float32Array {
    const shares = newShares(scene);
    const states = recording.rows.filter((row) => row.kind === Kind.States);
    for (const row of states) addStateShares(scene, row, shares);
    for (const row of states.length ? [] : recording.rows)
        for (const time of row.end) shares[State.Running][Math.floor(scene.column(time))]++;
    // Lost records can make more threads seem to run than there are CPUs.
    const most = (states.length && recording.report.machine.cpus) || Infinity;
    return shares[State.Running].map((running) => Math.min(running, most));
}

function paintActivity(canvas: HTMLCanvasElement, session: Session, width: number): void {
    const scene = new Scene(prepare(canvas, width, HEIGHT), session.recording.whole, width);
    const {
        context,
        palette: { named },
    } = scene;
    const busy = activity(scene, session);
    const most = Math.max(...busy, 1e-9);
    context.fillStyle = mix(named.surface, named.running, 0.65).css;
    busy.forEach((value, column) => {
        const height = value && Math.max((value / most) * (HEIGHT - 7), 1);
        context.fillRect(column / devicePixelRatio, HEIGHT - height, 1 / devicePixelRatio, height);
    });
    context.fillStyle = named.accent.css;
    for (const { start, end } of session.spikes)
        context.fillRect(scene.x(start) - 1, 2, scene.x(end) - scene.x(start) + 2, 3);
}

export function overview(session: Session): HTMLElement {
    const {
        store,
        recording: { whole },
        signal,
    } = session;
    const [backdrop, lens] = [h("canvas"), h("canvas")];
    const strip = h("div", { class: "overview", "aria-hidden": true }, backdrop, lens);
    let width = 1;
    const paintLens = () => {
        const context = prepare(lens, width, HEIGHT);
        const { start, end } = store.now.view;
        const [left, size] = [
            (start / whole.end) * width,
            Math.max(((end - start) / whole.end) * width, 3),
        ];
        context.globalAlpha = 0.5;
        context.fillStyle = palette().named.page.css;
        context.fillRect(0, 6, left, HEIGHT);
        context.fillRect(left + size, 6, width, HEIGHT);
        context.globalAlpha = 1;
        context.strokeStyle = palette().named.faint.css;
        context.strokeRect(Math.round(left) + 0.5, 0.5, Math.round(size) - 1, HEIGHT - 1);
    };
    const paintAll = () => {
        width = strip.clientWidth || 1;
        paintActivity(backdrop, session, width);
        paintLens();
    };
    watchSize(strip, signal, paintAll);
    addEventListener("themechange", paintAll, { signal });
    store.watch(["view"], oncePerFrame(paintLens));

    // A drag moves the view if it starts there, and otherwise draws a new one. A click moves it.
    const timeAt = (x: number) => (x / width) * whole.end;
    onDrag(strip, (down) => {
        const [view, from] = [store.now.view, timeAt(pointerIn(strip, down).x)];
        const reach = timeAt(3);
        const isInside =
            from > view.start - reach && from < view.end + reach && lengthOf(view) < whole.end;
        return {
            move(event) {
                const to = timeAt(pointerIn(strip, event).x);
                const drawn = {
                    start: Math.max(Math.min(from, to), 0),
                    end: Math.min(Math.max(from, to), whole.end),
                };
                store.slide({ view: isInside ? pan(view, to - from, whole) : fit(drawn, whole) });
            },
            click: () => store.set({ view: pan(view, from - (view.start + view.end) / 2, whole) }),
        };
    });
    return strip;
}
